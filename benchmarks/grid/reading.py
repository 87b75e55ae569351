"""Loading a cold model, and reading metrics."""

from collections.abc import Iterator
from functools import partial
from statistics import median

from afterlabel import Client, Model
from benchmarks import service
from benchmarks.grid.cell import Cell, teach
from benchmarks.grid.growth import TENFOLD
from benchmarks.report import Figure, progress
from benchmarks.turns import in_turn, ratio, timed
from tests.servers import Server

CELLS = {
    "perceptron, 100 classes": Cell(classes=100),
    "perceptron, 1,000 classes": Cell(classes=1000),
    "auto, 10 classes": Cell("auto"),
}


def run(quick: bool) -> Iterator[Figure]:
    labels = 100 if quick else 3000
    for kind, store in service.STORES.items():
        progress(f"grid: cold models and metrics on {kind}")
        with store() as location, Server(location) as server:
            with Client(server.url) as client:
                models = {name: cell.create(client, name) for name, cell in CELLS.items()}
                for name, model in models.items():
                    teach(model, CELLS[name].examples(labels))
                metrics = in_turn({name: partial(timed, each.metrics) for name, each in models.items()}, 5)
            cold = [_first_answers(server) for _ in range(1 if quick else 2)]
        loads = {name: [turn[name] for turn in cold] for name in CELLS}
        for what, seconds in {"First answer after a kill": loads, "Metrics": metrics}.items():
            for name, each in seconds.items():
                yield Figure(
                    f"{what}, ms: {name}, {kind}", median(each) * 1000, ",.1f", note=f"{labels:,} labels"
                )
            few, many, _ = seconds.values()
            yield ratio(f"{what}: 1,000 / 100 classes, {kind}", many, few, at_most=TENFOLD)


def _first_answers(server: Server) -> dict[str, float]:
    server.restart()
    with Client(server.url) as client:
        return {
            name: timed(partial(Model(client, name).predict, remember=False), cell.examples(1).rows[0])
            for name, cell in CELLS.items()
        }
