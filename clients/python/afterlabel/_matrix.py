"""Dense rows as one piece of a request. Pixels, flags and small counts travel as a byte each, with no loss."""

from typing import Any

import numpy as np
import pybase64
from msgspec import Raw
from numpy.typing import NDArray

_PIECE = 1 << 16  # values that stay in the processor's cache
_FEWEST = 4096  # values for which a palette pays
_UNUSED = np.float32(np.nan).view("<u4")


def is_matrix(values: Any) -> bool:
    return (
        isinstance(values, np.ndarray)
        and values.ndim == 2
        and values.dtype.kind in "biuf"
        and values.size > 0
    )


def encode(rows: NDArray[Any]) -> dict[str, Any] | None:
    """None if a value is not finite as float32."""
    with np.errstate(all="ignore"):
        values = np.ascontiguousarray(rows, "<f4").ravel()
        low, high = values.min(), values.max()
        if not np.isfinite([low, high]).all():
            return None
        coded = _coded(values, low, high) if len(values) >= _FEWEST else None
    data, more = (coded[0], {"palette": coded[1]}) if coded else (values, {})
    return {"dim": rows.shape[1], "values": Raw(b'"%b"' % pybase64.b64encode(data.data)), **more}


def _coded(values: NDArray[Any], low: Any, high: Any) -> tuple[NDArray[Any], list[float]] | None:
    """Cuts the range into 256 steps, which works if no two values share a step."""
    codes, palette = np.empty(len(values), np.uint8), np.full(256, _UNUSED)
    scale = 255 / ((high - low) or np.float32(1))
    for start in range(0, len(values), _PIECE):
        piece, own = values[start : start + _PIECE], codes[start : start + _PIECE]
        steps = piece * scale
        steps += np.float32(0.5) - low * scale
        own[:] = steps
        bits = piece.view("<u4")  # as numbers, 0 and -0 would pass for one
        if (palette.take(own, mode="wrap") != bits).any():
            new = palette.take(own) == _UNUSED
            palette[own[new]] = bits[new]
            if (palette.take(own) != bits).any():
                return None
    return codes, np.nan_to_num(palette.view("<f4")).tolist()
