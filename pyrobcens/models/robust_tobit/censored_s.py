"""The censored S-estimate of Locatelli, Marazzi and Yohai (2011), CSDA 55, 874-887.

With m uncensored rows, its scale solves
``sum_uncensored chi(z) + sum_censored (E[chi | status] - 1/2) = (m - p) / 2``, and its coefficients
solve ``sum u1 x = 0``. Of the roots, the one with the least scale counts. A fit that puts every row
deep in the censored region scores zero, but has a large scale.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.exact_fit import exact_rows
from pyrobcens.core.losses.families import Bisquare
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.scales import NORMAL_QUARTILE, TIE, median, solve_scale
from pyrobcens.models.robust_tobit.equations import STATUS, Equations, Estimate, is_uncensored
from pyrobcens.models.robust_tobit.sample import StartSample
from pyrobcens.models.robust_tobit.scores import SScores
from pyrobcens.search.batch import Batch, order_statistic
from pyrobcens.search.driver import Effort, search

S_SCORES = SScores(Bisquare(1.547645), rejection=1.547645)
# The start only has to reach the right basin, so the search stops sooner than that of S.
_EFFORT = Effort(starts=110, finalists=17, steps=4, patience=0, polished=2)
# The error that may be left in a start, in scales. The tables of the S-steps are good to as much.
_TOLERANCE = 1e-3
# The scale equation has about this slope in log s at Gaussian errors. Taking no less, and changing
# log s by no more than the second, keeps a step safe where the equation is flat.
_LEAST_SLOPE, _LONGEST = 0.6, 1.5


def censored_s(sample: StartSample, seed: int, tolerance: float = _TOLERANCE) -> Estimate:
    """Search for the censored S-estimate. Its scale is 0 if most uncensored rows fit exactly."""
    criterion = CensoredS(sample, tolerance)
    found = search(criterion, seed, _EFFORT)
    best = Estimate(found.coef, found.objective)
    if best.scale == 0 or not len(sample.censored.y):
        return best
    with np.errstate(all="ignore"):
        (coef,), (scale,) = criterion.refine(criterion.steeper(best)[None], _EFFORT.steps)
        if scale < best.scale:
            coef, scale = criterion.polish(coef, scale)
    return Estimate(coef, float(scale)) if scale < best.scale else best


def count_missed(rows: Rows, coef: Floats) -> tuple[float, float]:
    """How many uncensored rows are off a fit, and how many censored ones are on its wrong side."""
    is_exact = exact_rows(rows, coef)

    def counts(block: ArrayRows) -> tuple[float, float]:
        missed = ~is_exact(block) & (block[STATUS] * block.residuals(coef) >= 0)
        off = block.total(missed & is_uncensored(block))
        return off, block.total(missed) - off

    return rows.sum(counts)


@dataclass(frozen=True)
class CensoredS:
    """The censored scale as a criterion. The search sees, and starts from, the uncensored rows."""

    sample: StartSample
    tolerance: float

    @property
    def rows(self) -> ArrayRows:
        return self.sample.uncensored

    def on(self, sample: ArrayRows) -> CensoredS:
        return replace(self, sample=self.sample.beside(sample))

    def cost(self, u: Floats) -> Floats:
        return S_SCORES.loss.chi(u)

    def steeper(self, estimate: Estimate) -> Floats:
        """The fit to the uncensored rows that `estimate` accepts, with its slopes doubled.

        Truncation flattens every fit to uncensored rows alone. From such starts, censored leverage
        points look plausible and are absorbed; from a steep one they are rejected.
        """
        rows, z = self.rows, estimate.z(self.rows)[None]
        weights = Bisquare().weight(z)
        coef = estimate.coef + estimate.scale * Batch(rows).steps(weights, weights * z)[0]
        level = 0.0 if rows.constant is None else rows.constant * median(rows.X @ coef)
        return 2 * coef - level

    def refine(self, coefs: Floats, steps: int) -> tuple[Floats, Floats]:
        """S-steps: move the scale towards its root, then the coefficients by reweighting."""
        batch, status, m = self._batch, self.sample.rows[STATUS], len(self.rows.y)
        r = batch.residuals(coefs)
        middle = min((m + coefs.shape[1]) // 2 + 1, m)
        scales = order_statistic(np.abs(r[:, :m]), middle) / NORMAL_QUARTILE + self._floor
        for _ in range(steps):
            scales = self._scale_step(r, scales)
            u1, W = S_SCORES.reweighting_terms(r / scales[:, None], status)
            coefs = coefs + scales[:, None] * batch.steps(W, u1)
            r = batch.residuals(coefs)
        if steps < _EFFORT.steps:  # a first screening needs only a rough order
            return coefs, self._scale_step(r, scales)
        solved = solve_scale(
            lambda s, k: self._scale_equation(r[k], s), scales, _TOLERANCE, self._floor
        )
        return coefs, np.maximum(solved, self._floor)

    def polish(self, coef: Floats, objective: float) -> tuple[Floats, float]:
        if self._is_exact(coef):
            return coef, 0.0
        equations = Equations(self.sample.rows, S_SCORES, self._shift)
        root = equations.solve(Estimate(coef, objective), self.tolerance)
        if root and (root.scale or self._is_exact(root.coef)):
            return root.coef, root.scale
        return coef, objective  # the steps cycle, and the rough fit serves as a start

    def _is_exact(self, coef: Floats) -> bool:
        """Whether the scale equation is met however small the scale."""
        off, wrong_side = count_missed(self.sample.rows, coef)
        return bool(2 * off + wrong_side + len(coef) <= self.rows.count * (1 + TIE))

    def _scale_equation(self, r: Floats, scales: Floats) -> tuple[Floats, Floats]:
        """Its excess over ``(m - p) / 2``, as a share of that; and minus its slope in log s."""
        rows = self.sample.rows
        u2, slope = rows.total(S_SCORES.scale_terms(r / scales[:, None], rows[STATUS]))
        goal = (self.rows.count - rows.shape[1]) / 2
        return (u2 + self._shift) / goal, slope / goal

    def _scale_step(self, r: Floats, scales: Floats) -> Floats:
        """The scales after a cautious Newton step in their logarithms."""
        excess, slope = self._scale_equation(r, scales)
        return scales * np.exp(np.clip(excess / np.fmax(slope, _LEAST_SLOPE), -_LONGEST, _LONGEST))

    @cached_property
    def _shift(self) -> float:
        m, p = self.rows.count, self.rows.shape[1]
        return m * S_SCORES.loss.mean_chi - (m - p) / 2

    @cached_property
    def _batch(self) -> Batch:
        return Batch(self.sample.rows)

    @cached_property
    def _floor(self) -> float:
        return self.rows.rounding(np.zeros(self.rows.shape[1]))
