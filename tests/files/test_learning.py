import json
import subprocess
import sys

import numpy as np
import pytest

from afterlabel import Model
from afterlabel_server.cli.files import learning, text
from tests.files.commands import CLEAN, X, Y, learn, predict, refusal, run, write


def order(client, name):
    return client.model(name).history().X.tolist()


def counts(report):
    return report["learned"], report["duplicates"]


def test_the_order_follows_from_the_seed_alone(client, name, monkeypatch):
    learn(name, write(CLEAN))
    learn(name + "seed", "table.csv", "--spec", '{"seed": 1}')
    monkeypatch.setattr(text, "BLOCK_ROWS", 7)
    learn(name + "same", write(CLEAN.replace(",", ";").replace(".", ",")))
    assert order(client, name) == order(client, name + "same") != order(client, name + "seed")
    assert sorted(order(client, name)) == sorted(X.astype(np.float32).tolist())
    assert np.count_nonzero(np.diff(client.model(name).history().y)) > 25


@pytest.mark.parametrize("arrived", [False, True])
def test_an_interrupted_run_resumes_to_the_same_model(client, name, monkeypatch, arrived):
    learn(name + "whole", write(CLEAN), "--epochs", 2)
    monkeypatch.setattr(learning, "BLOCK_ROWS", 10)
    real, calls = Model.learn_many, iter(range(99))

    def interrupted(*args, **kwargs):
        if next(calls) < 8:
            return real(*args, **kwargs)
        if arrived:
            real(*args, **kwargs)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Model, "learn_many", interrupted)
        stopped = run("learn", name, "table.csv", "--learner", "perceptron", "--epochs", 2, status=130)
    assert "at least 80 examples" in stopped.stderr
    assert counts(learn(name, "table.csv", "--epochs", 2)) == ((30, 90) if arrived else (40, 80))
    assert order(client, name) == order(client, name + "whole")


def test_appended_rows_and_further_epochs_are_all_that_is_new(client, name):
    assert counts(learn(name, write("".join(CLEAN.splitlines(True)[:26]), "head.csv"))) == (25, 0)
    assert counts(learn(name, write(CLEAN))) == (35, 25)
    assert counts(learn(name, "table.csv", "--epochs", 3)) == (120, 60)
    assert order(client, name)[60:120] != order(client, name)[120:]


def test_equal_rows_all_count(name):
    assert counts(learn(name, write("a,label\n1,x\n1,x\n1,x\n"))) == (3, 0)
    assert counts(learn(name, write("a,label\n2,y\n1,x\n1,x\n"))) == (3, 0)


def test_labels_that_were_taken_back_are_learned_again(client, name):
    learn(name, write(CLEAN), "--source", "vendor")
    model = client.model(name)
    model.rollback(model.history().rows[19]["version"])
    assert counts(learn(name, "table.csv", "--source", "vendor")) == (40, 20)
    model.retract(source="vendor")
    assert counts(learn(name, "table.csv")) == (60, 0)


def test_the_files_own_ids(client, name):
    learn(name, write("ID,a,label\n007,1,cat\nb,2,dog\n"))
    changed = write("ID,a,label\nb,2,dog\n007,1,dog\n")
    assert "row 3" in refusal("learn", name, changed)
    assert learn(name, changed, "--replace")["corrected"] == 1
    assert client.model(name).look_up("007").label == "dog"
    assert counts(learn(name, changed, "--ignore", "id")) == (2, 0)


def test_a_file_that_does_not_suit_the_model_changes_nothing(client, name):
    model = client.create(name, classes=[0, 1], dim=3)
    assert "row 42: the label '2'" in refusal("learn", name, write(CLEAN))
    assert "row 2 has 1 features" in refusal("learn", name, write("a,label\n1,0\n"))
    assert "row 2 has an index past" in refusal("learn", name, write("0 3:1\n1 4:1\n", "sparse"))
    assert "spec_conflict" in refusal("learn", name, "sparse", "--learner", "winnow")
    assert model.info().version == 0


def test_predict_and_evaluate_agree_with_the_sdk(client, name, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_ROWS", 7)
    learn(name, write(CLEAN))
    model = client.model(name)
    version, expected = model.info().version, model.predict_many(X, remember=False)
    answers = zip(range(1, 61), expected.labels, expected.confidences, strict=True)
    rows = predict(name, "table.csv")
    for row, (id, label, confidence) in zip(rows, answers, strict=True):
        assert (int(row[0]), int(row[1]), float(row[2])) == (id, label, pytest.approx(confidence))
    report = json.loads(run("evaluate", name, "table.csv", "--json").stdout)
    assert (report["labelled"], report["accuracy"]) == (60, model.evaluate(X, Y).accuracy)
    assert (model.info().version, model.metrics().pending) == (version, 0)
    id, *_ = predict(name, write("a,b,c\n1,2,3\n"), "--remember")[0]
    assert model.feedback(id, 1).status == "learned"


def test_no_output_is_a_formula(name):
    learn(name, write("id,a,label\n@x,1,=1+1\n-2+3,-1,-1\n"), "--epochs", 3)
    assert [row[:2] for row in predict(name, "table.csv")] == [["'@x", "'=1+1"], ["'-2+3", "-1"]]
    assert json.loads(run("predict", name, "table.csv", "--json").stdout.splitlines()[0])["label"] == "=1+1"


def test_the_commands_load_nothing_heavy_until_they_run():
    code = "import sys, afterlabel_server.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"duckdb", "numpy", "PIL"} & set(loaded)
