"""What the log means once its edits are honoured: which labels stand, and under which class.

An example has one claim to a label, and one more for each correction. Retractions and rollbacks strike claims
out. The last that is left counts; with none left, the example was never seen.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from afterlabel_server.model.entries import (
    Added,
    Challenged,
    Edit,
    Example,
    Id,
    Labelled,
    LogEntry,
    Merged,
    Retracted,
    RolledBack,
)
from afterlabel_server.model.labels import Label, key


class Claim(NamedTuple):
    version: int
    label: Label
    source: str | None
    at: int
    since: int
    """Its example came after this version."""


class _Retractions:
    """Indexed by id, since undoing single labels makes many small ones."""

    def __init__(self, edits: list[Retracted]) -> None:
        self._wide = [edit.selection for edit in edits if edit.selection.ids is None]
        self._by_id = defaultdict(list)
        for edit in edits:
            for id in edit.selection.ids or ():
                self._by_id[id].append(edit.selection)

    def strike(self, id: Id | None, claim: Claim) -> bool:
        selections = self._wide + self._by_id.get(str(id), [])
        return any(each.holds(claim.version, id, claim.source, claim.at) for each in selections)


class Revision:
    """Is shown every entry after some version, then closed, and can then revise those same entries."""

    def __init__(self) -> None:
        self._edits: list[tuple[int, Edit]] = []
        self._corrections: defaultdict[tuple[str, int], list[tuple[int, Claim]]] = defaultdict(list)
        self._corrected_ids: set[str] = set()
        self._dead: list[tuple[int, int]] = []
        """Ascending spans that were rolled back: after the first version, and before the second."""

    def note(self, before: int, entry: LogEntry) -> None:
        if isinstance(entry, Edit):
            self._edits.append((before + 1, entry))
        elif isinstance(entry, Labelled):
            for version, each in enumerate(entry.corrections, before + len(entry.examples) + 1):
                claim = Claim(version, each.label, entry.source, entry.at, each.since)
                self._corrections[str(each.id), each.digest].append(
                    (each.since + 2 if each.exact else version, claim)
                )
                self._corrected_ids.add(str(each.id))

    def close(self, announced: int = 0) -> None:
        """Edits after `announced` are those whose effect on labelled ids is still to be stored."""
        for version, edit in reversed(self._edits):
            if isinstance(edit, RolledBack) and self.lives(version):
                self._dead.insert(0, (edit.to, version))
        live = [(version, edit) for version, edit in self._edits if self.lives(version)]
        self._retractions = _Retractions([edit for _, edit in live if isinstance(edit, Retracted)])
        self._merges = [(version, edit) for version, edit in live if isinstance(edit, Merged)]
        self.challenges = {version: edit for version, edit in live if isinstance(edit, Challenged)}
        self.adds_class = any(isinstance(edit, Added) for _, edit in live)

        # A new rollback can also bring back what any earlier edit took away.
        rolled = any(isinstance(edit, RolledBack) and version > announced for version, edit in self._edits)
        unsettled = [(version, edit) for version, edit in self._edits if rolled or version > announced]
        self._unsettled = _Retractions([edit for _, edit in unsettled if isinstance(edit, Retracted)])
        self._spans = [(edit.to, version) for version, edit in unsettled if isinstance(edit, RolledBack)]

    def lives(self, version: int) -> bool:
        index = bisect_right(self._dead, version, key=lambda span: span[1])
        return index == len(self._dead) or version <= self._dead[index][0]

    def _claims(self, version: int, entry: Labelled, example: Example) -> list[Claim]:
        claims = [Claim(version, example.label, entry.source, entry.at, version - 1)]
        if example.id is not None and str(example.id) in self._corrected_ids:
            later = self._corrections.get((str(example.id), example.features.digest()), ())
            claims += [claim for before, claim in later if claim.since < version < before]
        return claims

    def stands(self, id: Id | None, claim: Claim) -> bool:
        return self.lives(claim.version) and not self._retractions.strike(id, claim)

    def verdict(self, version: int, entry: Labelled, example: Example) -> Claim | None:
        claims = reversed(self._claims(version, entry, example))
        return next((claim for claim in claims if self.stands(example.id, claim)), None)

    def unsettles(self, version: int, entry: Labelled, example: Example) -> bool:
        """Whether the store's record of this example's id may now be wrong."""
        claims = self._claims(version, entry, example)
        return (
            len(claims) > 1
            or any(start < version < end for start, end in self._spans)
            or any(self._unsettled.strike(example.id, claim) for claim in claims)
        )

    def merged(self, version: int, label: Label) -> Label:
        """The class that this one becomes by the merges after `version`."""
        for at, merge in self._merges:
            if at > version and key(merge.label) == key(label):
                label = merge.into
        return label


def claims_in(before: int, entry: Labelled) -> Iterator[tuple[Id | None, Claim]]:
    for version, example in enumerate(entry.examples, before + 1):
        yield example.id, Claim(version, example.label, entry.source, entry.at, version - 1)
    for version, each in enumerate(entry.corrections, before + len(entry.examples) + 1):
        yield each.id, Claim(version, each.label, entry.source, entry.at, each.since)
