"""Hausman tests between estimators of different robustness."""

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import fit_least_squares
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import Sampling
from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.tests import wald_statistic


def least_squares_influence(problem: ArrayRows) -> tuple[Floats, EstimatingEquations]:
    """The least-squares coefficients, and their influence ``(X'X)^-1 x r``."""
    fit = fit_least_squares(problem)
    return fit.coef, EstimatingEquations(
        problem, fit.inverse_gram, lambda block: (block.X.T * block.residuals(fit.coef)).T
    )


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
