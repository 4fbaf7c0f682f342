"""The design-adaptive scale of Koller and Stahel (2011), Comput. Stat. Data Anal. 55, 2504-2515.

An S-scale is too small when there are few rows for each coefficient. The D-scale standardises
each residual by its own leverage instead.
"""

from math import exp, log, pi, sqrt

import numpy as np

from pyrobcens.core.arrays import EPS, Floats, blocks
from pyrobcens.core.losses.families import LQQ, Bisquare, Loss
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.weighted import leverages, total, weighted, whitener
from pyrobcens.errors import ConvergenceError
from pyrobcens.models.m.solver import MFit

# tau(h) is the root of a double integral. These are the (f1, f2) of lmrob's approximation to it,
# sqrt(1 - f1 h) (1 + f2 h), which exists for these two losses at 95% efficiency.
TAU_CONSTANTS: dict[Loss, tuple[float, float]] = {
    LQQ(): (0.94736359, -0.08594805),
    Bisquare(): (0.9473684, -0.0900833),
}


def residual_spreads(problem: ArrayRows, loss: Loss, weights: Floats) -> Floats:
    """tau: each residual's spread in units of sigma, from its robustness-weighted leverage."""
    h = weights * leverages(problem.X, whitener(problem.X, weighted(weights, problem.weights)))
    f1, f2 = TAU_CONSTANTS[loss]
    # A case weight below one can give its row a leverage above one.
    h = np.minimum(h, 1.0)
    return np.sqrt(1 - f1 * h) * (1 + f2 * h)


def design_scale(problem: ArrayRows, loss: Loss, fit: MFit, tau: Floats) -> float:
    """The fixed point of ``d^2 = sum w r^2 / (kappa sum w tau^2)``, with ``w = w(r / (tau d))``."""
    kappa, t, mass = _kappa(loss), fit.residuals / tau, weighted(tau**2, problem.weights)

    def excess(log_scale: float) -> float:
        """The log of the right-hand side's root, less `log_scale`."""
        squares = weight = 0.0
        for rows in blocks(len(t)):
            u = t[rows] * exp(-log_scale)
            w = loss.weight(u) * mass[rows]
            squares, weight = squares + float((w * u) @ u), weight + w.sum()
        return log(squares / (kappa * weight)) / 2 if squares else -np.inf

    start = total(fit.weights * t * t, mass) / (kappa * total(fit.weights, mass))
    log_scale, floor = log(start) / 2, log(EPS * fit.scale)
    gap, slope = excess(log_scale), -1.0
    for _ in range(1000):
        step = -gap / slope
        log_scale += step
        if log_scale < floor:
            return 0.0
        if abs(step) < 1e-12:
            return exp(log_scale)
        previous, gap = gap, excess(log_scale)
        # Near the fixed point, secant steps replace the slow plain iteration.
        secant = (gap - previous) / step
        slope = secant if secant < 0 and abs(gap / secant) < 0.05 else -1.0
    raise ConvergenceError("The design-adaptive scale did not converge. Leave `setting` out.")


def _kappa(loss: Loss) -> float:
    """``E[Z psi(Z)] / E[w(Z)]`` by lmrob's ten-point Gauss-Hermite rule, 0.1% off the integral."""
    z, h = np.polynomial.hermite.hermgauss(10)
    mass = h * np.exp(z * z / 2) / sqrt(2 * pi)
    return float((z * loss.psi(z)) @ mass / (loss.weight(z) @ mass))
