"""Gaussian efficiency of the robust estimators, and coverage of their default intervals.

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


def gaussian(rng, n):
    return {"X": rng.normal(size=(n, SLOPES)), "error": rng.normal(size=n)}


def outliers(rng, n):
    """A tenth of the errors are ten times as wide."""
    sample = gaussian(rng, n)
    sample["error"] *= np.where(rng.random(n) < 0.1, 10, 1)
    return sample


def unequal(rng, n):
    """The error's standard deviation grows with the first predictor."""
    sample = gaussian(rng, n)
    sample["error"] *= np.exp(0.4 * sample["X"][:, 0])
    return sample


def clustered(rng, n):
    """Half the variance of the errors and of the predictors is shared within groups of ten."""
    cluster, own, shared = np.arange(n) // 10, gaussian(rng, n), gaussian(rng, n // 10)
    return {key: (own[key] + shared[key][cluster]) / np.sqrt(2) for key in own} | {
        "cluster": cluster
    }


SCENARIOS = {
    "Gaussian": (gaussian, 1000),
    "10% outliers": (outliers, 1000),
    "Unequal variance": (unequal, 1000),
    "100 clusters": (clustered, 1000),
    "Gaussian, 100 rows": (gaussian, 100),
}


def simulate(draw, n, samples, seed):
    """For each estimator, every sample's mean squared error and share of intervals that cover."""
    rng = np.random.default_rng(seed)
    records = {name: np.empty((2, samples)) for name in ESTIMATORS}
    for i in trange(samples, disable=None, leave=False):
        sample = draw(rng, n)
        y = 1 + sample["X"].sum(axis=1) + sample.pop("error")
        for name, (estimator, _) in ESTIMATORS.items():
            table = estimator(y=y, **sample).tidy()
            covered = (table.conf_low < 1) & (table.conf_high > 1)
            records[name][:, i] = ((table.estimate - 1) ** 2).mean(), covered.mean()
    return records


def efficiency(squared_errors, reference):
    """The ratio of mean squared errors, with its Monte Carlo error by the delta method."""
    ratio = reference.mean() / squared_errors.mean()
    error = (reference - ratio * squared_errors).std() / squared_errors.mean()
    return f"{100 * ratio:.1f} ± {100 * error / np.sqrt(len(reference)):.1f}"


def main(samples=1000):
    runs = {
        title: simulate(draw, n, samples, seed)
        for seed, (title, (draw, n)) in enumerate(SCENARIOS.items())
    }
    shown = [runs["Gaussian"], runs["Gaussian, 100 rows"]]
    rows = [
        [name, f"{100 * theory:.1f}" if theory else ""]
        + [efficiency(run[name][0], run["ols"][0]) for run in shown]
        for name, (_, theory) in ESTIMATORS.items()
        if name != "ols"
    ]
    header = ["Efficiency, %", "Theory", "1,000 rows", "100 rows"]
    print(tabulate(rows, header, "github", disable_numparse=True), end="\n\n")
    rows = [
        [name] + [f"{100 * run[name][1].mean():.1f}" for run in runs.values()]
        for name in ESTIMATORS
    ]
    print(tabulate(rows, ["Coverage, %", *runs], "github", disable_numparse=True))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
