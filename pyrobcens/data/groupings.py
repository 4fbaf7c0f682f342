"""The units of a panel: groupings of the rows that may have any number of levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from pyrobcens.core.absorption import Dummies
from pyrobcens.core.arrays import Ints
from pyrobcens.data.columns import Column, read_column
from pyrobcens.data.formula.operators import as_text
from pyrobcens.data.formula.parsing import Term
from pyrobcens.data.table import Table


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's position among `levels`, all of which occur.

    The levels are the cells of the `columns`, and so a MultiIndex if there are several.
    """

    columns: tuple[str, ...]
    levels: pd.Index
    codes: Ints

    @classmethod
    def of(cls, term: Term, labels: Sequence[Column]) -> Grouping:
        """From the complete values of the term's columns."""
        columns = tuple(e.label for e in term)
        levels, each = zip(*map(_factorised, labels), strict=True)
        if len(labels) == 1:
            return cls(columns, levels[0].rename(columns[0]), each[0])
        cells: Any = pd.MultiIndex(levels, cast(Any, each))
        codes, distinct = cells.factorize(sort=True)
        return cls(columns, distinct.set_names(columns), codes)

    @property
    def name(self) -> str:
        return "^".join(self.columns)

    def take(self, rows: Ints) -> Grouping:
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.levels)) > 0
        return Grouping(self.columns, self.levels[used], (used.cumsum() - 1)[codes])

    def codes_in(self, table: Table) -> Ints:
        """The levels of other rows, with -1 for one that is missing or that the fit did not see."""
        columns = enumerate(read_labels(table, self.columns))
        factors = [_labels_of(column, self.levels.unique(k)) for k, column in columns]
        cells = factors[0] if len(factors) == 1 else pd.MultiIndex.from_arrays(factors)
        return self.levels.get_indexer(cells)


def read_labels(table: Table, names: Sequence[str]) -> list[Column]:
    return [read_column(table.column(name), name, factor=True) for name in names]


def dummies_of(groupings: tuple[Grouping, ...]) -> Dummies:
    return Dummies(tuple(g.codes for g in groupings), tuple(len(g.levels) for g in groupings))


def _factorised(column: Column) -> tuple[pd.Index, Ints]:
    """The levels in order, and the codes. Integers that lie close together need no hashing."""
    values = column.values
    if column.kind == "integer" and values.max() - (least := values.min()) < 2 * len(values):
        places = (values - least).astype(np.intp)
        used = np.bincount(places) > 0
        return pd.Index(np.flatnonzero(used) + int(least)), (used.cumsum() - 1)[places]
    factor = column.as_factor()
    return pd.Index(factor.levels, tupleize_cols=False), factor.values.astype(np.intp)


def _labels_of(column: Column, known: pd.Index) -> pd.Index:
    """Each row's label. As in a factor, text matches the `known` number that it spells."""
    factor = column.as_factor()
    levels = factor.levels
    if levels and isinstance(levels[0], str) != isinstance(known[0], str):
        spelt = {as_text(level): level for level in known}
        levels = tuple(spelt.get(as_text(level), level) for level in levels)
    return pd.Index([*levels, None], dtype=object, tupleize_cols=False)[factor.values]
