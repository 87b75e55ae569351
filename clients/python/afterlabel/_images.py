"""Turn callers' images into what travels: base64 of an image file. A URL is never fetched."""

import io
import os
import stat
import sys
from typing import Any

import numpy as np
import pybase64

from ._inputs import as_array
from ._wire import invalid
from .errors import InvalidRequest

MAX_BYTES = 32 << 20
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")


def surely(value: Any) -> bool:
    if isinstance(value, str):
        return os.path.isfile(value)
    return isinstance(value, os.PathLike | bytes | bytearray) or _from_pillow(value)


def perhaps(value: Any) -> bool:
    """Whether it is an image for a model that takes them, and a mistake for any other."""
    shape: tuple[int, ...] = getattr(value, "shape", ())
    grid = len(shape) == 3 or (len(shape) == 2 and shape[0] > 1)
    return isinstance(value, str) or (grid and not hasattr(value, "tocsr"))


def image(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        data = _read(os.fsdecode(value))
    elif isinstance(value, bytes | bytearray):
        data = bytes(value)
    else:
        data = _save(value if _from_pillow(value) else _picture(value))
    if len(data) > MAX_BYTES:
        raise _bad(f"it is larger than {MAX_BYTES >> 20} MiB; scale it down")
    return pybase64.b64encode_as_string(data)


def _from_pillow(value: Any) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(value, pillow.Image)


def _read(path: str) -> bytes:
    try:
        # Opening a pipe would wait for a writer.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ValueError("it is a folder, a pipe or a device")
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as cause:
        if "://" in path[:20]:
            raise _bad("a URL is never fetched; download it and pass the bytes") from None
        raise _bad(f"cannot read the file {path!r:.200}: {getattr(cause, 'strerror', cause)}") from None


def _save(picture: Any) -> bytes:
    """Without loss, and upright, so that it gives the vector that its file would."""
    from PIL import ImageOps

    file = io.BytesIO()
    try:
        upright = ImageOps.exif_transpose(picture)
        if upright.mode in _PNG_MODES:
            upright.save(file, "PNG", compress_level=1)
        else:
            upright = upright.convert("RGB") if upright.mode in ("HSV", "YCbCr", "RGBX") else upright
            upright.save(file, "TIFF", compression="tiff_adobe_deflate")
    except (OSError, ValueError) as cause:
        raise _bad(f"Pillow cannot read or save it ({cause})") from None
    return file.getvalue()


def _picture(value: Any) -> Any:
    pixels = as_array(value)
    if pixels.ndim == 3 and pixels.shape[2] > 4 >= pixels.shape[0]:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if not (shaped and pixels.size and pixels.dtype.kind in "biuf"):
        raise _bad(
            "give a path, bytes, a Pillow image, or an array of height × width with up to 4 channels, "
            f"not {type(value).__name__} of shape {pixels.shape}"
        )
    white = 1 if pixels.dtype.kind in "bf" else 65535 if pixels.dtype == np.uint16 else 255
    if not 0 <= pixels.min() <= pixels.max() <= white:
        raise _bad(
            f"pixels of type {pixels.dtype} run from 0 to {white}, not from {pixels.min()} to {pixels.max()}; "
            "scale them, or convert them to uint8"
        )
    try:
        from PIL import Image
    except ModuleNotFoundError:
        raise _bad("an array is sent through Pillow: pip install pillow") from None
    scaled = pixels if white == 255 else np.rint(pixels * (255 / white))
    return Image.fromarray(scaled.astype(np.uint8))


def _bad(detail: str) -> InvalidRequest:
    return invalid(f"image: {detail}", "invalid_image")
