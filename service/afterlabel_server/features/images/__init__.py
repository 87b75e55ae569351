"""Turns image files into vectors. Only `spec` is light to import."""
