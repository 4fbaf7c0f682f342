"""The robust deviance test, and Hausman tests between estimators of different robustness."""

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.weighted import weighted, whitener
from pyrobcens.models.m.covariance import MEstimate
from pyrobcens.models.m.solver import fit_m, objective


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
            restricted = ArrayRows(free, residuals, problem.weights)
            residuals = fit_m(restricted, loss, np.zeros(free.shape[1]), s).residuals
        return objective(problem, loss, residuals, s)

    rise = min(map(restricted_loss, (gentlest, start))) - objective(problem, loss, u, 1.0)
    factor = estimate.mean(loss.psi_prime) / estimate.mean(lambda u: loss.psi(u) ** 2)
    return 2 * factor * max(rise, 0.0)
