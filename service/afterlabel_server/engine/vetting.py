"""Checks the whole of an export file before any of it is stored. Its checksums show damage, not good intent."""

from typing import IO

import msgspec
import numpy as np

from afterlabel_server import limits
from afterlabel_server.engine import archive, slots
from afterlabel_server.engine.archive import Kind
from afterlabel_server.features.matrix import pack_matrix
from afterlabel_server.features.packed import VALUE, Packed, pack_dense, pack_sparse
from afterlabel_server.features.vectors import Sparse
from afterlabel_server.model import checkpoint, entries
from afterlabel_server.model.entries import Attached, Edit, Labelled, LogEntry
from afterlabel_server.model.labels import clean
from afterlabel_server.model.model import Model, is_opaque
from afterlabel_server.model.recipe import load_recipe
from afterlabel_server.model.spec import Spec
from afterlabel_server.problems import Problem

decode_pending = msgspec.msgpack.Decoder(list[tuple[str, slots.Pending]]).decode


def vet(file: IO[bytes]) -> Model:
    """The model at the start of the file's history."""
    version = 0
    for kind, payload in archive.frames(file):
        try:
            if kind == Kind.SPEC:
                model = Model(Spec.model_validate_json(payload))
            elif kind == Kind.CHECKPOINT:
                _restore(model, payload)
                version = model.version
            elif kind == Kind.PENDING:
                for _, record in decode_pending(payload):
                    _check_example(record.features, record.attached)
            elif kind == Kind.ENTRY:
                entry = entries.decode_entry(payload)
                _check_entry(entry, version)
                version += entries.versions_in(entry)
        except Exception as error:  # arbitrary bytes can fail in any way
            raise archive.refusal(f"its {kind.name.lower()} is not valid ({str(error)[:200]})") from None
    if model.honoured > version:
        raise archive.refusal("its history ends before the edits that its checkpoint holds")
    return model


def _require(condition: bool, cause: str) -> None:
    if not condition:
        raise Problem("invalid_export", cause)


def _restore(model: Model, payload: bytes) -> None:
    state = checkpoint.decode(payload)
    _require(not is_opaque(state), "it holds the opaque state of a River learner")
    model.restore(state)
    schema = model.schema
    model.pipeline.require_room(schema.dim, schema.width, len(model.labels))
    if schema.width:
        answer = model.answer(pack_sparse(np.zeros(1, int), np.ones(1), None, "features"))
        _require(
            answer is None or len(answer.scores) == len(model.labels), "its learner does not fit its classes"
        )


def _check_example(features: Packed, attached: Attached | None) -> None:
    x = features.vector()
    sound = (
        pack_sparse(*x, features.dim or None, "features")
        if isinstance(x, Sparse)
        else pack_dense(x, "features")
    )
    _require(sound == features and features.dim <= limits.SPARSE_DIM, "features are not in their stored form")
    if attached and attached.metadata:
        msgspec.json.decode(attached.metadata, type=dict)


def _check_table(table: entries.Table) -> None:
    """What its rows do not show when they are read one by one."""
    values, dim, palette = msgspec.structs.astuple(table.features)
    rows = len(pack_matrix(values, dim, np.frombuffer(palette, VALUE) if palette else None, "features"))
    _require(
        len(table) == rows and {len(table.ids), len(table.weights)} <= {0, rows},
        "its columns differ in length",
    )
    _require(set(table.which) == set(range(len(table.labels))), "its rows and its labels do not match")


def _check_entry(entry: LogEntry, version: int) -> None:
    _require(
        not isinstance(entry, entries.Claimed | entries.Rebuilt | entries.Trimmed), "it belongs to one store"
    )
    if isinstance(entry, Labelled):
        if isinstance(entry.examples, entries.Table):
            _check_table(entry.examples)
        for example in entry.examples:
            _check_example(example.features, example.attached)
            clean(example.label, "label")
            _require(0 < example.weight <= limits.WEIGHT, "a weight is out of range")
    elif isinstance(entry, entries.Fixed) and entry.what == "columns":
        msgspec.json.decode(entry.value, type=list[str])
    elif isinstance(entry, Edit):
        _require((entry.reach or 0) <= version, "an edit reaches ahead of itself")
        if isinstance(entry, entries.Challenged):
            load_recipe(entry.recipe)
