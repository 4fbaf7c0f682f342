"""Covariances of regression quantiles (Koenker 2005, Quantile Regression, section 3.4).

Each is the sandwich ``q (1 - q) (X'FX)^-1 X'X (X'FX)^-1``. They differ in how they estimate F,
the density of each row's error at its quantile.
"""

from dataclasses import replace
from math import ceil, exp, pi, sqrt

import numpy as np
from scipy.special import ndtri

from pyrobcens.core.arrays import Floats
from pyrobcens.core.conditioning import ROUNDING
from pyrobcens.core.exact_fit import exact_residuals
from pyrobcens.core.linalg import inverse_root
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import Sampling
from pyrobcens.inference.covariance import Covariance, CovarianceKind
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.models.quantile.lav_solver import fit_lav

_NAMES = {
    "nid": "nid (Hendricks-Koenker sandwich)",
    "kernel": "kernel (Powell sandwich)",
    "iid": "iid",
}
# quantreg takes this much, in the units of y, off the spacings behind the nid errors. So do we,
# to agree with it, unless the scale is so small that it would matter.
GUARD = 2.0**-26
LEAST_GUARDED_SCALE = 1e6 * GUARD
# Two fits meet at a row if they are within this many times their rounding error.
_MEETING = 8
# Ties can pin both of those fits to one value, or a whole step apart. Densities from their spacing
# that are this many times above or below the kernel's are an artefact of that.
_FAR_APART = 10.0
# Hall and Sheather's bandwidth is the best for intervals of a given coverage, here 95%.
_CRITICAL_VALUE = float(ndtri(0.975))
# The interquartile range of the standard normal, rounded as in Silverman's (1986) rule.
_NORMAL_IQR = 1.34
# Beyond this many widths the Gaussian kernel would underflow.
_KERNEL_REACH = 37.0
# A slope below this share of the residuals that it was fitted to is that of tied values.
_FLAT = 1e-9


def quantile_covariance(
    rows: ArrayRows,
    coef: Floats,
    quantile: float,
    sampling: Sampling,
    kind: str,
    guard: float = 0.0,
) -> Covariance:
    """The covariance of a `kind` in `_NAMES`, or "robust": nid, or kernel where that fails.

    `guard` is taken off the spacing of the two quantile fits behind the nid form.
    """
    h, residuals = bandwidth(quantile, sampling.nobs), exact_residuals(rows, coef)
    weights = rows.weighted(np.ones(len(residuals)))
    form: CovarianceKind
    if kind == "iid":
        form, F = "iid", _common_density(residuals, weights, len(coef), h) * rows.gram()
    elif kind == "kernel":
        form, F = "kernel", rows.gram(_from_kernel(residuals, weights, quantile, h))
    else:
        form, F = "nid", rows.gram(_from_spacings(rows, quantile, h, guard))
        singular = inverse_root(F) is None
        if kind == "robust" and (singular or _is_tied(rows)):
            smooth = rows.gram(_from_kernel(residuals, weights, quantile, h))
            form, F = ("kernel", smooth) if singular or _far_apart(F, smooth) else (form, F)
    root = inverse_root(F)
    if root is None:
        return Covariance.none(
            f"There are no {form} standard errors, because ties or too few rows leave the density "
            "of the errors at this quantile unknown. Use rc.bootstrap(fit).",
        )
    covariance = _sandwich(rows, residuals, quantile, root @ root.T, sampling)
    clustered = "" if sampling.clusters is None else f", {covariance.description}"
    return replace(covariance, kind=form, description=_NAMES[form] + clustered)


def _sandwich(
    rows: ArrayRows, residuals: Floats, q: float, bread: Floats, sampling: Sampling
) -> Covariance:
    """Independent scores have the known variance q (1 - q). Clusters need the scores themselves.

    A zero residual has no sign to give its score, so it counts as independent in any case.
    """

    def of(psi: Floats, sampling: Sampling) -> Covariance:
        return EstimatingEquations(
            rows.with_columns(psi=psi), bread, lambda b: (b.X.T * b["psi"]).T, sampling.nobs
        ).covariance(sampling)

    deviation = sqrt(q * (1 - q))
    if sampling.clusters is None:
        return of(np.full(len(residuals), deviation), sampling)
    signed = of(q * (residuals > 0) - (1 - q) * (residuals < 0), sampling)
    zeros = of(deviation * (residuals == 0), replace(sampling, clusters=None))
    return replace(signed, conditioned=signed.leading(len(bread)) + zeros.leading(len(bread)))


