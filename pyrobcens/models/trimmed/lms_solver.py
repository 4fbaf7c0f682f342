"""Least median of squares: the fit with the smallest h-th smallest residual (Rousseeuw 1984)."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from pyrobcens.core.arrays import Floats, blocks
from pyrobcens.core.exact_fit import is_exact_fit
from pyrobcens.core.rows import ArrayRows
from pyrobcens.models.trimmed.chebyshev import chebyshev_moves
from pyrobcens.models.trimmed.lts_solver import rows_kept
from pyrobcens.search.batch import Batch, better_of, order_statistic
from pyrobcens.search.candidates import AS_GOOD_AS_ZERO, SCREENING_STEPS, Candidates, is_gain
from pyrobcens.search.driver import Effort, Optimum, best_fit

EFFORT = Effort(
    starts=54,
    draws=10,
    finalists=14,
    steps=7,
    gain=0.03,
    tolerance=0.15,
    radius=0.01,
    is_smooth=False,
    enumerated=20_000,
    whole_up_to=20_000,
    polished=1,
)
# A row's cost is nearly a step: this power of its residual, over a little more than the half-width.
_COST_POWER, _COST_REACH = 16, 1.05
# The power q of the smoothed count grows from the first of these to the second, or to the third
# for each row a column if that is more.
_FIRST_POWER, _LAST_POWER, _POWER_PER_ROW = 4.0, 8.0, 0.6
# Its steps are stretched at most by the first factor, and the second over q - 1 keeps them stable.
_MOST_STRETCH, _STABLE_STRETCH = 1.5, 4.5
# In half-widths, the rows between these bounds have any weight. The last bounds log(u^q).
_INNERMOST, _OUTERMOST, _LARGEST_LOG = 1e-3, 5.0, 30.0
# The smoothing steps on all rows, when the search has seen only samples.
_POLISHING_STEPS = 12
# Random points fill the space about a fit only up to so many columns.
_SCANNED_COLUMNS = 4
# A scan's spreads, in half-widths over the cube root of n, and the best fits that it draws about.
_SCAN_SPREADS, _SCAN_CENTRES = np.geomspace(3, 0.1, 6), 6
# Each spread has as many points as make so many residuals, within these bounds, in batches.
_SCAN_RESIDUALS, _FEWEST_POINTS, _MOST_POINTS, _SCAN_BATCH = 2_000_000, 16, 300, 2**17
# A minimax fit moves no coefficient by more than so many half-widths.
_MINIMAX_REACH = 10


def fit_lms(rows: ArrayRows, h: int, seed: int) -> Optimum:
    """Search for the LMS fit of a rows without case weights."""
    return best_fit(partial(LmsCriterion, h=h), rows, seed, EFFORT)


class LmsCriterion:
    """Half the width of the narrowest strip about the fit that holds h rows."""

    def __init__(self, rows: ArrayRows, h: int) -> None:
        self.rows, self.h = rows, h
        self.batch = Batch(rows)

    def on(self, sample: ArrayRows) -> LmsCriterion:
        h = rows_kept(self.h, len(self.rows.y), *sample.shape)
        return LmsCriterion(replace(sample, weights=None), h)

    def cost(self, u: Floats) -> Floats:
        return np.minimum(np.abs(u / _COST_REACH), 1.0) ** _COST_POWER

    def refine(self, coefs: Floats, steps: int) -> tuple[Floats, Floats]:
        """Up to two concentration steps; or more on a smoothed count, then a minimax fit.

        Smoothing finds the better regions, but hides a narrow strip that a start is already in.
        So the start gets its own minimax fit as well.
        """
        start = self._centred(coefs)
        if steps == 0:
            return start
        if steps <= SCREENING_STEPS:
            for _ in range(steps):
                residuals, u = self._in_strips(coefs)
                inside = (u <= 1).astype(float)
                coefs = coefs + self.batch.steps(inside, inside * residuals)
            return better_of(start, self._centred(coefs))
        coefs, widths = self._minimax(np.vstack([start[0], self._smoothed(start[0], steps)]))
        k = len(widths) // 2
        return better_of((coefs[:k], widths[:k]), (coefs[k:], widths[k:]))

    def polish(self, coef: Floats, objective: float) -> tuple[Floats, float]:
        """Alternate the best intercept and the minimax fit until neither narrows the strip."""
        coefs = self._scanned(coef)[None]
        while True:
            coefs, (before,) = self._centred(coefs)
            coefs, (objective,) = self._minimax(coefs)
            if not is_gain(objective, before):
                exact = is_exact_fit(self.rows, coefs[0], 1 - self.h / self.rows.count, objective)
                return coefs[0], 0.0 if exact else objective

    def _scanned(self, coef: Floats) -> Floats:
        """The best of `coef` and fits scattered about it, ever more closely.

        The estimate is uncertain by the cube root of n, and within that the objective is like a
        random walk. With few slopes, trying many points there beats any descent.
        """
        n, p = self.rows.X.shape
        best = self._centred(coef[None])
        if n > EFFORT.whole_up_to:
            best = better_of(best, self._centred(self._smoothed(best[0], _POLISHING_STEPS)))
        pool, rng = Candidates(*best), np.random.default_rng(0)
        if 1 < p <= _SCANNED_COLUMNS:
            count = min(max(_SCAN_RESIDUALS // n, _FEWEST_POINTS), _MOST_POINTS)
            for reach in _SCAN_SPREADS * n ** (-1 / 3) * best[1]:
                centres = np.resize(pool.coefs[:_SCAN_CENTRES], (count, p))
                coefs = centres + rng.normal(0, reach, (count, p))
                for part in blocks(count, _SCAN_BATCH // n + 1):
                    pool += Candidates(*self._centred(coefs[part]))
        return pool.coefs[0]

    def _in_strips(self, coefs: Floats) -> tuple[Floats, Floats]:
        """The residuals, and their sizes in half-widths of each fit's strip."""
        residuals = self.batch.residuals(coefs)
        u = np.abs(residuals)
        u /= order_statistic(u, self.h)[:, None] + AS_GOOD_AS_ZERO**2
        return residuals, u

    def _smoothed(self, coefs: Floats, steps: int) -> Floats:
        """Descend ``sum u^q / (1 + u^q)``, which counts the rows outside the strip as q grows."""
        n, p = self.rows.X.shape
        for q in np.geomspace(
            _FIRST_POWER, max(_LAST_POWER, _POWER_PER_ROW * n / p), steps
        ).tolist():
            residuals, sizes = self._in_strips(coefs)
            u = sizes.astype(np.float32).clip(_INNERMOST, _OUTERMOST)
            power = np.exp((q * np.log(u)).clip(-_LARGEST_LOG, _LARGEST_LOG))
            weights = (power / np.square(u * (1 + power)) * (u < _OUTERMOST)).astype(float)
            residuals *= weights
            stretch = min(_MOST_STRETCH, _STABLE_STRETCH / (q - 1))
            coefs = coefs + stretch * self.batch.steps(weights, residuals)
        return self._centred(coefs)[0]

    def _centred(self, coefs: Floats) -> tuple[Floats, Floats]:
        """Each fit with its best intercept, the middle of the shortest run of h residuals."""
        residuals, h = self.batch.residuals(coefs), self.h
        if self.rows.constant is None:
            return coefs, order_statistic(np.abs(residuals), h)
        residuals.sort(axis=1)
        widths = residuals[:, h - 1 :] - residuals[:, : residuals.shape[1] - h + 1]
        shortest = np.arange(len(coefs)), widths.argmin(axis=1)
        half = widths[shortest] / 2
        middle = residuals[shortest] + half
        # Far from the data, rounding can merge the residuals into a run of no width.
        half = np.maximum(half, AS_GOOD_AS_ZERO * np.abs(middle))
        return coefs + middle[:, None] * self.rows.constant, half

    def _minimax(self, coefs: Floats) -> tuple[Floats, Floats]:
        """The Chebyshev fit to each strip's rows, which can only narrow it (Stromberg 1993)."""
        residuals = self.batch.residuals(coefs)
        sizes = np.abs(residuals)
        widths = order_statistic(sizes, self.h)
        inside = sizes <= widths[:, None]
        moved = coefs + chebyshev_moves(self.rows.X, residuals, inside, _MINIMAX_REACH * widths)
        narrower = order_statistic(np.abs(self.batch.residuals(moved)), self.h)
        return better_of((coefs, widths), (moved, narrower))
