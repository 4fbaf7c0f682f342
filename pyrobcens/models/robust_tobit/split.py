"""A censored regression split into its observed and its censored rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.rows import ArrayRows
from pyrobcens.search.batch import subproblem
from pyrobcens.search.levels import levels_along
from pyrobcens.search.samples import Samples

# A search sees at most this many censored rows, or so many for each observed one.
_CENSORED_ROWS, _CENSORED_PER_OBSERVED = 1500, 3
_OBSERVED_PER_LEVEL = 30


@dataclass(frozen=True)
class Split:
    """Right-censored rows have x and y negated, so that every censored row is left-censored."""

    observed: ArrayRows
    censored: ArrayRows

    @classmethod
    def of(cls, problem: ArrayRows, side: Floats, rows: Ints | None = None) -> Split:
        """`side` is -1 for a left-censored row, 0 for an observed one and 1 for the others."""
        rows = np.arange(len(side)) if rows is None else rows
        is_censored = side[rows] != 0
        censored = subproblem(problem, rows[is_censored])
        sign = -side[rows[is_censored]]
        if (sign < 0).any():
            np.multiply(censored.X, sign[:, None], out=censored.X)
            np.multiply(censored.y, sign, out=censored.y)
        return cls(subproblem(problem, rows[~is_censored]), censored)

    def cut(self, observed: int, censored: int) -> tuple[Split, Split]:
        """Views of the first so many rows of each kind, and of the rest."""
        return (
            Split(_view(self.observed, slice(observed)), _view(self.censored, slice(censored))),
            Split(
                _view(self.observed, slice(observed, None)),
                _view(self.censored, slice(censored, None)),
            ),
        )

    def beside(self, observed: ArrayRows) -> Split:
        """Observed rows, with censored rows drawn and weighted to keep their proportion."""
        size, n = len(self.censored.y), len(self.observed.y)
        most = max(_CENSORED_ROWS, _CENSORED_PER_OBSERVED * len(observed.y))
        drawn = min(-(-size * len(observed.y) // n), most)
        if drawn == size and observed is self.observed:
            return self
        censored = subproblem(self.censored, np.random.default_rng(0).choice(size, drawn, False))
        if not drawn:
            return Split(observed, censored)
        wanted = count(self.censored) * count(observed) / count(self.observed)
        return Split(observed, _heavier(censored, wanted / count(censored)))

    def thinned(self, size: int, rng: np.random.Generator) -> Split:
        """About `size` observed rows and their share of the others, or all if that is most.

        Rare factor levels get more than their share. A row's chance depends on x alone, so the
        estimating equations still have mean zero.
        """
        n = len(self.observed.y)
        if n < 2 * size:
            return self
        chances = np.full(n, size / n), np.full(len(self.censored.y), size / n)
        for level in self._rare_levels:
            for chance, rows in zip(chances, level, strict=True):
                chance[rows] = np.maximum(chance[rows], _OBSERVED_PER_LEVEL / len(level[0]))
        observed, censored = (np.flatnonzero(rng.random(len(c)) < c) for c in chances)
        return Split(subproblem(self.observed, observed), subproblem(self.censored, censored))

    @cached_property
    def _rare_levels(self) -> list[tuple[Ints, Ints]]:
        """The observed and the censored rows of each level that has few observed ones."""
        rare = Samples(self.observed, np.random.default_rng(0)).rare
        twins = levels_along(np.array([level.direction for level in rare]), self.censored.X)
        return [(level.rows, twin.rows) for level, twin in zip(rare, twins, strict=True)]


def count(problem: ArrayRows) -> float:
    """The number of observations: rows, or the sum of their case weights."""
    return len(problem.y) if problem.weights is None else float(problem.weights.sum())


def total(values: Floats | Bools, problem: ArrayRows) -> Floats:
    """The sum over a problem's observations, along the last axis."""
    return values.sum(axis=-1) if problem.weights is None else values @ problem.weights


def _view(problem: ArrayRows, rows: slice) -> ArrayRows:
    weights = None if problem.weights is None else problem.weights[rows]
    return replace(problem, X=problem.X[rows], y=problem.y[rows], weights=weights)


def _heavier(problem: ArrayRows, factor: float) -> ArrayRows:
    weights = np.ones(len(problem.y)) if problem.weights is None else problem.weights
    return replace(problem, weights=factor * weights)
