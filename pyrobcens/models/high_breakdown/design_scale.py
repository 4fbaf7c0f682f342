"""The design-adaptive scale of Koller and Stahel (2011), Comput. Stat. Data Anal. 55, 2504-2515.

An S-scale is too small when there are few rows for each coefficient. The D-scale standardises
each residual by its own leverage instead.
"""

from math import pi, sqrt

import numpy as np

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.linalg import leverages
from pyrobcens.core.losses.families import LQQ, Bisquare, Loss
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.scales import solve_scale
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.m.covariance import classical_covariance, positive_slope, weighted_shape
from pyrobcens.models.m.estimate import MEstimate
from pyrobcens.models.m.solver import fit_m

# tau(h) is the root of a double integral. These are the (f1, f2) of lmrob's approximation to it,
# sqrt(1 - f1 h) (1 + f2 h), which exists for these two losses at 95% efficiency.
TAU_CONSTANTS: dict[Loss, tuple[float, float]] = {
    LQQ(): (0.94736359, -0.08594805),
    Bisquare(): (0.9473684, -0.0900833),
}
# The equation can have several roots. Newton's step in log d is taken only if it is this short.
_NEAR_ROOT = 0.05
_HERMITE_NODES = 10


def design_adapted_estimate(rows: Rows, loss: Loss, s_coef: Floats, s_scale: float) -> MEstimate:
    """The chain S, M, D, M: an M step, the D-scale of its residuals, and an M step at that."""
    first = fit_m(rows, loss, s_coef, s_scale)
    rows, coef = _with_spreads(rows, first), first.coef
    del first  # its residuals count towards the peak memory
    scale = _design_scale(MEstimate.at(rows, loss, coef, s_scale), floor=rows.rounding(0 * coef))
    return fit_m(rows, loss, coef, scale) if scale else MEstimate.at(rows, loss, coef, 0.0)


def design_adapted_covariance(estimate: MEstimate) -> Covariance:
    """Koller and Stahel's (2011) form, in which tau standardises each residual for its leverage."""

    def terms(block: ArrayRows) -> Floats:
        tau = block["tau"]
        u = estimate.standardized(block) / tau
        return np.array([(tau * estimate.loss.psi(u)) ** 2, tau * tau, estimate.loss.psi_prime(u)])

    squares, mass, slope = estimate.rows.sum(lambda b: b.total(terms(b))) / estimate.rows.count
    variance = squares / mass / positive_slope(slope) ** 2
    return classical_covariance(estimate, variance * weighted_shape(estimate))


def _with_spreads(rows: Rows, fit: MEstimate) -> Rows:
    """Add tau: each residual's spread in sigmas, from its robustness-weighted leverage."""
    T, (f1, f2) = whitener(fit.rows, fit.weights), TAU_CONSTANTS[fit.loss]

    def tau(block: ArrayRows) -> Floats:
        w = fit.loss.weight(block.residuals(fit.coef) / fit.scale)
        # A case weight below one can give its row a leverage above one.
        h = np.minimum(w * leverages(block.X, T), 1.0)
        return np.sqrt(1 - f1 * h) * (1 + f2 * h)

    return rows.assign(tau=tau)


def _design_scale(fit: MEstimate, floor: float) -> float:
    """The fixed point of ``d^2 = sum w r^2 / (kappa sum w tau^2)``, with ``w = w(r / (tau d))``."""
    rows, loss, kappa = fit.rows, fit.loss, _kappa(fit.loss)

    def equation(scales: Floats, _: Ints) -> tuple[Floats, Floats]:
        """The log of the right-hand side's root over d, and minus its derivative in log d."""

        def terms(block: ArrayRows) -> Floats:
            u, mass = block.y / (scales[0] * block["tau"]), block["tau"] ** 2
            w, slope = loss.weight(u) * mass, loss.psi_prime(u) * mass
            return np.array(block.total(np.array([w * u * u, slope * u * u, w, slope])))

        squares, square_slope, weight, slope = rows.sum(terms)
        if not squares:
            return -np.ones(1), np.ones(1)
        excess = np.log(squares / (kappa * weight)) / 2
        fall = 1 + (square_slope / squares - slope / weight) / 2
        return np.array([excess]), np.array([fall if abs(excess) < _NEAR_ROOT * fall else 1.0])

    squares, mass = rows.sum(
        lambda b: (b.total(fit.weights(b) * b.y * b.y), b.total(fit.weights(b) * b["tau"] ** 2))
    )
    return float(solve_scale(equation, sqrt(squares / (kappa * mass)), floor=floor)[0])


def _kappa(loss: Loss) -> float:
    """``E[Z psi(Z)] / E[w(Z)]`` by lmrob's ten-point Gauss-Hermite rule, 0.1% off the integral."""
    z, h = np.polynomial.hermite.hermgauss(_HERMITE_NODES)
    mass = h * np.exp(z * z / 2) / sqrt(2 * pi)
    return float((z * loss.psi(z)) @ mass / (loss.weight(z) @ mass))
