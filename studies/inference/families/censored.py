"""Maximum likelihood for censored, grouped and truncated responses.

Each end of an interval for a scale, a mean or a quantile is recorded apart, as a one-sided 95%
limit, because that is how a laboratory uses it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import pyrobcens as rc
from pyrobcens.core.arrays import Floats
from studies.inference import scenarios as s
from studies.inference.checks import ALPHA, Record, Subject, coefficient_records, covers, rejects

ERRORS = {
    "gaussian": stats.norm(),
    "lognormal": stats.norm(),
    "logistic": stats.logistic(),
    "t": stats.t(4),
    "weibull": stats.gumbel_l(),
    "exponential": stats.gumbel_l(),
}
OF_LOGARITHM = ("lognormal", "weibull", "exponential")
PERCENTILE = 0.95
_POPULATION = 20_000


@dataclass(frozen=True)
class Model:
    """How a scenario's response is hidden, and fitted.

    `share` of the population is beyond the limit: on the right for lifetimes, and otherwise on the
    left. With a `width`, responses are known only to intervals of so many scales.
    """

    share: float = 0.3
    dist: str = "gaussian"
    width: float = 0.0
    truncated: bool = False
    cov: str | None = None
    fixed_scale: bool = False
    scale_formula: str | None = None

    @property
    def side(self) -> str:
        return "right" if self.dist in ("weibull", "exponential") else "left"

    def response(self, latent: Any) -> Any:
        return np.exp(latent) if self.dist in OF_LOGARITHM else latent

    def latent(self, frame: pd.DataFrame) -> Floats:
        """The scenario's response, with its Gaussian errors given this model's distribution."""
        errors = (frame["y"] - frame["mean"]).to_numpy()
        if ERRORS[self.dist].dist.name != "norm":
            errors = ERRORS[self.dist].ppf(stats.norm.cdf(errors))
        return np.asarray(frame["mean"].to_numpy() + errors, float)

    @cache  # noqa: B019
    def limit(self, scenario: s.Scenario) -> float:
        population = replace(scenario, n=_POPULATION).draw(np.random.default_rng(0)).frame
        below = self.share if self.side == "left" else 1 - self.share
        return float(np.quantile(self.latent(population), below))

    def fit(self, scenario: s.Scenario, sample: s.Sample) -> Any:
        frame, latent, limit = sample.frame, self.latent(sample.frame), self.limit(scenario)
        options = {"cov": self.cov, **sample.options}
        options |= {"scale_formula": self.scale_formula} if self.scale_formula else {}
        if self.truncated:  # each row's error is carried to the same quantile of what is kept
            beyond = stats.norm.sf(limit - frame["mean"]) * stats.norm.sf(latent - frame["mean"])
            frame = frame.assign(y=frame["mean"] + stats.norm.isf(beyond))
            return rc.truncreg(f"y ~ {sample.terms}", frame, left=limit, **options)
        options |= {"scale": 1.0} if self.fixed_scale else {}
        if self.width:
            low = np.floor(latent / self.width) * self.width
            frame = frame.assign(low=low, high=low + self.width)
            return rc.intreg(f"low + high ~ {sample.terms}", frame, **options)
        options |= {"dist": self.dist, self.side: self.response(limit)}
        return rc.tobit(f"y ~ {sample.terms}", frame.assign(y=self.response(latent)), **options)

    def records(self, scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
        fit = self.fit(scenario, sample)
        if len(fit.params) < scenario.p:
            return
        yield from coefficient_records(fit, sample.truth)
        yield from self._ratio_tests(fit, scenario, sample)
        yield from self._predictions(fit, scenario, sample)
        if self.scale_formula:
            slope = 0.5 if scenario.errors == "uneven" else 0.0
            table = fit.tidy_scale(ALPHA)
            yield from covers("log scale's intercept", table[:1], 0.0)
            yield from covers("log scale's slope", table[1:2], slope)
        elif fit.family.scale is None:
            yield from each_end("sigma", fit.tidy_scale(2 * ALPHA), 1.0)
        if self.dist == "gaussian" and not (self.width or self.scale_formula or self.truncated):
            yield from self._effect(fit, scenario, sample)

    def _ratio_tests(self, fit: Any, scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
        if fit.covariance.kind != "classical":
            return
        true = [f"x{j} = {b}" for j, b in enumerate(sample.truth[1:], 1)]
        yield from rejects("LR test", lambda: fit.lr_test(true))
        if self.scale_formula and scenario.errors == "normal":
            common = partial(replace(self, scale_formula=None).fit, scenario, sample)
            yield from rejects("LR test of the scale", lambda: fit.lr_test(common()))
        if self.dist == "weibull":
            exponential = partial(replace(self, dist="exponential").fit, scenario, sample)
            yield from rejects("LR test of the scale", lambda: fit.lr_test(exponential()))

    def _predictions(self, fit: Any, scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
        new, errors = sample.new, ERRORS[self.dist]
        eta, sigma = (
            new["mean"].item(),
            np.exp(new["x1"].item() / 2 * (scenario.errors == "uneven")),
        )
        limits = partial(fit.predict, new, interval="confidence", alpha=2 * ALPHA)
        percentile = self.response(eta + sigma * errors.ppf(PERCENTILE))
        yield from each_end("95th percentile", limits("quantile", q=PERCENTILE), percentile)
        if self.dist == "lognormal":
            yield from each_end("mean", limits("latent"), np.exp(eta + sigma**2 / 2))
        if self.dist == "gaussian" and not self.width:
            above = errors.sf((self.limit(scenario) - eta) / sigma)
            yield from covers("probability", limits("probability", alpha=ALPHA), above)
        response = self.response(self.latent(new))
        yield from covers("new response", limits(interval="prediction", alpha=ALPHA), response)

    def _effect(self, fit: Any, scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
        above = stats.norm.cdf(sample.frame["mean"] - self.limit(scenario))
        effect = s.FIRST_SLOPE * np.average(above, weights=sample.frame.get("w"))
        yield from covers("marginal effect", fit.marginal_effects(alpha=ALPHA)[:1], effect)


def each_end(quantity: str, table: pd.DataFrame, truth: float) -> Iterator[Record]:
    yield from covers(f"{quantity}, lower limit", table.assign(conf_high=np.inf), truth)
    yield from covers(f"{quantity}, upper limit", table.assign(conf_low=-np.inf), truth)


def moment_records(model: Model, scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
    fit = model.fit(scenario, sample)
    if scenario.errors != "uneven":
        measure: Any = "size" if scenario.errors == "normal" else "power"
        yield from rejects("normality", fit.normality_test, measure)
    if scenario.errors in ("normal", "uneven"):
        measure = "size" if scenario.errors == "normal" else "power"
        yield from rejects("constant variance", fit.heteroscedasticity_test, measure)


def subject(name: str, model: Model, *scenarios: s.Scenario) -> Subject:
    return Subject(name, scenarios, model.records, share=0.75)


S = s.Scenario
FEW = (S(20, 2), S(20, 5), S(100, 25))
MOMENTS = (*FEW, S(60, 15, "groups"), S(100, 5, "lognormal"), S(40, 5, "small cell"), S(500, 3))
ALTERNATIVES = (S(100, 3, errors="t3"), S(100, 3, errors="uneven"))
SUBJECTS = [
    subject("tobit", Model(), *s.GAUSSIAN),
    subject(
        "tobit, 70% censored",
        Model(0.7),
        S(20, 2),
        S(50, 4),
        S(100, 25),
        S(60, 7, "groups"),
    ),
    subject("tobit, lognormal", Model(dist="lognormal"), *FEW),
    subject("tobit, logistic", Model(dist="logistic"), S(20, 5)),
    subject("tobit, t", Model(dist="t"), S(40, 10)),
    subject("tobit, Weibull", Model(dist="weibull"), *FEW),
    subject("tobit, exponential", Model(dist="exponential"), *FEW),
    subject("tobit, fixed scale", Model(fixed_scale=True), S(20, 5)),
    subject(
        "tobit, scale formula",
        Model(scale_formula="~ x1"),
        S(30, 2),
        S(40, 10),
        S(100, 25),
        S(60, 3, errors="uneven"),
    ),
    subject(
        "tobit, robust",
        Model(cov="robust"),
        *FEW,
        S(100, 5, "lognormal"),
        S(40, 5, "small cell"),
    ),
    subject("tobit, weights and clusters", Model(), *s.SAMPLING_WEIGHTS, *s.CLUSTERS),
    subject("intreg", Model(width=1.5), S(20, 5), S(100, 25)),
    subject("truncreg", Model(truncated=True), S(30, 2), S(100, 4), S(100, 25)),
    Subject("tobit, moment tests", (*MOMENTS, *ALTERNATIVES), partial(moment_records, Model())),
    Subject("tobit, 70% censored, moment tests", MOMENTS, partial(moment_records, Model(0.7))),
    Subject("intreg, moment tests", FEW, partial(moment_records, Model(width=1.5))),
]
