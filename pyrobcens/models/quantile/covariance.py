"""Covariances of regression quantiles (Koenker 2005, Quantile Regression, section 3.4).

Each is the sandwich ``q (1 - q) (X'FX)^-1 X'X (X'FX)^-1``. They differ in how they estimate F,
the density of each row's error at its quantile.
"""

from dataclasses import replace
from math import ceil, exp, pi, sqrt

import numpy as np
from scipy.special import ndtri

from pyrobcens.core.arrays import EPS, Floats
from pyrobcens.core.linalg import gram
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import Sampling
from pyrobcens.core.weighted import inverse_root, weighted
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.models.quantile.lav_solver import fit_lav

_NAMES = {
    "nid": "nid (Hendricks-Koenker sandwich)",
    "kernel": "kernel (Powell sandwich)",
    "iid": "iid",
}


def quantile_covariance(
    problem: ArrayRows,
    residuals: Floats,
    quantile: float,
    sampling: Sampling,
    kind: str,
    guard: float = 0.0,
) -> Covariance:
    """The covariance of a `kind` in `_NAMES`, or "robust": nid, and kernel where that is singular.

    `guard` is taken off the spacing of the two quantile fits behind the nid form.
    """
    X, h = problem.X, bandwidth(quantile, sampling.nobs)
    for form in ("nid", "kernel") if kind == "robust" else (kind,):
        if form == "nid":
            densities = _from_spacings(problem, quantile, h, guard)
        elif form == "kernel":
            densities = _from_kernel(residuals, problem.weights, quantile, h)
        else:
            densities = np.full(len(X), _common_density(problem, residuals, h))
        root = inverse_root(gram(X, weighted(densities, problem.weights)))
        if root is not None:
            break
    else:
        return Covariance.none(
            f"There are no {form} standard errors, because ties or too few rows leave the density "
            "of the errors at this quantile unknown. Use rc.bootstrap(fit).",
        )
    scores = np.full(len(X), sqrt(quantile * (1 - quantile)))
    if sampling.clusters is not None:
        scores = quantile * (residuals > 0) - (1 - quantile) * (residuals < 0)
    errors = EstimatingEquations(
        problem.with_columns(score=scores),
        root @ root.T,
        lambda block: (block.X.T * block["score"]).T,
        sampling.nobs,
    ).covariance(sampling)
    clustered = "" if sampling.clusters is None else f", {errors.description}"
    return replace(errors, kind=form, description=_NAMES[form] + clustered)


def bandwidth(quantile: float, n: float) -> float:
    """Hall and Sheather's (1988) bandwidth, halved until it fits on both sides of the quantile."""
    z = float(ndtri(quantile))
    shape = 1.5 * exp(-z * z) / (2 * pi) / (2 * z * z + 1)
    h = (float(ndtri(0.975)) ** 2 * shape / n) ** (1 / 3)
    while h >= min(quantile, 1 - quantile):
        h /= 2
    return h


def _from_spacings(problem: ArrayRows, quantile: float, h: float, guard: float) -> Floats:
    """``2h`` over the distance between the fits at ``quantile +- h``; 0 where they cross."""
    low, high = fit_lav(problem, quantile - h).coef, fit_lav(problem, quantile + h).coef
    spacing = problem.X @ (high - low) - guard
    terms = np.abs(problem.X) @ (np.abs(high) + np.abs(low))
    apart = spacing > 8 * (problem.rounding(high) + 32 * EPS * terms)
    return np.divide(2 * h, spacing, out=np.zeros(len(spacing)), where=apart)


def _from_kernel(residuals: Floats, weights: Floats | None, quantile: float, h: float) -> Floats:
    """A Gaussian kernel at each residual."""
    weights = np.ones(len(residuals)) if weights is None else weights
    n, order = weights.sum(), np.argsort(residuals)
    ranks = np.array([0.25, 0.75]) * (n - 1)
    below, above = (
        _ranked(residuals[order], weights[order], np.floor(ranks) + up) for up in (0, 1)
    )
    low, high = below + (ranks % 1) * (above - below)
    deviation = sqrt(np.square(residuals - residuals @ weights / n) @ weights / (n - 1))
    width = (ndtri(quantile + h) - ndtri(quantile - h)) * min(deviation, (high - low) / 1.34)
    if not width:
        return np.zeros(len(residuals))
    return np.exp(-np.square(np.minimum(np.abs(residuals) / width, 37)) / 2) / (
        sqrt(2 * pi) * width
    )


def _common_density(problem: ArrayRows, residuals: Floats, h: float) -> float:
    """One over the slope of the residuals' quantile function, from those nearest zero."""
    weights = np.ones(len(residuals)) if problem.weights is None else problem.weights
    n, p, order = weights.sum(), problem.X.shape[1], np.argsort(np.abs(residuals), kind="stable")
    ranks = weights @ (residuals == 0) + np.arange(max(p + 1, ceil(n * h)) + 1)
    ranks = ranks[ranks < n]
    if len(ranks) < 2:
        return 0.0
    nearest = np.sort(_ranked(residuals[order], weights[order], ranks))
    line = np.array([np.ones(len(ranks)), np.linspace(-1, 1, len(ranks))]).T
    size = np.abs(nearest).max()
    slope = size * fit_lav(ArrayRows(line, nearest / size)).coef[1] * 2 * (n - p) / (len(ranks) - 1)
    return 1 / slope if slope > 1e-9 * size else 0.0


def _ranked(values: Floats, weights: Floats, ranks: Floats) -> Floats:
    """The values at `ranks`, from zero, when each is repeated as often as its weight says."""
    return values[np.searchsorted(np.cumsum(weights)[:-1], ranks + 0.5)]
