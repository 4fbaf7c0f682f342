"""The search on one sample of the rows, which may be all of them."""

from functools import cached_property
from math import ceil, comb, sqrt

import numpy as np

from pyrobcens.core.arrays import Floats, blocks
from pyrobcens.core.progress import Progress
from pyrobcens.core.rows import ArrayRows
from pyrobcens.errors import ConvergenceError
from pyrobcens.search import starts
from pyrobcens.search.batch import Batch, row_lengths, without_equal_weights
from pyrobcens.search.candidates import (
    NO_OBJECTIVE,
    SCREENING_STEPS,
    Candidates,
    Criterion,
    Effort,
)
from pyrobcens.search.levels import best_level_moves, levels_along

# The residuals of a batch stay in the processor's cache, unless it would have too few fits.
_BATCH_ENTRIES, _SMALLEST_BATCH = 2**15, 32
# A step costs each row a Gram matrix's p^2 operations, and about so many for its weight.
_WEIGHT_COST = 150
# Up to so many operations, a step costs little more than NumPy's calls, and counts are in full.
_CHEAP_STEP = 12_000
# The distinct optima that are kept, and the best of them that new starts are drawn near.
_POOL, _PARENTS = 12, 6
# So many of the best optima take part in every round and on every sample.
_LEADERS = 4
# However dear a step, so many fits are refined in full.
_FEWEST_FINALISTS = 6
# This share of the finalists is chosen by objective. The others are the most isolated fits in the
# best share of all.
_BEST_SHARE, _ELIGIBLE_SHARE = 0.4, 0.6
# A round's starts for each finalist: all refined in full, or screened if the starts disagreed.
_NEIGHBOURS, _SCREENED_NEIGHBOURS = 2, 10
# A restart's half-samples are of this share of the rows, so that they too are new.
_RESTART_SHARE = 0.8
# More steps on more rows do not close a wider gap between two objectives.
_HOPELESS = 0.5
# With fewer rows than this for each column, local optima abound even in clean data. Patience grows
# in proportion, up to the first factor. The second applies instead when the starts disagree.
_ROWS_PER_COLUMN, _MOST_CROWDING, _DOUBT = 40, 3, 2
# Further steps from the same optimum lower its objective by a smaller share than this.
_SAME_OBJECTIVE = 1e-5
_MAX_ROUNDS, _MAX_LEVEL_ROUNDS = 40, 3
# In typical lengths. Longer rows are shortened, so that they do not decide which fits are close.
_LONGEST_ROW = 3.0


