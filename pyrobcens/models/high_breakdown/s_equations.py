"""Newton's method for a local minimum of the M-scale.

With ``u = r / s``, the coefficients and the scale solve ``sum psi(u) x = 0`` and
``mean chi(u) = target`` together, at one pass over the data for each step.
"""

from dataclasses import dataclass, replace
from math import exp, sqrt

import numpy as np

from pyrobcens.core.arrays import EPS, Floats, blocks
from pyrobcens.core.exact_fit import fitted_exactly
from pyrobcens.core.linalg import block_gram, solve_positive
from pyrobcens.core.losses.base import BoundedLoss
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.scales import m_scale
from pyrobcens.core.weighted import weighted
from pyrobcens.errors import ConvergenceError
from pyrobcens.search.batch import ridged

# The error that may be left in the fitted values, in scales.
_TOLERANCE = 1e-11
_MOST_STEPS = 2000
# The Hessian's weights run from psi' (Newton) to psi(u) / u (reweighting, which always descends).
_DAMPINGS = (0.0, 0.01, 0.05, 0.15, 0.4, 1.0)
# No bounded loss changes beyond this many scales, and its square is finite.
_FAR = 1e6


@dataclass(frozen=True)
class _Point:
    """The means over the rows that a step from (coef, scale) needs."""

    coef: Floats
    scale: float
    excess: float  # of rho over its target
    slope: float  # psi(u) u
    gradient: Floats  # psi(u) x
    cross: Floats  # psi'(u) u x
    hessian: Floats

    @property
    def correction(self) -> float:
        """The log of the M-scale over `scale`, to first order."""
        return self.scale_change(self.excess)

    def scale_change(self, excess: float) -> float:
        """The change in the log of the scale, at most 1, that removes an excess of mean rho."""
        return excess / max(self.slope, abs(excess), 1e-300)


def descend(
    problem: ArrayRows, loss: BoundedLoss, target: float, coef: Floats, scale: float
) -> tuple[Floats, float]:
    """The local minimum near `coef`, whose M-scale is roughly `scale`, and its M-scale."""
    equations = _Equations(problem, loss, target, coef, problem.y - problem.X @ coef)
    level, last_size = 0, 0.0
    point = equations.near(np.zeros_like(coef), scale, damping=0.0, slack=0.05)
    for count in range(_MOST_STEPS):
        if point.scale and point.slope < 0.01 * loss.rho_max:
            point = equations.exact_near(point) or point
        if point.scale == 0:
            return equations.origin + point.coef, 0.0
        move = solve_positive(point.hessian, point.gradient - point.correction * point.cross)
        if move is not None:
            growth = point.scale_change(point.excess - float(point.gradient @ move) / 2)
            coef = point.coef + point.scale * move
            scale = point.scale * exp(growth)
            size = sqrt(abs(move @ point.hessian @ move)) + abs(point.correction)
            if _has_converged(size, last_size):
                return equations.origin + coef, scale
            # After so small a step on so many rows, the Hessian is not worth finding again.
            settled = level == 0 and size < 0.01 and 1e3 * size**2 < last_size**2 and count < 4
            trial = equations.near(
                coef,
                scale,
                damping=_DAMPINGS[max(level - 1, 0)],
                slack=0.02 if count < 4 else 1e-7,
                hessian=point.hessian if settled and len(problem.y) > 5000 else None,
            )
            if level == len(_DAMPINGS) - 1 or size < 1e-5 or _descends(point, trial):
                point, level, last_size = trial, max(level - 1, 0), size
                continue
        level, last_size = min(level + 1, len(_DAMPINGS) - 1), 0.0
        point = equations.near(point.coef, point.scale, _DAMPINGS[level], slack=1e-7)
    raise ConvergenceError(f"The S-estimate did not settle in {_MOST_STEPS:,} steps.")


def _has_converged(size: float, last_size: float) -> bool:
    """Whether the next step would be negligible, or the steps have stalled at rounding error."""
    if size < _TOLERANCE / 10:
        return True
    if size < 1e-5 and size * size < _TOLERANCE * (last_size - size):
        return True
    return 0 < last_size <= size < 1e-7


