"""One side of a response: its limit, its marked rows, and the rule that censors a row."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.messages import in_rows
from pyrobcens.data.censoring.marks import Marks
from pyrobcens.data.censoring.response import Limit, Status
from pyrobcens.data.censoring.ties import moved_to_piles, pasteable, reaches
from pyrobcens.data.columns import Column, any_of, opened
from pyrobcens.data.source import numbers_per_row
from pyrobcens.data.table import PerRow, Table
from pyrobcens.errors import DataError


@dataclass(frozen=True)
class Side:
    """If a column marks this side, the `marked` rows are censored. If not, the limit decides."""

    status: Status
    limit: float | Floats | None
    column: str | None = None  # the limit's
    marked: Bools | None = None
    option: str | None = None  # that gave the limit, unless it is named after the side

    @property
    def name(self) -> str:
        return self.option or self.status.name.lower()

    @property
    def values(self) -> float | Floats:
        """The limit, infinite if none is given."""
        return self.status.value * np.inf if self.limit is None else self.limit

    @property
    def decides(self) -> bool:
        """Whether the limit says which rows are censored."""
        return self.marked is None and bool(np.isfinite(self.values).any())

    @property
    def as_typed(self) -> str:
        if isinstance(self.limit, float):
            return pasteable(self.limit)
        return "limits" if self.column is None else f"df[{self.column!r}]"

    def gaps(self) -> dict[str, Bools | None]:
        """The rows that lack a limit and need one. Beside marks, a measured value needs none."""
        if self.marked is not None or not isinstance(self.limit, np.ndarray):
            return {}
        return {self.column or self.name: Column(self.limit).missing()}

    def on(self, rows: Ints | None) -> Side:
        if rows is None:
            return self
        marked = None if self.marked is None else self.marked[rows]
        return replace(self, limit=Limit(self.limit).take(rows).values, marked=marked)

    def fitted_to(self, y: Floats) -> Side:
        """This side, with a limit that abbreviates a pile of ties moved onto the pile."""
        if self.limit is None:
            return self
        return replace(self, limit=moved_to_piles(y, self.limit, self.status))

    def beyond(self, y: Floats, limit: float | Floats) -> Bools:
        return y < limit if self.status == Status.LEFT else y > limit

    def censor(self, y: Floats, stated: Bools | None) -> tuple[Bools, Bools]:
        """The censored rows, and those among them that are censored at the limit, not their value.

        `stated` are the rows whose cell gives its own limit, as ``<0.5`` does.
        """
        if self.marked is None:
            rows = np.zeros(len(y), bool)
            if self.decides:
                rows = reaches(y, self.values, self.status) & np.isfinite(self.values)
            return rows, rows
        beyond, measured = self.beyond(y, self.values), ~self.marked
        # A flagged value beyond the limit is a code or a raw reading. But if measured values lie
        # there too, the limit is another one, such as a reporting limit, and only a zero is a code.
        if (beyond & measured).any():
            beyond &= np.isinf(y) | ((y == 0) & (self.status == Status.LEFT))
        if stated is not None:
            beyond &= ~stated
        return self.marked, self.marked & (beyond | np.isnan(y))

    def for_prediction(self, lower: Floats, upper: Floats) -> Limit:
        """Beside marks: the limit given, if it accounts for every row, or else what they show."""
        assert self.marked is not None
        own = upper if self.status == Status.LEFT else lower
        if self.limit is None or ((own != self.limit) & self.marked).any():
            return inferred_limit(self.status, lower, upper)
        if np.isnan(self.limit).any() or self.beyond(own, self.limit).any():
            return replace(inferred_limit(self.status, lower, upper), column=self.column)
        return Limit(self.limit, self.column)


def read_side(table: Table, status: Status, limit: PerRow, marks: list[Marks]) -> Side:
    """Read ``left`` or ``right``, and gather the marks that belong to it."""
    side = Side(status, None, marked=any_of(m.rows for m in marks if m.side == status))
    if limit is None:
        return side
    if isinstance(limit, str) or np.ndim(limit):
        column = limit if isinstance(limit, str) else None
        return replace(side, limit=opened(numbers_per_row(table, side.name, limit)), column=column)
    if not isinstance(limit, int | float | np.number) or np.isnan(limit):
        raise DataError(
            f"{side.name} must be a number, an array or a column's name, not {limit!r}."
        )
    return replace(side, limit=float(opened(np.asarray(limit, float))))


def inferred_limit(side: Status, lower: Floats, upper: Floats) -> Limit:
    """The one limit that all rows censored on this side share, if no other row passes it."""
    near, far = (upper, lower) if side == Status.LEFT else (lower, upper)
    censored, sign = np.isinf(far), side.value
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


def check_supplied(
    side: Side, rows: Bools, words: dict[str, Bools], name: str, index: pd.Index
) -> None:
    """These `rows` take their limit from the option, so it must have one, and one for each word."""
    limits = np.broadcast_to(side.values, len(rows))
    if (lacking := rows & ~np.isfinite(limits)).any():
        example = "'<0.5'" if side.status == Status.LEFT else "'>100'"
        raise DataError(
            f"{name!r} is censored without a limit, as in 'ND', '<LOD' or a flagged blank, in "
            f"{in_rows(index, lacking)}. Write the limit in the cell, as in {example}, or supply "
            f"it with {side.name}= (a number or a column)."
        )
    supplied = {word: set(pd.unique(limits[rows & own])) for word, own in words.items()}
    for (a, of_a), (b, of_b) in combinations(supplied.items(), 2):
        if of_a and of_b and (of_a <= of_b or of_b <= of_a):
            raise DataError(
                f"{name!r} is marked {a!r} in {in_rows(index, rows & words[a])} and {b!r} in "
                f"{in_rows(index, rows & words[b])}. Those are different limits, but {side.name}= "
                f"gives them the same. Give each row its own, as with .map({{{a!r}: ..., "
                f"{b!r}: ...}}); or, if they are one limit, spell them alike."
            )
