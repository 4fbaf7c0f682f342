"""Several fits side by side, as text, HTML, LaTeX, Markdown or a data frame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

import pandas as pd

from pyrobcens.core.messages import as_list, one_of
from pyrobcens.results.alignment import Aligned, Labels, Source
from pyrobcens.results.base import Results
from pyrobcens.results.closing_rows import effects_rows, own_rows, statistic_rows
from pyrobcens.results.figures import BELOW, Style
from pyrobcens.results.rendering import Cell, Line, RuledDocument
from pyrobcens.results.tabular import STATISTICS

Below = Literal["std_error", "statistic", "p_value", "interval"]

_ALPHA = 0.05
_DEFAULT_STATISTICS = ("N", "censored", "n_clusters", "scale", "model", "se_type")
_INCOMPARABLE = (
    "Likelihoods with different letters cannot be compared: they are of other rows, weights, "
    "limits or variables, or of the response on another scale."
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(RuledDocument):
    """The table that `compare` makes. It prints as text, and shows as HTML in a notebook."""

    numbers: pd.DataFrame

    def tidy(self) -> pd.DataFrame:
        """The numbers in full: each column's ``tidy()``, indexed by fit and term."""
        return self.numbers.copy()

    def to_frame(self) -> pd.DataFrame:
        """The cells as they are printed, with a column for each fit."""
        header, *rows = self._written(str)
        return pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], header[1:])


def compare(
    *fits: Source | Sequence[Source] | Mapping[Any, Source],
    terms: Sequence[str] | None = None,
    drop: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    below: Below | None = "std_error",
    stars: Sequence[float] | None = (0.05, 0.01, 0.001),
    statistics: Sequence[str] | None = None,
    rows: Mapping[str, Sequence[Any] | Mapping[Any, Any]] | None = None,
    notes: Sequence[str] | None = None,
    digits: int | None = None,
    decimals: int | None = None,
) -> Comparison:
    """Set fits side by side, with standard errors, stars and the number of observations.

    Any text that you pass is escaped, unless it is marked as `Raw`.

    Parameters
    ----------
    *fits : dict, list or several fits
        A dict's keys head the columns. Otherwise the estimators' names do. In place of a fit, give
        any frame with the columns of ``tidy()``, such as ``fit.marginal_effects()``.
    terms : list of str, optional
        The coefficients to show, in order. A factor's name stands for all its levels, and that of a
        further equation, such as ``"log(sigma)"``, for all of it. By default all, with the
        intercept last.
    drop : list of str, optional
        Those to leave out, named in the same way, or a row such as ``"firm effects"``.
    labels : dict, optional
        Other names for variables, coefficients, equations, responses or the closing rows.
    below : {"std_error", "statistic", "p_value", "interval", None}
        What stands under each estimate.
    stars : list of float or None
        An estimate gets a star for each of these levels that its p-value is below.
    statistics : list of str, optional
        The closing rows, from ``"N"``, ``"censored"``, ``"outliers"``, ``"n_clusters"``, the
        ``"mean"`` of the response, ``"scale"``, ``"r2"``, ``"adj_r2"``, ``"pseudo_r2"``, ``"ll"``,
        ``"aic"``, ``"bic"``, ``"se_type"`` and ``"model"``, for a model's own rows such as its
        first stage's F. A row that applies to none of the fits is left out.
    rows : dict, optional
        Closing rows of your own: for each label, a list with a cell for each column, or a dict of
        cells by the columns' heads.
    notes : list of str, optional
        Further notes under the table.
    digits, decimals : int, optional
        Significant digits, by default 4, or else a fixed number of decimal places.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> model, stars = "light ~ temperature", rc.datasets.stars()
    >>> table = rc.compare({"ls": rc.ols(model, stars), "mm": rc.mm(model, stars)})
    >>> table.to_frame().loc["temperature"].to_dict()
    {'ls': '-0.4133', 'mm': '2.253*'}
    """
    columns, renamed = Aligned.of(fits, _ALPHA, "compare"), Labels(labels)
    style = Style.of(below, stars, digits, decimals)
    known = [source if isinstance(source, Results) else None for source in columns.sources]
    effects, dropped = dict(effects_rows(known, style)), as_list(drop)
    own = list(own_rows({} if rows is None else rows, columns.heads, style))
    renamed.check(chain(columns.words, dict(own)))

    shown = columns.chosen(terms, [term for term in dropped if term not in effects])
    cells = [list(map(style.estimate, table.itertuples())) for table in columns.numbers(shown)]
    body: list[Line] = []
    for name, *pairs in zip(shown, *cells, strict=True):
        estimates, under = zip(*pairs, strict=True)
        body.append([name.labelled(renamed), *estimates])
        body += [[Cell(), *under]] * any(cell.text for cell in under)

    keys = _DEFAULT_STATISTICS if statistics is None else as_list(statistics)
    keys = [one_of("statistics", key, [*STATISTICS, "model"]) for key in keys]
    closing = [line for key in keys for line in statistic_rows(key, known, style)]
    absorbed = (row for row in effects.items() if row[0] not in dropped)
    footer = [[renamed[title], *line] for title, line in (*own, *absorbed, *closing)]
    if len({fit.endog_names for fit in known if fit}) > 1:
        responses = (renamed[fit.endog_names] if fit else Cell() for fit in known)
        footer.insert(0, [renamed["Response"], *responses])

    # Only its maker knows the coverage of a frame's intervals.
    key = BELOW[below] if all(known) else BELOW[below].replace("95% c", "C")
    lettered = any(cell.mark for _, line in closing for cell in line)
    ours = [key, style.key_to_stars, _INCOMPARABLE * lettered]
    indexed = (
        table.set_axis(list(map(str, names)))
        for table, names in zip(columns.tables, columns.names, strict=True)
    )
    return Comparison(
        header=["", *columns.heads],
        body=body,
        footer=footer,
        align=["left", *["center"] * len(known)],
        notes=[*filter(None, ours), *(n if isinstance(n, str) else str(n) for n in as_list(notes))],
        numbers=pd.concat(indexed, keys=list(map(str, columns.heads)), names=["fit", "term"]),
    )
