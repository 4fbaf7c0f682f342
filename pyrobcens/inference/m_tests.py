"""The robust deviance test, and Hausman tests between estimators of different robustness."""

import numpy as np

from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.m_covariance import Influence, MEstimate
from pyrobcens.inference.sandwich import Sampling
from pyrobcens.inference.tests import wald_statistic
from pyrobcens.maths.arrays import Floats
from pyrobcens.maths.conditioning import Problem
from pyrobcens.maths.weighted import weighted, whitener
from pyrobcens.solvers.least_squares import fit_least_squares
from pyrobcens.solvers.m import fit_m, objective


def deviance_statistic(
    estimate: MEstimate, contrasts: Floats, excess: Floats, start: Floats
) -> float:
    """``2 (mean psi' / mean psi^2) (sum rho(u_restricted) - sum rho(u))``, at the same scale.

    The restricted coefficients are the estimate less a move d with ``contrasts @ d == excess``.
    They are the better of two M fits: from the move `start`, and from the move that the rows
    with weight notice least.
    """
    problem, loss, s = estimate.problem, estimate.loss, estimate.scale
    u, count = estimate.residuals / s, len(contrasts)
    T = whitener(problem.X, weighted(loss.weight(u), problem.weights))
    length = np.linalg.norm(contrasts @ T, axis=1)
    Q, R = np.linalg.qr((contrasts @ T).T / length, mode="complete")
    gentlest = T @ Q[:, :count] @ np.linalg.solve(R[:count].T, excess / length)
    free = ((T @ Q[:, count:]).T @ problem.X.T).T

    def restricted_loss(move: Floats) -> float:
        residuals = estimate.residuals + problem.X @ move
        if free.shape[1]:
            restricted = Problem(free, residuals, problem.weights)
            residuals = fit_m(restricted, loss, np.zeros(free.shape[1]), s).residuals
        return objective(problem, loss, residuals, s)

    rise = min(map(restricted_loss, (gentlest, start))) - objective(problem, loss, u, 1.0)
    factor = estimate.mean(loss.psi_prime) / estimate.mean(lambda u: loss.psi(u) ** 2)
    return 2 * factor * max(rise, 0.0)


def least_squares_influence(problem: Problem) -> tuple[Floats, Influence]:
    """The least-squares coefficients, and their influence ``(X'X)^-1 x r``."""
    fit = fit_least_squares(problem)
    r = fit.residuals
    return fit.coef, Influence(fit.inverse_gram, lambda rows: problem.X[rows] * r[rows, None])


def hausman_statistic(
    difference: Floats, influence: Influence, contrasts: Floats, sampling: Sampling
) -> float:
    """The Wald statistic of contrasts in the difference of two estimates, as robreg computes it.

    The covariance is the sandwich of the difference's `influence`, so it needs neither estimate
    to be efficient. It carries n / (n - p), or with clusters G / (G - 1) (n - 1) / (n - p).
    """
    n, p = sampling.nobs, len(difference)
    matrix = influence.covariance(sampling).matrix
    assert matrix is not None
    factor = (n - (sampling.clusters is not None)) / (n - p)
    try:
        return wald_statistic(contrasts @ difference, contrasts, factor * matrix)
    except NoEstimateError as error:
        raise NoEstimateError(
            "The Hausman test does not exist here: the difference between the fits has a singular "
            "covariance, as it has with a one-row level or with fewer clusters than slopes."
        ) from error
