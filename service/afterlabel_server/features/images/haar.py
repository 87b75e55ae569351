"""The rectangle features of Viola and Jones (2001)."""

from functools import lru_cache

import cv2
import numpy as np
from scipy.sparse import csr_array
from xxhash import xxh64_intdigest

from afterlabel_server.features.images.picture import Picture, Plane
from afterlabel_server.features.images.spec import Haar

# Each sums to zero, and so ignores brightness.
PATTERNS = ([[1, -1]], [[1], [-1]], [[1, -2, 1]], [[1], [-2], [1]], [[1, -1], [-1, 1]])


def haar(picture: Picture, params: Haar) -> Plane:
    grey = picture.grey(params.size)
    sums = cv2.integral(grey, sdepth=cv2.CV_64F).ravel()
    differences: Plane = _corners(params.size[0], params.size[1], params.count) @ sums
    return differences / (max(float(grey.std()), 1) * grey.size)


@lru_cache(16)
def _corners(width: int, height: int, count: int) -> csr_array:
    """A row for each feature, with the weights of its corners in the integral image."""
    # A hash, because a stored model needs the same rectangles under every version of NumPy.
    hashes = np.array([xxh64_intdigest(b"%d" % n) for n in range(count)], "<u8")
    draws = hashes.view("<u2").reshape(count, 4).astype(np.intp)
    entries = []
    for kind, pattern in enumerate(PATTERNS):
        rows = np.arange(kind, count, len(PATTERNS))
        down, across = np.shape(pattern)
        wide, high = 1 + draws[rows, 0] % (width // across), 1 + draws[rows, 1] % (height // down)
        left = draws[rows, 2] % (width - across * wide + 1)
        top = draws[rows, 3] % (height - down * high + 1)
        for (y, x), weight in np.ndenumerate(np.diff(np.diff(np.pad(pattern, 1), axis=0), axis=1)):
            places = (top + y * high) * (width + 1) + left + x * wide
            entries.append(np.stack([np.full(len(rows), weight), rows, places]))
    weights, rows, places = np.concatenate(entries, axis=1)
    return csr_array((weights.astype(np.float64), (rows, places)), (count, (width + 1) * (height + 1)))
