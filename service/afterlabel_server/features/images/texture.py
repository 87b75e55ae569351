"""Texture as the energy in a bank of Gabor filters."""

from functools import cache

import cv2
import numpy as np

from afterlabel_server.features.images.picture import Picture, Plane
from afterlabel_server.features.images.pyramid import pyramid
from afterlabel_server.features.images.spec import Texture


def texture(picture: Picture, params: Texture) -> Plane:
    grey: Plane = picture.grey(params.size).astype(np.float32)
    energies = []
    for _ in range(params.scales):  # halving the image is cheaper than doubling the filters
        for even, odd in _bank(params.orientations):
            energy = np.sqrt(cv2.filter2D(grey, -1, even) ** 2 + cv2.filter2D(grey, -1, odd) ** 2)
            energies.append(cv2.resize(energy, params.size))
        grey = cv2.pyrDown(grey)
    votes = np.stack(energies) + 0.01  # or rounding errors would be the texture of a blank image
    index = np.broadcast_to(np.arange(len(votes))[:, None, None], votes.shape)
    return pyramid(params, len(votes), index, votes)


@cache
def _bank(orientations: int) -> list[list[Plane]]:
    def kernel(angle: float, phase: float) -> Plane:
        wave = cv2.getGaborKernel((7, 7), sigma=1.7, theta=angle, lambd=4, gamma=1, psi=phase)
        wave = wave - wave.mean()  # blind to brightness
        return np.asarray(wave / np.abs(wave).sum(), np.float32)

    return [
        [kernel(np.pi * n / orientations, phase) for phase in (0, np.pi / 2)] for n in range(orientations)
    ]
