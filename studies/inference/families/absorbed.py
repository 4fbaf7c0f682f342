"""Least squares, Tobit and interval regression with absorbed effects, from 2 to 20 rows a unit."""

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

SLOPES = np.array([1.0, 0.5])


@dataclass(frozen=True)
class Panel(s.Scenario):
    """`units` with n / units rows each, and with `periods` an effect for each of those too.

    The first regressor follows the effects. The second is a treatment that starts halfway, in half
    of the units or in so many `treated`.
    """

    units: int = 0
    periods: bool = False
    censored: float = 0.5
    treated: int = 0

    def __str__(self) -> str:
        parts: list[object] = [f"{self.units} units of {self.n // self.units}"]
        parts += [self.periods and "two factors", self.treated and f"{self.treated} treated"]
        parts += [self.censored != 0.5 and f"{self.censored:.0%} censored"]
        parts += [self.errors != "normal" and f"{self.errors} errors", self.weights]
        return ", ".join(part for part in parts if isinstance(part, str))

    @property
    def limit(self) -> float:
        """Roughly the quantile of the latent response that is `censored`."""
        return float(2 * stats.norm.ppf(self.censored))

    def draw(self, rng: np.random.Generator) -> s.Sample:
        length = self.n // self.units
        unit, time = np.divmod(np.arange(self.n), length)
        effect = rng.normal(size=self.units)[unit] + self.periods * (time / length - 0.5)
        own = rng.normal(size=self.n)
        treated = 1.0 * (unit < (self.treated or self.units // 2)) * (time >= length // 2)
        frame = pd.DataFrame(
            {"x": own + effect / 2, "treated": treated, "unit": unit, "time": time}
        )
        mean = frame[["x", "treated"]] @ SLOPES + effect
        frame = frame.assign(mean=mean, y=mean + self._errors(own, rng))
        frame["w"] = np.exp(rng.normal(0, 0.7, self.units))[unit]
        options = {"weights": "w", "weight_type": self.weights} if self.weights else {}
        return s.Sample(
            frame, "x + treated | unit" + " + time" * self.periods, options, SLOPES, frame
        )


def records(estimator: str, panel: Any, sample: s.Sample, **options: Any) -> Iterator[Record]:
    frame, model, options = sample.frame, f"y ~ {sample.terms}", options | sample.options
    if estimator == "ols":
        fit: Any = rc.ols(model, frame, **options)
    elif estimator == "tobit":
        fit = rc.tobit(model, frame, left=panel.limit, **options)
    else:
        binned = frame.assign(low=np.floor(frame.y), high=np.floor(frame.y) + 1)
        fit = rc.intreg(f"low + high ~ {sample.terms}", binned, **options)
    if len(table := fit.tidy(ALPHA)) < len(SLOPES):  # no treated unit was left
        return
    yield from covers("first slope", table[:1], SLOPES[0])
    yield from covers("treatment", table[1:], SLOPES[1])
    yield from rejects("Wald test", lambda: fit.wald_test(np.eye(2), SLOPES))
    yield Record("first slope", "ratio", fit.params["x"] / SLOPES[0])
    yield Record("sigma", "ratio", fit.scale)
    weights = frame.w if panel.weights else None
    if estimator == "ols":
        yield from covers("mean", fit.average_predictions(), np.average(frame["mean"], 0, weights))
        return
    yield from covers("sigma", fit.tidy_scale(ALPHA), 1.0)
    if estimator == "tobit":
        effect = SLOPES[0] * np.average(stats.norm.cdf(frame["mean"] - panel.limit), 0, weights)
        found = fit.marginal_effects(variables="x", alpha=ALPHA)
        yield Record("marginal effect", "ratio", found.estimate.item() / effect)
        yield from covers("marginal effect", found, effect)


def panel(units: int, rows: int, **options: Any) -> Panel:
    return Panel(units * rows, 2, units=units, **options)


BY_LENGTH = [panel(1200 // rows, rows) for rows in (2, 3, 5, 10, 20)]
FEW = [
    panel(8, 10, periods=True, censored=0.3),
    panel(30, 3, periods=True, censored=0.3),
    panel(60, 4, weights="sampling"),
]
ONE_TREATED = panel(50, 10, periods=True, treated=1, censored=0.2)
SUBJECTS = [
    Subject(
        "ols, absorbed",
        (BY_LENGTH[0], BY_LENGTH[-1], *FEW, panel(5, 6, periods=True), ONE_TREATED),
        partial(records, "ols"),
    ),
    Subject("ols, absorbed, robust", FEW[:2], partial(records, "ols", cov="robust")),
    Subject(
        "tobit, absorbed",
        (*BY_LENGTH, panel(240, 5, censored=0.78), panel(200, 4, periods=True), *FEW, ONE_TREATED),
        partial(records, "tobit"),
    ),
    Subject(
        "tobit, absorbed, classical",
        (BY_LENGTH[0], *FEW[:2]),
        partial(records, "tobit", cov="classical"),
    ),
    Subject(
        "intreg, absorbed", (BY_LENGTH[0], BY_LENGTH[2], FEW[0]), partial(records, "intreg"), 0.5
    ),
]
