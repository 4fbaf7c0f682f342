"""Values that tie at a limit, or nearly: rounded in a file, or at a limit that is mistyped."""

from __future__ import annotations

from decimal import Decimal

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import EPS, Bools, Floats, Ints
from pyrobcens.data.censoring.response import Status
from pyrobcens.errors import DataError, DataWarning, warn

#: Fewer equal values than this are a coincidence of rounding, not a pile at a limit.
FEWEST_TIES = 3
# A laboratory or a survey has at most this many limits. More are a quantity of their own.
_MOST_LIMITS = 50
# A pile with no limit anywhere near it is suspect only if it holds this share of the rows.
_SUSPECT_SHARE = 0.02
# A number typed to two digits is out by at most this share of itself.
_TWO_DIGITS = 0.05
# A limit this close to a pile is meant for it, even if other values lie further out.
_FOUR_DIGITS = 1e-3
# The relative error of single precision, after a transform such as the logarithm.
_SINGLE = 1e-6
# Enough rows to show the limits in use, and the piles of ties at them.
_ENOUGH_ROWS = 20_000


def reaches(y: Floats, limit: float | Floats, side: Status) -> Bools:
    """Which values are at or beyond the limit, or differ from it only by a file's rounding.

    A CSV reader may be a unit out in the last place, and single precision, which Stata's files
    have, cannot hold a limit such as 0.1.
    """
    edge = exact = np.asarray(limit)
    # If some value equals the one limit, it was read without error, and its neighbours differ.
    if exact.ndim or not (y == exact).any():
        with np.errstate(over="ignore"):
            edge = exact * (1 - side.value * np.sign(exact) * 2 * EPS)
            single = exact.astype(np.float32).astype(float)
            if (single != exact).any() and np.array_equal(y, y.astype(np.float32), equal_nan=True):
                edge = np.fmax(edge, single) if side == Status.LEFT else np.fmin(edge, single)
    return y <= edge if side == Status.LEFT else y >= edge


def spaced_rows(n: int) -> Ints:
    """Every row of a small table, and rows spread over a large one."""
    return np.arange(n) if n <= _ENOUGH_ROWS else np.linspace(0, n - 1, _ENOUGH_ROWS).astype(int)


def distinct_limits(limit: float | Floats) -> list[float]:
    """The finite limits, if they are few; otherwise none."""
    distinct = pd.unique(np.atleast_1d(limit))
    return distinct[np.isfinite(distinct)].tolist() if len(distinct) <= _MOST_LIMITS else []


def moved_to_piles(y: Floats, limit: float | Floats, side: Status) -> float | Floats:
    """The limit, with each number that abbreviates a pile of ties replaced by the pile's value."""
    if isinstance(limit, float):
        return limit if np.isinf(limit) else _pile_meant_by(limit, y, side)
    moved, seen = limit, limit[chosen := spaced_rows(len(y))]
    for number in set(distinct_limits(seen)) - set(distinct_limits(seen[y[chosen] == seen])):
        rows = limit == number
        if (meant := _pile_meant_by(number, y[rows], side)) != number:
            moved = np.where(rows, meant, moved)
    return moved


def _pile_meant_by(limit: float, y: Floats, side: Status) -> float:
    """The tied value that agrees with `limit` in every digit typed, or else `limit` itself."""
    if (y == limit).any():
        return limit
    last_place = 10.0 ** min(int(Decimal(repr(limit)).normalize().as_tuple().exponent), 0)
    reach = min(max(last_place, _SINGLE * abs(limit)), _TWO_DIGITS * abs(limit))
    near, counts = np.unique(y[(limit - reach < y) & (y < limit + reach)], return_counts=True)
    if counts.max(initial=0) < FEWEST_TIES:
        return limit
    pile, finite = float(near[counts.argmax()]), y[np.isfinite(y)]
    miss = abs(pile - limit)
    evident = pile == _extreme(finite, side) or miss < _FOUR_DIGITS * abs(limit)
    # The second bound keeps a response with a large origin, such as a date, from moving far.
    close = miss <= max(_TWO_DIGITS * finite.std(), EPS * abs(limit))
    return pile if evident and close and _is_pile(finite, pile, side, times=2) else limit


def check_near_miss(y: Floats, response: str, side: Status, limit: float) -> None:
    """Refuse a limit that censors no row, but lies just beyond a pile of ties."""
    extreme = _extreme(y, side)
    if abs(limit - extreme) <= _TWO_DIGITS * abs(extreme) and _is_pile(y, extreme, side, times=2):
        raise DataError(
            f"{side.name.lower()}={pasteable(limit)} censors no row, yet "
            f"{_describe_pile(y, response, side)}; {_declining(side)}."
        )


def check_no_pile(y: Floats, response: str, sides: list[Status], *, stated: bool) -> None:
    """With no row censored, a pile of ties at an extreme suggests a limit missing or mistyped.

    `stated` says that the call states some censoring, on either side.
    """
    for side in sides:
        extreme = _extreme(y, side)
        ties = np.count_nonzero(y == extreme)
        if ties >= _SUSPECT_SHARE * len(y) and _is_pile(y, extreme, side, times=1):
            finding = f"No row is censored, yet {_describe_pile(y, response, side)}"
            if not stated:
                raise DataError(f"{finding}; {_declining(side)}. There is no default limit.")
            warn(f"{finding}.", DataWarning)
            return


def _describe_pile(y: Floats, response: str, side: Status) -> str:
    extreme = _extreme(y, side)
    return (
        f"{np.count_nonzero(y == extreme):,} values of {response!r} tie at {pasteable(extreme)}. "
        f"If that is the limit, pass {side.name.lower()}={pasteable(extreme)}"
    )


def _declining(side: Status) -> str:
    return f"if nothing is censored, say so with {side.name.lower()}={'-' * (side < 0)}np.inf"


def _extreme(y: Floats, side: Status) -> float:
    return float(y.min() if side == Status.LEFT else y.max())


def _is_pile(y: Floats, value: float, side: Status, *, times: int) -> bool:
    """Whether `value` occurs over `times` as often as the next value inwards."""
    ties = np.count_nonzero(y == value)
    if ties < FEWEST_TIES:
        return False
    inner = y[y > value] if side == Status.LEFT else y[y < value]
    return not len(inner) or bool(ties > times * np.count_nonzero(inner == _extreme(inner, side)))


def pasteable(number: float) -> str:
    """The shortest text that gives exactly this number."""
    return repr(float(number)).removesuffix(".0")
