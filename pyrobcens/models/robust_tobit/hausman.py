"""The test of Tobit against robust Tobit (after Hausman 1978).

The two fits differ only through the few residuals beyond two scales. A sample's own estimate of
that variance is erratic, so it is taken from the Gaussian model, which is the null hypothesis.
"""

from dataclasses import replace
from math import log, sqrt

import numpy as np
from scipy.special import ndtr

from pyrobcens.core.arrays import Floats
from pyrobcens.core.sampling import Sampling
from pyrobcens.core.weighted import inverse_root, total
from pyrobcens.models.censored.limits import RowLimits
from pyrobcens.models.robust_tobit.covariance import RobustTobitEstimate, row_terms
from pyrobcens.models.robust_tobit.scores import LikelihoodScores
from pyrobcens.models.robust_tobit.solver import FINAL

# In a small sample one large residual moves the fits further apart than their influence says.
# The sample's own variance sees that, and counts as much as this many of the observed rows.
_OWN_ROWS = 6.0
_GRID = np.linspace(-8, 8, 3201)


def hausman_statistic(
    estimate: RobustTobitEstimate,
    covariance: Floats,
    tobit_coef: Floats,
    sampling: Sampling,
    limits: RowLimits,
) -> float | None:
    """The Wald statistic of Tobit's coefficients less the robust ones, whose `covariance` is given.

    Residuals are clipped where Gaussian samples of this size end: otherwise one gross outlier would
    inflate the variance as much as the difference. None if `covariance` is singular.
    """
    p, likelihood = len(tobit_coef), LikelihoodScores(sqrt(2 * log(sampling.nobs)) + 0.5)
    T = inverse_root(covariance[:p, :p])
    if T is None:
        return None
    difference = estimate.influence(likelihood) - estimate.influence()
    bread = T.T @ difference.bread[:p]
    model = bread @ _expected_meat(estimate, likelihood, sampling, limits) @ bread.T
    own = bread @ difference.meat(replace(sampling, clusters=None)) @ bread.T
    share = _OWN_ROWS / (_OWN_ROWS + total(estimate.observed_weights, estimate.problem.weights))
    variance = (1 - share) * model + share * own
    if sampling.clusters is not None:  # add whatever the dependence within clusters adds
        excess, axes = np.linalg.eigh(bread @ difference.meat(sampling) @ bread.T - own)
        variance += axes * np.maximum(excess, 0) @ axes.T
    variances, axes = np.linalg.eigh(variance)
    gaps = (tobit_coef - estimate.fit.coef) @ T @ axes
    # In a direction that no tail can reach, both the gap and its variance are rounding error.
    return float((gaps**2 / np.maximum(variances, 1e-10)).sum())


def _expected_meat(
    estimate: RobustTobitEstimate,
    likelihood: LikelihoodScores,
    sampling: Sampling,
    limits: RowLimits,
) -> Floats:
    """The covariance of the summed scores of both fits, if the errors are Gaussian."""
    problem, side, fit = estimate.problem, estimate.side, estimate.fit
    X, y, eta = problem.X, problem.y, problem.X @ fit.coef
    weights = np.ones(len(y)) if problem.weights is None else problem.weights
    floors, ceilings = limits.likely(y, y, side < 0, side > 0, weights)
    weights = weights**2 if sampling.weight_type == "sampling" else weights

    def products(z: Floats, side: float) -> Floats:
        terms = [row_terms(s, z, np.full(len(z), side), 0.0) for s in (likelihood, FINAL)]
        scores = np.array([u for t in terms for u in (t.u1, t.u2)])
        return scores[:, None] * scores

    # A row contributes up_to(its right limit) - up_to(its left limit), plus its two censored tails.
    pieces = products((_GRID[1:] + _GRID[:-1]) / 2, 0) * np.diff(ndtr(_GRID))
    up_to = np.cumsum(np.insert(pieces, 0, 0, axis=2), axis=2)
    at_left, at_right = (
        ndtr(_GRID) * products(_GRID, -1) - up_to,
        ndtr(-_GRID) * products(_GRID, 1) + up_to,
    )
    instruments = [X, np.ones((len(y), 1))] * 2

    def block(j: int, k: int) -> Floats:
        expected = sum(
            np.interp((limit - eta) / fit.scale, _GRID, table[j, k]) / len(likely)
            for table, likely in ((at_left, floors), (at_right, ceilings))
            for limit in likely
        )
        return (instruments[j].T * (weights * expected)) @ instruments[k]

    return np.block([[block(j, k) for k in range(4)] for j in range(4)])
