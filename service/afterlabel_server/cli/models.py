"""Commands that make, inspect and delete models."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from afterlabel_server.cli.output import note
from afterlabel_server.cli.shared import Learner, Name, Spec, Yes, command, confirm, spec_of

if TYPE_CHECKING:
    from afterlabel import Client

app = typer.Typer()


@command(app, fields="name learner version labelled recent_accuracy pending drift_alerts rebuilding")
def models(
    client: "Client", prefix: Annotated[str, typer.Option(help="Only names that start with this.")] = ""
) -> Any:
    """List the models."""
    return client.models(prefix)


@command(app)
def create(
    client: "Client",
    name: Name,
    learner: Learner = None,
    classes: Annotated[list[str] | None, typer.Option("--class", help="Declare a class; repeat it.")] = None,
    start: Annotated[
        str | None, typer.Option("--from", help="Start from what this model has learned.")
    ] = None,
    spec: Spec = "{}",
) -> Any:
    """Make a model, empty or from another."""
    given = {field: value for field, value in {"classes": classes, "from": start}.items() if value}
    return client.create(name, **spec_of(spec, learner) | given).info()


@command(app)
def show(client: "Client", name: Name) -> Any:
    """Show a model's settings, classes and version."""
    return client.model(name).info()


@command(
    app,
    fields="""version labelled mistakes accuracy accuracy_interval balanced_accuracy baseline_accuracy
    recent.accuracy random_review.labelled random_review.accuracy calibration.error drift.alerts drift.latest.at
    pending rebuilding horizons.history_from_version per_class""",
)
def metrics(client: "Client", name: Name) -> Any:
    """Show how good a model's answers were."""
    return client.model(name).metrics()


@command(app, fields="threshold.label threshold.probability version")
def threshold(
    client: "Client",
    name: Name,
    label: Annotated[str | None, typer.Argument(help="The class to answer,")] = None,
    probability: Annotated[
        float | None, typer.Argument(help="exactly when it is this likely or more.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Answer the best class again.")] = False,
) -> Any:
    """Show, set or clear the threshold of one class."""
    if label is None:
        return client.model(name).clear_threshold() if clear else client.model(name).info()
    if clear or probability is None:
        raise typer.BadParameter("give a label with a probability, or --clear alone")
    return client.model(name).set_threshold(label, probability)


@command(app, json=False)
def delete(client: "Client", name: Name, yes: Yes = False) -> None:
    """Erase a model and all of its data."""
    from afterlabel import Model, Unavailable

    model = Model(client, name)
    try:
        figures = model.metrics()
        held = f"its {figures.labelled:,} labels and {figures.pending:,} pending predictions"
    except Unavailable as error:
        if error.code not in ("model_damaged", "model_incomplete"):
            raise
        held = "whatever it holds, which cannot be read"
    confirm(f"This erases {name!r} for good, with {held}.", yes)
    model.delete()
    note(f"Deleted {name!r}.")
