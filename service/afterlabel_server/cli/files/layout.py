"""Which columns are the label, the id and the features."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from afterlabel_server import limits
from afterlabel_server.cli.files import cells
from afterlabel_server.cli.files.table import BadFile, Block, Options, listing
from afterlabel_server.cli.output import note


def _tidy(name: str) -> str:
    """Line breaks and other control characters become spaces, and a name is cut to what a model keeps."""
    visible = "".join(each if each.isprintable() else " " for each in unicodedata.normalize("NFC", name))
    return " ".join(visible.split())[: limits.COLUMN_CHARS].strip()


class Layout:
    def __init__(
        self,
        header: Sequence[str] | int,
        options: Options,
        sample: Sequence[Any] = (),
        decimal: str | None = None,
    ) -> None:
        """`header` is the names, or only their number. `sample` is a first row, in a format with types."""
        self.options, self.decimal = options, decimal
        self.named = not isinstance(header, int)
        if isinstance(header, int):
            header = [str(position + 1) for position in range(header)]
        self.names = [_tidy(name) for name in header]
        if twice := [name for name, count in Counter(self.names).items() if name and count > 1]:
            raise BadFile(f"the header has {listing(twice)} more than once; give each column its own name.")
        self._exact = {name: position for position, name in enumerate(self.names)}
        self._folded: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            self._folded.setdefault(name.casefold(), []).append(position)

        self._ignored = {self._given(name, "--ignore") for name in options.ignore}
        self.label = self._role(options.label, "label")
        self.id = self._role(options.id, "id")
        if self.label is None and options.labelled:
            raise BadFile(
                f"no column is named 'label'. Name the one that is with --label, as in --label last. {self._all()}"
            )
        taken = {self.label, self.id, *self._ignored}
        free = [position for position in range(len(self.names)) if position not in taken]
        self.vector = self._vector(free, sample)
        self.features = self._features(free) if self.vector is None else [self.vector]
        if unused := sorted(set(free) - set(self.features)):
            note(
                f"Columns not used: {listing([self.names[each] or f'number {each + 1}' for each in unused])}."
            )

    @property
    def columns(self) -> list[str] | None:
        return [self.names[each] for each in self.features] if self.named and self.vector is None else None

    def block(self, places: Sequence[int], rows: Sequence[Sequence[Any]]) -> Block:
        if self.vector is None:
            features: Any = self.matrix(places, [[row[each] for each in self.features] for row in rows])
        else:
            features = cells.vectors([row[self.vector] for row in rows], places, self.names[self.vector])
        texts = {each: [row[each] for row in rows] for each in (self.label, self.id) if each is not None}
        return self.join(places, features, texts)

    def matrix(self, places: Sequence[int], rows: Any) -> Any:
        return cells.matrix(rows, places, lambda index: self.names[self.features[index]], self.decimal or ".")

    def join(self, places: Sequence[int], features: Any, texts: dict[int, list[Any]]) -> Block:
        """`texts` holds the label's and the id's cells, by the column's position."""
        labels = ids = None
        if self.label is not None and self.options.labelled:
            labels = cells.labels(texts[self.label], places, self.names[self.label], self.decimal)
        if self.id is not None:
            ids = cells.ids(texts[self.id], places, self.names[self.id])
        return Block(places, features, labels, ids)

    def _vector(self, free: list[int], sample: Sequence[Any]) -> int | None:
        if self.options.features:
            return self._given(self.options.features, "--features")
        only = free[0] if len(free) == 1 else self._find("features")
        return only if only in free and sample and isinstance(sample[only], list | tuple | dict) else None

    def _features(self, free: list[int]) -> list[int]:
        remembered = self.options.remembered
        if not (remembered and self.named):
            # A column with no name is a data frame's index, or follows a delimiter at the end of the line.
            if found := [position for position in free if self.names[position]]:
                return found
            raise BadFile(f"no column is left for the features. {self._all()}")
        places = {name: self._find(name) for name in remembered}
        usable = set(free)
        if missing := [name for name, place in places.items() if place not in usable]:
            raise BadFile(f"the model needs {listing(missing)} among the features. {self._all()}")
        return [place for place in places.values() if place is not None]

    def _role(self, given: str | None, default: str) -> int | None:
        if given is not None:
            return self._given(given, f"--{default}")
        found = self._find(default)
        return None if found in self._ignored else found

    def _find(self, name: str) -> int | None:
        if name in self._exact:
            return self._exact[name]
        alike = self._folded.get(name.casefold(), [])
        if len(alike) > 1:
            raise BadFile(f"{name!r} could be any of {listing([self.names[each] for each in alike])}.")
        return alike[0] if alike else None

    def _given(self, name: str, option: str) -> int:
        found = self._find(_tidy(name))
        last = max((position for position, each in enumerate(self.names, 1) if each), default=0)
        position = {"first": "1", "last": str(last)}.get(name, name)
        if found is None and position.isdecimal() and 1 <= int(position) <= len(self.names):
            found = int(position) - 1
        if found is None:
            raise BadFile(f"{option} {name!r} is not a column. {self._all()}")
        return found

    def _all(self) -> str:
        if self.named:
            return f"The columns are {listing(self.names)}."
        return f"There is no header, so the columns are 1 to {len(self.names)}."
