"""The search on one sample of the rows, which may be all of them."""

from abc import ABC, abstractmethod
from functools import cached_property
from math import ceil, sqrt

import numpy as np

from pyrobcens.core.arrays import Floats, blocks
from pyrobcens.core.progress import Progress
from pyrobcens.core.rows import ArrayRows
from pyrobcens.search.batch import without_equal_weights
from pyrobcens.search.candidates import (
    NO_OBJECTIVE,
    SCREENING_STEPS,
    Candidates,
    Effort,
    SampleCriterion,
)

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
#: A restart's half-samples are of this share of the rows, so that they too are new.
RESTART_SHARE = 0.8
# More steps on more rows do not close a wider gap between two objectives.
_HOPELESS = 0.5
# With fewer rows than this for each column, local optima abound even in clean data. Patience grows
# in proportion, up to the first factor. The second applies instead when the starts disagree.
_ROWS_PER_COLUMN, _MOST_CROWDING, _DOUBT = 40, 3, 2
# Further steps from the same optimum lower its objective by a smaller share than this.
_SAME_OBJECTIVE = 1e-5
_MAX_ROUNDS = 40


class Stage(ABC):
    """A criterion on a sample, with the means to start, refine and compare fits.

    A subclass says what a fit is: where the starts come from, and how far apart two fits are.
    Fits closer than `radius` are the same optimum.
    """

    def __init__(
        self,
        criterion: SampleCriterion,
        sample: ArrayRows,
        effort: Effort,
        radius: float,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.criterion = criterion
        self.effort, self.radius, self.rng, self.progress = effort, radius, rng, progress
        self.rows = without_equal_weights(sample)
        self.n, self.p = sample.shape

    def explore(self, *, is_restart: bool = False) -> Candidates:
        """Screen half-samples and elemental subsets, and refine the finalists in full."""
        coefs = self._first_starts(is_restart=is_restart)
        return self._refine(self._finalists(coefs), self.effort.steps)

    def inherit(self, pool: Candidates, *, split: bool = False) -> Candidates:
        """The distinct optima that those of a smaller sample lead to.

        With `split`, allow for outliers having been the majority in that sample.
        """
        coefs = pool.coefs[: max(_LEADERS, self.scaled(2 * _POOL))]
        if split:
            coefs = np.vstack([coefs, self._split_starts(coefs[0])])
        if len(coefs) > 1:
            coefs = self.distinct(self._refine(coefs, SCREENING_STEPS).within(_HOPELESS)).coefs
        return self.settle(self._refine(coefs, self.effort.steps))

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
            pool = self.settle(pool) if is_new else self.distinct(pool)
            idle = 0 if pool.objectives[0] < best * (1 - self.effort.gain) else idle + 1
        return pool

    def settle(self, pool: Candidates) -> Candidates:
        """The distinct optima, after any moves that the refining steps cannot make."""
        return self.distinct(pool)

    def rivals(self, pool: Candidates, margin: float) -> Candidates:
        """The best fit, and those within the share `margin` of it that are other optima."""
        return self.distinct(pool.within(margin))

    def distinct(self, pool: Candidates) -> Candidates:
        """The best of the fits that are not the same optimum as a better one."""
        return pool[self._isolation(pool) > self.radius][:_POOL]

    def scaled(self, count: int) -> int:
        """The count, cut by the square root of a step's cost once arithmetic dominates that."""
        cost = self.n * (self.p**2 + _WEIGHT_COST) / _CHEAP_STEP
        return max(ceil(count / sqrt(max(cost, 1))), 2)

    @abstractmethod
    def _first_starts(self, *, is_restart: bool) -> Floats:
        """The starts of a run: half-samples and random subsets."""

    @abstractmethod
    def _subset_starts(self) -> Floats:
        """Fits to random subsets that are just large enough to determine one."""

    @abstractmethod
    def _split_starts(self, coef: Floats) -> Floats:
        """Fits to parts of the rows that may lead to another optimum than `coef`."""

    @abstractmethod
    def _neighbour_starts(self, parents: Floats) -> Floats:
        """A random start near each of the `parents`."""

    @abstractmethod
    def _isolation(self, pool: Candidates) -> Floats:
        """Each fit's distance from the nearest better one, in the units of `radius`."""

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
        near = self._neighbour_starts(parents)
        return self._finalists(near) if in_doubt else near

    def _refine(self, coefs: Floats, steps: int) -> Candidates:
        parts = []
        batches = ceil(len(coefs) / max(_SMALLEST_BATCH, _BATCH_ENTRIES // self.n))
        for part in blocks(len(coefs), ceil(len(coefs) / batches)):
            parts.append(self.criterion.refine(coefs[part], steps))
            self.progress.advance(len(coefs[part]))
        return Candidates.ranked(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def _crowding(self) -> int:
        """By what factor the distinct rows are too few, by Kish's effective sample size."""
        # Only equal rows have the same sum under these irrational multipliers.
        sums = self.rows.residuals(np.log(np.arange(self.p) + np.pi))
        shares = np.bincount(np.unique(sums, return_inverse=True)[1], self.rows.weights)
        effective = self.rows.count**2 / float(shares @ shares)
        return min(max(round(_ROWS_PER_COLUMN * self.p / effective), 1), _MOST_CROWDING)


def nearest_earlier(squares: Floats) -> Floats:
    """Each point's distance from the nearest before it, given -2 times their inner products."""
    lengths = squares.diagonal() / -2
    squares += lengths
    nearest = squares.min(axis=1, where=np.tri(len(squares), k=-1, dtype=bool), initial=np.inf)
    return np.sqrt(np.abs(nearest + lengths))
