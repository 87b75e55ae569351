"""Reads an image file, so that the same picture comes out however it was saved."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from threading import Condition, Lock

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from afterlabel_server import limits
from afterlabel_server.features.images.picture import Picture
from afterlabel_server.problems import Problem

# Pillow knows many more, some of which run other programs or are little tested.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP", "PPM")
LONGEST_SIDE = 65_535  # resizing a long thin image needs far more memory than its pixels do
JPEG_SCANS = 1000  # each is a pass over all pixels, and can be written in a dozen bytes

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

if Image.MAX_IMAGE_PIXELS:  # or Pillow would warn of images within our limit
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, limits.IMAGE_PIXELS)


class PixelBudget:
    """Makes threads wait, so that together they hold no more than so many pixels."""

    def __init__(self, pixels: int) -> None:
        self._free = pixels
        self._changed = Condition()
        self._queue = Lock()  # so that small images cannot overtake a large one for ever

    @contextmanager
    def hold(self, pixels: int) -> Iterator[None]:
        with self._queue, self._changed:
            self._changed.wait_for(lambda: self._free >= pixels)
            self._free -= pixels
        try:
            yield
        finally:
            with self._changed:
                self._free += pixels
                self._changed.notify()


_budget = PixelBudget(limits.IMAGE_PIXELS)


def decode(data: bytes, side: int) -> Picture:
    """The first frame. A large image is shrunk, but stays above `side` in both directions."""
    if len(data) > limits.IMAGE_BYTES:
        raise _too_large(f"has {len(data):,} bytes, over the limit of {limits.IMAGE_BYTES // limits.MIB} MiB")
    try:
        image = Image.open(BytesIO(data), formats=FORMATS)
        _check_cost(image, data)
        with _budget.hold(image.width * image.height):
            try:
                return Picture(_read(image, side))
            finally:
                image.close()
    except (Problem, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_large(f"is over the limit of {limits.IMAGE_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        detail = f"image is not a readable file of one of these formats: {', '.join(FORMATS)}"
        raise Problem("invalid_image", detail) from None
    except Exception as error:  # on damaged files, decoders raise nearly every type
        raise Problem("invalid_image", f"image is truncated or damaged ({str(error)[:200]})") from None


def _too_large(cause: str) -> Problem:
    return Problem("too_large", f"image {cause}; send a smaller copy")


def _check_cost(image: Image.Image, data: bytes) -> None:
    width, height = image.size
    if width * height > limits.IMAGE_PIXELS or max(width, height) > LONGEST_SIDE:
        limit = f"{limits.IMAGE_PIXELS:,} pixels or {LONGEST_SIDE:,} a side"
        raise _too_large(f"has {width:,} × {height:,} pixels, over the limit of {limit}")
    if image.info.get("progressive") and data.count(b"\xff\xda") > JPEG_SCANS:
        raise _too_large(f"is a progressive JPEG of over {JPEG_SCANS:,} scans")


def _read(image: Image.Image, side: int) -> Image.Image:
    least = 2 * side  # with less, the way that it was shrunk would show in the features
    image.draft(None, (least, least))  # a JPEG is decoded at down to an eighth of its size
    image.load()
    profile, turn = image.info.get("icc_profile"), _turn(image)
    image = _opaque(_eight_bits(image))
    if turn is not None:
        image = image.transpose(turn)
    if (scale := least / min(image.size)) <= 0.5:
        size = round(image.width * scale), round(image.height * scale)
        image = image.resize(size, Image.Resampling.BOX, reducing_gap=3)
    return _srgb(image, profile)


def _turn(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):  # viewers show a picture whose EXIF is damaged
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep grey at 255."""
    if image.mode[0] not in "IF":
        return image
    values = np.array(image, dtype=np.float32)
    np.nan_to_num(values, copy=False, posinf=0, neginf=0)
    white = 65535.0
    if image.mode in ("I", "F") and image.format == "TIFF":  # these state no range
        peak = float(values.max())
        white = next((usual for usual in (1, 255, 65535) if peak <= usual), peak)
    if "transparency" in image.info:
        values[values == image.info["transparency"]] = white
    values.clip(0, white, out=values)
    values *= 255 / white
    return Image.fromarray(values.round(out=values).astype(np.uint8))


def _opaque(image: Image.Image) -> Image.Image:
    """In mode L, RGB or CMYK, on white."""
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        page = Image.new("RGB", image.size, "white")
        page.paste(layer, mask=layer)
        return page
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def _srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """A copy that outlives the file."""
    if profile and image.mode != "L":
        with suppress(OSError, TypeError, ValueError, ImageCms.PyCMSError):  # viewers ignore a bad profile
            source = ImageCms.ImageCmsProfile(BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(source):
                target = ImageCms.createProfile("sRGB")
                return ImageCms.ImageCmsTransform(
                    source, ImageCms.ImageCmsProfile(target), image.mode, "RGB"
                ).apply(image)
    return image.convert("L" if image.mode == "L" else "RGB")
