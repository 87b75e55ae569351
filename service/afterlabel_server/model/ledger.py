"""What happened to a model, as opposed to what it learned. No rollback or rebuild changes the ledger."""

from bisect import bisect_right
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from afterlabel_server.model import entries
from afterlabel_server.model.entries import Claimed, Edit, Labelled, LogEntry, Named, Rebuilt, Retracted

EVENTS = 1000
_SOURCES = 1000
_REACHES = 256
_LISTED = 10
"""An event lists at most this many ids."""
_KINDS = {
    entries.Thresholded: "threshold",
    entries.Added: "class_added",
    entries.Renamed: "class_renamed",
    entries.Retired: "class_retired",
    entries.Merged: "classes_merged",
    entries.Retracted: "retracted",
    entries.RolledBack: "rolled_back",
    entries.Challenged: "challenger_added",
    entries.Promoted: "promoted",
    entries.Dismissed: "challenger_removed",
    entries.Named: "snapshot",
    entries.Seeded: "seeded",
    entries.Fixed: "fixed",
    entries.Trimmed: "trimmed",
}


class Event(Struct):
    version: int
    at: Annotated[float, Meta(description="Unix time.")]
    by: Annotated[str | None, Meta(description="The key that asked for it; null without keys.")]
    kind: str
    detail: dict[str, Any]


class Ledger(Struct):
    version: int = 0
    latest: int = 0
    """When the newest label came."""
    floor: int = 0
    floor_latest: int = 0
    reaches: list[tuple[int, int]] = []
    """The version and reach of each edit that reaches further back than all later ones."""
    rolled_back: int = 0
    claim: Claimed | None = None
    rebuilt: Rebuilt | None = None
    sources: dict[str, int] = {}
    """The version before each one's first label."""
    unlisted_sources: int | None = None
    snapshots: dict[str, int] = {}
    events: list[Event] = []

    @property
    def announced(self) -> int:
        return self.rebuilt.honours if self.rebuilt else 0

    @property
    def last_edit(self) -> int:
        return self.reaches[-1][0] if self.reaches else 0

    @property
    def owed(self) -> bool:
        return bool(self.reaches) and self.last_edit > self.announced

    def intact(self, honoured: int) -> int:
        """The last version that no edit after `honoured` has changed."""
        index = bisect_right(self.reaches, honoured, key=lambda pair: pair[0])
        return self.reaches[index][1] if index < len(self.reaches) else self.version

    def apply(self, entry: LogEntry) -> None:
        before = self.version
        self.version += entries.versions_in(entry)
        if isinstance(entry, Labelled):
            self._labelled(entry, before)
            return
        if isinstance(entry, Edit) and entry.reach is not None:
            self._reach(entry.reach)
        match entry:
            case Claimed():
                self.claim = entry
            case Rebuilt():
                self.claim, self.rebuilt = None, entry
            case entries.Trimmed():
                self.floor, self.floor_latest = entry.version, entry.latest
            case entries.RolledBack():
                self.rolled_back = self.version
            case Named(version=None):
                self.snapshots.pop(entry.name, None)
            case Named(version=int(version)):
                self.snapshots[entry.name] = version
        if kind := _KINDS.get(type(entry)):
            self._record(entry, kind, _detail(entry))

    def _labelled(self, entry: Labelled, before: int) -> None:
        self.latest = max(self.latest, entry.at)
        if entry.source is not None and entry.source not in self.sources:
            if len(self.sources) < _SOURCES:
                self.sources[entry.source] = before
            elif self.unlisted_sources is None:
                self.unlisted_sources = before
        if entry.corrections:
            self._reach(min(each.since for each in entry.corrections))
            ids = [each.id for each in entry.corrections[:_LISTED]]
            self._record(
                entry, "corrected", {"labels": len(entry.corrections), "ids": ids, "source": entry.source}
            )

    def _reach(self, reach: int) -> None:
        while self.reaches and self.reaches[-1][1] >= reach:
            self.reaches.pop()
        self.reaches.append((self.version, reach))
        if len(self.reaches) > _REACHES:
            # Overstating a reach only makes a rebuild start earlier.
            self.reaches[:2] = [(self.reaches[1][0], self.reaches[0][1])]

    def _record(self, entry: LogEntry, kind: str, detail: dict[str, Any]) -> None:
        if kind == "trimmed":
            self.events = [event for event in self.events if event.kind != kind]
        self.events.append(Event(self.version, entry.at / 1e6, entry.by, kind, detail))
        if len(self.events) > EVENTS:
            # A stream of corrections must not push out the rarer changes.
            first = next((at for at, event in enumerate(self.events[:-100]) if event.kind == "corrected"), 0)
            del self.events[first]


def _detail(entry: LogEntry) -> dict[str, Any]:
    fields = msgspec.structs.asdict(entry)
    if isinstance(entry, Retracted):
        chosen = entry.selection
        fields |= {"source": chosen.source, "from_version": chosen.first, "to_version": chosen.last}
        fields["ids"] = chosen.ids and list(chosen.ids)[:_LISTED]
    if isinstance(entry, entries.Challenged):
        fields["learner"] = msgspec.json.decode(entry.recipe)["learner"]["type"]
    inner = "at", "by", "reach", "selection", "recipe", "challenger", "latest", "value"
    return {name: msgspec.to_builtins(value) for name, value in fields.items() if name not in inner}
