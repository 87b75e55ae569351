"""The interval for an accuracy. The server uses it too, so that batches joined here agree with it."""

_Z = 1.959964


def wilson(hits: int, count: int) -> tuple[float, float] | None:
    """Wilson's 95% interval."""
    if not count:
        return None
    centre, half = hits + _Z**2 / 2, _Z * (hits * (count - hits) / count + _Z**2 / 4) ** 0.5
    return max((centre - half) / (count + _Z**2), 0.0), min((centre + half) / (count + _Z**2), 1.0)
