"""The weight and the influence of each row in a robust Tobit fit.

Any leverage weights that the rows carry multiply their scores.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.linalg import weighted
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.sampling import Sampling
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.models.robust_tobit.equations import (
    STATUS,
    Estimate,
    is_uncensored,
    row_terms,
    summed,
)
from pyrobcens.models.robust_tobit.false_censoring import bordered
from pyrobcens.models.robust_tobit.leverage import LEVERAGE
from pyrobcens.models.robust_tobit.scores import ScoreTerms
from pyrobcens.models.robust_tobit.solver import FINAL
from pyrobcens.results.outliers import beyond_limit

# The column of the rows that holds their working weights.
_WORKING = "working"
# A false share of fewer rows than this is on its boundary, where its equation does not bind.
_LEAST_FALSE_ROWS = 0.5
# With r residual degrees of freedom, simulated Gaussian samples rarely have a scale that is too
# small by more than the factor 1 + 3 (p + 3) / r.
_IMPLOSION_RATE, _IMPLOSION_COLUMNS = 3.0, 3.0
# In simulation a coefficient takes this much more from the robust scale than from Tobit's.
_COST_OF_A_COEFFICIENT = 1.2


def robust_tobit_covariance(rows: ArrayRows, estimate: Estimate, sampling: Sampling) -> Covariance:
    """The sandwich for (coefficients, log scale, any false share), on at most m - p degrees.

    m is the number of uncensored rows that keep their weight. The asymptotic form carries
    m / (m - p). The small-sample form allows for leverage and for `implosion`. Leverage gives about
    N / (N - p), for N the sum of the working weights, and that is raised to m / (m - p).
    """
    p, m = rows.shape[1], count_kept(rows, estimate)
    rows = with_working_weights(rows, estimate) if sampling.small_sample else rows
    covariance = replace(
        influence(rows, estimate, lambda b: row_terms(FINAL, b, estimate), leverage_of),
        observations=m,
        hc1=True,
        working_weights=lambda block: block[_WORKING],
    ).covariance(sampling)
    if not sampling.small_sample:
        return covariance
    factor = implosion(rows, estimate, sampling) * (1 - p / _information(rows)) / (1 - p / m)
    return replace(covariance, conditioned=factor * np.asarray(covariance.conditioned))


def implosion(rows: ArrayRows, estimate: Estimate, sampling: Sampling) -> float:
    """The factor by which the variance grows if the rows that were narrowly rejected are good.

    A fit to few rows can shrink its scale onto some and reject the rest, which its own scores
    cannot show. So the factor is ``1 + sum z^2 (w(z / c) - w(z)) / r``, where r is the sum of the
    working weights less p, and c how much too small the scale may be. Gross outliers add nothing,
    and as r grows neither do the others.
    """
    p, w = rows.shape[1], FINAL.loss.weight
    rows = with_working_weights(with_effective_size(rows, sampling), estimate)
    r = max(_information(rows) - p, 1.0)
    c = 1 + _IMPLOSION_RATE * (p + _IMPLOSION_COLUMNS) / r

    def squares(block: ArrayRows) -> float:
        z = np.minimum(np.abs(beyond_limit(estimate.z(block), block[STATUS])), c * FINAL.rejection)
        regained = z * z * (w(z / c) - w(z))
        return float(block.total(regained * _trust(block, estimate)))

    return 1 + rows.sum(squares) / r


def used_share(rows: ArrayRows, estimate: Estimate, sampling: Sampling) -> float:
    """The share by which fitting the coefficients shrinks the estimate of ``sigma^2``.

    In least squares it is p / n. Here n lies midway between m and the sum of the working weights.
    """
    rows = with_working_weights(with_effective_size(rows, sampling), estimate)
    cost = _COST_OF_A_COEFFICIENT * rows.shape[1]
    return cost / max((count_kept(rows, estimate) + _information(rows)) / 2, cost + 1)


def with_effective_size(rows: ArrayRows, sampling: Sampling) -> ArrayRows:
    """Sampling weights that sum to Kish's effective size, which small-sample safeguards go by."""
    if not sampling.is_sampled:
        return rows
    w = rows.weighted(1.0)
    return replace(rows, weights=w * (w.sum() / (w @ w)))


def influence(
    rows: Rows,
    estimate: Estimate,
    terms_of: Callable[[ArrayRows], ScoreTerms],
    weights_of: Callable[[ArrayRows], Floats | None] = lambda _: None,
) -> EstimatingEquations:
    """``J^-1 g``, for the scores ``g = (u1 x, u2)`` and any ``1 - tau - pi``."""
    p, has_share = rows.shape[1], estimate.false_share * rows.count >= _LEAST_FALSE_ROWS

    def derivative(block: ArrayRows) -> Floats:
        if (weights := weights_of(block)) is not None:
            block = block.with_columns(weights=block.weighted(weights))
        terms = terms_of(block)
        J = summed(block, terms)[1]
        return bordered(block, terms, estimate, J) if has_share else J

    def scores(block: ArrayRows) -> Floats:
        terms, g = terms_of(block), np.empty((len(bread), len(block.y)))
        np.multiply(block.X.T, terms.u1, out=g[:p])
        g[p] = terms.u2
        if has_share:
            g[-1] = 1 - estimate.truly_censored(terms.z, block) - estimate.false_share
        return weighted(g, weights_of(block)).T

    bread = np.asarray(np.linalg.inv(rows.sum(derivative)), float)
    bread[:p] *= estimate.scale
    return EstimatingEquations(rows, bread, scores)


def leverage_of(block: ArrayRows) -> Floats | None:
    return block.columns.get(LEVERAGE)


def with_working_weights(rows: ArrayRows, estimate: Estimate) -> ArrayRows:
    """The rows, with the information that each holds on its fitted value. An ordinary row has 1."""

    def weights(block: ArrayRows) -> Floats:
        return FINAL.working_weight(estimate.z(block), block[STATUS]) * _trust(block, estimate)

    return rows if _WORKING in rows.columns else rows.assign(**{_WORKING: weights})


def count_kept(rows: Rows, estimate: Estimate) -> float:
    """m: how many uncensored rows keep their weight."""
    return float(rows.sum(lambda block: block.total(uncensored_weights(block, estimate))))


def uncensored_weights(block: ArrayRows, estimate: Estimate) -> Floats:
    """The robustness weights of the uncensored rows, and 0 for the others."""
    return weighted(FINAL.loss.weight(estimate.z(block)) * is_uncensored(block), leverage_of(block))


def robustness_weights(block: ArrayRows, estimate: Estimate) -> Floats:
    """``w(z)``, or its expectation given that the row is censored, and truly so."""
    z = estimate.z(block)
    censored = FINAL.weight(z, block[STATUS]).clip(0, 1)
    return np.where(is_uncensored(block), FINAL.loss.weight(z), censored) * _trust(block, estimate)


def _information(rows: Rows) -> float:
    return float(rows.sum(lambda block: block.total(block[_WORKING])))


def _trust(block: ArrayRows, estimate: Estimate) -> Floats | float:
    """Any leverage weight, times the chance that the row is not censored at random."""
    tau = estimate.truly_censored(estimate.z(block), block) if estimate.false_share else 1.0
    return tau * block.columns.get(LEVERAGE, 1.0)
