"""The search on one sample when a fit is a regression: its starts, and its factor levels."""

from functools import cached_property
from math import ceil, comb, sqrt

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.progress import Progress
from pyrobcens.core.rows import ArrayRows
from pyrobcens.errors import ConvergenceError
from pyrobcens.search import starts
from pyrobcens.search.batch import Batch, row_lengths
from pyrobcens.search.candidates import NO_OBJECTIVE, Candidates, Criterion, Effort
from pyrobcens.search.levels import best_level_moves, levels_along
from pyrobcens.search.stage import RESTART_SHARE, Stage, nearest_earlier

_MAX_LEVEL_ROUNDS = 3
# In typical lengths. Longer rows are shortened, so that they do not decide which fits are close.
_LONGEST_ROW = 3.0


class RegressionStage(Stage):
    """A fit is a vector of coefficients, and distances are in units of its objective."""

    def __init__(
        self,
        criterion: Criterion,
        sample: ArrayRows,
        directions: Floats,
        effort: Effort,
        radius: float,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        super().__init__(criterion.on(sample), sample, effort, radius, rng, progress)
        self.cost = criterion.cost
        self.batch, self.levels = Batch(self.rows), levels_along(directions, self.rows)

    def settle(self, pool: Candidates) -> Candidates:
        """The distinct optima, after moving each level of the best to its best place."""
        if not len(pool):
            raise ConvergenceError("Every start overflowed. Look for enormous values in the data.")
        for _ in range(_MAX_LEVEL_ROUNDS if self.levels else 0):
            coef, best = pool.coefs[0], pool.objectives[0]
            moved = best_level_moves(self.rows, self.levels, coef, best, self.cost)
            if moved is None:
                break
            pool += self._refine(moved[None], self.effort.steps)
            if not pool.objectives[0] < best:
                break
        return self.distinct(pool)

    def rivals(self, pool: Candidates, margin: float) -> Candidates:
        """The best fit, and those within the share `margin` of it that are other fits altogether.

        A fit that agrees with the best on most rows differs in a few factor levels, which are
        searched separately.
        """
        pool = pool.within(margin)
        if len(pool) == 1:
            return pool
        gaps = self.batch.quantile(np.abs((pool.coefs - pool.coefs[0]) @ self.rows.X.T), 0.5)
        gaps[0] = np.inf
        return pool[gaps > self.radius / 2 * pool.objectives[0]]

    def _first_starts(self, *, is_restart: bool) -> Floats:
        batch = self.batch
        if is_restart:
            batch = Batch(self.rows.sample(ceil(RESTART_SHARE * self.n), self.rng))
        enumerated = not is_restart and comb(self.n, self.p) <= self.scaled(self.effort.enumerated)
        tied, halves = starts.tied_start(self.rows), starts.half_sample_starts(batch)
        return np.vstack([tied, halves, self._subset_starts(enumerated=enumerated)])

    def _subset_starts(self, *, enumerated: bool = False) -> Floats:
        """The best exact fits to random subsets of p rows, or to all of them."""
        count = self.scaled(self.effort.starts)
        if enumerated:
            coefs = starts.all_elemental_starts(self.rows)
        else:
            coefs = starts.elemental_starts(self.rows, count * self.effort.draws, self.rng)
        return coefs if len(coefs) <= count else self._refine(coefs, 0).coefs[:count]

    def _split_starts(self, coef: Floats) -> Floats:
        return np.vstack([starts.split_starts(self.batch, coef), starts.tied_start(self.rows)])

    def _neighbour_starts(self, parents: Floats) -> Floats:
        return starts.neighbour_starts(self.batch, parents, self.rng)

    def _isolation(self, pool: Candidates) -> Floats:
        moves = pool.coefs - pool.coefs[0]
        distances = nearest_earlier(-2 * moves @ self._metric @ moves.T)
        return distances / (pool.objectives + NO_OBJECTIVE)

    @cached_property
    def _metric(self) -> Floats:
        """The mean of ``x x'``."""
        excess = np.maximum(row_lengths(self.rows.X) / (_LONGEST_ROW * sqrt(self.p)), 1.0)
        return self.rows.gram(excess**-2) / self.rows.count
