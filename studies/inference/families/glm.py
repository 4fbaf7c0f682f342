"""Generalised linear models, with and without bounds, on clean rows and with bad leverage points.

A scenario's mean is the linear predictor. Its Gaussian errors become the response through their
ranks, so that clustered rows depend on each other while each keeps its family's law.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

import pyrobcens as rc
from pyrobcens.core.arrays import Floats
from studies.inference import scenarios as s
from studies.inference.checks import ALPHA, Record, Subject, coefficient_records, covers, rejects

TRIALS, DISPERSION = 8, 0.5
# Bad rows have the first regressor here, and the lowest response that their family allows.
BAD_X, LOWEST_GAMMA = 6.0, 0.01


@dataclass(frozen=True)
class Contaminated(s.Scenario):
    """With a share of bad leverage points."""

    bad: float = 0.0


@dataclass(frozen=True)
class Model:
    """A family, and by how much its linear predictor is raised above the scenario's."""

    family: str
    link: str | None = None
    trials: int | None = None
    shift: float = 0.0

    def mean(self, eta: Any) -> Any:
        inverses = {"probit": special.ndtr, "cloglog": lambda z: -np.expm1(-np.exp(z))}
        default = special.expit if self.family == "binomial" else np.exp
        return inverses.get(self.link or "", default)(eta + self.shift)

    def quantile(self, u: Floats, eta: Floats) -> Floats:
        mu, size = self.mean(eta), 1 / DISPERSION
        if self.family == "binomial":
            return stats.binom.ppf(u, self.trials or 1, mu)
        if self.family == "poisson":
            return stats.poisson.ppf(u, mu)
        if self.family == "gamma":
            return special.gammaincinv(size, u) * mu / size
        return stats.nbinom.ppf(u, size, size / (size + mu))

    def frame(self, scenario: s.Scenario, sample: s.Sample) -> pd.DataFrame:
        eta = sample.frame["mean"].to_numpy()
        frame = sample.frame.assign(y=self.quantile(special.ndtr(sample.frame.y - eta), eta))
        bad = frame.index[: round(getattr(scenario, "bad", 0) * scenario.n)]
        frame.loc[bad, ["x1", "y"]] = BAD_X, LOWEST_GAMMA * (self.family == "gamma")
        return frame

    def fit(self, estimator: Any, frame: pd.DataFrame, sample: s.Sample, **options: Any) -> Any:
        own = {"family": self.family, "link": self.link, "trials": self.trials}
        return estimator(f"y ~ {sample.terms}", frame, **own | sample.options | options)

    def truth(self, sample: s.Sample) -> Floats:
        return sample.truth + self.shift * np.eye(len(sample.truth))[0]


MODELS = {
    "logit": Model("binomial", shift=-0.5),
    "probit": Model("binomial", "probit", shift=-0.5),
    "cloglog": Model("binomial", "cloglog", shift=-1.0),
    "trials": Model("binomial", trials=TRIALS, shift=-0.5),
    "Poisson": Model("poisson", shift=0.5),
    "negative binomial": Model("negative_binomial", shift=1.5),
    "Gamma": Model("gamma"),
}


def fit_records(
    estimator: Any, model: Model, options: dict[str, Any], scenario: s.Scenario, sample: s.Sample
) -> Iterator[Record]:
    fit = model.fit(estimator, model.frame(scenario, sample), sample, **options)
    truth = model.truth(sample)
    if not np.isfinite(fit.params).all():
        return
    yield from coefficient_records(fit, truth)
    predicted = fit.predict(sample.new, interval="confidence", alpha=ALPHA)
    yield from covers("mean", predicted, model.mean(sample.new["mean"].item()))
    if not isinstance(scenario, Contaminated):
        yield from rejects("overdispersion test", fit.overdispersion_test)
    if fit.covariance.kind == "classical" and fit.estimator == "glm":
        slopes = [f"{name} = {value}" for name, value in zip(fit.params.index, truth, strict=True)]
        yield from rejects("ratio test", lambda: fit.lr_test(slopes[1:]))
        yield from rejects("ratio test, one", lambda: fit.lr_test(slopes[-1]))


def overdispersed_records(shift: float, scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
    """A Poisson fit to negative binomial counts. Its intercept is biased, so it is not recorded."""
    model = Model("negative_binomial", shift=shift)
    fit = model.fit(rc.robust_glm, model.frame(scenario, sample), sample, family="poisson")
    records = coefficient_records(fit, model.truth(sample))
    yield from (record for record in records if record.quantity != "intercept")
    yield from rejects("overdispersion test", fit.overdispersion_test, "power")


def efficiency_records(model: Model, scenario: s.Scenario, sample: s.Sample) -> Iterator[Record]:
    """Each fit's mean squared error in the metric of Fisher's information, whose bound is one."""
    frame = model.frame(scenario, sample)
    fits = [model.fit(estimator, frame, sample) for estimator in (rc.glm, rc.robust_glm)]
    information = np.linalg.inv(fits[0].cov_params())
    for fit in fits:
        error = fit.params.to_numpy() - model.truth(sample)
        yield Record(f"error of {fit.estimator}", "ratio", error @ information @ error / len(error))


def subjects(
    estimator: Any, names: Sequence[str], scenarios: Sequence[s.Scenario], **options: Any
) -> Iterator[Subject]:
    for name in names:
        label = ", ".join([estimator.__name__, name, *options.values()])
        yield Subject(label, scenarios, partial(fit_records, estimator, MODELS[name], options))


INDEPENDENT = (
    s.Scenario(30, 2),
    s.Scenario(40, 5),
    s.Scenario(100, 10),
    s.Scenario(200, 4),
    s.Scenario(60, 3, "lognormal"),
    s.Scenario(60, 6, "groups"),
)
DEPENDENT = (s.SAMPLING_WEIGHTS[1], s.CLUSTERS[0], s.CLUSTERS[3])
CONTAMINATED = [Contaminated(n, p, bad=0.05) for n, p in ((60, 2), (200, 4), (1000, 4))]
MAIN = [name for name in MODELS if name not in ("probit", "cloglog")]
SUBJECTS = [
    *subjects(rc.robust_glm, MAIN, (*INDEPENDENT, *DEPENDENT, *CONTAMINATED)),
    *subjects(rc.robust_glm, ["probit", "cloglog"], (*INDEPENDENT[1:4], CONTAMINATED[1])),
    *subjects(rc.robust_glm, MAIN, INDEPENDENT[:3], cov="classical"),
    *subjects(rc.glm, MAIN, INDEPENDENT),
    *subjects(rc.glm, MAIN, (*INDEPENDENT[:3], *DEPENDENT[1:]), cov="robust"),
    *(
        Subject(
            f"robust_glm, Poisson for overdispersed counts near {mean:,}",
            (*INDEPENDENT[:4], CONTAMINATED[1]),
            partial(overdispersed_records, np.log(mean) - s.INTERCEPT),
        )
        for mean in (7, 22_000)
    ),
    *(
        Subject(
            f"robust_glm, efficiency, {name}",
            (s.Scenario(200, 2), s.Scenario(200, 4), s.Scenario(200, 4, "lognormal")),
            partial(efficiency_records, model),
        )
        for name, model in MODELS.items()
    ),
]
