"""Prometheus metrics.

Request figures are summed over one server's workers through files. Model figures are read from the store at
each scrape, so they are the same on every worker and replica, and vanish with their model.
"""

import asyncio
import os
from collections.abc import Callable, Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from afterlabel_server.engine.engine import Engine
from afterlabel_server.engine.messages import Listed
from afterlabel_server.store.protocol import Unavailable

_REQUESTS = Histogram(
    "afterlabel_request_seconds",
    "Time to answer a request.",
    ["operation", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
    registry=None,
)

_MODEL_FIGURES: dict[str, tuple[str, Callable[[Listed], float | None]]] = {
    "labels_total": ("Labels learned.", lambda model: model.labelled),
    "mistakes_total": ("Served answers that their label contradicted.", lambda model: model.mistakes),
    "skipped_updates_total": ("Labels whose update was not finite.", lambda model: model.skipped_updates),
    "evicted_early_total": ("Predictions dropped for room.", lambda model: model.horizons.evicted_early),
    "drift_alerts_total": ("Lasting rises of the error rate.", lambda model: model.drift_alerts),
    "rebuilding": ("1 while an edit waits for its rebuild.", lambda model: model.rebuilding),
    "version": ("Labels and other changes.", lambda model: model.version),
    "recent_accuracy": ("Accuracy over the latest labels.", lambda model: model.recent_accuracy),
    "pending": ("Predictions that wait for a label.", lambda model: model.pending),
    "pending_bytes": ("Room that those predictions take.", lambda model: model.horizons.pending_bytes),
    "pending_horizon_seconds": ("How late a label may come.", lambda model: model.horizons.pending_seconds),
    "history_bytes": ("Room that the log and checkpoints take.", lambda model: model.horizons.history_bytes),
    "history_from_version": (
        "The log is trimmed up to here.",
        lambda model: model.horizons.history_from_version,
    ),
}


@cache
def _series(operation: str, status: int) -> Histogram:
    return _REQUESTS.labels(operation, status)


def observe(operation: str, status: int, seconds: float) -> None:
    _series(operation, status).observe(seconds)


class _Fixed(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterator[Metric]:
        return iter(self._families)


async def _from_store(engine: Engine, prefix: str, most: int) -> list[Metric]:
    listing = await engine.models(prefix, limit=max(most, 1))
    models = listing.models[:most]
    cut = listing.cursor is not None or len(listing.models) > most
    families: list[Metric] = [
        GaugeMetricFamily("afterlabel_models_cut", "1 if there are more models than --metrics-models.", cut),
    ]
    if not prefix:
        budget = sum((await engine.janitor.budgets()).values())
        families.append(
            GaugeMetricFamily("afterlabel_store_budget_bytes", "Past this, the oldest data goes.", budget)
        )
    for name, (description, figure) in _MODEL_FIGURES.items():
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"afterlabel_model_{name}", description, labels=["model"])
        for model in models:
            if (value := figure(model)) is not None:
                family.add_metric([model.name], value)
        families.append(family)
    return families


async def scrape(engine: Engine, prefix: str, most: int) -> bytes:
    """With a prefix, only its models: figures of the whole service would tell of the others."""
    try:
        families = await _from_store(engine, prefix, most)
    except Unavailable:
        families = []
    families.append(GaugeMetricFamily("afterlabel_store_up", "1 if the store answered.", bool(families)))
    registry = CollectorRegistry()
    registry.register(_Fixed(families))
    if not prefix:
        shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        registry.register(MultiProcessCollector(None) if shared else _REQUESTS)  # type: ignore[no-untyped-call]
    return await asyncio.to_thread(generate_latest, registry)
