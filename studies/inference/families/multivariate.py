"""The outlier tests of a robust covariance, on the normal columns of a regression."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyrobcens as rc
from studies.inference import scenarios as s
from studies.inference.checks import ALPHA, Record, Subject


def records(
    scenario: s.Scenario, sample: s.Sample, columns: str, **options: Any
) -> Iterator[Record]:
    """The response and the p - 1 regressors are p jointly normal columns."""
    spread = rc.robust_covariance(sample.frame.filter(regex=columns), **options)
    yield Record("row flagged at 2.5%", "size", len(spread.outliers()) / scenario.n)
    yield Record("any row flagged", "size", len(spread.outliers(ALPHA, simultaneous=True)) > 0)


ALL = r"^(y|x\d+)$"
SIZES = (30, 2), (30, 3), (30, 5), (30, 10), (50, 5), (50, 12), (100, 10), (200, 5), (1000, 5)
SUBJECTS = [
    Subject(
        "robust_covariance", [s.Scenario(*size) for size in SIZES], partial(records, columns=ALL)
    ),
    Subject(
        "robust_covariance, one column",
        [s.Scenario(30, 2), s.Scenario(100, 2)],
        partial(records, columns="^y$"),
    ),
    Subject(
        "robust_covariance, breakdown 0.25",
        [s.Scenario(30, 5), s.Scenario(50, 10)],
        partial(records, columns=ALL, breakdown=0.25),
    ),
]
