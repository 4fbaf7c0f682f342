"""What is recorded of one fit to one sample."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special

import pyrobcens as rc
from pyrobcens.core.arrays import Floats
from studies.inference.scenarios import Sample, Scenario

ALPHA = 0.05
# Tests are tried against the alternative that least squares, told the scale, detects this often.
REFERENCE_POWER = 0.9


class Record(NamedTuple):
    """Whether an interval covered or a test rejected; a width over that of least squares; or the
    ratio of an estimate to the truth."""

    quantity: str
    measure: Literal["coverage", "size", "power", "width", "ratio"]
    value: float


@dataclass(frozen=True)
class Subject:
    """An estimator with its options, the scenarios in which its model holds, and what to record."""

    name: str
    scenarios: Sequence[Scenario]
    records: Callable[[Scenario, Sample], Iterator[Record]]
    share: float = 1.0  # of the study's samples, for a slow estimator


def covers(quantity: str, intervals: pd.DataFrame, truth: Any) -> Iterator[Record]:
    """The share of the intervals that hold the truth. One that is not given does not count."""
    low, high = intervals["conf_low"].to_numpy(), intervals["conf_high"].to_numpy()
    given = ~(np.isnan(low) | np.isnan(high))
    if given.any():
        yield Record(quantity, "coverage", ((low <= truth) & (truth <= high))[given].mean())


def rejects(
    quantity: str, test: Callable[[], Any], measure: Literal["size", "power"] = "size"
) -> Iterator[Record]:
    """Whether a test rejects, if the library gives it."""
    with suppress(rc.DataError, rc.NoEstimateError):
        yield Record(quantity, measure, test().pvalue < ALPHA)


def coefficient_records(fit: Any, truth: Floats) -> Iterator[Record]:
    """The intervals of the intercept and the slopes, and the Wald test of all slopes."""
    table = fit.tidy(ALPHA)
    if len(table) < len(truth):  # a column was collinear in this sample
        return
    yield from covers("intercept", table[:1], truth[:1])
    yield from covers("first slope", table[1:2], truth[1:2])
    yield from covers("last slope", table[-1:], truth[-1:])
    slopes = np.eye(len(truth))[1:]
    yield from rejects("Wald test", lambda: fit.wald_test(slopes, truth[1:]))
    wrong = truth[1:] + detectable_shift(fit.design.X)
    yield from rejects("Wald test", lambda: fit.wald_test(slopes, wrong), "power")


def detectable_shift(X: Floats) -> Floats:
    """A change in the slopes that a chi-square test at scale 1 finds with the reference power."""
    q = X.shape[1] - 1
    critical = special.chdtri(q, ALPHA)
    noncentrality = optimize.brentq(
        lambda nc: 1 - special.chndtr(critical, q, nc) - REFERENCE_POWER, 0, 10 * critical
    )
    root = np.linalg.cholesky(np.linalg.inv(X.T @ X)[1:, 1:])
    return root @ np.full(q, np.sqrt(noncentrality / q))
