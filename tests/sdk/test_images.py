import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from afterlabel import Conflict, InvalidRequest, _batching

PIXELS = np.random.default_rng(0).integers(0, 256, (9, 32, 40, 3), np.uint8)
LABELS = ["a", "b", "c"] * 3


@pytest.fixture
def model(client, name):
    return client.create(name, learner="perceptron", image={})


def saved(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", **options)
    return file.getvalue()


def test_every_form_of_an_image_gives_its_vector(model, tmp_path):
    pixels, path = PIXELS[0], tmp_path / "image.png"
    path.write_bytes(saved(pixels))
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = Image.open(io.BytesIO(saved(np.rot90(pixels), exif=exif)))
    arrays = pixels, pixels / 255, pixels.astype(np.uint16) * 257, np.moveaxis(pixels, 2, 0)
    expected = model.features(path)
    for form in str(path), path.read_bytes(), Image.fromarray(pixels), turned, *arrays:
        assert np.array_equal(model.features(form), expected)
        model.learn(form, "a")
    assert (expected == model.history().X).all()


def test_batches_equal_single_calls(client, model, name, monkeypatch):
    monkeypatch.setattr(_batching, "MAX_IMAGES", 4)
    grey = PIXELS[..., 0]
    single = client.create(f"{name}-single", learner="perceptron", image={})
    for pixels, label in zip(grey, LABELS, strict=True):
        single.feedback(single.predict(pixels, remember=False), label)
    assert model.learn_many(map(saved, grey), LABELS).learned == 9
    assert np.array_equal(model.history().X, single.history().X)
    answers = model.predict_many(grey)
    assert answers.labels == single.predict_many(single.history().X).labels
    assert model.evaluate(grey, answers.labels).accuracy == 1
    assert model.feedback_many(answers, LABELS, features=grey).learned == 9


def test_bad_images_are_named(model, server, tmp_path):
    for bad, cause in (
        (f"{server.url}/a.png", "never fetched"),
        (tmp_path, "folder"),
        (PIXELS[0] * 1.0, "0 to 1"),
    ):
        with pytest.raises(InvalidRequest, match=cause):
            model.predict(bad)
    result = model.learn_many([tmp_path / "none.png", PIXELS[0], b"text"], ["a", "b", "c"], on_error="skip")
    assert [(fault.row, fault.code) for fault in result.skipped] == [
        (0, "invalid_image"),
        (2, "invalid_image"),
    ]
    assert result.learned == 1


def test_a_vocabulary(client, name):
    model = client.create(name, image={"descriptors": [{"type": "words", "words": 4}]})
    with pytest.raises(Conflict, match="vocabulary_missing"):
        model.features(PIXELS[0])
    assert model.build_vocabulary(PIXELS).has_vocabulary
    assert model.features(PIXELS[0]).shape == (4,)


def test_files_need_no_pillow(server, name, tmp_path):
    (tmp_path / "a.png").write_bytes(saved(PIXELS[0]))
    code = f"""
import sys
sys.modules["PIL"] = None
from afterlabel import Client
print(Client({server.url!r}).create({name!r}, learner="perceptron", image={{}}).learn("a.png", "a").status)
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "learned\n"


def test_shuffling_is_seeded_and_keeps_rows_whole(client, name):
    rows, labels = [[float(row)] for row in range(30)], [row // 10 for row in range(30)]
    rows[7] = [float("nan")]
    orders = []
    for seed in 0, 0, 1:
        model = client.create(f"{name}-{len(orders)}", learner="perceptron", seed=seed)
        result = model.learn_many(iter(rows), labels, ids=range(30), shuffle=True, on_error="skip")
        assert [fault.row for fault in result.skipped] == [7]
        history = model.history()
        orders.append([row["id"] for row in history.rows])
        assert history.X.ravel().tolist() == orders[-1]
        assert history.y.tolist() == [row // 10 for row in orders[-1]]
    assert orders[0] == orders[1] != orders[2]
    assert orders[0] != sorted(orders[0]) == [row for row in range(30) if row != 7]
