"""The two detectors in examples/, on the data of their time."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import roc_auc_score

from afterlabel import Client
from benchmarks.data import Data
from benchmarks.report import Figure, progress
from examples import cars, faces


def run(data: Data, quick: bool) -> Iterator[Figure]:
    with Client.local(str(data.scratch / "detectors.db")) as client:
        yield from uiuc_cars(client, data, quick)
        yield from cbcl_faces(client, data, quick)


def uiuc_cars(client: Client, data: Data, quick: bool) -> Iterator[Figure]:
    progress("UIUC cars")
    picture = (data.plots or data.scratch) / "cars.png"
    found = cars.find_cars(client, data.unpacked("uiuc-cars"), picture, most=3 if quick else None)
    note = f"{found['found']} of {found['cars']}"
    yield Figure("UIUC cars: recall at equal error", found["recall at equal error"], at_least=0.95, note=note)


def cbcl_faces(client: Client, data: Data, quick: bool) -> Iterator[Figure]:
    """scikit-learn gets the vectors that the model made, and as many rounds."""
    progress("CBCL faces")
    train, test = (
        data.arrays("cbcl-faces", f"X_{part}", f"y_{part}")[:: 40 if quick else 1]
        for part in ("train", "test")
    )
    patches, unseen = (part.rows.reshape(-1, 19, 19).astype(np.uint8) for part in (train, test))
    model = faces.train(client, patches, train.labels)
    picture = (data.plots or data.scratch) / "faces.png"
    found, vectors = faces.find_faces(model, patches[train.labels == 1], unseen, test.labels, picture)

    progress("scikit-learn's AdaBoost")
    learned = model.history()
    peer = AdaBoostClassifier(n_estimators=faces.ROUNDS, random_state=0).fit(learned.X, learned.y.astype(int))
    reference = roc_auc_score(test.labels, peer.decision_function(vectors))
    yield Figure("CBCL faces: ROC area of scikit-learn's AdaBoost", reference)
    for name, value in found.items():
        floor = round(reference - 0.02, 4) if name.startswith("ROC area") else -np.inf
        yield Figure(f"CBCL faces: {name}", value, ".4g", at_least=floor)
