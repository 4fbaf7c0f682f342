"""The M iteration: solve ``sum v psi(r / s) x = 0`` (Huber 1973), with s fixed or updated.

The estimate is defined as the limit of iteratively reweighted least squares from a given start,
which matters when the loss has several minima. Newton's method reaches that limit in a few
passes instead of dozens. It is trusted only while it descends and hardly moves any row's weight,
so that it stays in the basin that reweighting would stay in.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyrobcens.errors import ConvergenceError
from pyrobcens.maths.arrays import Floats, blocks
from pyrobcens.maths.conditioning import Problem
from pyrobcens.maths.linalg import block_gram
from pyrobcens.maths.losses import BoundedLoss, Loss
from pyrobcens.maths.scales import ROUNDED_QUARTILE, median_size
from pyrobcens.maths.weighted import inverse_root, weighted, whitener

# The error that may be left, in standard errors: units and the size of outliers play no part.
_TOLERANCE = 1e-10
_MAX_STEPS = 20_000
# The most that one Newton step may change a row's weight.
_TRUST_REDESCENDING, _TRUST_CONVEX = 0.2, 0.6
# Reweighting with an updated scale can cycle. After this many steps, half steps end that.
_FULL_STEPS = 200


@dataclass(frozen=True)
class MFit:
    """Coefficients with their residuals, scale and robustness weights ``psi(u) / u``.

    A scale of zero means that most residuals are rounding error. The weights are then 1 or 0.
    """

    coef: Floats
    residuals: Floats
    scale: float
    weights: Floats


class _Step(NamedTuple):
    fit: MFit
    size: float  # in standard errors
    weight_change: float
    inverse_hessian: Floats | None = None  # None for a reweighting step


def fit_m(problem: Problem, loss: Loss, start: Floats, scale: float | None = None) -> MFit:
    """The M-estimate reached from `start`.

    A given `scale` is held fixed. Otherwise it is ``median |r| / 0.6745`` at every step.
    """
    iteration = _Iteration(problem, loss, updated=scale is None)
    fit, last = _evaluate(problem, loss, start, scale), None
    reusable, wait, pause, evaluated_at = None, 0, 0, fit.scale
    for count in range(_MAX_STEPS):
        if fit.scale == 0:
            return fit
        gradient = weighted(fit.weights * fit.residuals, problem.weights) @ problem.X
        if last and last.inverse_hessian is not None:
            squared_length = gradient @ last.inverse_hessian @ gradient
            if iteration.length(squared_length) < _TOLERANCE * fit.scale:
                return fit
        step = None if wait else iteration.newton(fit, gradient, reusable)
        if step is None:
            # Each refusal puts the next attempt off for longer.
            wait, pause = (wait - 1, pause) if wait else (pause, min(pause + 1, 8))
            step = iteration.reweight(fit, gradient, halved=count > _FULL_STEPS)
        alike = last and (last.inverse_hessian is None) == (step.inverse_hessian is None)
        rate = step.size / last.size if last and alike and last.size else None
        fit, last = step.fit, step
        # Residuals are updated, not recomputed, so that rounding cannot stall a very good fit.
        # But the rounding that a wild start left in them must go as the scale shrinks.
        if fit.scale < evaluated_at / 16:
            fit = _evaluate(problem, loss, fit.coef, None)
            evaluated_at = fit.scale
        elif _has_settled(step.size, rate):
            return fit
        if step.inverse_hessian is not None and (rate or 0) > 0.9:
            iteration.trust /= 2
        # On many rows the Hessian is most of a step's cost, and near the end it hardly changes.
        steady = len(problem.y) > 1000 and step.weight_change < 0.05 and (rate or 0) < 0.02
        reusable = step.inverse_hessian if steady else None
    raise ConvergenceError(
        f"The M-estimate did not settle in {_MAX_STEPS:,} steps. Try a larger tuning constant or, "
        "for `m` and `gm`, scale_rule='fixed'."
    )


def has_lost_rank(problem: Problem, fit: MFit) -> bool:
    """Whether the fit has rejected every row that could determine some coefficient."""
    if fit.scale == 0 or fit.weights.all():
        return False
    return whitener(problem.X, weighted(fit.weights, problem.weights)).shape[1] < len(fit.coef)


def objective(problem: Problem, loss: Loss, residuals: Floats, scale: float) -> float:
    """``sum v rho(r / s)``."""
    return sum(
        float(weighted(loss.rho(residuals[rows] * (1 / scale)), problem.weights, rows).sum())
        for rows in blocks(len(residuals))
    )


def exact_fit(problem: Problem, coef: Floats) -> MFit:
    """The fit of scale zero, in which only the rows on the plane of `coef` have weight."""
    residuals = problem.y - problem.X @ coef
    # A row far out has larger terms, and so more rounding error, than a typical one.
    reach = np.maximum(np.maximum(problem.X.max(axis=1), -problem.X.min(axis=1)), 1)
    on_plane = np.abs(residuals) <= 8 * problem.rounding(coef) * reach
    residuals[on_plane] = 0.0
    return MFit(coef, residuals, 0.0, on_plane.astype(float))


def robustness_weights(loss: Loss, residuals: Floats, scale: float) -> Floats:
    weights = np.empty(len(residuals))
    for rows in blocks(len(weights)):
        weights[rows] = loss.weight(residuals[rows] * (1 / scale))
    return weights


def _has_settled(size: float, rate: float | None) -> bool:
    """Whether the steps still to come, if they shrink at this rate, add up to nothing."""
    if size < _TOLERANCE / 100:
        return True
    # Tiny steps that no longer shrink are rounding error.
    return rate is not None and size < 1e-7 and (rate >= 1 or size * rate < _TOLERANCE * (1 - rate))


def _evaluate(problem: Problem, loss: Loss, coef: Floats, scale: float | None) -> MFit:
    residuals = problem.y - problem.X @ coef
    if scale is None:
        scale = median_size(residuals, problem.weights) / ROUNDED_QUARTILE
        if scale <= problem.rounding(coef):
            scale = 0.0
    if scale == 0:
        return exact_fit(problem, coef)
    return MFit(coef, residuals, scale, robustness_weights(loss, residuals, scale))


class _Iteration:
    """The two kinds of step. Both take the `gradient` ``sum v w r x`` of the current fit."""

    def __init__(self, problem: Problem, loss: Loss, *, updated: bool) -> None:
        self.problem, self.loss, self.updated = problem, loss, updated
        self.mean_weight = 1.0 if problem.weights is None else float(problem.weights.mean())
        self.trust = _TRUST_REDESCENDING if isinstance(loss, BoundedLoss) else _TRUST_CONVEX
        if updated:  # With few rows for each coefficient, neighbouring roots lie close together.
            self.trust = min(self.trust, len(problem.y) / problem.X.shape[1] / 100)

    def length(self, squared_length: float) -> float:
        """A step's length in standard errors, times s, whatever the size of the case weights."""
        return abs(float(squared_length) / self.mean_weight) ** 0.5

    def reweight(self, fit: MFit, gradient: Floats, *, halved: bool) -> _Step:
        """One weighted least-squares fit. A direction in which no row has weight stays put."""
        problem = self.problem
        T = whitener(problem.X, weighted(fit.weights, problem.weights))
        white = gradient @ T / (2 if halved and self.updated else 1)
        move = T @ white
        residuals = fit.residuals - problem.X @ move
        scale = self._scale_of(residuals) if self.updated else fit.scale
        return self._step(fit, move, residuals, scale, white @ white)

    def newton(self, fit: MFit, gradient: Floats, inverse: Floats | None) -> _Step | None:
        """One Newton step, or None if it cannot be trusted. `inverse` is a Hessian's, to reuse."""
        problem, (hessian, drift) = self.problem, self._derivatives(fit, inverse is None)
        if inverse is None:
            T = inverse_root(hessian)
            if T is None:
                return None
            inverse = T @ T.T
        move = inverse @ gradient
        residuals, squared_length = fit.residuals - problem.X @ move, move @ gradient
        scale = fit.scale
        if self.updated:
            drift = inverse @ drift
            growth, residuals, scale = self._follow_scale(residuals, problem.X @ drift, scale)
            move -= growth * drift
        step = self._step(fit, move, residuals, scale, squared_length, inverse)
        if step.weight_change > self.trust or scale == 0:
            return None
        if step.weight_change > self.trust / 4:
            before = objective(problem, self.loss, fit.residuals, scale)
            if objective(problem, self.loss, residuals, scale) > before:
                return None
        return step

    def _derivatives(self, fit: MFit, with_hessian: bool) -> tuple[Floats, Floats]:
        """``sum v psi' x x'`` and, for an updated scale, ``sum v psi' r x``."""
        X, p = self.problem.X, len(fit.coef)
        hessian, drift = np.zeros((p, p)), np.zeros(p)
        for rows in blocks(len(X) if with_hessian or self.updated else 0):
            part, r = X[rows].T, fit.residuals[rows]
            slopes = weighted(self.loss.psi_prime(r * (1 / fit.scale)), self.problem.weights, rows)
            if with_hessian:
                hessian += block_gram(part, slopes)
            if self.updated:
                drift += part @ (slopes * r)
        return hessian, drift

    def _scale_of(self, residuals: Floats) -> float:
        return median_size(residuals, self.problem.weights) / ROUNDED_QUARTILE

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
    ) -> _Step:
        weights = robustness_weights(self.loss, residuals, scale) if scale else fit.weights
        changes = weights - fit.weights
        size = (self.length(squared_length) + abs(scale - fit.scale)) / fit.scale
        moved = MFit(fit.coef + move, residuals, scale, weights)
        return _Step(moved, size, np.abs(changes, out=changes).max(), inverse_hessian)
