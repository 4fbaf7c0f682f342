"""The M iteration: solve ``sum v psi(r / s) x = 0`` (Huber 1973), with s fixed or updated.

The estimate is defined as the limit of iteratively reweighted least squares from a given start,
which matters when the loss has several minima. Newton's method reaches that limit in a few
passes instead of dozens. It is trusted only while it descends and hardly moves any row's weight,
so that it stays in the basin that reweighting would stay in.
"""

from dataclasses import dataclass

import numpy as np

from pyrobcens.errors import ConvergenceError
from pyrobcens.maths.arrays import Floats, blocks
from pyrobcens.maths.conditioning import Problem
from pyrobcens.maths.losses import BoundedLoss, Loss
from pyrobcens.maths.scales import ROUNDED_QUARTILE, median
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


@dataclass(frozen=True)
class _Step:
    fit: MFit
    size: float  # in standard errors
    weight_change: float
    inverse_hessian: Floats | None = None  # None for a reweighting step


def fit_m(problem: Problem, loss: Loss, start: Floats, scale: float | None = None) -> MFit:
    """The M-estimate reached from `start`.

    A given `scale` is held fixed. Otherwise it is ``median |r| / 0.6745`` at every step.
    """
    updated = scale is None
    fit = _restart(problem, loss, start, scale)
    trust = _TRUST_REDESCENDING if isinstance(loss, BoundedLoss) else _TRUST_CONVEX
    if updated:  # With few rows for each coefficient, neighbouring roots lie close together.
        trust = min(trust, len(problem.y) / len(start) / 100)
    last: _Step | None = None
    reusable, wait, pause, refreshed_at = None, 0, 0, fit.scale
    for count in range(_MAX_STEPS):
        if fit.scale == 0:
            return fit
        step = None if wait else _newton(problem, loss, fit, updated, trust, reusable)
        if step is None:
            # Each refusal puts the next attempt off for longer.
            wait, pause = (wait - 1, pause) if wait else (pause, min(pause + 1, 8))
            damping = 0.5 if updated and count > _FULL_STEPS else 1.0
            step = _reweight(problem, loss, fit, updated, damping)
        fit = step.fit
        alike = last and (last.inverse_hessian is None) == (step.inverse_hessian is None)
        rate = step.size / last.size if last and alike else None
        # Residuals are updated, not recomputed, so that rounding cannot stall a very good fit.
        # But the rounding that a wild start left in them must go as the scale shrinks.
        if fit.scale < refreshed_at / 16:
            fit = _restart(problem, loss, fit.coef, None)
            refreshed_at = fit.scale
        elif _converged(step.size, rate):
            return fit
        if step.inverse_hessian is not None and rate is not None and rate > 0.9:
            trust /= 2
        settled = len(problem.y) > 4096 and step.weight_change < 0.05 and (rate or 0) < 0.01
        reusable, last = step.inverse_hessian if settled else None, step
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
        float(weighted(loss.rho(residuals[rows] / scale), problem.weights, rows).sum())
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
        weights[rows] = loss.weight(residuals[rows] / scale)
    return weights


def _converged(size: float, rate: float | None) -> bool:
    """Whether the steps still to come, if they shrink at this rate, add up to nothing."""
    if size < _TOLERANCE / 100:
        return True
    # Tiny steps that no longer shrink are rounding error.
    return rate is not None and size < 1e-7 and (rate >= 1 or size * rate < _TOLERANCE * (1 - rate))


def _restart(problem: Problem, loss: Loss, coef: Floats, scale: float | None) -> MFit:
    residuals = problem.y - problem.X @ coef
    if scale is None:
        scale = _median_scale(residuals, problem.weights)
        if scale <= problem.rounding(coef):
            scale = 0.0
    if scale == 0:
        return exact_fit(problem, coef)
    return MFit(coef, residuals, scale, robustness_weights(loss, residuals, scale))


def _median_scale(residuals: Floats, weights: Floats | None) -> float:
    return float(median(np.abs(residuals), weights)) / ROUNDED_QUARTILE


