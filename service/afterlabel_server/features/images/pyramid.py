"""The spatial pyramid of Lazebnik, Schmid and Ponce (2006), over any histogram."""

import numpy as np

from afterlabel_server.features.images.picture import Plane
from afterlabel_server.features.images.spec import Histogram


def pyramid(params: Histogram, bins: int, index: Plane, votes: Plane | None = None) -> Plane:
    """`index[k, y, x]` is the bin of the k-th vote at that place. The result sums to 1, before any root."""
    side = 1 << params.levels - 1
    finest = count_in_grid(side, side, bins, index, votes)
    parts = []
    for level in range(params.levels):
        across = 1 << level
        cells = finest.reshape(across, side // across, across, side // across, bins).sum(axis=(1, 3))
        parts.append(cells.ravel() * 2.0 ** max(level, 1))  # a match in a finer cell is worth more
    joined = np.concatenate(parts)
    joined /= max(joined.sum(), 1e-6)
    return np.sqrt(joined) if params.root else joined


def count_in_grid(rows: int, columns: int, bins: int, index: Plane, votes: Plane | None) -> Plane:
    """A histogram for each cell of an even grid."""
    _, height, width = index.shape
    cell = (np.arange(height) * rows // height)[:, None] * columns + np.arange(width) * columns // width
    weights = None if votes is None else votes.ravel()
    counts = np.bincount((cell * bins + index).ravel(), weights, minlength=rows * columns * bins)
    return counts.reshape(rows, columns, bins)
