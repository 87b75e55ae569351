import pickle

import pytest

from afterlabel import Client, Conflict, InvalidRequest, NotFound
from tests.service.lessons import WRONG, X, Y, scores, teach, trimmed


@pytest.mark.parametrize("learner", ["auto", "perceptron", "kernel_perceptron"])
def test_from_sqlite_to_redis(server, server_on_redis, name, tmp_path, learner):
    with Client(server.url, "") as sqlite, Client(server_on_redis.url, "") as redis:
        model = sqlite.create(name, learner=learner)
        teach(model, 0, 300)
        teach(model, 300, 320, WRONG, source="careless")
        model.retract(source="careless")
        model.snapshot("clean")
        waiting = model.predict(X[2000], metadata={"camera": 3})
        model.export(tmp_path / "file")
        moved = redis.import_model(name, tmp_path / "file")
        assert scores(moved) == scores(model)
        assert moved.look_up(waiting.id) == model.look_up(waiting.id)
        assert moved.snapshots() == model.snapshots()
        for each in model, moved:
            assert each.feedback(waiting.id, Y[2000]).predicted == waiting.label
            assert teach(each, 290, 1300).learned == 1000
        assert scores(moved) == scores(model)
        assert moved.state() == model.state()
        assert moved.metrics().confusion == model.metrics().confusion


def test_a_trimmed_model_moves_with_what_it_learned(client, name, tmp_path):
    model = trimmed(client, name)
    model.export(tmp_path / "file")
    moved = client.import_model(f"{name}/moved", tmp_path / "file")
    for each in model, moved:
        teach(each, 2000, 2100)
    assert scores(moved) == scores(model)
    assert moved.metrics().labelled == 2100
    with pytest.raises(Conflict, match="history_trimmed"):
        moved.rollback(10)


def test_a_bad_file_changes_nothing(client, name, tmp_path):
    model, path = client.create(name, learner="perceptron"), tmp_path / "file"
    teach(model, 0, 100)
    model.export(path)
    with pytest.raises(Conflict):
        client.import_model(name, path)
    good = path.read_bytes()
    places = range(0, len(good), len(good) // 12)
    flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in places]
    foreign = [pickle.dumps({"weights": [1]}), b"id,label\n" * 300_000, good + b"\0"]
    for bad in [*flipped, *(good[:at] for at in places), good[:-1], *foreign]:
        path.write_bytes(bad)
        with pytest.raises(InvalidRequest, match="invalid_export"):
            client.import_model(f"{name}/bad", path)
    assert [(each.name, each.version) for each in client.models(name)] == [(name, 100)]


def test_a_copy_starts_from_another_and_goes_its_own_way(client, pair, name):
    shared, clean = pair
    teach(shared, 0, 100)
    before = scores(shared)
    copy = client.create(name, from_=shared.name)
    assert (scores(copy), copy.metrics().labelled, copy.info().from_) == (before, 0, shared.name)
    teach(copy, 100, 200)
    teach(clean, 0, 200)
    assert (scores(copy), scores(shared)) == (scores(clean), before)
    with pytest.raises(NotFound):
        client.create(f"{name}/other", from_="no such model")
    with pytest.raises(InvalidRequest):
        client.create(f"{name}/other", from_=shared.name, learner="winnow")
