"""One column of the user's data, of any dtype, as floats or as the codes of a factor."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property, reduce
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.messages import in_rows, quoted
from pyrobcens.data import text
from pyrobcens.data.dates import dates_among
from pyrobcens.errors import DataError, DataWarning, warn

Kind = Literal["number", "integer", "boolean", "time", "duration", "factor", "matrix"]

LARGEST = 1e100

_KINDS: dict[str, Kind] = {"f": "number", "i": "integer", "u": "integer", "b": "boolean"}
_OBJECT_KINDS: dict[str, Kind] = {
    "floating": "number",
    "mixed-integer-float": "number",
    "decimal": "number",
    "empty": "number",
    "integer": "integer",
    "boolean": "boolean",
}


@dataclass(frozen=True)
class Column:
    """Floats, with NaN for missing; or for a factor, positions in `levels`, with -1 for missing.

    Times and durations are seconds. A "matrix" is what a transform such as ``poly`` gives, and
    its `levels` name its columns.
    """

    values: NDArray[Any]
    kind: Kind = "number"
    levels: tuple[Any, ...] = ()
    ordered: bool = False
    declared: bool = False  # whether a factor's levels have positions of their own, unlike text's
    contrasts: Any = None
    zone: tzinfo | None = None

    def take(self, rows: Ints) -> Column:
        return replace(self, values=self.values[rows])

    def missing(self) -> Bools | None:
        """The rows without a value, or None if there are none."""
        if self.kind == "factor":
            return self.values < 0 if self.values.min(initial=0) < 0 else None
        if not math.isnan(self._squares):
            return None
        missing: Bools = np.isnan(self.values)
        return missing if missing.ndim == 1 else np.asarray(missing.any(axis=1))

    @property
    def is_moderate(self) -> bool:
        """Whether it is plain that `require_finite` would accept these numbers."""
        return self._squares <= LARGEST**2

    @cached_property
    def _squares(self) -> float:
        """Their sum is the quickest pass in which a NaN or an infinity shows."""
        flat = self.values.ravel("K")
        return float(np.vdot(flat, flat))

    @property
    def is_empty(self) -> bool:
        """Whether no row has a value, so that the column's kind is unknown."""
        missing = self.missing()
        return not len(self.values) if missing is None else bool(missing.all())

    def missing_where(self, rows: Bools | None) -> Column:
        if rows is None:
            return self
        blank = -1 if self.kind == "factor" else np.nan
        return replace(self, values=np.where(rows, blank, self.values.T).T)

    def series(self) -> pd.Series:
        """The values as pandas' methods see them. Integers are floats: they cannot overflow."""
        if self.kind == "factor":
            dtype = pd.CategoricalDtype(pd.Index(self.levels), self.ordered)
            return pd.Series(pd.Categorical.from_codes(self.values, dtype=dtype))
        if self.kind == "time":
            return pd.Series(pd.to_datetime(self.values, unit="s", utc=True).tz_convert(self.zone))
        if self.kind == "duration":
            return pd.Series(pd.to_timedelta(self.values, unit="s"))
        if self.kind == "boolean":
            return pd.Series(self.values, dtype=bool if self.missing() is None else "boolean")
        return pd.Series(self.values, dtype=float, copy=True)

    def as_factor(self) -> Column:
        """The column as a factor whose levels all occur."""
        if self.kind == "factor":
            used = np.bincount(self.values + 1, minlength=len(self.levels) + 1)[1:] > 0
            if used.all():
                return self
            levels = tuple(level for level, u in zip(self.levels, used, strict=True) if u)
            return replace(
                self, values=np.append(used.cumsum() - 1, -1)[self.values], levels=levels
            )
        codes, distinct = pd.factorize(self.values, sort=True)
        labels = replace(self, values=distinct).series().tolist()
        if self.kind == "integer":
            labels = [int(label) for label in labels]
        return Column(codes, "factor", tuple(labels))


def any_of(masks: Iterable[Bools | None]) -> Bools | None:
    """The rows that any mask marks, where None marks none."""
    given = [mask for mask in masks if mask is not None]
    return reduce(np.logical_or, given) if given else None


