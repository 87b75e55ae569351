"""Several processes on one store."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.servers import RedisServer, Server


@pytest.fixture(scope="module", params=["sqlite", "redis"])
def pair(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    with RedisServer(folder) as redis:
        store = redis.url if request.param == "redis" else folder / "store.db"
        with Server(store) as first, Server(store) as second:
            yield first, second, redis


def test_every_label_sent_twice_is_learned_once(pair, name):
    first, second, redis = pair
    models = first.create(name, learner="weighted_majority"), second.model(name)
    X = np.random.default_rng(0).random((400, 12))
    rows, labels = X.tolist(), X[:, :5].argmax(axis=1).tolist()

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda i: models[i % 2].post("predict", id=i, features=rows[i]), range(400)))
        answers = list(
            pool.map(lambda i: models[i % 2].post("feedback", id=i // 2, label=labels[i // 2]), range(800))
        )
    learned = [answer for answer in answers if answer["status"] == "learned"]
    assert [answer["id"] for answer in learned] == list(range(400))
    assert sorted(answer["version"] for answer in learned) == list(range(1, 401))

    serial = first.create(f"{name}-serial", learner="weighted_majority")
    order = [answer["id"] for answer in sorted(learned, key=lambda answer: answer["version"])]
    serial.post("feedback/batch", features=[rows[i] for i in order], labels=[labels[i] for i in order])

    def scores(model):
        return model.post("predict/batch", features=rows[:50], scores=True, remember=False)

    expected = scores(serial)
    assert [scores(model) for model in models] == [expected] * 2
    for process in redis, first, second:
        process.restart()
    assert [scores(model) for model in models] == [expected] * 2


def test_a_prediction_knows_the_label_just_given_elsewhere(pair, name):
    first, second, _ = pair
    models = first.create(name), second.model(name)
    for index in range(30):
        teacher, asked = models[index % 2], models[1 - index % 2]
        version = teacher.post("feedback", features=[index, 1], label=index % 7)["version"]
        for remember in True, False:
            assert asked.post("predict", features=[1, 1], remember=remember)["version"] == version


def test_a_worker_notices_that_its_model_was_made_again(pair, name):
    first, second, _ = pair
    here, there = first.create(name), second.model(name)
    here.post("feedback", features=[1, 2], label="old")
    here.post("predict", features=[1, 2], id="kept")
    there.call("DELETE")
    second.create(name).post("feedback", features=[1, 2, 3], label="new")
    here.refuse("prediction_not_found", "feedback", id="kept", label="old")
    assert here.post("predict", features=[1, 2, 3])["label"] == "new"


def test_of_two_first_labels_of_different_length_one_wins(pair, name):
    with ThreadPoolExecutor(2) as pool:
        for attempt in range(15):
            models = pair[0].create(f"{name}-{attempt}"), pair[1].model(f"{name}-{attempt}")
            models[1].get()
            bodies = [{"features": [1.0] * length, "label": "a"} for length in (2, 3)]
            replies = list(pool.map(lambda model, body: model.call("POST", "feedback", body), models, bodies))
            assert sorted(reply.status for reply in replies) == [200, 422]
            assert models[0].get("metrics")["skipped_updates"] == 0


def test_a_long_history_is_loaded_from_a_checkpoint_and_its_tail(pair, name):
    first, second, _ = pair
    models = first.create(name, learner="kernel_perceptron"), second.model(name)
    X = np.random.default_rng(1).integers(0, 9, (9000, 20))
    for _ in range(3):
        models[0].post("feedback/batch", features=X.tolist(), labels=(X.sum(axis=1) % 3).tolist())
    assert models[1].get("state") == models[0].get("state")
