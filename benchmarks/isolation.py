"""One model's latency while another model on the same worker takes the largest batches, back to back."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median

import numpy as np

from benchmarks import load, service
from benchmarks.data import Data
from benchmarks.report import Figure, progress
from tests.servers import ModelUrl, Server

ROWS = 10_000
PACE = 0.005


def _largest_batches() -> dict[str, bytes]:
    """10,000 rows, and just under 64 MiB."""
    rng = np.random.default_rng(0)
    rows = {"base64": load.as_base64(rng.random(1250)), "JSON": load.as_json(rng.random(750).round(6))}
    labels = json.dumps(rng.integers(0, 10, ROWS).tolist()).encode()
    return {
        form: b'{"labels":%b,"features":[%b]}' % (labels, b",".join([row] * ROWS))
        for form, row in rows.items()
    }


@contextmanager
def _flooding(model: ModelUrl, batch: bytes) -> Iterator[None]:
    stop, statuses = threading.Event(), []

    def flood() -> None:
        while not stop.is_set() and len(statuses) < 100:
            statuses.append(model.call("POST", "feedback/batch", batch).status)

    thread = threading.Thread(target=flood)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    if set(statuses) != {200}:
        raise RuntimeError(f"the batches were answered with {statuses}")


def _paced(model: ModelUrl, features: list[bytes], labels: list[int], seconds: float) -> float:
    """A round is due every 5 ms and is timed from then, so a stall counts against all that it delays."""
    start, latencies = time.perf_counter(), []
    for index in range(int(seconds / PACE)):
        due = start + index * PACE
        time.sleep(max(0.0, due - time.perf_counter()))
        id = model.call("POST", "predict", b'{"features":%b}' % features[index % len(features)]).body["id"]
        model.post("feedback", id=id, label=labels[index % len(labels)])
        latencies.append(time.perf_counter() - due)
    return float(np.percentile(latencies, 99)) * 1000


def _busy(
    connections: int, model: ModelUrl, features: list[bytes], labels: list[int], seconds: float
) -> float:
    url = model.server.url + model.path
    return load.measure(url, features, labels, seconds=seconds, warm_up=0.3, connections=connections).p99_ms


LOADS: dict[str, Callable[..., float]] = {
    "1 connection": partial(_busy, 1),
    "32 connections": partial(_busy, 32),
    "200 rounds/s": _paced,
}


def run(data: Data, quick: bool) -> Iterator[Figure]:
    turns, seconds = (1, 2) if quick else (3, 3)
    rows, labels = data.fashion_mnist(2000)
    features = [load.as_base64(row) for row in rows]
    batches = _largest_batches()
    for name, p99 in LOADS.items():
        results: dict[str, list[float]] = {form: [] for form in ["alone", *batches]}
        for _ in range(turns):
            with service.redis_store() as store, Server(store) as server:
                results["alone"].append(
                    p99(server.create("alone", learner="perceptron"), features, labels, seconds)
                )
                for form, batch in batches.items():
                    with _flooding(server.create(f"large {form}", learner="perceptron"), batch):
                        small = server.create(f"small {form}", learner="perceptron")
                        results[form].append(p99(small, features, labels, seconds))
            progress(f"{name}: {results}")
        for form in batches:
            ratio = median(a / b for a, b in zip(results[form], results["alone"], strict=True))
            note = f"{median(results[form]):.1f} ms against {median(results['alone']):.1f} ms"
            yield Figure(f"p99 beside {form} batches / alone, {name}", ratio, ".1f", at_most=5, note=note)
