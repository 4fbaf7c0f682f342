"""Gaussian efficiency of the robust estimators.

Run as ``python -m studies.efficiency [samples]``. Each sample has an intercept and three standard
normal predictors, and every coefficient is 1.
"""

import sys
from functools import partial

import numpy as np
from tabulate import tabulate
from tqdm import trange

import pyrobcens as rc

# Each estimator with its asymptotic Gaussian efficiency, where theory gives one.
ESTIMATORS = {
    "ols": (rc.ols, 1.0),
    "lav": (rc.lav, 2 / np.pi),
    "m": (rc.m, 0.95),
    "gm": (rc.gm, None),
    "rreg": (rc.rreg, 0.95),
    "s": (rc.s, 0.287),
    "mm, 85%": (partial(rc.mm, efficiency=0.85), 0.85),
    "mm": (rc.mm, 0.95),
    "mm, KS2014": (partial(rc.mm, setting="KS2014"), 0.95),
}
SLOPES = 3
SEEDS = {1000: 0, 100: 4}  # for each number of rows


def squared_errors(n, samples, seed):
    """For each estimator, every sample's mean squared error."""
    rng = np.random.default_rng(seed)
    records = {name: np.empty(samples) for name in ESTIMATORS}
    for i in trange(samples, disable=None, leave=False):
        X = rng.normal(size=(n, SLOPES))
        y = 1 + X.sum(axis=1) + rng.normal(size=n)
        for name, (estimator, _) in ESTIMATORS.items():
            records[name][i] = ((estimator(X=X, y=y).params - 1) ** 2).mean()
    return records


def efficiency(squares, reference):
    """The ratio of mean squared errors, with its Monte Carlo error by the delta method."""
    ratio = reference.mean() / squares.mean()
    error = (reference - ratio * squares).std() / squares.mean()
    return f"{100 * ratio:.1f} ± {100 * error / np.sqrt(len(reference)):.1f}"


def main(samples=1000):
    runs = [squared_errors(n, samples, seed) for n, seed in SEEDS.items()]
    rows = [
        [name, f"{100 * theory:.1f}" if theory else ""]
        + [efficiency(run[name], run["ols"]) for run in runs]
        for name, (_, theory) in ESTIMATORS.items()
        if name != "ols"
    ]
    header = ["Efficiency, %", "Theory", *(f"{n:,} rows" for n in SEEDS)]
    print(tabulate(rows, header, "github", disable_numparse=True))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