def _descends(old: _Point, new: _Point) -> bool:
    """Whether the M-scale has fallen, as far as first-order corrections can tell."""
    if new.scale == 0:
        return True
    doubt = old.correction**2 + new.correction**2
    return new.scale * exp(new.correction) <= old.scale * exp(old.correction + doubt)


@dataclass(frozen=True)
class _Equations:
    """The equations for a move from `origin`, so that its rounding cannot stall a very good fit."""

    problem: ArrayRows
    loss: BoundedLoss
    target: float
    origin: Floats
    residuals: Floats

    def near(
        self,
        coef: Floats,
        scale: float,
        damping: float,
        slack: float,
        hessian: Floats | None = None,
    ) -> _Point:
        """The point at `coef` and a scale that is within the share `slack` of its M-scale."""
        problem = self.problem
        point = self._at(coef, scale, damping, hessian)
        if self._is_exact(coef, scale):
            return replace(point, scale=0.0)
        if abs(point.correction) <= slack:
            return point
        residuals = self.residuals - problem.X @ coef
        scale = float(m_scale(residuals, self.loss, self.target, problem.weights, scale))
        if self._is_exact(coef, scale):
            return replace(point, scale=0.0)
        return self._at(coef, scale, damping, hessian)

    def exact_near(self, point: _Point) -> _Point | None:
        """The exact fit to the rows close to a point, if there is one.

        When just enough rows lie on a plane, every scale too small to reach the others solves the
        equation, and descent would stop at the largest.
        """
        coef, scale = point.coef, point.scale / 4
        for _ in range(2):
            close = self._at(coef, scale, 1.0, None)
            move = solve_positive(close.hessian, close.gradient)
            coef = coef if move is None else coef + scale * move
        return replace(point, coef=coef, scale=0.0) if self._has_exact_count(coef) else None

    def _is_exact(self, coef: Floats, scale: float) -> bool:
        is_tiny = scale <= 1e4 * self.problem.rounding(self.origin + coef)
        return scale == 0 or (is_tiny and self._has_exact_count(coef))

    def _has_exact_count(self, coef: Floats) -> bool:
        """Whether so few rows are off the plane that the M-scale is zero."""
        off_plane = ~fitted_exactly(self.problem, self.origin + coef)
        return bool(
            np.average(off_plane, weights=self.problem.weights) <= self.target * (1 + 1e-14)
        )

    def _at(self, coef: Floats, scale: float, damping: float, known: Floats | None) -> _Point:
        X, y, case_weights, p = self.problem.X, self.residuals, self.problem.weights, len(coef)
        rho_sum, slope = 0.0, 0.0
        gradient, cross, hessian = np.zeros(p), np.zeros(p), np.zeros((p, p))
        for rows in blocks(len(y)):
            columns = X[rows].T
            u = y[rows] - coef @ columns
            u *= 1 / scale
            u.clip(-_FAR * self.loss.tuning, _FAR * self.loss.tuning, out=u)
            rho, weights, curvature = self.loss.terms(u)
            if damping:
                curvature += damping * (weights - curvature)
            psi = weighted(weights * u, case_weights, rows)
            curvature = weighted(curvature, case_weights, rows)
            rho_sum += weighted(rho, case_weights, rows).sum()
            slope += float(psi @ u)
            gradient += columns @ psi
            cross += columns @ (curvature * u)
            if known is None:
                hessian += block_gram(columns, curvature)
        n = len(y) if case_weights is None else case_weights.sum()
        excess = rho_sum / n - self.target * self.loss.rho_max
        # With just as many gross outliers as it can bear, the equation is flat to rounding error.
        if abs(excess) < 16 * EPS * self.loss.rho_max:
            excess = 0.0
        hessian = ridged(hessian / n) if known is None else known
        return _Point(coef, scale, excess, slope / n, gradient / n, cross / n, hessian)
