"""The simplex method with long steps, which makes a quantile fit exact and proves it optimal.

A vertex is a plane through p rows. An edge lets one of them go, and the step along it passes
every row that it pays to pass (Barrodale and Roberts 1973, SIAM J. Numer. Anal. 10, 839-848).
"""

import numpy as np
from scipy.linalg import lapack

from pyrobcens.core.arrays import EPS, Floats, Ints
from pyrobcens.errors import ConvergenceError
from pyrobcens.models.quantile.programme import Programme, Vertex

# Rows that tie with the plane get distinct residuals of this size. They act as infinitesimals:
# they order the ties, so that the method cannot cycle, and never reach the coefficients.
TIE = 1e-100
# An edge is flat if its slope is below this share of its row's weight.
_FLAT = 1e-7


class Simplex:
    """A walk over the vertices of one programme."""

    def __init__(self, lp: Programme, basis: Ints) -> None:
        self.lp, self.basis = lp, basis.copy()
        self._sizes = np.abs(lp.X)
        self._column_sizes = self.lp.width @ self._sizes
        self._stand()

    def _stand(self) -> None:
        """Compute the vertex afresh from its rows, so that no error builds up along the walk."""
        X, y, basis = self.lp.X, self.lp.y, self.basis
        rows = X[basis]
        self.inverse = _invert(rows)
        self.coef = self.inverse @ y[basis]
        self.coef += self.inverse @ (y[basis] - rows @ self.coef)
        self.residuals = y - X @ self.coef
        size = np.abs(self.coef)
        self.error = 4 * EPS * (size + np.abs(self.inverse) @ (self._sizes[basis] @ size))
        self.tied = np.flatnonzero(np.abs(self.residuals) <= self._sizes @ self.error)
        if len(self.tied) > len(basis):
            self.order_ties(np.random.default_rng(0).normal(size=len(self.tied)))
        self.residuals[basis] = 0.0

    def order_ties(self, values: Floats) -> None:
        """Give the tied rows infinitesimal residuals in proportion to `values`."""
        self.residuals[self.tied] = TIE * values
        self.residuals[self.basis] = 0.0

    def rebase(self, basis: Ints) -> None:
        """Describe the same vertex by other rows among those that tie with it."""
        self.basis, self.inverse = basis, _invert(self.lp.X[basis])
        self.residuals -= self.lp.X @ (self.inverse @ self.residuals[basis])
        self.residuals[basis] = 0.0

    def dual(self) -> Floats:
        """The dual values of this vertex: ``X'd = 0``, with only the basis free to break bounds."""
        dual = self.lp.slopes(self.residuals)
        dual[self.basis] = 0.0
        dual[self.basis] = -(dual @ self.lp.X) @ self.inverse
        return dual

    def descend(self) -> Vertex:
        """Walk to the optimum."""
        for _ in range(self._patience()):
            dual = self.dual()
            if self._pivot(dual[self.basis]) is None:
                coef, basis = self.coef, self.basis.copy()
                return Vertex(coef, basis, dual, self._is_unique(dual[basis]))
        raise _stalled()

    def _is_unique(self, dual: Floats) -> bool:
        """Whether the optimum stays put when every flat edge is tilted slightly downhill.

        A flat edge alone proves nothing, since tied rows can block it (Mangasarian 1979, Linear
        Algebra Appl. 25, 151-162).
        """
        basis = self.basis
        margin = _FLAT * self.lp.width[basis] + 2 * self._dual_error()
        upper, lower = dual > self.lp.above[basis] - margin, dual < margin - self.lp.below[basis]
        if not (upper | lower).any():
            return True
        tilt = (2 * margin * (1.0 * upper - lower)) @ self.lp.X[basis]
        for _ in range(self._patience()):
            moved = self._pivot(self.dual()[self.basis] + tilt @ self.inverse)
            if moved is not False:
                return moved is None
        raise _stalled()

    def _pivot(self, dual: Floats) -> bool | None:
        """Take the steepest edge. Say whether the plane moved, or None if no edge descends."""
        basis, error = self.basis, self._dual_error()
        over, under = dual - self.lp.above[basis], -dual - self.lp.below[basis]
        descent = np.maximum(over, under) - error
        if descent.max() <= 0:
            return None
        k = int(np.argmax(descent / np.sqrt(np.square(self.inverse).sum(axis=0))))
        fall = self.lp.X @ (self.inverse[:, k] * (-1.0 if over[k] > under[k] else 1.0))
        entering = self._last_row_passed(fall, descent[k])
        if entering is None:
            return True  # only a tilted edge falls for ever
        basis[k] = entering
        if abs(self.residuals[entering]) > 1e30 * TIE:
            self._stand()
            return True
        self.rebase(basis)
        return False

    def _last_row_passed(self, fall: Floats, descent: float) -> int | None:
        """The row at which the objective turns upward along an edge: a weighted quantile."""
        residuals = self.residuals.copy()
        residuals[self.basis] = np.inf
        # A residual of exactly zero counts as negative, as it does in the slopes.
        soonness = fall / (residuals - 1e-50 * TIE)
        count = 64
        while True:
            first = np.arange(len(fall))
            if count < len(fall):
                first = np.argpartition(soonness, -count)[-count:]
            first = first[np.argsort(-soonness[first])]
            first = first[soonness[first] > 0]
            rise = np.cumsum(self.lp.width[first] * np.abs(fall[first]))
            place = int(np.searchsorted(rise, descent))
            if place < len(first):
                return int(first[place])
            if len(first) < count:
                return None
            count *= 16

    def _dual_error(self) -> Floats:
        return 8 * EPS * (self._column_sizes @ np.abs(self.inverse))

    def _patience(self) -> int:
        return 2000 + 200 * len(self.basis)


def _invert(rows: Floats) -> Floats:
    *_, inverse, singular = lapack.dgesv(rows, np.eye(len(rows)))
    if singular:
        raise _stalled()
    return inverse


def _stalled() -> ConvergenceError:
    return ConvergenceError(
        "The simplex method stalled on rounding error before it could prove the fit optimal. "
        "Look for columns that are nearly collinear, or for values that dwarf all the others."
    )
