"""How the numbers of a regression table are written."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.messages import as_list, between, one_of
from pyrobcens.errors import DataError
from pyrobcens.results.rendering import Cell

BELOW = {
    "std_error": "Standard errors in parentheses.",
    "statistic": "t or z statistics in parentheses.",
    "p_value": "p-values in parentheses.",
    "interval": "95% confidence intervals in brackets.",
    None: "",
}
_DIGITS, _MOST_DIGITS = 4, 15
# Outside these powers of ten, a figure is written with an exponent.
_PLAIN_EXPONENTS = range(-4, 7)


@dataclass(frozen=True)
class Style:
    """How numbers are written."""

    below: str | None
    levels: list[float]
    digits: int
    decimals: int | None

    @classmethod
    def of(cls, below: str | None, stars: Any, digits: int | None, decimals: int | None) -> Style:
        if digits is not None and decimals is not None:
            raise DataError("Give digits= for significant digits or decimals=, but not both.")
        one_of("digits", digits, [None, *range(1, _MOST_DIGITS + 1)])
        one_of("decimals", decimals, [None, *range(_MOST_DIGITS + 1)])
        levels = sorted((between("stars", level, 0, 1) for level in as_list(stars)), reverse=True)
        places = None if decimals is None else int(decimals)
        return cls(one_of("below", below, BELOW), levels, int(digits or _DIGITS), places)

    @property
    def key_to_stars(self) -> str:
        return ", ".join(f"{'*' * k} p<{level:g}" for k, level in enumerate(self.levels, 1))

    def figure(self, value: float) -> str:
        """Without fixed decimals, only a very large or small number gets an exponent."""
        if np.isnan(value):
            return ""
        if self.decimals is not None:
            return f"{value:z.{self.decimals}f}"
        if np.isinf(value) or value == 0:
            return f"{value:zg}"
        scientific = f"{value:.{self.digits - 1}e}"
        exponent = int(scientific.partition("e")[2])
        plain = f"{value:.{max(self.digits - 1 - exponent, 0)}f}"
        return plain if exponent in _PLAIN_EXPONENTS else scientific

    def estimate(self, row: Any) -> tuple[Cell, Cell]:
        """The cell of a row of a tidy frame, and the one under it."""
        stars = "*" * sum(row.p_value < level for level in self.levels)
        estimate, below = Cell(self.figure(row.estimate), stars, figure=True), self.below
        if below is None or np.isnan(row.conf_low if below == "interval" else getattr(row, below)):
            return estimate, Cell()
        if below == "interval":
            text = f"[{self.figure(row.conf_low)}, {self.figure(row.conf_high)}]"
        elif below == "p_value" and self.decimals and row.p_value < 10.0**-self.decimals:
            text = f"(<{self.figure(10.0**-self.decimals)})"
        else:
            text = f"({self.figure(getattr(row, below))})"
        return estimate, Cell(text, figure=True)

    def cell(self, value: Any) -> Cell:
        """A closing row's cell, which may hold anything."""
        if isinstance(value, bool | np.bool_):
            return Cell("yes" if value else "no")
        if isinstance(value, Integral):
            return Cell(f"{int(value):,}", figure=True)
        if isinstance(value, Real):
            return Cell(self.figure(float(value)), figure=True)
        return Cell() if value is None or value is pd.NA else Cell.of(value)
