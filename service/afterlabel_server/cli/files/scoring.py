"""`afterlabel predict` and `afterlabel evaluate`, a block at a time."""

import csv
import io
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from afterlabel import Model, Predictions
from afterlabel._verbs.score_many import add_up
from afterlabel_server.cli.files import formats
from afterlabel_server.cli.files.faults import Faults
from afterlabel_server.cli.files.fitting import require_kind
from afterlabel_server.cli.files.naming import named
from afterlabel_server.cli.files.progress import bar
from afterlabel_server.cli.files.table import Block, Options, Table
from afterlabel_server.cli.output import csv_cell

FIELDS = ("id", "label", "confidence")


def _open(model: Model, path: Path, options: Options) -> Table:
    info = model.info()
    table = formats.read(path, replace(options, remembered=info.columns))
    require_kind(info, table)
    return table


def predict(model: Model, path: Path, options: Options, remember: bool, as_json: bool) -> None:
    def ask(block: Block) -> Predictions:
        ids = block.ids if remember else None
        return model.predict_many(block.features, ids=ids, remember=remember, progress=False)

    table, faults = _open(model, path, options), Faults()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as it is read, whatever the locale
    writer = csv.writer(sys.stdout, lineterminator="\n")
    rows = answered = 0
    with bar("Predicting", shown=not sys.stdout.isatty()) as advance:
        for whole in named(table) if remember else table.blocks:
            ids = [
                id or number for number, id in enumerate(whole.ids or [None] * len(whole.places), rows + 1)
            ]
            rows += len(ids)
            if sent := faults.attempt(whole._replace(ids=ids), ask):
                block, found = sent
                answers = zip(block.ids or (), found.labels, found.confidences, strict=True)
                if as_json:
                    sys.stdout.writelines(
                        json.dumps(dict(zip(FIELDS, each, strict=True))) + "\n" for each in answers
                    )
                else:
                    writer.writerows([] if answered else [FIELDS])
                    writer.writerows(map(csv_cell, each) for each in answers)
                answered += len(block.places)
            advance(len(ids), None)
    sys.stdout.flush()
    faults.report(rows)


def evaluate(model: Model, path: Path, options: Options) -> dict[str, Any]:
    table, faults = _open(model, path, options), Faults()
    total, rows = add_up([], 0), 0
    with bar("Scoring") as advance:
        for block in table.blocks:
            if sent := faults.attempt(
                block, lambda each: model.evaluate(each.features, each.labels, progress=False)
            ):
                total = add_up([total, sent[1]], sent[1].version)
            rows += len(block.places)
            advance(len(block.places), total.accuracy)
    return {**msgspec.to_builtins(total), **faults.report(rows)}
