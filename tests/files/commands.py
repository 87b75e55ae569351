import csv
import json
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from afterlabel_server.cli import app

_random = np.random.default_rng(0)
Y = np.repeat([0, 1, 2], 20)
X = (_random.normal(size=(60, 3)) + 4 * np.eye(3)[Y]).round(2)
CLEAN = "a,b,c,label\n" + "".join(f"{a},{b},{c},{y}\n" for (a, b, c), y in zip(X, Y, strict=True))


def run(*words, status=0):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def refusal(*words):
    return run(*words, status=1).output


def learn(name, path, *options):
    return json.loads(run("learn", name, path, "--learner", "perceptron", "--json", *options).stdout)


def predict(name, path, *options):
    header, *rows = csv.reader(run("predict", name, path, *options).stdout.splitlines())
    assert header == ["id", "label", "confidence"]
    return rows


def write(text, name="table.csv"):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return name
