"""Whether a file suits a model, as far as that shows before anything is learned."""

from pathlib import Path
from typing import Any

from afterlabel import ModelInfo
from afterlabel_server import limits
from afterlabel_server.cli.files.table import BadFile, Block, Table, listing
from afterlabel_server.model.labels import key


class Fit:
    def __init__(self, dim: int | None, classes: list[str] | None) -> None:
        """`classes` are the only names allowed, or None if new ones are."""
        self._dim, self._classes = dim, classes
        self._allowed = {name.casefold() for name in classes or ()}
        self._seen: set[str] = set()

    @classmethod
    def of(cls, info: ModelInfo) -> "Fit":
        names = [key(label) for label in info.classes if label not in info.retired]
        return cls(info.dim, [*names, *info.aliases] if info.new_classes == "refuse" else None)

    @classmethod
    def of_spec(cls, spec: dict[str, Any]) -> "Fit":
        """For a model that is yet to be made. The server judges the spec itself."""
        dim, classes = spec.get("dim"), spec.get("classes")
        closed = isinstance(classes, list) and spec.get("new_classes") != "allow"
        names = [key(label).strip() for label in classes or ()] if closed else None
        return cls(dim if isinstance(dim, int) else None, names)

    def check(self, block: Block) -> None:
        images = isinstance(block.features[0], Path)
        for place, features, label in zip(block.places, block.features, block.labels or (), strict=True):
            if isinstance(features, dict):
                self._dim = self._dim or features["dim"]
                if self._dim and len(features["indices"]) and features["indices"][-1] >= self._dim:
                    raise BadFile(f"row {place} has an index past the model's {self._dim} features.")
            elif not images:
                self._dim = self._dim or len(features)
                if len(features) != self._dim:
                    raise BadFile(
                        f"row {place} has {len(features)} features, but the model takes {self._dim}."
                    )
            if (name := key(label)) not in self._seen:
                self._admit(name, str(features) if images else f"row {place}")

    def _admit(self, name: str, place: str) -> None:
        if self._classes is not None and name.casefold() not in self._allowed:
            raise BadFile(
                f"{place}: the label {name!r} is none of the model's classes, {listing(self._classes)}."
            )
        if len(self._seen) == limits.CLASSES:
            raise BadFile(
                f"{place}: there are more than {limits.CLASSES:,} classes. Is --label the right column?"
            )
        self._seen.add(name)


def require_kind(info: ModelInfo, table: Table) -> None:
    if table.images and info.image is None:
        raise BadFile(f"the model {info.name!r} takes features, not images. Use another model for these.")
