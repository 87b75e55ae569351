"""`afterlabel challengers`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from afterlabel_server.cli.shared import Learner, Name, Spec, Wait, Yes, command, confirm, spec_of

if TYPE_CHECKING:
    from afterlabel import Client

app = typer.Typer(help="Try another learner beside the one that answers.", no_args_is_help=True)
Title = Annotated[str, typer.Argument(metavar="CHALLENGER", help="The challenger's name.")]


@command(app)
def add(
    client: "Client", name: Name, title: Title, learner: Learner = None, spec: Spec = "{}", wait: Wait = True
) -> Any:
    """Have a learner learn the kept history, and then every new label."""
    return client.model(name).add_challenger(title, wait=wait, **spec_of(spec, learner))


@command(
    app,
    "list",
    fields="""name recipe.learner.type status overall.champion_accuracy overall.challenger_accuracy
    overall.p_value overall.verdict recent.verdict failure""",
)
def list_challengers(client: "Client", name: Name) -> Any:
    """Compare each challenger with the champion."""
    return client.model(name).challengers()


@command(app)
def promote(client: "Client", name: Name, title: Title, wait: Wait = True) -> Any:
    """Let a challenger answer. The champion takes its place, so a second call swaps them back."""
    return client.model(name).promote(title, wait=wait)


@command(app)
def remove(client: "Client", name: Name, title: Title, yes: Yes = False, wait: Wait = True) -> Any:
    """Drop a challenger with what it has learned."""
    model = client.model(name)
    for each in model.challengers():
        if each.name == title:
            learner, labels = each.recipe["learner"]["type"], each.overall.labelled
            confirm(f"This drops {title!r}, a {learner} that was compared on {labels:,} labels.", yes)
    return model.remove_challenger(title, wait=wait)
