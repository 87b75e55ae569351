"""The command line: one module for each command or group.

A module imports anything heavy inside its commands, so that `--help` stays quick.
"""

import typer

from afterlabel_server.cli import challengers, classes, demo, files, keys, models, past, repair, serve

app = typer.Typer(
    name="afterlabel",
    help="Predict now, and learn when the label arrives.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich would more than double the time that --help takes
)
app.command()(serve.serve)
app.command()(demo.demo)
for module in files, models, repair, past:
    app.registered_commands += module.app.registered_commands
app.add_typer(classes.app, name="classes")
app.add_typer(repair.snapshots, name="snapshots")
app.add_typer(challengers.app, name="challengers")
app.add_typer(keys.app, name="keys")
