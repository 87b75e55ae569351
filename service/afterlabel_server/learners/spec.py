"""Turns a table of learners into the type that validates a choice among them."""

from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from afterlabel_server.learners.base import Learner
from afterlabel_server.problems import suggest


def one_of(table: Mapping[str, type[Learner[Any]]]) -> Any:
    return union_of({name: learner.Params for name, learner in table.items()}, "learner")


def union_of(table: Mapping[str, Any], kind: str) -> Any:
    """The union of these params, told apart by `type`. A bare name stands for the defaults."""

    def expand(given: Any) -> Any:
        if isinstance(given, str):
            given = {"type": given}
        if isinstance(given, dict):
            if "type" not in given:
                raise ValueError(f"a {kind} needs a 'type'; choose from {', '.join(table)}")
            name = given["type"]
            if not isinstance(name, str) or name not in table:
                shown = str(name)[:100]
                raise ValueError(f"no {kind} type {shown!r} can be used here; {suggest(shown, table)}")
        return given

    union: Any = reduce(or_, table.values())
    objects: Any = Annotated[union, Field(discriminator="type")]
    names: Any = Literal[tuple(table)]
    return Annotated[objects, BeforeValidator(expand, json_schema_input_type=names | objects)]
