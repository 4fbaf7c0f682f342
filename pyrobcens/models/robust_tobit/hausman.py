"""The test of Tobit against robust Tobit (after Hausman 1978).

The two fits differ only through the few residuals beyond two scales. A sample's own estimate of
that variance is erratic, so it is taken from the Gaussian model, which is the null hypothesis.
"""

from math import log, sqrt

import numpy as np
from scipy.special import ndtr

from pyrobcens.core.arrays import Floats
from pyrobcens.core.linalg import inverse_root, total, weighted
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import Sampling
from pyrobcens.data.censoring.response import Status
from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.covariance import residual_df
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.models.censored.limits import RowLimits
from pyrobcens.models.robust_tobit.covariance import (
    count_kept,
    implosion,
    influence,
    leverage_of,
    with_effective_size,
)
from pyrobcens.models.robust_tobit.equations import (
    STATUS,
    Estimate,
    count_uncensored,
    is_uncensored,
    row_terms,
)
from pyrobcens.models.robust_tobit.scores import ScoreTerms, Statuses, inverse_mills_ratio
from pyrobcens.models.robust_tobit.solver import FINAL

# In a small sample one large residual moves the fits further apart than their influence says.
# The sample's own variance sees that, and counts as much as this many of the uncensored rows.
_OWN_ROWS = 6.0
# Gaussian samples of n rows end near sqrt(2 log n) scales. Residuals are clipped this much later.
_CLIP_MARGIN = 0.5
# As a share of the robust fit's variance. In a direction that no tail can reach, both the
# difference and its variance are rounding error.
_LEAST_VARIANCE = 1e-10
# The values of z over which expectations are summed. A censored row beyond them has no score.
_GRID = np.linspace(-8, 8, 3201)
# With fewer uncensored rows than this for each coefficient, the robust fit can pass through half
# of them, so that it differs from Tobit whatever the errors are.
_LEAST_ROWS_PER_COLUMN = 2


def hausman_test(
    rows: ArrayRows, estimate: Estimate, statistic: float, sampling: Sampling
) -> HypothesisTest:
    """The test with this statistic.

    A small sample allows for `implosion`, and uses F on p and m - p or, with G clusters, G - 1.
    """
    name, p = "Hausman test of Tobit against robust Tobit", rows.shape[1]
    null = "the errors are Gaussian with one variance, and there are no outliers"
    if not sampling.small_sample:
        return HypothesisTest(name, null, statistic, p)
    effective = with_effective_size(rows, sampling)
    if (uncensored := count_uncensored(effective)) < _LEAST_ROWS_PER_COLUMN * p:
        worth = f" (worth {uncensored:.3g} by their weights)" * (effective is not rows)
        count = total(is_uncensored(rows), sampling.frequencies)
        raise NoEstimateError(
            f"There is no valid Hausman test with {count:,.10g} uncensored rows{worth} for {p} "
            f"coefficients: it needs {_LEAST_ROWS_PER_COLUMN} for each. Use fewer columns."
        )
    f = statistic / (p * implosion(rows, estimate, sampling))
    m = count_kept(effective, estimate)
    df = min(m - p, residual_df(m, p, sampling.n_clusters))
    return HypothesisTest(name, null, statistic, p, max(df, 1.0), f)


def hausman_statistic(
    rows: ArrayRows,
    estimate: Estimate,
    covariance: Floats,
    tobit_coef: Floats,
    sampling: Sampling,
    limits: RowLimits,
) -> float:
    """The Wald statistic of Tobit's coefficients less the robust ones, whose `covariance` is given.

    Residuals are clipped where Gaussian samples of this size end: otherwise one gross outlier would
    inflate the variance as much as the difference.
    """
    p, clip = len(tobit_coef), sqrt(2 * log(sampling.nobs)) + _CLIP_MARGIN
    T = inverse_root(covariance[:p, :p])
    if T is None:
        raise NoEstimateError(
            "The Hausman test does not exist here: the fit's covariance is singular, as it is "
            "with a one-row level or with fewer clusters than coefficients."
        )
    tobit = influence(rows, estimate, lambda b: tobit_terms(estimate.z(b), b[STATUS], clip))
    robust = influence(rows, estimate, lambda b: row_terms(FINAL, b, estimate), leverage_of)
    difference = tobit - robust
    bread = T.T @ difference.bread[:p]
    model = bread @ _expected_meat(rows, estimate, clip, sampling, limits) @ bread.T
    own = bread @ difference.meat(sampling.clustered_by()) @ bread.T
    share = _OWN_ROWS / (_OWN_ROWS + count_kept(rows, estimate))
    variance = (1 - share) * model + share * own
    if sampling.clusters is not None:  # add whatever the dependence within clusters adds
        excess, axes = np.linalg.eigh(bread @ difference.meat(sampling) @ bread.T - own)
        variance += axes * np.maximum(excess, 0) @ axes.T
    variances, axes = np.linalg.eigh(variance)
    gaps = (tobit_coef - estimate.coef) @ T @ axes
    return float((gaps**2 / np.maximum(variances, _LEAST_VARIANCE)).sum())


def tobit_terms(z: Floats, status: Statuses, clip: float) -> ScoreTerms:
    """Tobit's own terms, which the robust ones approach as the rejection point grows."""
    beyond = np.maximum(-status * z, -clip)  # how far a censored row's fit is beyond its limit
    ratio = inverse_mills_ratio(np.minimum(beyond, _GRID[-1])) * (beyond < _GRID[-1])
    slope, z = ratio * (ratio + beyond), np.clip(z, -clip, clip)
    censored = status * ratio, -beyond * ratio, slope, status * (ratio - beyond * slope)
    return ScoreTerms(z, *np.where(status, censored, (z, z * z - 1, np.ones_like(z), 2 * z)))


def _expected_meat(
    rows: ArrayRows, estimate: Estimate, clip: float, sampling: Sampling, limits: RowLimits
) -> Floats:
    """The covariance of the summed scores of both fits, if the errors are Gaussian."""
    y, eta, ones = rows.y, rows.X @ estimate.coef, np.ones((1, len(rows.y)))
    weights = rows.weighted(ones[0])
    floors, ceilings = limits.likely(y, y, rows[STATUS] < 0, rows[STATUS] > 0, weights)
    weights = weights**2 if sampling.is_sampled else weights

    def products(z: Floats, status: Status) -> Floats:
        statuses = np.full(len(z), status, np.int8)
        terms = tobit_terms(z, statuses, clip), FINAL.terms(z, statuses)
        scores = np.array([u for t in terms for u in (t.u1, t.u2)])
        return scores[:, None] * scores

    # A row contributes up_to(its right limit) - up_to(its left limit), plus its two censored tails.
    pieces = products((_GRID[1:] + _GRID[:-1]) / 2, Status.EXACT) * np.diff(ndtr(_GRID))
    up_to = np.cumsum(np.insert(pieces, 0, 0, axis=2), axis=2)
    at_left = ndtr(_GRID) * products(_GRID, Status.LEFT) - up_to
    at_right = ndtr(-_GRID) * products(_GRID, Status.RIGHT) + up_to
    instruments = [weighted(x, w) for w in (None, leverage_of(rows)) for x in (rows.X.T, ones)]

    def block(j: int, k: int) -> Floats:
        expected = sum(
            np.interp((limit - eta) / estimate.scale, _GRID, table[j, k]) / len(likely)
            for table, likely in ((at_left, floors), (at_right, ceilings))
            for limit in likely
        )
        return (instruments[j] * (weights * expected)) @ instruments[k].T

    return np.block([[block(j, k) for k in range(4)] for j in range(4)])
