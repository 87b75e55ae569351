"""A decoded image, and the views of it that descriptors take."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

THUMBNAIL_SIDE = 96

Plane = NDArray[Any]


class Picture:
    """Upright and opaque, in mode L or RGB. A grey picture gives the same views in either."""

    def __init__(self, image: Image.Image) -> None:
        self.image = image
        self._grey = image.convert("L")

    def grey(self, size: Sequence[int]) -> Plane:
        return np.asarray(_stretch(self._grey, size))

    def rgb(self, size: Sequence[int]) -> Plane:
        return np.asarray(_stretch(self.image, size).convert("RGB"))

    def within(self, side: int) -> tuple[int, int]:
        """Its size in proportion, with no side over this."""
        width, height = self.image.size
        scale = min(1, side / max(width, height))
        return max(1, round(width * scale)), max(1, round(height * scale))

    def thumbnail(self) -> bytes:
        small = _stretch(self.image, self.within(THUMBNAIL_SIDE))
        small.info = {}  # a JPEG's comment would be copied
        out = BytesIO()
        small.save(out, "JPEG", quality=70, optimize=True)
        return out.getvalue()


def _stretch(image: Image.Image, size: Sequence[int]) -> Image.Image:
    return image.resize((size[0], size[1]), Image.Resampling.BILINEAR)


def unit(values: Plane) -> Plane:
    """Flat and of length 1, so that concatenated descriptors count alike."""
    flat = values.ravel().astype(np.float64)
    scaled: Plane = flat / max(np.sqrt(np.square(flat).sum()), 1e-6)
    return scaled
