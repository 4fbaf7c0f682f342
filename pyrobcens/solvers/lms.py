"""Least median of squares: the fit with the smallest h-th smallest residual (Rousseeuw 1984)."""

from __future__ import annotations

import numpy as np

from pyrobcens.maths.arrays import Floats, Ints
from pyrobcens.maths.conditioning import Problem
from pyrobcens.solvers.batch import Batch, order_statistic
from pyrobcens.solvers.chebyshev import chebyshev_moves
from pyrobcens.solvers.lts import TrimmedFit, is_exact, rows_kept_in_sample
from pyrobcens.solvers.search import Effort, search

EFFORT = Effort(
    starts=48, draws=8, finalists=12, steps=8, patience=1, radius=0.01, enumerated=20_000
)
K = dict(om=4.5, q0=4, qf=0.6, cheb=1)


def fit_lms(problem: Problem, h: int, seed: int) -> TrimmedFit:
    """Search for the LMS fit of a problem without case weights."""
    best = search(LmsCriterion(problem, h), seed, EFFORT)
    return TrimmedFit(best.coefs[0], float(best.objectives[0]) ** 2)


class LmsCriterion:
    """Half the width of the narrowest strip about the fit that holds h rows."""

    def __init__(self, problem: Problem, h: int) -> None:
        self.problem, self.h = problem, h
        self.batch = Batch(problem)

    def on(self, sample: Problem, rows: Ints) -> LmsCriterion:
        return LmsCriterion(sample, rows_kept_in_sample(self.h, self.problem, sample))

    def cost(self, u: Floats) -> Floats:
        return np.minimum(np.abs(u / 1.05), 1.0) ** 16

    def refine(self, coefs, steps):
        n, p = self.problem.X.shape
        if steps <= 2:
            start, before = self._centred(coefs)
            if not steps:
                return start, before
            for _ in range(steps):
                coefs = self._smooth_step(coefs, 2.0, 1.0)
            coefs, after = self._centred(coefs)
            return np.where((after < before)[:, None], coefs, start), np.fmin(after, before)
        start, before = self._centred(coefs)
        coefs = start
        for power in np.geomspace(K["q0"], max(8, K["qf"] * n / p), steps):
            coefs = self._smooth_step(coefs, power, min(1.5, K["om"] / (power - 1)))
        coefs, after = self._minimax(np.vstack([self._centred(coefs)[0], start]))
        k = len(start)
        coefs, start, after, before = coefs[:k], coefs[k:], after[:k], after[k:]
        return np.where((after < before)[:, None], coefs, start), np.fmin(after, before)

    def _smooth_step(self, coefs, power, length):
        residuals = self.batch.residuals(coefs)
        u = np.abs(residuals)
        u /= order_statistic(u, self.h)[:, None] + 1e-100
        if power == 2:
            weights = (u <= 1).astype(float)
        else:
            u = u.astype(np.float32).clip(1e-3, 1e3)
            t = np.exp((np.float32(power) * np.log(u)).clip(-40, 40))
            weights = (t / np.square(u * (1 + t))).astype(float)
            weights *= u < 5
        return coefs + length * self.batch.steps(weights, weights * residuals)

    def _centred(self, coefs: Floats) -> tuple[Floats, Floats]:
        """Each fit with its best intercept, the middle of the shortest run of h residuals."""
        residuals, h = self.batch.residuals(coefs), self.h
        if self.problem.constant is None:
            return coefs, order_statistic(np.abs(residuals), h)
        residuals.sort(axis=1)
        widths = residuals[:, h - 1 :] - residuals[:, : residuals.shape[1] - h + 1]
        shortest = np.arange(len(coefs)), widths.argmin(axis=1)
        half = widths[shortest] / 2
        return coefs + (residuals[shortest] + half)[:, None] * self.problem.constant, half

    def _minimax(self, coefs):
        residuals = self.batch.residuals(coefs)
        sizes = np.abs(residuals)
        cut = order_statistic(sizes, self.h)
        moved = coefs + chebyshev_moves(self.problem.X, residuals, sizes <= cut[:, None], 10 * cut)
        after = order_statistic(np.abs(self.batch.residuals(moved)), self.h)
        return np.where((after < cut)[:, None], moved, coefs), np.fmin(after, cut)

    def polish(self, coef, objective):
        coefs, best = coef[None], np.inf
        while True:
            coefs, (objective,) = self._minimax(self._centred(coefs)[0])
            if not objective < best * (1 - 1e-12):
                return coefs[0], 0.0 if is_exact(self.problem, coefs[0], self.h) else objective
            best = objective
