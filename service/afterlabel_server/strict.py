"""The base of everything that users configure."""

from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from afterlabel_server.problems import suggest


class Strict(BaseModel):
    """Immutable, converts no types, and refuses an unknown field with the nearest valid name."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for name in given:
                if name not in known:
                    shown = str(name)[:100]
                    raise ValueError(f"unknown field {shown!r}; {suggest(shown, known)}")
        return given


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
