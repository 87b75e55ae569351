"""River's models as bytes. They have no plain form, so they are pickled, and read through an allow-list."""

import io
import pickle
from functools import cache
from importlib.metadata import version
from random import Random
from typing import Any

import numpy as np

from afterlabel_server.learners.base import State, Unreadable

ALLOWED = {
    "builtins.float",
    "builtins.int",
    "collections.defaultdict",
    "functools.partial",
    "river._river_rust.drift.AdaptiveWindowing",
    "river._river_rust.tree.NativeHoeffdingTreeClassifier",
    "river.drift.adwin.ADWIN",
    "river.ensemble.boosting.AdaBoostClassifier",
    "river.forest.adaptive_random_forest.ARFClassifier",
    "river.forest.adaptive_random_forest.BaseTreeClassifier",
    "river.metrics.accuracy.Accuracy",
    "river.metrics.confusion.ConfusionMatrix",
    "river.tree._numeric_adapter.NumericAdapter",
    "river.tree.hoeffding_tree_classifier.HoeffdingTreeClassifier",
    "river.tree.splitter.gaussian_splitter.GaussianSplitter",
}


@cache
def installed() -> str:
    return version("river")


class _Writer(pickle.Pickler):
    def persistent_id(self, obj: Any) -> Any:
        # The generator is seeded afresh for each label. A set's order depends on how it was built.
        if type(obj) is Random:
            return "generator"
        return sorted(obj) if type(obj) is set else None


class _Reader(pickle.Unpickler):
    generator: Random

    def persistent_load(self, pid: Any) -> Any:
        return self.generator if pid == "generator" else set(pid)

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in ALLOWED or "." in name:
            raise Unreadable(f"its state refers to {module}.{name}, which is no part of a tree")
        return super().find_class(module, name)


def dump(model: Any) -> State:
    buffer = io.BytesIO()
    writer = _Writer(buffer, protocol=5)
    # Without the memo, equal models give equal bytes, whichever of their strings happen to be shared.
    writer.fast = True
    writer.dump(model)
    return {"version": installed(), "pickle": np.frombuffer(buffer.getbuffer(), np.uint8)}


def load(state: State, generator: Random) -> Any:
    if state["version"] != installed():
        raise Unreadable(f"it was saved by River {state['version']}, and River {installed()} is installed")
    reader = _Reader(io.BytesIO(state["pickle"].tobytes()))
    reader.generator = generator
    return reader.load()
