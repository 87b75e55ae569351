"""The files and names that a page takes for granted. Each function works in the current folder."""

from pathlib import Path

import numpy as np

from tests.docs.manual import ROOT
from tests.examples.test_detectors import portraits, street
from tests.images.pictures import scene


def rows(count):
    labels = np.arange(count) % 2
    return np.random.default_rng(0).normal(3 * labels[:, None], 1, (count, 3)), np.array(["cat", "dog"])[
        labels
    ]


def files(_):
    for n in range(6):
        folder = Path("photos", ["cat", "dog"][n % 2])
        folder.mkdir(parents=True, exist_ok=True)
        scene(n).save(folder / f"{n}.jpg")
    scene(6).save("new.jpg")
    lines = ["a,b,c,Class", *(",".join(map(str, [*x, y])) for x, y in zip(*rows(20), strict=True))]
    for name in "train.csv", "test.csv":
        Path(name).write_text("\n".join(lines))
    return {}


def table(_):
    X, y = rows(20)
    return {"X": X, "y": y}


def taught_model(client):
    model, (X, y) = client.create("pets"), rows(40)
    model.learn_many(X[:30], y[:30], ids=[f"photo-{n + 1}" for n in range(30)])
    model.learn_many(X[30:], y[30:], source="night shift")
    return {"model": model}


def reviewer(client):
    model = client.create("pets")
    model.learn_many(*rows(20))
    return {"model": model, "x": [1, 2, 1], "ask_someone": lambda url, top: top[0].label}


def detectors(_):
    rng = np.random.default_rng(0)
    Path("examples").symlink_to(ROOT / "examples")
    for folder in "TrainImages", "TestImages":
        Path("uiuc-cars", folder).mkdir(parents=True)
    for n in range(4):
        street(rng, 40, 100, [(0, 0)]).save(f"uiuc-cars/TrainImages/pos-{n}.pgm")
        street(rng, 40, 100).save(f"uiuc-cars/TrainImages/neg-{n}.pgm")
    street(rng, 60, 130, [(8, 10)]).save("uiuc-cars/TestImages/test-0.pgm")
    Path("uiuc-cars/trueLocations.txt").write_text("0: (8,10)\n")
    (X_train, y_train), (X_test, y_test) = portraits(rng, 200), portraits(rng, 40)
    np.savez("cbcl-faces.npz", X_train=X_train, y_train=y_train, X_test=X_test, y_test=y_test)
    return {}


PROPS = {
    "README.md": files,
    "docs/cli.md": taught_model,
    "docs/detectors.md": detectors,
    "docs/files.md": files,
    "docs/images.md": files,
    "docs/repair.md": taught_model,
    "docs/review.md": reviewer,
    "docs/sdk.md": table,
}
