"""A censored response as a status and a pair of ends for each row, and the limits behind it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pyrobcens.core.arrays import Floats, Ints

# A questionnaire offers no more brackets than this.
_MOST_BRACKETS = 30
#: In place of a `Status`, for a row whose ends are both open, and which so says nothing.
UNBOUNDED = 3


@dataclass(frozen=True)
class Limit:
    """Where the fitted rows are, or would have been, censored on one side.

    `values` is one number (infinite for no limit), one for each row, or None if only the
    censored rows reveal theirs. `column` is the column they came from.
    """

    values: float | Floats | None
    column: str | None = None

    def take(self, rows: Ints | slice) -> Limit:
        per_row = isinstance(self.values, np.ndarray)
        return replace(self, values=np.asarray(self.values)[rows]) if per_row else self


@dataclass(frozen=True, eq=False)
class Censoring:
    """Each row's latent response lies in [lower, upper], on the response's own scale.

    An open end is infinite, and an exact row has equal ends. The two `ends` hold them wherever the
    row's `Status` leaves them finite, so without intervals both can be the response itself.

    If `truncated`, rows beyond the limits are absent rather than censored. With an `entry`, a row
    is in the sample only because it exceeds that, which is minus infinity for a row that would have
    been there in any case.
    """

    status: NDArray[np.int8]
    ends: tuple[Floats, Floats]
    left: Limit
    right: Limit
    truncated: bool = False
    entry: Floats | None = None

    def __post_init__(self) -> None:
        for values in (self.status, *self.ends):
            values.flags.writeable = False

    @classmethod
    def between(
        cls, lower: Floats, upper: Floats, left: Limit, right: Limit, *, truncated: bool = False
    ) -> Censoring:
        return cls(status_of(lower, upper), (lower, upper), left, right, truncated)

    @property
    def lower(self) -> Floats:
        return np.where(self.status == Status.LEFT.value, -np.inf, self.ends[0])

    @property
    def upper(self) -> Floats:
        return np.where(self.status == Status.RIGHT.value, np.inf, self.ends[1])

    @property
    def sides(self) -> NDArray[np.int8]:
        """The direction in which each row's range is open: -1 or 1, or 0 for neither."""
        return np.where(self.status == Status.INTERVAL.value, 0, self.status)

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many rows are ``exact``, and ``left``, ``right`` and ``interval`` censored."""
        return {s.name.lower(): int(np.count_nonzero(self.status == s.value)) for s in Status}

    @property
    def after_entry(self) -> Censoring:
        """The same rows, with each lower end raised to the row's entry."""
        if self.entry is None:
            return self
        ends = np.maximum(self.lower, self.entry), self.upper
        return replace(self, status=status_of(*ends), ends=ends)

    @property
    def truncation(self) -> tuple[float | Floats, float | Floats] | None:
        """The range in which a row had to fall to be in the sample, if there is any."""
        if self.truncated:
            assert self.left.values is not None
            assert self.right.values is not None
            return self.left.values, self.right.values
        return None if self.entry is None else (self.entry, np.inf)

    def brackets(self) -> list[tuple[float, float]] | None:
        """The intervals, if all rows share a few that do not overlap, as on a questionnaire."""
        rows = self.status == Status.INTERVAL.value
        pairs = np.unique(self.ends[0][rows] + 1j * self.ends[1][rows])
        if len(pairs) > _MOST_BRACKETS or (pairs.imag[:-1] > pairs.real[1:]).any():
            return None
        exact = self.ends[0][self.status == Status.EXACT.value]
        brackets = [(pair.real, pair.imag) for pair in pairs.tolist()]
        return None if any(((a < exact) & (exact < b)).any() for a, b in brackets) else brackets

    def take(self, rows: Ints | slice) -> Censoring:
        left, right = self.left.take(rows), self.right.take(rows)
        entry = None if self.entry is None else self.entry[rows]
        ends = self.ends[0][rows], self.ends[1][rows]
        return Censoring(self.status[rows], ends, left, right, self.truncated, entry)


def status_of(lower: Floats, upper: Floats) -> NDArray[np.int8]:
    """The `Status` of each pair of ends, or `UNBOUNDED` if both are open."""
    open_below, open_above = lower == -np.inf, upper == np.inf
    status = open_above.view(np.int8) - open_below.view(np.int8)
    status[(status == 0) & (lower != upper)] = Status.INTERVAL
    status[open_below & open_above] = UNBOUNDED
    return status


class Status(IntEnum):
    """What is known of a row's latent value, given the y that stands for it."""

    # The sign of LEFT and RIGHT is the direction in which the latent value lies from y.
    EXACT = 0
    LEFT = -1  # at most y
    RIGHT = 1  # at least y
    INTERVAL = 2  # between y and an upper end
