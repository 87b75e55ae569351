"""What the engine tells about a model."""

import asyncio
from contextlib import suppress
from typing import Any

import msgspec

from afterlabel_server.engine import checkpoints
from afterlabel_server.engine.jobs import Query
from afterlabel_server.engine.lanes import Lanes
from afterlabel_server.engine.messages import Horizons, Listed, Listing, Metrics, Snapshot, Summary
from afterlabel_server.engine.slots import SECOND, now
from afterlabel_server.model.challenger import Standing
from afterlabel_server.model.entries import Threshold
from afterlabel_server.model.labels import key
from afterlabel_server.model.ledger import Event
from afterlabel_server.model.model import Model
from afterlabel_server.model.spec import load_spec
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Info, Store, Unavailable


def description(name: str, model: Model) -> dict[str, Any]:
    classes, threshold = model.schema.classes, model.threshold
    names = {*classes.naming.aliases, *classes.naming.shown}
    known = {
        "classes": [label for index, label in enumerate(classes.shown) if index not in classes.hidden],
        "retired": [classes.show(label) for label in classes.labels if key(label) in classes.naming.retired],
        "aliases": {old: classes.show(old) for old in sorted(names) if key(classes.show(old)) != old},
        "dim": model.schema.dim,
        "columns": msgspec.json.decode(model.fixed.get("columns", b"null")),
        "needs_vocabulary": bool(model.spec.image and model.spec.image.needs_vocabulary),
        "has_vocabulary": "vocabulary" in model.fixed,
        "threshold": threshold and Threshold(classes.show(threshold.label), threshold.probability),
        "version": model.version,
    }
    recipe: dict[str, Any] = msgspec.json.decode(model.pipeline.recipe.recipe_json())
    return {"name": name} | model.spec.model_dump(mode="json") | recipe | known


def events(model: Model) -> list[Event]:
    alerts = [
        Event(each.version, each.at, None, "drift", {"labelled": each.labelled})
        for each in model.drift.alerts
    ]
    return sorted([*model.ledger.events, *alerts], key=lambda event: event.version)


def snapshots(model: Model) -> list[Snapshot]:
    ledger = model.ledger
    return [Snapshot(name, version, version >= ledger.floor) for name, version in ledger.snapshots.items()]


def standings(model: Model) -> list[Standing]:
    return [challenger.standing() for challenger in model.challengers.values()]


def state(model: Model, limit: int) -> dict[str, Any]:
    common = {
        "learner": model.pipeline.recipe.learner.type,
        "classes": model.labels[:],
        "version": model.version,
    }
    return common | model.pipeline.describe(limit) | common


def horizons(info: Info) -> Horizons:
    usage = info.usage
    kept = load_spec(info.spec).retention.pending_seconds
    oldest = None if usage.oldest_pending is None else max(now() - usage.oldest_pending, 0) / SECOND
    base = [checkpoints.version_of(each) for each in info.checkpoints if each.cursor.position == info.floor]
    return Horizons(
        pending_seconds=min(kept, max(now() - usage.evicted_until, 0) / SECOND),
        oldest_pending_seconds=oldest,
        pending_bytes=usage.pending_bytes,
        evicted_early=usage.evicted_early,
        history_from_version=base[0] if base else 0,
        history_bytes=usage.history_bytes,
    )


def metrics(model: Model, info: Info) -> Metrics:
    return Metrics(
        **model.tally.figures(model.labels),
        version=model.version,
        update_mistakes=model.update_mistakes,
        skipped_updates=model.skipped_updates,
        recent=model.progress.recent(),
        calibration=model.pipeline.calibrator.report(),
        drift=model.drift.report(),
        random_review=model.offers.report(),
        challengers=standings(model),
        rebuilding=model.ledger.owed,
        curve=model.progress.curve(),
        pending=info.usage.pending,
        horizons=horizons(info),
    )


async def summary(store: Store, lanes: Lanes, name: str, info: Info) -> Summary:
    """From the store if it is current there; otherwise from the model, and left in the store for others."""
    if info.summary_at == info.head:
        return msgspec.json.decode(info.summary or b"{}", type=Summary)

    def look(model: Model) -> Summary:
        tally = model.tally
        recent = model.progress.recent().accuracy
        drift = model.drift.report()
        figures = model.version, tally.labelled, tally.mistakes, model.skipped_updates, recent, tally.baseline
        return Summary(
            *figures, model.pipeline.recipe.learner.type, drift.alerts, drift.latest, model.ledger.owed
        )

    figures = await lanes.run(name, Query(look))
    # The figures are at least as new as this head. If they are newer, the head has moved and they count as stale.
    with suppress(Unavailable):
        await store.summarize(name, info.origin, info.head, msgspec.json.encode(figures))
    return figures


async def listing(store: Store, lanes: Lanes, prefix: str, cursor: str, limit: int) -> Listing:
    async def one(name: str) -> Listed | None:
        info = await store.info(name)
        if info is None:
            return None
        try:
            figures = await summary(store, lanes, name, info)
        except Problem:
            # A model that is busy or damaged must not hide the others.
            figures = msgspec.json.decode(info.summary or b"{}", type=Summary)
        figures.learner = figures.learner or load_spec(info.spec).learner.type
        return Listed(
            **msgspec.structs.asdict(figures),
            name=name,
            pending=info.usage.pending,
            horizons=horizons(info),
        )

    names = await store.names(prefix, cursor, limit + 1)
    page = names[:limit]
    models: list[Listed] = []
    for start in range(0, len(page), 16):
        models += filter(None, await asyncio.gather(*map(one, page[start : start + 16])))
    return Listing(models, page[-1] if len(names) > limit else None)
