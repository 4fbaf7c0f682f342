"""Stata's rreg (Li 1985; Hamilton 1991): screen by Cook's distance, then Huber, then biweight.

The loose stopping rule is part of the estimator's definition, so the passes take no shortcut.
"""

from dataclasses import dataclass, replace

import numpy as np

from pyrobcens.core.arrays import Bools
from pyrobcens.core.exact_fit import fitted_exactly
from pyrobcens.core.least_squares import fit_least_squares
from pyrobcens.core.losses.families import Huber, Loss
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.scales import ROUNDED_QUARTILE, median, median_size
from pyrobcens.core.weighted import free_directions, leverages, total, weighted, whitener
from pyrobcens.errors import ConvergenceError
from pyrobcens.models.m.solver import MFit, collapsed_fit, has_lost_rank, robustness_weights
from pyrobcens.models.quantile.lav_solver import fit_lav

_MAX_PASSES = 2000
# Passes can cycle, because the scale is a median. After this many, half steps end that.
_FULL_PASSES = 200


@dataclass(frozen=True)
class RregFit:
    """The fit to `problem`, which holds the `kept` rows, and each pass's largest weight change."""

    problem: ArrayRows
    kept: Bools
    fit: MFit
    huber_changes: tuple[float, ...]
    biweight_changes: tuple[float, ...]


def fit_rreg(problem: ArrayRows, biweight: Loss, tolerance: float) -> RregFit:
    fit = _least_squares(problem)
    kept = _screen(problem, fit)
    if not kept.all():
        problem = problem.take(np.flatnonzero(kept))
        fit = _least_squares(problem)
    # Huber's weights start to fall at twice the median absolute deviation.
    fit, huber_changes = _passes(problem, fit, Huber(2 * ROUNDED_QUARTILE), 5 * tolerance)
    fit, biweight_changes = _passes(problem, fit, biweight, tolerance)
    if has_lost_rank(problem, fit):
        # Huber's fit can lie between a level's few rows, or wide of all rows. LAV's cannot.
        lav = fit_lav(problem)
        start = replace(fit, coef=lav.coef, residuals=lav.residuals)
        fit, biweight_changes = _passes(problem, start, biweight, tolerance)
    return RregFit(problem, kept, fit, huber_changes, biweight_changes)


def _least_squares(problem: ArrayRows) -> MFit:
    fit = fit_least_squares(problem)
    return MFit(fit.coef, fit.residuals, np.nan, np.ones(len(problem.y)))


def _screen(problem: ArrayRows, fit: MFit) -> Bools:
    """Rows whose Cook's distance is at most 1, and any without which a coefficient is lost."""
    X, r, p = problem.X, fit.residuals, len(fit.coef)
    n = total(fit.weights, problem.weights)
    variance = total(r * r, problem.weights) / (n - p)
    if variance <= problem.rounding(fit.coef) ** 2 and fitted_exactly(problem, fit.coef).all():
        return np.ones(len(r), bool)
    h = leverages(X, whitener(X, problem.weights))
    # At a leverage of 1 the distance is 0 / 0: the row is alone in its level, or very far out.
    kept = (r * r * h <= p * variance * (1 - h) ** 2) & (h < 1 - 1e-9)
    if not kept.all():
        free, suspects = free_directions(X, kept.astype(float)), X[~kept]
        needed = np.linalg.norm(suspects @ free, axis=1) > 1e-7 * np.linalg.norm(suspects, axis=1)
        kept[~kept] = needed
    return kept if total(kept, problem.weights) > p else np.ones(len(r), bool)


def _passes(
    problem: ArrayRows, fit: MFit, loss: Loss, tolerance: float
) -> tuple[MFit, tuple[float, ...]]:
    """Reweight and refit until no weight changes by more than `tolerance`."""
    X, changes = problem.X, list[float]()
    while fit.scale != 0:
        centre = median(fit.residuals, problem.weights)
        scale = median_size(fit.residuals - centre, problem.weights) / ROUNDED_QUARTILE
        shift = 0.0 if problem.constant is None else centre * problem.constant
        if exact := collapsed_fit(problem, fit.coef + shift, scale):
            return exact, tuple(changes)
        weights = robustness_weights(loss, fit.residuals, scale)
        if len(changes) >= _FULL_PASSES:
            weights = (weights + fit.weights) / 2
        changes.append(float(np.abs(weights - fit.weights).max()))
        all_weights = weighted(weights, problem.weights)
        T = whitener(X, all_weights)
        coef = fit.coef + (all_weights * fit.residuals) @ X @ T @ T.T
        fit = MFit(coef, problem.y - X @ coef, scale, weights)
        if changes[-1] <= tolerance:
            break
        if len(changes) == _MAX_PASSES:
            raise ConvergenceError(
                f"rreg's weights still change by {changes[-1]:.2g} after {_MAX_PASSES:,} passes. "
                "Raise `tolerance`, or use `mm`."
            )
    return fit, tuple(changes)
