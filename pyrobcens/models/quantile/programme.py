"""The linear programme behind quantile regression."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.matrix import Matrix

# The response is conditioned to a spread of one, so a smaller residual is rounding error.
ZERO = 1e-13
# A change of the quantile by this share of one row's weight passes no row, yet exceeds rounding.
_SLIGHTLY = 2e-8


@dataclass(frozen=True)
class Programme:
    """Minimise ``sum(above * max(r, 0) + below * max(-r, 0))`` over b, where ``r = y - X b``.

    The dual maximises ``y'd`` subject to ``X'd = 0`` and ``-below <= d <= above``. A fit is
    optimal when some such d equals `above` wherever r > 0 and ``-below`` wherever r < 0.
    """

    X: Matrix
    y: Floats
    above: Floats
    below: Floats

    @cached_property
    def weights(self) -> Floats:
        """The change in the objective's slope as a residual changes sign."""
        return self.above + self.below

    def residuals(self, coef: Floats) -> Floats:
        fitted = self.X.times(coef)
        return np.subtract(self.y, fitted, out=fitted)

    def objective(self, residuals: Floats) -> float:
        return float(self.slopes(residuals) @ residuals)

    def slopes(self, residuals: Floats) -> Floats:
        """The dual values that the residuals' signs force."""
        return (residuals > 0) * self.weights - self.below

    def globbed(self, kept: Ints, y: Floats, slopes: Floats, radius: float) -> Programme:
        """The `kept` rows with the response `y`, and all others summed into a few last rows.

        That "glob" (Portnoy and Koenker 1997) is the linear term that they add to the objective
        while they keep their `slopes`. It lies above every fit with coefficients within `radius`.
        """
        slopes = slopes.copy()
        slopes[kept] = 0.0
        X = self.X.with_totals(kept, slopes)
        reach = 1 + X.take(slice(len(kept), None)).sizes().times(np.ones(X.shape[1]))
        return Programme(
            X,
            np.append(y, radius * reach),
            np.append(self.above[kept], np.ones(len(reach))),
            np.append(self.below[kept], np.zeros(len(reach))),
        )


@dataclass(frozen=True)
class Vertex:
    """An optimal fit through the p rows of `basis`, with the dual values that prove it."""

    coef: Floats
    basis: Ints
    dual: Floats
    unique: bool


def just_below(quantile: float, weights: Floats) -> float:
    """A quantile so little lower that it only chooses among equally good fits: the lowest.

    That choice depends neither on the order of the rows nor on how the columns are coded.
    """
    return quantile - _SLIGHTLY * min(quantile, 1 - quantile) * float(weights.min() / weights.sum())


def check_loss(residuals: Floats, quantile: float) -> Floats:
    """``r (q - (r < 0))``, of Koenker and Bassett (1978), Econometrica 46, 33-50."""
    return residuals * (quantile - (residuals < 0))


def median_nonzero(sizes: Floats, zero: float = ZERO) -> float:
    """The median of the sizes that exceed `zero`, or 1 if none does."""
    middle = (len(sizes) + np.count_nonzero(sizes <= zero)) // 2
    return float(np.partition(sizes, middle)[middle]) if middle < len(sizes) else 1.0
