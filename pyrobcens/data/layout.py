"""Faults in the layout of a spreadsheet that pandas.read_csv lets through as valid numbers."""

from __future__ import annotations

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.messages import quoted
from pyrobcens.data.formula.evaluation import Variables
from pyrobcens.data.source import Source
from pyrobcens.data.table import Table
from pyrobcens.errors import DataError, DataWarning, warn

# A total dwarfs each of its terms. Doses that double from row to row do not.
_DWARFS = 2.5
_FEWEST_TERMS = 5
# A total of the unrounded values differs a little from the sum of those that were saved.
_ROUNDING = 1e-4


def check_layout(source: Source, variables: Variables, unusable: Bools | None) -> None:
    """`variables` still have every row, and `unusable` marks those that the fit drops."""
    if not source.table.is_whole:
        return
    columns = [c.values for c in variables.values() if c.kind in ("number", "integer")]
    for _, cells in source.responses:
        if cells is not None and cells.dtype.kind in "fiu":
            plain = isinstance(cells.dtype, np.dtype)
            columns.append(np.asarray(cells.values) if plain else _floats(cells))
    _check_shifted_columns(source.table)
    if unusable is None or not unusable.all():
        _check_totals(source.table, columns, unusable)


def _check_shifted_columns(table: Table) -> None:
    """If each row but the header ends in a separator, pandas takes the first column as the index.

    Every name then stands over its neighbour's values, and the last column is empty.
    """
    index = table.index
    if not table.labelled or len(index) < 2 or not table.names:
        return
    # Whole numbers other than a count from one are what filtering a frame leaves.
    if index.dtype.kind in "iu" and (index[0] != 1 or index[-1] != len(index)):
        return
    if index.names != [None] or pd.api.types.infer_dtype(index) not in (
        "integer",
        "floating",
        "string",
    ):
        return
    last = table.names[-1]
    if table.names.count(last) > 1 or last.startswith("Unnamed: ") or table.column(last).count():
        return
    warn(
        f"The last column, {last!r}, is empty and the rows have unnamed labels. If the file's rows "
        "end in a separator, every column has moved under the wrong name: read it with "
        "pandas.read_csv(index_col=False). If not, drop the empty column.",
        DataWarning,
    )


def _check_totals(table: Table, columns: list[Floats], unusable: Bools | None) -> None:
    """Refuse a last row that sums the rows above it, if it is about to be fitted as data."""
    row = len(table.index) - 1 - (0 if unusable is None else int(unusable[::-1].argmin()))
    if row < _FEWEST_TERMS or not any(_dwarfs(v, row) and _is_total(v, row) for v in columns):
        return
    numeric = {
        name: _floats(cells)
        for name in table.names
        if table.names.count(name) == 1
        and pd.api.types.is_any_real_numeric_dtype(cells := table.column(name))
    }
    sums = [name for name, values in numeric.items() if _is_total(values, row)]
    found = f"Row {table.index[row : row + 1].tolist()[0]!r} is the sum of the rows above it in"
    if len(sums) > 1:
        raise DataError(
            f"{found} {quoted(sums)}, so it is a row of totals. Remove it, for instance with "
            "pandas.read_csv(skipfooter=1)."
        )
    warn(f"{found} {quoted(sums) or 'one column'}. If it is a total, remove it.", DataWarning)


def _floats(cells: pd.Series) -> Floats:
    return cells.to_numpy(float, na_value=np.nan)


def _dwarfs(values: Floats, row: int) -> bool:
    bound = abs(float(values[row])) / _DWARFS
    # A few rows settle it for ordinary data, at no cost.
    if any(abs(value) >= bound for value in values[: min(row, 16)].tolist()):
        return False
    return not (np.abs(values[:row]) >= bound).any()


def _is_total(values: Floats, row: int) -> bool:
    terms = np.nan_to_num(values[:row], posinf=0, neginf=0)
    with np.errstate(all="ignore"):
        matches = abs(terms.sum() - values[row]) < _ROUNDING * abs(values[row])
    return bool(matches and np.count_nonzero(terms) >= _FEWEST_TERMS)
