"""Pictures made for tests, and short ways to extract from them."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from afterlabel_server.features.images.extract import extract
from afterlabel_server.features.images.spec import ImageSpec


def scene(seed=0, size=(240, 160)):
    """Soft coloured shapes, with no symmetry."""
    random = np.random.default_rng(seed)
    image = Image.new("RGB", size, "gray")
    for _ in range(40):
        centre, radius = random.random(2) * size, random.uniform(0.03, 0.2) * min(size)
        color = tuple(random.integers(0, 256, 3).tolist())
        shape = (*centre.tolist(), radius), int(random.integers(3, 8)), int(random.integers(360))
        ImageDraw.Draw(image).regular_polygon(*shape, fill=color)
    return image.filter(ImageFilter.GaussianBlur(1))


def stripes(degrees, size=64, wavelength=8):
    """At 0 degrees, brightness changes from left to right."""
    y, x = np.mgrid[:size, :size]
    along = x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))
    return Image.fromarray((128 + 100 * np.sin(2 * np.pi * along / wavelength)).astype(np.uint8))


def saved(image, format="PNG", **options):
    out = BytesIO()
    image.save(out, format, **options)
    return out.getvalue()


def spec_of(descriptors=None):
    return ImageSpec() if descriptors is None else ImageSpec(descriptors=descriptors)


def outcome(image, descriptors=None, vocabulary=None):
    data = image if isinstance(image, bytes) else saved(image)
    return extract([data], spec_of(descriptors), vocabulary, True)[0]


def vector(image, descriptors=None, vocabulary=None):
    return outcome(image, descriptors, vocabulary).vector


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)
