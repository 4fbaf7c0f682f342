"""The growing samples of rows on which a search screens its candidates."""

from collections.abc import Iterator

import numpy as np

from pyrobcens.maths.arrays import Floats, Ints, take_rows
from pyrobcens.maths.conditioning import Problem
from pyrobcens.solvers.levels import level_directions, levels_along, spanning_rows

_GROWTH = 6
# No sample is larger than this, unless the first has to be. Beyond it only the polish sees all.
_LARGEST = 20_000
# The first sample has at least this many rows of each level, or all of them; later ones more.
_ROWS_PER_LEVEL = 8


class Samples:
    """Random samples of a problem's rows, in each of which every factor level has its share.

    `directions` move one level each, and `rare` are the levels that a plain sample would miss.
    """

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self._problem, self._rng = problem, rng
        n, p = problem.X.shape
        self.sizes = _sizes(n, p)
        if self.sizes[0] == n:
            self.directions: Floats = level_directions(problem.X, rng)
            self.rare = []
            return
        rows = spanning_rows(problem.X, rng.choice(n, self.sizes[0], replace=False))
        X = take_rows(problem.X, rows)
        self.directions = level_directions(X, rng)
        counts = np.array([len(level.rows) for level in levels_along(self.directions, X)])
        self.rare = levels_along(self.directions[counts < _ROWS_PER_LEVEL], problem.X)

    def __iter__(self) -> Iterator[Ints]:
        n = len(self._problem.y)
        for size in self.sizes:
            yield np.arange(n) if size == n else self._draw(size)

    def _draw(self, size: int) -> Ints:
        rng, quota = self._rng, _ROWS_PER_LEVEL * size // self.sizes[0]
        rows = rng.choice(len(self._problem.y), size, replace=False, shuffle=False)
        extra = [rng.permutation(level.rows)[:quota] for level in self.rare]
        return np.unique(np.concatenate([rows, *extra])) if extra else np.sort(rows)


def _sizes(n: int, p: int) -> list[int]:
    """Sample sizes that grow by `_GROWTH`. A sample of most of the rows takes them all."""
    sizes = [max(300, 20 * p)]
    while sizes[-1] * 2 < n and (
        len(sizes) < 2 or sizes[-1] * _GROWTH <= min(_LARGEST, n / 8) or n <= 5000
    ):
        sizes.append(sizes[-1] * _GROWTH)
    return [*sizes[:-1], n] if sizes[-1] * 2 >= n else sizes
