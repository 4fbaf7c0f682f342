"""A response as a laboratory reports it: numbers among cells such as ``<0.5`` and ``>100``."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.messages import in_rows, quoted
from pyrobcens.data import text
from pyrobcens.data.columns import check_thousands, distinct_cells
from pyrobcens.errors import DataError

_CELL = re.compile(r"(?:(<=?|=<|≤|\uff1c)|(>=?|=>|≥|\uff1e))? ?(.*)")
_WITH_COMMA = re.compile(r"[-+]?\d*,\d+(?:e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# Words that say "below the limit" without giving it, in lower case and without punctuation.
_BELOW = frozenset(
    {"nd", "bdl", "bld", "bql", "blq", "bloq", "nondetect", "notdetected", "undetected"}
)
_LIMIT_WORD = re.compile(r"[^\W\d_][^\d]*")


@dataclass(frozen=True)
class LabCells:
    """Each row's number, and which rows are marked. A marked row without a number holds NaN."""

    values: Floats
    below: Bools
    above: Bools


def read_lab_cells(series: pd.Series, name: str) -> LabCells:
    codes, cells = distinct_cells(series)

    def rows_of(faulty: dict[int, str]) -> str:
        return in_rows(series.index, np.isin(codes, list(faulty)))

    check_thousands(name, cells)
    values, other = text.plain_numbers(cells)
    below, above = np.zeros((2, len(cells) + 1), bool)
    numbers = {}
    for k, cell in other.items():
        less, more, numbers[k] = _CELL.fullmatch(cell).groups()  # type: ignore[union-attr]
        below[k] = bool(less) or re.sub(r"[ ._-]", "", cell.lower()) in _BELOW
        above[k] = bool(more)

    commas = {k: number for k, number in numbers.items() if _WITH_COMMA.fullmatch(number)}
    if commas:
        # A comma is a decimal mark if some cell can be read no other way, and none has a point.
        evident = not all(_THOUSANDS.fullmatch(number) for number in commas.values())
        points = any("." in c and any(map(str.isdigit, c)) for c in cells if isinstance(c, str))
        if points or not evident:
            raise DataError(
                f"Column {name!r} is ambiguous in {rows_of(commas)}: "
                f"the comma in {quoted([other[k] for k in commas][:3])} may mark decimals or "
                "thousands. Write each number and limit with a decimal point and no separator, "
                "as in '<1200' or '<1.2'."
            )
    keys = list(numbers)
    values[keys], _ = text.plain_numbers([numbers[k].replace(",", ".") for k in keys])
    unread = {
        k: other[k]
        for k in keys
        if np.isnan(values[k])
        and not ((below[k] or above[k]) and (not numbers[k] or _LIMIT_WORD.fullmatch(numbers[k])))
    }
    if unread:
        raise DataError(
            f"Column {name!r} has cells that are neither numbers nor limits, such as "
            f"{quoted(list(unread.values())[:3])}, in {rows_of(unread)}. "
            "Write a censored cell with its limit, as in '<0.5' or '>100', without units or "
            "separators, and leave a missing one blank."
        )
    return LabCells(np.append(values, np.nan)[codes], below[codes], above[codes])
