"""Find cars with Winnow over sliding windows, after Agarwal and Roth (2002), with HOG in place of their parts.

python examples/cars.py uiuc-cars/ cars.png
"""

import argparse
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageDraw

from afterlabel import Client

HEIGHT, WIDTH = 40, 100
DOWN, ACROSS = 4, 5  # pixels between windows
OVERHANG = 20  # a car may stand partly outside the scene


def grey(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("L"))


def train(client, folder):
    """One pass over the training windows and their mirror images."""
    hog = {"type": "hog", "size": [WIDTH, HEIGHT], "cell": 8}
    image = {"descriptors": hog, "thumbnail": False}
    model = client.create("cars", learner="winnow", classes=["other", "car"], image=image)
    paths = sorted(folder.glob("TrainImages/*.pgm"))
    windows = [grey(path) for path in paths]
    labels = ["car" if path.name.startswith("pos") else "other" for path in paths]
    model.learn_many(windows + [window[:, ::-1] for window in windows], labels * 2, shuffle=True)
    return model


def detect(model, scene):
    """The (score, top, left) of each window that no better one overlaps by much, best first."""
    padded = np.pad(scene, [(0, 0), (OVERHANG, OVERHANG)], "edge")
    grid = np.lib.stride_tricks.sliding_window_view(padded, (HEIGHT, WIDTH))[::DOWN, ::ACROSS]
    answers = model.predict_many(grid.reshape(-1, HEIGHT, WIDTH), remember=False, scores=True, progress=False)
    scores = np.array(answers.scores) @ [-1, 1]  # car less other
    found = []
    for n in np.argsort(-scores):
        row, column = divmod(int(n), grid.shape[1])
        top, left = row * DOWN, column * ACROSS - OVERHANG
        if all(abs(top - y) >= 0.7 * HEIGHT or abs(left - x) >= 0.7 * WIDTH for _, y, x in found):
            found.append((float(scores[n]), top, left))
    return found


def judge(found, cars):
    """The data's rule: within an ellipse of a quarter of the window each way, and only once for each car."""
    unclaimed = list(cars)
    for _, top, left in found:
        near = [(y, x) for y, x in unclaimed if np.hypot((top - y) / HEIGHT, (left - x) / WIDTH) <= 0.25]
        if near:
            unclaimed.remove(near[0])
        yield bool(near)


def equal_error(found, truth):
    """Recall equals precision when as many detections are kept as there are cars. Each scene's kept ones."""
    ranked = [
        (*window, scene, right)
        for scene, cars in enumerate(truth)
        for window, right in zip(found[scene], judge(found[scene], cars), strict=True)
    ]
    kept = [[] for _ in truth]
    for _, top, left, scene, right in sorted(ranked, reverse=True)[: sum(map(len, truth))]:
        kept[scene].append((top, left, right))
    return kept


def draw(scenes, kept, truth, path):
    """Right detections are green, wrong ones red, and true places yellow where a scene has an error."""
    flawed = [
        [right for *_, right in own] != [True] * len(cars) for own, cars in zip(kept, truth, strict=True)
    ]
    order = sorted(range(len(scenes)), key=lambda n: not flawed[n])
    sheet = Image.new("RGB", (5 * 300, 5 * 170), "white")
    for place, n in enumerate(order[:25]):
        picture = Image.fromarray(scenes[n]).convert("RGB")
        boxes = [(top, left, "yellow") for top, left in truth[n] if flawed[n]]
        boxes += [(top, left, "lime" if right else "red") for top, left, right in kept[n]]
        for top, left, colour in boxes:
            ImageDraw.Draw(picture).rectangle(
                (left, top, left + WIDTH, top + HEIGHT), outline=colour, width=2
            )
        picture.thumbnail((294, 164))
        sheet.paste(picture, (place % 5 * 300 + 3, place // 5 * 170 + 3))
    sheet.save(path)


def find_cars(client, folder, picture, most=None):
    lines = (folder / "trueLocations.txt").read_text().strip().splitlines()[:most]
    truth = [[(int(y), int(x)) for y, x in re.findall(r"\((-?\d+),(-?\d+)\)", line)] for line in lines]
    scenes = [grey(folder / f"TestImages/test-{n}.pgm") for n in range(len(truth))]
    model = train(client, folder)
    kept = equal_error([detect(model, scene) for scene in scenes], truth)
    draw(scenes, kept, truth, picture)
    cars, right = sum(map(len, truth)), sum(right for own in kept for *_, right in own)
    return {"cars": cars, "found": right, "recall at equal error": right / cars}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="holds TrainImages/, TestImages/ and trueLocations.txt")
    parser.add_argument("picture", nargs="?", default="cars.png", help="where to draw (default: %(default)s)")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch, Client.local(f"{scratch}/cars.db") as client:
        for name, value in find_cars(client, options.data, options.picture).items():
            print(f"{name}: {value:.4g}")
