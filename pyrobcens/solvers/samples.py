"""The growing samples of rows on which a search screens its candidates."""

from collections.abc import Iterator

import numpy as np

from pyrobcens.maths.arrays import Bools, Ints, take_rows
from pyrobcens.maths.conditioning import Problem
from pyrobcens.solvers.levels import Level, level_directions, levels_along, spanning_rows

_GROWTH = 6
# So many rows are few enough to be the last sample themselves.
_FEW_ROWS = 5000
# Only the first two samples can be larger than this.
_LARGEST = 20_000
# The first sample has at least this many rows of each level, or all of them; later ones more.
_ROWS_PER_LEVEL = 8


class Samples:
    """Random samples of a problem's rows, in each of which every factor level has its share.

    Rows are drawn in proportion to their case weights, and then count once each. Only `observed`
    rows count towards a sample's size. `directions` move one level each.
    """

    def __init__(self, problem: Problem, observed: Bools | None, rng: np.random.Generator) -> None:
        self._problem, self._observed, self._rng = problem, observed, rng
        n, p = problem.X.shape
        self._sizes = _sizes(n, p, 1.0 if observed is None else float(observed.mean()))
        self._cumulative = None if problem.weights is None else np.cumsum(problem.weights)
        self._rare: list[Level] = []
        is_whole = self._sizes[0] == n
        rows = np.arange(n) if is_whole else np.unique(self._at_random(self._sizes[0]))
        if observed is not None:
            rows = rows[observed[rows]]
        X = take_rows(problem.X, rows if is_whole else spanning_rows(problem.X, rows, observed))
        self.directions = level_directions(X, rng)
        if not is_whole:
            levels = levels_along(self.directions, X)
            rare = [level.direction for level in levels if len(level.rows) < _ROWS_PER_LEVEL]
            self._rare = levels_along(np.array(rare), problem.X)

    def __iter__(self) -> Iterator[Ints | None]:
        """The rows of each sample in turn, or None for all rows as they are."""
        for size in self._sizes:
            yield None if size == len(self._problem.y) else self._draw(size)

    def _at_random(self, size: int) -> Ints:
        if self._cumulative is None:
            return self._rng.choice(len(self._problem.y), size, replace=False, shuffle=False)
        # Evenly spaced marks repeat a row only if its weight calls for it.
        marks = (np.arange(size) + self._rng.random(size)) * (self._cumulative[-1] / size)
        return np.searchsorted(self._cumulative[:-1], marks)

    def _draw(self, size: int) -> Ints:
        quota = _ROWS_PER_LEVEL * size // self._sizes[0]
        rows = self._at_random(size)
        if not self._rare:
            return np.sort(rows)
        extra = np.concatenate([self._some_of(level.rows, quota) for level in self._rare])
        return np.sort(np.concatenate([rows, np.setdiff1d(extra, rows)]))

    def _some_of(self, rows: Ints, quota: int) -> Ints:
        rows = self._rng.permutation(rows)
        if self._observed is None:
            return rows[:quota]
        return rows[np.cumsum(self._observed[rows]) <= quota]


def _sizes(n: int, p: int, observed_share: float) -> list[int]:
    """Sizes that grow by `_GROWTH`. A sample that would hold half of the rows takes them all."""
    sizes = [round(max(300, 20 * p) / observed_share)]
    while 2 * sizes[-1] < n:
        following = sizes[-1] * _GROWTH
        if len(sizes) >= 2 and n > _FEW_ROWS and following > min(_LARGEST, n / 8):
            return sizes
        sizes.append(following)
    return [*sizes[:-1], n]
