"""The summary of a fit, for a terminal and for a notebook."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

Facts = list[tuple[str, str]]

_WIDTH = 88


def number(value: float, digits: int = 6) -> str:
    """A figure to so many significant digits; blank if there is none."""
    return "" if np.isnan(value) else f"{value:.{digits}g}"


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """A title, facts about the fit, a table with the columns of ``tidy()``, and notes."""

    title: str
    facts: Facts
    table: pd.DataFrame
    notes: list[str]
    statistic: str
    alpha: float

    def _cells(self) -> tuple[list[str], list[list[str]]]:
        z, tail = self.statistic, 100 * self.alpha / 2
        header = ["", "estimate", "std. error", z, f"P>|{z}|", f"{tail:g}%", f"{100 - tail:g}%"]
        rows = [
            [
                str(name),
                number(estimate, 7),
                number(error),
                "" if np.isnan(t) else f"{t:.2f}" if abs(t) < 1e5 else number(t, 3),
                "" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}",
                number(low),
                number(high),
            ]
            for name, estimate, error, t, p, low, high in self.table.itertuples()
        ]
        shown = 2 if self.table["std_error"].isna().all() else len(header)
        return header[:shown], [row[:shown] for row in rows]

    def __repr__(self) -> str:
        from tabulate import tabulate

        header, rows = self._cells()
        align = ["left", "decimal", "decimal", "right", "right", "decimal", "decimal"][
            : len(header)
        ]
        table = tabulate(rows, header, disable_numparse=True, colalign=align)
        facts = tabulate(self.facts, tablefmt="plain", disable_numparse=True)
        notes = "\n".join(textwrap.fill(note, _WIDTH) for note in self.notes)
        return "\n\n".join(part for part in (self.title, facts, table, notes) if part)

    def _repr_html_(self) -> str:
        from tabulate import tabulate

        header, rows = self._cells()
        align = ["left"] + ["right"] * (len(header) - 1)
        table = tabulate(rows, header, "html", disable_numparse=True, colalign=align)
        facts = "".join(
            f'<tr><th style="text-align: left;">{escape(name)}</th>'
            f'<td style="text-align: left;">{escape(value)}</td></tr>'
            for name, value in self.facts
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        title = f"<p><strong>{escape(self.title)}</strong></p>"
        # The classes stop MathJax from reading dollar signs in names as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{title}<table>{facts}</table>'
            f"{table}{notes}</div>"
        )
