"""The censored S-estimate of Locatelli, Marazzi and Yohai (2011), CSDA 55, 874-887.

Its scale solves ``sum_observed chi(z) + sum_censored (E[chi | status] - 1/2) = (n_observed - p)/2``
and its coefficients solve ``sum u1 x = 0``. Of the roots, the one with the least scale counts.
A plane that puts every row deep in the censored region scores zero, but has a large scale.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.losses.families import Bisquare
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.scales import NORMAL_QUARTILE, median
from pyrobcens.models.robust_tobit.equations import Equations, Root
from pyrobcens.models.robust_tobit.scores import SScores
from pyrobcens.models.robust_tobit.split import Split, count, total
from pyrobcens.search.batch import Batch, order_statistic, solve_batch
from pyrobcens.search.driver import Effort, search

S_SCORES = SScores(Bisquare(1.547645), rejection=1.547645)
# The start only has to reach the right basin, so the search stops sooner than that of S.
_EFFORT = Effort(starts=64, finalists=10, steps=4, patience=0, polished=2)


def censored_s(split: Split, seed: int, tolerance: float = 1e-2) -> Root:
    """Search for the censored S-estimate. Its scale is 0 if most observed rows lie on a plane."""
    criterion = CensoredS.of(split, tolerance)
    found = search(criterion, seed, _EFFORT)
    best = Root(found.coefs[0], float(found.objectives[0]))
    if best.scale == 0 or not len(split.censored.y):
        return best
    with np.errstate(all="ignore"):
        (coef,), (scale,) = criterion.refine(criterion.steeper(best)[None], _EFFORT.steps)
        if scale < best.scale:
            coef, scale = criterion.polish(coef, scale)
    return Root(coef, float(scale)) if scale < best.scale else best


@dataclass(frozen=True)
class CensoredS:
    """The censored scale as a criterion. The search sees, and starts from, the observed rows."""

    split: Split
    target: float
    tolerance: float

    @classmethod
    def of(cls, split: Split, tolerance: float = 1e-2) -> CensoredS:
        n, p = count(split.observed), split.observed.X.shape[1]
        return cls(split.beside(split.observed), (n - p) / (2 * n), tolerance)

    @property
    def problem(self) -> ArrayRows:
        return self.split.observed

    def on(self, sample: ArrayRows, rows: Ints) -> CensoredS:
        return replace(self, split=self.split.beside(sample))

    def cost(self, u: Floats) -> Floats:
        return S_SCORES.loss.chi(u)

    def steeper(self, root: Root) -> Floats:
        """The fit to the observed rows that `root` accepts, with its slopes doubled.

        Truncation flattens every fit to observed rows alone. From such starts, censored leverage
        points look plausible and are absorbed; from a steep one they are rejected.
        """
        problem, z = self.problem, root.standardised(self.problem)[None]
        weights = Bisquare().weight(z)
        coef = root.coef + root.scale * self._batches[0].steps(weights, weights * z)[0]
        level = 0.0 if problem.constant is None else problem.constant * median(problem.X @ coef)
        return 2 * coef - level

    def refine(self, coefs: Floats, steps: int) -> tuple[Floats, Floats]:
        """S-steps: move the scale towards its root, then the coefficients by reweighting."""
        observed, censored = self._batches
        r, limits = observed.residuals(coefs), censored.residuals(coefs)
        middle = min(int((1 - self.target) * r.shape[1]) + 1, r.shape[1])
        scales = order_statistic(np.abs(r), middle)[:, None] / NORMAL_QUARTILE + self._floor
        for _ in range(steps):
            scales *= np.exp(self._scale_step(r, limits, scales, 0.6)[0])[:, None]
            weights = S_SCORES.loss.weight(r / scales)
            u1, _, _, working = S_SCORES.roughly_censored(limits / scales)
            pull = _times_x(weights * r, self.problem) + scales * _times_x(u1, self.split.censored)
            coefs = coefs + solve_batch(observed.grams(weights) + censored.grams(working), pull)
            r, limits = observed.residuals(coefs), censored.residuals(coefs)
        if steps <= 2:  # a first screening needs only a rough order
            return coefs, scales[:, 0] * np.exp(self._scale_step(r, limits, scales, 0.4)[0])
        return coefs, self._scales(r, limits, scales[:, 0])

    def polish(self, coef: Floats, objective: float) -> tuple[Floats, float]:
        if self._is_exact(coef):
            return coef, 0.0
        shift = count(self.problem) * (S_SCORES.loss.mean_chi - self.target)
        equations = Equations(((self.split, S_SCORES),), shift)
        root = equations.solve(Root(coef, objective), self.tolerance)
        if root is not None:
            return root.coef, root.scale
        # Either the steps cycle, and the rough fit serves as a start, or the scale runs to zero.
        closer = self.refine(coef[None], 200)[0][0]
        return (closer, 0.0) if self._is_exact(closer) else (coef, objective)

    def _is_exact(self, coef: Floats) -> bool:
        """Whether the scale equation is met however small the scale."""
        observed, censored, zero = self.problem, self.split.censored, self.problem.rounding(coef)
        off = total(np.abs(observed.y - observed.X @ coef) > zero, observed)
        wrong_side = total(censored.y - censored.X @ coef < -zero, censored)
        return bool(off + wrong_side / 2 <= self.target * count(observed) * (1 + 1e-12))

    def _scales(self, r: Floats, limits: Floats, scales: Floats) -> Floats:
        """Solve the scale equation for each fit, by Newton's method inside a bracket."""
        low, high = np.full(len(r), self._floor), np.full(len(r), np.inf)
        todo = np.arange(len(r))
        for _ in range(40):
            now = scales[todo]
            step, excess = self._scale_step(r[todo], limits[todo], now[:, None], 0.02)
            low[todo], high[todo] = np.where(excess > 0, (now, high[todo]), (low[todo], now))
            moved = now * np.exp(step)
            inside = (low[todo] <= moved) & (moved <= high[todo])
            scales[todo] = np.where(inside, moved, np.sqrt(low[todo] * high[todo]))
            todo = todo[np.abs(scales[todo] / now - 1) > 5e-3]
            if not len(todo):
                return scales
        scales[todo] = high[todo]
        return scales

    def _scale_step(
        self, r: Floats, limits: Floats, scales: Floats, least_slope: float
    ) -> tuple[Floats, Floats]:
        """Newton's step in log s, and the relative excess of the scale equation."""
        chi, growth = S_SCORES.loss.chi_terms(r / scales)
        z = limits / scales
        _, u2, d2, _ = S_SCORES.roughly_censored(z)
        observed, censored = self.problem, self.split.censored
        goal = self.target * count(observed)
        excess = (total(chi, observed) + total(u2, censored)) / goal - 1
        slope = (total(growth, observed) + total(d2 * z, censored)) / goal
        return np.clip(excess / np.fmax(slope, least_slope), -1.5, 1.5), excess

    @cached_property
    def _batches(self) -> tuple[Batch, Batch]:
        return Batch(self.problem), Batch(self.split.censored)

    @cached_property
    def _floor(self) -> float:
        return self.problem.rounding(np.zeros(self.problem.X.shape[1]))


def _times_x(scores: Floats, problem: ArrayRows) -> Floats:
    return (scores if problem.weights is None else scores * problem.weights) @ problem.X