def read_column(series: pd.Series, name: str, *, factor: bool = False) -> Column:
    """Read a predictor. Text is a factor, but numbers and dates as text only if `factor`."""
    column = _read_typed(series, name)
    if column is not None and factor and column.kind == "integer" and _beyond_floats(column):
        codes, distinct = pd.factorize(series, sort=True)
        return Column(codes, "factor", tuple(distinct.tolist()))
    if column is not None:
        return column
    codes, raw = distinct_cells(series)
    declared = isinstance(series.dtype, pd.CategoricalDtype)
    ordered = declared and bool(series.cat.ordered)
    if declared and not all(isinstance(level, str) for level in raw):
        if not factor:
            _check_partly_labelled(name, raw)
        return Column(codes, "factor", tuple(raw), ordered, declared)
    cells = [text.tidy(cell) for cell in raw]
    # Padding stops pandas.read_csv from recognising blanks and truth values.
    padded = any(cell != was for cell, was in zip(cells, raw, strict=True) if isinstance(was, str))
    cells = [
        "" if cell != was and cell in text.MISSING else cell
        for cell, was in zip(cells, raw, strict=True)
    ]
    if not declared and all(cell.lower() in text.TRUTH for cell in cells if cell):
        truth = [text.TRUTH.get(cell.lower(), np.nan) for cell in cells]
        return Column(np.array([*truth, np.nan])[codes], "boolean")
    if not declared and not factor:
        _check_not_dates(series, name, cells)
    if not declared and not factor and text.mostly_numbers(cells) and not text.are_bands(cells):
        values = _parse_numbers(series, name, codes, cells)
        if padded or "" in cells:
            return Column(values)
        raise DataError(
            f"Column {name!r} holds numbers as text, such as {quoted(cells[:3])}. Convert it with "
            f"pandas.to_numeric, or write C({name}) if the numbers are labels of groups."
        )
    levels = [
        level for level in (dict.fromkeys(cells) if declared else sorted(set(cells))) if level
    ]
    _check_letter_case(name, levels, declared)
    position = {level: k for k, level in enumerate(levels)}
    recode = np.array([*(position.get(cell, -1) for cell in cells), -1])
    return Column(recode[codes], "factor", tuple(levels), ordered, declared)


def read_numbers(series: pd.Series, name: str) -> Floats:
    """Read what can only be numbers, such as a response or weights."""
    column = _read_typed(series, name)
    if column is not None:
        return column.values
    codes, raw = distinct_cells(series)
    return _parse_numbers(series, name, codes, raw)


def distinct_cells(series: pd.Series) -> tuple[Ints, list[Any]]:
    """Each row's position among the distinct cells (-1 if missing), and those cells."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return pd.Categorical(series).codes.astype(np.intp), series.dtype.categories.tolist()
    codes, distinct = pd.factorize(series)
    return codes, distinct.tolist()


def check_thousands(name: str, cells: list[Any]) -> None:
    if text.may_group_thousands(cells):
        example = next(text.tidy(cell) for cell in cells if "." in str(cell))
        raise DataError(
            f"Column {name!r} is text in which the point, as in {example!r}, may mark decimals or "
            "thousands. Read it with pandas.read_csv(thousands='.', decimal=','), or convert it "
            "with pandas.to_numeric."
        )


def opened(limits: Floats) -> Floats:
    """A copy in which a number that can only mean "no limit", such as 1.8e308, is infinite."""
    return np.where(np.abs(limits) > LARGEST, np.copysign(np.inf, limits), limits)


def require_finite(values: Floats, name: str, index: pd.Index) -> None:
    """Refuse infinities, numbers whose squares overflow, and the NaN that a transform can make."""
    if not (np.vdot(values, values) <= LARGEST**2 or (np.abs(values) <= LARGEST).all()):
        bad = np.asarray(~(np.abs(values) <= LARGEST).reshape(len(values), -1).all(axis=1))
        what = "undefined" if np.isnan(values).any() else f"beyond {LARGEST:g} in size"
        what = "infinite" if np.isinf(values).any() else what
        raise DataError(
            f"{name!r} is {what} in {in_rows(index, bad)}. Correct those rows. Set them to "
            "NaN only if they were never measured: leaving out zeros or nondetects biases the fit."
        )


def _read_typed(series: pd.Series, name: str) -> Column | None:
    """Read a column whose dtype settles its meaning; None for text and categories."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in _KINDS:
        return Column(np.ascontiguousarray(series.values, dtype=float), _KINDS[dtype.kind])
    if isinstance(dtype, pd.CategoricalDtype | pd.StringDtype):
        return None
    inferred = pd.api.types.infer_dtype(series.dropna()) if dtype.kind == "O" else ""
    if kind := _KINDS.get(dtype.kind) or _OBJECT_KINDS.get(inferred):
        return Column(series.to_numpy(dtype=float, na_value=np.nan), kind)
    if dtype.kind == "M" or inferred in ("date", "datetime"):
        # An epoch in seconds keeps the column's own unit; nanoseconds cannot reach the year 9999.
        elapsed = pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
        zone = getattr(dtype, "tz", None) or getattr(
            next(iter(series.dropna()), None), "tzinfo", None
        )
        seconds = elapsed.dt.total_seconds()
        return Column(seconds.to_numpy(float, na_value=np.nan), "time", zone=zone)
    if dtype.kind == "m" or inferred == "timedelta":
        seconds = pd.to_timedelta(series).dt.total_seconds()
        return Column(seconds.to_numpy(float, na_value=np.nan), "duration")
    if dtype.kind in "cV" or inferred.startswith("mixed"):
        _check_single_values(series, name)
    return None


