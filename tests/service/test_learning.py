"""Predict, then feedback, over HTTP on both stores."""

import base64

import numpy as np
import pytest

from tests.servers import eventually


def encoded(row):
    return base64.b64encode(np.asarray(row, "<f4").tobytes()).decode()


def test_a_cold_model_answers_and_learns(service, name):
    model = service.create(name)
    cold = model.post("predict", features=[1, 0], id=17)
    assert cold == {"id": 17, "label": None, "confidence": None, "top": [], "version": 0}
    assert model.post("feedback", id="17", label="cat") == {
        "id": "17",
        "status": "learned",
        "label": "cat",
        "predicted": None,
        "correct": False,
        "new_class": True,
        "version": 1,
    }
    one_class = model.post("predict", features=[0, 1])
    assert (one_class["label"], one_class["confidence"]) == ("cat", None)
    assert model.post("feedback", id=one_class["id"], label="dog")["predicted"] == "cat"
    answer = model.post("predict", features=[0, 1])
    assert [each["label"] for each in answer["top"]] == ["dog", "cat"]
    assert answer["confidence"] == answer["top"][0]["probability"] > 0.5


def test_two_declared_classes_follow_rosenblatt_step_for_step(service, name):
    model = service.create(name, learner={"type": "perceptron", "bias": False}, classes=[-1, 1])
    rng, w = np.random.default_rng(0), np.zeros(3)
    for x in rng.integers(-3, 4, (60, 3)):
        y = 1 if x[0] > x[1] else -1
        answer = model.post("predict", features=x.tolist())
        assert answer["label"] == answer["top"][0]["label"] == (1 if w @ x >= 0 else -1)
        if not model.post("feedback", id=answer["id"], label=y)["correct"]:
            w += y * x


def test_mistakes_count_what_was_served_and_updates_what_is_current(service, name):
    model = service.create(name, learner="perceptron", classes=["no", "yes"])
    ids = model.post("predict/batch", features=[[1.0]] * 4)["ids"]
    assert model.post("predict", features=[1.0], id=ids[3])["label"] == "yes"
    model.post("feedback", id=ids[0], label="no")
    assert model.post("predict", features=[1.0], id=ids[3])["label"] == "no"
    assert model.post("feedback/batch", ids=ids[1:], labels=["no"] * 3)["mistakes"] == 2
    metrics = model.get("metrics")
    assert (metrics["labelled"], metrics["mistakes"], metrics["update_mistakes"], metrics["pending"]) == (
        4,
        3,
        1,
        0,
    )
    assert metrics["confusion"] == [
        {"label": "no", "predicted": "no", "count": 1},
        {"label": "no", "predicted": "yes", "count": 3},
    ]
    assert (metrics["accuracy"], metrics["balanced_accuracy"], metrics["baseline_accuracy"]) == (
        0.25,
        0.25,
        1,
    )


def test_ids_are_learned_once(service, name):
    model = service.create(name)
    model.post("predict", features=[1, 2], id="a")
    model.post("predict", features=encoded([1, 2]), id="a")
    model.refuse("id_conflict", "predict", features=[2, 1], id="a")
    model.post("predict", features=[2, 1], id="a", replace=True)
    model.refuse("id_conflict", "feedback", id="a", features=[1, 2], label="cat")
    assert model.post("feedback", id="a", label="cat")["status"] == "learned"
    assert model.post("feedback", id="a", label="CAT")["status"] == "duplicate"
    model.refuse("label_conflict", "feedback", id="a", label="dog")
    model.post("predict", features=[2, 1], id="a")
    model.refuse("id_conflict", "predict", features=[1, 2], id="a")
    assert model.post("feedback", id="a", features=[2, 1], label="cat")["status"] == "duplicate"
    assert (model.get()["version"], model.get()["classes"]) == (1, ["cat"])


def test_an_idempotency_key_makes_any_feedback_safe_to_repeat(service, name):
    model = service.create(name)
    one, many = {"Idempotency-Key": "one"}, {"Idempotency-Key": "many"}
    first, again = (model.post("feedback", one, features=[1], label="a") for _ in range(2))
    assert (again["status"], again["id"]) == ("duplicate", first["id"])
    model.refuse("idempotency_conflict", "feedback", headers=one, features=[2], label="a")
    batch = {"features": [[1], [1, 2], [3]], "labels": ["a", "a", "b"], "on_error": "skip"}
    first, again = (model.post("feedback/batch", many, **batch) for _ in range(2))
    assert (first["learned"], again["learned"], again["duplicates"]) == (2, 0, 2)
    assert again["skipped"] == first["skipped"] != []
    assert model.get()["version"] == 3


