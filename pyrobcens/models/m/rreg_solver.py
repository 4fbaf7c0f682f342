"""Stata's rreg (Li 1985; Hamilton 1991): screen by Cook's distance, then Huber, then biweight.

The loose stopping rule is part of the estimator's definition, so the passes take no shortcut.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.exact_fit import is_exact_fit
from pyrobcens.core.least_squares import LeastSquares, fit_least_squares, free_directions, whitener
from pyrobcens.core.linalg import inverse_root, leverages
from pyrobcens.core.losses.families import Huber, Loss
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.scales import ROUNDED_QUARTILE
from pyrobcens.errors import ConvergenceError
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.m.covariance import classical_covariance, full_whitener, positive_slope
from pyrobcens.models.m.estimate import MEstimate, collapsed_fit, lav_start
from pyrobcens.models.m.solver import step_share

#: Columns of the fit's rows: whether a row passed the screen, and its weight in the last pass.
KEPT, WEIGHT = "kept", "weight"
_MAX_PASSES = 2000
# Stata's Huber weights start to fall at twice the median absolute deviation, and their passes stop
# at five times the tolerance.
_HUBER, _HUBER_TOLERANCES = Huber(2 * ROUNDED_QUARTILE), 5
# A leverage this close to 1 is 1, and a row this close to a right angle is orthogonal.
_LEVERAGE_ROUNDING, _LEAST_COSINE = 1e-9, 1e-7


@dataclass(frozen=True)
class RregFit:
    """The estimate, in which screened rows have no case weight, and each pass's largest change."""

    estimate: MEstimate
    huber_changes: tuple[float, ...]
    biweight_changes: tuple[float, ...]


class _Pass(NamedTuple):
    """The fit of one pass, with the rows that carry its weights and the scale that gave them."""

    rows: Rows
    coef: Floats
    scale: float = np.nan
    full_rank: bool = True


def fit_rreg(rows: Rows, biweight: Loss, tolerance: float) -> RregFit:
    start = fit_least_squares(rows)
    rows = _screened(rows, start).assign(weight=lambda b: b[KEPT])
    if rows.sum(lambda b: np.count_nonzero(~b[KEPT])):
        rows = rows.assign(weights=lambda b: b.weighted(b[KEPT].astype(float)))
        start = fit_least_squares(rows)
    fit, huber_changes = _passes(_Pass(rows, start.coef), _HUBER, _HUBER_TOLERANCES * tolerance)
    changes = tuple[float, ...]()
    if fit.scale:
        fit, changes = _passes(fit, biweight, tolerance)
    if fit.scale and not fit.full_rank:
        # Huber's fit can lie between a level's few rows, or wide of all rows. LAV's cannot.
        fit, changes = _passes(fit._replace(coef=lav_start(rows)), biweight, tolerance)
    return RregFit(MEstimate.at(fit.rows, biweight, fit.coef, fit.scale), huber_changes, changes)


def pseudo_value_covariance(estimate: MEstimate) -> Covariance:
    """Least squares on the pseudo-values of Street, Carroll and Ruppert (1988)."""
    rows, n = estimate.rows, estimate.rows.count
    p = len(full_whitener(rows, lambda b: b[WEIGHT]))
    m = positive_slope(estimate.mean(estimate.loss.psi_prime))
    used, squares = rows.sum(
        lambda b: (b.total(b[WEIGHT] > 0), b.total((b[WEIGHT] * estimate.standardized(b)) ** 2))
    )
    factor, T = 1 + p / used * (1 - m) / m, whitener(rows)
    return classical_covariance(estimate, (factor / m) ** 2 * squares / (n - p) * T @ T.T)


def _screened(rows: Rows, fit: LeastSquares) -> Rows:
    """Mark the rows whose Cook's distance is at most 1, and any that a coefficient needs."""
    p, T = len(fit.coef), whitener(rows)
    variance = fit.sum_of_squares / (rows.count - p)

    def near(block: ArrayRows) -> Bools:
        r, h = block.residuals(fit.coef), leverages(block.X, T)
        # At a leverage of 1 the distance is 0 / 0: the row is alone in its level, or very far out.
        return (r * r * h <= p * variance * (1 - h) ** 2) & (h < 1 - _LEVERAGE_ROUNDING)

    def needed(block: ArrayRows) -> Bools:
        reach = np.linalg.norm(block.X @ free, axis=1)
        return reach > _LEAST_COSINE * np.linalg.norm(block.X, axis=1)

    marked = rows.assign(kept=near)
    if not marked.sum(lambda b: np.count_nonzero(~b[KEPT])):
        return marked
    free = free_directions(marked, lambda b: b[KEPT])
    marked = marked.assign(kept=lambda b: b[KEPT] | needed(b))
    too_few = marked.sum(lambda b: b.total(b[KEPT])) <= p
    if too_few or is_exact_fit(rows, fit.coef, 0.0, variance**0.5):
        return rows.assign(kept=lambda b: np.ones(len(b.y), bool))
    return marked


def _passes(fit: _Pass, loss: Loss, tolerance: float) -> tuple[_Pass, tuple[float, ...]]:
    """Reweight and refit until no weight changes by more than `tolerance`."""
    changes = list[float]()
    while len(changes) < _MAX_PASSES:
        fit, change = _reweighted(fit, loss, step_share(len(changes)))
        if fit.scale == 0:
            return fit, tuple(changes)
        changes.append(change)
        if change <= tolerance:
            return fit, tuple(changes)
    raise ConvergenceError(
        f"rreg's weights still change by {changes[-1]:.2g} after {_MAX_PASSES:,} passes. "
        "Raise `tolerance`, or use `mm`."
    )


def _reweighted(last: _Pass, loss: Loss, share: float) -> tuple[_Pass, float]:
    """Weighted least squares at the residuals' MAD, and the largest change in a weight."""
    rows = last.rows.assign(residual=lambda b: b.residuals(last.coef))
    centre = rows.median(lambda b: b["residual"])
    scale = rows.median(lambda b: np.abs(b["residual"] - centre)) / ROUNDED_QUARTILE
    shift = 0.0 if rows.constant is None else centre * rows.constant
    if exact := collapsed_fit(rows, loss, last.coef + shift, scale):
        return _Pass(last.rows, exact.coef, 0.0), 0.0
    rows = rows.assign(
        weight=lambda b: loss.weight(b["residual"] * (1 / scale)) * b[KEPT],
        last_weight=lambda b: b[WEIGHT],
    )
    change = rows.max(lambda b: np.abs(b[WEIGHT] - b["last_weight"]))
    gram, score = rows.sum(lambda b: (b.gram(b[WEIGHT]), b.cross(b[WEIGHT] * b["residual"])))
    T = inverse_root(gram)
    T = whitener(rows, lambda b: b[WEIGHT]) if T is None else T
    move = score @ T @ T.T
    return _Pass(rows, last.coef + share * move, scale, T.shape[1] == len(T)), change
