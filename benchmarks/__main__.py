"""Run benchmarks and print each figure beside its target. The exit status is 1 if a target is missed."""

import argparse
import os
import platform
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from threadpoolctl import threadpool_limits

from afterlabel_server.learners import LEARNERS
from benchmarks import (
    accuracy,
    bounded,
    bulk,
    clients,
    dashboard,
    detectors,
    drift,
    failover,
    faults,
    files,
    grid,
    images,
    isolation,
    learning,
    repair,
    rivals,
    sizing,
    stages,
    throughput,
)
from benchmarks.data import Data, MissingData
from benchmarks.learning import speed
from benchmarks.report import Figure, progress, show

# A benchmark takes the data and `quick`, and yields its figures.
BENCHMARKS: dict[str, Callable[[Data, bool], Iterator[Figure]]] = {
    "throughput": throughput.run,
    "bulk": bulk.run,
    "stages": stages.run,
    "rivals": rivals.run,
    "clients": clients.run,
    "grid": grid.run,
    "accuracy": accuracy.run,
    "learning": learning.run,
    "learners": speed.every_learner,
    "images": images.run,
    "detectors": detectors.run,
    "files": files.run,
    "steady": bounded.steady,
    "many-models": bounded.many_models,
    "pending": bounded.pending,
    "isolation": isolation.run,
    "sizing": sizing.run,
    "repair": repair.run,
    "drift": partial(drift.run, seeds=3),
    "dashboard": dashboard.run,
    "faults": faults.run,
    "failover": failover.run,
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)} (default: all)")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="holds the data sets or their archives")
    parser.add_argument(
        "--fashion-mnist",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        metavar="FOLDER",
        help="holds the four *-ubyte.gz files (default: %(default)s)",
    )
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="where `learning` draws its curves")
    parser.add_argument(
        "--learners",
        nargs="+",
        choices=LEARNERS,
        default=list(LEARNERS),
        metavar="LEARNER",
        help="those that `learners`, `rivals`, `grid` and `steady` take (default: all)",
    )
    parser.add_argument("--quick", action="store_true", help="use tiny sizes and judge no target")
    parsed = parser.parse_args()
    if unknown := set(parsed.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is called {min(unknown)!r}; choose from {', '.join(BENCHMARKS)}")
    return parsed


def main() -> int:
    options = arguments()
    threadpool_limits(1)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for every server that is started, ours or a peer
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    missed = False
    with TemporaryDirectory() as scratch:
        # An installed program starts from bytecode. Without any, a start-up would time Python's compiler.
        if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
            os.environ.setdefault("PYTHONPYCACHEPREFIX", str(Path(scratch, "bytecode")))
        data = Data(
            options.data, options.fashion_mnist, Path(scratch), options.plots, tuple(options.learners)
        )
        for name in options.names or BENCHMARKS:
            start = time.monotonic()
            try:
                figures = list(BENCHMARKS[name](data, options.quick))
            except MissingData as error:
                raise SystemExit(f"{name}: {error}") from None
            show(name, figures, judge=not options.quick)
            progress(f"{name} took {time.monotonic() - start:.0f} s")
            missed |= any(figure.missed for figure in figures)
    return int(missed and not options.quick)


if __name__ == "__main__":
    raise SystemExit(main())
