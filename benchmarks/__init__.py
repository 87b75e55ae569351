"""Measurements of the running service. `python -m benchmarks --help` lists them."""
