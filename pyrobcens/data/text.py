"""Cells of text: their spacing, and whether they spell numbers, truth values or nothing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyrobcens.core.arrays import Floats

# What pandas.read_csv reads as missing, unless spaces surround it.
MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"})
TRUTH = {"true": 1.0, "false": 0.0}

# A number with separators, a currency or percent sign, or an accountant's brackets.
_DRESSED_NUMBER = re.compile(
    r"[-+(]?[$€£¥]? ?[-+]?[.,]?\d[\d.,'\u2019 ]*(?:e[-+]?\d+)? ?[%$€£¥]?[-)]?", re.IGNORECASE
)
_LIMIT_SIGN = re.compile(r"^[<>≤≥]=? ?")
_BAND = re.compile(r"[<>≤≥]=? ?\S*\d.*|\S*\d ?(?:[-\u2013]|to) ?\S*\d.*|.*\d ?\+")
# A number before a unit, or an amount after a currency's code.
_MEASURE = re.compile(r"[-+]?\d[\d.,]* ?(?P<unit>[^\W\d]\S{0,7}|°[CF]?)|[A-Z]{3} -?\d+[.,][\d.,]+")
# With fewer distinct cells than this, '5 mg' and '10 mg' may well be meant as groups.
_MANY_LEVELS = 20
_GROUPED = re.compile(r"[-+]?(?:[1-9]\d{0,2}\.\d{3}|\d{1,3})")
# Characters that show as nothing, and the typographic minus.
_PLAIN = dict.fromkeys(map(ord, "\0\xad\u200b\u200e\u200f\u2060\ufeff")) | {0x2212: "-"}


def tidy(cell: object) -> str:
    """A cell as it looks: single spaces between words, and one spelling of accents and minus."""
    cell = str(cell)
    if not cell.isascii() or "\0" in cell:
        cell = unicodedata.normalize("NFC", cell.translate(_PLAIN))
    return " ".join(cell.split())


def plain_numbers(cells: Sequence[Any]) -> tuple[Floats, dict[int, str]]:
    """The number in each cell (NaN if none), and by position each tidy cell that holds more."""
    values = np.array([_number(cell) for cell in cells], dtype=float)
    other = {}
    for k in np.flatnonzero(np.isnan(values)).tolist():
        cell = tidy(cells[k])
        values[k] = _number(cell)
        if np.isnan(values[k]) and cell not in MISSING:
            other[k] = cell
    return values, other


def _number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return np.nan


def mostly_numbers(cells: Sequence[str]) -> bool:
    """Whether most of these distinct tidy cells look like numbers in someone's notation."""
    sample = [cell for cell in cells[:1000] if cell not in MISSING]
    count = sum(bool(_DRESSED_NUMBER.fullmatch(_LIMIT_SIGN.sub("", cell))) for cell in sample)
    if len(sample) > _MANY_LEVELS:
        units = Counter(match["unit"] for match in map(_MEASURE.fullmatch, sample) if match)
        count += max(units.values(), default=0)
    return 2 * count > len(sample)


def are_bands(cells: Sequence[str]) -> bool:
    """Whether these distinct cells are groups, as '<=20', '20-40', '>40' and '0', '1', '2+' are.

    Measurements with a few cells such as '<0.5' are not: their other cells are no run of counts.
    """
    given = [cell for cell in cells if cell not in MISSING]
    if len(given) > _MANY_LEVELS:
        return False
    single = [c for c in given if _DRESSED_NUMBER.fullmatch(c) and not _BAND.fullmatch(c)]
    counts = sorted(int(cell) for cell in single if cell.isdecimal())
    is_run = not single or (len(counts) == len(single) == counts[-1] - counts[0] + 1)
    return is_run and any(map(_BAND.fullmatch, given))


def may_group_thousands(cells: Sequence[Any]) -> bool:
    """Whether every point in these cells could separate thousands, as in '1.234' beside '850'.

    pandas.read_csv(decimal=",") leaves such a column as text, which would read a thousand times
    too small.
    """
    written = (tidy(cell) for cell in cells)
    fits = all(cell in MISSING or _GROUPED.fullmatch(cell) for cell in written)
    return fits and any(isinstance(cell, str) and "." in cell for cell in cells)


def advice_on_numbers(cells: Sequence[str]) -> str:
    """How to turn the cells that are not plain numbers into numbers."""
    if any(map(_LIMIT_SIGN.match, cells)):
        return "Only the response of a censored model, such as tobit, can hold cells like '<0.5'."
    dressed = [cell for cell in cells if _DRESSED_NUMBER.fullmatch(cell)]
    if any(cell.endswith((")", "-")) for cell in dressed):
        return "Write a negative number with a minus sign before it."
    if dressed:
        return (
            "If they have decimal commas or thousands separators, tell pandas.read_csv with "
            "decimal=',' or thousands=; remove any currency or percent signs."
        )
    if len(cells) > 1 and all(map(_MEASURE.fullmatch, cells)):
        return "Remove the units."
    return (
        "Correct them or, if they mean 'missing', list them in pandas.read_csv(na_values=). "
        "Nondetects such as 'ND' are not missing: fit them with tobit."
    )
