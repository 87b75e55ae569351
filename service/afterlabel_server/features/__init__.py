"""Feature vectors. Nothing here does I/O."""
