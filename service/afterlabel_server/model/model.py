"""A model: the fold of its log. Its state depends on the entries and their order, and on nothing else."""

from dataclasses import replace

import msgspec
import numpy as np

from afterlabel_server.features.packed import Packed
from afterlabel_server.features.vectors import Array
from afterlabel_server.learners import State
from afterlabel_server.model import entries
from afterlabel_server.model.answers import Answer, Answers, overruled, probabilities
from afterlabel_server.model.challenger import Challenger
from afterlabel_server.model.checkpoint import arrays_in, packed, unpacked
from afterlabel_server.model.drift import Drift
from afterlabel_server.model.entries import Example, Labelled, LogEntry, Table, Threshold
from afterlabel_server.model.labels import Classes, Label, Naming, key
from afterlabel_server.model.ledger import Ledger
from afterlabel_server.model.metrics import Progress, Tally
from afterlabel_server.model.offers import Offers
from afterlabel_server.model.pipeline import Pipeline
from afterlabel_server.model.recipe import load_recipe
from afterlabel_server.model.revision import Revision
from afterlabel_server.model.schema import Growth, Schema
from afterlabel_server.model.spec import Spec
from afterlabel_server.model.teaching import Outcome, Teaching


def is_opaque(state: State) -> bool:
    """Whether restoring this state would load River's objects."""
    pipelines = [state["pipeline"], *(own["pipeline"] for _, own in state["challengers"])]
    return any(load_recipe(each["recipe"].encode()).learner.opaque for each in pipelines)


