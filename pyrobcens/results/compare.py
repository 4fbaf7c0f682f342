"""Several fits side by side, as text, HTML, LaTeX, Markdown or a data frame."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from tabulate import tabulate

from pyrobcens.core.messages import between, nearest, one_of
from pyrobcens.errors import DataError
from pyrobcens.results.base import Results
from pyrobcens.results.tabular import STATISTICS

Below = Literal["std_error", "statistic", "p_value", "interval"]

_BELOW = {
    "std_error": "Standard errors in parentheses.",
    "statistic": "t or z statistics in parentheses.",
    "p_value": "p-values in parentheses.",
    "interval": "95% confidence intervals in brackets.",
    None: "",
}
_DEFAULT_STATISTICS = ("N", "censored", "n_clusters", "scale", "se_type")
_COUNTS = ("N", "censored", "outliers", "n_clusters")
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"≤": r"$\leq$", "≥": r"$\geq$", "\N{GREEK SMALL LETTER MU}": r"$\mu$"}
)


class Cell(NamedTuple):
    """Text that may be the user's, or a figure of ours with its stars."""

    text: str = ""
    stars: int = 0
    figure: bool = False

    def __str__(self) -> str:
        return self.text + "*" * self.stars


Row = Sequence[Cell]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """The table that `compare` makes. It prints as text, and shows as HTML in a notebook."""

    header: Row
    body: Sequence[Row]
    footer: Sequence[Row]
    note: str
    numbers: pd.DataFrame

    def tidy(self) -> pd.DataFrame:
        """The numbers in full: each fit's ``tidy()``, indexed by fit and term."""
        return self.numbers.copy()

    def to_frame(self) -> pd.DataFrame:
        """The cells as they are printed, with a column for each fit."""
        header, *rows = self._written(str)
        return pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], header[1:])

    def to_text(self) -> str:
        """Plain text, with the figures aligned on their decimal points."""
        names, *columns = zip(self.header, *self.body, *self.footer, strict=True)
        rows = list(zip(map(str, names), *map(_aligned, columns), strict=True))
        align = ["left", *[None] * len(columns)]
        table = tabulate(rows, tablefmt="plain", disable_numparse=True, colalign=align)
        lines = table.splitlines()
        rule = "-" * max(map(len, lines))
        return "\n".join([*self._ruled(lines, rule, rule, rule), self.note]).rstrip()

    def to_markdown(self) -> str:
        """A pipe table."""
        header, *rows = self._written(_markdown)
        table = tabulate(rows, header, "pipe", disable_numparse=True, colalign=self._alignment)
        return f"{table}\n\n{_markdown(Cell(self.note))}".rstrip()

    def to_html(self) -> str:
        """An HTML fragment."""
        header, *rows = self._written(_html)
        table = tabulate(
            rows, header, "unsafehtml", disable_numparse=True, colalign=self._alignment
        )
        # The classes stop MathJax from reading dollar signs in names as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{escape(self.note)}</p></div>'

    def to_latex(self) -> str:
        r"""A ``tabular`` environment, which needs ``\usepackage{booktabs}``."""
        rows, width = [" & ".join(row) + r" \\" for row in self._written(_latex)], len(self.header)
        lines = [rf"\begin{{tabular}}{{l{'c' * (width - 1)}}}"]
        lines += self._ruled(rows, r"\toprule", r"\midrule", r"\bottomrule")
        lines += [
            rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {line.translate(_LATEX)}}} \\"
            for line in self.note.splitlines()
        ]
        return "\n".join([*lines, r"\end{tabular}"])

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()

    @property
    def _alignment(self) -> list[str]:
        return ["left", *["center"] * (len(self.header) - 1)]

    def _ruled(self, lines: list[str], top: str, middle: str, bottom: str) -> list[str]:
        body, footer = lines[1 : 1 + len(self.body)], lines[1 + len(self.body) :]
        return [top, lines[0], middle, *body, *[middle] * bool(footer), *footer, bottom]

    def _written(self, write: Callable[[Cell], str]) -> list[list[str]]:
        return [[write(cell) for cell in row] for row in (self.header, *self.body, *self.footer)]


