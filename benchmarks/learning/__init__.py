"""How many labels `auto` needs beside Vowpal Wabbit and River, and whether the standard classifiers hold up.

Everything runs in this process with its defaults. Accuracy is progressive unless it is called test accuracy:
each example is answered before its label is learned, and no answer counts as a mistake.
"""

from collections.abc import Iterator

from benchmarks.data import Data
from benchmarks.learning import fashion, hard_streams, speed, tables
from benchmarks.report import Figure, progress

PARTS = (
    fashion.run,
    tables.against_peers,
    hard_streams.sorted_classes,
    hard_streams.permuted_labels,
    hard_streams.rare_positives,
    speed.against_river,
    tables.published,
    tables.further,
)


def run(data: Data, quick: bool) -> Iterator[Figure]:
    for part in PARTS:
        progress(part.__doc__.splitlines()[0])
        yield from part(data, 200 if quick else None)
