"""Least squares, and what is recorded of every fit that predicts its linear predictor."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

import pyrobcens as rc
from studies.inference import scenarios as s
from studies.inference.checks import ALPHA, Record, Subject, coefficient_records, covers

Estimator = Callable[..., Any]
_POPULATION = 100_000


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


def subject(name: str, estimator: Estimator, scenarios: tuple[s.Scenario, ...]) -> Subject:
    def records(scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
        fit = estimator(f"y ~ {sample.terms}", sample.frame, **sample.options)
        return linear_records(fit, estimator, scenario, sample)

    return Subject(name, scenarios, records)


EVERY = (*s.GAUSSIAN, *s.OTHER_ERRORS, *s.SAMPLING_WEIGHTS, *s.PRECISION_WEIGHTS, *s.CLUSTERS)
SUBJECTS = [subject("ols, robust", partial(rc.ols, cov="robust"), EVERY)]
