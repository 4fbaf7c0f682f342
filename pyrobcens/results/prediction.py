"""What a model says of itself in order to have margins, expressions, term tests and contrasts.

It names its `Estimates`, in ``Results._parameters``. It gives its `Prediction`, in
``Results._prediction``, as a function of each row's linear indices and of the other parameters.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyrobcens.core.arrays import Floats
from pyrobcens.data.table import PerRow

#: By name, the rows' linear indices, the ancillary parameters and a prediction's `inputs`.
#: An array of length one stands for every row.
Point = Mapping[str, Floats]
Link = Literal["identity", "log", "logit"]

# Steps, in a prediction's units, that balance rounding against truncation: for a first difference,
# and for a difference of what may itself be one.
_STEP, _LONGER_STEP = 1e-5, 3e-4


class Estimates(NamedTuple):
    """An equation's coefficients in the user's units, or one ancillary parameter such as sigma.

    `gradients` has a row for each value: its derivative in the parameters of the fit's covariance.
    Trailing zeros may be left out. An estimate whose error is unknown has NaN.
    """

    values: Floats
    gradients: Floats

    @classmethod
    def one(cls, value: float, gradient: ArrayLike) -> Estimates:
        return cls(np.array([value], float), np.atleast_2d(np.asarray(gradient, float)))

    def moved_by(self, change: Floats) -> Floats:
        """The change in the values after one in the covariance's parameters."""
        return self.gradients @ change[: self.gradients.shape[1]]


class RowEffects(NamedTuple):
    """What is added to each row's first index, such as its unit's absorbed effect.

    It may be infinite, or NaN to leave a row out. `gradients` has a row for each, as `Estimates`
    has: an absorbed effect falls as the slopes rise, by its unit's mean of x.

    Or they are the sparse dummies of the units. A quantity's row of derivatives in the units'
    effects then goes to `errors`, which gives its gradient through them, and the variance that
    their own noise adds.
    """

    values: Floats
    gradients: Any
    errors: Callable[[Floats], tuple[Floats, Floats]] | None = None


@dataclass(frozen=True, kw_only=True)
class Prediction(ABC):
    """A prediction for each row. Only `value` is needed: derivatives default to differences.

    Attributes
    ----------
    units : mapping
        The parameters that it reads, each with a change over which it bends: sigma for the index of
        a Tobit and for sigma itself, 1 for that of a probit, ``1 - |rho|`` for a correlation.
    inputs : mapping
        Further values for each row, such as limits: numbers, arrays or the names of columns.
    link : str
        The scale on which it is unbounded, and on which its intervals are symmetric.
    effects : RowEffects, optional
        For each of the rows that were asked for, complete or not.
    """

    units: Mapping[str, float]
    inputs: Mapping[str, PerRow] = field(default_factory=dict)
    link: Link = "identity"
    effects: RowEffects | None = None

    @abstractmethod
    def value(self, at: Point) -> Floats:
        """The prediction, element by element. Indices include their offsets."""

    @property
    def is_linear(self) -> bool:
        """Whether its slope in the first index is the same at every value of that index."""
        return False

    def check(self, inputs: Point, labels: pd.Index) -> None:  # noqa: B027
        """Refuse `inputs` that make no sense."""

    def slopes(self, at: Point) -> tuple[Floats, Point]:
        """The value, and its derivative in each parameter of `units`."""
        slopes = {}
        for name in self.units:
            up, down, width = self._around(at, name, _STEP)
            slopes[name] = (self.value(up) - self.value(down)) / width
        return self.value(at), slopes

    def curvatures(self, at: Point, name: str) -> Point:
        """The derivatives of the slopes in the index `name`."""
        up, down, width = self._around(at, name, _LONGER_STEP)
        above, below = self.slopes(up)[1], self.slopes(down)[1]
        return {other: (above[other] - below[other]) / width for other in self.units}

    def _around(self, at: Point, name: str, share: float) -> tuple[Point, Point, Floats]:
        step = share * self.units[name]
        up, down = at[name] + step, at[name] - step
        width = np.where(np.isfinite(up), up - down, step)  # as rounded, which is exact
        return {**at, name: up}, {**at, name: down}, width


@dataclass(frozen=True, kw_only=True)
class LinearPrediction(Prediction):
    """The first index itself."""

    units: Mapping[str, float] = field(default_factory=lambda: {"location": 1.0})

    @property
    def is_linear(self) -> bool:
        return True

    def value(self, at: Point) -> Floats:
        return at["location"]

    def slopes(self, at: Point) -> tuple[Floats, Point]:
        return at["location"], {"location": np.ones(1)}

    def curvatures(self, at: Point, name: str) -> Point:
        return {"location": np.zeros(1)}
