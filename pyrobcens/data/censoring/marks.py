"""Rows that say for themselves whether they are censored, by a flag or a qualifier."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Ints
from pyrobcens.core.messages import in_rows, quoted
from pyrobcens.data.censoring.codes import Code, read_code
from pyrobcens.data.censoring.response import Status
from pyrobcens.data.columns import distinct_cells
from pyrobcens.data.text import MISSING, TRUTH, tidy
from pyrobcens.errors import DataError

_FLAGS = (
    TRUTH
    | dict.fromkeys(("1", "1.0", "yes", "y", "t"), 1.0)
    | dict.fromkeys(("0", "0.0", "no", "n", "f"), 0.0)
)
# By convention, a column of such a name is true where the response is *not* censored.
_EVENT_COLUMNS = frozenset(
    {"event", "status", "death", "dead", "died", "failed", "observed", "uncensored"}
    | {"detect", "detected", "detectflag"}
)


@dataclass(frozen=True)
class Marks:
    """The rows that one column marks as censored on one side."""

    side: Status
    rows: Bools
    column: str
    from_lab: bool = False  # whether they describe the measurement, before any transform
    blank: Bools | None = None  # rows whose flag is missing, and could be either
    words: dict[str, Bools] = field(default_factory=dict)  # the rows of each limit that is named


def marks_of(
    codes: Sequence[Code], cells: Sequence[str], positions: Ints, column: str
) -> list[Marks]:
    """The marks on each side that has any. Row i has ``codes[positions[i]]``, or none at -1."""

    def rows_with(wanted: set[Code]) -> Bools:
        return np.array([*(code in wanted for code in codes), False])[positions]

    spellings, found = dict(zip(codes, cells, strict=True)), []
    for side in (Status.LEFT, Status.RIGHT):
        if own := {code: cell for code, cell in spellings.items() if code.status == side}:
            words = {cell: rows_with({code}) for code, cell in own.items() if code.limit}
            found.append(Marks(side, rows_with(set(own)), column, from_lab=True, words=words))
    return [marks for marks in found if marks.rows.any()]


def read_flags(cells: pd.Series, side: Status, column: str) -> list[Marks]:
    """Read truth values, which mark `side`, or qualifiers, which name their own side."""
    if cells.dtype == bool:
        _check_sense(side, column)
        return [Marks(side, cells.to_numpy(), column)]
    positions, distinct = distinct_cells(cells)
    used = np.bincount(positions + 1, minlength=len(distinct) + 1)[1:] > 0  # categories may not be
    words = [tidy(cell) if occurs else "" for cell, occurs in zip(distinct, used, strict=True)]
    words = ["" if word in MISSING else word for word in words]
    if any(words) and all(word.lower() in _FLAGS for word in words if word):
        _check_sense(side, column)
        flags = np.array([*(_FLAGS.get(word.lower(), np.nan) for word in words), np.nan])[positions]
        # Where only the censored rows are filled in, a blank is the way to say "no".
        return [Marks(side, flags == 1, column, blank=np.isnan(flags) & (flags == 0).any())]
    codes = [read_code(w) if not w or w.strip("-.*") else None for w in words]
    if unknown := [k for k, code in enumerate(codes) if code is None]:
        rows = in_rows(cells.index, np.isin(positions, unknown))
        raise _unknown_codes([words[k] for k in unknown], rows, side, column)
    found = marks_of([code for code in codes if code], words, positions, column)
    unmarked = Marks(side, np.zeros(len(cells), bool), column, from_lab=True)
    return found if any(marks.side == side for marks in found) else [unmarked, *found]


def _check_sense(side: Status, column: str) -> None:
    if column.casefold().replace("_", "") in _EVENT_COLUMNS:
        option = f"{side.name.lower()}_censored"
        raise DataError(
            f"{option} marks the censored rows, but a column named {column!r} usually marks the "
            f"others. If it does, pass {option}=df[{column!r}] == 0; if it is true where a row is "
            f"censored, pass {option}=df[{column!r}] == 1."
        )


def _unknown_codes(words: list[str], rows: str, side: Status, column: str) -> DataError:
    option = f"{side.name.lower()}_censored"
    if all(word.lstrip("-").replace(".", "").isdigit() for word in words):
        advice = f"Compare it with the code of the censored rows, as in {option}=df[{column!r}] == "
        if {word.removesuffix(".0") for word in words} == {"1", "2"}:
            advice += "1 if, as in R's Surv, 1 is censored and 2 is observed."
        else:
            advice += "code."
    elif any(word.upper() in ("R", "UR") for word in words):
        advice = (
            "'R' marks a result that was rejected. Decide whether to leave those rows out, or to "
            "keep them under another qualifier."
        )
    else:
        advice = (
            "U, UJ, ND and < mark a nondetect, > a value above its limit, and J, E, B, D, = or a "
            "blank a measured value. Recode the others, or list the censored rows' codes, as in "
            f"{option}=df[{column!r}].isin([...])."
        )
    return DataError(
        f"{column!r} must be true or false, or hold a laboratory's qualifiers, but has "
        f"{quoted(words)} in {rows}. {advice}"
    )
