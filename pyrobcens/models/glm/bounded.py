"""The equations of bounded influence (Cantoni and Ronchetti 2001, JASA 96, 1022-1030).

The score for eta is ``a (psi(r) - E psi)``, where Huber's psi clips Pearson's residual at c. Any
dispersion solves ``sum (psi(r)^2 - E psi^2) = 0``, as in Huber's Proposal 2. With c infinite the
first is the likelihood's score.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import exp
from typing import Any

import numpy as np

from pyrobcens.core.arrays import EPS, Floats
from pyrobcens.models.glm.equations import DIFFERENCE, DispersionScore, GLMEquations
from pyrobcens.models.glm.expectations import Expectations, expectations
from pyrobcens.models.glm.families import Binomial, Each, Gamma, Pearson, Score, is_binary


@dataclass(frozen=True)
class BoundedEquations(GLMEquations):
    """`window`, if it exceeds c, spreads psi's slope over the residuals within it."""

    c: float
    window: float = 0.0

    def score(self, y: Floats, eta: Floats, m: Each) -> Score:
        if isinstance(self.family, Binomial) and is_binary(y, m):
            return self._binary_score(self.family, y, eta)
        return self._score(*self.moments(y, eta, m))[0]

    def moments(self, y: Floats, eta: Floats, m: Each) -> tuple[Pearson, Expectations]:
        at = self.family.pearson(y, eta, m)
        return at, expectations(self.family, self.c, at, m)

    def with_dispersion_score(
        self, y: Floats, eta: Floats, m: Each
    ) -> tuple[Score, DispersionScore]:
        """The derivatives of the expectations are by differences, and the others exact."""
        at, mean = self.moments(y, eta, m)
        score, psi, psi_slope = self._score(at, mean)
        # In the log dispersion, log sigma has this slope and log a its opposite.
        growth = at.log_sigma_slope - 1 / 2
        psi_change, square_change = self._dispersion_slopes(at, m, growth)
        inside = psi_slope * at.r
        own_in_eta = 2 * inside * (at.a + at.r * at.log_sigma_slope)
        return score, DispersionScore(
            value=psi * psi - mean.psi_squared,
            weight=2 * growth * inside * psi + square_change,
            in_eta=own_in_eta + self._psi_squared_slope(at, y, eta, m),
            of_score=growth * (score.value + at.a * inside) + at.a * psi_change,
        )

    def excess_variance(self, y: Floats, eta: Floats, m: Each) -> Score:
        at, mean = self.moments(y, eta, m)
        squares_inside = mean.psi_squared - self.c**2 * (1 - mean.chance_inside)
        own = 2 * (at.a * mean.r_inside + at.log_sigma_slope * squares_inside)
        value = np.minimum(at.r * at.r, self.c**2) - mean.psi_squared
        return Score(value, own + self._psi_squared_slope(at, y, eta, m))

    def expected_weight(self, y: Floats, eta: Floats, m: Each) -> Floats:
        at, mean = self.moments(y, eta, m)
        return np.broadcast_to(at.a * at.a * mean.psi_r, y.shape)

    def safe_weight(self, y: Floats, eta: Floats, m: Each) -> Floats:
        at = self.family.pearson(y, eta, m)
        return at.a * at.a * self.robustness_weights(at.r)

    def start_weights(self, information: Floats) -> Floats | None:
        """None: a count's information grows with it, and would give an outlier the most say."""
        return None

    def robustness_weights(self, r: Floats) -> Floats:
        return self.c / np.maximum(np.abs(r), self.c)

    def _dispersion_slopes(self, at: Pearson, m: Each, growth: Any) -> tuple[Any, Any]:
        """The derivatives of ``E psi`` and ``E psi^2`` in the log dispersion."""

        def moved(step: float) -> Expectations:
            family = replace(self.family, dispersion=self.family.dispersion * exp(step))
            law = at._replace(sigma=at.sigma * np.exp(growth * step))
            return expectations(family, self.c, law, m, at)

        up, down, width = moved(DIFFERENCE), moved(-DIFFERENCE), 2 * DIFFERENCE
        return (up.psi - down.psi) / width, (up.psi_squared - down.psi_squared) / width

    def _psi_squared_slope(self, at: Pearson, y: Floats, eta: Floats, m: Each) -> Any:
        """The derivative of ``E psi^2`` in eta."""
        if isinstance(self.family, Gamma):
            return 0.0
        step = DIFFERENCE / np.maximum(at.a, 1.0)
        up, down = (
            expectations(self.family, self.c, self.family.pearson(y, end, m), m, at).psi_squared
            for end in (eta + step, eta - step)
        )
        return (up - down) / (2 * step)

    def _score(self, at: Pearson, mean: Expectations) -> tuple[Score, Floats, Any]:
        """The score, psi and its slope."""
        psi = at.r.clip(-self.c, self.c)
        psi_slope = psi == at.r
        if self.window > self.c:
            psi_slope = (np.abs(at.r) <= self.window) * (self.c / self.window)
        value = at.a * (psi - mean.psi)
        # Minus the derivative of psi, and the derivative of its expectation.
        own = psi_slope * (at.a + at.r * at.log_sigma_slope)
        expected = at.a * (mean.psi_r - mean.chance_inside) - at.log_sigma_slope * mean.r_inside
        return Score(value, at.a * (own + expected) - at.log_a_slope * value), psi, psi_slope

    def _binary_score(self, family: Binomial, y: Floats, eta: Floats) -> Score:
        """The likelihood's score times ``min(P, c sigma) + min(Q, c sigma)``.

        P is the chance of the outcome that occurred, Q that of the other, and ``sigma^2 = P Q``.
        """
        log_P, slope, curvature = family.distribution.log_tail(family.bounded(eta), y == 0)
        P = np.exp(log_P)
        Q = np.maximum(1 - P, EPS)
        bound = self.c * np.sqrt(P * Q)
        factor = np.minimum(P, bound) + np.minimum(Q, bound)
        bound_slope = bound * (Q - P) / (2 * Q)  # like the next, in log P
        factor_slope = (bound < P) * (bound_slope - P) + (bound < Q) * (bound_slope + P)
        return Score(slope * factor, -curvature * factor - slope * slope * factor_slope)
