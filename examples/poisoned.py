"""One careless labeller spoils a model. Retracting that source repairs it while it goes on serving.

afterlabel serve &
python examples/poisoned.py /usr/share/datasets/fashion-mnist
"""

import gzip
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np

from afterlabel import Client


def post(url, **body):
    """Plain HTTP, since the SDK would hide a failed request by retrying it."""
    with urlopen(Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})) as reply:
        return json.load(reply)


def poison_and_repair(url, X, y, X_test, y_test, clean=10_000, wrong=2000):
    with Client(url) as client, ThreadPoolExecutor(1) as background:
        model, route = client.create("poisoned"), f"{url}/v1/models/poisoned"
        model.learn_many(X[:clean], y[:clean], source="day shift")
        found = {"clean": model.evaluate(X_test, y_test).accuracy}

        bad = slice(clean, clean + wrong)
        model.learn_many(X[bad], (y[bad] + 1) % 10, source="night shift")
        found["poisoned"] = model.evaluate(X_test, y_test).accuracy

        # Predictions and their labels keep coming while the model is learned again.
        began, retraction = time.perf_counter(), background.submit(model.retract, source="night shift")
        row, seconds, failed = bad.stop, [], 0
        while not retraction.done():
            for verb, body in (
                ("predict", {"features": X[row].tolist()}),
                ("feedback", {"label": int(y[row])}),
            ):
                start = time.perf_counter()
                try:
                    post(f"{route}/{verb}", id=row, **body)
                except OSError:
                    failed += 1
                seconds.append(time.perf_counter() - start)
            row += 1
        retraction.result()
        found |= {"seconds": time.perf_counter() - began, "requests": len(seconds), "failed": failed}
        found |= {"slowest": max(seconds), "repaired": model.evaluate(X_test, y_test).accuracy}

        twin, good = client.create("never-poisoned"), np.r_[:clean, bad.stop : row]
        twin.learn_many(X[good], y[good])
        found["never poisoned"] = twin.evaluate(X_test, y_test).accuracy
        model.delete()
        twin.delete()
    return found


def read(folder, part):
    images = gzip.decompress(Path(folder, f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress(Path(folder, f"{part}-labels-idx1-ubyte.gz").read_bytes())
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784) / 255, np.array(list(labels[8:]))


if __name__ == "__main__":
    server = os.environ.get("AFTERLABEL_URL", "http://127.0.0.1:8000")
    for name, value in poison_and_repair(
        server, *read(sys.argv[1], "train"), *read(sys.argv[1], "t10k")
    ).items():
        print(f"{name}: {value:.4g}")
