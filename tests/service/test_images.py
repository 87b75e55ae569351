"""Images through the routes. The descriptors themselves are tested in tests/images."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image


def photo(kind, seed, format="PNG"):
    """Noisy stripes, upright or lying."""
    rng = np.random.default_rng(seed)
    stripes = np.sin(np.arange(64) * rng.uniform(0.4, 0.6) + rng.uniform(0, 6))[None, :].repeat(64, axis=0)
    pixels = (
        128 + 80 * (stripes if kind == "upright" else stripes.T)[..., None] + rng.normal(0, 12, (64, 64, 3))
    )
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, format)
    return file.getvalue()


def text(data):
    return base64.b64encode(data).decode()


KINDS = ["upright", "lying"] * 6
PHOTOS = [text(photo(kind, seed)) for seed, kind in enumerate(KINDS)]


def test_every_route_takes_images(service, name):
    model = service.create(name, image={})
    assert model.post("feedback", image=PHOTOS[0], label=KINDS[0], id="first")["status"] == "learned"
    assert model.post("feedback/batch", images=PHOTOS[1:8], labels=KINDS[1:8])["learned"] == 7
    assert model.post("evaluate", images=PHOTOS[8:], labels=KINDS[8:])["accuracy"] == 1
    assert model.post("predict/batch", images=PHOTOS[8:], ids=[8, 9, 10, 11])["labels"] == KINDS[8:]
    assert model.post("feedback", id=9, label="lying")["correct"]

    # The file itself, as `curl --data-binary` sends it; and the vector in place of the image.
    raw = model.call("POST", "predict?id=007&top=1", photo("lying", 99, "JPEG")).body
    assert (raw["id"], raw["label"], len(raw["top"])) == ("007", "lying", 1)
    features = model.post("features", image=PHOTOS[0])["features"]
    assert model.call("POST", "features", photo(KINDS[0], 0)).body["features"] == features
    assert model.post("feedback", features=features, label=KINDS[0], id="first")["status"] == "duplicate"


@pytest.mark.parametrize("thumbnail", [True, False])
def test_a_thumbnail_follows_the_example_unless_switched_off(server, name, thumbnail):
    model = server.create(name, image={"thumbnail": thumbnail})
    model.post("predict", image=PHOTOS[0], id="a", metadata={"camera": 3})
    (item,) = model.post("review")["items"]
    model.post("feedback", id="a", label="upright")
    row = json.loads(server.download(f"{model.path}/history?thumbnails=true&features=false"))
    assert (item["metadata"], row["metadata"], row.get("thumbnail")) == ({"camera": 3},) * 2 + (
        item["thumbnail"],
    )
    assert (item["thumbnail"] is not None) == thumbnail
    if thumbnail:
        assert max(Image.open(io.BytesIO(base64.b64decode(item["thumbnail"]))).size) <= 128


def test_bad_images_are_named_and_change_nothing(server, name):
    model = server.create(name, image={})
    cut = text(photo("lying", 1, "JPEG")[:900])
    for bad in cut, text(b"no image"), "http://localhost/cat.jpg", 5:
        assert model.refuse("invalid_image", "predict", image=bad)["detail"].startswith("image")
    refused = model.refuse("invalid_image", "feedback/batch", images=[PHOTOS[0], cut], labels=["a", "b"])
    assert refused["errors"][0]["detail"].startswith("images[1]")
    model.refuse("invalid_request", "predict", image=PHOTOS[0], features=[1])
    model.refuse("invalid_image", "predict", b"plain text")
    assert model.get()["version"] == 0
    learned = model.post("feedback/batch", images=[cut, PHOTOS[0]], labels=["a", "b"], on_error="skip")
    assert (learned["learned"], learned["skipped"][0]["row"]) == (1, 0)
    plain = server.create(f"{name} plain")
    assert '"image": {}' in plain.refuse("invalid_request", "predict", image=PHOTOS[0])["detail"]


def test_a_vocabulary_is_set_once_and_stays_through_rollback_export_and_copy(service, name):
    model = service.create(name, image={"descriptors": {"type": "words", "words": 8}})
    model.refuse("vocabulary_missing", "predict", image=PHOTOS[0])
    for images, status in (PHOTOS[:6], 200), (PHOTOS[:6], 200), (PHOTOS[6:], 409):
        assert model.call("PUT", "vocabulary", {"images": images}).status == status
    features = model.post("features", image=PHOTOS[0])
    early = service.create(f"{name} early", **{"from": name})
    model.post("feedback/batch", images=PHOTOS, labels=KINDS)
    late = service.create(f"{name} late", **{"from": name})
    model.post("rollback", to=0)
    for each in model, early, late:
        imported = service.model(f"{each.name} imported")
        assert imported.call("PUT", "import", service.download(f"{each.path}/export")).status == 201
        assert (
            each.post("features", image=PHOTOS[0]) == imported.post("features", image=PHOTOS[0]) == features
        )


def test_columns_are_named_once(server, name):
    model = server.create(name, dim=2)
    for columns, status in (
        (["a"], 422),
        (["a", "a"], 422),
        (["a", "b"], 200),
        (["a", "b"], 200),
        (["b", "a"], 409),
    ):
        assert model.call("PUT", "columns", {"columns": columns}).status == status
    assert model.get()["columns"] == ["a", "b"]
