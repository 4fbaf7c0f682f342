"""The rows under the coefficients of a regression table. None stands for a frame's column."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from numbers import Integral
from string import ascii_lowercase
from typing import Any

import pandas as pd

from pyrobcens.core.messages import as_list, nearest
from pyrobcens.data.design import Design
from pyrobcens.errors import DataError
from pyrobcens.results.base import Results
from pyrobcens.results.figures import Style
from pyrobcens.results.rendering import Cell
from pyrobcens.results.tabular import STATISTICS

_COUNTS = ("N", "censored", "outliers", "n_clusters")
# Only differences in these mean anything, and only between likelihoods of the same observations.
_LIKELIHOODS = ("ll", "aic", "bic")
_CHECKSUMS = 2**64  # at which a sum of hashes wraps round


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
    keys = [f and (f._is_discrete, f.design.sum(_checksum) % _CHECKSUMS) for f in fits]
    letters = dict(zip(dict.fromkeys(filter(None, keys)), cycle(ascii_lowercase), strict=False))
    return [letters[key] if key and len(letters) > 1 else "" for key in keys]


def _checksum(design: Design) -> int:
    """The sum of a hash of what each row's likelihood is of, in any order or partition of rows."""
    c, weights = design.censoring, design.sampling.weights
    response = (design.y, design.y) if c is None else (c.lower, c.upper, *(c.truncation or ()))
    given = [1.0 if own is None else own for own in (weights, design.trials)]
    # The likelihood of a fit with instruments is of the endogenous columns too.
    endogenous = (design.X[:, j] for j in design.endogenous)
    rows = pd.DataFrame(dict(enumerate([*response, *given, *endogenous]))) + 0.0
    return int(pd.util.hash_pandas_object(rows, index=False).to_numpy().sum())
