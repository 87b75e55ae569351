"""What the log holds. Entries name classes by label, never by number, so each can be read alone."""

import msgspec

from afterlabel_server.features.packed import Packed
from afterlabel_server.model.labels import Label

Id = str | int


class Example(msgspec.Struct, array_like=True, gc=False):
    id: Id | None
    features: Packed
    label: Label
    weight: float
    joined: bool
    """Whether a prediction came first. If not, the example is scored when it is applied."""
    served: Label | None


class Labelled(msgspec.Struct, array_like=True, tag="labelled", gc=False):
    at: int
    source: str | None
    examples: list[Example]


class Threshold(msgspec.Struct):
    """Answer `label` exactly when its probability is at least `probability`."""

    label: Label
    probability: float


class Thresholded(msgspec.Struct, array_like=True, tag="thresholded"):
    at: int
    threshold: Threshold | None


LogEntry = Labelled | Thresholded


def rows_in(entry: LogEntry) -> int:
    return len(entry.examples) if isinstance(entry, Labelled) else 1


encode_entry = msgspec.msgpack.Encoder().encode
decode_entry = msgspec.msgpack.Decoder(LogEntry).decode
