"""The search on one set of rows."""

from __future__ import annotations

from functools import cached_property
from math import ceil, comb

import numpy as np

from pyrobcens.errors import ConvergenceError
from pyrobcens.maths.arrays import Bools, Floats, blocks
from pyrobcens.maths.progress import Progress
from pyrobcens.solvers import starts
from pyrobcens.solvers.batch import Batch, row_lengths, subproblem
from pyrobcens.solvers.candidates import Candidates, Criterion, Effort
from pyrobcens.solvers.levels import best_level_moves, level_starts, levels_along

# The residuals of a batch stay in the processor's cache.
_BATCH_ENTRIES = 2**15
_POOL = 12
_MOST_ROUNDS = 40
K = dict(boost=3, rough=40, maxpat=5, calm=40, top=0.6, elite=0.4, margin=0.1, parents=6)


class Stage:
    """A criterion on a sample or on all rows, with the means to start, refine and compare fits."""

    def __init__(
        self,
        criterion: Criterion,
        observed: Bools | None,
        directions: Floats,
        effort: Effort,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.criterion, self.effort, self.rng, self.progress = criterion, effort, rng, progress
        problem = criterion.problem
        self.problem = problem if observed is None else subproblem(problem, observed.nonzero()[0])
        self.batch = Batch(self.problem)
        self.levels = levels_along(directions, self.problem.X)
        self.n, self.p = self.problem.X.shape

    def explore(self) -> Candidates:
        """The distinct optima that the half-sample starts and a round of random ones lead to."""
        halves = starts.half_sample_starts(self.batch, self._scaled(8 * self.effort.starts))
        if self.n < 200 and comb(self.n, self.p) <= self.effort.enumerated:
            fresh = self._shortlist(
                starts.all_elemental_starts(self.problem), self._scaled(4 * self.effort.starts)
            )
        else:
            fresh = self._random_starts()
        return self._settle(self._finalists(np.vstack([halves, fresh])))

    def inherit(self, pool: Candidates, *, split: bool) -> Candidates:
        """The distinct optima that those of a smaller sample lead to.

        With `split`, allow for outliers having been the majority in that sample.
        """
        coefs = pool.coefs[: max(3, self._scaled(_POOL))]
        if split:
            coefs = np.vstack(
                [coefs, self._refine(starts.split_starts(self.batch, coefs[0]), 2).coefs]
            )
        return self._settle(coefs)

    def improve(self, pool: Candidates) -> Candidates:
        """Rounds of new starts, at random and near the best so far, until they stop helping."""
        roughness = min(max(K["rough"] * self.p / self.n, 1), K["maxpat"])
        patience = idle = round(self.effort.patience * roughness)
        for _ in range(_MOST_ROUNDS):
            if not idle or self.is_exact(pool):
                break
            best = pool.objectives[0]
            fresh = self._finalists(self._random_starts())
            pool = self._settle(np.vstack([pool.coefs[:4], self._neighbours(pool), fresh]), pool)
            idle = patience if pool.objectives[0] < best * (1 - 1e-4) else idle - 1
        return pool

    def is_exact(self, pool: Candidates) -> bool:
        return bool(pool.objectives[0] <= 2 * self.problem.rounding(pool.coefs[0]))

    def _scaled(self, count: int) -> int:
        """A count that suits 200 rows and 5 columns, adjusted to what a step costs here."""
        cost = self.n * (self.p**2 + 150) / (200 * 175)
        return max(ceil(count * min(1 / cost if cost < 1 else cost**-0.5, K["boost"])), 2)

    def _random_starts(self) -> Floats:
        count = self._scaled(self.effort.starts)
        drawn = starts.elemental_starts(self.problem, count * self.effort.draws, self.rng)
        return self._shortlist(drawn, count)

    def _shortlist(self, coefs: Floats, count: int) -> Floats:
        return coefs if len(coefs) <= count else self._refine(coefs, 0).coefs[:count]

    def _finalists(self, coefs: Floats) -> Floats:
        """After two steps: the best fits, and as many that are furthest from any better one.

        The best are often all in one wide basin, while a deeper one is still being approached.
        """
        count = max(self._scaled(self.effort.finalists), 6)
        pool = self._refine(coefs, 2)
        pool = pool[: max(count, int(len(pool) * K["top"]))]
        isolation = self._isolation(pool)
        isolation[: int(count * K["elite"])] = np.inf
        return pool.coefs[np.argsort(-isolation, kind="stable")[:count]]

    def _neighbours(self, pool: Candidates) -> Floats:
        count = self._scaled(2 * self.effort.finalists)
        parents = pool.coefs[
            (min(len(pool), K["parents"]) * self.rng.random(count) ** 2).astype(int)
        ]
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
        if not len(pool):
            raise ConvergenceError(
                "Every start overflowed. Look for values near 1e300 in the data."
            )
        for _ in range(3 if self.levels else 0):
            coef, objective = pool.coefs[0], pool.objectives[0]
            moved = best_level_moves(
                self.problem, self.levels, coef, objective, self.criterion.cost
            )
            if moved is None:
                break
            pool += self._refine(moved[None], self.effort.steps)
            if not pool.objectives[0] < objective:
                break
        return self._distinct(pool)[:_POOL]

    def _refine(self, coefs: Floats, steps: int) -> Candidates:
        parts = []
        pieces = ceil(len(coefs) / max(32, _BATCH_ENTRIES // self.n))
        for part in blocks(len(coefs), ceil(len(coefs) / pieces)):
            parts.append(self.criterion.refine(coefs[part], steps))
            self.progress.advance(len(coefs[part]))
        return Candidates.ranked(*map(np.concatenate, zip(*parts, strict=True)))

    def _distinct(self, pool: Candidates) -> Candidates:
        """Leave out each fit whose fitted values are close to those of a better one."""
        return pool[self._isolation(pool) > self.effort.radius]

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
        X = X / np.maximum(row_lengths(X) / (3 * self.p**0.5), 1.0)[:, None]
        return X.T @ X / len(X)
