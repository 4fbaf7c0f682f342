"""M and MM with absorbed effects, from 2 to 20 rows a unit.

The efficiency is the ratio of the two mean squared errors that are recorded.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

import pyrobcens as rc
from studies.inference import scenarios as s
from studies.inference.checks import ALPHA, Record, Subject, covers, rejects

BAD_SHARE, SHIFT = 0.1, 10.0


@dataclass(frozen=True)
class Panel(s.Scenario):
    """`units` with n / units rows each, and perhaps a second factor of so many `others` levels.

    The first regressor follows the effects. The second is a treatment that starts halfway, in half
    of the units. Bad rows have their response, or their first regressor, shifted.
    """

    units: int = 0
    others: int = 0
    bad: Literal["vertical outliers", "leverage points"] | None = None

    def __str__(self) -> str:
        parts: list[object] = [f"{self.units} units of {self.n // self.units}", self.bad]
        parts += [self.others and f"{self.others} other levels"]
        parts += [self.errors != "normal" and f"{self.errors} errors"]
        return ", ".join(part for part in parts if isinstance(part, str))

    def draw(self, rng: np.random.Generator) -> s.Sample:
        n, length = self.n, self.n // self.units
        unit, time = np.divmod(np.arange(n), length)
        other = time if self.others == length else rng.permutation(n) % max(self.others, 1)
        effect = rng.normal(size=self.units)[unit] + rng.normal(size=other.max() + 1)[other]
        own, treated = rng.normal(size=n), (unit % 2 == 1) & (time >= length // 2)
        x, truth = own + effect, np.array([1.0, s.FIRST_SLOPE])
        y = x + truth[1] * treated + effect + self._errors(own, rng)
        bad = SHIFT * (rng.random(n) < BAD_SHARE)
        x, y = (
            x + bad * (self.bad == "leverage points"),
            y + bad * (self.bad == "vertical outliers"),
        )
        frame = pd.DataFrame(
            {"y": y, "x": x, "treated": 1.0 * treated, "unit": unit, "other": other}
        )
        return s.Sample(
            frame, "x + treated | unit" + " + other" * bool(self.others), {}, truth, frame
        )


def records(estimator: Any, scenario: Any, sample: s.Sample) -> Iterator[Record]:
    model, truth = f"y ~ {sample.terms}", sample.truth
    fit = estimator(model, sample.frame)
    table = fit.tidy(ALPHA)
    yield from covers("first slope", table[:1], truth[0])
    yield from covers("treatment", table[1:], truth[1])
    yield from rejects("Wald test", lambda: fit.wald_test(np.eye(2), truth))
    yield Record("first slope", "ratio", fit.params["x"] / truth[0])
    if scenario.errors == "normal" and not scenario.bad:
        yield Record("scale", "ratio", fit.scale)
    for name, each in (("", fit), (" of least squares", rc.ols(model, sample.frame))):
        error = scenario.n * (each.params["x"] - truth[0]) ** 2
        yield Record(f"n times the squared error{name}", "ratio", error)


def panel(units: int, rows: int, **options: Any) -> Panel:
    return Panel(units * rows, 3, units=units, **options)


SCENARIOS = (
    *(panel(600 // rows, rows) for rows in (2, 3, 5, 10, 20)),
    panel(120, 5, others=5),
    panel(120, 5, others=60),
    panel(10, 6),
    panel(30, 2),
    panel(15, 4, others=4),
    panel(60, 3, errors="skewed"),
    panel(60, 3, errors="t3"),
    *(panel(600 // rows, rows, bad="vertical outliers") for rows in (2, 10)),
    *(panel(600 // rows, rows, bad="leverage points") for rows in (2, 10)),
)
SUBJECTS = [
    Subject("mm, absorbed effects", SCENARIOS, partial(records, rc.mm)),
    Subject("m, absorbed effects", SCENARIOS, partial(records, rc.m), share=0.5),
]
