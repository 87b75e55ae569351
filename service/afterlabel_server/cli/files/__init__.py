"""Commands that read files: a reader for each format, and what learns and scores their blocks."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from afterlabel_server.cli.files.table import BadFile, Options
from afterlabel_server.cli.output import plain
from afterlabel_server.cli.shared import Learner, Name, Spec, command, spec_of

if TYPE_CHECKING:
    from afterlabel import Client

app = typer.Typer()
File = Annotated[
    Path, typer.Argument(metavar="PATH", help="A table, an array, an image or a folder of images.")
]

_READING: dict[str, tuple[Any, str]] = {
    "label": (
        str | None,
        "The label's column: a name, a position, first or last. For images, their one class.",
    ),
    "id": (str | None, "The id's column."),
    "features": (str | None, "The column, or the array of an .npz, that holds whole vectors."),
    "ignore": (list[str] | None, "Leave this column out; repeat it."),
    "labels": (str | None, "An .npy file with the labels of another."),
    "format": (str | None, "csv, jsonl, parquet, npy, npz, libsvm or images, if it is not detected."),
    "delimiter": (str | None, "What parts the cells, if it is not detected."),
    "decimal": (str | None, "The decimal mark, if it is not detected."),
    "header": (bool | None, "Whether the first row holds names, if that is not detected."),
    "encoding": (str | None, "The text's encoding, if it is not UTF-8."),
    "zero_based": (bool | None, "Whether LIBSVM indices start at 0 rather than 1."),
}


def _reading(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn the parameter `options` into an option for each field, and a bad file into a message."""

    def run(client: "Client", path: Path, **arguments: Any) -> Any:
        given = {name: value for name in _READING if (value := arguments.pop(name, None)) is not None}
        try:
            return function(
                client, path=path, **arguments, **({"options": Options(**given)} if reads else {})
            )
        except BadFile as error:
            sys.exit(plain(f"Error: {path}: {error}"))

    parameters = dict(inspect.signature(function).parameters)
    reads = parameters.pop("options", None) is not None
    for name, (kind, help) in _READING.items() if reads else ():
        option = Annotated[kind, typer.Option(help=help, rich_help_panel="Reading", show_default=False)]  # type: ignore[valid-type]
        parameters[name] = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option
        )
    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__name__, run.__doc__ = function.__name__, function.__doc__
    return run


@command(app, fields="model rows learned duplicates corrected unreadable accuracy classes version seconds")
@_reading
def learn(
    client: "Client",
    name: Name,
    path: File,
    options: Options,
    learner: Learner = None,
    spec: Spec = "{}",
    epochs: Annotated[int, typer.Option(min=1, help="Learn each example this many times in all.")] = 1,
    shuffle: Annotated[bool, typer.Option(help="Learn in an order drawn from the model's seed.")] = True,
    source: Annotated[str | None, typer.Option(help="Who or what gave the labels, for `retract`.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Correct ids that have another label.")] = False,
) -> Any:
    """Learn a file or a folder of images, making the model if it is missing. Run it again to resume."""
    from afterlabel_server.cli.files import learning

    plan = learning.Plan(spec_of(spec, learner), epochs, shuffle, source, replace)
    return learning.learn(client, name, path, options, plan)


@command(app, json=False)
@_reading
def predict(
    client: "Client",
    name: Name,
    path: File,
    options: Options,
    remember: Annotated[bool, typer.Option("--remember", help="Keep the predictions for feedback.")] = False,
    lines: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Print id,label,confidence for each example, as CSV."""
    from dataclasses import replace

    from afterlabel import Model
    from afterlabel_server.cli.files import scoring

    scoring.predict(Model(client, name), path, replace(options, labelled=False), remember, lines)


@command(
    app,
    fields="labelled unreadable mistakes accuracy accuracy_interval balanced_accuracy baseline_accuracy per_class",
)
@_reading
def evaluate(client: "Client", name: Name, path: File, options: Options) -> Any:
    """Score a model on labelled examples, without learning them."""
    from afterlabel import Model
    from afterlabel_server.cli.files import scoring

    return scoring.evaluate(Model(client, name), path, options)


@command(app, name="vocabulary")
@_reading
def build_vocabulary(
    client: "Client", name: Name, path: Annotated[Path, typer.Argument(metavar="FOLDER", help="Of images.")]
) -> Any:
    """Cluster a model's visual words from a sample of a folder. The images need no labels."""
    from afterlabel_server.cli.files import vocabulary

    return vocabulary.from_folder(client.model(name), path)
