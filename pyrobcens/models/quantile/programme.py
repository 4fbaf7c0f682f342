"""The linear programme behind quantile regression."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Floats, Ints, take_rows


@dataclass(frozen=True)
class Programme:
    """Minimise ``sum(above * max(r, 0) + below * max(-r, 0))`` over b, where ``r = y - X b``.

    The dual maximises ``y'd`` subject to ``X'd = 0`` and ``-below <= d <= above``. A fit is
    optimal when some such d equals `above` wherever r > 0 and ``-below`` wherever r < 0.
    """

    X: Floats
    y: Floats
    above: Floats
    below: Floats

    @cached_property
    def width(self) -> Floats:
        """The change in the objective's slope as a residual changes sign: the row's weight."""
        return self.above + self.below

    def objective(self, residuals: Floats) -> float:
        return float(self.slopes(residuals) @ residuals)

    def slopes(self, residuals: Floats) -> Floats:
        """The dual values that the residuals' signs force."""
        return (residuals > 0) * self.width - self.below

    def restricted(self, rows: Ints, y: Floats, slopes: Floats, reach: float) -> Programme:
        """`rows` with the response `y`, and every other row held at its slope.

        The others add a linear term to the objective. It enters as one last row, which keeps the
        programme bounded and stays above every fit that is not further than `reach` from zero.
        """
        slopes = slopes.copy()
        slopes[rows] = 0.0
        X = np.empty((len(rows) + 1, self.X.shape[1]), order="F")
        X[:-1], X[-1] = take_rows(self.X, rows), slopes @ self.X
        return Programme(
            X,
            np.append(y, reach * (1 + np.abs(X[-1]).sum())),
            np.append(self.above[rows], 1.0),
            np.append(self.below[rows], 0.0),
        )


@dataclass(frozen=True)
class Vertex:
    """An optimal fit through the p rows of `basis`, with the dual values that prove it."""

    coef: Floats
    basis: Ints
    dual: Floats
    unique: bool


def typical_size(sizes: Floats, zero: float = 0.0) -> float:
    """The median of the sizes that exceed `zero`, or 1 if none does."""
    middle = (len(sizes) + np.count_nonzero(sizes <= zero)) // 2
    return float(np.partition(sizes, middle)[middle]) if middle < len(sizes) else 1.0
