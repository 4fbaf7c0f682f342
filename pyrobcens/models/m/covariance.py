"""Covariances of M-, GM-, S- and MM-estimates, in conditioned coordinates.

Throughout, ``u = r / s``, ``w = psi(u) / u``, and means and sums carry the case weights.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import free_directions, whitener
from pyrobcens.core.linalg import gram, inverse_root
from pyrobcens.core.losses.families import BoundedLoss
from pyrobcens.core.rows import ArrayRows, RowFunction, Rows
from pyrobcens.core.sampling import Sampling
from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.information import Information
from pyrobcens.inference.leverage import Leverages
from pyrobcens.models.m.estimate import MALLOWS, MEstimate
from pyrobcens.models.m.scale_score import scale_score
from pyrobcens.models.m.shrinkage import shrunk_derivatives

# A negative eigenvalue below this share of the largest is no rounding error.
_NEGATIVE = 1e-12
# The loss is flat along an axis that has less than this share of reweighting's curvature.
_FLAT = 1e-8
# A scale and the coefficients move each other. That may at most double the scale's effect.
_LEAST_DAMPING = 0.5


class UndeterminedError(Exception):
    """The rows that keep any weight leave the coefficients free to move along `directions`."""

    def __init__(self, directions: Floats) -> None:
        self.directions = directions


def influence(estimate: MEstimate, sampling: Sampling) -> EstimatingEquations:
    """``A psi(u) x - a (chi - mean chi)``: Croux, Dhaene and Hoorelbeke (2003).

    ``A = s (sum psi'(u) x x')^-1``. The second term allows for the error in the scale, which moves
    the intercept if the errors are skewed. It is there for an S-scale and, in a small sample, for
    a median that is updated. Other scales count as known.
    """
    rows, s, p = estimate.rows, estimate.scale, len(estimate.coef)
    scale = scale_score(estimate, sampling.small_sample)

    def scores(block: ArrayRows) -> Floats:
        result = np.empty((p + (scale is not None), len(block.y)))
        psi = estimate.with_mallows(block, estimate.loss.psi(estimate.standardized(block)))
        np.multiply(block.X.T, psi, out=result[:p])
        if scale:
            result[p] = scale.values(block)
        return result.T

    def derivatives(block: ArrayRows) -> tuple[Floats, Floats, float, Floats | float]:
        slope = estimate.slopes(block)
        if scale is None:
            return block.gram(slope), np.zeros(p), 0.0, 0.0
        return block.gram(slope), block.cross(slope * block.y) / s, *scale.derivatives(block)

    known = Leverages(Information(rows, estimate.working_weights, sampling.is_sampled), scores)
    hessian, drift, growth, tilt = rows.sum(derivatives)
    if sampling.small_sample and not sampling.n_clusters:
        _ = known.row_sums  # to share the pass that looks for influential rows
    shrunk = sampling.small_sample and shrunk_derivatives(
        estimate, hessian, drift, known.information
    )
    bread, drift = shrunk or (_inverse_hessian(estimate, hessian), drift)
    if scale:
        # With no row on the slope of chi, the scale does not respond to any one of them.
        a, tilt = bread @ drift / (growth or np.inf), np.broadcast_to(tilt, p)
        a /= max(1 - float(a @ tilt), _LEAST_DAMPING)
        bread = np.column_stack([bread + np.outer(a, tilt @ bread), -a])
    return EstimatingEquations(rows, s * bread, scores, rows.count, known=known)


def asymptotic_covariance(estimate: MEstimate, sampling: Sampling) -> Covariance:
    """The plain sandwich of `influence`, which for an S-scale is lmrob's Avar1."""
    parts, equation, rows = influence(estimate, sampling), estimate.scale_equation, estimate.rows
    result = parts.covariance(sampling)
    if equation is None or sampling.clusters is not None or result.conditioned is None:
        return result
    # Avar1 takes the variance of chi as mean(chi^2) - b^2, though chi's mean is a little below b.
    # In a small sample that can leave no covariance matrix at all, and the plain sandwich stands.
    a, excess = parts.bread[:, -1], equation.b**2 - equation.target(rows) ** 2
    avar1 = result.conditioned - rows.count * excess * np.outer(a, a)
    variances = np.linalg.eigvalsh(avar1)
    if variances[0] < -_NEGATIVE * variances[-1]:
        return result
    return replace(result, conditioned=avar1, description="robust (sandwich, Avar1)")


