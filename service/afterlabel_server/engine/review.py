"""The review queue: the pending predictions that are most worth a label.

Each call draws candidates at random and scores them with the model as it is now. A fixed tenth of all ids, by
hash, is only ever offered at random. Otherwise taking out the doubtful ones would leave an easier rest to draw
the random share from.
"""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Raw, Struct
from xxhash import xxh3_64_intdigest

from afterlabel_server import limits
from afterlabel_server.engine import predict, replay, slots
from afterlabel_server.engine.jobs import Append, Lookup
from afterlabel_server.engine.lanes import Lanes
from afterlabel_server.engine.messages import Candidate
from afterlabel_server.model.entries import Attached, Id, Offered, as_json
from afterlabel_server.model.labels import Label
from afterlabel_server.model.model import Model
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Store

_CANDIDATES = 50
"""For each item that is wanted, within the bounds below."""
_FEWEST, _MOST, _MOST_BYTES = 500, 3000, 32 * limits.MIB


class Known(Struct):
    """What is kept of an id."""

    id: Id
    status: Literal["pending", "labelled"]
    predicted: Annotated[Label | None, Meta(description="The answer that was served.")]
    label: Label | None
    at: Annotated[float | None, Meta(description="Unix time of a pending prediction.")]
    metadata: Raw
    thumbnail: bytes | None = None


class Item(Struct):
    id: str
    reason: Literal["uncertain", "random"]
    predicted: Annotated[Label | None, Meta(description="The answer that was served.")]
    top: Annotated[list[Candidate], Meta(description="By the model as it is now.")]
    at: float
    metadata: Raw
    thumbnail: bytes | None


class Queue(Struct):
    items: list[Item]
    lease_until: Annotated[float, Meta(description="Until this Unix time, no other call gets these items.")]


def _shown(attached: Attached | None) -> tuple[Raw, bytes | None]:
    attached = attached or Attached()
    return as_json(attached.metadata), attached.thumbnail or None


def _served(model: Model, record: slots.Pending | slots.Mark) -> Label | None:
    return None if record.served is None else model.schema.classes.show(record.served)


async def look_up(lanes: Lanes, name: str, id: Id) -> Known:
    def look(model: Model, records: list[slots.Record | None]) -> Known:
        (record,) = records
        if isinstance(record, slots.Pending):
            at = record.at / slots.SECOND
            return Known(id, "pending", _served(model, record), None, at, *_shown(record.attached))
        if isinstance(record, slots.Mark):
            label = model.schema.classes.show(record.label)
            return Known(id, "labelled", _served(model, record), label, None, as_json(record.metadata))
        raise Problem(
            "prediction_not_found", f"Nothing is kept of id {id!r}: it was never used, or has expired."
        )

    return await lanes.run(name, Lookup([slots.id_key(id)], look))


def _scored(model: Model, pending: list[tuple[str, slots.Pending]]) -> list[tuple[float, Item]]:
    """Each with the margin between its two likeliest classes."""
    # Some may have been made before the first label fixed another number of features.
    unfit: dict[int, Problem] = {}
    margins = np.zeros(len(pending))
    tops: dict[int, list[Candidate]] = {}
    for numbers, answers in predict.scored(model, [record.features for _, record in pending], unfit):
        tops.update(
            zip(numbers, predict.ranked(answers, model.schema.classes, [3] * len(numbers)), strict=True)
        )
        if answers.probabilities is not None:
            second, best = np.partition(answers.probabilities, -2)[:, -2:].T
            margins[numbers] = best - second
    return [
        (margins.item(number), _item(model, *pair, tops.get(number, [])))
        for number, pair in enumerate(pending)
        if number not in unfit
    ]


def _item(model: Model, id: str, record: slots.Pending, top: list[Candidate]) -> Item:
    reason: Literal["uncertain", "random"] = "uncertain" if xxh3_64_intdigest(id.encode()) % 10 else "random"
    return Item(id, reason, _served(model, record), top, record.at / slots.SECOND, *_shown(record.attached))


async def offer(store: Store, lanes: Lanes, name: str, count: int, random: float, lease: float) -> Queue:
    usage = (await replay.ready_info(store, name)).usage
    affordable = _MOST_BYTES * usage.pending // max(usage.pending_bytes, 1)
    keys = await store.draw_pending(name, max(min(max(_CANDIDATES * count, _FEWEST), _MOST, affordable), 1))
    # Rounded at random, so that even single items have the wanted share on average.
    drawn = int(count * random + np.random.default_rng().random())

    def score(model: Model, records: list[slots.Record | None]) -> list[tuple[float, Item]]:
        pairs = zip(map(slots.id_of, keys), records, strict=True)
        return _scored(model, [(id, record) for id, record in pairs if isinstance(record, slots.Pending)])

    candidates = await lanes.run(name, Lookup(keys, score))
    queue = Queue([], 0.0)

    def choose(model: Model) -> Offered | None:
        now = slots.now()
        free = [pair for pair in candidates if not model.offers.held(pair[1].id, now)]
        at_random = [item for _, item in free if item.reason == "random"]
        by_doubt = [item for _, item in sorted(free, key=lambda pair: pair[0]) if item.reason == "uncertain"]
        by_doubt = by_doubt[: count - min(drawn, len(at_random))]
        at_random = at_random[: count - len(by_doubt)]
        until = now + int(lease * slots.SECOND)
        queue.items, queue.lease_until = by_doubt + at_random, until / slots.SECOND
        doubtful, chance = ([item.id for item in items] for items in (by_doubt, at_random))
        return Offered(until, doubtful, chance) if queue.items else None

    await lanes.run(name, Append(choose))
    return queue
