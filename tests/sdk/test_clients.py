"""One suite over Client, AsyncClient and Client.local."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from afterlabel import Conflict, InvalidRequest, NotFound, _batching, _progress


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(_batching, "MAX_ROWS", 7)


def stream(rows=40):
    x = np.random.default_rng(0).normal(size=(rows, 5))
    return x, x[:, :3].argmax(axis=1)


def test_predict_then_feedback(model):
    cold = model.predict([1, 0])
    assert (cold.label, cold.confidence) == (None, None)
    first = model.feedback(cold, "cat")
    assert (first.id, first.status, first.new_class) == (cold.id, "learned", True)
    model.learn([0, 1], "dog", weight=np.float32(2), source="test")
    answer = model.predict(np.array([0, 1.0]), id=np.int64(17), top=1)
    assert (answer.id, answer.label, [top.label for top in answer.top]) == (17, "dog", ["dog"])
    assert model.feedback(17, np.str_("dog")).correct is True
    assert model.feedback(answer, "dog").status == "duplicate"
    with pytest.raises(Conflict) as caught:
        model.feedback(answer, "cat")
    assert (caught.value.code, caught.value.status) == ("label_conflict", 409)
    metrics = model.metrics()
    assert (metrics.labelled, metrics.mistakes, metrics.pending) == (3, 2, 0)
    assert (model.info().classes, model.info().dim) == (["cat", "dog"], 2)
    assert model.state(limit=1)["classes"] == ["cat", "dog"]


def test_replace_allows_other_features_for_an_id(model):
    model.predict([1, 0], id="a")
    with pytest.raises(Conflict, match="id_conflict"):
        model.predict([0, 1], id="a")
    assert model.predict([0, 1], id="a", replace=True).id == "a"


def test_a_forgotten_prediction_is_learned_as_it_was_predicted(client, name):
    model = client.create(name, learner="perceptron")
    buffer = np.array([3, 0], dtype=np.float32)
    prediction = pickle.loads(pickle.dumps(model.predict(buffer)))
    buffer[:] = [0, 3]
    model.delete()
    model, twin = (
        client.create(each, learner="perceptron", classes=["a", "b"]) for each in (name, name + "2")
    )
    with pytest.raises(NotFound, match="prediction_not_found"):
        model.feedback(prediction.id, "a")
    assert model.feedback(prediction, "a").status == "learned"
    twin.learn([3, 0], "a")
    assert model.state() == twin.state()


def test_a_prediction_that_was_not_remembered_can_be_labelled(model):
    prediction = model.predict([1, 2], remember=False)
    assert (prediction.id, model.metrics().pending) == (None, 0)
    assert model.feedback(prediction, np.False_).label is False


@pytest.mark.parametrize("tail", ["a/b", "a/predict", "?x=1#y", "100% é 猫", "%2F"])
def test_a_name_is_any_text(client, name, tail):
    client.create(name + tail).learn([1], "a")
    assert client.model(name + tail).info().name == name + tail
    assert [(found.name, found.version) for found in client.models(name + tail)] == [(name + tail, 1)]


def test_create_open_and_delete(client, name):
    model = client.create(name, learner="perceptron", classes=np.array([-1, 1]))
    assert client.create(name, learner="perceptron", classes=[-1, 1]).name == name
    with pytest.raises(Conflict, match="spec_conflict"):
        client.create(name)
    model.delete()
    for call in (model.delete, lambda: client.model(name)):
        with pytest.raises(NotFound, match="model_not_found"):
            call()


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, np.asfortranarray, sparse.coo_matrix, sparse.csr_array, iter]
)
def test_learn_many_equals_its_rows(client, model, name, small_batches, form):
    x, y = stream(20)
    x = np.round(x * 2)  # whole numbers, so that sparse and dense sums round alike
    twin = client.create(name + "2", learner="perceptron")
    mistakes = sum(not twin.learn(row, label).correct for row, label in zip(x, y, strict=True))
    total = model.learn_many(form(x), y)
    assert (total.learned, total.duplicates, total.mistakes, total.version) == (20, 0, mistakes, 20)
    ours, theirs = model.predict_many(form(x), scores=True), twin.predict_many(x, scores=True)
    assert (ours.labels, ours.classes, ours.scores) == (theirs.labels, theirs.classes, theirs.scores)


def test_input_longer_than_the_servers_batch_limit(model):
    x, y = stream(10_050)
    assert model.learn_many(x, y).learned == 10_050


def test_predict_many_then_feedback_many(model, small_batches):
    x, y = stream()
    assert model.predict_many(x, remember=False).ids is None
    answers = model.predict_many(x)
    assert model.metrics().pending == len(set(answers.ids)) == 40
    assert model.feedback_many(answers, y, weights=np.ones(40)).learned == 40
    again = model.feedback_many(answers.ids, y)
    assert (again.learned, again.duplicates) == (0, 40)
    assert model.predict_many(x, ids=np.arange(40)).ids == list(range(40))


def test_evaluate_in_parts_equals_evaluate_at_once(model, monkeypatch):
    x, y = stream()
    model.learn_many(x[:10], y[:10])
    y[-3:] = 9  # a class that the model has never met
    whole = model.evaluate(x, y)
    monkeypatch.setattr(_batching, "MAX_ROWS", 7)
    joined = model.evaluate(x, y)
    for figure in ("labelled", "mistakes", "accuracy", "balanced_accuracy", "baseline_accuracy", "version"):
        assert getattr(joined, figure) == pytest.approx(getattr(whole, figure))
    for table in ("per_class", "confusion"):
        assert sorted(getattr(joined, table), key=repr) == sorted(getattr(whole, table), key=repr)


@pytest.mark.parametrize(("bad", "code"), [([1.0], "dimension_mismatch"), ([None] * 5, "invalid_features")])
def test_a_bad_row_is_numbered_over_the_whole_input(model, small_batches, bad, code):
    x, y = stream()
    rows = [*x[:17], bad, *x[18:]]
    with pytest.raises(
        InvalidRequest, match=r"row 17: .* 14 rows were learned, and none from row 14"
    ) as caught:
        model.learn_many(rows, y)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.learned, error.resume_at, model.metrics().labelled) == (14, 14, 14)
    assert [(fault.row, fault.code) for fault in error.errors] == [(17, code)]
    rows[15] = ["text"] * 5
    total = model.learn_many(rows, y, on_error="skip")
    assert (total.learned, [fault.row for fault in total.skipped]) == (38, [15, 17])


def test_lengths_that_differ_change_nothing(model, small_batches):
    x, y = stream()
    with pytest.raises(InvalidRequest, match="40 features, 39 labels"):
        model.learn_many(x, y[1:])
    assert model.info().version == 0


def test_the_callers_own_exception_says_how_far_learning_came(model, small_batches):
    def rows():
        yield from stream(10)[0]
        raise OSError("disk")

    with pytest.raises(OSError, match="7 rows were learned"):
        model.learn_many(rows(), range(20))


def test_empty_input(model):
    model.learn([1], "a")
    assert (model.learn_many([], []).learned, model.learn_many([], []).version) == (0, 1)
    assert model.predict_many(np.empty((0, 1))).labels == []
    assert model.evaluate([], []).accuracy is None


def test_progress_shows_only_on_long_work(model, small_batches, monkeypatch, capsys):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 1e6)
    model.learn_many(*stream())
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    model.learn_many(*stream(), progress=False)
    assert capsys.readouterr() == ("", "")
    model.learn_many(*stream())
    out, err = capsys.readouterr()
    assert (out, "40/40" in err) == ("", True)


def test_a_closed_client_says_so(client, model):
    client.close()
    with pytest.raises(InvalidRequest, match="closed"):
        model.predict([1])


@pytest.mark.parametrize("client", ["sync", "local"], indirect=True)
def test_scores_line_up_when_a_class_appears_between_batches(client, name, small_batches):
    model = client.create(name)
    model.learn([1, 0], "a")

    def rows():
        yield from [[1, 0]] * 7
        model.learn([0, 1], "b")
        yield [0, 1]

    answers = model.predict_many(rows(), scores=True)
    assert answers.classes == ["a", "b"]
    assert (answers.scores[0][1], answers.probabilities[0]) == (None, None)
    assert sum(answers.probabilities[7]) == pytest.approx(1)