def test_an_expired_prediction_needs_its_features(service, name):
    model = service.create(name, retention={"pending_seconds": 0.2})
    model.post("predict", features=[1], id="late")
    assert model.post("predict", features=[1], remember=False)["id"] is None
    eventually(lambda: model.get("metrics")["pending"] == 0)
    assert model.refuse("prediction_not_found", "feedback", id="late", label="a")["horizon_seconds"] == 0.2
    assert model.post("feedback", id="late", features=[1], label="a")["status"] == "learned"


def test_a_batch_is_all_or_nothing(service, name):
    model = service.create(name)
    batch = {"features": [[1, 2], [1], [3, 4], [None, 1]], "labels": ["a", "b", "c", "d"]}
    errors = model.refuse("dimension_mismatch", "feedback/batch", **batch)["errors"]
    assert [(each["row"], each["code"]) for each in errors] == [
        (1, "dimension_mismatch"),
        (3, "invalid_features"),
    ]
    assert [model.get()[field] for field in ("version", "classes", "dim")] == [0, [], None]
    done = model.post("feedback/batch", **batch, on_error="skip")
    assert (done["learned"], done["skipped"], model.get()["classes"]) == (2, errors, ["a", "c"])
    model.refuse("id_conflict", "predict/batch", features=[[1, 2], [2, 1]], ids=["x", "x"])
    assert model.get("metrics")["pending"] == 0


def test_an_id_twice_in_one_batch(service, name):
    model = service.create(name)
    done = model.post(
        "feedback/batch", ids=[1, 1, 1], features=[[1]] * 3, labels=["a", "a", "b"], on_error="skip"
    )
    assert (done["learned"], done["duplicates"], done["skipped"][0]["code"]) == (1, 1, "label_conflict")


def test_a_large_batch_by_id_equals_its_rows(service, name):
    rng = np.random.default_rng(0)
    X = rng.random((700, 600))
    rows, labels = [encoded(x) for x in X], X[:, :3].argmax(axis=1).tolist()
    whole, single = service.create(name), service.create(f"{name}-single")
    ids = whole.post("predict/batch", features=rows, ids=list(range(700)))["ids"]
    assert whole.post("feedback/batch", ids=ids, labels=labels)["learned"] == 700
    assert whole.post("feedback/batch", ids=ids, labels=labels)["duplicates"] == 700
    for row, label in zip(rows, labels, strict=True):
        single.post("feedback", features=row, label=label)
    ask = {"features": rows[:20], "scores": True, "remember": False}
    assert whole.post("predict/batch", **ask) == single.post("predict/batch", **ask)


def test_evaluating_changes_nothing(service, name):
    model = service.create(name)
    model.post("feedback/batch", features=[[1, 0], [0, 1]] * 10, labels=["a", "b"] * 10)
    before = model.get("metrics"), model.get("state")
    scored = model.post("evaluate", features=[[1, 0], [0, 1], [0, 1]], labels=["a", "b", "unseen"])
    assert (scored["labelled"], scored["mistakes"]) == (3, 1)
    assert scored["accuracy"] == pytest.approx(2 / 3)
    assert (model.get("metrics"), model.get("state")) == before


def test_sparse_features_without_a_dim_may_reach_further_later(server, name):
    model = server.create(name)
    low, high = {"indices": [3], "values": [1]}, {"indices": [900_000, 2], "values": [1, 1]}
    model.post("feedback", features=low, label="low")
    assert model.post("predict", features=high)["label"] == "low"
    model.post("feedback/batch", features=[high, low] * 5, labels=["high", "low"] * 5)
    assert model.post("predict/batch", features=[low, high])["labels"] == ["low", "high"]
    model.refuse("dimension_mismatch", "predict", features=[1, 2])


def test_outside_votes_are_followed_from_the_first_prediction(server, name):
    model = server.create(name, learner={"type": "weighted_majority", "experts": "features"}, classes=[-1, 1])
    assert model.post("predict", features=[-1, -1, 1])["label"] == -1
    model.post("feedback/batch", features=[[-1, -1, 1]] * 5, labels=[1] * 5)
    assert [expert["mistakes"] for expert in model.get("state")["experts"]] == [5, 5, 0]
    assert (
        "features[1]" in model.refuse("invalid_features", "feedback", features=[1, 0.5, 1], label=1)["detail"]
    )
