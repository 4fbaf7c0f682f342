"""Newton's method for a local minimum of the M-scale (Rousseeuw and Yohai 1984).

With ``u = r / s``, the coefficients and the scale solve ``sum psi(u) x = 0`` and
``mean chi(u) = target`` together, at one pass over the data for each step.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import exp, inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from pyrobcens.core import newton
from pyrobcens.core.arrays import EPS, Floats, Ints
from pyrobcens.core.exact_fit import is_exact_fit
from pyrobcens.core.losses.base import BoundedLoss
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.scales import solve_scale
from pyrobcens.core.symmetric import solve_positive
from pyrobcens.errors import ConvergenceError
from pyrobcens.models.m.estimate import centred_on
from pyrobcens.search.batch import ridged

_MAX_STEPS = 2000
# A point's scale may be off its M-scale by this share at the start, and later by at most this share
# of the step that led to it, so that the error cannot hide whether that step descended.
_FIRST_SLACK, _SLACK = 0.05, 0.1
# No bounded loss changes beyond this many tuning constants, and the square is finite.
_FAR = 1e6
# The scale equation is flat where it has less than this slope in log s.
_FLAT = 0.01
# An exact fit is sought by so many reweighting steps, at this share of the scale.
_EXACT_STEPS, _EXACT_SHARE = 2, 0.25
# The rounding error of a mean of chi.
_ROUNDING = 16 * EPS


def descend(
    rows: Rows, loss: BoundedLoss, target: float, coef: Floats, scale: float
) -> tuple[Floats, float]:
    """The local minimum near `coef`, whose M-scale is roughly `scale`, and its M-scale."""
    equations = _Equations(rows, centred_on(rows, coef), loss, target, coef)
    start = equations.near(np.zeros_like(coef), scale, _FIRST_SLACK)
    solution = newton.solve(start, max_steps=_MAX_STEPS, stop=lambda point: point.scale == 0)
    if solution.step is not None:
        return coef + solution.step.end[:-1], float(solution.step.end[-1])
    if solution.point.scale == 0:
        return coef + solution.point.coef, 0.0
    raise ConvergenceError(f"The S-estimate did not settle in {_MAX_STEPS:,} steps.")


@dataclass(frozen=True)
class _Equations:
    """The equations for a move from `origin`, on the rows `centred` there."""

    rows: Rows
    centred: Rows
    loss: BoundedLoss
    target: float
    origin: Floats

    def near(self, coef: Floats, scale: float, slack: float, kept: _Means | None = None) -> _Point:
        """The point at `coef` and a scale, perhaps 0, within the share `slack` of its M-scale."""
        if self._is_exact(coef, scale):
            return _Point(self, coef, 0.0)
        point = _Point(self, coef, scale, kept)
        if abs(point.correction) > slack:
            scale = self._m_scale(coef, scale)
            if self._is_exact(coef, scale):
                return _Point(self, coef, 0.0)
            point = _Point(self, coef, scale)
        return self._exact_near(point) if point.means.slope < _FLAT * self.loss.rho_max else point

    def _m_scale(self, coef: Floats, start: float) -> float:
        rows = centred_on(self.centred, coef)

        def equation(scales: Floats, _: Ints) -> tuple[Floats, Floats]:
            def terms(block: ArrayRows) -> tuple[float, float]:
                chi, growth = self.loss.chi_terms(block.y / scales[0])
                return block.total(chi), block.total(growth)

            chi, growth = np.array(rows.sum(terms))[:, None] / rows.count
            return chi - self.target, growth

        return float(solve_scale(equation, start, floor=EPS**2)[0])

    def _exact_near(self, point: _Point) -> _Point:
        """The exact fit to the rows close to a point if there is one, and otherwise the point.

        When just enough rows lie on a plane, every scale too small to reach the others solves the
        equation, and descent would stop at the largest.
        """
        coef, scale = point.coef, _EXACT_SHARE * point.scale
        for _ in range(_EXACT_STEPS):
            close = _Point(self, coef, scale)
            move = solve_positive(ridged(close.working.copy()), close.means.gradient)
            coef = coef if move is None else coef + scale * move
        exact = is_exact_fit(self.rows, self.origin + coef, self.target)
        return _Point(self, coef, 0.0) if exact else point

    def _is_exact(self, coef: Floats, scale: float) -> bool:
        return scale == 0 or is_exact_fit(self.rows, self.origin + coef, self.target, scale)


class _Means(NamedTuple):
    rho: float
    slope: float  # psi(u) u
    gradient: Floats  # psi(u) x
    cross: Floats  # psi'(u) u x
    hessian: Floats  # psi'(u) x x'


@dataclass
class _Point:
    """The equations at a move `coef` and a `scale`."""

    equations: _Equations
    coef: Floats
    scale: float
    kept: _Means | None = None  # those of the last point, if its derivatives still serve
    last_size: float = inf

    def step(self, damping: float) -> newton.Step[_Point] | None:
        means, correction = self.means, self.correction
        hessian = ridged(newton.damped(means.hessian, lambda: self.working, damping).copy())
        cross = newton.damped(means.cross, lambda: means.gradient, damping)
        move = solve_positive(hessian, means.gradient - correction * cross)
        if move is None:
            return None
        coef = self.coef + self.scale * move
        scale = self.scale * exp(self._scale_change(float(means.gradient @ move) / 2))
        size = sqrt(abs(move @ hessian @ move)) + abs(correction)

        def take() -> _Point | None:
            slack = min(_SLACK * max(size, newton.SHORT_STEP), _FIRST_SLACK)
            steady = not damping and newton.keeps_derivative(size, self.last_size)
            moved = self.equations.near(coef, scale, slack, means if steady else None)
            moved.last_size = size
            # Reweighting always descends (Salibian-Barrera and Yohai 2006).
            is_safe = damping == 1 or size < newton.SHORT_STEP or moved.scale == 0
            return moved if is_safe or moved._is_below(self) else None

        return newton.Step(np.concatenate([coef, [scale]]), size, take)

    @cached_property
    def correction(self) -> float:
        """The log of the M-scale over `scale`, to first order."""
        return self._scale_change(0.0)

    def _scale_change(self, fall: float) -> float:
        """The change in log s, at most 1, that meets the target once mean rho has had this fall."""
        rho_max = self.equations.loss.rho_max
        excess = self.means.rho - fall - self.equations.target * rho_max
        # With just as many gross outliers as it can bear, the equation is flat to rounding error.
        if abs(excess) < _ROUNDING * rho_max:
            return 0.0
        return excess / max(self.means.slope, abs(excess))

    def _is_below(self, other: _Point) -> bool:
        """Whether the M-scale is smaller here, as far as first-order corrections can tell."""
        doubt = self.correction**2 + other.correction**2
        return self.scale * exp(self.correction) <= other.scale * exp(other.correction + doubt)

    @cached_property
    def means(self) -> _Means:
        rows, loss = self.equations.centred, self.equations.loss

        def terms(block: ArrayRows) -> tuple[Any, ...]:
            u = self._standardized(block)
            rho, w, slopes = loss.terms(u)
            psi = block.weighted(w * u)
            derivatives = () if self.kept else (block.cross(slopes * u), block.gram(slopes))
            return block.total(rho), psi @ u, block.matrix.cross(psi), *derivatives

        means = [total / rows.count for total in rows.sum(terms)]
        return _Means._make([*means, self.kept.cross, self.kept.hessian] if self.kept else means)

    @cached_property
    def working(self) -> Floats:
        """The mean of ``w x x'``."""
        rows, loss = self.equations.centred, self.equations.loss
        return rows.sum(lambda b: b.gram(loss.weight(self._standardized(b)))) / rows.count

    def _standardized(self, block: ArrayRows) -> Floats:
        u, far = block.residuals(self.coef), _FAR * self.equations.loss.tuning
        u *= 1 / self.scale
        return u.clip(-far, far, out=u)