def _check_single_values(series: pd.Series, name: str) -> None:
    odd = np.array(
        [not pd.api.types.is_scalar(v) or isinstance(v, complex) for v in series.tolist()]
    )
    if odd.any():
        raise DataError(
            f"Column {name!r} must hold real numbers, text or dates, one to a cell, but has a "
            f"{type(series.iloc[odd.argmax()]).__name__} in {in_rows(series.index, odd)}."
        )


def _beyond_floats(column: Column) -> bool:
    """Whether integers, such as 18-digit IDs, are so large that floats would merge some."""
    return bool((np.abs(column.values) >= 2.0**53).any())


def _check_partly_labelled(name: str, levels: list[Any]) -> None:
    """pandas.read_stata makes categories of a number if any of its values has a label."""
    labels = [level for level in levels if isinstance(level, str)]
    if labels and len(levels) > 2 * len(labels):
        raise DataError(
            f"Column {name!r} mixes {len(levels) - len(labels):,} numbers with the labels "
            f"{quoted(labels)}. Write C({name}) if it is a factor; if it is a number, read it with "
            "convert_categoricals=False and set its codes for missing values to NaN."
        )


def _check_not_dates(series: pd.Series, name: str, cells: list[str]) -> None:
    """Dates may be meant as a trend or as groups, and '3/4/21' is either of two days."""
    if isinstance(series.dtype, pd.PeriodDtype):
        what, conversion = "periods", ".dt.to_timestamp()"
    elif dates := dates_among(cells):
        what = f"dates as text, such as {quoted(dates[:3])}"
        conversion = "pandas.to_datetime, stating its format="
    else:
        return
    raise DataError(
        f"Column {name!r} holds {what}. For a slope in time, convert it with {conversion}. For a "
        f"separate effect of each date, write C({name})."
    )


def _parse_numbers(series: pd.Series, name: str, codes: Ints, cells: list[Any]) -> Floats:
    check_thousands(name, cells)
    values, other = text.plain_numbers(cells)
    bad = np.isin(codes, list(other))
    if bad.any():
        offenders = list(other.values())[:1000]
        advice = text.advice_on_numbers(offenders)
        if len(offenders) == 2 and np.isnan(values).all() and not re.search(r"\d", str(offenders)):
            advice = "For a response of two outcomes, use glm or robust_glm with family='binomial'."
        raise DataError(
            f"Column {name!r} should hold numbers, but has text such as {quoted(offenders[:3])} in "
            f"{in_rows(series.index, bad)}. {advice}"
        )
    return np.append(values, np.nan)[codes]


def _check_letter_case(name: str, levels: list[str], declared: bool) -> None:
    """'Male' and 'male' are one group, but 'AA' and 'Aa' are two, and only the user knows which."""
    spellings: dict[str, list[str]] = {}
    for level in levels:
        plain = unicodedata.normalize("NFKC", level).casefold().replace(" ", "")
        spellings.setdefault(plain.removesuffix("."), []).append(level)
    clash = next((group for group in spellings.values() if len(group) > 1), None)
    if clash is None:
        return
    problem = (
        f"Column {name!r} has levels that differ only in case or spacing, in the width of their "
        f"letters or in a final point: {quoted(clash)}."
    )
    if not declared:
        raise DataError(
            f"{problem} If they are one group, spell them alike, for instance with .str.lower(); "
            "if not, declare the levels with .astype('category')."
        )
    warn(f"{problem} They are fitted as separate groups.", DataWarning)
