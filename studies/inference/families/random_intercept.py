"""Tobit and interval regression with a random intercept, from 2 to 20 rows a unit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import pyrobcens as rc
from studies.inference import scenarios as s
from studies.inference.checks import ALPHA, Record, Subject, coefficient_records, covers, rejects

_SEEN, _UNSEEN = 0, -1  # the units of the two new rows


@dataclass(frozen=True)
class Panel(s.Scenario):
    """`units` with n / units rows each or, if `unequal`, from a few to twice that many.

    The first regressor varies within units and between them. The last treats every third unit.
    """

    units: int = 0
    group_scale: float = 1.0
    censored: float = 0.4
    unequal: bool = False

    def __str__(self) -> str:
        sizes = f"{self.units} units of {'about ' * self.unequal}{self.n // self.units}"
        weighted = ", weighted" * bool(self.weights)
        return f"{sizes}, group scale {self.group_scale:g}, {self.censored:.0%} censored{weighted}"

    @property
    def limit(self) -> float:
        """Roughly the quantile of the latent response that is `censored`."""
        spread = np.sqrt(1 + self.group_scale**2 + 2 * s.FIRST_SLOPE**2)
        return float(s.INTERCEPT + spread * stats.norm.ppf(self.censored))

    def draw(self, rng: np.random.Generator) -> s.Sample:
        position = (np.arange(self.n) + 0.5) / self.n
        unit = np.append([_SEEN, _UNSEEN], self.units * position ** (0.5 if self.unequal else 1))
        unit = unit.astype(int)
        X = rng.normal(size=(len(unit), self.p - 1))
        X[:, 0] += rng.normal(size=self.units + 1)[unit]
        X[:, -1] = unit % 3 == 1
        truth = np.r_[s.INTERCEPT, s.FIRST_SLOPE, np.zeros(self.p - 2)]
        mean = truth[0] + X @ truth[1:]
        own = mean + rng.normal(0, self.group_scale, self.units + 1)[unit]
        frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(1, self.p)])
        terms = " + ".join([*frame.columns, "(1 | unit)"])
        frame = frame.assign(unit=unit, mean=mean, own=own, y=own + rng.normal(size=len(unit)))
        frame["w"] = np.exp(rng.normal(0, 0.7, self.units + 1))[unit]
        options = {"weights": "w", "weight_type": self.weights} if self.weights else {}
        return s.Sample(frame[2:], terms, options, truth, frame[:2])


def records(
    scenario: Any, sample: s.Sample, *, width: float = 0.0, cov: Any = None
) -> Iterator[Record]:
    """With a `width`, responses are known only to intervals of so many scales."""
    frame, tau, options = sample.frame, scenario.group_scale, {"cov": cov, **sample.options}
    if width:
        frame = frame.assign(low=(low := np.floor(frame.y / width) * width), high=low + width)
        fit: Any = rc.intreg(f"low + high ~ {sample.terms}", frame, **options)
    else:
        fit = rc.tobit(f"y ~ {sample.terms}", frame, left=scenario.limit, **options)
    yield from coefficient_records(fit, sample.truth)
    yield Record("first slope", "ratio", fit.params["x1"] / s.FIRST_SLOPE)
    yield Record("sigma", "ratio", fit.scale)
    if tau:
        yield Record("group scale", "ratio", fit.group_scale / tau)
    scales = fit.tidy_scale(ALPHA)
    for name, truth in zip(scales.index, (1.0, tau, tau**2 / (1 + tau**2)), strict=True):
        yield from covers(name.replace("_", " "), scales.loc[[name]], truth)
    if fit.covariance.kind == "classical":
        yield from rejects("pooled test", fit.pooled_test, "power" if tau else "size")
        yield from rejects("LR test between units", partial(fit.lr_test, fit.params.index[-1]))
    yield from _predictions(fit, scenario, sample, censored=not width)


def _predictions(fit: Any, panel: Panel, sample: s.Sample, *, censored: bool) -> Iterator[Record]:
    new, total = sample.new, np.hypot(1, panel.group_scale)
    means, responses = (fit.predict(new, interval=kind) for kind in ("confidence", "prediction"))
    yield from covers("a seen unit's mean", means[:1], new["own"].iloc[0])
    yield from covers("new response, seen unit", responses[:1], new["y"].iloc[0])
    yield from covers("new response, unseen unit", responses[1:], new["y"].iloc[1])
    if censored:
        above = stats.norm.cdf((new["mean"].iloc[1] - panel.limit) / total)
        yield from covers(
            "probability", fit.predict(new[1:], "probability", interval="confidence"), above
        )
        each = stats.norm.cdf((sample.frame["mean"] - panel.limit) / total)
        effect = s.FIRST_SLOPE * np.average(each, weights=sample.frame.w if panel.weights else None)
        yield from covers("marginal effect", fit.marginal_effects(alpha=ALPHA)[:1], effect)


def panel(units: int, rows: int, **options: Any) -> Panel:
    return Panel(units * rows, 4, units=units, **options)


BY_LENGTH = [panel(600 // rows, rows) for rows in (2, 3, 5, 10, 20)]
FEW = [
    panel(8, 6),
    panel(20, 2),
    panel(12, 10, unequal=True, group_scale=0.5),
    panel(12, 5, group_scale=0.0),
    panel(30, 4, group_scale=3.0),
    panel(40, 5, censored=0.75),
]
SUBJECTS = [
    Subject("tobit, random intercept", (*BY_LENGTH, *FEW), records, share=0.75),
    Subject(
        "tobit, random intercept, robust",
        (FEW[0], FEW[2], panel(40, 4, weights="sampling")),
        partial(records, cov="robust"),
        share=0.75,
    ),
    Subject("intreg, random intercept", FEW[:2], partial(records, width=1.5), share=0.5),
]