class Stage:
    """A criterion on a sample, with the means to start, refine and compare fits.

    Fits closer than `radius` times their objective are the same optimum.
    """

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
        self.criterion, self.cost = criterion.on(sample), criterion.cost
        self.effort, self.radius, self.rng, self.progress = effort, radius, rng, progress
        self.rows = without_equal_weights(sample)
        self.batch, self.levels = Batch(self.rows), levels_along(directions, sample.X)
        self.n, self.p = sample.shape

    def explore(self, *, is_restart: bool = False) -> Candidates:
        """Screen half-samples and elemental subsets, and refine the finalists in full."""
        batch = self.batch
        if is_restart:
            batch = Batch(self.rows.sample(ceil(_RESTART_SHARE * self.n), self.rng))
        enumerated = not is_restart and comb(self.n, self.p) <= self.scaled(self.effort.enumerated)
        tied, halves = starts.tied_start(self.rows), starts.half_sample_starts(batch)
        coefs = np.vstack([tied, halves, self._subset_starts(enumerated=enumerated)])
        return self._refine(self._finalists(coefs), self.effort.steps)

    def inherit(self, pool: Candidates, *, split: bool = False) -> Candidates:
        """The distinct optima that those of a smaller sample lead to.

        With `split`, allow for outliers having been the majority in that sample.
        """
        coefs = pool.coefs[: max(_LEADERS, self.scaled(2 * _POOL))]
        if split:
            others = starts.split_starts(self.batch, coefs[0]), starts.tied_start(self.rows)
            coefs = np.vstack([coefs, *others])
        if len(coefs) > 1:
            coefs = self.distinct(self._refine(coefs, SCREENING_STEPS).within(_HOPELESS)).coefs
        return self.place_levels(self._refine(coefs, self.effort.steps))

    def improve(self, pool: Candidates, *, in_doubt: bool = False) -> Candidates:
        """Rounds of starts near the best optima, until some in a row gain nothing.

        With few rows for each column a round also has new random starts, unless restarts will.
        """
        crowding = self._crowding
        idle, patience = 0, self.effort.patience * (_DOUBT if in_doubt else crowding)
        for _ in range(_MAX_ROUNDS):
            best = pool.objectives[0]
            if idle == patience or best < NO_OBJECTIVE:
                break
            coefs = np.vstack([pool.coefs[:_LEADERS], self._neighbours(pool, in_doubt=in_doubt)])
            if crowding > 1 and not in_doubt:
                coefs = np.vstack([coefs, self._finalists(self._subset_starts())])
            pool += self._refine(coefs, self.effort.steps)
            is_new = pool.objectives[0] < best * (1 - _SAME_OBJECTIVE)
            pool = self.place_levels(pool) if is_new else self.distinct(pool)
            idle = 0 if pool.objectives[0] < best * (1 - self.effort.gain) else idle + 1
        return pool

    def place_levels(self, pool: Candidates) -> Candidates:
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

    def rivals(self, pool: Candidates, margin: float, radius: float) -> Candidates:
        """The best fit, and those within the share `margin` of it that are other fits altogether.

        A fit that agrees with the best on most rows differs in a few factor levels, which are
        searched separately.
        """
        pool = pool.within(margin)
        if len(pool) == 1:
            return pool
        gaps = self.batch.quantile(np.abs((pool.coefs - pool.coefs[0]) @ self.rows.X.T), 0.5)
        gaps[0] = np.inf
        return pool[gaps > radius / 2 * pool.objectives[0]]

    def distinct(self, pool: Candidates) -> Candidates:
        """The best of the fits that are not the same optimum as a better one."""
        return pool[self._isolation(pool) > self.radius][:_POOL]

    def scaled(self, count: int) -> int:
        """The count, cut by the square root of a step's cost once arithmetic dominates that."""
        cost = self.n * (self.p**2 + _WEIGHT_COST) / _CHEAP_STEP
        return max(ceil(count / sqrt(max(cost, 1))), 2)

    def _subset_starts(self, *, enumerated: bool = False) -> Floats:
        """The best exact fits to random subsets of p rows, or to all of them."""
        count = self.scaled(self.effort.starts)
        if enumerated:
            coefs = starts.all_elemental_starts(self.rows)
        else:
            coefs = starts.elemental_starts(self.rows, count * self.effort.draws, self.rng)
        return coefs if len(coefs) <= count else self._refine(coefs, 0).coefs[:count]

    def _finalists(self, coefs: Floats) -> Floats:
        """After the screening steps: the best fits, and those furthest from any better one.

        The best are often all in one wide basin, while a deeper one is still being approached.
        """
        count = max(self.scaled(self.effort.finalists), _FEWEST_FINALISTS)
        pool = self._refine(coefs, SCREENING_STEPS)
        pool = pool[: max(count, int(_ELIGIBLE_SHARE * len(pool)))]
        if len(pool) <= count:
            return pool.coefs
        isolation = self._isolation(pool)
        isolation[: int(_BEST_SHARE * count)] = np.inf
        return pool.coefs[np.argsort(-isolation, kind="stable")[:count]]

    def _neighbours(self, pool: Candidates, *, in_doubt: bool) -> Floats:
        """Starts near the best optima, mostly the very best. In doubt, the pick of many more."""
        count = self.scaled(
            (_SCREENED_NEIGHBOURS if in_doubt else _NEIGHBOURS) * self.effort.finalists
        )
        parents = pool.coefs[(min(len(pool), _PARENTS) * self.rng.random(count) ** 2).astype(int)]
        near = starts.neighbour_starts(self.batch, parents, self.rng)
        return self._finalists(near) if in_doubt else near

    def _refine(self, coefs: Floats, steps: int) -> Candidates:
        parts = []
        batches = ceil(len(coefs) / max(_SMALLEST_BATCH, _BATCH_ENTRIES // self.n))
        for part in blocks(len(coefs), ceil(len(coefs) / batches)):
            parts.append(self.criterion.refine(coefs[part], steps))
            self.progress.advance(len(coefs[part]))
        return Candidates.ranked(*map(np.concatenate, zip(*parts, strict=True)))

    def _isolation(self, pool: Candidates) -> Floats:
        """Each fit's distance from the nearest better one, in units of its objective."""
        moves = pool.coefs - pool.coefs[0]
        squares = -2 * moves @ self._metric @ moves.T
        lengths = squares.diagonal() / -2
        squares += lengths
        nearest = squares.min(axis=1, where=np.tri(len(pool), k=-1, dtype=bool), initial=np.inf)
        return np.sqrt(np.abs(nearest + lengths)) / (pool.objectives + NO_OBJECTIVE)

    @cached_property
    def _crowding(self) -> int:
        """By what factor the distinct rows are too few, by Kish's effective sample size."""
        # Only equal rows have the same sum under these irrational multipliers.
        sums = self.rows.residuals(np.log(np.arange(self.p) + np.pi))
        shares = np.bincount(np.unique(sums, return_inverse=True)[1], self.rows.weights)
        effective = self.rows.count**2 / float(shares @ shares)
        return min(max(round(_ROWS_PER_COLUMN * self.p / effective), 1), _MOST_CROWDING)

    @cached_property
    def _metric(self) -> Floats:
        """The mean of ``x x'``."""
        excess = np.maximum(row_lengths(self.rows.X) / (_LONGEST_ROW * sqrt(self.p)), 1.0)
        return self.rows.gram(excess**-2) / self.rows.count
