"""The S-estimator: the coefficients whose residuals have the smallest M-scale.

The scale s solves ``sum chi(r / s) = b (n - p)`` (Rousseeuw and Yohai 1984).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil

import numpy as np
from scipy.special import ndtri

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.losses.base import BoundedLoss, Values
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.scales import m_scale
from pyrobcens.models.high_breakdown.s_equations import descend
from pyrobcens.search.batch import Batch
from pyrobcens.search.driver import Effort, best_fit

EFFORT = Effort()
# Reweighting covers a third of the way at Gaussian errors, and all of it along a leverage point.
# A cycle of step lengths serves both ends and the range between them.
_STRETCHES = (1.7, 3.5, 1.0)
# Keeps the scale of an exact fit positive while it is refined. It is below any rounding error.
_TINY = 1e-15


@dataclass(frozen=True)
class SFit:
    """An S-estimate. The scale is 0 only if enough rows lie on the plane to make it so."""

    coef: Floats
    scale: float


def fit_s(problem: ArrayRows, loss: BoundedLoss, b: float, seed: int) -> SFit:
    """Search for the S-estimate, and solve its equations to rounding error."""
    n, p = problem.X.shape
    total = n if problem.weights is None else float(problem.weights.sum())
    criterion = partial(SCriterion, loss=loss, target=b * (total - p) / total)
    return SFit(*best_fit(criterion, problem, seed, EFFORT))


class SCriterion:
    """The M-scale at which the mean of chi is `target`, as a criterion for the search."""

    def __init__(self, problem: ArrayRows, loss: BoundedLoss, target: float) -> None:
        self.problem, self.loss, self.target = problem, loss, target
        self.batch = Batch(problem)

    def on(self, sample: ArrayRows, rows: Ints) -> SCriterion:
        return SCriterion(sample, self.loss, self.target)

    def cost(self, u: Floats) -> Floats:
        return self.loss.chi(u)

    def refine(self, coefs: Floats, steps: int) -> tuple[Floats, Floats]:
        """The I-steps of Salibian-Barrera and Yohai (2006): reweight at a rough scale, and refit.

        A start's scale can fall by any factor in its first two steps, so those take it afresh from
        a quantile. Later steps follow it by Newton's method.
        """
        residuals = self.batch.residuals(coefs)
        scales = self._quantile_scales(residuals)
        if steps <= 2:
            for stretch in (1.0, 1.5)[:steps]:
                weights = self.loss.weight(_standardised(residuals, scales))
                coefs, residuals = self._step(coefs, residuals, weights, stretch)
                scales = self._quantile_scales(residuals)
            return coefs, self._weights_and_scales(residuals, scales)[1]
        scales = self._solved_scales(residuals, scales, 1e-2)
        for step in range(steps):
            weights, scales = self._weights_and_scales(residuals, scales)
            coefs, residuals = self._step(coefs, residuals, weights, _STRETCHES[(step - steps) % 3])
        return coefs, self._solved_scales(residuals, scales, 1e-4)

    def polish(self, coef: Floats, objective: float) -> tuple[Floats, float]:
        return descend(self.problem, self.loss, self.target, coef, objective)

    def _step(
        self, coefs: Floats, residuals: Floats, weights: Values, stretch: float
    ) -> tuple[Floats, Floats]:
        weights = weights.astype(float)
        residuals *= weights
        coefs = coefs + stretch * self.batch.steps(weights, residuals)
        return coefs, self.batch.residuals(coefs)

    def _quantile_scales(self, residuals: Floats) -> Floats:
        """The quantile of the absolute residuals that has the same breakdown point."""
        n = len(self.problem.y)
        sizes, rank = np.abs(residuals), ceil((1 - self.target) * n - 1e-9) - 1
        sizes.partition(rank)
        return sizes[:, rank] / ndtri(1 - self.loss.mean_chi / 2) + _TINY

    def _weights_and_scales(self, residuals: Floats, scales: Floats) -> tuple[Values, Floats]:
        """The robustness weights, and the scales after a cautious Newton step in their logs."""
        u = _standardised(residuals, scales).clip(-1e6, 1e6)
        rho, weights, _ = self.loss.terms(u)
        excess = rho @ self._shares - self.target * self.loss.rho_max
        step = excess / ((weights * u * u) @ self._shares + 2 * np.abs(excess) + 1e-9)
        return weights, scales * np.exp(step) + _TINY

    def _solved_scales(self, residuals: Floats, scales: Floats, tolerance: float) -> Floats:
        u = np.fmin(np.abs(_standardised(residuals, scales)), 1e30)
        factors = m_scale(u, self.loss, self.target, self.problem.weights, 1.0, tolerance)
        return scales * factors + _TINY

    @cached_property
    def _shares(self) -> Values:
        n, weights = len(self.problem.y), self.problem.weights
        return (np.full(n, 1 / n) if weights is None else weights / weights.sum()).astype("f4")


def _standardised(residuals: Floats, scales: Floats) -> Values:
    """Residuals over their scales. Single precision is enough for weights, and twice as fast."""
    return np.multiply(residuals, 1 / scales[:, None], out=np.empty(residuals.shape, np.float32))
