"""A folder with a folder of images for each class, or one image."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from afterlabel_server.cli.files import cells
from afterlabel_server.cli.files.table import BadFile, Block, Options, Table
from afterlabel_server.cli.output import note

BLOCK = 32
_LITTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir", "$recycle.bin"}
_SIDECARS = {".txt", ".md", ".json", ".xml", ".xmp", ".csv", ".aae"}


def read(path: Path, options: Options) -> Table:
    if path.is_dir():
        return Table(_blocks(path, options), images=True)
    if options.labelled and options.label is None:
        raise BadFile(
            "one image has no class. Give it with --label, or give a folder with a folder for each class."
        )
    labels = cells.labels([options.label], [1], "--label", ".") if options.labelled else None
    return Table(iter([Block([1], [path], labels, [_text(path.name)])]), images=True)


def _blocks(root: Path, options: Options) -> Iterator[Block]:
    files, place = _files(root, ()), 1
    if options.labelled and options.label is None:
        files = _in_classes(files, root)
    while paths := list(islice(files, BLOCK)):
        places = range(place, place + len(paths))
        names = [_text(path.relative_to(root).as_posix()) for path in paths]
        classes = [options.label or name.partition("/")[0] for name in names]
        yield Block(
            places, paths, cells.labels(classes, places, "folder", ".") if options.labelled else None, names
        )
        place += len(paths)


def _in_classes(files: Iterator[Path], root: Path) -> Iterator[Path]:
    loose = kept = 0
    for path in files:
        if path.parent == root:
            loose += 1
        else:
            kept += 1
            yield path
    if loose and not kept:
        raise BadFile(
            "its files are in no class. Make a folder for each class, or give one class with --label."
        )
    if loose:
        note(f"Files not used, since they are in no class's folder: {loose:,}.")


def _files(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Sorted, so that the order is the same on every machine. Links are followed, but not in a circle."""
    real = folder.resolve()
    if real in above:
        return
    for name in sorted(os.listdir(folder)):
        path = folder / name
        if name.startswith(".") or name.casefold() in _LITTER:
            continue
        if path.is_dir():
            yield from _files(path, (*above, real))
        elif path.suffix.lower() not in _SIDECARS:
            yield path


def _text(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
