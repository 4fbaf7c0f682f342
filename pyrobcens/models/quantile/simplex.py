"""The simplex method with long steps, which makes a quantile fit exact and proves it optimal.

A vertex is the fit through the p rows of a basis. Along an edge one of them leaves, and the step
passes every row that it pays to pass (Barrodale and Roberts 1973, SIAM J. Numer. Anal. 10,
839-848). A vertex is degenerate if further rows tie with it.
"""

from enum import Enum, auto

import numpy as np

from pyrobcens.core.arrays import EPS, Floats, Ints
from pyrobcens.errors import ConvergenceError
from pyrobcens.models.quantile.programme import Programme, Vertex

# Tied rows are perturbed by distinct residuals of about this size. They act as infinitesimals:
# they order the ties, so that the method cannot cycle, and never reach the coefficients.
_INFINITESIMAL = 1e-100
# Pivots may magnify those, but never to the size of a true residual.
_LEAST_TRUE_RESIDUAL = 1e-70
# An edge is flat if its slope is below this share of its row's weight.
_FLAT = 1e-7
# A step ends when only this share of its slope is left. Past the last kink of a censored objective
# the slope is zero, and rounding must not make it fall for ever.
_LEVEL = 1e-10
# Bounds, with room to spare, on the relative rounding error of a residual and of a dual value.
_PRIMAL_ROUNDING, _DUAL_ROUNDING = 4 * EPS, 8 * EPS
# From a good basis it takes a few pivots for each column. This many mean that it is cycling.
_MAX_PIVOTS, _MAX_PIVOTS_PER_COLUMN = 2000, 200


class _Pivot(Enum):
    OPTIMAL = auto()  # no edge descends
    DEGENERATE = auto()  # the basis changed, but the fit did not
    MOVED = auto()


class Simplex:
    """The simplex method on one programme, at the vertex of its present `basis`.

    `ties`, with a value for each row, orders those that tie with the first vertex.
    """

    def __init__(self, lp: Programme, basis: Ints, ties: Floats | None = None) -> None:
        self.lp, self.basis = lp, basis.copy()
        self._sizes = lp.matrix.sizes()
        self._column_sizes = self._sizes.cross(lp.weights)
        self._max_pivots = _MAX_PIVOTS + _MAX_PIVOTS_PER_COLUMN * len(basis)
        self._compute_vertex(ties)

    def minimise(self) -> Vertex:
        for _ in range(self._max_pivots):
            dual = self._dual()
            if self._pivot(dual[self.basis]) is _Pivot.OPTIMAL:
                coef, basis = self.coef, self.basis.copy()
                return Vertex(coef, basis, dual, self._is_unique(dual[basis]))
        raise _stalled()

    def _compute_vertex(self, ties: Floats | None = None) -> None:
        """Solve for the vertex afresh, so that no error builds up, and perturb its ties."""
        X, y, basis = self.lp.matrix, self.lp.y, self.basis
        self._invert()
        self.coef = self.inverse @ y[basis]
        self.coef += self.inverse @ (y - X.times(self.coef))[basis]
        self.residuals = y - X.times(self.coef)
        # The usual forward error bound, from the basis's residuals and their own rounding.
        rounding = _PRIMAL_ROUNDING * np.abs(self.coef)
        misfit = 2 * np.abs(self.residuals[basis]) + self._sizes.times(rounding)[basis]
        error = rounding + self._inverse_sizes @ misfit
        tied = np.flatnonzero(np.abs(self.residuals) <= self._sizes.times(error))
        if len(tied) > len(basis):
            order = np.random.default_rng(0).normal(size=len(tied)) if ties is None else ties[tied]
            self.residuals[tied] = _INFINITESIMAL * order
        self.residuals[basis] = 0.0

    def _dual(self) -> Floats:
        """The dual values of this vertex: ``X'd = 0``, with only the basis free to break bounds."""
        dual = self.lp.slopes(self.residuals)
        dual[self.basis] = 0.0
        dual[self.basis] = -self.lp.matrix.cross(dual) @ self.inverse
        return dual

    def _pivot(self, dual: Floats) -> _Pivot:
        """Take the steepest edge, given the `dual` values of the basis."""
        X, basis = self.lp.matrix, self.basis
        over, under = dual - self.lp.above[basis], -dual - self.lp.below[basis]
        descent = np.maximum(over, under) - self._dual_error()
        if descent.max() <= 0:
            return _Pivot.OPTIMAL
        leaving = int(
            np.argmax(descent / np.sqrt(np.einsum("ij,ij->j", self.inverse, self.inverse)))
        )
        edge = self.inverse[:, leaving] * (-1.0 if over[leaving] > under[leaving] else 1.0)
        entering = self._line_search(X.times(edge), descent[leaving])
        if entering is None:
            return _Pivot.MOVED  # only a tilted edge falls for ever
        basis[leaving] = entering
        if abs(self.residuals[entering]) > _LEAST_TRUE_RESIDUAL:
            self._compute_vertex()
            return _Pivot.MOVED
        self._invert()
        self.residuals -= X.times(self.inverse @ self.residuals[basis])
        self.residuals[basis] = 0.0
        return _Pivot.DEGENERATE

    def _line_search(self, change: Floats, descent: float) -> int | None:
        """The row at which the objective turns upward as fitted values move along `change`.

        Each row that is passed adds to the slope, so this is a weighted quantile of the steps.
        """
        # A residual of exactly zero counts as negative, as it does in the slopes.
        is_ahead = np.where(self.residuals > 0, change > 0, change < 0)
        is_ahead[self.basis] = False
        ahead = np.flatnonzero(is_ahead)
        ahead = ahead[np.argsort(self.residuals[ahead] / change[ahead])]
        rise = np.cumsum(self.lp.weights[ahead] * np.abs(change[ahead]))
        place = np.searchsorted(rise, descent * (1 - _LEVEL))
        return int(ahead[place]) if place < len(ahead) else None

    def _is_unique(self, dual: Floats) -> bool:
        """Whether the optimum stays put when every flat edge is tilted slightly downhill.

        A flat edge alone proves nothing, since tied rows can block it (Mangasarian 1979, Linear
        Algebra Appl. 25, 151-162).
        """
        basis = self.basis
        margin = _FLAT * self.lp.weights[basis] + 2 * self._dual_error()
        upper, lower = dual > self.lp.above[basis] - margin, dual < margin - self.lp.below[basis]
        if not (upper | lower).any():
            return True
        tilt = (2 * margin * (1.0 * upper - lower)) @ self.lp.X[basis]
        for _ in range(self._max_pivots):
            outcome = self._pivot(self._dual()[self.basis] + tilt @ self.inverse)
            if outcome is not _Pivot.DEGENERATE:
                return outcome is _Pivot.OPTIMAL
        raise _stalled()

    def _dual_error(self) -> Floats:
        return _DUAL_ROUNDING * (self._column_sizes @ self._inverse_sizes)

    def _invert(self) -> None:
        if (inverse := self.lp.matrix.inverse(self.basis)) is None:
            raise _stalled()
        self.inverse, self._inverse_sizes = inverse, np.abs(inverse)


def _stalled() -> ConvergenceError:
    return ConvergenceError(
        "The simplex method stalled on rounding error before it could prove the fit optimal. "
        "Look for columns that are nearly collinear, or for values that dwarf all the others."
    )
