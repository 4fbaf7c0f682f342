"""The growing samples of rows on which a search screens its candidates."""

from collections.abc import Iterator

import numpy as np

from pyrobcens.core.arrays import Ints, take_rows
from pyrobcens.core.rows import ArrayRows
from pyrobcens.search.levels import Level, level_directions, levels_along, spanning_rows

_GROWTH = 6
# Only the first two samples can be larger than this.
_LARGEST = 20_000
# The first sample has at least this many rows of each level, or all of them; later ones more.
_ROWS_PER_LEVEL = 8


class Samples:
    """Random samples of a problem's rows, in each of which every factor level has its share.

    Rows are drawn in proportion to their case weights, and then count once each. `directions`
    move one level each, and `rare` are the levels that a plain sample would all but miss.
    """

    def __init__(self, problem: ArrayRows, rng: np.random.Generator) -> None:
        self._problem, self._rng = problem, rng
        n, p = problem.X.shape
        self._first = max(300, 20 * p)
        self._cumulative = None if problem.weights is None else np.cumsum(problem.weights)
        self.rare: list[Level] = []
        if 2 * self._first >= n:
            self.directions = level_directions(problem.X, rng)
            return
        X = take_rows(problem.X, spanning_rows(problem.X, np.unique(self._at_random(self._first))))
        self.directions = level_directions(X, rng)
        levels = levels_along(self.directions, X)
        rare = [level.direction for level in levels if len(level.rows) < _ROWS_PER_LEVEL]
        self.rare = levels_along(np.array(rare), problem.X)

    def growing(self, whole_up_to: int) -> Iterator[Ints | None]:
        """The rows of each sample in turn.

        The last is None, for all rows as they are, if there are at most `whole_up_to` or if a
        sample would hold half of them.
        """
        n, size = len(self._problem.y), self._first
        while 2 * size < n:
            yield self._draw(size)
            size *= _GROWTH
            if n > whole_up_to and size > max(min(_LARGEST, n / 8), _GROWTH * self._first):
                return
        yield None

    def _at_random(self, size: int) -> Ints:
        if self._cumulative is None:
            return self._rng.choice(len(self._problem.y), size, replace=False, shuffle=False)
        # One mark in each equal stretch of the total repeats a row only if its weight calls for it.
        marks = (np.arange(size) + self._rng.random(size)) * (self._cumulative[-1] / size)
        return np.searchsorted(self._cumulative[:-1], marks)

    def _draw(self, size: int) -> Ints:
        rows = self._at_random(size)
        if self.rare:
            quota = _ROWS_PER_LEVEL * size // self._first
            extra = [self._rng.permutation(level.rows)[:quota] for level in self.rare]
            rows = np.concatenate([rows, np.setdiff1d(np.concatenate(extra), rows)])
        return np.sort(rows)
