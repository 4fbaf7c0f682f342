"""Covariances of M-, GM-, S- and MM-estimates, in conditioned coordinates.

Throughout, ``u = r / s``, ``w = psi(u) / u``, and means and sums carry the case weights.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Floats, blocks
from pyrobcens.core.linalg import block_gram, gram
from pyrobcens.core.losses.families import BoundedLoss, Loss
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import Sampling
from pyrobcens.core.weighted import free_directions, inverse_root, total, weighted, whitener
from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.models.m.solver import robustness_weights


class UndeterminedError(Exception):
    """The rows that keep any weight leave the coefficients free to move along `directions`."""

    def __init__(self, directions: Floats) -> None:
        self.directions = directions


@dataclass(frozen=True)
class ScaleEquation:
    """``mean chi(residuals / s) = b (n - p) / n``, which gave an S- or MM-estimate its scale."""

    loss: BoundedLoss
    b: float
    residuals: Floats

    def target(self, n: float, p: int) -> float:
        return self.b * (n - p) / n


@dataclass(frozen=True)
class MEstimate:
    """A solution of ``sum v psi(r / s) x = 0``, where v are the `leverage_weights` of a GM fit."""

    problem: ArrayRows
    loss: Loss
    residuals: Floats
    scale: float
    scale_equation: ScaleEquation | None = None
    leverage_weights: Floats | None = None

    @cached_property
    def n(self) -> float:
        weights = self.problem.weights
        return len(self.residuals) if weights is None else float(weights.sum())

    def mean(self, function: Callable[..., Floats], *columns: Floats) -> float:
        """The mean of ``function(u, *columns)``."""
        result = 0.0
        for rows in blocks(len(self.residuals)):
            values = function(self.residuals[rows] / self.scale, *(c[rows] for c in columns))
            result += weighted(values, self.problem.weights, rows).sum()
        return result / self.n

    def robustness_weights(self) -> Floats:
        return robustness_weights(self.loss, self.residuals, self.scale)

    def with_row_weights(self, values: Floats, rows: slice = slice(None)) -> Floats:
        return weighted(weighted(values, self.problem.weights, rows), self.leverage_weights, rows)


def influence(estimate: MEstimate) -> EstimatingEquations:
    """``A psi(u) x - a (chi(u0) - mean chi)``: Croux, Dhaene and Hoorelbeke (2003).

    ``A = s (sum psi'(u) x x')^-1``. The second term, ``a = A sum psi'(u) u x / sum chi'(u0) u0``,
    allows for the error in an S-scale, whose residuals are ``s u0``. Other scales count as known.
    """
    problem, loss, s = estimate.problem, estimate.loss, estimate.scale
    X, equation, p = problem.X, estimate.scale_equation, problem.X.shape[1]
    hessian, drift, growth = np.zeros((p, p)), np.zeros(p), 0.0
    for rows in blocks(len(X)):
        part, u = X[rows].T, estimate.residuals[rows] / s
        slopes = estimate.with_row_weights(loss.psi_prime(u), rows)
        hessian += block_gram(part, slopes)
        if equation is not None:
            u0 = equation.residuals[rows] / s
            drift += part @ (slopes * u)
            growth += float(weighted(equation.loss.weight(u0) * u0, problem.weights, rows) @ u0)
    A = s * _inverse_hessian(estimate, hessian)

    def scores(block: ArrayRows) -> Floats:
        rows = slice(block["position"][0], block["position"][-1] + 1)
        psi = weighted(loss.psi(estimate.residuals[rows] / s), estimate.leverage_weights, rows)
        result = np.empty((p + (equation is not None), len(psi)))
        np.multiply(X[rows].T, psi, out=result[:p])
        if equation is not None:
            result[p] = equation.loss.chi(equation.residuals[rows] / s)
            result[p] -= equation.target(estimate.n, p)
        return result.T

    if equation is not None:
        # With no row on the slope of chi, the scale does not respond to any one of them.
        A = np.column_stack([A, -A @ drift * equation.loss.rho_max / (growth or np.inf)])
    placed = problem.with_columns(position=np.arange(len(X)))
    return EstimatingEquations(placed, A, scores, estimate.n)


def robust_covariance(estimate: MEstimate, sampling: Sampling) -> Covariance:
    """The sandwich of `influence`, which for an S-scale is lmrob's Avar1."""
    parts, equation = influence(estimate), estimate.scale_equation
    result = parts.covariance(sampling)
    if equation is None or sampling.clusters is not None or result.conditioned is None:
        return result
    # Avar1 takes the variance of chi as mean(chi^2) - b^2, though chi's mean is a little below b.
    # In a small sample that can leave no covariance matrix at all, and the plain sandwich stands.
    a, n = parts.bread[:, -1], estimate.n
    avar1 = result.conditioned - n * (equation.b**2 - equation.target(n, len(a)) ** 2) * np.outer(
        a, a
    )
    variances = np.linalg.eigvalsh(avar1)
    if variances[0] < -1e-12 * variances[-1]:
        return result
    return replace(result, conditioned=avar1, description="robust (sandwich, Avar1)")


