"""Heckman's selection model, and Cragg's hurdle.

About 60% of the rows have an outcome. The probit has the outcome's terms, and one variable more.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import pyrobcens as rc
from studies.inference import scenarios as s
from studies.inference.checks import ALPHA, Record, Subject, covers, rejects

# The probit's intercept, and its slope on the first regressor.
THRESHOLD, PROBIT_SLOPE = 0.35, 0.5


def generator(frame: pd.DataFrame) -> np.random.Generator:
    """Further draws for a sample, which are as reproducible as it is."""
    return np.random.default_rng(frame["y"].to_numpy().view(np.uint32))


def equation_records(fit: Any, probit: Any, sample: s.Sample) -> Iterator[Record]:
    table, truth = fit.tidy(ALPHA), sample.truth
    yield from covers("intercept", table[:1], truth[:1])
    yield from covers("first slope", table[1:2], truth[1:2])
    yield from covers("last slope", table[-1:], truth[-1:])
    yield from rejects("Wald test", lambda: fit.wald_test(np.eye(len(truth))[1:], truth[1:]))
    yield from covers("sigma", fit.tidy_scale(ALPHA)[:1], 1.0)
    yield from covers("probit's slope", probit.tidy(ALPHA)[1:2], PROBIT_SLOPE)
    yield from covers("probit's last slope", probit.tidy(ALPHA)[-2:-1], 0.0)


@dataclass(frozen=True)
class Heckman:
    """`strength` is the probit's slope on the excluded variable."""

    method: str
    rho: float = 0.5
    strength: float = 1.0
    cov: str | None = None

    def records(self, scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
        frame = sample.frame
        z, own = generator(frame).normal(size=(2, len(frame)))
        index = THRESHOLD + PROBIT_SLOPE * frame["x1"] + self.strength * z
        error = self.rho * (frame["y"] - frame["mean"]) + np.sqrt(1 - self.rho**2) * own
        fit = rc.heckman(
            f"y ~ {sample.terms}",
            frame.assign(z=z, seen=index + error > 0),
            selection=f"seen ~ {sample.terms} + z",
            method=self.method,  # type: ignore[arg-type]
            cov=self.cov,  # type: ignore[arg-type]
            **sample.options,
        )
        if len(fit.params) < scenario.p:
            return
        yield from equation_records(fit, fit.selection, sample)
        table = fit.tidy_scale(ALPHA)
        yield from covers("rho", table[1:2], self.rho)
        yield from covers("inverse Mills ratio", table[2:], self.rho)
        if not self.rho:
            yield from rejects("test of rho", fit.selection_test)
        if not fit.covariance.exists:
            return
        ratio = stats.norm.pdf(index) / stats.norm.cdf(index)
        slopes = s.FIRST_SLOPE - self.rho * PROBIT_SLOPE * ratio * (ratio + index)
        effect = fit.marginal_effects("uncensored", variables="x1", alpha=ALPHA)
        yield from covers("marginal effect", effect, np.average(slopes, weights=frame.get("w")))
        means = fit.predict(kind="uncensored", interval="confidence", alpha=ALPHA)
        yield from covers("selected mean", means[:1], (frame["mean"] + self.rho * ratio).iloc[0])


@dataclass(frozen=True)
class Hurdle:
    dist: str = "gaussian"
    cov: str | None = None

    def fit(self, sample: s.Sample, **columns: Any) -> Any:
        options = {"dist": self.dist, "cov": self.cov, **sample.options}
        frame = sample.frame.assign(z=generator(sample.frame).normal(size=len(sample.frame)))
        return partial(rc.hurdle, f"y ~ {sample.terms}", frame.assign(**columns), **options)

    def records(self, scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
        mean, norm = sample.frame["mean"], stats.norm
        z, own = generator(sample.frame).normal(size=(2, len(mean)))
        index = THRESHOLD + PROBIT_SLOPE * sample.frame["x1"] + z
        if self.dist == "lognormal":
            amount, given = np.exp(sample.frame["y"]), np.exp(mean + 0.5)
            slope = s.FIRST_SLOPE * given
        else:  # each row's error is carried to the same quantile of what exceeds zero
            amount = mean + norm.isf(norm.cdf(mean) * norm.sf(sample.frame["y"] - mean))
            given = mean + (ratio := norm.pdf(mean) / norm.cdf(mean))
            slope = s.FIRST_SLOPE * (1 - ratio * given)
        fit = self.fit(sample, y=amount * (index + own > 0))(participation=f"~ {sample.terms} + z")
        if len(fit.params) < scenario.p:
            return
        yield from equation_records(fit, fit.participation, sample)
        slopes = norm.cdf(index) * slope + norm.pdf(index) * PROBIT_SLOPE * given
        effect = np.average(slopes, weights=sample.frame.get("w"))
        yield from covers("marginal effect", fit.marginal_effects(variables="x1"), effect)
        means = fit.predict(interval="confidence", alpha=ALPHA)
        yield from covers("mean", means[:1], (norm.cdf(index) * given).iloc[0])
        yield from rejects("test of Tobit", fit.tobit_test, "power")
        tobit = self.fit(sample, y=sample.frame["y"].clip(lower=0))
        yield from rejects("test of Tobit", lambda: tobit().tobit_test())


def subject(name: str, model: Heckman | Hurdle, *scenarios: s.Scenario) -> Subject:
    return Subject(name, scenarios, model.records, share=0.75)


S = s.Scenario
SIZES = (S(60, 3), S(150, 3), S(150, 10), S(600, 4))
DEPENDENT = (
    S(200, 4, weights="sampling"),
    S(240, 4, clusters=12),
    S(400, 3, clusters=20, crossed=10),
)
SUBJECTS = [
    *(
        each
        for method in ("ml", "two-step")
        for each in (
            subject(f"heckman, {method}", Heckman(method), *SIZES, *DEPENDENT),
            subject(f"heckman, {method}, rho 0", Heckman(method, 0.0), *SIZES[:3], DEPENDENT[1]),
            subject(f"heckman, {method}, rho 0.85", Heckman(method, 0.85), S(150, 3)),
            subject(f"heckman, {method}, weak", Heckman(method, strength=0.3), *SIZES[1::2]),
        )
    ),
    subject("hurdle", Hurdle(), *SIZES, *DEPENDENT),
    subject("hurdle, lognormal", Hurdle("lognormal"), *SIZES[:3], DEPENDENT[1]),
]
