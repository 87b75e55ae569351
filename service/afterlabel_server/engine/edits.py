"""Whether a model can take each edit, and how far back it reaches. Each function makes one entry of the log."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import msgspec
from pydantic import ValidationError
from xxhash import xxh3_64_intdigest

from afterlabel_server import limits
from afterlabel_server.engine import slots
from afterlabel_server.engine.jobs import Append
from afterlabel_server.model import entries
from afterlabel_server.model.challenger import Challenger
from afterlabel_server.model.entries import Edit, Note
from afterlabel_server.model.labels import Label, key
from afterlabel_server.model.model import Model
from afterlabel_server.model.pipeline import Pipeline
from afterlabel_server.model.recipe import Recipe
from afterlabel_server.model.spec import Spec
from afterlabel_server.problems import Problem, suggest
from afterlabel_server.store.protocol import Change

Decide = Callable[[Model], Note | None]
"""None if the model is already as wanted."""


class Caller(NamedTuple):
    by: str | None = None
    idempotency_key: str | None = None
    request: bytes = b""
    """What tells this request from another with the same key."""


class Editing(Append):
    """Signs its note, and keeps a receipt for the caller's idempotency key. It answers `slots.Done`."""

    def __init__(self, decide: Decide, caller: Caller) -> None:
        self._key = slots.receipt_key(caller.idempotency_key) if caller.idempotency_key else None
        super().__init__(self._once, self._done, filter(None, [self._key]))
        self._edit, self._by, self._fingerprint = decide, caller.by, xxh3_64_intdigest(caller.request)

    def _once(self, model: Model) -> Note | None:
        if receipt := slots.read(self.slots[self._key], model.spec) if self._key else None:
            if not isinstance(receipt, slots.Done) or receipt.fingerprint != self._fingerprint:
                raise slots.key_reused()
            self._labels = receipt.labels
            return None
        note = self._edit(model)
        self._labels = getattr(note, "labels", 0)
        if isinstance(note, Edit) and note.reach is not None:
            require_kept(model.ledger.floor, note.reach)
        if note:
            note.by = self._by
        return note

    def plan(self, model: Model) -> Change:
        change = super().plan(model)
        if self.entry and self._key:
            change.marks = {self._key: slots.write(slots.Done(self._fingerprint, self._labels))}
        return change

    def _done(self, model: Model) -> slots.Done:
        return slots.Done(self._fingerprint, self._labels, model.version)


def require_kept(floor: int, reach: int) -> None:
    if reach < floor:
        raise Problem(
            "history_trimmed",
            f"This reaches back to version {reach + 1}, but the history is kept only after version {floor}. "
            f"Keep to later labels, or start a new model.",
        )


def _invalid(detail: str) -> Problem:
    return Problem("invalid_request", detail)


def _known(model: Model, label: Label) -> Label:
    return model.schema.classes.labels[model.schema.known(label)]


def set_threshold(model: Model, wanted: tuple[Label, float] | None) -> Note | None:
    threshold = entries.Threshold(_known(model, wanted[0]), wanted[1]) if wanted else None
    return None if repr(threshold) == repr(model.threshold) else entries.Thresholded(threshold)


def add_class(model: Model, label: Label) -> Note | None:
    schema, classes = model.schema, model.schema.classes
    # Adding a class is how two single letters that differ in case are told apart.
    label = classes.identity(label) if len(key(label)) == 1 else classes.resolve(label)
    index = classes.exact(label)
    if index is not None:
        return entries.Added(label) if index in classes.hidden else None
    reach = 0 if model.setting.binary else None
    setting = model.setting if reach is None else type(model.setting)(model.setting.seed)
    Pipeline(model.pipeline.recipe, setting).require_room(schema.dim, schema.width, len(classes) + 1)
    # The two-class rule has no room for a third, so such a model is learned again under the other rule.
    return entries.Added(label, reach=reach)


def rename_class(model: Model, label: Label, to: Label) -> Note | None:
    classes, own = model.schema.classes, _known(model, label)
    taken = classes.resolve(to)
    if key(taken) != key(own) and (classes.exact(taken) is not None or key(taken) != key(to)):
        raise Problem(
            "class_conflict",
            f"{to!r} already names the class {classes.show(taken)!r}; merge the two instead.",
        )
    if len(classes.naming.aliases) >= limits.CLASSES:
        raise Problem("too_large", f"A model keeps at most {limits.CLASSES:,} old names of classes.")
    return None if repr(classes.show(own)) == repr(to) else entries.Renamed(own, to)


def retire_class(model: Model, label: Label) -> Note | None:
    classes = model.schema.classes
    if model.schema.known(label) in classes.hidden:
        return None
    if len(classes) - len(classes.hidden) == 1:
        raise _invalid(f"{label!r} is the only class left; a model needs one to answer with.")
    return entries.Retired(_known(model, label))