def huber_covariance(estimate: MEstimate) -> Covariance:
    """Huber's (1981, 7.6) ``(K / mean psi')^2 s^2 sum psi^2 / (n - p) (X'X)^-1``, as in rlm.

    Leverage weights turn ``(X'X)^-1`` into ``(X'VX)^-1 X'V^2X (X'VX)^-1``.
    """
    X, n, v = estimate.problem.X, estimate.n, estimate.leverage_weights
    weights = estimate.problem.weights if v is None else weighted(v, estimate.problem.weights)
    T = whitener(X, weights)
    shape = T @ T.T
    if v is not None:
        shape = shape @ gram(X, estimate.with_row_weights(v)) @ shape
    if isinstance(estimate.loss, BoundedLoss):
        _full_whitener(X, estimate.with_row_weights(estimate.robustness_weights()))
    return _classical(estimate, _huber_variance(estimate, n / (n - 1)) * shape)


def weighted_covariance(estimate: MEstimate) -> Covariance:
    """Huber's form with ``mean(w) (X'WX)^-1`` for ``(X'X)^-1`` (Yohai, Stahel and Zamar 1991)."""
    return _classical(estimate, _weighted_shape(estimate) * _huber_variance(estimate, 1.0))


def design_adapted_covariance(estimate: MEstimate, tau: Floats) -> Covariance:
    """Koller and Stahel's (2011) form, in which tau standardises each residual for its leverage."""
    loss, mean, shape = estimate.loss, estimate.mean, _weighted_shape(estimate)
    spread = mean(lambda u, t: (t * loss.psi(u / t)) ** 2, tau) / mean(lambda _, t: t * t, tau)
    slope = _positive(mean(lambda u, t: loss.psi_prime(u / t), tau))
    return _classical(estimate, spread / slope**2 * shape)


def pseudo_value_covariance(estimate: MEstimate, weights: Floats) -> Covariance:
    """Least squares on the pseudo-values of Street, Carroll and Ruppert (1988), as in rreg."""
    problem, mean, n = estimate.problem, estimate.mean, estimate.n
    p = len(_full_whitener(problem.X, weighted(weights, problem.weights)))
    m = _positive(mean(estimate.loss.psi_prime))
    factor = 1 + p / total(weights > 0, problem.weights) * (1 - m) / m
    variance = (factor / m) ** 2 * mean(lambda u, w: (w * u) ** 2, weights) * n / (n - p)
    T = whitener(problem.X, problem.weights)
    return _classical(estimate, variance * T @ T.T)


def _classical(estimate: MEstimate, unit_matrix: Floats) -> Covariance:
    df = estimate.n - len(unit_matrix)
    return Covariance("classical", "classical", estimate.scale**2 * unit_matrix, df)


def _huber_variance(estimate: MEstimate, variance_factor: float) -> float:
    n, p, loss, mean = estimate.n, estimate.problem.X.shape[1], estimate.loss, estimate.mean
    m = _positive(mean(loss.psi_prime))
    K = 1 + p / n * variance_factor * mean(lambda u: (loss.psi_prime(u) - m) ** 2) / m**2
    return (K / m) ** 2 * mean(lambda u: loss.psi(u) ** 2) * n / (n - p)


def _positive(mean_slope: float) -> float:
    if mean_slope <= 0:
        raise NoEstimateError(
            "The classical covariance does not exist: psi falls, on average, at these residuals. "
            "Raise the efficiency or the tuning constant, or use cov='robust'."
        )
    return mean_slope


def _weighted_shape(estimate: MEstimate) -> Floats:
    w, problem = estimate.robustness_weights(), estimate.problem
    T = _full_whitener(problem.X, estimate.with_row_weights(w))
    return total(w, problem.weights) / estimate.n * T @ T.T


def _full_whitener(X: Floats, weights: Floats) -> Floats:
    T = whitener(X, weights)
    if T.shape[1] < X.shape[1]:
        raise UndeterminedError(free_directions(X, weights))
    return T


def _inverse_hessian(estimate: MEstimate, hessian: Floats) -> Floats:
    """Invert ``sum psi' x x'``, with the secant w for the slope psi' wherever that is flat.

    Huber's loss is flat in the coefficient of a level whose rows all lie on its straight parts.
    """
    T = inverse_root(hessian)
    if T is not None:
        return T @ T.T
    X, u = estimate.problem.X, estimate.residuals / estimate.scale
    T = _full_whitener(X, estimate.with_row_weights(estimate.robustness_weights()))
    slopes = estimate.with_row_weights(estimate.loss.psi_prime(u))
    relative = sum(gram(X[rows] @ T, slopes[rows]) for rows in blocks(len(X)))
    curvatures, axes = np.linalg.eigh(relative)
    return (T @ axes) / np.where(curvatures > 1e-8, curvatures, 1.0) @ (T @ axes).T