def huber_covariance(estimate: MEstimate) -> Covariance:
    """Huber's (1981, 7.6) ``(K / mean psi')^2 s^2 sum psi^2 / (n - p) (X'X)^-1``, as in rlm.

    Leverage weights turn ``(X'X)^-1`` into ``(X'VX)^-1 X'V^2X (X'VX)^-1``.
    """
    rows, n = estimate.rows, estimate.rows.count
    if isinstance(estimate.loss, BoundedLoss):
        full_whitener(rows, estimate.working_weights)
    if estimate.has_mallows_weights:
        T = whitener(rows, lambda b: b[MALLOWS])
        shape = T @ T.T @ rows.sum(lambda b: b.gram(b[MALLOWS] ** 2)) @ T @ T.T
    else:
        T = whitener(rows)
        shape = T @ T.T
    return classical_covariance(estimate, _huber_variance(estimate, n / (n - 1)) * shape)


def weighted_covariance(estimate: MEstimate) -> Covariance:
    """Huber's form with ``mean(w) (X'WX)^-1`` for ``(X'X)^-1`` (Yohai, Stahel and Zamar 1991)."""
    return classical_covariance(estimate, weighted_shape(estimate) * _huber_variance(estimate, 1.0))


def classical_covariance(estimate: MEstimate, unit_matrix: Floats) -> Covariance:
    df = estimate.rows.count - len(unit_matrix)
    return Covariance("classical", "classical", estimate.scale**2 * unit_matrix, df)


def widened(covariance: Covariance, estimate: MEstimate) -> Covariance:
    """A classical covariance, referred to ``t((n - p) / 2)``: a robust scale is the noisier.

    With few rows for each coefficient the scale is also too small, and a redescending fit then
    loses more efficiency than Huber's K allows. Its t is stretched by ``sqrt(n / (n - p))``.
    """
    stretch = (estimate.rows.count / covariance.df) ** 0.5
    is_bounded = isinstance(estimate.loss, BoundedLoss)
    return replace(covariance, df=covariance.df / 2, stretch=stretch if is_bounded else 1.0)


def weighted_shape(estimate: MEstimate) -> Floats:
    """``mean(w) (X'WX)^-1``."""
    T = full_whitener(estimate.rows, estimate.weights)
    return float(estimate.mean(estimate.loss.weight)) * T @ T.T


def positive_slope(mean_slope: float) -> float:
    """The mean of psi', which every classical covariance divides by."""
    if mean_slope <= 0:
        raise NoEstimateError(
            "The classical covariance does not exist: psi falls, on average, at these residuals. "
            "Raise the efficiency or the tuning constant, or use cov='robust'."
        )
    return mean_slope


def full_whitener(rows: Rows, weights: RowFunction) -> Floats:
    T = whitener(rows, weights)
    if T.shape[1] < len(T):
        raise UndeterminedError(free_directions(rows, weights))
    return T


def huber_factor(estimate: MEstimate, variance_factor: float = 1.0) -> float:
    """Huber's (1973) ``K = 1 + (p/n) var psi' / (mean psi')^2``, for the noise in the Hessian."""
    slope, share = estimate.loss.psi_prime, len(estimate.coef) / estimate.rows.count
    m = positive_slope(estimate.mean(slope))
    return float(1 + share * variance_factor * estimate.mean(lambda u: (slope(u) - m) ** 2) / m**2)


def _huber_variance(estimate: MEstimate, variance_factor: float) -> float:
    n, p, loss = estimate.rows.count, len(estimate.coef), estimate.loss
    factor = huber_factor(estimate, variance_factor) / estimate.mean(loss.psi_prime)
    return float(factor**2 * estimate.mean(lambda u: loss.psi(u) ** 2) * n / (n - p))


def _inverse_hessian(estimate: MEstimate, hessian: Floats) -> Floats:
    """Invert ``sum psi' x x'``, with the secant w for the slope psi' wherever that is flat.

    Huber's loss is flat in the coefficient of a level whose rows all lie on its straight parts.
    """
    root = inverse_root(hessian)
    if root is not None:
        return root @ root.T
    T = full_whitener(estimate.rows, lambda b: estimate.with_mallows(b, estimate.weights(b)))
    relative = estimate.rows.sum(lambda b: gram(b.X @ T, b.weighted(estimate.slopes(b))))
    curvatures, axes = np.linalg.eigh(relative)
    return (T @ axes) / np.where(curvatures > _FLAT, curvatures, 1.0) @ (T @ axes).T
