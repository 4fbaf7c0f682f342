"""Timings beside R and the Python peers: `python -m benchmarks --help`."""