def compare(
    *fits: Results | Sequence[Results] | Mapping[Any, Results],
    terms: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    below: Below | None = "std_error",
    stars: Sequence[float] | None = (0.05, 0.01, 0.001),
    statistics: Sequence[str] | None = None,
    digits: int = 4,
) -> Comparison:
    """Set fits side by side, with standard errors, stars and the number of observations.

    Parameters
    ----------
    *fits : dict, list or several fits
        A dict's keys head the columns. Otherwise the estimators' names do.
    terms : list of str, optional
        The coefficients to show, in order. A factor's name stands for all its levels. By default
        all of them, with the intercept last.
    labels : dict, optional
        Other names for coefficients, responses or the statistics' rows.
    below : {"std_error", "statistic", "p_value", "interval", None}
        What stands under each estimate.
    stars : list of float or None
        An estimate gets a star for each of these levels that its p-value is below.
    statistics : list of str, optional
        The closing rows, from ``"N"``, ``"censored"``, ``"outliers"``, ``"n_clusters"``,
        ``"scale"``, ``"r2"``, ``"adj_r2"``, ``"pseudo_r2"``, ``"ll"``, ``"aic"``, ``"bic"`` and
        ``"se_type"``. A row that applies to none of the fits is left out.
    digits : int
        Significant digits.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> model, stars = "light ~ temperature", rc.datasets.stars()
    >>> table = rc.compare({"ls": rc.ols(model, stars), "mm": rc.mm(model, stars)})
    >>> table.to_frame().loc["temperature"].to_dict()
    {'ls': '-0.4133', 'mm': '2.253**'}
    """
    named = _named(fits)
    note = _BELOW[one_of("below", below, _BELOW)]
    digits = int(one_of("digits", digits, range(1, 16)))
    levels = sorted((between("stars", level, 0, 1) for level in _listed(stars)), reverse=True)
    key = ", ".join(f"{'*' * k} p<{level:g}" for k, level in enumerate(levels, 1))
    tables = {name: fit.tidy() for name, fit in named.items()}

    def label(name: str) -> Cell:
        return Cell(_one_line((labels or {}).get(name, name)))

    body: list[Row] = []
    shown = _terms(list(named.values()), terms)
    columns = [
        [_estimate(row, below, levels, digits) for row in table.reindex(shown).itertuples()]
        for table in tables.values()
    ]
    for term, *cells in zip(shown, *columns, strict=True):
        estimates, under = zip(*cells, strict=True)
        body += [[label(term), *estimates], *[[Cell(), *under]] * any(c.text for c in under)]

    footer: list[Row] = []
    if len({fit.endog_names for fit in named.values()}) > 1:
        footer.append([label("Response"), *(label(fit.endog_names) for fit in named.values())])
    for name in _DEFAULT_STATISTICS if statistics is None else _listed(statistics):
        title, _ = STATISTICS[one_of("statistics", name, STATISTICS)]
        row = [_statistic(name, fit.__maketables_stat__(name), digits) for fit in named.values()]
        footer += [[label(title), *row]] * any(cell.text for cell in row)

    numbers = pd.concat(tables, names=["fit", "term"])
    return Comparison([Cell(), *map(Cell, named)], body, footer, f"{note}\n{key}".strip(), numbers)


def _named(given: tuple[Any, ...]) -> dict[str, Results]:
    fits = given[0] if len(given) == 1 and isinstance(given[0], Mapping | list | tuple) else given
    values = list(fits.values() if isinstance(fits, Mapping) else fits)
    others = [type(fit).__name__ for fit in values if not isinstance(fit, Results)]
    if others or not values:
        raise DataError(
            "compare takes pyrobcens fits, as in compare({'ls': ls, 'mm': mm}), but got "
            f"{others[0] if others else 'none'}. To mix them with other libraries' fits, use "
            "maketables."
        )
    if isinstance(fits, Mapping):
        names = [_one_line(name) for name in fits]
    else:
        names = [fit.estimator for fit in values]
    if len(set(names)) < len(names):
        names = [f"({k}) {name}" for k, name in enumerate(names, 1)]
    return dict(zip(names, values, strict=True))


