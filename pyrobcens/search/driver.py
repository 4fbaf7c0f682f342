"""One start-and-refine search for every criterion that has many local optima.

1. Start from random subsets and half-samples, take two refining steps from each, and refine the
   best in full. With many rows, do this on a sample.
2. Refine the distinct optima on growing samples.
3. Search near the best optima. If the starts disagreed, restart until independent runs agree.
4. Polish the best on all rows.

Steps 1, 2 and 4 are those of FAST-LTS (Rousseeuw and Van Driessen 2006) and fast-S
(Salibian-Barrera and Yohai 2006). For a regression, a `Criterion` supplies the objective and its
refining step. The minimum covariance determinant, whose fits are ellipsoids, has its own `Stage`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import sqrt
from typing import ClassVar, Generic, TypeVar

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.progress import Progress
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.subsampling import ROWS_PER_LEVEL
from pyrobcens.errors import SearchWarning, warn
from pyrobcens.search import levels
from pyrobcens.search.candidates import NO_OBJECTIVE, Candidates, Criterion, Effort, is_gain
from pyrobcens.search.far_rows import far_axes
from pyrobcens.search.regression import RegressionStage
from pyrobcens.search.stage import Stage
from pyrobcens.search.starts import tied_start

__all__ = ["Criterion", "Effort", "Optimum", "Search", "best_fit", "search"]

R = TypeVar("R", bound=Rows)
S = TypeVar("S", bound=Stage)

# The first sample is FAST-LTS's 300 rows, or so many for each column.
_FIRST_ROWS, _FIRST_ROWS_PER_COLUMN = 300, 20
# Samples grow by this factor. After the second, they stop at so many rows or this share of all.
_GROWTH, _LARGEST_SAMPLE, _LARGEST_SHARE = 6, 20_000, 1 / 8
# On all rows, polishing does not overturn a larger gap between two objectives.
_POLISH_MARGIN = 0.02
# That gap on a sample of m rows, times the root of m. It is wide because near breakdown a small
# change in the share of outliers moves the objective a lot.
_SAMPLE_MARGIN = 12.0
# On a sample, optima closer than this many objectives are one: they differ by its noise.
_SAMPLE_RADIUS = 0.7
# Another optimum within this share of the best calls for a search nearby.
_CLOSE_RIVAL = 0.1
# The first run is trusted when so many finalists reach its objective. On a sample fewer suffice,
# since more rows smooth the criterion.
_CONFIRMATIONS, _SAMPLE_CONFIRMATIONS = 3, 2
# Restarts stop at the first number of hits, or at the second if any run missed by so many
# tolerances: a wide basin is then no sign that there is no deeper one.
_HITS, _DISPUTED_HITS, _DISPUTE = 4, 8, 3
# A last sample's share of ties is within four standard errors of one half if it is above this.
_NEARLY_HALF = 0.45
# So many runs miss an optimum that one run in six finds only once in 200 searches.
_MAX_RUNS = 30


@dataclass(frozen=True)
class Optimum:
    """The best fit found, with a note for the summary if independent searches disagreed."""

    coef: Floats
    objective: float
    notes: tuple[str, ...] = ()


def best_fit(criterion_of: Callable[[R], Criterion], rows: R, seed: int, effort: Effort) -> Optimum:
    """Search in coordinates that far rows cannot spoil, and warn if the optimum is in doubt."""
    T = far_axes(rows)
    best = search(criterion_of(rows if T is None else rows.transformed(T)), seed, effort)
    for note in best.notes:
        warn(note, SearchWarning)
    return best if T is None else replace(best, coef=T @ best.coef)


def search(criterion: Criterion, seed: int, effort: Effort) -> Optimum:
    """The best local optimum that the search finds, polished on all rows."""
    # Wild starts overflow, and are then dropped for their objective.
    with np.errstate(all="ignore"), Progress("Searching", unit="fit") as progress:
        return _RegressionSearch(criterion, effort, np.random.default_rng(seed), progress).optimum()


class Search(ABC, Generic[S]):
    """The schedule of a search on growing samples, the last of which may be all the rows."""

    #: What to do if independent runs disagree.
    advice: ClassVar[str]

    def __init__(
        self, rows: Rows, effort: Effort, rng: np.random.Generator, progress: Progress
    ) -> None:
        self.rows, self.effort, self.rng, self.progress = rows, effort, rng, progress
        self.sizes = _sample_sizes(*rows.shape, effort.whole_up_to)
        self.stages = list(map(self._stage, self.sizes))
        self.last, self.is_whole = self.stages[-1], self.sizes[-1] == rows.shape[0]

    @abstractmethod
    def _stage_on(self, sample: ArrayRows, size: int) -> S:
        """The search on a sample of about `size` rows. The first call is for the first sample."""

    @abstractmethod
    def _polish(self, coef: Floats, objective: float) -> tuple[Floats, float]:
        """The local optimum on all rows near `coef`, whose objective is roughly the one given."""

    def optimum(self) -> Optimum:
        first, notes = self.stages[0], tuple[str, ...]()
        finalists = first.explore()
        found = self._inherited(first.settle(finalists))
        pool = self.last.improve(found) if self._may_improve(found) else found
        if self.effort.patience and self._is_in_doubt(finalists, found, pool):
            pool, notes = self._restarted(pool)
        del first, self.stages[:-1]  # the polish needs the memory
        if self.is_whole:
            pool = self._polished(pool.within(_POLISH_MARGIN))
        else:
            pool = self._polished_from_sample(pool)
        best = float(pool.objectives[0])
        return Optimum(pool.coefs[0], best, notes if best else ())

    def _may_improve(self, pool: Candidates) -> bool:
        """Whether a better optimum may lie nearby. On a sample, it would only be noise."""
        if not (self.is_whole and self.effort.is_smooth):
            return self.is_whole
        return len(pool.within(_CLOSE_RIVAL)) > 1

    def _is_in_doubt(self, finalists: Candidates, found: Candidates, improved: Candidates) -> bool:
        """Whether few finalists reached the best objective, or a search nearby far outdid them."""
        best, tolerance = improved.objectives[0], self.effort.tolerance
        needed = _CONFIRMATIONS if len(self.stages) == 1 else _SAMPLE_CONFIRMATIONS
        is_outdone = found.objectives[0] > best * (1 + tolerance)
        is_lone = len(finalists.within(tolerance)) < needed
        return bool(best > NO_OBJECTIVE and (is_lone or is_outdone))

    def _stage(self, size: int) -> S:
        sample = self.rows.sample(size, self.rng, ROWS_PER_LEVEL * size // self.sizes[0])
        return self._stage_on(sample, size)

    def _inherited(self, pool: Candidates) -> Candidates:
        for stage in self.stages[1:]:
            pool = stage.inherit(pool, split=stage is self.stages[1])
        return pool

    def _restarted(self, pool: Candidates) -> tuple[Candidates, tuple[str, ...]]:
        """Repeat the search until enough runs end at the best objective, or say that few do."""
        ends, tolerance = [pool.objectives[0]], self.effort.tolerance
        for _ in range(_MAX_RUNS - 1):
            first = self._stage(self.sizes[0]) if len(self.stages) > 1 else self.last
            run = first.settle(first.explore(is_restart=True))
            run = self._inherited(first.improve(run, in_doubt=True))
            if first is not self.last and (self.is_whole or self.last.n <= self.effort.whole_up_to):
                run = self.last.improve(run, in_doubt=True)
            ends.append(run.objectives[0])
            pool = self.last.distinct(pool + run)
            excess = (np.array(ends) - min(ends) - NO_OBJECTIVE) / min(ends)
            hits, is_disputed = np.sum(excess <= tolerance), excess.max() > _DISPUTE * tolerance
            if hits >= (_DISPUTED_HITS if is_disputed else _HITS) or min(ends) < NO_OBJECTIVE:
                return pool, ()
        note = (
            f"The search may have missed the best fit: only {hits} of {_MAX_RUNS} independent runs "
            f"came within {tolerance:.0%} of the least scale found. {self.advice}"
        )
        return pool, (note,)

    def _polished(self, pool: Candidates) -> Candidates:
        pool = pool[: self.effort.polished]
        polished = map(self._polish, pool.coefs, pool.objectives)
        return Candidates.ranked(*map(np.array, zip(*polished, strict=True)))

    def _polished_from_sample(self, pool: Candidates) -> Candidates:
        """Polish the optima that the last sample cannot tell apart."""
        last, margin = self.last, _SAMPLE_MARGIN / sqrt(self.last.n)
        pool = last.rivals(pool, margin)
        if len(pool) > 1:
            pool = last.rivals(last.inherit(pool), margin)
        return self._polished(pool)


class _RegressionSearch(Search[RegressionStage]):
    """The search for a regression, which also attends to factor levels and tied responses."""

    advice = (
        "Use fewer terms, or try other seeds and keep the fit with the least scale (that of "
        "`initial`, if it has one)."
    )

    def __init__(
        self, criterion: Criterion, effort: Effort, rng: np.random.Generator, progress: Progress
    ) -> None:
        self.criterion = criterion
        self.directions: Floats | None = None
        super().__init__(criterion.rows, effort, rng, progress)

    def _stage_on(self, sample: ArrayRows, size: int) -> RegressionStage:
        if self.directions is None:
            self.unseen = levels.unseen_directions(self.rows, sample, self.rng)
            self.directions = np.vstack([levels.level_directions(sample), self.unseen])
        is_between = self.sizes[0] < size < self.rows.shape[0]
        radius = _SAMPLE_RADIUS if is_between else self.effort.radius
        return RegressionStage(
            self.criterion, sample, self.directions, self.effort, radius, self.rng, self.progress
        )

    def _polish(self, coef: Floats, objective: float) -> tuple[Floats, float]:
        return self.criterion.polish(coef, objective)

    def _polished_from_sample(self, pool: Candidates) -> Candidates:
        pool = super()._polished_from_sample(pool)
        # Ties that are just too few for an exact fit in the sample may be enough in all rows.
        if pool.objectives[0] and len(tied := tied_start(self.last.rows, _NEARLY_HALF)):
            pool += self._polished(Candidates(tied, pool.objectives[:1]))
        return self._with_best_levels(pool)

    def _with_best_levels(self, pool: Candidates) -> Candidates:
        """Place the levels that the last sample leaves in doubt, from many more of their rows."""
        last, cost = self.last, self.criterion.cost
        coef, objective = pool.coefs[0], pool.objectives[0]
        if not objective:
            return pool
        contested = levels.contested_directions(last.rows, last.levels, coef, objective, cost)
        if not len(doubtful := np.array([*contested, *self.unseen])):
            return pool
        sample = levels.rows_moved(self.rows, doubtful, _LARGEST_SAMPLE, self.rng)
        found = levels.levels_along(doubtful, sample)
        while (moved := levels.best_level_moves(sample, found, coef, objective, cost)) is not None:
            pool += self._polished(Candidates(moved[None], pool.objectives[:1]))
            if not (pool.objectives[0] and is_gain(pool.objectives[0], objective)):
                break
            coef, objective = pool.coefs[0], pool.objectives[0]
        return pool


def _sample_sizes(n: int, p: int, whole_up_to: int) -> list[int]:
    """The sizes of the growing samples. One that would hold half of the rows holds them all."""
    sizes = [max(_FIRST_ROWS, _FIRST_ROWS_PER_COLUMN * p)]
    largest = max(min(_LARGEST_SAMPLE, _LARGEST_SHARE * n), _GROWTH * sizes[0])
    while 2 * sizes[-1] < n:
        if n > whole_up_to and _GROWTH * sizes[-1] > largest:
            return sizes
        sizes.append(_GROWTH * sizes[-1])
    return [*sizes[:-1], n]
