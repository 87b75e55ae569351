"""A batch whose features are one matrix behaves as the same rows in a list do."""

import base64

import numpy as np
import pytest

from afterlabel_server import limits

CODES = np.random.default_rng(0).integers(0, 5, (300, 6), np.uint8)
PALETTE = [-1.5, 0, 0.25, 3, 1e15 / 2**20]
X = np.array(PALETTE, "<f4")[CODES]
LABELS = [["a", " A1 ", 1, True, "a1", 1.0][each] for each in CODES.argmax(axis=1)]


def matrix(values, dim=6, **more):
    return {"dim": dim, "values": base64.b64encode(values.tobytes()).decode(), **more}


def forms(rows=slice(None)):
    return [X[rows].tolist(), matrix(X[rows]), matrix(CODES[rows], palette=PALETTE)]


@pytest.mark.parametrize("learner", ["perceptron", "naive_bayes"])
def test_every_form_gives_the_same_answers_and_history(service, name, learner):
    seen = []
    for number, (first, second) in enumerate(zip(forms(slice(200)), forms(slice(150, 300)), strict=True)):
        model = service.create(f"{name}-{number}", learner=learner)
        weights = [1, 2.5] * 100
        answers = [
            model.post(
                "feedback/batch", features=first, labels=LABELS[:200], ids=list(range(200)), weights=weights
            ),
            model.post("predict/batch", features=second, ids=list(range(150, 300)), scores=True),
            model.post("evaluate", features=second, labels=LABELS[150:]),
            model.post("feedback/batch", features=second, labels=LABELS[150:], ids=list(range(150, 300))),
            model.post("feedback/batch", features=first, labels=LABELS[:200]),
            model.post("feedback", id=7, label="new", replace=True),
            model.post("retract", ids=[9]),
            model.get("state"),
            model.get("metrics")["confusion"],
        ]
        assert (answers[3]["learned"], answers[3]["duplicates"]) == (100, 50)
        seen.append(answers)
    assert seen[0] == seen[1] == seen[2]


def test_a_matrix_is_learned_once_for_its_idempotency_key(service, name):
    model, key = service.create(name, learner="perceptron"), {"Idempotency-Key": "once"}
    body = {"features": forms()[2], "labels": LABELS}
    assert [model.call("POST", "feedback/batch", body, headers=key).body["learned"] for _ in range(2)] == [
        300,
        0,
    ]
    other = body | {"features": matrix(CODES, palette=PALETTE[::-1])}
    assert model.call("POST", "feedback/batch", other, headers=key).body["code"] == "idempotency_conflict"


def test_rows_at_fault_are_named_or_skipped(server, name):
    model, values = server.create(name, learner="perceptron", classes=["a", "b"]), X[:5].copy()
    values[1, 2] = np.nan
    for features, labels, rows in (
        (values, [*"abab", "a"], [1]),
        (X[:5], ["a", "c", None, "c", "b"], [1, 2, 3]),
    ):
        version, body = model.get("")["version"], {"features": matrix(features), "labels": labels}
        assert [each["row"] for each in model.call("POST", "feedback/batch", body).body["errors"]] == rows
        answer = model.post("feedback/batch", **body, on_error="skip")
        assert [each["row"] for each in answer["skipped"]] == rows
        assert answer["version"] == version + 5 - len(rows)


@pytest.mark.parametrize(
    ("features", "status", "cause"),
    [
        (matrix(X[:2], 5), 422, "a row of 5 features takes 20"),
        (matrix(X[:0]), 422, "has 0 bytes"),
        (matrix(X[:3]), 422, "features has 3 rows, labels has 2 rows"),
        (matrix(X[:2], 0), 422, "features.dim"),
        (matrix(X[:2]) | {"values": "é"}, 422, "not base64"),
        (matrix(X[:2]) | {"values": [1]}, 422, "features.values"),
        (matrix(X[:2], shape=1), 422, "shape"),
        ({"indices": [0], "values": [1]}, 422, "indices"),
        (matrix(np.uint8([0, 2]), 1, palette=[0, 1]), 422, "the byte 2 in row 1"),
        (matrix(np.uint8([0, 1]), 1, palette=[0, 1e16]), 422, "features[1][0]"),
        (matrix(np.uint8([0, 1]), 1, palette=[0, 1e300]), 422, "features[1][0]"),
        (matrix(np.uint8([0, 1]), 1, palette=[]), 422, "features.palette"),
        (matrix(np.float32([0, 1e16]), 1), 422, "features[1][0]"),
        (matrix(np.zeros(limits.BATCH_ROWS + 1, np.uint8), 1, palette=[0]), 413, "over 10,000 rows"),
        (
            matrix(np.zeros((65, limits.DENSE_DIM), np.uint8), limits.DENSE_DIM, palette=[0]),
            413,
            "16,777,216",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_matrix_is_refused_with_its_cause(server, name, features, status, cause):
    model = server.create(name, learner="perceptron")
    for route in "feedback/batch", "evaluate":
        reply = model.call("POST", route, {"features": features, "labels": ["a", "b"]})
        assert reply.status == status
        assert cause in reply.body["detail"]
    assert model.get("")["version"] == 0
