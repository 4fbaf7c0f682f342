"""The S-estimator: the coefficients whose residuals have the smallest M-scale.

The scale s solves ``sum chi(r / s) = b (n - p)`` (Rousseeuw and Yohai 1984).
"""

from __future__ import annotations

from dataclasses import dataclass
from math import exp

import numpy as np

from pyrobcens.errors import ConvergenceError
from pyrobcens.maths.arrays import Floats, Ints, blocks
from pyrobcens.maths.conditioning import Problem
from pyrobcens.maths.linalg import gram, solve_positive
from pyrobcens.maths.loss_base import BoundedLoss
from pyrobcens.maths.scales import NORMAL_QUARTILE, m_scale
from pyrobcens.solvers.batch import Batch, order_statistic
from pyrobcens.solvers.search import Effort, search

# Reweighting minimises a quadratic bound on the loss, so any step up to twice as long descends too.
_RELAXATION = 1.8
_MOST_STEPS = 1000
EFFORT = Effort()


@dataclass(frozen=True)
class SFit:
    """An S-estimate. The scale is 0 only if enough rows lie on the plane to make it so."""

    coef: Floats
    scale: float


def fit_s(problem: Problem, loss: BoundedLoss, b: float, seed: int) -> SFit:
    """Search for the S-estimate, and solve its equations to rounding error."""
    n, p = problem.X.shape
    total = n if problem.weights is None else float(problem.weights.sum())
    best = search(SCriterion(problem, loss, b * (total - p) / total), seed, EFFORT)
    return SFit(best.coefs[0], float(best.objectives[0]))


class SCriterion:
    """The M-scale at which the mean of chi is `target`, as a criterion for the search."""

    def __init__(self, problem: Problem, loss: BoundedLoss, target: float) -> None:
        self.problem, self.loss, self.target = problem, loss, target
        self.batch = Batch(problem)
        weights = np.ones(len(problem.y)) if problem.weights is None else problem.weights
        self.shares = (weights / weights.sum()).astype(np.float32)

    def on(self, sample: Problem, rows: Ints) -> SCriterion:
        return SCriterion(sample, self.loss, self.target)

    def cost(self, u: Floats) -> Floats:
        return self.loss.chi(u)

    def refine(self, coefs: Floats, steps: int) -> tuple[Floats, Floats]:
        """The I-steps of Salibian-Barrera and Yohai (2006): reweight at a rough scale, and refit."""
        residuals = self.batch.residuals(coefs)
        scales = self._rough_scales(residuals)
        for stretch in _stretches(steps):
            weights = self.loss.weight(residuals / scales[:, None])
            residuals *= weights
            coefs = coefs + stretch * self.batch.steps(weights, residuals)
            residuals = self.batch.residuals(coefs)
            scales = (
                self._rough_scales(residuals)
                if steps <= 2
                else self._better_scales(residuals, scales)
            )
        return coefs, self._better_scales(residuals, scales)

    def _rough_scales(self, residuals: Floats) -> Floats:
        n = len(self.problem.y)
        rank = min(int((1 - self.target) * n) + 1, n)
        sizes = np.abs(residuals)
        return self._better_scales(
            residuals, order_statistic(sizes, rank) / NORMAL_QUARTILE + 1e-15
        )

    def _better_scales(self, residuals: Floats, scales: Floats) -> Floats:
        """One Newton step for the log of each M-scale."""
        chi, slope = self.loss.chi_terms((residuals / scales[:, None]).astype(np.float32))
        step = (chi @ self.shares - self.target) / (slope @ self.shares + 1e-3)
        return scales * np.exp(step.clip(-1, 1)) + 1e-15

    def polish(self, coef: Floats, objective: float) -> tuple[Floats, float]:
        """Newton's method on the coefficients and the scale together."""
        problem, loss = self.problem, self.loss
        X, w = problem.X, 1.0 if problem.weights is None else problem.weights

        def at(coef):
            r = problem.y - X @ coef
            r[np.abs(r) <= problem.rounding(coef)] = 0
            return r, float(m_scale(r, loss, self.target, problem.weights, objective))

        r, s = at(coef)
        for _ in range(_MOST_STEPS):
            if s == 0:
                return coef, 0.0
            _, weight, slope = loss.terms(r / s)
            g = (w * weight * r) @ X
            H, G = gram(X, w * slope), gram(X, w * weight)
            G[np.diag_indices_from(G)] *= 1 + 1e-11
            G[np.diag_indices_from(G)] += 1e-100
            for damping in (1e-6, 0.03, 0.1, 0.3, 1.0):
                step = solve_positive(H + damping * (G - H), g)
                if step is not None:
                    r1, s1 = at(coef + step)
                    if s1 <= s * (1 + 1e-13) + problem.rounding(coef) or damping == 1:
                        break
            coef, r, s = coef + step, r1, s1
            if np.sqrt(abs(step @ g) / len(r)) < 1e-11 * s + problem.rounding(coef):
                return coef, s
        raise ConvergenceError("The S-estimator did not converge.")


def _stretches(steps):
    return [1.0, 1.5][:steps] if steps <= 2 else [*([1.7, 3.5, 1.1] * steps)[:steps]]
