"""Late entry, and truncated samples of other distributions or with a scale formula."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import stats

import pyrobcens as rc
from studies.inference import scenarios as s
from studies.inference.checks import ALPHA, Record, Subject, coefficient_records, covers, rejects
from studies.inference.families.censored import ERRORS, OF_LOGARITHM

# On the scale on which the model is linear: where entries are centred, and how long a row is then
# followed. About a third of the population never enters, and a third of the sample is censored.
ENTRY, FOLLOW_UP = -0.3, 1.8


@dataclass(frozen=True)
class Model:
    """A sample truncated at each row's own entry, and perhaps censored some time after it."""

    dist: str
    censored: bool = False
    scale_formula: str | None = None

    def records(self, scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
        frame, errors = sample.frame, ERRORS[self.dist]
        entry = ENTRY + 0.5 * np.sin(np.arange(len(frame)))
        # Each row's error is carried to the same quantile of what is kept.
        beyond = errors.sf(entry - frame["mean"]) * stats.norm.sf(frame["y"] - frame["mean"])
        latent = frame["mean"] + errors.isf(beyond)
        end = entry + FOLLOW_UP if self.censored else np.inf
        response = np.exp if self.dist in OF_LOGARITHM else np.asarray
        frame = frame.assign(y=response(np.minimum(latent, end)), entry=response(entry))
        options = {"dist": self.dist, "scale_formula": self.scale_formula, **sample.options}
        formula = f"y ~ {sample.terms}"
        if self.censored:
            fit = rc.tobit(formula, frame, right_censored=latent > end, entry="entry", **options)
        else:
            fit = rc.truncreg(formula, frame, left="entry", **options)
        if len(fit.params) < scenario.p:
            return
        yield from coefficient_records(fit, sample.truth)
        true = [f"x{j} = {b}" for j, b in enumerate(sample.truth[1:], 1)]
        yield from rejects("LR test", lambda: fit.lr_test(true))
        if self.scale_formula:
            yield from covers("log scale", fit.tidy_scale(ALPHA), 0.0)
        elif fit.family.scale is None:
            yield from covers("sigma", fit.tidy_scale(ALPHA), 1.0)
        median = fit.predict(sample.new, "quantile", q=0.5, interval="confidence", alpha=ALPHA)
        yield from covers("median", median, response(sample.new["mean"].item() + errors.median()))


def subject(name: str, model: Model, *scenarios: s.Scenario) -> Subject:
    return Subject(name, scenarios, model.records, share=0.75)


S = s.Scenario
SIZES = (S(40, 2), S(100, 4), S(100, 15))
SUBJECTS = [
    subject("entry", Model("weibull", censored=True), *SIZES, S(240, 4, clusters=12)),
    subject("entry, lognormal", Model("lognormal", censored=True), *SIZES),
    subject("entry, exponential", Model("exponential", censored=True), S(40, 2)),
    subject("truncreg, logistic", Model("logistic"), *SIZES),
    subject("truncreg, t", Model("t"), S(40, 2), S(100, 15)),
    subject("truncreg, Weibull", Model("weibull"), S(40, 2), S(100, 15)),
    subject("truncreg, scale formula", Model("gaussian", scale_formula="~ x1"), *SIZES),
]
