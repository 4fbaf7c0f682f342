"""Phrases that error messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools
from pyrobcens.errors import DataError

T = TypeVar("T")

_SHOWN = 8


def listed(items: Sequence[Any], total: int | None = None) -> str:
    """The first few items, and how many more there are."""
    more = (len(items) if total is None else total) - _SHOWN
    shown = ", ".join(str(item) for item in items[:_SHOWN])
    return f"{shown} and {more:,} more" if more > 0 else shown


def quoted(names: Iterable[Any]) -> str:
    """The first few names, each in quotes."""
    return listed([repr(name) for name in names])


def in_rows(index: pd.Index, where: Bools) -> str:
    """``"rows 3, 8"``: the labels of the rows at fault."""
    positions = np.flatnonzero(where)
    labels = listed(index[positions[:_SHOWN]].tolist(), len(positions))
    return f"row {labels}" if len(positions) == 1 else f"rows {labels}"


def nearest(name: str, known: Iterable[Any]) -> str:
    """A suggestion for a misspelt name, or the names there are."""
    by_folded = {str(k).casefold(): k for k in known}
    close = get_close_matches(name.casefold(), list(by_folded), n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"The choices are {quoted(by_folded.values())}."


def as_list(values: Any) -> list[Any]:
    """An option that may be None, one value or several."""
    return [] if values is None else list(values) if pd.api.types.is_list_like(values) else [values]


def one_of(option: str, value: T, choices: Iterable[T]) -> T:
    """`value`, if it is among the choices for an option."""
    choices = list(choices)
    if not (value is None or np.isscalar(value)) or value not in choices:
        allowed = ", ".join(repr(choice) for choice in choices)
        raise DataError(f"{option}={value!r} is not available here. Choose from {allowed}.")
    return value


def between(option: str, value: float, low: float, high: float) -> float:
    """`value`, if it is a number strictly between `low` and `high`."""
    if not isinstance(value, int | float | np.integer | np.floating) or not low < value < high:
        raise DataError(f"{option} must be a number between {low:g} and {high:g}, not {value!r}.")
    return float(value)


def checked_seed(seed: int) -> int:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise DataError(f"seed must be a whole number, zero or more, not {seed!r}.")
    return int(seed)
