"""The covariances of a generalised linear model's coefficients."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.scales import NORMAL_QUARTILE
from pyrobcens.data.design import Design
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.models.glm.bounded import BoundedEquations
from pyrobcens.models.glm.equations import (
    X_WEIGHT,
    GLMEquations,
    arguments,
    glm_rows,
    with_x_weights,
)
from pyrobcens.models.glm.families import Binomial, Gamma, GLMFamily
from pyrobcens.models.glm.solver import stacked

_WEIGHT = "expected weight"
# Psi's slope is averaged over so many robust deviations of the residuals, times n^(-1/3): the
# bandwidth of Hall and Sheather (1988) for a median, which the fit nears as residuals grow.
_WINDOW = 4.87


def likelihood_equations(
    design: Design, equations: GLMEquations, coef: Floats
) -> EstimatingEquations:
    """The scores, with the inverse of Fisher's information as the bread."""
    rows = glm_rows(design).assign(
        **{_WEIGHT: lambda block: equations.expected_weight(*arguments(block, coef))}
    )

    def scores(block: ArrayRows) -> Floats:
        return (block.X.T * equations.score(*arguments(block, coef)).value).T

    T = whitener(rows, lambda block: block[_WEIGHT])
    return EstimatingEquations(rows, T @ T.T, scores, working_weights=lambda b: b[_WEIGHT])


def classical(design: Design, family: GLMFamily, matrix: Floats, *, bounded: bool) -> Covariance:
    """A covariance that takes the family's law as right, and what a small sample refers it to.

    An estimated dispersion is too small by about its share p/n, but for Pearson's, which allows for
    that; and by up to as much again through the skewness of the response.
    """
    description = "classical" if bounded else "classical (Fisher information)"
    p, is_pearson = len(matrix), isinstance(family, Gamma) and not bounded
    if not (family.is_free and (is_pearson or design.sampling.small_sample)):
        return Covariance("classical", description, matrix)
    df, cost = design.sampling.nobs - p, (not is_pearson) + min(family.dispersion, 1.0)
    stretch = (1 + cost * p / df) ** 0.5 if design.sampling.small_sample else 1.0
    return Covariance("classical", description, matrix, df, stretch=stretch)


def sandwich(design: Design, found: EstimatingEquations) -> Covariance:
    if design.sampling.n_clusters == 1:
        return Covariance.none(
            "There are no standard errors: the rows that carry the fit are all in one cluster."
        )
    return found.covariance(design.sampling)


def bounded_equations(
    design: Design,
    equations: BoundedEquations,
    coef: Floats,
    x_weights: Floats | None,
) -> EstimatingEquations:
    """The scores, stacked with that of any estimated dispersion, and their observed derivative."""
    rows = _weighted_rows(design, x_weights)
    weighted = with_x_weights(rows, rows[X_WEIGHT])
    free_dispersion = equations.family.is_free and equations.family.dispersion > 0
    if free_dispersion:
        derivative = stacked(weighted, equations, coef)[1]
    else:
        smoothed = replace(equations, window=_window(weighted, equations, coef, design))
        derivative = weighted.sum(lambda b: b.gram(smoothed.score(*arguments(b, coef)).weight))

    def scores(block: ArrayRows) -> Floats:
        if not free_dispersion:
            return (
                block.X.T * (block[X_WEIGHT] * equations.score(*arguments(block, coef)).value)
            ).T
        score, own = equations.with_dispersion_score(*arguments(block, coef))
        return (np.vstack([block.X.T * score.value, own.value]) * block[X_WEIGHT]).T

    def working_weights(block: ArrayRows) -> Floats:
        return block[X_WEIGHT] * equations.expected_weight(*arguments(block, coef))

    bread = np.asarray(np.linalg.inv(derivative)[: len(coef)], float)
    return EstimatingEquations(rows, bread, scores, working_weights=working_weights)


def _window(rows: ArrayRows, equations: BoundedEquations, coef: Floats, design: Design) -> float:
    """Under much overdispersion, too few residuals lie within c to show the slope of psi."""
    if isinstance(equations.family, Binomial) and design.trials is None:
        return 0.0
    size = rows.median(lambda b: np.abs(equations.family.pearson(*arguments(b, coef)).r))
    return float(_WINDOW * size / NORMAL_QUARTILE / np.cbrt(design.sampling.nobs))


def under_the_model(
    design: Design, equations: BoundedEquations, coef: Floats, x_weights: Floats | None
) -> Covariance:
    """``M^-1 Q M^-1`` of Cantoni and Ronchetti (2001), from expectations under the family's law."""

    def sums(block: ArrayRows) -> tuple[Floats, Floats, Floats]:
        at, mean = equations.moments(*arguments(block, coef))
        wa = block[X_WEIGHT] * at.a
        M, Q = block.gram(wa * at.a * mean.psi_r), block.gram(wa * wa * mean.psi_squared)
        return M, Q, block.cross(wa * mean.psi)

    M, Q, g = _weighted_rows(design, x_weights).sum(sums)
    bread = np.linalg.inv(M)
    matrix = bread @ (Q - np.outer(g, g) / design.sampling.nobs) @ bread
    return classical(design, equations.family, matrix, bounded=True)


def _weighted_rows(design: Design, x_weights: Floats | None) -> ArrayRows:
    """The rows that keep an x-weight, with it as a column."""
    weights = np.ones(len(design.y)) if x_weights is None else x_weights
    rows = glm_rows(design).with_columns(**{X_WEIGHT: weights})
    return rows if weights.all() else rows.take(np.flatnonzero(weights))


def overdispersion_statistic(
    design: Design, equations: GLMEquations, coef: Floats, found: EstimatingEquations
) -> float:
    """The summed excess variance over its standard error, which allows for the fitted coefficients.

    Without bounds it is the test of Cameron and Trivedi (1990).
    """

    def excess(block: ArrayRows) -> Floats:
        both = np.array(equations.excess_variance(*arguments(block, coef)))
        return both * block.columns.get(X_WEIGHT, 1.0)

    value, slope = found.rows.sum(lambda b: (b.total((e := excess(b))[0]), b.cross(e[1])))
    influence = replace(
        found, scores=lambda b: (excess(b)[0] - found.scores(b) @ (slope @ found.bread))[:, None]
    )
    variance = influence.meat(design.sampling).item()
    return float(value / np.sqrt(variance)) if variance > 0 else 0.0
