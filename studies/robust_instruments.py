"""The error of `m` and `mm` with instruments, beside two-stage least squares, among outliers."""

import argparse
import warnings

import numpy as np
import pandas as pd
from tabulate import tabulate

import pyrobcens as rc

FORMULA = "y ~ w + [x ~ z1 + z2]"
PLACES = {
    "none": [],
    "y": ["y"],
    "x": ["x"],
    "instruments": ["z1", "z2"],
    "all three": ["y", "x", "z1", "z2"],
}
ESTIMATORS = {"ols": rc.ols, "m": rc.m, "mm": rc.mm}
SHARE, SHIFT = 0.1, 10.0


def simulate(n: int, rng: np.random.Generator, *, binary: bool = False) -> pd.DataFrame:
    """x has the coefficient 1, and an error whose correlation with y's is 0.6."""
    w, z1, z2, v, e = rng.normal(size=(5, n))
    x = 0.5 * (w + z1 + z2) + v
    x = (x > 0).astype(float) if binary else x
    return pd.DataFrame({"y": w + x + 0.6 * v + 0.8 * e, "x": x, "w": w, "z1": z1, "z2": z2})


def contaminated(frame: pd.DataFrame, columns: list[str], shift: float = SHIFT) -> pd.DataFrame:
    """A tenth of the rows are recorded wrongly: y too low, and the other columns too high."""
    is_bad = np.arange(len(frame)) < SHARE * len(frame)
    moves = {name: (-shift if name == "y" else shift) * is_bad for name in columns}
    return frame.assign(**{name: frame[name] + move for name, move in moves.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--shift", type=float, default=SHIFT)
    parser.add_argument("--seed", type=int, default=0)
    given, rows = parser.parse_args(), []
    warnings.simplefilter("ignore", rc.PyrobcensWarning)
    for binary in (False, True):
        rng = np.random.default_rng(given.seed)
        frames = [simulate(given.rows, rng, binary=binary) for _ in range(given.samples)]
        for name, estimator in ESTIMATORS.items():
            row = ["binary" if binary else "continuous", name]
            for columns in PLACES.values():
                fits = (estimator(FORMULA, contaminated(f, columns, given.shift)) for f in frames)
                row.append(f"{np.mean([(fit.params['x'] - 1) ** 2 for fit in fits]) ** 0.5:.3g}")
            rows.append(row)
    print(tabulate(rows, ["x", "fit", *PLACES], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
