"""The service with a guarantee taken out, for the checker to catch: python -m tests.faults.flawed FLAW serve"""

import sys

from afterlabel_server.cli import app
from afterlabel_server.engine import slots
from afterlabel_server.engine.predict import Predict


def no_deduplication():
    """Labelled ids and used idempotency keys look unused."""
    read = slots.read
    slots.read = lambda *given: record if isinstance(record := read(*given), slots.Pending) else None


def no_catching_up():
    """A prediction counts even if the copy that made it was behind."""
    plan = Predict.plan

    def lax(self, model):
        change = plan(self, model)
        change.strict = False
        return change

    Predict.plan = lax


if __name__ == "__main__":
    {flaw.__name__: flaw for flaw in (no_deduplication, no_catching_up)}[sys.argv.pop(1)]()
    app()
