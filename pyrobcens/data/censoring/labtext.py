"""A response as a laboratory reports it: numbers among cells such as ``<0.5`` and ``0.5 U``."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import in_rows, quoted
from pyrobcens.data import text
from pyrobcens.data.censoring.codes import FOOTNOTE, SIGN, Code, read_code
from pyrobcens.data.censoring.marks import Marks, marks_of
from pyrobcens.data.censoring.response import Status
from pyrobcens.data.columns import check_thousands, distinct_cells
from pyrobcens.errors import DataError

# A point after a letter ends an abbreviation, as in 'n.d.5'.
_NUMBER = re.compile(r"([-+]?(?:\d[\d.,]*(?<!,)|(?<![^\W\d])[.,]\d+)(?:[eE][-+]?\d+)?)")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?")
# A ratio such as mg/L or MPN/100 mL, or one of the usual units that are not ratios.
_UNIT = re.compile(
    r"(?<![^\s(\[])(?:(?!n/[ad]\b|u/j\b)[^\W\d]+ ?/ ?(?:\d+ ?)?[^\W\d]+[23]?(?: [dw]w)?"
    r"|%|pp[mbt]v?|[mμunpk]?g|[mμu]?l|[mμun]m|[fn]tu|cfu|mpn|iu|copies)(?![^\s)\]*,])"
)
_MEASURED = Code(Status.EXACT)


class _Wording(NamedTuple):
    """What the text around a cell's number says."""

    code: Code
    unit: str = ""
    footnote: bool = False


def read_lab_cells(series: pd.Series, name: str) -> tuple[Floats, list[Marks]]:
    """Each row's number, which is NaN in a cell such as ``ND``, and the rows that are marked."""
    positions, cells = distinct_cells(series)

    def located(faulty: Iterable[int]) -> str:
        keys = list(faulty)
        rows = in_rows(series.index, np.isin(positions, keys))
        return f"{quoted(text.tidy(cells[k]) for k in keys[:3])} in {rows}"

    check_thousands(name, cells)
    values, other = text.plain_numbers(cells)
    plain = ~np.isnan(values)
    read = cache(_read_wording)  # a long column has many numbers, but few wordings
    numbers, wordings = {}, {}
    for k, cell in other.items():
        before, *rest = _NUMBER.split(cell, maxsplit=1)
        number, after = rest or ("", None)
        numbers[k] = number
        wordings[k] = read(before, after, number.startswith("-"))

    comma = _meaning_of_comma(numbers, cells, name, located)
    values[list(numbers)], _ = text.plain_numbers([n.replace(",", comma) for n in numbers.values()])
    lacking = np.isnan(values).tolist()
    understood = {k: w for k, w in wordings.items() if w and not (numbers[k] and lacking[k])}
    if not any(wording.code.status for wording in understood.values()):
        # With no other mark in the column, a star may be the mark of censoring.
        understood = {k: wording for k, wording in understood.items() if not wording.footnote}
    if len(understood) < len(other):
        raise DataError(
            f"Column {name!r} has cells that are neither numbers nor limits, such as "
            f"{located(k for k in other if k not in understood)}. Write a result beyond a limit "
            "with that limit, as in '<0.5' or '>100'. Leave a cell blank only if it has no result."
        )
    with_number = {k: wording for k, wording in understood.items() if numbers[k]}
    _check_units(with_number, bool(plain.any()), name, located)

    marked = {k: wording.code for k, wording in understood.items() if wording.code.status}
    among_marked = np.full(len(cells) + 1, -1)
    among_marked[list(marked)] = np.arange(len(marked))
    spellings = [other[k] for k in marked]
    marks = marks_of(list(marked.values()), spellings, among_marked[positions], name)
    return np.append(values, np.nan)[positions], marks


def _read_wording(before: str, after: str | None, negative: bool) -> _Wording | None:
    """Read the text before and after a number. `after` is None in a cell without a number."""
    words = f"{before} {after or ''}".casefold()
    unit = _UNIT.search(words, len(before) if after else 0)
    if unit:
        words = words.replace(unit[0], " ")
    code = read_code(words)
    if after is None:
        if code is None and SIGN.match(before) and not SIGN.search(before, 2):
            sign = read_code(before[0]) or _MEASURED
            code = Code(sign.status, before[1:].strip("= ").casefold())  # a limit's own name
        ambiguous = code is None or not code.status
    else:
        ambiguous = bool(
            SIGN.search(after)  # '0.3 <LOQ' gives a reading, not the limit
            or (negative and before[-1:].isalpha())  # 'ND-0.5' may be a range
            or before.strip().endswith("-")
            or after.strip().startswith("-")
            or ("(" in before and code == _MEASURED)  # '(0.5)' may be negative, or a limit
        )
    if code is None or ambiguous:
        return None
    spelling = unit[0].replace(" ", "").replace("μ", "u") if unit else ""
    return _Wording(code, spelling, bool(FOOTNOTE.search(words)))


def _meaning_of_comma(
    numbers: dict[int, str], cells: list[object], name: str, located: Callable[[Iterable[int]], str]
) -> str:
    """A point if commas mark decimals, and nothing if they group thousands.

    Some cell must be readable in no other way, as ``0,5`` and ``2,419.6`` are.
    """
    commas = {k: number for k, number in numbers.items() if "," in number}
    grouped = all(map(_THOUSANDS.fullmatch, commas.values()))
    if not commas or (grouped and any("." in n or n.count(",") > 1 for n in commas.values())):
        return ""
    if grouped or any("." in numbers.get(k, c) for k, c in enumerate(cells) if isinstance(c, str)):
        raise DataError(
            f"Column {name!r} is ambiguous: the comma of {located(commas)} may mark decimals or "
            "thousands. Write each number and limit with a decimal point and no separator, as in "
            "'<1200' or '<1.2'."
        )
    return "."


def _check_units(
    wordings: dict[int, _Wording],
    any_plain: bool,
    name: str,
    located: Callable[[Iterable[int]], str],
) -> None:
    """All limits must be in one unit, and so must all values. One of the two may leave it out."""
    distinct = set(wordings.values())
    limits = {w.unit for w in distinct if w.code.status}
    values = {w.unit for w in distinct if not w.code.status} | ({""} if any_plain else set())
    units = sorted((limits | values) - {""})
    if max(len(units), len(limits), len(values)) > 1:
        found = quoted(units) + " and none" * (len(units) == 1)
        examples = located(k for k, wording in wordings.items() if wording.unit == units[-1])
        raise DataError(
            f"Column {name!r} mixes the units {found}: it has {examples}. Convert every value and "
            "limit to one unit."
        )
