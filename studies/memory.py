"""Peak extra memory of a fit with standard errors, in multiples of its design matrix.

Run ``python -m studies.memory``. It needs about 5 GB.
"""

import tracemalloc

import numpy as np
import pandas as pd

import pyrobcens as rc

COLUMNS = 10
CALLS = {"tobit": {"left": 0}, "m": {}, "mm": {}}


def extra_memory(name: str, interface: str, rows: int) -> float:
    """The peak of what the fit allocates, its own copy of the data included."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, COLUMNS - 1))
    y = 0.5 + X.sum(axis=1) + rng.standard_t(3, rows)
    data = {"X": X, "y": y}
    if interface == "formula":
        data = {"formula": "y ~ .", "data": pd.DataFrame(X).add_prefix("x").assign(y=y)}
    tracemalloc.start()
    try:
        getattr(rc, name)(**data, **CALLS[name]).tidy()
        return tracemalloc.get_traced_memory()[1] / (rows * COLUMNS * 8)
    finally:
        tracemalloc.stop()


if __name__ == "__main__":
    print("| Estimator | Formula | Arrays |\n|---|---|---|")
    for name in CALLS:
        peaks = (extra_memory(name, way, 10_000_000) for way in ("formula", "arrays"))
        print(f"| `{name}` |", " | ".join(f"{peak:.2f}" for peak in peaks), "|", flush=True)
