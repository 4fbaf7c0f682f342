"""The simplex method with long steps, which makes a quantile fit exact and proves it optimal.

A vertex is the fit through the p rows of a basis. Along an edge one of them leaves, and the step
passes every row that it pays to pass (Barrodale and Roberts 1973, SIAM J. Numer. Anal. 10,
839-848). A vertex is degenerate if further rows tie with it.
"""

from enum import Enum, auto

import numpy as np

from pyrobcens.core.arrays import EPS, Floats, Ints
from pyrobcens.core.matrix import DummyMatrix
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
        self._sizes = lp.X.sizes()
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
        X, y, basis = self.lp.X, self.lp.y, self.basis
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
        dual[self.basis] = -self.lp.X.cross(dual) @ self.inverse
        return dual

    def _pivot(self, dual: Floats) -> _Pivot:
        """Take the steepest edge, given the `dual` values of the basis."""
        X, basis = self.lp.X, self.basis
        over, under = dual - self.lp.above[basis], -dual - self.lp.below[basis]
        descent = np.maximum(over, under) - self._dual_error()
        if descent.max() <= 0:
            return _Pivot.OPTIMAL
        signs = np.where(over > under, -1.0, 1.0)
        if isinstance(X, DummyMatrix) and (outcome := self._pivot_levels(X, descent, signs)):
            return outcome
        leaving = int(
            np.argmax(descent / np.sqrt(np.einsum("ij,ij->j", self.inverse, self.inverse)))
        )
        change = X.times(self.inverse[:, leaving] * signs[leaving])
        ahead, rise = self._rows_ahead(change)
        place = np.searchsorted(rise, descent[leaving] * (1 - _LEVEL))
        if place == len(ahead):
            return _Pivot.MOVED  # only a tilted edge falls for ever
        return self._exchange(leaving, ahead[place])

    def _pivot_levels(self, X: DummyMatrix, descent: Floats, signs: Floats) -> _Pivot | None:
        """Take at once every descending edge that moves one level of a wide factor alone.

        Those are the edges of rows that are their levels' only ones in the basis.
        """
        codes, loadings = X.codes[self.basis], X.loadings[self.basis]
        is_alone = (loadings != 0) & (np.bincount(codes, loadings != 0)[codes] == 1)
        (leaving,) = (is_alone & (descent > 0)).nonzero()
        moves, levels = np.zeros(len(X.dummies)), codes[leaving]
        moves[levels] = signs[leaving] / loadings[leaving]
        ahead, rise = self._rows_ahead(moves[X.codes] * X.loadings, X.codes)
        first, end = np.searchsorted(X.codes[ahead], [levels, levels + 1])
        wanted = np.append(0, rise)[first] + descent[leaving] * (1 - _LEVEL)
        places = np.maximum(np.searchsorted(rise, wanted), first)
        ends = places < end
        return self._exchange(leaving[ends], ahead[places[ends]]) if ends.any() else None

    def _exchange(self, leaving: int | Ints, entering: Ints) -> _Pivot:
        X, basis = self.lp.X, self.basis
        basis[leaving] = entering
        if np.abs(self.residuals[entering]).max() > _LEAST_TRUE_RESIDUAL:
            self._compute_vertex()
            return _Pivot.MOVED
        self._invert()
        self.residuals -= X.times(self.inverse @ self.residuals[basis])
        self.residuals[basis] = 0.0
        return _Pivot.DEGENERATE

    def _rows_ahead(self, change: Floats, groups: Ints | None = None) -> tuple[Ints, Floats]:
        """The rows that fitted values pass as they move along `change`, and the slope's rise.

        They come in the order of the `groups`, and within each in that in which they are passed.
        The objective turns upward where the rise has made up for the edge's descent.
        """
        # A residual of exactly zero counts as negative, as it does in the slopes.
        is_ahead = np.where(self.residuals > 0, change > 0, change < 0)
        is_ahead[self.basis] = False
        ahead = np.flatnonzero(is_ahead)
        steps = self.residuals[ahead] / change[ahead]
        ahead = ahead[np.argsort(steps) if groups is None else np.lexsort((steps, groups[ahead]))]
        return ahead, np.cumsum(self.lp.weights[ahead] * np.abs(change[ahead]))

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
        tilt = self.lp.X.take(basis).cross(2 * margin * (1.0 * upper - lower))
        for _ in range(self._max_pivots):
            outcome = self._pivot(self._dual()[self.basis] + tilt @ self.inverse)
            if outcome is not _Pivot.DEGENERATE:
                return outcome is _Pivot.OPTIMAL
        raise _stalled()

    def _dual_error(self) -> Floats:
        return _DUAL_ROUNDING * (self._column_sizes @ self._inverse_sizes)

    def _invert(self) -> None:
        if (inverse := self.lp.X.inverse(self.basis)) is None:
            raise _stalled()
        self.inverse, self._inverse_sizes = inverse, np.abs(inverse)


def _stalled() -> ConvergenceError:
    return ConvergenceError(
        "The simplex method stalled on rounding error before it could prove the fit optimal. "
        "Look for columns that are nearly collinear, or for values that dwarf all the others."
    )
