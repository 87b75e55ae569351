"""Which spellings of a label name the same class."""

import unicodedata
from collections.abc import Iterable

from msgspec import Struct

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


class Naming(Struct):
    """A class keeps the label that it first had as its identity. Other names lead to that, for good."""

    aliases: dict[str, Label] = {}
    shown: dict[str, Label] = {}
    retired: list[str] = []


class Classes:
    """The known classes, numbered in the order in which they appeared."""

    def __init__(self, labels: Iterable[Label] = (), naming: Naming | None = None) -> None:
        self.naming = naming or Naming()
        self.labels: list[Label] = []
        self.shown: list[Label] = []
        """What callers see."""
        self.hidden: list[int] = []
        """Never answered: retired, or merged away and waiting for the rebuild."""
        self._exact: dict[str, int] = {}
        self._folded: dict[str, list[int]] = {}
        for label in labels:
            self.add(label)

    def __len__(self) -> int:
        return len(self.labels)

    def add(self, label: Label) -> int:
        index, text = len(self.labels), key(label)
        self.labels.append(label)
        self.shown.append(self.naming.shown.get(text, label))
        if text in self.naming.retired or key(self.identity(label)) != text:
            self.hidden.append(index)
        self._exact[text] = index
        self._folded.setdefault(text.casefold(), []).append(index)
        return index

    def identity(self, label: Label) -> Label:
        return self.naming.aliases.get(key(label), label) if self.naming.aliases else label

    def show(self, label: Label) -> Label:
        label = self.identity(label)
        return self.naming.shown.get(key(label), label)

    def exact(self, label: Label) -> int | None:
        return self._exact.get(key(self.identity(label)))

    def resolve(self, label: Label) -> Label:
        """The identity of the class that a caller means. It need not exist yet."""
        index = self.exact(label)
        if index is not None:
            return self.labels[index]
        text = key(label)
        if text in self.naming.aliases:
            return self.naming.aliases[text]
        folded = text.casefold()
        names: list[Label] = [self.labels[index] for index in self._folded.get(folded, ())]
        names += [alias for alias in self.naming.aliases if alias.casefold() == folded]
        alike = {key(self.identity(name)): name for name in names}
        if not alike:
            return label
        known = " and ".join(map(repr, alike.values()))
        if len(alike) > 1:
            raise Problem("unknown_class", f"label {text!r} could be either of {known}; send one of those.")
        if len(text) == 1:
            raise Problem(
                "unknown_class",
                f"label {text!r} may be the known class {known} or another letter. Send {known} if it is "
                f"the same class; to tell them apart, declare both in the spec's `classes`.",
            )
        return self.identity(names[0])

    def find(self, label: Label) -> int | None:
        index = self.exact(label)
        return self.exact(self.resolve(label)) if index is None else index

    def renamed(self, label: Label, to: Label) -> "Classes":
        if key(self.identity(to)) in (key(to), key(label)):
            self.naming.aliases[key(to)], self.naming.shown[key(label)] = label, to
        return Classes(self.labels, self.naming)

    def merged(self, label: Label, into: Label) -> "Classes":
        aliases = self.naming.aliases | {key(label): label}
        into = self.identity(into)
        self.naming.aliases = {name: into if key(own) == key(label) else own for name, own in aliases.items()}
        return Classes(self.labels, self.naming)

    def with_retired(self, label: Label, retired: bool) -> "Classes":
        self.naming.retired = [text for text in self.naming.retired if text != key(label)] + [
            key(label)
        ] * retired
        return Classes(self.labels, self.naming)
