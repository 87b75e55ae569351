"""What the log holds. Entries name a class by the label that it first had, never by number.

Each example, correction and edit takes one version. A note takes none.
"""

from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct

from afterlabel_server.features.matrix import Matrix
from afterlabel_server.features.packed import Packed
from afterlabel_server.model.labels import Label

Id = str | int


class Attached(Struct, array_like=True, frozen=True, gc=False):
    """What a person needs to recognise an example."""

    metadata: bytes = b""
    """JSON."""
    thumbnail: bytes = b""


def as_json(metadata: bytes) -> msgspec.Raw:
    return msgspec.Raw(metadata or b"null")


class Example(Struct, array_like=True, gc=False):
    id: Id | None
    features: Packed
    label: Label
    weight: float
    joined: bool
    """Whether a prediction came first. If not, the example is scored when it is applied."""
    served: Label | None
    attached: Attached | None = None


class Table(Struct, gc=False):
    """Examples that had no prediction and have no attachments, by column. It reads like a list of them."""

    features: Matrix
    labels: list[Label]
    """Those that occur."""
    which: list[int]
    """Each row's place in `labels`."""
    ids: list[Id] = []
    weights: list[float] = []

    def __len__(self) -> int:
        return len(self.which)

    def __getitem__(self, row: int) -> Example:
        return next(self.rows(row, row + 1))

    def __iter__(self) -> Iterator[Example]:
        return self.rows(0, len(self))

    def rows(self, start: int, end: int) -> Iterator[Example]:
        for row, features in enumerate(self.features.packed(start, end), start):
            id, weight = self.ids[row] if self.ids else None, self.weights[row] if self.weights else 1.0
            yield Example(id, features, self.labels[self.which[row]], weight, False, None)


class Correction(Struct, array_like=True, gc=False):
    """Another label for the example with this id and these features, which came after version `since`."""

    id: Id
    digest: int
    since: int
    label: Label
    exact: bool = False
    """Whether it came right after. If not, it is the latest of its id."""


class Labelled(Struct, array_like=True, tag="labelled", gc=False):
    at: int
    source: str | None
    examples: list[Example] | Table
    corrections: list[Correction] = []
    by: str | None = None


class Note(Struct, array_like=True, tag=str.lower, kw_only=True):
    at: int = 0
    by: str | None = None


class Edit(Note, kw_only=True):
    reach: int | None = None
    """For one that changes the past: the last version that it leaves as it was. It needs a rebuild."""


class Threshold(Struct):
    """Answer `label` exactly when its probability is at least `probability`."""

    label: Label
    probability: float


class Thresholded(Edit):
    threshold: Threshold | None


class Added(Edit):
    label: Label


class Renamed(Edit):
    label: Label
    to: Label


class Retired(Edit):
    label: Label


class Merged(Edit):
    label: Label
    into: Label


class Selection(Struct, array_like=True):
    """The labels that meet every condition. Ranges include both ends."""

    first: int
    last: int
    ids: dict[str, int] | None = None
    """Each with the version that its label came after."""
    source: str | None = None
    since: int | None = None
    until: int | None = None

    def holds(self, version: int, id: Id | None, source: str | None, at: int) -> bool:
        return (
            self.first <= version <= self.last
            and (self.ids is None or (id is not None and self.ids.get(str(id), version) < version))
            and (self.source is None or self.source == source)
            and (self.since is None or self.since <= at)
            and (self.until is None or at <= self.until)
        )


class Retracted(Edit):
    selection: Selection
    labels: int


class RolledBack(Edit):
    to: int
    labels: int


class Challenged(Edit):
    """Its version identifies the challenger, which starts to learn at `reach`."""

    name: str
    recipe: bytes


class Promoted(Edit):
    name: str
    challenger: int


class Dismissed(Edit):
    name: str
    challenger: int


class Named(Note):
    """A snapshot, or with no version its removal."""

    name: str
    version: int | None


class Seeded(Note):
    """The start of a model that was copied from another, or else imported."""

    copy_of: str | None


class Fixed(Note):
    """What turns input into features. It is set once, since every stored vector depends on it."""

    what: Literal["columns", "vocabulary"]
    value: bytes


class Offered(Note):
    """Pending predictions that one reviewer holds."""

    until: int
    doubtful: list[str]
    random: list[str]


class Claimed(Note):
    """A worker is rebuilding. It says so again every second, and the last to have said so may finish."""

    worker: bytes
    progress: float


class Rebuilt(Note):
    """From here on, serve a state that honours every edit up to this version. This checkpoint holds one."""

    honours: int
    position: int
    token: bytes
    blob: bytes
    size: int


class Trimmed(Note):
    """From here on, no edit may reach before this version, whose newest label came at `latest`."""

    version: int
    latest: int


LogEntry = (
    Labelled
    | Thresholded
    | Added
    | Renamed
    | Retired
    | Merged
    | Retracted
    | RolledBack
    | Challenged
    | Promoted
    | Dismissed
    | Named
    | Seeded
    | Fixed
    | Offered
    | Claimed
    | Rebuilt
    | Trimmed
)


def versions_in(entry: LogEntry) -> int:
    if isinstance(entry, Labelled):
        return len(entry.examples) + len(entry.corrections)
    return isinstance(entry, Edit)


encode_entry = msgspec.msgpack.Encoder().encode
decode_entry = msgspec.msgpack.Decoder(LogEntry).decode