def _reweight(problem: Problem, loss: Loss, fit: MFit, updated: bool, damping: float) -> _Step:
    """One weighted least-squares fit. A direction in which no row has weight stays as it is."""
    weights = weighted(fit.weights, problem.weights)
    T = whitener(problem.X, weights)
    white = damping * (weights * fit.residuals) @ problem.X @ T
    move = T @ white
    residuals = fit.residuals - problem.X @ move
    scale = _median_scale(residuals, problem.weights) if updated else fit.scale
    return _step(problem, loss, fit, move, residuals, scale, white @ white)


def _newton(
    problem: Problem, loss: Loss, fit: MFit, updated: bool, trust: float, inverse: Floats | None
) -> _Step | None:
    """One Newton step, or None if it cannot be trusted. `inverse` is a Hessian's, to reuse."""
    X, p = problem.X, len(fit.coef)
    hessian, sums = np.zeros((p, p)), np.zeros((1 + updated, p))
    for rows in blocks(len(X)):
        part, r = X[rows].T, fit.residuals[rows]
        sums[0] += part @ weighted(fit.weights[rows] * r, problem.weights, rows)
        if updated or inverse is None:
            slopes = weighted(loss.psi_prime(r / fit.scale), problem.weights, rows)
            if updated:
                sums[1] += part @ (slopes * r)
            if inverse is None:
                hessian += (part * slopes) @ part.T
    if inverse is None:
        T = inverse_root(hessian)
        if T is None:
            return None
        inverse = T @ T.T
    moves = sums @ inverse
    shifts = moves @ X.T
    move, residuals = moves[0], np.subtract(fit.residuals, shifts[0], out=shifts[0])
    length, scale = move @ sums[0], fit.scale
    if updated:
        growth, residuals, scale = _follow_scale(residuals, shifts[1], scale, problem.weights)
        move = move - growth * moves[1]
    del shifts
    step = _step(problem, loss, fit, move, residuals, scale, length, inverse)
    if step.weight_change > trust or scale == 0:
        return None
    # A step of under a thousandth of a standard error changes the objective by next to nothing.
    doubtful = step.size > 1e-3 and step.weight_change > trust / 4
    if doubtful and objective(problem, loss, residuals, scale) > objective(
        problem, loss, fit.residuals, scale
    ):
        return None
    return step


def _follow_scale(
    residuals: Floats, drift: Floats, scale: float, weights: Floats | None
) -> tuple[float, Floats, float]:
    """Solve for the scale along with the coefficients, by the secant method.

    To first order, the fit at scale ``s (1 + g)`` has residuals ``residuals + g drift``. Return the
    g at which they have that very scale, those residuals, and their scale.
    """
    growth, found = 0.0, _median_scale(residuals, weights)
    gap = first_gap = found / scale - 1
    slope, moved = -1.0, residuals.copy()
    # In a small sample the equation can have several roots, which a long leap would pass over.
    reach = 0.01 + 3 * abs(gap)
    for _ in range(4):
        target = min(max(growth - gap / slope, -reach, -0.99), reach)
        if abs(gap) <= 1e-3 * abs(first_gap) or target == growth:
            break
        np.multiply(drift, target, out=moved)
        moved += residuals
        found = _median_scale(moved, weights)
        new_gap = found / scale - 1 - target
        slope, growth, gap = (new_gap - gap) / (target - growth), target, new_gap
        if slope >= 0:  # reweighting would move away from such a root
            break
    return growth, moved, found


def _step(
    problem: Problem,
    loss: Loss,
    fit: MFit,
    move: Floats,
    residuals: Floats,
    scale: float,
    squared_length: float,
    inverse_hessian: Floats | None = None,
) -> _Step:
    weights = robustness_weights(loss, residuals, scale) if scale else fit.weights
    change = max(np.abs(weights[rows] - fit.weights[rows]).max() for rows in blocks(len(weights)))
    # Dividing by the mean case weight makes the precision independent of the weights' size.
    mean_weight = 1.0 if problem.weights is None else problem.weights.mean()
    size = (abs(squared_length / mean_weight) ** 0.5 + abs(scale - fit.scale)) / fit.scale
    return _Step(MFit(fit.coef + move, residuals, scale, weights), size, change, inverse_hessian)
