"""The search on one set of rows."""

from functools import cached_property
from math import ceil, comb, sqrt

import numpy as np

from pyrobcens.core.arrays import Floats, blocks
from pyrobcens.core.progress import Progress
from pyrobcens.core.scales import median
from pyrobcens.errors import ConvergenceError
from pyrobcens.search import starts
from pyrobcens.search.batch import Batch, row_lengths
from pyrobcens.search.candidates import AS_GOOD_AS_ZERO, Candidates, Criterion, Effort
from pyrobcens.search.levels import best_level_moves, level_starts, levels_along

# The residuals of a batch stay in the processor's cache.
_BATCH_ENTRIES = 2**15
# The distinct optima that are kept, and the best of them that new starts are drawn near.
_POOL, _PARENTS = 12, 6
# With fewer rows than this for each column, local optima abound even in clean data.
_SMOOTH_FROM = 40
# An optimum this close to the best shows that the starts disagree.
_RIVAL_MARGIN = 0.1
_MOST_ROUNDS = 40


class Stage:
    """A criterion on a sample or on all rows, with the means to start, refine and compare fits."""

    def __init__(
        self,
        criterion: Criterion,
        directions: Floats,
        effort: Effort,
        radius: float,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.criterion, self.effort, self.radius = criterion, effort, radius
        self.rng, self.progress = rng, progress
        self.problem, self.batch = criterion.problem, Batch(criterion.problem)
        self.levels = [
            found for found in levels_along(directions, self.problem.X) if len(found.rows)
        ]
        self.n, self.p = self.problem.X.shape

    def explore(self) -> Candidates:
        """The distinct optima that the half-samples and a round of subsets lead to."""
        effort = self.effort
        halves = starts.half_sample_starts(self.batch, self._scaled(8 * effort.starts))
        if comb(self.n, self.p) <= effort.enumerated * min(1, 100 / self.n, 100 / self.p**2):
            every = starts.all_elemental_starts(self.problem)
            subsets = self._shortlist(every, self._scaled(3 * effort.starts))
        else:
            subsets = self._random_starts()
        return self._settle(self._finalists(np.vstack([halves, subsets])))

    def inherit(self, pool: Candidates, *, split: bool) -> Candidates:
        """The distinct optima that those of a smaller sample lead to.

        With `split`, allow for outliers having been the majority in that sample.
        """
        coefs = self._diverse(pool, max(4, self._scaled(_POOL)))
        if split:
            coefs = np.vstack([coefs, starts.split_starts(self.batch, coefs[0])])
        if len(coefs) > 1:
            coefs = self._distinct(self._refine(coefs, 2).within(0.5)).coefs
        return self._settle(coefs)

    def rivals(self, pool: Candidates, margin: float) -> Candidates:
        """The best fit, and those within the share `margin` of it that are other fits altogether.

        A fit that agrees with the best on most rows differs in a few factor levels, which are
        searched separately.
        """
        pool = pool.within(margin)
        if len(pool) == 1:
            return pool
        gaps = median(np.abs((pool.coefs - pool.coefs[0]) @ self.problem.X.T))
        gaps[0] = np.inf
        return pool[gaps > self.radius / 2 * pool.objectives[0]]

    def improve(self, pool: Candidates) -> Candidates:
        """Rounds of new starts, at random and near the best so far, until they stop helping."""
        roughness = _SMOOTH_FROM * max(self.p, 4) / self.n
        if roughness <= 1 and self.effort.is_smooth and len(self.rivals(pool, _RIVAL_MARGIN)) == 1:
            return pool
        patience = rounds_left = round(self.effort.patience * min(max(roughness, 1), 5))
        for _ in range(_MOST_ROUNDS):
            best = pool.objectives[0]
            if not rounds_left or best < 10 * AS_GOOD_AS_ZERO:
                break
            coefs = [pool.coefs[:4], self._neighbours(pool)]
            # On many rows a rugged criterion's optima are dips in one basin: neighbours suffice.
            if roughness > 1 or self.effort.is_smooth:
                coefs.append(self._finalists(self._random_starts()))
            pool = self._settle(np.vstack(coefs), pool)
            gained = pool.objectives[0] < best * (1 - self.effort.gain)
            rounds_left = patience if gained else rounds_left - 1
        return pool

    def _scaled(self, count: int) -> int:
        """A count that suits 200 rows and 5 columns, adjusted to what a step costs here."""
        cost = self.n * (self.p**2 + 150) / (200 * (5**2 + 150))
        return max(ceil(count * (min(1 / cost, 3) if cost < 1 else 1 / sqrt(cost))), 2)

    def _random_starts(self) -> Floats:
        count = self._scaled(self.effort.starts)
        drawn = starts.elemental_starts(self.problem, count * self.effort.draws, self.rng)
        return self._shortlist(drawn, count)

    def _shortlist(self, coefs: Floats, count: int) -> Floats:
        return coefs if len(coefs) <= count else self._refine(coefs, 0).coefs[:count]

    def _finalists(self, coefs: Floats) -> Floats:
        count = max(self._scaled(self.effort.finalists), 6)
        pool = self._refine(coefs, 2)
        return self._diverse(pool[: max(count, len(pool) * 3 // 5)], count)

    def _diverse(self, pool: Candidates, count: int) -> Floats:
        """The best fits, and those that are furthest from any better one.

        The best are often all in one wide basin, while a deeper one is still being approached.
        """
        if len(pool) <= count:
            return pool.coefs
        isolation = self._isolation(pool)
        isolation[: count * 2 // 5] = np.inf
        return pool.coefs[np.argsort(-isolation, kind="stable")[:count]]

    def _neighbours(self, pool: Candidates) -> Floats:
        count = self._scaled(2 * self.effort.finalists)
        parents = pool.coefs[(min(len(pool), _PARENTS) * self.rng.random(count) ** 2).astype(int)]
        split = count // 4 if self.levels else 0
        near = starts.neighbour_starts(self.batch, parents[split:], self.rng)
        if not split:
            return near
        return np.vstack([near, level_starts(self.problem, self.levels, parents[:split], self.rng)])

    def _settle(self, coefs: Floats, known: Candidates | None = None) -> Candidates:
        """Refine in full, give the best fit its best levels, and keep the distinct optima."""
        pool = self._refine(coefs, self.effort.steps)
        if known is not None:
            pool += known
            if pool.objectives[0] > known.objectives[0] * (1 - 1e-5):
                return self._distinct(pool)
        if not len(pool):
            raise ConvergenceError("Every start overflowed. Look for enormous values in the data.")
        for _ in range(3 if self.levels else 0):
            coef, best = pool.coefs[0], pool.objectives[0]
            moved = best_level_moves(self.problem, self.levels, coef, best, self.criterion.cost)
            if moved is None:
                break
            pool += self._refine(moved[None], self.effort.steps)
            if not pool.objectives[0] < best:
                break
        return self._distinct(pool)

    def _refine(self, coefs: Floats, steps: int) -> Candidates:
        parts = []
        batches = ceil(len(coefs) / max(32, _BATCH_ENTRIES // self.n))
        for part in blocks(len(coefs), ceil(len(coefs) / batches)):
            parts.append(self.criterion.refine(coefs[part], steps))
            self.progress.advance(len(coefs[part]))
        return Candidates.ranked(*map(np.concatenate, zip(*parts, strict=True)))

    def _distinct(self, pool: Candidates) -> Candidates:
        return pool[self._isolation(pool) > self.radius][:_POOL]

    def _isolation(self, pool: Candidates) -> Floats:
        """Each fit's distance from the nearest better one, in units of its objective."""
        moves = pool.coefs - pool.coefs[0]
        squares = -2 * moves @ self._metric @ moves.T
        lengths = squares.diagonal() / -2
        squares += lengths
        nearest = squares.min(axis=1, where=np.tri(len(pool), k=-1, dtype=bool), initial=np.inf)
        return np.sqrt(np.abs(nearest + lengths)) / (pool.objectives + 1e-12)

    @cached_property
    def _metric(self) -> Floats:
        """The mean of ``x x'``, with far rows drawn in so that they do not decide it."""
        X = self.problem.X[:: self.n // (20 * self.p + 300) + 1]
        X = X / np.maximum(row_lengths(X) / (3 * sqrt(self.p)), 1.0)[:, None]
        return X.T @ X / len(X)
