"""Histograms of gradient directions: HOG (Dalal and Triggs, 2005), and the plain one for pyramids."""

import cv2
import numpy as np

from afterlabel_server.features.images.picture import Picture, Plane, unit
from afterlabel_server.features.images.pyramid import count_in_grid, pyramid
from afterlabel_server.features.images.spec import Edges, Hog


def edges(picture: Picture, params: Edges) -> Plane:
    return pyramid(params, params.bins, *_votes(picture.grey(params.size), params.bins))


def hog(picture: Picture, params: Hog) -> Plane:
    """OpenCV 5 has no HOG in its main package."""
    columns, rows = (side // params.cell for side in params.size)
    cells = count_in_grid(rows, columns, params.bins, *_votes(picture.grey(params.size), params.bins))
    blocks = np.concatenate([cells[:-1, :-1], cells[:-1, 1:], cells[1:, :-1], cells[1:, 1:]], axis=2)
    noise = params.cell**2  # one grey level a pixel, which should not be blown up to an edge
    clipped = np.minimum(blocks / (_lengths(blocks) + noise), 0.2)
    return unit(clipped / (_lengths(clipped) + 0.1))


def slopes(grey: Plane) -> tuple[Plane, Plane]:
    return cv2.Sobel(grey, cv2.CV_32F, 1, 0, ksize=1), cv2.Sobel(grey, cv2.CV_32F, 0, 1, ksize=1)


def _lengths(blocks: Plane) -> Plane:
    lengths: Plane = np.linalg.norm(blocks, axis=2, keepdims=True)
    return lengths


def _votes(grey: Plane, bins: int) -> tuple[Plane, Plane]:
    """Each pixel shares its gradient's strength between the two nearest directions."""
    strength, angle = cv2.cartToPolar(*slopes(grey))
    position = angle * np.float32(bins / np.pi)
    lower = position.astype(np.int32)
    upper_share = strength * (position - np.floor(position))
    return np.stack([lower, lower + 1]) % bins, np.stack([strength - upper_share, upper_share])
