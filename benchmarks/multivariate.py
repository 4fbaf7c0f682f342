"""`robust_covariance` beside covMcd and MinCovDet, each at its defaults, with 10% outliers."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.covariance import MinCovDet

import pyrobcens as rc
from benchmarks.measure import ms, seconds, seconds_in_r
from pyrobcens.sklearn import RobustCovariance

SIZES = ((200, 5), (2000, 2), (2000, 10), (2000, 20), (20_000, 5), (100_000, 10))
HEADER = [
    "size",
    *(f"{interface}, ms" for interface in ("pandas", "Polars", "array", "scikit-learn", "MM")),
    "times covMcd",
    "times MinCovDet",
    "objective less R's",
]


def _with_distances(data: Any, method: Any = "mcd") -> Any:
    fit = rc.robust_covariance(data, method)
    _ = fit.covariance, fit.distances
    return fit


def rows(seed: int) -> Iterator[list[str]]:
    for n, p in SIZES:
        X = np.random.default_rng(seed).normal(size=(n, p)) @ np.triu(np.ones((p, p)))
        X[: n // 10, 0] += 8
        ours, fit = seconds(partial(_with_distances, pd.DataFrame(X)))
        others = [
            partial(_with_distances, pl.DataFrame(X)),
            partial(_with_distances, X),
            partial(RobustCovariance().fit, X),
            partial(_with_distances, X, "mm"),
        ]
        in_r, objective = seconds_in_r("robustbase::covMcd(X)$crit", X=X)
        peer = seconds(partial(MinCovDet(random_state=seed).fit, X))[0]
        yield [
            f"{n:,} x {p}",
            ms(ours),
            *(ms(seconds(call)[0]) for call in others),
            f"{in_r / ours:.1f}",
            f"{peer / ours:.0f}",
            f"{fit.objective - objective[0]:.1e}",
        ]
