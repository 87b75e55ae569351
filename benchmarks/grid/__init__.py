"""A sample of learners × interfaces × stores × dimensions × classes × connections, and how cost grows along them."""

from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks import service
from benchmarks.data import Data
from benchmarks.grid import growth, reading, sample
from benchmarks.report import Figure


def run(data: Data, quick: bool) -> Iterator[Figure]:
    with ExitStack() as stack:
        servers = {kind: stack.enter_context(service.running(kind)) for kind in service.STORES}
        yield from sample.run(servers, data.learners, quick)
        yield from growth.of_interfaces(servers, quick)
    yield from reading.run(quick)
    yield from growth.of_learners(data.learners, quick)
