"""The robust deviance test (Ronchetti 1982)."""

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.rows import ArrayRows
from pyrobcens.models.m.covariance import huber_factor
from pyrobcens.models.m.estimate import MEstimate, in_memory
from pyrobcens.models.m.solver import fit_m


def deviance_statistic(
    estimate: MEstimate, contrasts: Floats, excess: Floats, start: Floats
) -> float:
    """``2 (mean psi' / mean psi^2) (sum rho(u_restricted) - sum rho(u))``, at the same scale.

    The restricted coefficients are the estimate less a move d with ``contrasts @ d == excess``.
    They are the better of two M fits: from the move `start`, and from the move that the rows
    with weight notice least.
    """
    rows, loss, s, count = in_memory(estimate.rows), estimate.loss, estimate.scale, len(contrasts)
    T = whitener(rows, estimate.weights)
    length = np.linalg.norm(contrasts @ T, axis=1)
    Q, R = np.linalg.qr((contrasts @ T).T / length, mode="complete")
    gentlest = T @ Q[:, :count] @ np.linalg.solve(R[:count].T, excess / length)
    free = ((T @ Q[:, count:]).T @ rows.X.T).T

    def restricted_loss(move: Floats) -> float:
        restricted, start = (
            ArrayRows(free, rows.residuals(-move), rows.weights),
            np.zeros(free.shape[1]),
        )
        fit = (
            fit_m(restricted, loss, start, s)
            if len(start)
            else MEstimate(restricted, loss, start, s)
        )
        return fit.objective()

    rise = min(map(restricted_loss, (gentlest, start))) - estimate.objective()
    factor = estimate.mean(loss.psi_prime) / estimate.mean(lambda u: loss.psi(u) ** 2)
    return float(2 * factor * max(rise, 0.0))


def deviance_f(estimate: MEstimate, statistic: float, q: int) -> tuple[float, float]:
    """F's second degrees of freedom, and ``D (n - p) / (n q K)``, with Huber's K.

    The degrees of freedom are halved, as in `covariance.widened`.
    """
    n, p = estimate.rows.count, len(estimate.coef)
    return (n - p) / 2, statistic * (n - p) / (n * q * huber_factor(estimate))
