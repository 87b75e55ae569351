"""Judges a recorded run against a serial replay of each model's log."""

from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate, pairwise

from threadpoolctl import threadpool_limits

from afterlabel_server.features.packed import pack_dense
from afterlabel_server.model.entries import Labelled, Rebuilt, Retracted, RolledBack, versions_in
from afterlabel_server.model.model import Model
from afterlabel_server.model.spec import load_spec
from tests.faults.editors import CORRECTOR
from tests.faults.oracle import corrected_stream, numbered

CHECKS = {
    "lost": "Acknowledged labels missing from the log",
    "doubled": "Labels in the log more than once",
    "unsent": "Labels in the log that nobody sent",
    "misplaced": "Acknowledgements with a wrong version",
    "stale": "Reads without a label acknowledged before them",
    "miscomputed": "Reads that differ from the replay at their version",
    "diverged": "Workers that differ from the replay at the end",
    "misrecorded": "Ids whose record differs from the corrected stream",
    "surprising": "Unexpected answers",
}


def effects(entry):
    """One value for each version that the entry adds. No two labels of a run have the same features."""
    match entry:
        case Labelled(source=str(source)) if source.startswith(CORRECTOR):
            # For an id whose label was taken back, the log has this as a new example.
            return [("corrections", source)]
        case Labelled():
            return [(example.features.values, example.label) for example in entry.examples]
        case Retracted(selection=selection):
            return [("retractions", selection.source or next(iter(selection.ids)))]
        case RolledBack():
            return [("rollbacks", entry.to)]
    return []


def check(lives):
    """The violations, by the names in `CHECKS`. Empty if there are none."""
    found = defaultdict(list)
    with threadpool_limits(1):
        for life in lives:
            for kind, detail in _violations(life):
                found[kind].append(f"{life.name}: {detail}")
    return dict(found)


def _violations(life):
    versions = defaultdict(list)
    for version, effect in enumerate((effect for entry in life.log for effect in effects(entry)), 1):
        versions[effect].append(version)
    yield from _exactly_once(life, versions)
    yield from _fresh(life, versions)
    yield from _replayed(life)
    for surprise in life.surprises:
        yield "surprising", surprise


def _exactly_once(life, versions):
    sent = {effect: write for write in life.writes for effect in write.effects}
    for effect, write in sent.items():
        if effect not in versions:
            yield "lost", f"a label acknowledged at version {write.version}"
    for effect, places in versions.items():
        if len(places) > 1:
            yield "doubled", f"one label is at versions {places}"
        if effect not in sent:
            yield "unsent", f"the label at version {places[0]}"
    for write in life.writes:
        places = versions.get(write.effects[-1])
        if places and not (write.version in places if write.new else write.version >= places[0]):
            yield "misplaced", f"version {write.version} was answered for the label at {places}"


def _fresh(life, versions):
    """What a read needs is taken from the log, not from the versions that the service answered."""
    writes = sorted(life.writes, key=lambda write: write.at)
    times = [write.at for write in writes]
    reached = (max(versions.get(effect, [0])[0] for effect in write.effects) for write in writes)
    needs = list(accumulate(reached, max, initial=0))
    for read in life.reads:
        if read.version < (need := needs[bisect_left(times, read.began)]):
            yield "stale", f"version {read.version} was read after {need} was acknowledged"


def _fed(life, honours):
    """A new model that is fed the stream as corrected up to that version."""
    model = Model(load_spec(life.stored_spec))
    model.apply(Labelled(0, None, corrected_stream(life.log, honours)))
    return model


def _replayed(life):
    """Between two rebuilds, a model is the first one's result and then each later label as it came."""
    entries = list(numbered(life.log))
    end = sum(map(versions_in, life.log))
    eras = [(0, 0)] + [(before, entry.honours) for before, entry in entries if isinstance(entry, Rebuilt)]
    waiting = defaultdict(list)
    for read in life.reads:
        waiting[read.version].append(read)

    def compare(model, version):
        waiting[version] = [read for read in waiting[version] if not _agrees(model, read)]

    for (first, honours), (last, _) in pairwise([*eras, (end, None)]):
        model = _fed(life, honours)
        if first == honours:
            compare(model, first)
        for before, entry in entries:
            if honours <= before < last and versions_in(entry):
                if isinstance(entry, Labelled):
                    model.apply(Labelled(0, None, entry.examples))
                if (version := before + versions_in(entry)) >= first:
                    compare(model, version)
    for version, reads in waiting.items():
        for _ in reads:
            yield "miscomputed", f"the scores at version {version}"
    model = _fed(life, end)
    for worker, read in enumerate(life.last_reads):
        if read.version != end or not _agrees(model, read):
            yield "diverged", f"worker {worker}, at version {read.version} of {end}"
    labels = {example.id: example.label for example in corrected_stream(life.log, end)}
    for id, label in life.records.items():
        if label != labels.get(id):
            yield "misrecorded", f"id {id} has the label {label}, not {labels.get(id)}"


def _agrees(model, read):
    answers = (model.answer(pack_dense(row, "features")) for row in read.rows)
    replayed = [dict(zip(model.labels, a.scores.tolist(), strict=True)) if a else {} for a in answers]
    return _bits(replayed) == _bits(read.scores)


def _bits(rows):
    return [{label: float(score).hex() for label, score in row.items()} for row in rows]
