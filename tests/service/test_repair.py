"""Each repair through a real server on each store, against a model that never needed it."""

from datetime import UTC, datetime

import numpy as np
import pytest

from afterlabel import AfterlabelError, Client
from tests.servers import Server
from tests.service.lessons import WRONG, X, Y, scores, teach, trimmed


def refused(code, call, *args, **kwargs):
    with pytest.raises(AfterlabelError) as caught:
        call(*args, **kwargs)
    assert caught.value.code == code


def test_corrected_labels_were_always_so(pair):
    model, clean = pair
    teach(model, 0, 20, WRONG)
    teach(model, 20, 100)
    teach(clean, 0, 100)
    refused("label_conflict", model.feedback, 0, Y[0])
    assert model.feedback(0, Y[0], replace=True).status == "corrected"
    result = model.feedback_many(range(30), Y[:30], replace=True)
    assert (result.corrected, result.duplicates, result.learned, result.rebuilding) == (19, 11, 0, False)
    assert scores(model) == scores(clean)
    assert model.metrics().confusion == clean.metrics().confusion
    assert [row["corrected"] for row in model.history().rows] == [True] * 20 + [False] * 80


@pytest.mark.parametrize("by", ["ids", "source", "version", "time"])
def test_retracted_labels_never_came(pair, by):
    model, clean = pair
    teach(model, 0, 50)
    since = datetime.now(UTC)
    teach(model, 50, 80, WRONG, source="careless")
    until = datetime.now()
    teach(model, 80, 120)
    teach(clean, 0, 50)
    teach(clean, 80, 120)
    chosen = {
        "ids": {"ids": np.arange(50, 80)},
        "source": {"source": "careless"},
        "version": {"from_version": 51, "to_version": 80},
        "time": {"since": since, "until": until},
    }[by]
    assert (model.retract(**chosen, dry_run=True).labels, model.info().version) == (30, 120)
    assert model.retract(**chosen).labels == 30
    assert scores(model) == scores(clean)
    assert (model.metrics().labelled, model.look_up(60).status) == (90, "pending")
    assert model.retract(**chosen).labels == 0


def test_times_are_seconds_or_have_a_zone(pair, service):
    teach(pair[0], 0, 5)
    model = service.model(pair[0].name)
    assert model.post("retract", since="2001-01-01T00:00:00Z", dry_run=True)["labels"] == 5
    for time in -1, 1.7e12, "1700000000", "2001-01-01T00:00:00":
        model.refuse("invalid_request", "retract", since=time)


def test_classes(pair):
    model, clean = pair
    teach(model, 0, 60)
    teach(model, 60, 120, np.where(Y == "fox", "foks", Y))
    teach(clean, 0, 120)
    refused("class_conflict", model.rename_class, "foks", "fox")
    refused("unknown_class", model.merge_classes, "foks", "wolf")
    model.merge_classes("foks", "fox")
    assert scores(model) == scores(clean)
    model.rename_class("cat", "feline")
    model.retire_class("dog")
    model.add_class("owl")
    info = model.info()
    assert (set(info.classes), info.retired) == ({"feline", "fox", "owl"}, ["dog"])
    assert info.aliases == {"foks": "fox", "cat": "feline"}
    assert "dog" not in model.predict_many(X[:100], remember=False).labels
    refused("unknown_class", model.learn, X[0], "dog")
    assert model.learn(X[0], "foks").label == "fox"
    model.add_class("dog")
    assert model.learn(X[0], "dog").status == "learned"


def test_a_rollback_and_its_undoing(pair):
    model, _ = pair
    teach(model, 0, 50)
    good = scores(model)
    assert model.snapshot("a/b ü").version == 50
    teach(model, 50, 90, WRONG)
    bad = scores(model)
    refused("invalid_request", model.undo_rollback)
    refused("invalid_request", model.rollback, 10_000)
    refused("snapshot_not_found", model.rollback, "other")
    refused("snapshot_conflict", model.snapshot, "a/b ü", 10)
    assert model.rollback("a/b ü", dry_run=True).labels == 40
    assert scores(model) == bad != good
    model.rollback("a/b ü")
    assert scores(model) == good
    model.undo_rollback()
    assert scores(model) == bad
    assert [(each.name, each.kept) for each in model.snapshots()] == [("a/b ü", True)]
    model.delete_snapshot("a/b ü")
    assert model.snapshots() == []