class Model:
    def __init__(self, spec: Spec, revision: Revision | None = None) -> None:
        """With a revision, the start from which its entries are learned again."""
        self.spec, self.setting, declared = spec, spec.setting, spec.declared
        closed = spec.new_classes == "refuse"
        if revision:
            declared = list(
                {key(label): label for label in (revision.merged(0, each) for each in declared)}.values()
            )
            self.setting = replace(
                self.setting, binary=closed and len(declared) == 2 and not revision.adds_class
            )
        self.ledger = Ledger()
        self.honoured = 0
        """Edits up to this version are part of what was learned. Later ones wait for a rebuild."""
        self.schema = Schema(Classes(declared), closed, spec.dim, spec.dim or 0)
        self.born = [0] * len(declared)
        """For each class, the last version without it."""
        self.pipeline = Pipeline(spec, self.setting)
        self.challengers: dict[int, Challenger] = {}
        self.threshold: Threshold | None = None
        self.fixed: dict[str, bytes] = {}
        self.pipeline.require_room(spec.dim, self.schema.width, len(declared))
        self.forget_metrics()

    def forget_metrics(self) -> None:
        self.tally, self.progress, self.drift, self.offers = Tally(), Progress(), Drift(), Offers()
        self.update_mistakes = self.skipped_updates = 0
        self._resize()

    @property
    def version(self) -> int:
        return self.ledger.version

    @property
    def stale(self) -> bool:
        """A rebuild has finished, and this is not its result."""
        return self.ledger.announced > self.honoured

    @property
    def labels(self) -> list[Label]:
        return self.schema.classes.shown

    def _resize(self) -> None:
        schema = self.schema
        self.tally.resize(len(self.labels))
        if schema.width and self.labels:
            self.pipeline.resize(schema.width, schema.classes.labels)
            for challenger in self.challengers.values():
                if challenger.live:
                    challenger.resize(schema.dim, schema.width, schema.classes.labels)

    def scores(self, features: Packed) -> Array | None:
        """None while no class is known. Changes nothing."""
        schema, classes = self.schema, self.schema.classes
        schema.check(features)
        x = features.vector()
        self.pipeline.check(x, len(classes.labels))
        if len(classes.labels) == len(classes.hidden):
            return None
        return (self.pipeline if schema.width else self._untaught(features)).scores(schema.fit(x))

    def answers(self, rows: list[Array]) -> Answers:
        """From what `scores` gave for some examples."""
        scores, pipeline = np.array(rows), self.pipeline
        choices = self.overruled(pipeline.learner.choices(scores).tolist(), scores)
        return Answers(choices, scores, probabilities(scores, pipeline.calibrator, self.schema.classes))

    def answer(self, features: Packed) -> Answer | None:
        if (scores := self.scores(features)) is None:
            return None
        (choice,), _, shares = self.answers([scores])
        return Answer(choice, scores, None if shares is None else shares[0])

    def overruled(self, choices: list[int], scores: Array) -> list[int]:
        return overruled(choices, scores, self.pipeline.calibrator, self.schema.classes, self.threshold)

    def _untaught(self, features: Packed) -> Pipeline:
        """Stands in while classes are declared but no label has fixed the number of features."""
        pipeline = Pipeline(self.pipeline.recipe, self.setting)
        dim, width = self.schema.shape_for(features)
        pipeline.require_room(dim, width, len(self.labels))
        pipeline.resize(width, self.schema.classes.labels)
        return pipeline

    def apply(self, entry: LogEntry, revision: Revision | None = None) -> list[Outcome]:
        """With a revision, as if the labels had always been what later edits made them."""
        before = self.version
        if revision:
            self._start_challengers(revision)
        self.ledger.apply(entry)
        if isinstance(entry, Labelled):
            teaching = Teaching(self, entry.at)
            if revision:
                numbered = enumerate(entry.examples, before + 1)
                revised = ((at, self.revised(at, entry, each, revision)) for at, each in numbered)
                teaching.examples((version, each) for version, each in revised if each)
            elif isinstance(entry.examples, Table):
                teaching.table(entry.examples, before)
            else:
                teaching.examples(enumerate(entry.examples, before + 1))
            return teaching.outcomes
        if isinstance(entry, entries.Offered):
            self.offers.apply(entry)
        elif isinstance(entry, entries.Fixed):
            self.fixed.setdefault(entry.what, entry.value)
        elif isinstance(entry, entries.Edit) and (revision is None or revision.lives(self.version)):
            self._edit(entry, revision)
        return []

    def revised(self, version: int, entry: Labelled, example: Example, revision: Revision) -> Example | None:
        claim = revision.verdict(version, entry, example)
        if claim is None:
            return None
        identity = self.schema.classes.identity
        served = None if example.served is None else revision.merged(version, identity(example.served))
        label = revision.merged(version, identity(claim.label))
        return msgspec.structs.replace(example, label=label, served=served)

    def _start_challengers(self, revision: Revision) -> None:
        for version, edit in revision.challenges.items():
            if (edit.reach or 0) <= self.version < version and version not in self.challengers:
                self.challengers[version] = Challenger(edit.name, edit.recipe, self.setting, started=True)
                self._resize()

    def _edit(self, edit: entries.Edit, revision: Revision | None) -> None:
        """What an edit names may be gone since a rollback. Then it does nothing."""
        schema = self.schema
        match edit:
            case entries.Thresholded():
                self.threshold = edit.threshold
            case entries.Added():
                label = revision.merged(self.version, edit.label) if revision else edit.label
                schema.classes = schema.classes.with_retired(edit.label, False)
                if schema.classes.exact(label) is None and not self.setting.binary:
                    self.grow(Growth(schema.dim, schema.width, label), self.version)
            case entries.Renamed():
                schema.classes = schema.classes.renamed(edit.label, edit.to)
            case entries.Retired():
                schema.classes = schema.classes.with_retired(edit.label, True)
            case entries.Merged():
                schema.classes = schema.classes.merged(edit.label, edit.into)
            case entries.Challenged() if self.version not in self.challengers:
                self.challengers[self.version] = Challenger(
                    edit.name, edit.recipe, self.setting, started=False
                )
            case entries.Dismissed():
                self.challengers.pop(edit.challenger, None)
            case entries.Promoted() if (found := self.challengers.get(edit.challenger)) and found.live:
                self.pipeline = found.swap(self.pipeline)

    def grow(self, growth: Growth, version: int) -> None:
        self.schema.grow(growth)
        self.born += [version - 1] * (len(self.labels) - len(self.born))
        self._resize()

    def state(self) -> State:
        """Shares its arrays with the model: encode it before the next entry is applied."""
        schema = self.schema
        return {
            "ledger": packed(self.ledger),
            "classes": schema.classes.labels,
            "naming": packed(schema.classes.naming),
            "born": self.born,
            "fixed": {what: np.frombuffer(value, np.uint8) for what, value in self.fixed.items()},
            "shape": [schema.dim, schema.width, self.setting.binary],
            "counts": [self.honoured, self.update_mistakes, self.skipped_updates],
            "pipeline": self.pipeline.state(),
            "challengers": [[version, each.state()] for version, each in self.challengers.items()],
            "threshold": msgspec.to_builtins(self.threshold),
            "offers": packed(self.offers),
            "tally": self.tally.state(),
            "progress": self.progress.state(),
            "drift": self.drift.state(),
        }

    def restore(self, state: State) -> None:
        self.ledger, self.offers = unpacked(state["ledger"], Ledger), unpacked(state["offers"], Offers)
        dim, width, binary = state["shape"]
        classes = Classes(state["classes"], unpacked(state["naming"], Naming))
        self.schema, self.born = Schema(classes, self.schema.closed, dim, width), state["born"]
        self.setting = replace(self.setting, binary=binary)
        self.honoured, self.update_mistakes, self.skipped_updates = state["counts"]
        self.pipeline = Pipeline(load_recipe(state["pipeline"]["recipe"].encode()), self.setting)
        self.pipeline.restore(state["pipeline"])
        self.challengers = {
            version: Challenger.restored(own, self.setting) for version, own in state["challengers"]
        }
        self.threshold = msgspec.convert(state["threshold"], Threshold | None)
        self.fixed = {what: value.tobytes() for what, value in state["fixed"].items()}
        for name in "tally", "progress", "drift":
            getattr(self, name).restore(state[name])

    def nbytes(self) -> int:
        """Memory in use, with an allowance for the Python objects around the arrays."""
        state = self.state()
        python = 16384 + 512 * len(self.labels) + 128 * len(state["tally"]["cells"])
        python += 8 * (state["ledger"].nbytes + state["offers"].nbytes)
        return int(python) + sum(array.nbytes + 256 for array in arrays_in(state))
