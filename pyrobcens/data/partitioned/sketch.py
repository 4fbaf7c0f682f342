"""A few of a frame's rows, from which the levels, the limits and the conditioning are learnt.

A sketch is a uniform sample (the rows with the least random keys, so that two sketches merge), and
*witnesses* of what such a sample may miss: a few rows of each level and of each way of writing a
cell, and the rows that hold each number's extremes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import BLOCK_ROWS, Bools, Floats, Ints
from pyrobcens.core.subsampling import ROWS_PER_LEVEL
from pyrobcens.data.size import MAX_COLUMNS

# The uniform sample has at most so many rows, and about so many cells once its factors are coded.
_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 2_000_000
# The sample has its full size unless some partition has over so many times its share of the rows.
_UNEVEN = 3


class Sketch(NamedTuple):
    """`rows` with their random `keys`, of which those below `share` are the uniform sample."""

    rows: pd.DataFrame
    keys: Floats
    share: float

    @property
    def stands_for(self) -> Floats:
        """How many rows each one represents. A mere witness stands for itself."""
        return np.where(self.keys < self.share, 1 / self.share, 1.0)

    def with_witnesses(self, rows: pd.DataFrame) -> Sketch:
        return Sketch(joined(self.rows, rows), np.append(self.keys, np.ones(len(rows))), self.share)


@dataclass(frozen=True)
class Sketcher:
    """Makes and merges sketches. The lists hold labels of columns.

    Attributes
    ----------
    factors : list
        Those whose every value may be a level.
    responses : list
        Those of the response and its limits, whose extremes count within each of the `wordings`.
    wordings : list
        Those whose text may hold numbers and marks.
    """

    factors: list[object]
    responses: list[object]
    wordings: list[object]
    partitions: int

    def of(self, part: pd.DataFrame, number: int) -> Sketch:
        keys = np.random.default_rng(number).random(len(part))
        due = _UNEVEN * _SAMPLE_ROWS // self.partitions
        return self._thinned(Sketch(part, keys, 1.0), min(max(due, BLOCK_ROWS), _SAMPLE_ROWS))

    def merged(self, first: Sketch, second: Sketch) -> Sketch:
        rows, keys = joined(first.rows, second.rows), np.append(first.keys, second.keys)
        return self._thinned(Sketch(rows, keys, min(first.share, second.share)), _SAMPLE_ROWS)

    def response_witnesses(self, rows: pd.DataFrame) -> Bools:
        """Rows that show each way in which the response is written, and its extremes in each."""
        found, numbers = np.zeros(len(rows), bool), list(_numbers(rows[self.responses]))
        for codes in (_shapes(rows[label]) for label in self.wordings):
            found |= first_of_each(codes, ROWS_PER_LEVEL)
            for values in numbers:
                groups = pd.Series(values).dropna().groupby(codes[~np.isnan(values)])
                found[groups.idxmin()] = found[groups.idxmax()] = True
        found[_extremes(rows[self.responses])] = True
        return found

    def _thinned(self, sketch: Sketch, most: int) -> Sketch:
        rows, keys, share = sketch
        # Witnesses are sought among the rows without a blank, which the fit is sure to use.
        blank = [column.isna().to_numpy() for _, column in rows.items() if column.hasnans]
        order = np.argsort(np.sum(blank, axis=0), kind="stable") if blank else slice(None)
        ranked = rows.iloc[order]
        witnesses, width = self.response_witnesses(ranked), rows.shape[1]
        witnesses[_extremes(ranked)] = True
        for label in self.factors:
            codes = _levels(ranked[label])
            witnesses |= first_of_each(codes, ROWS_PER_LEVEL)
            width += codes.max()
        size = min(most, _SAMPLE_CELLS // width)
        share = min(share, np.partition(keys, size)[size]) if len(keys) > size else share
        kept = keys < share
        kept[order] |= witnesses
        return Sketch(rows[kept], keys[kept], share)


def joined(*frames: pd.DataFrame) -> pd.DataFrame:
    """One under another, with categories united as Dask's ``compute`` unites them."""
    from dask.dataframe.dispatch import concat

    return concat(list(frames), uniform=True)


def first_of_each(codes: Ints, count: int) -> Bools:
    """Marks the first `count` rows of each code."""
    return pd.Series(codes).groupby(codes).cumcount().to_numpy() < count


def _levels(column: pd.Series) -> Ints:
    """Text with more distinct cells than a model has columns can only be numbers or dates."""
    codes, distinct = pd.factorize(column)
    return codes if len(distinct) <= MAX_COLUMNS else _shapes(column)


def _shapes(column: pd.Series) -> Ints:
    """A code for each way of writing a cell, such as '<0.9' or '9,999 U', whatever the digits."""
    codes, distinct = pd.factorize(column)
    if len(distinct) <= ROWS_PER_LEVEL:
        return codes
    shapes = pd.Series(distinct).astype("string").str.replace(r"\B0|[1-8]", "9", regex=True)
    return np.append(pd.factorize(shapes)[0], -1)[codes]


def _numbers(rows: pd.DataFrame) -> Iterator[Floats]:
    for _, column in rows.items():
        if pd.api.types.is_any_real_numeric_dtype(column):
            yield column.to_numpy(float, na_value=np.nan)


def _extremes(rows: pd.DataFrame) -> list[int]:
    """The positions of each number's least and greatest value."""
    return [
        int((values == extreme.reduce(values)).argmax())
        for values in _numbers(rows)
        for extreme in (np.fmin, np.fmax)
    ]
