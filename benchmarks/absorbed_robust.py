"""M and MM with absorbed effects, beside fixest's probit on two threads. R has no robust peer."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import pyrobcens as rc
from benchmarks.measure import ms, seconds, seconds_in_r
from reference_r.bridge import SUITE_R

HEADER = ["estimator", "rows", "factors", "ours, ms", "probit, ms", "probit / ours", "worst error"]
ROWS, ROWS_A_UNIT, ROWS_A_SITE, SLOPE, BAD_SHARE = 1_000_000, 10, 200, 0.5, 0.05
TERMS = "x1 + x2 + x3 + x4 + x5"

_PROBIT = """
fit <- fixest::feglm(as.formula(text), d, binomial("probit"), nthreads = 2, notes = FALSE)
fixest::se(fit, vcov = "cluster")
"""


def simulate(n: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng([seed, n])
    unit, site = rng.integers(n // ROWS_A_UNIT, size=n), rng.integers(n // ROWS_A_SITE, size=n)
    effect = rng.normal(size=n // ROWS_A_UNIT)[unit] / 2
    X = rng.normal(size=(5, n)) + effect / 2
    latent = SLOPE * X.sum(axis=0) + effect + rng.normal(size=n)
    y = latent + 10 * (rng.random(n) < BAD_SHARE)
    columns = {f"x{j + 1}": x for j, x in enumerate(X)}
    return pd.DataFrame(columns).assign(y=y, above=1.0 * (latent > 0), unit=unit, site=site)


def _table(estimator: Any, model: str, frame: pd.DataFrame) -> Any:
    return estimator(model, frame).tidy()


def rows(most_rows: int, seed: int) -> Iterator[list[str]]:
    frame = simulate(min(most_rows, ROWS), seed)
    code = "d <<- transform(list2DF(frame), unit = as.integer(unit), site = as.integer(site)); NULL"
    SUITE_R.run(code, {"frame": frame.astype(float)})
    for factors in ("unit", "unit + site"):
        theirs, _ = seconds_in_r(_PROBIT, SUITE_R, text=f"above ~ {TERMS} | {factors}")
        for estimator in (rc.mm, rc.m):
            ours, table = seconds(partial(_table, estimator, f"y ~ {TERMS} | {factors}", frame))
            error = f"{np.abs(table.estimate - SLOPE).max():.3f}"
            times = ms(ours), ms(theirs), f"{theirs / ours:.1f}"
            yield [estimator.__name__, f"{len(frame):,}", factors, *times, error]
