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

# A false share of fewer rows than this is on its boundary, where its equation does not bind.
_LEAST_FALSE_ROWS = 0.5


def robust_tobit_covariance(rows: Rows, estimate: Estimate, sampling: Sampling) -> Covariance:
    """The sandwich for (coefficients, log scale, any false share), times m / (m - p).

    m is the number of uncensored rows that keep their weight.
    """
    m = rows.sum(lambda block: block.total(uncensored_weights(block, estimate)))
    equations = influence(rows, estimate, lambda b: row_terms(FINAL, b, estimate), leverage_of)
    return replace(
        equations,
        observations=float(m),
        hc1=True,
        working_weights=lambda block: working_weights(block, estimate),
    ).covariance(sampling)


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


def working_weights(block: ArrayRows, estimate: Estimate) -> Floats:
    """The information that each row holds on its fitted value, where an ordinary row has 1."""
    z = estimate.z(block)
    W = FINAL.working_weight(z, block[STATUS])
    if estimate.false_share:
        W *= estimate.truly_censored(z, block)
    return weighted(W, leverage_of(block))


def uncensored_weights(block: ArrayRows, estimate: Estimate) -> Floats:
    """The robustness weights of the uncensored rows, and 0 for the others."""
    return weighted(FINAL.loss.weight(estimate.z(block)) * is_uncensored(block), leverage_of(block))


def robustness_weights(block: ArrayRows, estimate: Estimate) -> Floats:
    """``w(z)``, or its expectation given that the row is censored, and truly so."""
    z = estimate.z(block)
    censored = FINAL.weight(z, block[STATUS]).clip(0, 1)
    if estimate.false_share:
        censored *= estimate.truly_censored(z, block)
    return weighted(
        np.where(is_uncensored(block), FINAL.loss.weight(z), censored), leverage_of(block)
    )
