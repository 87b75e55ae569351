"""DuckDB, kept from the network and from reading more than the one file."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from afterlabel_server.cli.files.table import BadFile


@contextmanager
def query(sql: str, path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Run `sql`, whose one parameter is the file."""
    settings: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": "",
        "threads": 1,
    }
    try:
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET enable_external_file_cache = false; SET enable_progress_bar = false")
            # Absolute, so that it is no URL; escaped, so that it is no pattern.
            yield connection.execute(sql, [glob.escape(str(path.absolute()))])
    except duckdb.Error as error:
        raise BadFile(str(error).partition("\n")[0]) from None
