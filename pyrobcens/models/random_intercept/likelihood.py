"""The log-likelihood of ``y* = x'b + u + e``, with its derivatives in ``(b, t, a)``.

Here ``t = log sigma``, and ``a = sd(u) / sigma``. Let a unit have n exact rows, whose mean residual
is r sigma, and let ``D = 1 + n a^2``. Beside their squares about that mean, those rows add

    -(log D + n r^2 / D) / 2.

Given them, ``u / sigma = k r + s v`` with ``k = n a^2 / D``, ``s = a / sqrt(D)`` and v standard
Gaussian. The censored rows add the logarithm of their probability, averaged over v. Its score is
the mean of their scores given the data, and its Hessian the mean of their Hessians plus the
covariance of their scores (Louis 1982).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.distributions import Derivatives, Gaussian
from pyrobcens.models.censored.contributions import Contribution
from pyrobcens.models.censored.likelihood import Evaluation
from pyrobcens.models.random_intercept.quadrature import nodes_for
from pyrobcens.models.random_intercept.units import CensoredBlock, Units


class Integrated(NamedTuple):
    """The log-likelihood, and what its integrals give for each unit."""

    total: Evaluation
    scores: Floats  # unweighted, and without those of the squares within units
    mean: Floats  # of u, given the data
    variance: Floats
    nodes: int  # the most that a unit needed


@dataclass(frozen=True)
class _GivenExactRows:
    """D, n / D and r of each unit, with its means of x over sigma. All are columns."""

    a: float
    D: Floats
    g: Floats
    r: Floats
    x: Floats

    def of(self, units: Ints) -> _GivenExactRows:
        return _GivenExactRows(self.a, *(v[units] for v in (self.D, self.g, self.r, self.x)))

    @property
    def k(self) -> Derivatives:
        k = self.a**2 * self.g
        return Derivatives(k, 2 * self.a * self.g / self.D, 2 * self.g * (1 - 4 * k) / self.D)

    @property
    def s(self) -> Derivatives:
        slope = self.D**-1.5
        return Derivatives(self.a * self.D * slope, slope, -3 * self.a * self.g * slope)


def integrate(units: Units, coef: Floats, t: float, a: float, depth: float) -> Integrated:
    """The log-likelihood, with each unit's term right to about ``exp(-depth)``."""
    exact, p, sigma = units.exact, len(coef), float(np.exp(t))
    n, residuals = exact.size[:, None], (exact.y - exact.X @ coef)[:, None]
    D = 1 + n * a**2
    given = _GivenExactRows(a, D, n / D, residuals / sigma, exact.X / sigma)
    values, scores, hessian = _between_units(given, units.weights)
    mean, variance, nodes = (given.k.value * given.r)[:, 0], given.s.value[:, 0] ** 2, 0
    for block in units.censored:
        own = block.units
        integrand = _Integrand(block, given.of(own), coef, sigma)
        value, v, shares, terms = integrand.integrate(depth)
        score, curvature = integrand.derivatives(v, shares, terms, units.weights[own])
        values[own] += value
        scores[own] += score
        hessian += curvature
        centre = np.vecdot(shares, v)
        mean[own] += integrand.s.value[:, 0] * centre
        variance[own] *= np.vecdot(shares, (v - centre[:, None]) ** 2)
        nodes = max(nodes, v.shape[1])
    within, gradient = units.within.sums(coef, t).evaluation(p + 1), units.weights @ scores
    gradient[: p + 1] += within.gradient
    hessian[: p + 1, : p + 1] += within.hessian
    hessian = np.tril(hessian) + np.tril(hessian, -1).T
    total = Evaluation(float(within.value + units.weights @ values), gradient, hessian)
    return Integrated(total, scores, sigma * mean, sigma**2 * variance, nodes)


def _lower_triangle(bb: Floats, bt: Floats, ba: Floats, tt: Any, ta: Any, aa: Any) -> Floats:
    p = len(bb)
    hessian = np.zeros((p + 2, p + 2))
    hessian[:p, :p], hessian[p:, :p], hessian[p:, p:] = bb, (bt, ba), ((tt, 0), (ta, aa))
    return hessian