def _terms(fits: Sequence[Results], chosen: Sequence[str] | None) -> list[str]:
    """The coefficients of these terms, or of all, in any of the fits."""
    known = dict.fromkeys(name for fit in fits for name in fit.design.names)
    if chosen is None:
        return sorted(known, key=lambda name: name == "Intercept")
    shown = []
    for term in _listed(chosen):
        columns = [f.design.names[j] for f in fits for j in f.design.encoder.terms.get(term, ())]
        if not columns and term not in known:
            raise DataError(f"No fit has the term {term!r}. {nearest(str(term), known)}")
        shown += columns or [term]
    return list(dict.fromkeys(shown))


def _listed(values: Any) -> list[Any]:
    return [] if values is None else [values] if np.isscalar(values) else list(values)


def _one_line(name: object) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in str(name)).split())


def _estimate(row: Any, below: str | None, levels: list[float], digits: int) -> tuple[Cell, Cell]:
    """A coefficient's cell, and the one under it."""
    estimate = Cell(_figure(row.estimate, digits), sum(row.p_value < p for p in levels), True)
    if below is None or np.isnan(row.std_error):
        return estimate, Cell()
    if below == "interval":
        text = f"[{_figure(row.conf_low, digits)}, {_figure(row.conf_high, digits)}]"
    else:
        text = f"({_figure(getattr(row, below), digits)})"
    return estimate, Cell(text, figure=True)


def _statistic(name: str, value: Any, digits: int) -> Cell:
    if value is None or isinstance(value, str):
        return Cell(value or "")
    if name in ("ll", "aic", "bic"):  # only their differences matter
        return Cell(f"{value:.2f}", figure=True)
    return Cell(f"{value:,.12g}" if name in _COUNTS else _figure(value, digits), figure=True)


def _figure(value: float, digits: int) -> str:
    """So many significant digits, with an exponent only if the number is very large or small."""
    if not np.isfinite(value) or value == 0:
        return "" if np.isnan(value) else f"{value + 0.0:g}"
    scientific = f"{value:.{digits - 1}e}"
    exponent = int(scientific.partition("e")[2])
    return f"{value:.{max(digits - 1 - exponent, 0)}f}" if -5 < exponent < 7 else scientific


def _aligned(column: Sequence[Cell]) -> list[str]:
    """A column's cells at one width: figures on their first decimal point, and text centred."""
    wholes = [len(re.split(r"[.)]", cell.text)[0]) if cell.figure else 0 for cell in column]
    lead = max(wholes)
    cells = [" " * (lead - n) * c.figure + str(c) for c, n in zip(column, wholes, strict=True)]
    block = max(len(text) * cell.figure for text, cell in zip(cells, column, strict=True))
    width = max(map(len, cells))
    return [
        (text.ljust(block) if cell.figure else text).center(width)
        for text, cell in zip(cells, column, strict=True)
    ]


def _markdown(cell: Cell) -> str:
    text = re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", escape(cell.text, quote=False))
    return text + r"\*" * cell.stars


def _html(cell: Cell) -> str:
    text = cell.text.replace("-", "\N{MINUS SIGN}") if cell.figure else cell.text
    return escape(text) + f"<sup>{'*' * cell.stars}</sup>" * bool(cell.stars)


def _latex(cell: Cell) -> str:
    if not (cell.figure and cell.text):
        # Unbraced, these would be read as an argument of the line break before, or as a dash.
        return re.sub(r"^[\[*]|-(?=-)", r"{\g<0>}", cell.text.translate(_LATEX))
    text = re.sub(r",(?! )", "{,}", re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", cell.text))
    return f"${text}$" + f"$^{{{'*' * cell.stars}}}$" * bool(cell.stars)
