"""The joint likelihood of a censored response and its endogenous regressors (Amemiya 1979).

The latent ``y = X b + u`` and ``x = Z pi + v`` have jointly Gaussian errors, so that given v

    y = X b + v'a + e,

and the likelihood is a Tobit's times the density of v. Let r be the first stages' least-squares
residuals, whitened, so that ``X = Z P + r Q`` and ``v = r - Z D``. The Tobit's index is then

    Z (P b - D a) + r (Q b + a),

which is that of the control function, with restricted coefficients. The parameters are b, a, the
log scale of e, D row by row, and the upper triangle of the inverse covariance of v.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from pyrobcens.core.arrays import Floats
from pyrobcens.models.censored.likelihood import Evaluation, Likelihood
from pyrobcens.models.censored.solver import CensoredFit


class Parameters(NamedTuple):
    b: Floats
    a: Floats
    log_scale: float
    D: Floats
    precision: Floats

    def packed(self) -> Floats:
        upper = self.precision[np.triu_indices(len(self.a))]
        return np.concatenate([self.b, self.a, [self.log_scale], self.D.ravel(), upper])


@dataclass(frozen=True)
class JointLikelihood:
    """`tobit` is the likelihood of the control function, on the columns (Z, r). G is ``Z'Z``."""

    tobit: Likelihood
    G: Floats
    P: Floats
    Q: Floats

    def __call__(self, params: Floats) -> Evaluation:
        at, (L, k), size = self.unpacked(params), (len(self.P), len(self.Q)), len(params)
        if not np.isfinite(params).all() or np.linalg.eigvalsh(at.precision)[0] <= 0:
            return Evaluation(-np.inf, np.zeros(size), np.eye(size))
        tobit, T = self.tobit(self.restricted(at)), self.jacobian(at)
        gradient, hessian = tobit.gradient @ T, T.T @ tobit.hessian @ T
        _, a, _, D, _ = self._parts
        bend = np.kron(tobit.gradient[:L, None], np.eye(k))  # of the product D a
        hessian[D, a] -= bend
        hessian[a, D] -= bend.T
        density = self._density(at)
        gradient[D.start :] += density.gradient
        hessian[D.start :, D.start :] += density.hessian
        return Evaluation(tobit.value + density.value, gradient, hessian)

    def unpacked(self, params: Floats) -> Parameters:
        b, a, log_scale, D, upper = (params[part] for part in self._parts)
        precision = np.tensordot(upper, self._entries, 1)
        return Parameters(b, a, log_scale[0], D.reshape(len(self.P), -1), precision)

    def restricted(self, at: Parameters) -> Floats:
        """The parameters of the control function's Tobit."""
        return np.concatenate([self.P @ at.b - at.D @ at.a, self.Q @ at.b + at.a, [at.log_scale]])

    def jacobian(self, at: Parameters) -> Floats:
        """The derivative of `restricted`."""
        (L, k), (b, a, log_scale, D, upper) = at.D.shape, self._parts
        T = np.zeros((L + k + 1, upper.stop))
        T[:-1, b], T[:-1, a] = np.vstack([self.P, self.Q]), np.vstack([-at.D, np.eye(k)])
        T[:L, D], T[-1, log_scale] = -np.kron(np.eye(L), at.a), 1.0
        return T

    def scores(self, at: Parameters, columns: Floats, tobit_scores: Floats) -> Floats:
        """Each row's gradient, from its `columns` (Z, r) and its scores in the Tobit."""
        Z, r = np.split(columns, [len(self.P)], axis=1)
        v, scores, (*_, D, upper) = r - Z @ at.D, tobit_scores @ self.jacobian(at), self._parts
        scores[:, D] += (Z[:, :, None] * (v @ at.precision)[:, None, :]).reshape(len(Z), -1)
        spread = np.linalg.inv(at.precision) - v[:, :, None] * v[:, None, :]
        scores[:, upper] += np.tensordot(spread, self._entries, ((1, 2), (1, 2))) / 2
        return scores

    def structural_log_scale(self, at: Parameters) -> tuple[float, Floats]:
        """The log of the scale of ``u = v'a + e``, and its gradient."""
        covariance = np.linalg.solve(at.precision, at.a)  # of v with u
        conditional = np.exp(2 * at.log_scale)
        variance, (_, a, log_scale, _, upper) = conditional + at.a @ covariance, self._parts
        gradient = np.zeros(upper.stop)
        gradient[a], gradient[log_scale] = covariance, conditional
        gradient[upper] = -(self._entries @ covariance @ covariance) / 2
        return float(np.log(variance) / 2), gradient / variance

    def start(self, control: CensoredFit) -> Floats:
        """The minimum-distance estimate from the control function's coefficients (rho, c).

        With rho's covariance taken as ``kappa / G``, b minimises ``|rho - P b|^2 / (kappa + |c -
        Q b|^2)`` in the metric G. That is an eigenproblem, as for limited-information maximum
        likelihood. Without spare instruments its solution is the maximum itself.
        """
        (L, k), n = (len(self.P), len(self.Q)), self.tobit.count
        rho, c = control.params[:L], control.params[L:-1]
        kappa = np.trace(control.inverse_information[:L, :L] @ self.G) / L
        top, bottom = np.column_stack([rho, self.P]), np.column_stack([c, self.Q])
        numerator, denominator = top.T @ self.G @ top / n, bottom.T @ bottom
        denominator[0, 0] += kappa
        axis = linalg.eigh(denominator, numerator + denominator)[1][:, -1]
        b = -axis[1:] / axis[0]
        a = c - self.Q @ b
        D = np.outer(self.P @ b - rho, a) / (kappa + a @ a)
        precision = np.linalg.inv(np.eye(k) + D.T @ self.G @ D / n)
        return Parameters(b, a, control.params[-1], D, precision).packed()

    def _density(self, at: Parameters) -> Evaluation:
        """The Gaussian log-likelihood of v, with its derivatives in D and the precision."""
        n, k, E, moved = self.tobit.count, len(at.a), self._entries, self.G @ at.D
        squares, covariance = n * np.eye(k) + at.D.T @ moved, np.linalg.inv(at.precision)
        value = n * np.linalg.slogdet(at.precision / (2 * np.pi))[1] - np.vdot(
            at.precision, squares
        )
        gradient = np.append(-moved @ at.precision, np.tensordot(E, n * covariance - squares) / 2)
        cross = (moved @ E).reshape(len(E), -1)
        curvature = n / 2 * np.einsum("aij,bji->ab", covariance @ E, covariance @ E)
        information = np.block([[np.kron(self.G, at.precision), cross.T], [cross, curvature]])
        return Evaluation(value / 2, gradient, -information)

    @cached_property
    def _parts(self) -> list[slice]:
        """Where each of the `Parameters` lies when they are packed."""
        (L, p), k = self.P.shape, len(self.Q)
        sizes = np.array([p, k, 1, L * k, len(self._entries)])
        return [slice(end - size, end) for size, end in zip(sizes, sizes.cumsum(), strict=True)]

    @cached_property
    def _entries(self) -> Floats:
        """The derivative of the precision in each entry of its upper triangle."""
        k = len(self.Q)
        i, j = np.triu_indices(k)
        entries = np.zeros((len(i), k, k))
        entries[np.arange(len(i)), i, j] = entries[np.arange(len(i)), j, i] = 1.0
        return entries
