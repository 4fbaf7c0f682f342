"""Robust Tobit, step by step.

1. Start from the censored S-estimate of a sample (`censored_s`).
2. Tighten its scale (`_tightened`).
3. Finish with the efficient equations on all rows (`_fit`).
4. Guard against leverage: repeat with rows weighted by their robust distance, and keep that fit if
   the rows with ordinary predictors clearly prefer it (`_guarded`).

The scores are in `scores`, their equations in `equations`, and the sandwich in `covariance`.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from pyrobcens.core.losses.families import Bisquare, Optimal
from pyrobcens.core.rows import ArrayRows, RowFunction, Rows
from pyrobcens.errors import NoEstimateError
from pyrobcens.models.robust_tobit.censored_s import censored_s, count_missed
from pyrobcens.models.robust_tobit.equations import (
    STATUS,
    Equations,
    Estimate,
    count_uncensored,
    is_uncensored,
)
from pyrobcens.models.robust_tobit.false_censoring import allow_false_censoring
from pyrobcens.models.robust_tobit.leverage import in_core, leverage_weighted
from pyrobcens.models.robust_tobit.sample import StartSample
from pyrobcens.models.robust_tobit.scores import Scores

# The finish and the guard's comparison use the losses that are 95% efficient without censoring.
# Tightening needs only to reject what lies beyond three scales.
TIGHT = Scores(Bisquare(3.0), rejection=3.0)
FINAL = Scores(Optimal(3.18 / 3), rejection=3.18)
DEVIANCE = Scores(Bisquare(4.685), rejection=4.685)

# The error, in scales, that may be left in a start and in a fit.
_ROUGH, _EXACT = 1e-2, 1e-9
# With fewer uncensored rows than this for each column, the core cannot carry a fit of its own.
_CORE_ROWS_PER_COLUMN = 5
# On clean data the gain in deviance is at most chi-square on p degrees of freedom. The level is
# strict because with skewed predictors a needless guard loses most of the information.
_GUARD_LEVEL = 0.01


@dataclass(frozen=True)
class RobustTobitFit:
    """A root of the equations, and whether it is the guard's."""

    estimate: Estimate
    guarded: bool


def fit_robust_tobit(
    rows: Rows, guard: Rows | None, *, false_censoring: bool, seed: int
) -> RobustTobitFit:
    """Fit to rows that carry their `STATUS`, and whose uncensored ones have full rank.

    `guard` is the same rows with the guard's `LEVERAGE` weights. The scale is 0 if it collapses on
    a fit that most rows meet exactly.
    """
    estimate = _fit(rows, lambda _: True, seed, _EXACT)
    if estimate and not estimate.scale:
        return RobustTobitFit(estimate, guarded=False)
    guarded = guard and _guarded(guard, estimate, seed)
    if guard and guarded:
        rows, estimate = leverage_weighted(guard), guarded
    if estimate and false_censoring:
        estimate = allow_false_censoring(Equations(rows, FINAL), estimate)
        estimate = estimate and _root(Equations(rows, FINAL), estimate, _EXACT)
    if estimate is None:
        raise NoEstimateError(
            f"The {count_uncensored(rows):,g} uncensored observations do not support a robust fit "
            f"of {rows.shape[1]} coefficients: the scale shrinks onto a few of them, or onto "
            "tied values. Use fewer columns, or tobit or clad; for a rounded response, intreg."
        )
    return RobustTobitFit(estimate, guarded is not None)


def _fit(rows: Rows, eligible: RowFunction, seed: int, tolerance: float) -> Estimate | None:
    """Steps 1 to 3, from a sample of the `eligible` rows."""
    sample = StartSample.draw(rows, eligible, seed)
    s = censored_s(sample, seed)
    if not s.scale:
        if _is_supported(rows, s):
            return s
        # The sample held more than its share of ties.
        s = Estimate(s.coef, rows.median(lambda block: np.abs(block.residuals(s.coef))))
    # Ties in a minority of rows can draw the tightened scale on to zero, but not the S-scale.
    for start in (_tightened(sample.rows, s), s):
        if start and (root := _root(Equations(rows, FINAL), start, tolerance)):
            return root
    return None


def _tightened(sample: ArrayRows, s: Estimate) -> Estimate | None:
    """Step 2: solve from half the S-scale, with a shift of p that keeps the scale from collapsing.

    Outliers inflate the S-scale, and under censoring a scale that is too large biases the
    coefficients.
    """
    return _root(Equations(sample, TIGHT, len(s.coef)), Estimate(s.coef, s.scale / 2), _ROUGH)


def _guarded(rows: Rows, plain: Estimate | None, seed: int) -> Estimate | None:
    """Step 4: the fit with leverage weights, if the core clearly prefers it to the `plain` one."""
    p = rows.shape[1]
    outside, m = rows.sum(lambda b: (b.total(~in_core(b)), b.total(in_core(b) & is_uncensored(b))))
    if not outside or m < _CORE_ROWS_PER_COLUMN * p:
        return None
    weighted = leverage_weighted(rows)
    guarded = _fit(weighted, in_core, seed, _ROUGH)
    if guarded is None or not guarded.scale:
        return None
    if plain and _gain_in_deviance(rows, plain, guarded) <= chdtri(p, _GUARD_LEVEL):
        return None
    return _root(Equations(weighted, FINAL), guarded, _EXACT)


def _gain_in_deviance(rows: Rows, old: Estimate, new: Estimate) -> float:
    """How much lower the core's robust deviance is at the `new` fit, at the larger scale."""
    scale = max(old.scale, new.scale)

    def term(block: ArrayRows) -> float:
        before, after = (
            DEVIANCE.rho(block.residuals(e.coef) / scale, block[STATUS]) for e in (old, new)
        )
        return 2 * float(block.total((before - after) * in_core(block)))

    return rows.sum(term)


def _root(equations: Equations, start: Estimate, tolerance: float) -> Estimate | None:
    root = equations.solve(start, tolerance)
    return root if root and _is_supported(equations.rows, root) else None


def _is_supported(rows: Rows, root: Estimate) -> bool:
    """Whether the uncensored rows that keep weight outnumber the coefficients.

    A scale of zero needs more: most rows must lie on the fit or, if censored, beyond their limits.
    """
    p = len(root.coef)
    if not root.scale:
        return 2 * sum(count_missed(rows, root.coef)) + p <= rows.count
    return bool(rows.sum(lambda b: b.total(FINAL.loss.weight(root.z(b)) * is_uncensored(b))) > p)
