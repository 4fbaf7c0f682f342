"""Fits with instruments: their coefficients, their tests, and the weak-instrument interval."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import pyrobcens as rc
from studies.inference import scenarios as s
from studies.inference.checks import ALPHA, Record, Subject, covers, rejects

# The expected first-stage F of strong instruments, in a sample of independent rows.
_STRONG = 50.0


@dataclass(frozen=True)
class Instrumented(s.Scenario):
    """The first regressors are `instruments` for x, which takes the first slope.

    `F` is about their first-stage F, and `rho` the correlation of x's error with y's.
    """

    instruments: int = 2
    F: float = _STRONG
    rho: float = 0.6
    binary: bool = False

    def draw(self, rng: np.random.Generator) -> s.Sample:
        plain = super().draw(rng)
        frame, names = plain.frame.copy(), plain.terms.split(" + ")
        excluded, exogenous = names[: self.instruments], names[self.instruments :]
        u, noise = frame["y"] - frame["mean"], rng.normal(size=self.n)
        if self.weights == "precision":
            noise /= np.sqrt(frame["w"])
        Z = frame[excluded]
        x = np.sqrt(self.F / self.n) * ((Z - Z.mean()) / Z.std()).sum(axis=1)
        x += self.rho * u + np.sqrt(1 - self.rho**2) * noise
        frame["x"] = x = (x > 0).astype(float) if self.binary else x
        frame["y"] = s.INTERCEPT + s.FIRST_SLOPE * x + u
        terms = " + ".join([f"[x ~ {' + '.join(excluded)}]", *exogenous])
        return replace(plain, frame=frame, terms=terms)


def fit_records(
    estimator: Callable[..., Any], scenario: Instrumented, sample: s.Sample
) -> Iterator[Record]:
    try:
        fit = estimator(f"y ~ {sample.terms}", sample.frame, **sample.options)
    except rc.ConvergenceError:  # which shows in the share of samples that a cell has
        return
    if scenario.rho == 0:
        yield from rejects("endogeneity test", fit.endogeneity_test)
        return
    if scenario.F < _STRONG:
        with suppress(rc.NoEstimateError):
            low, high = fit.weak_instrument_interval(ALPHA).to_numpy().T
            covered = ((low <= s.FIRST_SLOPE) & (high >= s.FIRST_SLOPE)).any()
            yield Record("weak-instrument interval", "coverage", covered)
        return
    table = fit.tidy(ALPHA)
    if scenario.errors != "skewed":  # which move a robust fit's intercept
        yield from covers("intercept", table.filter(["Intercept"], axis=0), s.INTERCEPT)
    yield from covers("endogenous slope", table.loc[["x"]], s.FIRST_SLOPE)
    yield from covers("exogenous slopes", table.filter(regex=r"x\d", axis=0), 0.0)
    yield from rejects("overidentification test", fit.overidentification_test)
    yield from rejects("weak-instrument test", lambda: fit.weak_instrument_test(s.FIRST_SLOPE))
    if fit.estimator == "tobit":
        yield from covers("sigma", fit.tidy_scale(ALPHA), 1.0)


def subject(
    name: str, estimator: Callable[..., Any], scenarios: Sequence[Instrumented], share: float
) -> Subject:
    records: Any = partial(fit_records, estimator)
    return Subject(name, scenarios, records, share)


def tobit(formula: str, frame: Any, **options: Any) -> Any:
    """About a third of the rows are censored."""
    return rc.tobit(formula, frame.assign(y=frame["y"].clip(lower=0)), left=0, **options)


def absorbed(formula: str, frame: Any) -> Any:
    """Units of four rows, on which the errors are clustered."""
    return rc.ols(f"{formula} | unit", frame.assign(unit=np.arange(len(frame)) // 4))


GAUSSIAN = (
    Instrumented(30, 4),
    Instrumented(60, 10, instruments=3),
    Instrumented(300, 3, instruments=1),
    Instrumented(30, 4, rho=0),
    Instrumented(200, 4, F=1, rho=0),
    Instrumented(40, 4, F=1, rho=0.9),
    Instrumented(200, 7, instruments=5, F=0.2, rho=0.9),
)
DEPENDENT = (
    Instrumented(100, 4, weights="sampling"),
    Instrumented(240, 4, clusters=12),
    Instrumented(240, 4, clusters=12, rho=0),
    Instrumented(240, 4, clusters=12, F=1),
)
OTHER_LAWS = (
    Instrumented(60, 4, errors="uneven"),
    Instrumented(100, 4, "lognormal", "skewed"),
    Instrumented(100, 4, errors="t3", F=2),
    Instrumented(200, 4, binary=True),
    Instrumented(200, 4, binary=True, rho=0),
    Instrumented(200, 4, binary=True, F=2),
)
EVERY = (*GAUSSIAN, *DEPENDENT, *OTHER_LAWS)
SUBJECTS = [
    subject("iv_ols", rc.ols, GAUSSIAN, 1.0),
    subject("iv_ols, robust", partial(rc.ols, cov="robust"), EVERY, 0.75),
    subject("iv_ols, absorbed", absorbed, GAUSSIAN, 0.75),
    subject("iv_tobit", tobit, (*GAUSSIAN, *DEPENDENT), 0.75),
    subject("iv_m", rc.m, EVERY, 0.5),
    subject("iv_mm", rc.mm, EVERY, 0.5),
]
