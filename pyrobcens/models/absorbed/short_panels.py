"""Restore what fitting an effect for each unit takes from a likelihood's sigma.

Let m count the rows that are not censored on one side, and L sum their leverages in the effects.
Maximum likelihood keeps about ``(m - L) / m`` of sigma squared, exactly so for Gaussian errors
without censoring. That ratio undercorrects extreme-value errors and wide intervals. For those,
sigma maximises the log-likelihood plus ``L log sigma`` instead, which without censoring is Cox and
Reid's (1987) adjusted profile likelihood.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pyrobcens.core.distributions import Extreme, Gaussian
from pyrobcens.core.linalg import total, weighted
from pyrobcens.data.censoring.response import Status
from pyrobcens.errors import ConvergenceError
from pyrobcens.models.absorbed.censored_solver import Point, maximise

# An interval's part in L depends on sigma. So many rounds settle both, to within a percent for
# intervals up to two sigmas wide.
_ROUNDS = 4


def corrected_scale(point: Point, sampled: bool) -> float:
    """Sigma, from the maximum of the likelihood. `sampled` says that the weights are sampling's."""
    own = point.likelihood
    has_intervals = own.width is not None
    if not own.free_scale:
        return point.scale
    if isinstance(own.distribution, Extreme | Gaussian if has_intervals else Extreme):
        for _ in range(_ROUNDS if has_intervals else 1):
            adjusted = replace(own, lost=_counts(point, sampled, by_width=True)[1])
            point, converged = maximise(Point(adjusted, point.coef, point.effects, point.scale))
            if not converged:
                raise ConvergenceError(
                    "Too few units have several uncensored rows to correct sigma for their "
                    "effects. Pass small_sample=False for the uncorrected one."
                )
        return point.scale
    m, used = _counts(point, sampled, by_width=False)
    return float(point.scale * np.sqrt(m / (m - used))) if m else point.scale


def _counts(point: Point, sampled: bool, *, by_width: bool) -> tuple[float, float]:
    """m and L. If `by_width`, an interval counts by its Newton weight over an exact row's there."""
    own, profile = point.likelihood, point.newton_profile
    assert profile is not None
    counted, rows = np.zeros(len(own.end)), own.groups[Status.INTERVAL]
    counted[own.groups[Status.EXACT]] = counted[rows] = 1.0
    if by_width and own.width is not None:
        eta = own.X[rows] @ point.coef + own.dummies.take(rows).expand(point.effects)
        middle = (own.end[rows] + own.width[rows] / 2 - eta) / point.scale
        exact = -own.distribution.log_density(middle).curvature
        counted[rows] = np.minimum(point.weight[rows] / exact, 1.0)
    leverages = point.weight * profile.projection.variances(own.dummies)
    leverages = weighted(leverages, own.weights if sampled else None)
    return total(counted, own.weights), total(counted * leverages, own.weights)
