"""A random intercept beside lme4's ``lmer``, which is given the response without censoring."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import pyrobcens as rc
from benchmarks.measure import ms, seconds, seconds_in_r
from reference_r.bridge import SUITE_R

HEADER = ["rows", "units", "response", "ours, ms", "lmer, ms", "ours / lmer"]
SIZES = ((1_000, 200), (100_000, 10_000), (100_000, 40_000))
TERMS = "x1 + x2 + x3 + x4 + x5 + (1 | unit)"

_LMER = """
fit <- lme4::lmer(as.formula(text), d, REML = FALSE); sqrt(diag(as.matrix(vcov(fit)))); logLik(fit)
"""


def simulate(n: int, units: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng([seed, n, units])
    X, unit = rng.normal(size=(5, n)), rng.integers(units, size=n)
    y = X.sum(axis=0) / 2 + rng.normal(size=units)[unit] + rng.normal(size=n)
    columns = {f"x{j + 1}": x for j, x in enumerate(X)}
    return pd.DataFrame(columns).assign(y=y, low=np.floor(y), high=np.floor(y) + 1, unit=unit)


def rows(most_rows: int, seed: int) -> Iterator[list[str]]:
    for n, units in (size for size in SIZES if size[0] <= most_rows):
        yield from _rows(simulate(n, units, seed), units)


def _rows(frame: pd.DataFrame, units: int) -> Iterator[list[str]]:
    model, polars = f"y ~ {TERMS}", pl.DataFrame(frame.to_dict("list"))
    SUITE_R.run("d <<- list2DF(frame); NULL", {"frame": frame.astype(float)})
    theirs, loglik = seconds_in_r(_LMER, SUITE_R, text=model)
    fits: dict[str, Any] = {
        "uncensored": lambda: rc.tobit(model, frame, left=-100),
        "half censored": lambda: rc.tobit(model, frame, left=0),
        "half censored, Polars": lambda: rc.tobit(model, polars, left=0),
        "intervals": lambda: rc.intreg(f"low + high ~ {TERMS}", frame),
    }
    for name, fit in fits.items():
        ours, _ = seconds(lambda fit=fit: fit().tidy())
        agrees = name != "uncensored" or abs(fit().llf - loglik[0]) < 1e-3
        ratio = f"{ours / theirs:.2f}" if agrees else "DIFFERS"
        yield [f"{len(frame):,}", f"{units:,}", name, ms(ours), ms(theirs), ratio]
