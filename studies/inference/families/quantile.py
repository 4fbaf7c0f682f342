"""Regression quantiles, and the bootstrap of every kind of fit."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import pyrobcens as rc
from studies.inference import scenarios as s
from studies.inference.checks import ALPHA, Record, Subject, coefficient_records, covers, rejects
from studies.inference.families.linear import EVERY, Estimator, linear_records

DRAWS = 40
OUTLIER_SHARE, OUTLIER_SHIFT = 0.15, 8.0
_ERRORS = {"t3": stats.t(3), "skewed": stats.expon(-1)}


def draws_for(sample: s.Sample) -> dict[str, Any]:
    """Each sample has draws of its own, or the luck of one set would be in every result."""
    return {"draws": DRAWS, "seed": zlib.crc32(sample.frame.y.to_numpy().tobytes())}


def quantile_records(fit: Any, scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
    if not fit.covariance.exists:
        return
    shift = _ERRORS.get(scenario.errors, stats.norm).ppf(fit.options["quantile"])
    yield from coefficient_records(fit, sample.truth + shift * np.eye(scenario.p)[0])
    new, predict = sample.new, partial(fit.predict, sample.new, alpha=ALPHA)
    yield from covers("fitted value", predict(interval="confidence"), new["mean"].item() + shift)
    if scenario in s.GAUSSIAN:
        yield from covers("new response", predict(interval="prediction"), new["y"].item())


def lav(name: str, scenarios: tuple[s.Scenario, ...], **options: Any) -> Subject:
    def records(scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
        fit = rc.lav(f"y ~ {sample.terms}", sample.frame, **sample.options, **options)
        return quantile_records(fit, scenario, sample)

    return Subject(name, scenarios, records, share=0.5)


def rounded(step: float) -> Subject:
    """Identical groups, whose median lies midway between two values of the rounded response."""

    def records(scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
        y = np.floor((sample.frame.y - sample.frame["mean"]) / step) * step
        fit = rc.lav(f"y ~ {sample.terms} - x1", sample.frame.assign(y=y))
        return rejects("Wald test", fit.wald_test)

    return Subject(f"lav, rounded to {step}", GROUPS, records, share=0.5)


def clad(censored: float, scenarios: tuple[s.Scenario, ...], quantile: float = 0.5) -> Subject:
    def records(scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
        left = np.quantile(sample.frame.y, censored)
        frame = sample.frame.assign(y=sample.frame.y.clip(lower=left))
        options = {"left": left, "quantile": quantile, **draws_for(sample), **sample.options}
        return quantile_records(rc.clad(f"y ~ {sample.terms}", frame, **options), scenario, sample)

    return Subject(f"clad at {quantile}, {censored:.0%} censored", scenarios, records, share=0.25)


def bootstrapped(estimator: Estimator, scenarios: tuple[s.Scenario, ...]) -> Subject:
    def records(scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
        fit = rc.bootstrap(
            estimator(f"y ~ {sample.terms}", sample.frame, **sample.options), **draws_for(sample)
        )
        return linear_records(fit, estimator, scenario, sample)

    return Subject(f"bootstrap of {estimator.__name__}", scenarios, records, share=0.25)


def contaminated_mm_records(scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
    """The width is over that of least squares on the data without their outliers."""
    formula, frame = f"y ~ {sample.terms}", sample.frame
    shift = OUTLIER_SHIFT * (np.arange(scenario.n) < OUTLIER_SHARE * scenario.n)
    fit = rc.bootstrap(rc.mm(formula, frame.assign(y=frame.y + shift)), **draws_for(sample))
    yield from coefficient_records(fit, sample.truth)
    ours, clean = (np.diff(f.conf_int(ALPHA))[1:] for f in (fit, rc.ols(formula, frame)))
    yield Record("slopes", "width", float(np.mean(ours / clean)))


def tobit_records(scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
    frame = sample.frame.assign(y=sample.frame.y.clip(lower=0))
    fit = rc.bootstrap(
        rc.tobit(f"y ~ {sample.terms}", frame, left=0, **sample.options), **draws_for(sample)
    )
    yield from coefficient_records(fit, sample.truth)
    index = np.column_stack([np.ones(scenario.n), frame.filter(regex="^x")]) @ sample.truth
    effect = s.FIRST_SLOPE * stats.norm.cdf(index).mean()
    yield from covers("marginal effect", fit.marginal_effects()[:1], effect)
    yield from covers("sigma", fit.tidy_scale(ALPHA), 1.0)
    mean = sample.new["mean"].item()
    mean = mean * stats.norm.cdf(mean) + stats.norm.pdf(mean)
    with suppress(rc.NoEstimateError):
        yield from covers("predicted mean", fit.predict(sample.new, interval="confidence"), mean)


PANEL, ROWS = s.Scenario(350, 51, "groups"), s.Scenario(30, 3)
SMALL_CELL, FEW_CLUSTERS = s.Scenario(40, 5, "small cell"), s.CLUSTERS[0]
TWO_WAY = replace(s.CLUSTERS[-1], n=200)
#: Where every quantile is linear in the regressors, and the errors have unit scale.
LINEAR_QUANTILES = tuple(
    c for c in EVERY if c.errors != "uneven" and c.weights != "precision" and not c.crossed
)
GROUPS = (s.Scenario(60, 3, "groups"), s.Scenario(1000, 5, "groups"))
DIFFICULT = (s.Scenario(20, 5), s.Scenario(30, 3, "lognormal"), SMALL_CELL, FEW_CLUSTERS)
SUBJECTS = [
    lav("lav", (*EVERY, PANEL)),
    lav("lav at 0.25", LINEAR_QUANTILES, quantile=0.25),
    lav("lav at 0.1", LINEAR_QUANTILES, quantile=0.1),
    lav("lav at 0.9", LINEAR_QUANTILES, quantile=0.9),
    lav("lav, kernel", (*DIFFICULT, s.Scenario(100, 25)), cov="kernel"),
    lav("lav, iid", (*DIFFICULT[:-1], s.Scenario(100, 25)), cov="iid"),
    rounded(0.05),
    rounded(0.25),
    clad(0.25, (ROWS, s.Scenario(100, 4, errors="uneven"), FEW_CLUSTERS)),
    clad(0.5, (s.Scenario(100, 3),)),
    clad(0.65, (s.Scenario(100, 2), s.Scenario(300, 3))),
    clad(0.7, (s.Scenario(150, 3),), quantile=0.8),
    bootstrapped(rc.ols, (*DIFFICULT, s.SAMPLING_WEIGHTS[0], s.Scenario(100, 4), TWO_WAY)),
    bootstrapped(rc.m, DIFFICULT),
    bootstrapped(rc.lav, DIFFICULT),
    bootstrapped(rc.mm, (SMALL_CELL, FEW_CLUSTERS)),
    Subject("bootstrap of mm, outliers", (ROWS,), contaminated_mm_records, share=0.25),
    Subject("bootstrap of tobit", DIFFICULT, tobit_records, share=0.25),
]