def _is_tied(rows: ArrayRows) -> bool:
    """Whether the response repeats its values twice over, as ratings and counts do."""
    return len(np.unique(rows.y)) <= rows.count / 2


def _far_apart(first: Floats, second: Floats) -> bool:
    """Whether two positive definite matrices differ `_FAR_APART` times in any direction."""
    T = inverse_root(second)
    ratios = np.ones(1) if T is None else np.linalg.eigvalsh(T.T @ first @ T)
    return bool(ratios.min() < 1 / _FAR_APART or ratios.max() > _FAR_APART)


def bandwidth(quantile: float, n: float) -> float:
    """Hall and Sheather's (1988) bandwidth, halved until it fits on both sides of the quantile."""
    z = float(ndtri(quantile))
    shape = 1.5 * exp(-z * z) / (2 * pi) / (2 * z * z + 1)
    h = (_CRITICAL_VALUE**2 * shape / n) ** (1 / 3)
    while h >= min(quantile, 1 - quantile):
        h /= 2
    return h


def _from_spacings(rows: ArrayRows, quantile: float, h: float, guard: float) -> Floats:
    """``2h`` over the distance between the fits at ``quantile +- h``; 0 where they cross."""
    low, high = fit_lav(rows, quantile - h).coef, fit_lav(rows, quantile + h).coef
    spacing = rows.X @ (high - low) - guard
    terms = np.abs(rows.X) @ (np.abs(high) + np.abs(low))
    apart = spacing > _MEETING * (rows.rounding(high) + ROUNDING * terms)
    return np.divide(2 * h, spacing, out=np.zeros(len(spacing)), where=apart)


def _from_kernel(residuals: Floats, weights: Floats, quantile: float, h: float) -> Floats:
    """A Gaussian kernel at each residual."""
    n, order = weights.sum(), np.argsort(residuals)
    ranks = np.array([0.25, 0.75]) * (n - 1)
    below, above = (
        _ranked(residuals[order], weights[order], np.floor(ranks) + up) for up in (0, 1)
    )
    low, high = below + (ranks % 1) * (above - below)
    deviation = sqrt(np.square(residuals - residuals @ weights / n) @ weights / (n - 1))
    width = (ndtri(quantile + h) - ndtri(quantile - h)) * min(deviation, (high - low) / _NORMAL_IQR)
    if not width:
        return np.zeros(len(residuals))
    z = np.minimum(np.abs(residuals) / width, _KERNEL_REACH)
    return np.exp(-z * z / 2) / (sqrt(2 * pi) * width)


def _common_density(residuals: Floats, weights: Floats, p: int, h: float) -> float:
    """One over the slope of the residuals' quantile function, from those nearest zero."""
    n, order = weights.sum(), np.argsort(np.abs(residuals), kind="stable")
    ranks = weights @ (residuals == 0) + np.arange(max(p + 1, ceil(n * h)) + 1)
    ranks = ranks[ranks < n]
    if len(ranks) < 2:
        return 0.0
    nearest = np.sort(_ranked(residuals[order], weights[order], ranks))
    line = np.array([np.ones(len(ranks)), np.linspace(-1, 1, len(ranks))]).T
    size = np.abs(nearest).max()
    slope = size * fit_lav(ArrayRows(line, nearest / size)).coef[1] * 2 * (n - p) / (len(ranks) - 1)
    return 1 / slope if slope > _FLAT * size else 0.0


def _ranked(values: Floats, weights: Floats, ranks: Floats) -> Floats:
    """The values at `ranks`, from zero, when each is repeated as often as its weight says."""
    return values[np.searchsorted(np.cumsum(weights)[:-1], ranks + 0.5)]
