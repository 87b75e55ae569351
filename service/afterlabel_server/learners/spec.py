"""Turns a table of learners into the type that validates a choice among them."""

from collections.abc import Mapping
from typing import Any

from afterlabel_server.learners.base import Learner
from afterlabel_server.strict import union_of


def one_of(table: Mapping[str, type[Learner[Any]]]) -> Any:
    return union_of({name: learner.Params for name, learner in table.items()}, "learner")
