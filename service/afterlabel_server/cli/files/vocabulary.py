"""Cluster a model's visual words from a seeded sample of a folder."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from afterlabel import Model
from afterlabel_server import limits
from afterlabel_server.cli.files import images
from afterlabel_server.cli.files.spool import Spool, spooled
from afterlabel_server.cli.files.table import BadFile, Options
from afterlabel_server.cli.output import note
from afterlabel_server.features.images.decode import decode
from afterlabel_server.problems import Problem

SAMPLE_IMAGES = 300
SAMPLE_BYTES = limits.BODY_BYTES * 2 // 3  # base64 adds a third


def from_folder(model: Model, path: Path) -> dict[str, Any]:
    if not path.is_dir():
        raise BadFile("it is not a folder.")
    with spooled(images.read(path, Options(labelled=False))) as spool:
        return {"model": model.name, "images": build(model, spool, model.info().seed)}


def build(model: Model, spool: Spool, seed: int) -> int:
    """Returns the number of images used."""
    sample: list[Path] = []
    room = SAMPLE_BYTES
    for path in next(spool.blocks(seed, epoch=0)).features:
        # One unreadable image would have the server refuse them all.
        with suppress(OSError, Problem):
            if path.is_file() and (size := path.stat().st_size) <= min(room, limits.IMAGE_BYTES):
                decode(path.read_bytes(), 16)
                sample.append(path)
                room -= size
        if len(sample) == SAMPLE_IMAGES:
            break
    if not sample:
        raise BadFile("none of its images can be read.")
    note(f"Building the vocabulary from {len(sample):,} images.")
    model.build_vocabulary(sample)
    return len(sample)
