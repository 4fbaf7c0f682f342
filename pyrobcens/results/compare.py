"""Several fits side by side, as text, HTML, LaTeX, Markdown or a data frame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any, Literal

import numpy as np
import pandas as pd

from pyrobcens.core.messages import between, nearest, one_of
from pyrobcens.data.design import Design
from pyrobcens.data.formula.names import canonical, find
from pyrobcens.errors import DataError
from pyrobcens.results.base import Results
from pyrobcens.results.rendering import Cell, Line, RuledDocument, one_line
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
# Only differences in these mean anything, and only between likelihoods of the same observations.
_LIKELIHOODS = ("ll", "aic", "bic")
_INCOMPARABLE = (
    "Likelihoods with different letters cannot be compared: they are of other rows, weights or "
    "limits, or of the response on another scale."
)
# Outside these powers of ten, a figure is written with an exponent.
_PLAIN_EXPONENTS = range(-4, 7)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(RuledDocument):
    """The table that `compare` makes. It prints as text, and shows as HTML in a notebook."""

    numbers: pd.DataFrame

    def tidy(self) -> pd.DataFrame:
        """The numbers in full: each fit's ``tidy()``, indexed by fit and term."""
        return self.numbers.copy()

    def to_frame(self) -> pd.DataFrame:
        """The cells as they are printed, with a column for each fit."""
        header, *rows = self._written(str)
        return pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], header[1:])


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
    {'ls': '-0.4133', 'mm': '2.253*'}
    """
    named = _named(fits)
    note = _BELOW[one_of("below", below, _BELOW)]
    digits = int(one_of("digits", digits, range(1, 16)))
    levels = sorted((between("stars", level, 0, 1) for level in _listed(stars)), reverse=True)
    key = ", ".join(f"{'*' * k} p<{level:g}" for k, level in enumerate(levels, 1))
    tables = {name: fit.tidy() for name, fit in named.items()}

    # A label may be for any row that the table could show, so that one dict serves many tables.
    labelled = {"Response", *(title for title, _ in STATISTICS.values())}
    labelled |= {name for fit in named.values() for name in (fit.endog_names, *fit.design.names)}

    renamed = _renamed(labels or {}, labelled)

    def label(name: str) -> Cell:
        return Cell(one_line(renamed.get(name, name)))

    body: list[Line] = []
    shown = _terms(list(named.values()), terms)
    keys = list(map(canonical, shown))
    columns = [
        [_estimate(row, below, levels, digits) for row in table.reindex(keys).itertuples()]
        for table in (table.rename(index=canonical) for table in tables.values())
    ]
    for term, *cells in zip(shown, *columns, strict=True):
        estimates, under = zip(*cells, strict=True)
        body += [[label(term), *estimates], *[[Cell(), *under]] * any(c.text for c in under)]

    footer: list[Line] = []
    if len({fit.endog_names for fit in named.values()}) > 1:
        footer.append([label("Response"), *(label(fit.endog_names) for fit in named.values())])
    notes, letters = [note, key], _likelihood_letters(list(named.values()))
    for name in _DEFAULT_STATISTICS if statistics is None else _listed(statistics):
        title, _ = STATISTICS[one_of("statistics", name, STATISTICS)]
        row = [_statistic(name, fit.__maketables_stat__(name), digits) for fit in named.values()]
        if name in _LIKELIHOODS and any(letters):
            row = [c._replace(mark=c.text and a) for c, a in zip(row, letters, strict=True)]
            notes[2:] = [_INCOMPARABLE]
        footer += [[label(title), *row]] * any(cell.text for cell in row)

    numbers = pd.concat(tables, names=["fit", "term"])
    return Comparison(
        header=["", *named],
        body=body,
        footer=footer,
        align=["left", *["center"] * len(named)],
        notes=[note for note in notes if note],
        numbers=numbers,
    )


def _renamed(labels: Mapping[str, str], known: set[str]) -> dict[str, str]:
    """The labels by the known names that their keys are spellings of."""
    renamed: dict[str, str] = {}
    for typed, label in labels.items():
        names = [name for name in known if canonical(name) == canonical(str(typed))]
        if not names:
            raise DataError(
                f"labels= names {typed!r}, which none of the fits has. {nearest(str(typed), known)}"
            )
        renamed |= dict.fromkeys(names, label)
    return renamed


def _likelihood_letters(fits: Sequence[Results]) -> list[str]:
    """A letter for each set of observations that some likelihood is of, if there are several."""
    distinct: list[Results] = []
    letters = []
    for fit in fits:
        same = [_same_observations(fit, other) for other in distinct]
        if hasattr(fit, "llf") and not any(same):
            distinct.append(fit)
        letters.append(ascii_lowercase[[*same, True].index(True) % len(ascii_lowercase)])
    return letters if len(distinct) > 1 else []


def _same_observations(first: Results, second: Results) -> bool:
    def observations(design: Design) -> tuple[Any, ...]:
        c, weights = design.censoring, design.sampling.weights
        if c is None:
            return design.y, design.y, weights, None, None
        truncation = (c.left.values, c.right.values) if c.truncated else (None, None)
        return c.lower, c.upper, weights, *truncation

    return all(map(np.array_equal, observations(first.design), observations(second.design)))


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
        names = [one_line(name) for name in fits]
    else:
        names = [fit.estimator for fit in values]
    if len(set(names)) < len(names):
        names = [f"({k}) {name}" for k, name in enumerate(names, 1)]
    return dict(zip(names, values, strict=True))


def _terms(fits: Sequence[Results], chosen: Sequence[str] | None) -> list[str]:
    """The coefficients of these terms, or of all, in any of the fits."""
    first = _first_spellings(fits)
    known = first.values()
    if chosen is None:
        return sorted(known, key=lambda name: name == "Intercept")
    shown = []
    for term in _listed(chosen):
        designs = (fit.design for fit in fits)
        columns = [d.names[j] for d in designs for j in find(str(term), d.names, d.encoder.terms)]
        if not columns:
            raise DataError(f"No fit has the term {term!r}. {nearest(str(term), known)}")
        shown += [first[canonical(name)] for name in columns]
    return list(dict.fromkeys(shown))


def _first_spellings(fits: Sequence[Results]) -> dict[str, str]:
    """Each coefficient as the first fit to have it spells it, so that it gets one row."""
    first: dict[str, str] = {}
    for name in (name for fit in fits for name in fit.design.names):
        first.setdefault(canonical(name), name)
    return first


def _listed(values: Any) -> list[Any]:
    return [] if values is None else [values] if np.isscalar(values) else list(values)


def _estimate(row: Any, below: str | None, levels: list[float], digits: int) -> tuple[Cell, Cell]:
    """A coefficient's cell, and the one under it."""
    estimate = Cell(_figure(row.estimate, digits), "*" * sum(row.p_value < p for p in levels), True)
    if below is None or np.isnan(row.conf_low if below == "interval" else getattr(row, below)):
        return estimate, Cell()
    if below == "interval":
        text = f"[{_figure(row.conf_low, digits)}, {_figure(row.conf_high, digits)}]"
    else:
        text = f"({_figure(getattr(row, below), digits)})"
    return estimate, Cell(text, figure=True)


def _statistic(name: str, value: Any, digits: int) -> Cell:
    if value is None or isinstance(value, str):
        return Cell(value or "")
    if name in _LIKELIHOODS:
        return Cell(f"{value:.2f}", figure=True)
    return Cell(f"{value:,.12g}" if name in _COUNTS else _figure(value, digits), figure=True)


def _figure(value: float, digits: int) -> str:
    """So many significant digits, with an exponent only if the number is very large or small."""
    if not np.isfinite(value) or value == 0:
        return "" if np.isnan(value) else f"{value + 0.0:g}"
    scientific = f"{value:.{digits - 1}e}"
    exponent = int(scientific.partition("e")[2])
    return (
        f"{value:.{max(digits - 1 - exponent, 0)}f}" if exponent in _PLAIN_EXPONENTS else scientific
    )
