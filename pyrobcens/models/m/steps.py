"""The two steps of the M iteration: weighted least squares, and Newton's."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyrobcens.core.arrays import Floats, blocks
from pyrobcens.core.linalg import block_gram
from pyrobcens.core.losses.families import BoundedLoss, Loss
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.scales import ROUNDED_QUARTILE, median_size
from pyrobcens.core.weighted import inverse_root, weighted, whitener

# The most that one Newton step may change a row's weight.
_TRUST_REDESCENDING, _TRUST_CONVEX = 0.2, 0.6


@dataclass(frozen=True)
class MFit:
    """Coefficients with their residuals, scale and robustness weights ``psi(u) / u``.

    A scale of zero means that most residuals are rounding error. The weights are then 1 or 0.
    """

    coef: Floats
    residuals: Floats
    scale: float
    weights: Floats


class Step(NamedTuple):
    """Where a step ended, and how far it went."""

    fit: MFit
    size: float  # in standard errors
    weight_change: float  # the largest in any row
    scale_change: float  # relative
    inverse_hessian: Floats | None = None  # None for a reweighting step


def objective(problem: ArrayRows, loss: Loss, residuals: Floats, scale: float) -> float:
    """``sum v rho(r / s)``."""
    return sum(
        float(weighted(loss.rho(residuals[rows] * (1 / scale)), problem.weights, rows).sum())
        for rows in blocks(len(residuals))
    )


def robustness_weights(loss: Loss, residuals: Floats, scale: float) -> Floats:
    weights = np.empty(len(residuals))
    for rows in blocks(len(weights)):
        weights[rows] = loss.weight(residuals[rows] * (1 / scale))
    return weights


class Steps:
    """Steps for one problem and loss, with the scale held fixed or `updated`."""

    def __init__(self, problem: ArrayRows, loss: Loss, *, updated: bool) -> None:
        self.problem, self.loss, self.updated = problem, loss, updated
        self.mean_weight = 1.0 if problem.weights is None else float(problem.weights.mean())
        redescends = isinstance(loss, BoundedLoss)
        self.trust = _TRUST_REDESCENDING if redescends else _TRUST_CONVEX
        if updated:  # With few rows for each coefficient, neighbouring roots lie close together.
            rows_each = len(problem.y) / problem.X.shape[1]
            self.trust = min(self.trust, rows_each / (500 if redescends else 100))
        self.secant_share = 0.0

    def gradient(self, fit: MFit) -> Floats:
        """``sum v w r x``, which is zero at a solution."""
        return weighted(fit.weights * fit.residuals, self.problem.weights) @ self.problem.X

    def length(self, squared_length: float) -> float:
        """A step's length in standard errors, times s, whatever the size of the case weights."""
        return abs(squared_length / self.mean_weight) ** 0.5

    def reweight(self, fit: MFit, gradient: Floats, stride: float) -> Step:
        """One weighted least-squares fit. A direction in which no row has weight stays put."""
        problem = self.problem
        T = whitener(problem.X, weighted(fit.weights, problem.weights))
        white = stride * gradient @ T
        move = T @ white
        residuals = fit.residuals - problem.X @ move
        scale = self._scale_of(residuals) if self.updated else fit.scale
        return self._step(fit, move, residuals, scale, float(white @ white))

    def newton(self, fit: MFit, gradient: Floats, inverse: Floats | None) -> Step | None:
        """One Newton step, or None if it cannot be trusted. `inverse` is a Hessian's, to reuse."""
        problem, (hessian, drift) = self.problem, self._derivatives(fit, inverse is None)
        if inverse is None:
            T = inverse_root(hessian)
            if T is None:
                # Huber's loss is flat in the coefficient of a level whose rows all lie on its
                # straight parts. A trace of reweighting's curvature lets later steps go ahead.
                self.secant_share = 0.0 if isinstance(self.loss, BoundedLoss) else 1e-3
                return None
            inverse = T @ T.T
        move = inverse @ gradient
        residuals, squared_length = fit.residuals - problem.X @ move, float(move @ gradient)
        scale = fit.scale
        if self.updated:
            drift = inverse @ drift
            shifts = problem.X @ drift
            if self._may_pass_a_root(shifts, scale, squared_length):
                return None
            growth, residuals, scale = self._follow_scale(residuals, shifts, scale)
            del shifts
            move -= growth * drift
        step = self._step(fit, move, residuals, scale, squared_length, inverse)
        if step.weight_change > self.trust or scale == 0:
            return None
        return step if self.descends(fit, step.fit) else None

    def descends(self, fit: MFit, moved: MFit) -> bool:
        """Whether the loss at the new scale is no higher. A move too short to overshoot passes."""
        old, new, scale = fit.residuals, moved.residuals, moved.scale
        if _largest_difference(new, old) < 0.1 * self.loss.tuning * scale:
            return True
        problem, loss = self.problem, self.loss
        return scale > 0 and objective(problem, loss, new, scale) <= objective(
            problem, loss, old, scale
        )

    def _derivatives(self, fit: MFit, with_hessian: bool) -> tuple[Floats, Floats]:
        """``sum v psi' x x'`` and, for an updated scale, ``sum v psi' r x``."""
        X, p = self.problem.X, len(fit.coef)
        hessian, drift = np.zeros((p, p)), np.zeros(p)
        for rows in blocks(len(X) if with_hessian or self.updated else 0):
            part, r = X[rows].T, fit.residuals[rows]
            slopes = self.loss.psi_prime(r * (1 / fit.scale))
            if self.secant_share:
                slopes += self.secant_share * (fit.weights[rows] - slopes)
            slopes = weighted(slopes, self.problem.weights, rows)
            if with_hessian:
                hessian += block_gram(part, slopes)
            if self.updated:
                drift += part @ (slopes * r)
        return hessian, drift

    def _scale_of(self, residuals: Floats) -> float:
        return median_size(residuals, self.problem.weights) / ROUNDED_QUARTILE

    def _may_pass_a_root(self, drift: Floats, scale: float, squared_length: float) -> bool:
        """Whether a step is too long for a scale equation that may have several roots.

        It has only one while no residual drifts as fast as the median does when the scale changes.
        On many rows, neighbouring roots differ by a vanishing share of a standard error.
        """
        if len(drift) > 5000 or self.length(squared_length) < 0.02 * scale:
            return False
        return bool(np.abs(drift).max() > ROUNDED_QUARTILE * scale)

    def _follow_scale(
        self, residuals: Floats, drift: Floats, scale: float
    ) -> tuple[float, Floats, float]:
        """Solve for the scale along with the coefficients, by the secant method.

        To first order, the fit at scale ``s (1 + g)`` has residuals ``residuals + g drift``.
        Return the g at which they have that very scale, those residuals, and their scale.
        """
        growth, slope, found = 0.0, -1.0, self._scale_of(residuals)
        gap = first_gap = found / scale - 1
        # In a small sample the equation can have several roots, which a long leap would pass over.
        reach = 0.01 + 3 * abs(gap)
        for _ in range(4):
            target = min(max(growth - gap / slope, -reach, -0.99), reach)
            if abs(gap) <= 1e-3 * abs(first_gap) or target == growth:
                break
            residuals += (target - growth) * drift
            found = self._scale_of(residuals)
            new_gap = found / scale - 1 - target
            slope, growth, gap = (new_gap - gap) / (target - growth), target, new_gap
            if slope >= 0:  # reweighting would move away from such a root
                break
        return growth, residuals, found

    def _step(
        self,
        fit: MFit,
        move: Floats,
        residuals: Floats,
        scale: float,
        squared_length: float,
        inverse_hessian: Floats | None = None,
    ) -> Step:
        weights = robustness_weights(self.loss, residuals, scale) if scale else fit.weights
        change = _largest_difference(weights, fit.weights)
        growth = abs(scale / fit.scale - 1)
        size = self.length(squared_length) / fit.scale + growth
        moved = MFit(fit.coef + move, residuals, scale, weights)
        return Step(moved, size, change, growth, inverse_hessian)


def _largest_difference(a: Floats, b: Floats) -> float:
    return max(np.abs(a[rows] - b[rows]).max() for rows in blocks(len(a)))
