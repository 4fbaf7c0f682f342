"""Cells of text: their spacing, and whether they spell numbers, truth values or nothing."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyrobcens.maths.arrays import Floats

# What pandas.read_csv reads as missing, unless spaces surround it.
MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"})
TRUTH = {"true": 1.0, "false": 0.0}

# A number with separators, a currency or percent sign, or an accountant's brackets.
_DRESSED_NUMBER = re.compile(
    r"[-+(]?[$€£¥]? ?[-+]?[.,]?\d[\d.,'\u2019 ]*(?:e[-+]?\d+)? ?[%$€£¥]?[-)]?", re.IGNORECASE
)


def tidy(cell: object) -> str:
    """A cell with single spaces between its words, none around them, and a plain minus sign."""
    return " ".join(str(cell).split()).replace("\N{MINUS SIGN}", "-")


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
    return 2 * sum(bool(_DRESSED_NUMBER.fullmatch(cell)) for cell in sample) > len(sample)


def advice_on_numbers(cells: Sequence[str]) -> str:
    """How to turn the cells that are not plain numbers into numbers."""
    if any(cell.startswith(("<", ">", "≤", "≥")) for cell in cells):
        return "Only the response of a censored model, such as tobit, can hold cells like '<0.5'."
    if any(_DRESSED_NUMBER.fullmatch(cell) for cell in cells):
        return (
            "If they have decimal commas or thousands separators, tell pandas.read_csv with "
            "decimal=',' or thousands=; remove any currency or percent signs."
        )
    return "Correct them or, if they mean 'missing', list them in pandas.read_csv(na_values=)."
