"""A bag of visual words over dense SIFT."""

import cv2
import numpy as np

from afterlabel_server.features.images.picture import Picture, Plane
from afterlabel_server.features.images.pyramid import pyramid
from afterlabel_server.features.images.spec import Words

SIFT_DIM = 128


def words(picture: Picture, params: Words, centres: Plane) -> Plane:
    patches = dense_sift(picture, params)
    # Both sides hold bytes, so float32 is exact and no BLAS can change which word is nearest.
    closeness = patches.reshape(-1, SIFT_DIM) @ centres.T - np.square(centres).sum(axis=1) / 2
    return pyramid(params, params.words, closeness.argmax(axis=1).reshape(1, *patches.shape[:2]))


def dense_sift(picture: Picture, params: Words) -> Plane:
    """RootSIFT (Arandjelović and Zisserman, 2012) at each row and column of a grid, scaled to bytes."""
    width, height = picture.within(params.size)
    xs, ys = _grid(width, params), _grid(height, params)
    # OpenCV's patch is six times a keypoint's size.
    points = [cv2.KeyPoint(x, y, params.patch / 6, 0) for y in ys for x in xs]
    _, found = cv2.SIFT.create(sigma=0.8).compute(picture.grey((width, height)), points)
    counts = np.reshape(found, (len(ys), len(xs), SIFT_DIM))
    shares = counts / np.maximum(counts.sum(axis=2, keepdims=True), 1)
    rooted: Plane = np.minimum(np.rint(512 * np.sqrt(shares)), 255)
    return rooted


def _grid(length: int, params: Words) -> range:
    room = length - params.patch
    if room < 0:
        return range(length // 2, length // 2 + 1)
    first = params.patch // 2 + room % params.step // 2
    return range(first, first + room + 1, params.step)
