"""Tell faces from other patches with a cascade of boosted Haar features, after Viola and Jones (2001).

python examples/faces.py cbcl-faces.npz faces.png

The first few stumps of AdaBoost are a classifier too, so each stage carries on the sum of the one before.
"""

import argparse
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from afterlabel import Client

FEATURES, ROUNDS = 500, 100
STAGE_ENDS = (10, 20, 50)  # the stumps after which a patch may be rejected


class Stage(NamedTuple):
    """Stumps, and the least running sum that passes."""

    features: np.ndarray
    thresholds: np.ndarray
    votes: np.ndarray
    floor: float = -np.inf

    def vote(self, vectors):
        return np.where(vectors[:, self.features] > self.thresholds, 1, -1) @ self.votes


def train(client, patches, labels):
    """The budget holds every patch, so each fit sees all that came before it."""
    haar = {"type": "haar", "size": patches.shape[-1], "count": FEATURES}
    learner = {"type": "adaboost", "rounds": ROUNDS, "candidates": FEATURES, "budget": 8192}
    image = {"descriptors": haar, "thumbnail": False}
    model = client.create("faces", learner=learner, classes=[0, 1], image=image)
    model.learn_many(patches, labels, shuffle=True)
    return model


def build_cascade(model, faces):
    """Each floor is as high as it can be while all of `faces`, given as vectors, pass. The last stage has none."""
    stumps = [(each["feature"], each["threshold"], each["votes"][1]) for each in model.state()["stumps"]]
    starts = [0, *(end for end in STAGE_ENDS if end < len(stumps))]
    stages, sums = [], 0
    for start, end in pairwise([*starts, len(stumps)]):
        stage = Stage(*map(np.array, zip(*stumps[start:end], strict=True)))
        sums += stage.vote(faces)
        floor = sums.min() - 1e-9  # the same votes may round otherwise in another batch
        stages.append(stage._replace(floor=floor) if end < len(stumps) else stage)
    return stages


def run_cascade(stages, vectors):
    """For each patch, the last stage that looked at it, and its sum there."""
    reached, sums, alive = np.zeros(len(vectors), int), np.zeros(len(vectors)), np.arange(len(vectors))
    for n, stage in enumerate(stages):
        reached[alive] = n
        sums[alive] += stage.vote(vectors[alive])
        alive = alive[sums[alive] >= stage.floor]
    return reached, sums


def roc_area(scores, labels):
    """The chance that a face outscores another patch, with a tie as half."""
    faces, others = scores[labels == 1], np.sort(scores[labels == 0])
    return np.mean([others.searchsorted(faces, side) for side in ("left", "right")]) / len(others)


def draw(patches, labels, groups, path):
    """A row for each group of patches, with true faces framed in green."""
    sheet = Image.new("RGB", (20 * 64, len(groups) * 84), "white")
    for row, (title, members) in enumerate(groups.items()):
        caption = f"{title}: {len(members):,} patches, {labels[members].sum():,} of them faces"
        ImageDraw.Draw(sheet).text((2, row * 84 + 4), caption, "black", font_size=13)
        for column, n in enumerate(members[:: max(len(members) // 20, 1)][:20]):
            tile = Image.fromarray(patches[n]).resize((56, 56)).convert("RGB")
            sheet.paste(
                ImageOps.expand(tile, 3, "lime" if labels[n] else "white"), (column * 64, row * 84 + 21)
            )
    sheet.save(path)


def find_faces(model, faces, patches, labels, picture):
    """The figures and the vectors of `patches`, under a cascade that passes the training `faces`."""
    # Learned faces score too well to set the floors alone. Their mirror images stand in for new ones.
    stages = build_cascade(model, np.array([model.features(face) for face in (*faces, *faces[:, :, ::-1])]))
    vectors = np.array([model.features(patch) for patch in patches])
    full = np.array(model.predict_many(vectors, remember=False, scores=True).scores)[:, 1]
    reached, sums = run_cascade(stages, vectors)
    # A patch that got further ranks higher, whatever its sum.
    ranks = reached * (np.ptp(sums) + 1) + sums
    stumps, last = np.cumsum([len(stage.votes) for stage in stages]), len(stages) - 1

    groups = {f"Rejected after {stumps[n]} stumps": np.flatnonzero(reached == n) for n in range(last)}
    groups[f"Saw all {stumps[last]} stumps"] = np.flatnonzero(reached == last)
    draw(patches, labels, groups | {"Ranked highest": np.argsort(-ranks)[:100]}, picture)
    return {
        "ROC area with every stump": roc_area(full, labels),
        "ROC area of the cascade": roc_area(ranks, labels),
        "stumps": stumps[last],
        "stumps evaluated for a patch": stumps[reached].mean(),
        "share of stumps skipped": 1 - stumps[reached].mean() / stumps[last],
        "share of faces rejected early": np.mean(reached[labels == 1] < last),
    }, vectors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="an .npz of X_train, y_train, X_test and y_test; a face is 1")
    parser.add_argument(
        "picture", nargs="?", default="faces.png", help="where to draw (default: %(default)s)"
    )
    options = parser.parse_args()
    with (
        np.load(options.data) as data,
        TemporaryDirectory() as scratch,
        Client.local(f"{scratch}/faces.db") as client,
    ):
        patches, labels = data["X_train"], data["y_train"]
        model = train(client, patches, labels)
        figures, _ = find_faces(model, patches[labels == 1], data["X_test"], data["y_test"], options.picture)
    for name, value in figures.items():
        print(f"{name}: {value:.4g}")
