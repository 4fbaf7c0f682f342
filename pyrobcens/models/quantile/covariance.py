"""Covariances of regression quantiles (Koenker 2005, Quantile Regression, section 3.4).

Each is the sandwich ``q (1 - q) (X'FX)^-1 X'X (X'FX)^-1``. They differ in how they estimate F,
the density of each row's error at its quantile.
"""

from dataclasses import replace
from math import sqrt

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.exact_fit import exact_residuals
from pyrobcens.core.linalg import inverse_root
from pyrobcens.core.rows import ArrayRows, RowFunction
from pyrobcens.core.sampling import Sampling
from pyrobcens.inference.covariance import Covariance, CovarianceKind
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.models.quantile.density import (
    bandwidth,
    common_density,
    corrected_bandwidth,
    from_kernel,
    from_shrunken_spacings,
    from_spacings,
    pooled_spacing,
)
from pyrobcens.models.quantile.small_sample import QuantileSample

_NAMES = {
    "nid": "nid (Hendricks-Koenker sandwich)",
    "kernel": "kernel (Powell sandwich)",
    "iid": "iid",
}
# quantreg takes this much, in the units of y, off the spacings behind the nid errors. So do we,
# to agree with it, unless the scale is so small that it would matter.
GUARD = 2.0**-26
LEAST_GUARDED_SCALE = 1e6 * GUARD
# Ties can pin both of those fits to one value, or a whole step apart. Densities from their spacing
# that are this many times above or below the kernel's are an artefact of that.
_FAR_APART = 10.0


def asymptotic_covariance(
    rows: ArrayRows,
    coef: Floats,
    quantile: float,
    sampling: Sampling,
    kind: str,
    guard: float = 0.0,
) -> Covariance:
    """The asymptotic covariance of a `kind` in `_NAMES`, or "robust": nid, else kernel.

    `guard` is taken off the spacing of the two quantile fits behind the nid form.
    """
    h, residuals = bandwidth(quantile, sampling.nobs), exact_residuals(rows, coef)
    weights = rows.weighted(np.ones(len(residuals)))
    form: CovarianceKind
    if kind == "iid":
        form, F = "iid", common_density(residuals, weights, len(coef), h) * rows.gram()
    elif kind == "kernel":
        form, F = "kernel", rows.gram(from_kernel(residuals, weights, quantile, h))
    else:
        form, F = "nid", rows.gram(from_spacings(rows, quantile, h, guard))
        singular = inverse_root(F) is None
        if kind == "robust" and (singular or _is_tied(rows)):
            smooth = rows.gram(from_kernel(residuals, weights, quantile, h))
            form, F = ("kernel", smooth) if singular or _far_apart(F, smooth) else (form, F)
    return _sandwich(form, rows.with_columns(residual=residuals), quantile, F, sampling)


def corrected_covariance(
    rows: ArrayRows, coef: Floats, quantile: float, sampling: Sampling, kind: str
) -> Covariance:
    """The covariance of a `kind` in `_NAMES`, or nid for "robust", fit for a small sample.

    What is noisy is the density, which rests on the 2h (n - p) residuals within the bandwidth.
    That is the number of degrees of freedom.
    """
    sample = QuantileSample(rows, coef, quantile, sampling)
    if sample.trouble:
        return Covariance.none(sample.trouble)
    h, residuals = corrected_bandwidth(sample), sample.residuals
    form: CovarianceKind
    if kind == "kernel":
        weights = rows.weighted(np.ones(len(residuals)))
        form, density = "kernel", from_kernel(residuals, weights, quantile, h)
    elif not (pooled := pooled_spacing(sample, h)):
        form, density = "iid" if kind == "iid" else "nid", np.zeros(len(residuals))
    elif kind == "iid":
        form, density = "iid", np.full(len(residuals), 2 * h / pooled)
    else:
        form, density = "nid", from_shrunken_spacings(sample, h, pooled)
    rows = rows.with_columns(residual=residuals, density=density)
    covariance = _sandwich(form, rows, quantile, rows.gram(density), sampling, sample.score_error())
    df = max(2 * h * (sample.size - len(coef)), 1.0)
    return replace(covariance, df=min(covariance.df, df))


def unseen_by_draws(sample: QuantileSample) -> Covariance:
    """What a bootstrap misses of a quantile's error: its bias, and the steps of a tied response."""
    if sample.trouble:
        return Covariance.none(sample.trouble)
    h = corrected_bandwidth(sample)
    bread = pooled_spacing(sample, h) / (2 * h) * np.linalg.pinv(sample.rows.gram(), hermitian=True)
    return Covariance("iid", _NAMES["iid"], bread @ sample.score_error() @ bread)


def _sandwich(
    form: CovarianceKind,
    rows: ArrayRows,
    q: float,
    F: Floats,
    sampling: Sampling,
    score_error: Floats | float = 0.0,
) -> Covariance:
    """Independent scores have the known variance q (1 - q), which no leverage hides.

    Clusters need the scores themselves. A zero residual has no sign to give its score, so it
    counts as independent in any case.
    """
    root = inverse_root(F)
    if root is None:
        return Covariance.none(
            f"There are no {form} standard errors, because ties or too few rows leave the density "
            "of the errors at this quantile unknown. Use rc.bootstrap(fit).",
        )
    bread, clustered = root @ root.T, sampling.clusters is not None

    def of(rows: ArrayRows, psi: RowFunction, sampling: Sampling) -> Covariance:
        return EstimatingEquations(
            rows,
            bread,
            lambda b: (b.X.T * psi(b)).T,
            sampling.nobs,
            working_weights=lambda b: b["density"],
        ).covariance(sampling)

    deviation, independent = sqrt(q * (1 - q)), replace(sampling.clustered_by(), small_sample=False)
    unsigned = rows.take(np.flatnonzero(rows["residual"] == 0)) if clustered else rows
    covariance = of(unsigned, lambda b: deviation, independent)
    matrix, description = covariance.leading(len(F)), _NAMES[form]
    if clustered:
        covariance = of(rows, lambda b: (b["residual"] != 0) * (q - (b["residual"] < 0)), sampling)
        matrix = matrix + covariance.leading(len(F))
        description += f", {covariance.description}"
    matrix = matrix + np.dot(bread, score_error) @ bread
    return replace(covariance, kind=form, description=description, conditioned=matrix)


def _is_tied(rows: ArrayRows) -> bool:
    """Whether the response repeats its values twice over, as ratings and counts do."""
    return len(np.unique(rows.y)) <= rows.count / 2


def _far_apart(first: Floats, second: Floats) -> bool:
    """Whether two positive definite matrices differ `_FAR_APART` times in any direction."""
    T = inverse_root(second)
    ratios = np.ones(1) if T is None else np.linalg.eigvalsh(T.T @ first @ T)
    return bool(ratios.min() < 1 / _FAR_APART or ratios.max() > _FAR_APART)
