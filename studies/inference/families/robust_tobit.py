"""Robust Tobit, with Gaussian errors under light and heavy censoring, and with a few outliers."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

import pyrobcens as rc
from studies.inference import scenarios as s
from studies.inference.checks import ALPHA, Record, Subject, coefficient_records, covers, rejects

OUTLIER_SHARE, OUTLIER_SHIFT = 0.1, 6.0
FALSE_SHARE = 0.15
QUANTILE = 0.95


def limit_of(sample: s.Sample, censored: float) -> float:
    """A limit that censors about this share of the rows, and does not depend on their errors."""
    return float(sample.frame["mean"].median() + ndtri(censored) * np.hypot(1, s.FIRST_SLOPE))


def fit_to(sample: s.Sample, limit: float, outliers: bool = False, false: bool = False) -> Any:
    y = sample.frame["y"].to_numpy(copy=True)
    if outliers:
        y[: round(OUTLIER_SHARE * len(y))] += OUTLIER_SHIFT
    if false:
        y[: round(FALSE_SHARE * len(y))] = limit
    frame, options = sample.frame.assign(y=y), sample.options | {"false_censoring": false}
    return rc.robust_tobit(f"y ~ {sample.terms}", frame, left=limit, **options)


def records(_: s.Scenario, sample: s.Sample, censored: float, **faults: bool) -> Iterator[Record]:
    limit = limit_of(sample, censored)
    fit = fit_to(sample, limit, **faults)
    yield from coefficient_records(fit, sample.truth)
    yield from covers("sigma", fit.tidy_scale(ALPHA), 1.0)
    new, mean = sample.new, sample.new["mean"].item()
    predict = partial(fit.predict, new, interval="confidence", alpha=ALPHA)
    with suppress(rc.NoEstimateError):
        effect = s.FIRST_SLOPE * ndtr(sample.frame["mean"] - limit)
        truth = np.average(effect, weights=sample.frame.get("w"))
        yield from covers("marginal effect", fit.marginal_effects(alpha=ALPHA)[:1], truth)
        yield from covers("latent mean", predict(), mean)
        yield from covers(
            "95th percentile", predict("quantile", q=QUANTILE), mean + ndtri(QUANTILE)
        )
        yield from covers("chance uncensored", predict("probability"), ndtr(mean - limit))
        yield from covers("new response", predict(interval="prediction"), new["y"].item())
    yield from rejects("Hausman test", fit.hausman_test, "power" if faults else "size")


LIGHT = (*s.GAUSSIAN, s.SAMPLING_WEIGHTS[0], s.CLUSTERS[0], s.CLUSTERS[-1])
HEAVY = (
    s.Scenario(50, 4),
    s.Scenario(100, 12),
    s.Scenario(100, 5, "lognormal"),
    s.SAMPLING_WEIGHTS[1],
    s.CLUSTERS[1],
)
FAULTY = (s.Scenario(40, 4), s.Scenario(200, 4))
SUBJECTS = [
    Subject("robust_tobit", LIGHT, partial(records, censored=0.25)),
    Subject("robust_tobit, 70% censored", HEAVY, partial(records, censored=0.7)),
    Subject("robust_tobit, outliers", FAULTY, partial(records, censored=0.25, outliers=True)),
    Subject(
        "robust_tobit, false censoring",
        (s.Scenario(200, 3), s.Scenario(1000, 3)),
        partial(records, censored=0.25, false=True),
        share=0.5,
    ),
]
