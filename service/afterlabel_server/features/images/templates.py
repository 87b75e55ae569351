"""Tiny copies of the image, with brightness and contrast taken out."""

import cv2
import numpy as np

from afterlabel_server.features.images.gradients import slopes
from afterlabel_server.features.images.picture import Picture, Plane, unit
from afterlabel_server.features.images.spec import Template


def intensity(picture: Picture, params: Template) -> Plane:
    grey = picture.grey(params.size)
    return unit(grey - grey.mean())


def gradient(picture: Picture, params: Template) -> Plane:
    # Edges are found at up to four times the size, because shrinking first would erase the thin ones.
    size = [min(max(own, side), 4 * side) for own, side in zip(picture.image.size, params.size, strict=True)]
    strength = np.hypot(*slopes(picture.grey(size)))
    return unit(cv2.resize(strength, params.size, interpolation=cv2.INTER_AREA))
