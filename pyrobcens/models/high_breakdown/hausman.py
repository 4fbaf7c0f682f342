"""Hausman tests between estimators of different robustness."""

from dataclasses import replace

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import fit_least_squares
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.sampling import Sampling
from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.tests import wald_statistic


def least_squares_influence(rows: Rows) -> tuple[Floats, EstimatingEquations]:
    """The least-squares coefficients, and their influence ``(X'X)^-1 x r``, where y is r."""
    fit = fit_least_squares(rows)
    return fit.coef, EstimatingEquations(rows, fit.inverse_gram, lambda b: (b.X.T * b.y).T)


def influence_of_difference(
    first: EstimatingEquations, second: EstimatingEquations, difference: Floats
) -> EstimatingEquations:
    """Stack the equations of two fits, each of which reads its own residuals as y."""

    def scores(block: ArrayRows) -> Floats:
        return second.scores(block.with_columns(y=block.residuals(-difference)))

    return first - replace(second, scores=scores)


def hausman_statistic(
    difference: Floats, influence: EstimatingEquations, contrasts: Floats, sampling: Sampling
) -> float:
    """The Wald statistic of contrasts in the difference of two estimates, as robreg computes it.

    The covariance is the sandwich of the difference's `influence`, so it needs neither estimate
    to be efficient. It carries n / (n - p), or with clusters G / (G - 1) (n - 1) / (n - p).
    """
    n, p = sampling.nobs, len(difference)
    matrix = influence.covariance(sampling).conditioned
    assert matrix is not None
    factor = (n - (sampling.clusters is not None)) / (n - p)
    try:
        return wald_statistic(contrasts @ difference, contrasts, factor * matrix)
    except NoEstimateError as error:
        raise NoEstimateError(
            "The Hausman test does not exist here: the difference between the fits has a singular "
            "covariance, as it has with a one-row level or with fewer clusters than slopes."
        ) from error
