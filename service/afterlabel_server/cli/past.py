"""Commands for the review queue, a model's past, and its export file."""

import csv
import json
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from afterlabel_server.cli.output import csv_cell
from afterlabel_server.cli.shared import Name, Wait, Yes, command, confirm

if TYPE_CHECKING:
    from afterlabel import Client

app = typer.Typer()
File = Annotated[Path, typer.Argument(help="The export file.")]
_COLUMNS = ["version", "at", "id", "label", "weight", "source", "predicted", "corrected", "metadata"]


class Format(StrEnum):
    jsonl = "jsonl"
    csv = "csv"


@command(app)
def review(
    client: "Client",
    name: Name,
    count: Annotated[int, typer.Option(help="At most this many, up to 200.")] = 10,
    random: Annotated[float, typer.Option(help="The share to draw at random.")] = 0.1,
    lease_seconds: Annotated[float, typer.Option(help="How long no one else gets these items.")] = 300,
) -> Any:
    """Take the pending predictions that are most worth a label."""
    from afterlabel import Model

    return Model(client, name).review(count, random=random, lease_seconds=lease_seconds)


@command(app, "look-up")
def look_up(
    client: "Client", name: Name, id: Annotated[str, typer.Argument(help="The prediction's id.")]
) -> Any:
    """Show the answer, metadata and label of an id."""
    return client.model(name).look_up(id)


@command(app)
def events(client: "Client", name: Name) -> Any:
    """List what changed a model, when and by which key."""
    return client.model(name).events()


@command(app, json=False)
def history(
    client: "Client",
    name: Name,
    format: Annotated[
        Format, typer.Option(help="JSON Lines, or CSV that is safe in a spreadsheet.")
    ] = Format.jsonl,
    after: Annotated[int, typer.Option(help="Only later versions; if negative, from the newest back.")] = 0,
    source: Annotated[str | None, typer.Option(help="Only this source's labels.")] = None,
    features: Annotated[bool, typer.Option(help="Include the features.")] = True,
) -> None:
    """Write the kept labels, as they stand now, to standard output."""
    with TemporaryDirectory() as folder:
        # Through a file, so that a retry repeats no row.
        path = Path(folder, "history.jsonl")
        client.model(name).save_history(path, after=after, source=source, features=features)
        with path.open("rb") as lines:
            if format is Format.csv:
                _write_csv(map(json.loads, lines), _COLUMNS + ["features"] * features)
            else:
                for line in lines:
                    sys.stdout.write(line.decode() if line.isascii() else json.dumps(json.loads(line)) + "\n")


def _write_csv(rows: Iterable[dict[str, Any]], columns: list[str]) -> None:
    # Quoted throughout, since a spreadsheet that splits at semicolons would find a formula inside bare text.
    writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    writer.writerows([csv_cell(row[column]) for column in columns] for row in rows)


@command(app)
def export(client: "Client", name: Name, file: File, yes: Yes = False) -> Any:
    """Write a model, its history and its pending predictions to one file."""
    model = client.model(name)
    if file.is_file():
        confirm(f"This replaces {file}, which has {file.stat().st_size:,} bytes.", yes)
    return {"file": str(file), "bytes": model.export(file)}


@command(app, "import", fields="name learner.type classes version")
def import_model(client: "Client", name: Name, file: File, wait: Wait = True) -> Any:
    """Make a model from an export file."""
    return client.import_model(name, file, wait=wait).info()
