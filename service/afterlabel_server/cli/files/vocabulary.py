"""Cluster a model's visual words from a seeded sample of a folder."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from afterlabel import Model
from afterlabel_server import limits
from afterlabel_server.cli.files import images
from afterlabel_server.cli.files.faults import Faults
from afterlabel_server.cli.files.spool import Spool, spooled
from afterlabel_server.cli.files.table import BadFile, Block, Options
from afterlabel_server.cli.output import note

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
        with suppress(OSError):
            if len(sample) < SAMPLE_IMAGES and (size := path.stat().st_size) <= min(room, limits.IMAGE_BYTES):
                sample.append(path)
                room -= size
    note(f"Building the vocabulary from {len(sample):,} images.")
    block = Block(range(len(sample)), sample, None, None)
    built = Faults(quiet=True).attempt(block, lambda rows: model.build_vocabulary(rows.features))
    if built is None:
        raise BadFile("none of its images can be read.")
    return len(built[0].places)
