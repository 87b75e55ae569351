import csv
import json
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from afterlabel import Client, _transports
from afterlabel_server import store
from afterlabel_server.cli import app
from afterlabel_server.cli.output import csv_cell
from tests.service.lessons import WRONG, X, Y, scores, teach


def run(*words, status=0, answer=None):
    result = CliRunner().invoke(app, list(map(str, words)), input=answer, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def data(*words):
    return json.loads(run(*words, "--json").stdout)


@pytest.fixture
def model(client, service, name, monkeypatch):
    """The commands reach the same server."""
    monkeypatch.setenv("AFTERLABEL_URL", service.url)
    run("create", name, "--learner", "perceptron")
    model = client.model(name)
    teach(model, 0, 50)
    return model


def test_models(model, name):
    assert run("models", "--prefix", name).stdout.splitlines()[1].split()[:3] == [name, "perceptron", "50"]
    assert data("show", name)["dim"] == 16
    assert data("metrics", name)["labelled"] == 50
    assert "PRECISION" in run("metrics", name).stdout
    assert data("threshold", name, "cat", 0.2)["threshold"] == {"label": "cat", "probability": 0.2}
    assert "0.2" in run("threshold", name).stdout
    assert data("threshold", name, "--clear")["threshold"] is None
    assert data("create", f"{name}/copy", "--from", name)["classes"] == model.info().classes
    made = data("create", f"{name}/2", "--class", "a", "--class", "b", "--spec", '{"seed": 3}')
    assert (made["classes"], made["seed"]) == (["a", "b"], 3)
    run("create", f"{name}/3", "--spec", "{oops", status=2)
    assert "50 labels" in run("delete", name, status=1, answer="n\n").stderr
    run("delete", name, answer="y\n")
    assert "[model_not_found]" in run("show", name, status=1).stderr


def test_retract_and_roll_back(model, name):
    good = scores(model)
    run("snapshots", "save", name, "7")
    teach(model, 50, 70, WRONG, source="careless")
    bad = scores(model)
    assert data("retract", name, "--since", "2001-01-01", "--dry-run")["labels"] == 70
    assert "20 labels" in run("retract", name, "--source", "careless", status=1).stderr
    run("retract", name, "--since", "yesterday", status=2)
    run("retract", name, "--yes", status=1)
    assert scores(model) == bad
    assert "20 labels" in run("rollback", name, "7", "--snapshot", "--yes").stderr
    assert scores(model) == good
    run("rollback", name, "--undo", "--yes")
    assert scores(model) == bad
    run("retract", name, "--source", "careless", "--yes", "--no-wait")
    assert not data("rebuild", name, "--wait")["rebuilding"]
    assert scores(model) == good
    assert data("snapshots", "list", name) == [{"name": "7", "version": 50, "kept": True}]
    run("snapshots", "delete", name, "7")
    assert model.snapshots() == []
    assert "source=careless" in run("events", name).stdout


def test_classes_challengers_and_review(model, name):
    run("challengers", "add", name, "bayes", "--learner", '{"type": "naive_bayes"}')
    assert "live" in run("challengers", "list", name).stdout
    run("challengers", "promote", name, "bayes")
    assert "perceptron" in run("challengers", "remove", name, "bayes", "--yes").stderr
    run("classes", "add", name, "owl")
    run("classes", "rename", name, "cat", "feline")
    merged = run("classes", "merge", name, "fox", "dog", "--yes")
    assert f"'fox' ({sum(Y[:50] == 'fox')} labels)" in merged.stderr
    run("classes", "retire", name, "owl", "--yes")
    assert (set(model.info().classes), model.challengers()) == ({"feline", "dog"}, [])
    model.predict(X[60], id="photo", metadata={"camera": 3})
    assert [item["id"] for item in data("review", name)["items"]] == ["photo"]
    run("feedback", name, "photo", "dog")
    assert data("feedback", name, "photo", "cat", "--replace")["status"] == "corrected"
    assert data("look-up", name, "photo")["label"] == "feline"


def test_users_text_stays_text(model, name):
    text = "=1+1 [red]x[/red] \x1b[2J\x9b\r"
    model.learn(X[0], -1, id=text, source=text)
    model.predict(X[1], id=text + "2", metadata={text: text})
    lines = run("history", name).stdout
    assert [json.loads(line)["id"] for line in lines.splitlines()] == [*range(50), text]
    table = run("history", name, "--format", "csv").stdout
    *_, last = csv.DictReader(table.splitlines())
    assert (last["id"][:5], last["label"], json.loads(last["features"])) == ("'=1+1", "-1", X[0].tolist())
    for shown in lines, table, run("review", name).stdout, run("look-up", name, text).stdout:
        assert "[red]x[/red]" in shown
        assert shown.replace("\n", "").isprintable()


@given(st.text(" \t\r\n=+-@a"))
def test_no_cell_is_a_formula(text):
    assert not csv_cell(text).lstrip().startswith(tuple("=+-@"))


def test_from_a_file_store_to_redis_without_a_server(redis_server, tmp_path, name):
    sqlite, file = tmp_path / "store.db", tmp_path / "file"
    with Client.local(sqlite) as client:
        teach(model := client.create(name, learner="perceptron"), 0, 50)
        expected = scores(model)
    run("export", name, file, "--store", sqlite)
    assert "replaces" in run("export", name, file, "--store", sqlite, status=1).stderr
    run("import", name, file, "--store", redis_server.url)
    with Client.local(redis_server.url) as client:
        assert scores(client.model(name)) == expected
    assert "No such file" in run("import", "m", tmp_path / "none", "--store", sqlite, status=1).stderr
    assert "store cannot be used" in run("models", "--store", "http://store", status=1).stderr


def test_where_commands_go(server, tmp_path, monkeypatch, name):
    monkeypatch.delenv("AFTERLABEL_URL", raising=False)
    monkeypatch.delenv("AFTERLABEL_STORE", raising=False)
    monkeypatch.setattr(store, "default_path", lambda: tmp_path / "default.db")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(_transports, "DEFAULT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert "default.db" in run("create", name).stderr
    monkeypatch.setattr(_transports, "DEFAULT_URL", server.url)
    assert data("models", "--prefix", name) == []
    monkeypatch.setenv("AFTERLABEL_STORE", str(tmp_path / "default.db"))
    run("show", name)
    run("show", name, "--url", server.url, status=1)
    monkeypatch.setenv("AFTERLABEL_URL", server.url)
    run("show", name, status=1)
    run("show", name, "--store", tmp_path / "default.db")
    run("show", name, "--store", tmp_path / "default.db", "--url", server.url, status=2)


def test_the_commands_load_nothing_heavy():
    code = "import sys, afterlabel_server.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"afterlabel", "numpy", "pydantic", "fastapi"} & set(loaded)
