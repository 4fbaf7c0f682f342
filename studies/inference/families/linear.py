"""Least squares and the robust regressions, and what is recorded of every linear fit."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

import pyrobcens as rc
from studies.inference import scenarios as s
from studies.inference.checks import (
    ALPHA,
    Record,
    Subject,
    coefficient_records,
    covers,
    detectable_shift,
    rejects,
)

Estimator = Callable[..., Any]
_POPULATION = 100_000
# Where the bad rows lie along the first regressor, and how many scales off the fit.
_LEVERAGE, _NEAR, _FAR = 3.0, 4.0, 8.0


@cache
def error_location(estimator: Estimator, errors: Any) -> float:
    """Where an estimator puts the centre of the errors, which its intercept takes in."""
    frame = replace(s.Scenario(_POPULATION, 2), errors=errors).draw(np.random.default_rng(0)).frame
    return float(estimator("I(y - mean) ~ 1", frame).params.iloc[0])


def linear_records(
    fit: Any, estimator: Estimator, scenario: s.Scenario, sample: s.Sample
) -> Iterator[Record]:
    """The coefficients, and the intervals for a new row's fitted value and response."""
    centre = error_location(estimator, scenario.errors) if scenario.errors == "skewed" else 0.0
    yield from coefficient_records(fit, sample.truth + centre * np.eye(scenario.p)[0])
    new, predict = sample.new, partial(fit.predict, sample.new, alpha=ALPHA)
    with suppress(rc.NoEstimateError):
        yield from covers(
            "fitted value", predict(interval="confidence"), new["mean"].item() + centre
        )
        if scenario in s.GAUSSIAN:
            yield from covers("new response", predict(interval="prediction"), new["y"].item())
    if scenario in s.GAUSSIAN and scenario.regressors == "normal" and scenario.n >= 100:
        least_squares = rc.ols(f"y ~ {sample.terms}", sample.frame)
        ours, theirs = (np.diff(f.conf_int(ALPHA))[1:] for f in (fit, least_squares))
        yield Record("slopes", "width", float(np.mean(ours / theirs)))


def deviance_records(fit: Any, scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
    """The deviance tests of all slopes and of the last, which assume errors of one law."""
    slopes, truth = np.eye(scenario.p)[1:], sample.truth[1:]
    if scenario.errors == "uneven" or len(fit.params) < scenario.p:
        return
    wrong = truth + detectable_shift(fit.design.X)
    yield from rejects("deviance test", lambda: fit.deviance_test(slopes, truth))
    yield from rejects("deviance test", lambda: fit.deviance_test(slopes, wrong), "power")
    yield from rejects("deviance test, one", lambda: fit.deviance_test(slopes[-1], truth[-1]))


def fit_records(estimator: Estimator, scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
    try:
        fit = estimator(f"y ~ {sample.terms}", sample.frame, **sample.options)
    except rc.ConvergenceError:  # which shows in the share of samples that a cell has
        return
    yield from linear_records(fit, estimator, scenario, sample)
    if fit.estimator in ("m", "s", "mm"):
        yield from deviance_records(fit, scenario, sample)
    if fit.estimator in ("s", "mm"):
        yield from rejects("Hausman test", fit.hausman_test)


def hausman_power(scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
    """A tenth of the rows are leverage points: far off the fit, or so near that they bias MM."""
    frame, count = sample.frame.copy(), scenario.n // 10
    bad = frame.index[:count]
    frame.loc[bad, "y"] += s.FIRST_SLOPE * (_LEVERAGE - frame.x1[bad])
    frame.loc[bad, "x1"] = _LEVERAGE
    for estimator, shift, name in (rc.s, _FAR, "S, least squares"), (rc.mm, _NEAR, "MM, S"):
        shifted = frame.assign(y=frame.y + shift * frame.index.isin(bad))
        yield from rejects(name, estimator(f"y ~ {sample.terms}", shifted).hausman_test, "power")


def subject(
    name: str, estimator: Estimator, scenarios: Sequence[s.Scenario], share: float = 1.0
) -> Subject:
    return Subject(name, scenarios, partial(fit_records, estimator), share)


EVERY = (*s.GAUSSIAN, *s.OTHER_ERRORS, *s.SAMPLING_WEIGHTS, *s.PRECISION_WEIGHTS, *s.CLUSTERS)
UNSAMPLED = [each for each in EVERY if each.weights != "sampling"]
#: Where a classical covariance is meant to hold.
ONE_LAW = [each for each in UNSAMPLED if each.errors != "uneven" and not each.clusters]
#: The hardest scenario of each kind, for options that share the default's code.
FEW = (
    s.Scenario(20, 5),
    s.Scenario(100, 4),
    s.Scenario(30, 3, "lognormal"),
    s.Scenario(24, 6, "groups"),
    s.Scenario(40, 10, errors="t3"),
)
#: The search is slow with many columns, so only MM takes those scenarios.
NARROW = [each for each in EVERY if each.p <= FEW[-1].p]
FEW_DEPENDENT = (*FEW, s.Scenario(60, 3, errors="uneven"), s.CLUSTERS[0])
SUBJECTS = [
    subject("ols", rc.ols, FEW, 0.5),
    subject("ols, robust", partial(rc.ols, cov="robust"), EVERY),
    subject("m", rc.m, EVERY, 0.5),
    subject("m, bisquare 70%", partial(rc.m, psi="bisquare", efficiency=0.7), FEW, 0.5),
    subject("m, classical", partial(rc.m, cov="classical"), FEW, 0.5),
    subject("gm", rc.gm, FEW_DEPENDENT, 0.5),
    subject("rreg", rc.rreg, ONE_LAW, 0.5),
    subject("rreg, robust", partial(rc.rreg, cov="robust"), FEW_DEPENDENT, 0.5),
    subject("mm", rc.mm, EVERY, 0.5),
    subject("mm, 85%", partial(rc.mm, efficiency=0.85), FEW, 0.25),
    subject("mm, classical", partial(rc.mm, cov="classical"), FEW, 0.25),
    subject("mm, KS2014", partial(rc.mm, setting="KS2014"), FEW, 0.25),
    subject("s", rc.s, NARROW, 0.25),
    subject("lts, reweighted", partial(rc.lts, reweight=True), FEW_DEPENDENT, 0.25),
    Subject("Hausman tests", [s.Scenario(n, 3) for n in (30, 100, 400)], hausman_power, 0.25),
]
