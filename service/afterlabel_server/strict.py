"""The base of everything that users configure."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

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
