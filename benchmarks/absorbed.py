"""Absorbed effects beside fixest on two threads. It has no Tobit or MM, so its probit stands in."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import pyrobcens as rc
from benchmarks.measure import ms, seconds, seconds_in_r
from reference_r.bridge import SUITE_R

HEADER = ["rows", "factors", "estimator", "ours, ms", "fixest", "fixest, ms", "fixest / ours"]
SIZES = (10_000, 1_000_000)
ROWS_A_UNIT, ROWS_A_PERIOD, OUTLIERS = 10, 200, 0.05
TERMS = "x1 + x2 + x3 + x4 + x5"

_FIXEST = {
    "feols": "fixest::feols(as.formula(paste('y ~', terms)), d, %s)",
    "probit": "fixest::feglm(as.formula(paste('above ~', terms)), d, binomial('probit'), %s)",
}
_CALL = "fit <- %s; fixest::se(fit); coef(fit)"
_OPTIONS = "cluster = ~unit, nthreads = 2, notes = FALSE"


def simulate(n: int, seed: int) -> pd.DataFrame:
    """Unbalanced and unsorted, with regressors that follow the effects."""
    rng, sizes = np.random.default_rng([seed, n]), (n // ROWS_A_UNIT, n // ROWS_A_PERIOD)
    unit, period = (rng.integers(size, size=n) for size in sizes)
    effect = rng.normal(size=sizes[0])[unit]
    X = rng.normal(size=(5, n)) + 0.3 * effect
    y = 0.4 * X.sum(axis=0) + effect + 0.3 * rng.normal(size=sizes[1])[period] + rng.normal(size=n)
    columns = {f"x{j + 1}": x for j, x in enumerate(X)}
    columns["wild"] = y + 10 * (rng.random(n) < OUTLIERS)
    return pd.DataFrame(columns).assign(y=y, above=1.0 * (y > 0), unit=unit, period=period)


def rows(most_rows: int, seed: int) -> Iterator[list[str]]:
    for n in (size for size in SIZES if size <= most_rows):
        frame = simulate(n, seed)
        SUITE_R.run(
            "loadNamespace('fixest'); d <- list2DF(frame); "
            "d[c('unit', 'period')] <- lapply(d[c('unit', 'period')], "
            "as.integer); d <<- d; NULL",
            {"frame": frame.astype(float)},
        )
        for factors in ("unit", "unit + period"):
            yield from _rows(frame, factors)


def _rows(frame: pd.DataFrame, factors: str) -> Iterator[list[str]]:
    terms, polars = (
        f"{TERMS} | {factors}",
        pl.DataFrame({k: v.to_numpy() for k, v in frame.items()}),
    )
    model = f"y ~ {terms}"
    theirs = {
        name: seconds_in_r(_CALL % (code % _OPTIONS), SUITE_R, terms=terms)
        for name, code in _FIXEST.items()
    }
    fits: dict[str, Any] = {
        "ols": lambda: rc.ols(model, frame),
        "ols, Polars": lambda: rc.ols(model, polars),
        "tobit": lambda: rc.tobit(model, frame, left=0),
        "tobit, Polars": lambda: rc.tobit(model, polars, left=0),
        "mm": lambda: rc.mm(f"wild ~ {terms}", frame),
        "m": lambda: rc.m(f"wild ~ {terms}", frame),
    }
    for name, fit in fits.items():
        ours, table = seconds(lambda fit=fit: fit().tidy())
        took, coef = theirs[rival := "feols" if name.startswith("ols") else "probit"]
        agrees = rival == "probit" or np.allclose(table.estimate, coef, rtol=1e-6)
        ratio = f"{took / ours:.2f}" if agrees else "DIFFERS"
        yield [f"{len(frame):,}", factors, name, ms(ours), rival, ms(took), ratio]
