"""Colour histograms."""

import cv2
import numpy as np

from afterlabel_server.features.images.picture import Picture, Plane
from afterlabel_server.features.images.pyramid import pyramid
from afterlabel_server.features.images.spec import Color

_CONVERSIONS = {"hsv": cv2.COLOR_RGB2HSV_FULL, "lab": cv2.COLOR_RGB2Lab}


def color(picture: Picture, params: Color) -> Plane:
    pixels, bins = picture.rgb(params.size), params.bins
    if params.space != "rgb":
        pixels = cv2.cvtColor(pixels, _CONVERSIONS[params.space])
    first, second, third = np.moveaxis(pixels, 2, 0).astype(np.intp) * bins // 256
    if params.joint:
        return pyramid(params, bins**3, ((first * bins + second) * bins + third)[None])
    return pyramid(params, 3 * bins, np.stack([first, second + bins, third + 2 * bins]))
