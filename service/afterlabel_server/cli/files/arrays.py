"""NumPy's .npy and .npz. Nothing is unpickled."""

import math
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from tokenize import TokenError
from typing import Any

import numpy as np

from afterlabel_server.cli.files import cells
from afterlabel_server.cli.files.layout import Layout
from afterlabel_server.cli.files.table import BadFile, Block, Options, Table, listing, rows_per_block
from afterlabel_server.features.vectors import Array


def read_npy(path: Path, options: Options) -> Table:
    return Table(_blocks(path, Path(options.labels) if options.labels else None, None, options))


def read_npz(path: Path, options: Options) -> Table:
    return Table(_unpacked(path, options))


def _unpacked(path: Path, options: Options) -> Iterator[Block]:
    with TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                members = {name.removesuffix(".npy"): name for name in archive.namelist()}
                names = [name for name in members if name not in options.ignore]
                chosen = (
                    _choose(names, options.features, "features", ("x", "features"), True),
                    _choose(names, options.label, "label", ("y", "label", "labels"), options.labelled),
                    _choose(names, options.id, "id", ("id", "ids"), False),
                )
                paths = [Path(folder, role) for role in ("features", "labels", "ids")]
                for name, target in zip(chosen, paths, strict=True):
                    if name is not None:
                        with archive.open(members[name]) as source, target.open("wb") as copy:
                            shutil.copyfileobj(source, copy)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise BadFile(f"it is not a whole .npz archive ({error}).") from None
        labels, ids = (each if each.exists() else None for each in paths[1:])
        yield from _blocks(paths[0], labels, ids, Options(labelled=options.labelled))


def _choose(names: list[str], given: str | None, role: str, usual: Sequence[str], needed: bool) -> str | None:
    found = [name for name in names if (name == given if given else name.casefold() in usual)]
    if len(found) == 1:
        return found[0]
    if found or given or needed:
        raise BadFile(f"name the array to use with --{role}. The arrays are {listing(names)}.")
    return None


def _mapped(path: Path) -> Array:
    """Mapped anew for each block, so that the pages that were read do not stay in this process."""
    try:
        array: Array = np.lib.format.open_memmap(path, "r")
    except (ValueError, OverflowError, SyntaxError, TokenError) as error:
        raise BadFile(
            f"{path.name!r} is not a whole array of numbers or text ({error}). Pickled objects are never read."
        ) from None
    return np.asarray(array)


def _blocks(features: Path, labels: Path | None, ids: Path | None, options: Options) -> Iterator[Block]:
    shape, dtype = _mapped(features).shape, _mapped(features).dtype
    if len(shape) < 2 or dtype.kind not in "biuf":
        raise BadFile(
            f"the features must be numbers with a row for each example, not {dtype} of shape {shape}."
        )
    for role, path in ("labels", labels), ("ids", ids):
        if path and (found := _mapped(path).shape) not in ((shape[0],), (shape[0], 1)):
            raise BadFile(f"the {role} have shape {found}, but there are {shape[0]} rows; give one for each.")
    if options.labelled and not (labels or options.label):
        raise BadFile("name the labels' file with --labels y.npy, or their column, as in --label last.")
    width = math.prod(shape[1:])
    layout = Layout(width, replace(options, labelled=options.labelled and not labels))
    size = rows_per_block(width)
    for start in range(0, shape[0], size):
        cut = slice(start, start + size)
        rows = _mapped(features)[cut].reshape(-1, width)
        places = range(start + 1, start + 1 + len(rows))
        texts = {each: rows[:, each].tolist() for each in (layout.label, layout.id) if each is not None}
        block = layout.join(places, layout.matrix(places, rows[:, layout.features]), texts)
        if labels and options.labelled:
            block = block._replace(labels=cells.labels(_column(labels, cut), places, "label", None))
        yield block._replace(ids=cells.ids(_column(ids, cut), places, "id")) if ids else block


def _column(path: Path, cut: slice) -> list[Any]:
    values = _mapped(path)[cut].ravel()
    return list((np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values).tolist())
