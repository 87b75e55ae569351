"""How the service is set up. `afterlabel serve --help` describes each field."""

import re
from ipaddress import ip_address
from typing import Annotated, Literal, Self

from pydantic import ByteSize, Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from afterlabel_server.engine.engine import Engine
from afterlabel_server.store import make_store

_Size = Annotated[ByteSize, Field(gt=0)]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="AFTERLABEL_", env_ignore_empty=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    workers: int = Field(1, ge=1, le=256)
    store: SecretStr | None = None
    api_key: SecretStr | None = None
    key_prefix: str = "afterlabel"
    accept_label_loss: bool = False
    wait_replicas: int = Field(0, ge=0)
    worker_budget: _Size = ByteSize(1 << 30)
    store_budget: _Size | None = None
    metrics_models: int = Field(1000, ge=0)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("api_key")
    @classmethod
    def _fits_in_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not all("!" <= character <= "~" for character in key.get_secret_value()):
            raise ValueError("use printable ASCII with no spaces")
        return key

    @field_validator("store")
    @classmethod
    def _keeps_its_password(cls, store: SecretStr | None) -> SecretStr | None:
        """In these URLs the password would be read as a host or a path, and errors name those."""
        if store and re.match(
            r"rediss?(\+sentinel)?:(?!//)|redis[^:/]*://.*[/?#].*@", store.get_secret_value()
        ):
            raise ValueError(
                "write the URL as redis://user:password@host:port/0, "
                "with special characters in the password percent-encoded"
            )
        return store

    @model_validator(mode="after")
    def _private_or_locked(self) -> Self:
        if not self.api_key and not is_loopback(self.host):
            raise ValueError(
                f"Listening on {self.host} needs a key. Set AFTERLABEL_API_KEY, "
                "for example to the output of `openssl rand -hex 32`."
            )
        return self

    def engine(self) -> Engine:
        store = make_store(
            self.store.get_secret_value() if self.store else None,
            prefix=self.key_prefix,
            accept_label_loss=self.accept_label_loss,
            wait_replicas=self.wait_replicas,
        )
        return Engine(store, worker_budget=self.worker_budget, store_budget=self.store_budget)
