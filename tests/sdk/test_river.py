import copy
import itertools
import os
import pickle
import random
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import checks, datasets, ensemble, evaluate, metrics, preprocessing

import afterlabel.river
from afterlabel import Client, InvalidRequest
from afterlabel.river import Classifier

PERCEPTRON = {"learner": "perceptron"}
CHECKS = [check.__name__ for check in checks.yield_checks(Classifier())]


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def classifier(client):
    return Classifier(client=client, spec=PERCEPTRON)


def phishing(rows=200):
    return list(datasets.Phishing().take(rows))


def assert_both_count_the_same(classifier, accuracy, rows):
    """River leaves out the examples that got no answer; the server counts them as mistakes."""
    served = classifier.model.metrics()
    assert served.labelled == rows
    assert served.labelled - served.mistakes == accuracy.cm.total_true_positives
    assert served.pending == 0


@pytest.mark.parametrize("check", sorted(set(CHECKS) - Classifier()._unit_test_skips()))
def test_rivers_own_checks(classifier, check):
    random.seed(0)
    for each in checks.yield_checks(classifier):
        if each.__name__ == check:
            each(classifier.clone())


@pytest.mark.parametrize("delay", [None, 1, 25])
def test_the_server_counts_the_answers_that_river_scored(client, delay):
    classifier, rows = Classifier(client=client), phishing()
    assert len({tuple(x.items()) for x, _ in rows}) < len(rows), "repeated rows are the hard case"
    accuracy = evaluate.progressive_val_score(rows, classifier, metrics.Accuracy(), delay=delay)
    assert accuracy.get() > 0.75
    assert_both_count_the_same(classifier, accuracy, len(rows))


def test_ids_join_labels_behind_a_scaler_that_moves(classifier):
    rows = [(x, y, {"id": number}) for number, (x, y) in enumerate(phishing())]
    pipeline = preprocessing.StandardScaler() | classifier
    accuracy = evaluate.progressive_val_score(rows, pipeline, metrics.Accuracy(), delay=25)
    assert_both_count_the_same(classifier, accuracy, len(rows))


def test_probabilities_serve_rivers_metrics_on_a_local_client(tmp_path):
    with Client.local(tmp_path / "store.db") as client:
        classifier = Classifier(client=client)
        assert evaluate.progressive_val_score(phishing(), classifier, metrics.ROCAUC()).get() > 0.8
        with pytest.raises(InvalidRequest, match="open its model again by name"):
            pickle.dumps(classifier)


def test_a_label_and_its_probabilities_are_one_question(classifier):
    for y in "aba":
        classifier.predict_proba_one({"x": 1})
        classifier.predict_one({"x": 1})
        classifier.learn_one({"x": 1}, y)
    assert classifier.model.metrics().pending == 0


def test_a_label_is_learned_after_its_answer_expired(client):
    classifier = Classifier(client=client, spec={"retention": {"pending_seconds": 0.001}})
    classifier.predict_one({"x": 1})
    time.sleep(0.01)
    classifier.learn_one({"x": 1}, "a")
    assert classifier.predict_one({"x": 1}) == "a"


def test_only_the_newest_answers_wait(classifier, monkeypatch):
    monkeypatch.setattr(afterlabel.river, "MAX_WAITING", 3)
    for value in range(5):
        classifier.predict_one({"x": value})
    for value in range(5):
        classifier.learn_one({"x": value}, "a")
    served = classifier.model.metrics()
    assert (served.labelled, served.pending) == (5, 2)


def test_a_refused_label_leaves_its_answer_waiting(client):
    classifier = Classifier(client=client, spec={"classes": ["a", "b"]})
    classifier.predict_one({"x": 1})
    with pytest.raises(InvalidRequest, match="unknown_class"):
        classifier.learn_one({"x": 1}, "c")
    classifier.learn_one({"x": 1}, "a")
    assert classifier.model.metrics().pending == 0


def test_another_process_maps_names_alike(client, server, name):
    classifier = Classifier(name, client=client, spec=PERCEPTRON)
    for _, colour in itertools.product(range(3), ["red", "green", "blue"]):
        classifier.learn_one({"colour": colour, 7: 0.5, "size": None}, colour)
    code = (
        f"from afterlabel.river import Classifier; model = Classifier({name!r})\n"
        "print(*(model.predict_one({7: 0.5, 'colour': c}) for c in ['blue', 'red', 'green']))"
    )
    environment = os.environ | {"AFTERLABEL_URL": server.url, "PYTHONHASHSEED": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"blue red green\n"


@given(
    st.dictionaries(st.text() | st.integers(), st.floats(-1e15, 1e15) | st.text() | st.none()), st.randoms()
)
def test_the_order_of_names_never_matters_even_where_they_collide(x, rng):
    classifier = Classifier(buckets=2)
    reordered = dict(rng.sample(list(x.items()), len(x)))
    assert classifier._encode(reordered)[1] == classifier._encode(x)[1]


def test_listed_features_are_the_columns_of_a_model_taught_with_arrays(client, name):
    model = client.create(name, **PERCEPTRON)
    model.learn_many([[1, 0], [0, 1]] * 3, ["wide", "tall"] * 3)
    classifier = Classifier(name, client=client, features=["width", "height"], remember=False)
    assert [classifier.predict_one(x) for x in ({"height": 1}, {"height": 0, "width": 1})] == ["tall", "wide"]
    assert model.metrics().pending == 0
    with pytest.raises(InvalidRequest, match="'depth' is not among"):
        classifier.learn_one({"depth": 1}, "deep")


@pytest.mark.parametrize("x", [{"a": float("nan")}, {"a": 10**400}, {"a": [1]}, {("a", 1): 1}, [1.0]])
def test_bad_features_are_named_and_teach_nothing(classifier, x):
    with pytest.raises(InvalidRequest, match=r"'a'|a dict"):
        classifier.learn_one(x, "yes")
    assert classifier.model.info().version == 0


@pytest.mark.parametrize(
    "params", [{"buckets": 0}, {"features": []}, {"features": "ab"}, {"features": [1, "1"]}]
)
def test_bad_parameters(params):
    with pytest.raises(InvalidRequest, match=next(iter(params))):
        Classifier(**params)


def test_clones_never_share_a_model(classifier, client, name):
    bag = ensemble.BaggingClassifier(classifier, n_models=3, seed=0)
    evaluate.progressive_val_score(phishing(10), bag, metrics.Accuracy())
    assert len({member.model.name for member in bag}) == 3
    with pytest.raises(InvalidRequest, match="would share"):
        Classifier(name, client=client).clone()


def test_copies_reach_the_same_model_and_pickles_hold_no_key(server):
    classifier = Classifier(client=Client(server.url, api_key="a-secret-key"))
    classifier.learn_one({"x": 1}, "a")
    pickled = pickle.dumps(classifier)
    assert b"a-secret-key" not in pickled
    assert (
        pickle.loads(pickled).predict_one({"x": 1}) == copy.deepcopy(classifier).predict_one({"x": 1}) == "a"
    )
