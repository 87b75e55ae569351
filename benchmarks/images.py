"""What the image descriptors score, and how quick they are. Images go to a real server as files."""

import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from afterlabel import AfterlabelError, Client, Model
from afterlabel_server.features.images.extract import extract
from afterlabel_server.features.images.spec import ImageSpec
from benchmarks import service
from benchmarks.data import Data, Examples
from benchmarks.report import Figure, progress
from tests.servers import Server

NETWORK = "facebook/dinov2-small"


def run(data: Data, quick: bool) -> Iterator[Figure]:
    with (
        service.sqlite_store() as store,
        Server(store, "--workers", "1") as server,
        Client(server.url, timeout=300, deadline=300) as client,
    ):
        yield from formats(client, data)
        yield from large_jpeg(client, data, repeats=2 if quick else 20)
        yield from photos(client, data, quick)
        yield from scenes(client, data, quick)
        if find_spec("torch") and find_spec("transformers"):
            yield from embeddings(client, data, quick)
        else:
            progress("Embeddings are not measured: install the `embeddings` extra.")


def formats(client: Client, data: Data) -> Iterator[Figure]:
    folder, model = data.unpacked("image-formats"), client.create("formats", image={})
    vectors = {}
    for path in folder.rglob("*.*"):
        try:
            vectors[path.relative_to(folder).as_posix()] = model.features(path)
        except AfterlabelError as error:
            progress(f"{path.name}: {error}")
    yield Figure("image-formats: accepted", len(vectors), "d", at_least=210)
    for photo in ("Landscape", "Portrait"):
        turned = np.array([vectors[f"exif-orientation/{photo}_{n}.jpg"] for n in range(1, 9)])
        turned /= np.linalg.norm(turned, axis=1, keepdims=True)
        name = f"EXIF orientations of {photo}: least cosine"
        yield Figure(name, float((turned @ turned.T).min()), at_least=0.99)


def large_jpeg(client: Client, data: Data, repeats: int) -> Iterator[Figure]:
    """A mosaic of photos, which has a camera's detail at every scale."""
    mosaic, file = Image.new("RGB", (4000, 3000)), BytesIO()
    for n, path in enumerate(_folder(data.unpacked("photos")).shuffled().rows[:240]):
        mosaic.paste(Image.open(path).resize((250, 200)), (n % 16 * 250, n // 16 * 200))
    mosaic.save(file, "JPEG", quality=90)
    jpeg, model, spec = file.getvalue(), client.create("large", image={}), ImageSpec()

    def best(work: Callable[[], object]) -> float:
        return min(_seconds(work) for _ in range(repeats))

    full = best(lambda: Image.open(BytesIO(jpeg)).load())
    ours = best(lambda: extract([jpeg], spec, None, True))
    served = best(lambda: model.features(jpeg))
    note = f"{ours * 1e3:.0f} ms and {full * 1e3:.0f} ms; {len(jpeg) / 1e6:.1f} MB"
    yield Figure(
        "12-megapixel JPEG: to a vector ÷ Pillow's decoding", ours / full, ".2f", at_most=1, note=note
    )
    yield Figure("12-megapixel JPEG: the same with the upload", served / full, ".2f")


def photos(client: Client, data: Data, quick: bool) -> Iterator[Figure]:
    train, test = _photos(data, quick)
    scores = {}
    for name in ("color", "hog", "default"):
        model = client.create(f"photos-{name}", image={} if name == "default" else {"descriptors": name})
        scores[name] = _score(model, train, test)
        yield Figure(f"photos: {name}", scores[name])
    lead = scores["default"] - max(scores["color"], scores["hog"])
    yield Figure("photos: default over the better of those", lead, at_least=1 / len(test))


def scenes(client: Client, data: Data, quick: bool) -> Iterator[Figure]:
    """Mean class accuracy after one pass, on the split of Lazebnik, Schmid and Ponce (2006)."""
    train, test = (
        _folder(data.unpacked(f"scene15-{part}") / part).shuffled()[: 45 if quick else None]
        for part in ("train", "test")
    )
    scores = []
    for levels in (1, 3):
        words = {"type": "words", "words": 400, "step": 5, "levels": levels}
        model = client.create(f"scenes-{levels}", image={"descriptors": words}, learner="logistic")
        model.build_vocabulary(train.rows[:300].tolist())
        scores.append(_score(model, train, test))
    bag, pyramid = scores
    yield Figure("15-Scene: bag of words", bag)
    yield Figure("15-Scene: pyramid", pyramid, at_least=0.77)
    yield Figure("15-Scene: pyramid over the bag", pyramid - bag, at_least=0.05)


def embeddings(client: Client, data: Data, quick: bool) -> Iterator[Figure]:
    """Each side may use every core. Ours includes HTTP, learning and the log."""
    train, test = _photos(data, quick)
    model = client.create("embedding", image={"descriptors": {"type": "embedding", "model": NETWORK}})
    start = time.perf_counter()
    accuracy = _score(model, train, test)
    ours = time.perf_counter() - start

    embed = _plain_transformers()
    embed(train.rows[0])
    start = time.perf_counter()
    plain = [Examples(np.array([embed(path) for path in part.rows]), part.labels) for part in (train, test)]
    theirs = time.perf_counter() - start
    reference = _score(client.create("plain"), *plain)

    count = len(train) + len(test)
    yield Figure("photos: embedding", accuracy, at_least=0.97, note=f"plain transformers {reference:.4f}")
    yield Figure("photos: embedding behind plain transformers", round(reference - accuracy, 6), at_most=0.005)
    note = f"{count / ours:.1f} and {count / theirs:.1f} a second"
    yield Figure(
        "embedding: images a second ÷ plain transformers", theirs / ours, ".2f", at_least=2, note=note
    )


def _plain_transformers() -> Callable[[Path], Any]:
    import psutil
    import torch
    from transformers import AutoImageProcessor, AutoModel

    torch.set_num_threads(psutil.cpu_count())  # the benchmarks otherwise hold every library to one
    processor, network = AutoImageProcessor.from_pretrained(NETWORK), AutoModel.from_pretrained(NETWORK)

    @torch.inference_mode()
    def embed(path: Path) -> Any:
        inputs = processor(Image.open(path).convert("RGB"), return_tensors="pt")
        return torch.nn.functional.normalize(network(**inputs).pooler_output)[0].numpy()

    return embed


def _folder(folder: Path) -> Examples:
    paths = sorted(folder.glob("*/[!.]*"))
    return Examples(np.array(paths), np.array([path.parent.name for path in paths]))


def _photos(data: Data, quick: bool) -> tuple[Examples, Examples]:
    """Of each class's 60 files, the first 40 by name are learned and the rest are tested."""
    every = _folder(data.unpacked("photos"))
    learned, most = np.arange(len(every)) % 60 < 40, 20 if quick else None
    return every[learned].shuffled()[:most], every[~learned].shuffled()[:most]


def _score(model: Model, train: Examples, test: Examples) -> float:
    progress(f"{model.name}: {len(train):,} + {len(test):,} images")
    model.learn_many(list(train.rows), train.labels.tolist(), progress=False)
    return model.evaluate(list(test.rows), test.labels.tolist(), progress=False).balanced_accuracy


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
