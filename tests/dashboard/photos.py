"""Generated photos of two things."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw


def photo(kind, seed):
    """An orange "ball" or a blue "box", somewhere on a noisy ground."""
    rng = np.random.default_rng([seed, kind == "ball"])
    image = Image.fromarray(rng.integers(190, 230, (120, 160, 3), np.uint8))
    left, top, size = rng.integers([20, 10, 55], [60, 35, 80]).tolist()
    draw, out = ImageDraw.Draw(image), BytesIO()
    shape, colour = (draw.ellipse, "darkorange") if kind == "ball" else (draw.rectangle, "steelblue")
    shape([left, top, left + size, top + size], colour)
    image.save(out, "PNG")
    return out.getvalue()


def upload(kind, seed):
    return {"name": f"{kind}-{seed}.png", "mimeType": "image/png", "buffer": photo(kind, seed)}