def _between_units(given: _GivenExactRows, w: Floats) -> tuple[Floats, Floats, Floats]:
    """Each unit's term for the mean of its exact rows, its score, and the summed Hessian."""
    a, x, g, r = given.a, given.x, given.g[:, 0], given.r[:, 0]
    gr, k = g * r, a**2 * g
    scores = np.column_stack([x * gr[:, None], gr * r, a * (gr**2 - g)])
    hessian = _lower_triangle(
        bb=-(x.T * (w * g)) @ x,
        bt=-2 * (w * gr) @ x,
        ba=-2 * a * (w * g * gr) @ x,
        tt=-2 * w @ (gr * r),
        ta=-2 * a * w @ gr**2,
        aa=w @ (g * (2 * k - 1) + gr**2 * (1 - 4 * k)),
    )
    return -(np.log(given.D[:, 0]) + gr * r) / 2, scores, hessian


class _Integrand:
    """``phi(v)`` times the probability of a unit's censored rows, for each unit of a block."""

    def __init__(
        self, block: CensoredBlock, given: _GivenExactRows, coef: Floats, sigma: float
    ) -> None:
        self.block, self.given, self.sigma, self.k, self.s = block, given, sigma, given.k, given.s
        residuals = block.rows.residuals(coef)[:, None] / sigma
        self.z = residuals - (self.k.value * given.r)[block.place]

    def _terms(self, v: Floats) -> Contribution:
        z = (self.s.value * v).take(self.block.place, axis=0)
        return self.block.terms(np.subtract(self.z, z, out=z), self.sigma)

    def _logarithm(self, v: Floats) -> Derivatives:
        terms, s = self._terms(v), self.s.value
        value, e, ee = map(self.block.totals, (terms.value, terms.e, terms.ee))
        return Derivatives(value - v * v / 2, s * e - v, np.minimum(s * s * ee, 0) - 1)

    def integrate(self, depth: float) -> tuple[Floats, Floats, Floats, Contribution]:
        """The logarithm of each integral; the nodes, their shares of it, and the rows' terms."""
        v, weights = nodes_for(self._logarithm, 1 / np.abs(self.s.value[:, 0]), depth)
        terms = self._terms(v)
        heights = self.block.totals(terms.value) + Gaussian().log_density(v).value
        peak = heights.max(axis=1, keepdims=True)
        masses = weights * np.exp(heights - peak)
        total = masses.sum(axis=1, keepdims=True)
        return (peak + np.log(total))[:, 0], v, masses / total, terms

    def derivatives(
        self, v: Floats, shares: Floats, terms: Contribution, weights: Floats
    ) -> tuple[Floats, Floats]:
        """Each unit's score, and the summed Hessian, by the chain rule.

        In units of sigma, a row's mean has the slopes `in_b`, `in_t` and `in_a`.
        """
        block, k, s, r, x = self.block, self.k, self.s, self.given.r, self.given.x
        in_b = block.rows.X / self.sigma - (k.value * x)[block.place]
        in_t, in_a = s.value * v, k.slope * r + s.slope * v
        e, t, ee, et, tt = map(block.totals, terms[1:])
        scores = np.concatenate(
            [block.totals_times(in_b, terms.e), (t + e * in_t)[:, None], (e * in_a)[:, None]], 1
        )
        score = (scores @ shares[:, :, None])[:, :, 0]
        mass = shares * weights[:, None]
        scores -= score[:, :, None]
        scores *= np.sqrt(mass)[:, None]
        flat = scores.swapaxes(0, 1).reshape(scores.shape[1], -1)

        def by_row(values: Floats, node_weights: Floats) -> Floats:
            return block.repeats * np.vecdot(values, node_weights.take(block.place, axis=0))

        mean_ee, mean_ee_v = by_row(terms.ee, mass), by_row(terms.ee, mass * v)
        ee_t = s.value[block.place, 0] * mean_ee_v
        ee_a = (k.slope * r)[block.place, 0] * mean_ee + s.slope[block.place, 0] * mean_ee_v
        return score, flat @ flat.T + _lower_triangle(
            bb=(in_b.T * mean_ee) @ in_b,
            bt=(ee_t + by_row(terms.et, mass)) @ in_b,
            ba=ee_a @ in_b - np.vecdot(mass, e) @ (k.slope * x),
            tt=np.sum(mass * (tt + in_t * (2 * et + ee * in_t + e))),
            ta=np.sum(mass * ((ee * in_t + et) * in_a + e * s.slope * v)),
            aa=np.sum(mass * (ee * in_a**2 + e * (k.curvature * r + s.curvature * v))),
        )