def test_a_challenger_is_compared_and_promoted(client, name):
    model = client.create(name, learner="perceptron")
    direct = client.create(f"{name}/direct", learner="naive_bayes")
    teach(model, 0, 600)
    model.add_challenger("bayes", learner="naive_bayes")
    refused("spec_conflict", model.add_challenger, "bayes", learner="winnow")
    refused("challenger_not_found", model.promote, "other")
    teach(model, 600, 1500)
    teach(direct, 0, 1500)
    (standing,) = model.challengers()
    # No learner could know the first example of each class, so those three are not compared.
    assert (standing.status, standing.overall.labelled, standing.overall.verdict) == ("live", 1497, "better")
    assert model.metrics().challengers == [standing]
    waiting = model.predict(X[2000])
    model.promote("bayes")
    assert scores(model) == scores(direct)
    assert model.feedback(waiting.id, Y[2000]).predicted == waiting.label
    assert model.challengers()[0].recipe["learner"]["type"] == "perceptron"
    model.remove_challenger("bayes")
    assert model.challengers() == []


def test_a_flip_shows_as_one_alert_everywhere(client, service, name):
    model = client.create(name, learner="naive_bayes")
    teach(model, 0, 1000)
    assert model.metrics().drift.alerts == 0
    teach(model, 1000, 1300, WRONG)
    drift = model.metrics().drift
    assert drift.alerts == client.models(name)[0].drift_alerts == 1
    assert [(event.kind, event.version) for event in model.events()] == [("drift", drift.latest.version)]
    assert f'drift_alerts_total{{model="{name}"}} 1' in service.call("GET", "/metrics").body


def test_nothing_reaches_beyond_a_trimmed_history(client, name):
    model = trimmed(client, name)
    before = scores(model)
    refused("history_trimmed", model.retract, source="early")
    refused("history_trimmed", model.retract, from_version=1, dry_run=True)
    refused("history_trimmed", model.retract, 0)
    refused("history_trimmed", model.feedback, 0, WRONG[0], replace=True)
    refused("history_trimmed", model.rollback, 10)
    refused("history_trimmed", model.snapshot, "old", 10)
    refused("history_trimmed", model.merge_classes, "cat", "dog")
    assert (scores(model), model.info().version) == (before, 2000)


def test_limited_keys_and_the_audit(tmp_path):
    with Server(tmp_path / "store.db", key="admin-key") as server, Client(server.url, "admin-key") as admin:
        model = admin.create("ours/m", learner="perceptron")
        teach(model, 0, 50, source="crew")
        key = admin.issue_key(["feedback"], prefix="ours/", name="Ada")
        with Client(server.url, key.key) as client:
            own, other = (type(model)(client, name) for name in ("ours/m", "theirs/m"))
            own.feedback(1, WRONG[1], replace=True)
            assert own.retract([2, 3]).labels == 2
            assert len(own.review()) == 2
            refused("forbidden", own.retract, source="crew")
            refused("forbidden", own.rollback, 1)
            refused("forbidden", own.merge_classes, "cat", "dog")
            refused("forbidden", own.add_challenger, "c")
            refused("forbidden", own.export, tmp_path / "file")
            refused("forbidden", own.history)
            refused("forbidden", other.retract, 1)
            refused("forbidden", other.rebuild_status)
            refused("forbidden", client.create, "ours/copy", from_="ours/m")
        model.rollback(10)
        ada = f"Ada ({key.id})"
        audit = [(event.kind, event.by) for event in model.events()]
        assert audit == [("corrected", ada), ("retracted", ada), ("rolled_back", "admin")]
