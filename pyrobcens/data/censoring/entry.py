"""Late entry: a row is in the sample only because its response exceeded a value of its own."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.messages import in_rows
from pyrobcens.data.build import Sample
from pyrobcens.data.censoring.response import Censoring, Status
from pyrobcens.data.censoring.sides import Side
from pyrobcens.data.censoring.ties import reaches
from pyrobcens.data.censoring.transforms import check_scale
from pyrobcens.data.columns import Column, opened
from pyrobcens.data.source import Response, numbers_per_row
from pyrobcens.data.table import PerRow, Table, label
from pyrobcens.errors import DataError


@dataclass(frozen=True)
class Entry:
    """The option ``entry`` for every row of the data, and minus infinity where it is no limit."""

    name: str
    values: Floats
    column: str | None

    @classmethod
    def read(cls, table: Table, entry: PerRow, *, log: bool) -> Entry | None:
        if entry is None:
            return None
        values = opened(numbers_per_row(table, "entry", entry))
        values = np.where(values <= 0, -np.inf, values) if log else values
        return cls(label("entry", entry), values, entry if isinstance(entry, str) else None)

    def gaps(self, response: str, ends: Floats) -> dict[str, Bools | None]:
        """The rows without an entry, and those whose `ends` say that they left as they entered."""
        at = reaches(ends, self.values, Status.LEFT) & reaches(ends, self.values, Status.RIGHT)
        at &= np.isfinite(self.values)
        missing = Column(self.values).missing()
        return {f"{self.name} ": missing, f"{response} (at entry)": at if at.any() else None}

    def added_to(
        self, censoring: Censoring, sample: Sample, name: str, response: Response
    ) -> Censoring:
        """The sample's censoring with its entries, each of which must lie below the row's value."""
        entry = sample.of(self.values).copy()
        if (entry == -np.inf).all():
            return censoring
        last = last_known(censoring.lower, censoring.upper)
        if response.expression.code is not None:
            side = Side(Status.LEFT, entry, self.column, option="entry")
            check_scale(response, sample.rows, last, side, bounding=True)
        if (early := last <= entry).any():
            raise DataError(
                f"{name!r} is below {self.name!r} in {in_rows(sample.index, early)}, but a row is "
                "seen only after it enters. Both must be on one scale, such as age at entry and "
                "age at exit, not the time between them. Correct those rows, or remove them."
            )
        return replace(censoring, entry=entry)


def last_known(lower: Floats, upper: Floats) -> Floats:
    """The higher of each row's finite ends."""
    return np.where(upper == np.inf, lower, upper)
