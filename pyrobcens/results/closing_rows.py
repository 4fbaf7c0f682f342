"""The rows under the coefficients of a regression table. None stands for a frame's column."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.messages import nearest
from pyrobcens.data.design import Design
from pyrobcens.errors import DataError
from pyrobcens.results.alignment import as_list
from pyrobcens.results.base import Results
from pyrobcens.results.figures import Style
from pyrobcens.results.rendering import Cell
from pyrobcens.results.tabular import STATISTICS

_COUNTS = ("N", "censored", "outliers", "n_clusters")
# Only differences in these mean anything, and only between likelihoods of the same observations.
_LIKELIHOODS = ("ll", "aic", "bic")


def statistic_rows(
    key: str, fits: Sequence[Results | None], style: Style
) -> list[tuple[str, list[Cell]]]:
    """The closing rows that one key stands for, unless they apply to none of the fits."""
    if key == "model":
        return list(_model_rows(fits, style))
    values = [fit and fit.__maketables_stat__(key) for fit in fits]
    if key in _LIKELIHOODS:
        letters = _likelihood_letters(
            [f if f and f.__maketables_stat__("ll") else None for f in fits]
        )
        line = [
            Cell() if value is None else Cell(f"{value:.2f}", letter, figure=True)
            for value, letter in zip(values, letters, strict=True)
        ]
    elif key in _COUNTS:
        line = [Cell() if v is None else Cell(f"{v:,.12g}", figure=True) for v in values]
    else:
        line = list(map(style.cell, values))
    return [(STATISTICS[key][0], line)] * any(cell.text for cell in line)


def effects_rows(fits: Sequence[Results | None], style: Style) -> list[tuple[str, list[Cell]]]:
    """For each factor that some fit absorbs, whether each has its effects, if only as dummies."""
    names = dict.fromkeys(g.name for fit in fits if fit for g in fit.design.absorbed)
    return [
        (f"{name} effects", [style.cell(fit and _has_effects(fit.design, name)) for fit in fits])
        for name in names
    ]


def _has_effects(design: Design, name: str) -> bool:
    is_term = any(len(b.parts) == 1 and b.variables == {name} for b in design.encoder.blocks)
    has_dummies = is_term and any(factor.name == name for factor in design.factors)
    return has_dummies or any(grouping.name == name for grouping in design.absorbed)


def _model_rows(fits: Sequence[Results | None], style: Style) -> Iterator[tuple[str, list[Cell]]]:
    lines = [fit._closing_lines() if fit else {} for fit in fits]
    for title in dict.fromkeys(title for own in lines for title in own):
        yield title, [style.cell(own.get(title)) for own in lines]


def own_rows(
    rows: Mapping[str, Any], heads: Sequence[Cell], style: Style
) -> Iterator[tuple[str, list[Cell]]]:
    names = list(map(str, heads))
    if not isinstance(rows, Mapping):
        raise DataError("rows= takes a dict, as in rows={'Controls': ['no', 'yes']}.")
    for title, given in rows.items():
        cells = as_list(given)
        if isinstance(given, Mapping) or (
            isinstance(given, pd.Series) and given.index.dtype.kind != "i"
        ):
            by_head = {str(Cell.of(head)): cell for head, cell in given.items()}
            for head in (head for head in by_head if head not in names):
                raise DataError(f"rows= names the column {head!r}. {nearest(head, names)}")
            cells = [by_head.get(name) for name in names]
        if len(cells) != len(names):
            raise DataError(
                f"The row {title!r} needs a cell for each of the {len(names)} columns, but has "
                f"{len(cells)}. Write None for an empty one."
            )
        # A whole number here may be a year, which takes no comma.
        whole = (isinstance(c, Integral) and not isinstance(c, bool) for c in cells)
        line = [
            Cell(str(c), figure=True) if w else style.cell(c)
            for c, w in zip(cells, whole, strict=True)
        ]
        yield title if isinstance(title, str) else str(title), line


def _likelihood_letters(fits: Sequence[Results | None]) -> list[str]:
    """A letter for each set of observations that some likelihood is of, if there are several."""
    distinct: list[Results] = []
    letters = []
    for fit in fits:
        same = [fit is not None and _same_observations(fit, other) for other in distinct]
        if fit and not any(same):
            distinct.append(fit)
        letters.append(ascii_lowercase[[*same, True].index(True) % len(ascii_lowercase)])
    return letters if len(distinct) > 1 else [""] * len(fits)


def _same_observations(first: Results, second: Results) -> bool:
    def observations(fit: Results) -> tuple[Any, ...]:
        design, c = fit.design, fit.design.censoring
        # The likelihood of a fit with instruments is of the endogenous columns too.
        modelled = design.X[:, list(design.endogenous)]
        common = fit._is_discrete, design.sampling.weights, design.trials, modelled
        if c is None:
            y = np.nan_to_num(design.y, nan=np.inf)  # a row that is not selected has none
            return *common, y, y, None, None
        return *common, c.lower, c.upper, *(c.truncation or (None, None))

    return all(map(np.array_equal, observations(first), observations(second)))
