"""The sample of rows from which a robust Tobit fit starts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.least_squares import free_directions
from pyrobcens.core.rows import ArrayRows, RowFunction, Rows
from pyrobcens.models.robust_tobit.equations import STATUS, is_uncensored
from pyrobcens.search.batch import row_lengths

# So many uncensored rows, or so many for each column, put a start well within a scale of its root.
_ROWS, _ROWS_PER_COLUMN = 1000, 50
# The start places each level once and for all, so it sees more of a rare one than a search does.
_ROWS_PER_LEVEL = 30
# Under heavy censoring most censored rows lie far beyond their limits and say little.
_CENSORED_PER_UNCENSORED = 3
# A row whose cosine with a direction is below this has no extent along it but rounding error.
_NEGLIGIBLE = 1e-8


@dataclass(frozen=True)
class StartSample:
    """Uncensored rows of full rank, and censored ones, each weighted to stand for its kind."""

    uncensored: ArrayRows
    censored: ArrayRows

    @classmethod
    def draw(cls, rows: Rows, eligible: RowFunction, seed: int) -> StartSample:
        """A sample of the `eligible` rows, and of any others that a coefficient depends on."""
        size, rng = max(_ROWS, _ROWS_PER_COLUMN * rows.shape[1]), np.random.default_rng(seed)

        def among(chosen: RowFunction) -> Rows:
            return rows.assign(weights=lambda block: block.weighted(chosen(block) * 1.0))

        def bearing_on(directions: Floats) -> Rows:
            return among(lambda b: is_uncensored(b) & has_extent(b, directions))

        uncensored = among(lambda b: is_uncensored(b) & eligible(b))
        drawn = uncensored.sample(size, rng, _ROWS_PER_LEVEL)
        for _ in range(rows.shape[1]):
            if not (free := free_directions(drawn)).size:
                break
            drawn = _stacked(drawn, bearing_on(free).sample(size, rng))
        censored = among(lambda b: ~is_uncensored(b) & eligible(b))
        size = _censored_size(size, drawn, censored)
        return cls(drawn, censored.sample(size, rng, _ROWS_PER_LEVEL))

    def beside(self, uncensored: ArrayRows) -> StartSample:
        """A sample of these uncensored rows, with its share of the censored ones."""
        if len(uncensored.y) == len(self.uncensored.y):
            return self
        size = _censored_size(len(uncensored.y), uncensored, self.censored)
        return StartSample(uncensored, self.censored.sample(size, np.random.default_rng(0)))

    @cached_property
    def rows(self) -> ArrayRows:
        """Both kinds together, the uncensored first."""
        return _stacked(self.uncensored, self.censored)


def has_extent(block: ArrayRows, directions: Floats) -> Bools:
    """The rows whose fitted values change along any of the columns of `directions`."""
    return np.asarray(np.abs(block.X @ directions).max(axis=1) > _NEGLIGIBLE * row_lengths(block.X))


def _censored_size(size: int, uncensored: Rows, censored: Rows) -> int:
    return ceil(size * min(censored.count / uncensored.count, _CENSORED_PER_UNCENSORED))


def _stacked(first: ArrayRows, second: ArrayRows) -> ArrayRows:
    parts = first, second
    return replace(
        first,
        predictors=np.hstack([part.X.T for part in parts]).T,
        y=np.concatenate([part.y for part in parts]),
        weights=np.concatenate([part.weighted(np.ones(len(part.y))) for part in parts]),
        factors=tuple(map(np.append, first.factors, second.factors)),
        columns={STATUS: np.append(first[STATUS], second[STATUS])},
    )
