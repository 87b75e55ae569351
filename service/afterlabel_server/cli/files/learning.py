"""`afterlabel learn`: read and check the whole file, then send it."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from afterlabel import AccessDenied, BatchFeedback, Client, Model, ModelInfo, NotFound
from afterlabel_server.cli.files import formats, images
from afterlabel_server.cli.files.faults import Faults, without
from afterlabel_server.cli.files.fitting import Fit, require_kind
from afterlabel_server.cli.files.progress import bar
from afterlabel_server.cli.files.spool import Spool, spooled
from afterlabel_server.cli.files.table import BLOCK_ROWS, Block, Options
from afterlabel_server.cli.output import note


@dataclass(frozen=True)
class Plan:
    spec: dict[str, Any]
    epochs: int
    shuffle: bool
    source: str | None
    replace: bool


def learn(client: Client, name: str, path: Path, options: Options, plan: Plan) -> dict[str, Any]:
    started = time.monotonic()
    model = Model(client, name)
    try:
        info: ModelInfo | None = model.info()
    except NotFound:
        info = None
    table = formats.read(path, replace(options, remembered=info.columns if info else None))
    spec: dict[str, Any] = ({"image": {}} if table.images and "from" not in plan.spec else {}) | plan.spec
    if plan.spec and (info or "from" in spec):
        info = client.create(name, **spec).info()
    if info:
        require_kind(info, table)
    with spooled(table, (Fit.of(info) if info else Fit.of_spec(spec)).check) as spool:
        # Only now, so that a bad file leaves no empty model behind.
        info = info or client.create(name, **spec).info()
        if table.columns and info.columns is None:
            model.set_columns(table.columns)
        if table.images and info.needs_vocabulary and not info.has_vocabulary:
            from afterlabel_server.cli.files import vocabulary

            vocabulary.build(model, spool, info.seed)
        report = _send(model, info, spool, table.images, plan)
    return {"model": name, **report, "seconds": round(time.monotonic() - started, 2)}


def _send(model: Model, info: ModelInfo, spool: Spool, pictures: bool, plan: Plan) -> dict[str, Any]:
    learned = duplicates = corrected = mistakes = 0
    faults = Faults()
    try:
        with bar("Learning", spool.rows * plan.epochs) as advance:
            for epoch in range(1, plan.epochs + 1):
                faults.quiet = epoch > 1
                seed = info.seed if plan.shuffle else None
                for whole in spool.blocks(seed, epoch, images.BLOCK if pictures else BLOCK_ROWS):
                    block = (
                        whole._replace(ids=[f"{id}#{epoch}" for id in whole.ids or ()])
                        if epoch > 1
                        else whole
                    )
                    if pictures and info.version and not plan.replace:
                        block = _unlearned(model, block)
                        duplicates += len(whole.places) - len(block.places)
                    if sent := faults.attempt(block, lambda rows: _teach(model, rows, pictures, plan)):
                        part = sent[1]
                        learned, mistakes = learned + part.learned, mistakes + part.mistakes
                        duplicates, corrected = duplicates + part.duplicates, corrected + part.corrected
                        faults.add(block, part.skipped)
                    advance(len(whole.places), 1 - mistakes / learned if learned else None)
    except BaseException:
        note(f"Stopped after learning at least {learned:,} examples. The same command goes on from there.")
        raise
    if corrected:
        model.wait_for_rebuild()
    info = model.info()
    return {
        "rows": spool.rows,
        "learned": learned,
        "duplicates": duplicates,
        "corrected": corrected,
        **faults.report(spool.rows),
        "mistakes": mistakes,
        "accuracy": 1 - mistakes / learned if learned else None,
        "classes": len(info.classes),
        "version": info.version,
    }


def _teach(model: Model, block: Block, pictures: bool, plan: Plan) -> BatchFeedback:
    return model.learn_many(
        block.features,
        block.labels,
        ids=block.ids,
        source=plan.source,
        replace=plan.replace,
        wait=False,
        on_error="skip" if pictures else "raise",
        progress=False,
    )


def _unlearned(model: Model, block: Block) -> Block:
    """Asking costs far less than sending an image and having it described again."""
    known = set()
    for row, id in enumerate(block.ids or ()):
        with suppress(NotFound, AccessDenied):
            if model.look_up(id).status == "labelled":
                known.add(row)
    return without(block, known)
