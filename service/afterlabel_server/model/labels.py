"""Which spellings of a label name the same class."""

import unicodedata
from collections.abc import Iterable

from afterlabel_server import limits
from afterlabel_server.problems import Problem

Label = str | int | bool


def clean(label: Label | float, field: str) -> Label:
    """The label as it is stored and answered."""
    if isinstance(label, str):
        text = label.strip()
        # Composing never shortens text to less than a quarter, so longer text need not be looked at.
        text = unicodedata.normalize("NFC", text[: 4 * limits.LABEL_CHARS + 1])
        if not 0 < len(text) <= limits.LABEL_CHARS:
            raise Problem("invalid_request", f"{field} must have 1 to {limits.LABEL_CHARS} characters.")
        return text
    if isinstance(label, float):
        if not label.is_integer():
            raise Problem("invalid_request", f"{field} is {label}; a label is text, an integer or a boolean.")
        label = int(label)
    if not -(2**63) <= label < 2**63:
        raise Problem("invalid_request", f"{field} does not fit in 64 bits; send it as text.")
    return label


def key(label: Label) -> str:
    """Equal for `1` and `"1"`, and for `true` and `"true"`, but not for `1` and `true`."""
    if isinstance(label, str):
        return label
    return ("true" if label else "false") if isinstance(label, bool) else str(label)


class Classes:
    """The known classes, numbered in the order in which they appeared."""

    def __init__(self, labels: Iterable[Label] = ()) -> None:
        self.labels: list[Label] = []
        self._exact: dict[str, int] = {}
        self._folded: dict[str, list[int]] = {}
        for label in labels:
            self.add(label)

    def __len__(self) -> int:
        return len(self.labels)

    def add(self, label: Label) -> int:
        index = len(self.labels)
        self.labels.append(label)
        self._exact[key(label)] = index
        self._folded.setdefault(key(label).casefold(), []).append(index)
        return index

    def exact(self, label: Label) -> int | None:
        return self._exact.get(key(label))

    def find(self, label: Label) -> int | None:
        text = key(label)
        index = self._exact.get(text)
        if index is not None:
            return index
        alike = self._folded.get(text.casefold())
        if alike is None:
            return None
        known = " and ".join(repr(self.labels[index]) for index in alike)
        if len(alike) > 1:
            raise Problem("unknown_class", f"label {text!r} could be either of {known}; send one of those.")
        if len(text) == 1:
            raise Problem(
                "unknown_class",
                f"label {text!r} may be the known class {known} or another letter. Send {known} if it is "
                f"the same class; to tell them apart, declare both in the spec's `classes`.",
            )
        return alike[0]
