"""What a model of two equations predicts, from the outcome's index and the probit's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Gaussian
from pyrobcens.models.selection.probit import CERTAIN
from pyrobcens.results.prediction import Point, Prediction


@dataclass(frozen=True, kw_only=True)
class SelectedMean(Prediction):
    """The mean of a selected row: ``x'b + rho sigma lambda(z'g)``."""

    def value(self, at: Point) -> Floats:
        return self.slopes(at)[0]

    def slopes(self, at: Point) -> tuple[Floats, Point]:
        index, sigma, rho = at["selection"], at["sigma"], at["rho"]
        _, ratio, slope = Gaussian().log_cdf(np.nan_to_num(index).clip(-CERTAIN, CERTAIN))
        mean = np.where(index > -np.inf, at["location"] + rho * sigma * ratio, np.nan)
        in_others = {"selection": rho * sigma * slope, "sigma": rho * ratio, "rho": sigma * ratio}
        return mean, {"location": np.ones_like(mean)} | in_others


@dataclass(frozen=True, kw_only=True)
class OverallMean(Prediction):
    """The mean of all rows: `given` with the probit's chance, and otherwise the limit or zero."""

    given: Prediction
    equation: str

    def value(self, at: Point) -> Floats:
        chance, limit = special.ndtr(at[self.equation]), at.get("left", 0.0)
        return limit + chance * np.where(chance == 0, 0.0, self.given.value(at) - limit)

    def slopes(self, at: Point) -> tuple[Floats, Point]:
        index, limit = at[self.equation], at.get("left", 0.0)
        chance, (mean, slopes) = special.ndtr(index), self.given.slopes(at)
        gain = np.where(chance == 0, 0.0, mean - limit)
        slopes = {name: chance * slopes.get(name, 0.0) for name in self.units}
        slopes[self.equation] += gain * np.exp(Gaussian().log_density(index).value)
        return limit + chance * gain, slopes


@dataclass(frozen=True, kw_only=True)
class Chance(Prediction):
    """The chance that a row is selected."""

    equation: str

    def value(self, at: Point) -> Floats:
        return np.asarray(special.ndtr(at[self.equation]))
