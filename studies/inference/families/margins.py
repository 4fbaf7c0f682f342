"""Tests of terms and of the scale, contrasts, expressions and average predictions.

The scenarios give the number and the errors. Two unbalanced factors without any effect are added,
the first with as many levels as the scenario has columns.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import pyrobcens as rc
from studies.inference import scenarios as s
from studies.inference.checks import ALPHA, Record, Subject, covers, rejects

LIMIT = 0.0  # about a third of the responses lie below it


def with_factors(scenario: s.Scenario, sample: s.Sample) -> pd.DataFrame:
    """The first level has twice the rows of each other, and the second factor splits 2 to 1."""
    rows, cycle = np.arange(len(sample.frame)), scenario.p + 1
    return sample.frame.assign(g=rows % cycle % scenario.p, h=rows // cycle % 3 == 0)


def factor_records(
    estimator: Callable[..., Any], scenario: s.Scenario, sample: s.Sample
) -> Iterator[Record]:
    frame = with_factors(scenario, sample)
    fit = estimator("y ~ x1 + C(g) * h", frame, **sample.options)
    for term, p_value in fit.anova().p_value[["C(g)", "C(g):h"]].dropna().items():
        yield Record("main effect" if term == "C(g)" else "interaction", "size", p_value < ALPHA)
    fit = estimator("y ~ x1 + C(g) + h", frame, **sample.options)
    pairs = fit.contrasts("g", alpha=ALPHA).dropna()
    if len(pairs):
        yield Record("any contrast", "size", pairs.p_value.min() < ALPHA)
        yield Record("all contrasts", "coverage", (pairs.conf_low * pairs.conf_high < 0).all())


def scale_records(scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
    frame, formula = sample.frame, f"y ~ {sample.terms}"
    fit, mean = rc.tobit(formula, frame, left=LIMIT, **sample.options), frame["mean"]
    yield from rejects("sigma", lambda: fit.wald_test("sigma = 1"))
    yield from rejects("sigma and a slope", lambda: fit.wald_test("sigma = 1, x1 = 0.5"))
    yield from covers("slope over sigma", fit.estimate("x1 / sigma"), s.FIRST_SLOPE)
    yield from covers("ratio", fit.estimate("Intercept / (1 + x1)"), 1 / 3)
    above = special.ndtr(mean - LIMIT)
    observed = (
        LIMIT + (mean - LIMIT) * above + np.exp(-((mean - LIMIT) ** 2) / 2) / np.sqrt(2 * np.pi)
    )
    yield from covers("average prediction", fit.average_predictions(), observed.mean())
    yield from covers("average probability", fit.average_predictions("probability"), above.mean())
    positive = frame.assign(y=np.exp(frame["y"]))
    fit = rc.tobit(formula, positive, left=np.exp(LIMIT), dist="lognormal", **sample.options)
    yield from covers(
        "lognormal mean", fit.average_predictions("latent"), np.exp(mean + 0.5).mean()
    )


def formula_records(scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
    frame = with_factors(scenario, sample)
    fit = rc.tobit("y ~ x1", frame, left=LIMIT, scale_formula="~ x1 + C(g)")
    yield from rejects("term of the scale", lambda: fit.wald_test("log(sigma): C(g)"))
    yield from rejects("scale equation", lambda: fit.wald_test("scale"))


S = s.Scenario
FACTORS = (S(24, 3), S(54, 8), S(200, 4))
CLUSTERED = S(160, 4, clusters=8)
FITS: dict[str, tuple[Callable[..., Any], tuple[s.Scenario, ...]]] = {
    "ols": (rc.ols, (FACTORS[0], CLUSTERED)),
    "sandwich": (partial(rc.ols, cov="robust"), (*FACTORS[:2], S(60, 4, errors="uneven"))),
    "tobit": (partial(rc.tobit, left=LIMIT), (*FACTORS, CLUSTERED)),
    "m": (rc.m, (*FACTORS[:2], S(60, 4, errors="t3"))),
    "mm": (rc.mm, (S(36, 3), S(100, 5))),
}
SUBJECTS = [
    *(
        Subject(f"margins, terms of {name}", scenarios, partial(factor_records, estimator))
        for name, (estimator, scenarios) in FITS.items()
    ),
    Subject("margins, sigma", (S(20, 2), S(20, 5), S(100, 25), CLUSTERED), scale_records),
    Subject("margins, scale formula", (S(40, 3), S(150, 5)), formula_records),
]