def merge_classes(model: Model, label: Label, into: Label) -> Note | None:
    schema = model.schema
    source, target = schema.known(label), schema.known(into)
    if source == target:
        return None
    if model.pipeline.recipe.learner.needs_classes:
        raise _invalid(
            "This model's features are votes for classes by number, so its classes cannot be merged."
        )
    if schema.closed and len(schema.classes) <= 2:
        raise _invalid("A model that refuses new classes needs at least two.")
    # A rebuild that is still owed may make the class appear earlier than it now does.
    reach = min(model.born[source], model.ledger.intact(model.honoured))
    return entries.Merged(schema.classes.labels[source], schema.classes.labels[target], reach=reach)


def fix(model: Model, what: Literal["columns", "vocabulary"], value: bytes) -> Note | None:
    if what not in model.fixed:
        return entries.Fixed(what, value)
    if model.fixed[what] != value:
        raise Problem(
            "spec_conflict", f"This model has its {what} already, and all that it learned rests on that."
        )
    return None


def name_columns(model: Model, columns: list[str]) -> Note | None:
    if model.schema.dim not in (None, len(columns)):
        raise Problem(
            "dimension_mismatch",
            f"columns has {len(columns)} names, but this model takes {model.schema.dim} features.",
        )
    return fix(model, "columns", msgspec.json.encode(columns))


def version_named(model: Model, to: int | str) -> int:
    ledger = model.ledger
    if isinstance(to, str):
        if to not in ledger.snapshots:
            remedy = suggest(to, list(ledger.snapshots)[:200]) if ledger.snapshots else "it has none"
            raise Problem("snapshot_not_found", f"This model has no snapshot {to!r}; {remedy}")
        return ledger.snapshots[to]
    if to > ledger.version:
        raise _invalid(f"Version {to} lies ahead; the model is at version {ledger.version}.")
    return to


def name_version(model: Model, name: str, version: int | None) -> Note | None:
    snapshots = model.ledger.snapshots
    if name in snapshots:
        if version in (None, snapshots[name]):
            return None
        raise Problem(
            "snapshot_conflict", f"{name!r} names version {snapshots[name]}. Delete it first to move it."
        )
    if len(snapshots) >= limits.SNAPSHOTS:
        raise Problem("too_large", f"A model keeps at most {limits.SNAPSHOTS:,} snapshots; delete one.")
    version = model.version if version is None else version_named(model, version)
    require_kept(model.ledger.floor, version)
    return entries.Named(name, version)


def forget_name(model: Model, name: str) -> Note:
    version_named(model, name)
    return entries.Named(name, None)


def roll_back(model: Model, to: int, labels: int) -> Note | None:
    # Edits that are rolled back too may have changed labels from before `to`.
    reach = min(to, model.ledger.intact(to))
    return None if to == model.version else entries.RolledBack(to, labels, reach=reach)


def _challenger(model: Model, name: str) -> tuple[int, Challenger]:
    for version, challenger in model.challengers.items():
        if challenger.name == name:
            return version, challenger
    names = [each.name for each in model.challengers.values()]
    remedy = suggest(name, names) if names else "it has none"
    raise Problem("challenger_not_found", f"This model has no challenger {name!r}; {remedy}")


def challenge(model: Model, name: str, recipe: Recipe) -> Note | None:
    for other in model.challengers.values():
        if other.name == name:
            if other.pipeline.recipe.recipe_json() == recipe.recipe_json():
                return None
            raise Problem(
                "spec_conflict", f"The challenger {name!r} exists with other settings. Remove it first."
            )
    if len(model.challengers) >= limits.CHALLENGERS:
        raise Problem("too_large", f"A model has at most {limits.CHALLENGERS} challengers; remove one.")
    try:
        Spec.model_validate(model.spec.model_dump(mode="json") | msgspec.json.decode(recipe.recipe_json()))
    except ValidationError as error:
        raise _invalid(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    schema = model.schema
    Pipeline(recipe, model.setting).require_room(schema.dim, schema.width, max(len(schema.classes), 2))
    return entries.Challenged(name, recipe.recipe_json().encode(), reach=model.ledger.floor)


def dismiss(model: Model, name: str) -> Note:
    return entries.Dismissed(name, _challenger(model, name)[0])


def promote(model: Model, name: str) -> Note:
    version, challenger = _challenger(model, name)
    if not challenger.live:
        cause = challenger.failure or "It is still learning the history; wait for the rebuild."
        raise Problem("challenger_not_ready", f"The challenger {name!r} cannot be promoted. {cause}")
    return entries.Promoted(name, version)
