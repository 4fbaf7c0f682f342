"""Intervals for sigma, the scale of the effects and the intraclass correlation.

In a balanced panel without censoring, the variance within units and that of a unit's mean are
independent, and each has a chi-square pivot. The variance of the effects is a difference of the
two, and the correlation a function of their ratio, so the limits follow from theirs (Graybill and
Wang 1980; Zou and Donner 2008). Unlike symmetric limits, they hold at and near a variance of zero.
"""

from __future__ import annotations

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.random_intercept.components import Components
from pyrobcens.results.pivots import ScalePivot


def scale_limits(
    covariance: Covariance, components: Components, in_logs: Floats, alpha: float
) -> Floats:
    """Those of sigma and of the effects' scale, in sigmas, and of the correlation, as rows.

    `in_logs` holds the gradients of the logarithms of sigma and of the total scale.
    """
    ratio, weights = components.variance_ratio, components.weights * components.g
    noise = float(weights @ components.unshrunk / (weights @ components.g))  # 1 / rows in a unit
    estimates = np.array([1.0, ratio + noise])  # the two variances
    gradients = np.array([[1.0, 0.0], np.array([noise - 1, 1 + ratio]) / estimates[1]]) @ in_logs
    V = covariance.of(gradients)
    m, df = components.sizes(np.array([0.0, 1 / estimates[1]]))
    errors = np.sqrt(np.fmax(V.diagonal(), 1 / (2 * m)))
    pivot = ScalePivot(errors, 1 - df / m)
    if covariance.kind != "classical":  # squares have heavier tails than errors
        halved = np.maximum(covariance.degrees_of_freedom(gradients) / 2, 1)
        pivot = pivot.with_noisy_error(halved, alpha)
    centres = pivot.ratio(0.0) ** 2 * estimates
    ends = np.square(pivot.limits(alpha)) * estimates
    r = float(V[0, 1] / errors.prod()) if ratio else 0.0
    variance = _difference(centres * [noise, 1], ends * [noise, 1], r)
    ratios = np.exp(_difference(np.log(centres), np.log(ends), r)) - noise
    variance, ratios = np.maximum(variance, 0), np.maximum(ratios, 0)
    return np.array([np.sqrt(ends[:, 0]), np.sqrt(variance), ratios / (1 + ratios)])


def _difference(centres: Floats, ends: Floats, correlation: float) -> Floats:
    """The limits of the second quantity less the first, from the lower and upper `ends` of each."""
    first, second = np.abs(ends - centres).T
    reach = np.sqrt(second**2 + first[::-1] ** 2 - 2 * correlation * second * first[::-1])
    return centres[1] - centres[0] + np.array([-1, 1]) * reach
