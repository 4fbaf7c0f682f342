"""The limit and the censoring flags on one side of a response."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import EPS, Bools, Floats, Ints
from pyrobcens.core.messages import in_rows, quoted
from pyrobcens.data.censoring.response import Limit
from pyrobcens.data.columns import Column, distinct_cells, opened
from pyrobcens.data.source import numbers_per_row
from pyrobcens.data.table import PerRow, Table, label
from pyrobcens.data.text import MISSING, TRUTH, tidy
from pyrobcens.errors import DataError, DataWarning, warn

_FLAGS = TRUTH | {
    "1": 1,
    "1.0": 1,
    "yes": 1,
    "y": 1,
    "t": 1,
    "0": 0,
    "0.0": 0,
    "no": 0,
    "n": 0,
    "f": 0,
}


@dataclass(frozen=True)
class Side:
    """`values` is the limit, infinite if none is given; `marked` are rows said to be censored."""

    name: str
    values: float | Floats
    given: bool
    column: str | None = None
    marked: Bools | None = None
    gaps: dict[str, Bools | None] = field(default_factory=dict)

    @property
    def sign(self) -> int:
        return -1 if self.name == "left" else 1

    def on(self, rows: Ints | None) -> Side:
        if rows is None:
            return self
        marked = None if self.marked is None else self.marked[rows]
        return replace(self, values=Limit(self.values).take(rows).values, marked=marked)  # type: ignore[arg-type]

    def censor(self, recorded: Floats, y: Floats, response: str, index: pd.Index) -> Bools:
        """Which rows are censored. Values at or beyond the limit are moved to it in the copy y."""
        if not self.given and self.marked is None:
            return np.zeros(len(y), bool)
        edge = self._edge(recorded)
        beyond = (y <= edge if self.sign < 0 else y >= edge) & np.isfinite(y)
        if self.marked is not None:
            unstated = self.marked & np.isnan(y)
            beyond |= unstated
            if (lacking := unstated & ~np.isfinite(self.values)).any():
                example = "'<0.5'" if self.sign < 0 else "'>100'"
                raise DataError(
                    f"{response!r} is censored without a limit, as in 'ND', '<LOD' or a flagged "
                    f"blank, in {in_rows(index, lacking)}. Write the limit in the cell, as in "
                    f"{example}, or supply it with {self.name}= (a number or a column)."
                )
        np.copyto(y, self.values, where=beyond)
        return beyond if self.marked is None else beyond | self.marked

    def _edge(self, y: Floats) -> Floats:
        """The limit, moved inwards to take in values that differ from it only by rounding.

        A CSV reader may be a unit out in the last place, and single precision, which Stata's files
        have, cannot hold a limit such as 0.1.
        """
        limit = np.asarray(self.values)
        if not limit.ndim and (y == limit).any():
            return limit  # it was read without error, so a value beside it is another value
        with np.errstate(over="ignore"):
            edge = limit * (1 - self.sign * np.sign(limit) * 2 * EPS)
            single = limit.astype(np.float32).astype(float)
            if (single != limit).any() and np.array_equal(y, y.astype(np.float32), equal_nan=True):
                return np.fmax(edge, single) if self.sign < 0 else np.fmin(edge, single)
        return edge

    def limit(self, lower: Floats, upper: Floats) -> Limit:
        """The limit to predict with: the one given, if it accounts for every censored row."""
        if self.marked is None:
            return Limit(self.values, self.column)
        own = (upper if self.sign < 0 else lower)[self.marked]
        stated = np.broadcast_to(self.values, len(lower))
        if self.given and (own == stated[self.marked]).all() and not np.isnan(stated).any():
            return Limit(self.values, self.column)
        return replace(inferred_limit(self.sign, lower, upper), column=self.column)


def read_side(
    table: Table, name: str, limit: PerRow, flags: PerRow = None, marks: Bools | None = None
) -> Side:
    """Read ``left`` and ``left_censored``, or the same on the right. `marks` come from lab text."""
    side = Side(name, -np.inf if name == "left" else np.inf, limit is not None, marked=marks)
    if flags is not None:
        option = label(f"{name}_censored", flags)
        values = _read_flags(table.per_row(f"{name}_censored", flags), option)
        marked = values == 1 if marks is None else (values == 1) | marks
        side = replace(side, marked=marked, gaps={option: Column(values).missing()})
    if limit is None:
        return side
    if np.ndim(limit) == 0 and not isinstance(limit, str):
        if not isinstance(limit, int | float | np.number) or np.isnan(limit):
            raise DataError(f"{name} must be a number, an array or a column's name, not {limit!r}.")
        return replace(side, values=float(opened(np.asarray(limit, float))))
    values = opened(numbers_per_row(table, name, limit))
    # Where each row says whether it is censored, a detected value needs no limit.
    gaps = {label(name, limit): Column(values).missing()} if side.marked is None else side.gaps
    return replace(side, values=values, column=limit if isinstance(limit, str) else None, gaps=gaps)


def inferred_limit(sign: int, lower: Floats, upper: Floats) -> Limit:
    """The one limit that all rows censored on this side share, if no other row passes it."""
    near, far = (upper, lower) if sign < 0 else (lower, upper)
    censored = np.isinf(far)
    if not censored.any():
        return Limit(sign * np.inf)
    limit = near[censored.argmax()]
    shared = np.where(censored, near == limit, sign * far <= sign * limit).all()
    return Limit(float(limit) if shared else None)


def check_order(left: Side, right: Side, index: pd.Index) -> None:
    crossed = np.asarray(left.values >= right.values)
    if crossed.any():
        where = (
            f"in {in_rows(index, crossed)}"
            if crossed.ndim
            else f"({left.values:g} and {right.values:g})"
        )
        raise DataError(f"The left limit must lie below the right limit, but does not {where}.")


def check_ties(y: Floats, response: str, left: Side, right: Side) -> None:
    """With no row censored, a pile of ties at an extreme suggests a limit missing or mistyped."""
    for side, extreme in ((left, y.min()), (right, y.max())):
        others = y[y != extreme]
        ties = len(y) - len(others)
        neighbour = others.min(initial=np.inf) if side.sign < 0 else others.max(initial=-np.inf)
        declined = side.given and not np.isfinite(side.values).any()
        if declined or ties < max(3, 0.02 * len(y)) or ties <= np.count_nonzero(y == neighbour):
            continue
        finding = f"No row is censored, yet {ties:,} values of {response!r} tie at {extreme:g}."
        advice = f"If that is the limit, pass {side.name}={extreme:g}"
        if any(s.given or s.marked is not None for s in (left, right)):
            warn(f"{finding} {advice}.", DataWarning)
            return
        raise DataError(
            f"{finding} There is no default limit. {advice}; if nothing is censored, say so with "
            f"{side.name}={'-' * (side.sign < 0)}np.inf."
        )


def _read_flags(cells: pd.Series, name: str) -> Floats:
    """1 for censored, 0 for not, NaN for missing."""
    if cells.dtype == bool:
        return cells.to_numpy(float)
    codes, distinct = distinct_cells(cells)
    words = [tidy(cell) for cell in distinct]
    other = [
        k for k, word in enumerate(words) if word.lower() not in _FLAGS and word not in MISSING
    ]
    if (bad := np.isin(codes, other)).any():
        raise DataError(
            f"{name!r} must be true or false, but has {quoted(words[k] for k in other[:3])} in "
            f"{in_rows(cells.index, bad)}. Make it a comparison, as in df['flag'] == '<'."
        )
    return np.array([*(_FLAGS.get(word.lower(), np.nan) for word in words), np.nan])[codes]
