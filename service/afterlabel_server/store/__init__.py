"""Where models live: SQLite or Redis, behind one protocol."""

from pathlib import Path

from platformdirs import user_data_path

from afterlabel_server.store.protocol import Store, StoreError


def default_path() -> Path:
    return user_data_path("afterlabel", appauthor=False) / "afterlabel.db"


def make_store(
    location: str | None,
    *,
    prefix: str = "afterlabel",
    accept_label_loss: bool = False,
    wait_replicas: int = 0,
) -> Store:
    """The store at a file's path or a Redis URL, not yet opened. Each is imported only when it is used."""
    scheme, is_url, _ = (location or "").partition("://")
    if location and is_url:
        from afterlabel_server.store.redis import RedisStore
        from afterlabel_server.store.redis_setup import SCHEMES

        if scheme not in SCHEMES:
            known = ", ".join(f"{name}://" for name in SCHEMES)
            raise StoreError(f"The store must be a file's path or a URL that starts with {known}")
        return RedisStore(location, prefix, accept_label_loss, wait_replicas)

    from afterlabel_server.store.sqlite import SqliteStore

    return SqliteStore(Path(location) if location else default_path())
