"""What a call asks of a Dask frame, and the refusal, before any work, of what cannot be done."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.data.build import RowOptions, cluster_ways
from pyrobcens.data.design import Design
from pyrobcens.data.formula.forms import describe
from pyrobcens.data.formula.functions import reads_whole_column
from pyrobcens.data.formula.parsing import Expression
from pyrobcens.data.formula.syntax import left_side
from pyrobcens.data.partitioned.sketch import Sketcher
from pyrobcens.data.source import open_source
from pyrobcens.data.table import Table
from pyrobcens.data.text import tidy
from pyrobcens.errors import DataError


def unsupported(what: str, advice: str = "Fit data.compute() if it fits in memory.") -> DataError:
    return DataError(f"A fit to a Dask frame cannot have {what}. {advice}")


@dataclass(frozen=True)
class Plan:
    """The columns to read, by their labels in the frame.

    `response_formula` is the response on an intercept alone, which reads `response_columns`.
    """

    formula: str
    columns: list[object]
    response_formula: str
    response_columns: list[object]
    ways: tuple[str, ...]
    sketcher: Sketcher

    @classmethod
    def of(
        cls, formula: Any, data: Any, options: RowOptions, limits: Mapping[str, Any], ends: int
    ) -> Plan:
        """`limits` are the options that state censoring, and `ends` the number of responses."""
        ways = cluster_ways(options.cluster)
        per_row = {"offset": options.offset, "weights": options.weights, **limits}
        for option, value in [*per_row.items(), *(("cluster", way) for way in ways)]:
            if not (value is None or np.isscalar(value)):
                raise unsupported(f"{option}= as an array", "Make it a column, and pass its name.")
        labels = {tidy(label): label for label in data.columns}
        empty = Table(tuple(map(tidy, data.columns)), pd.RangeIndex(0), lambda _: pd.Series())
        given = [*per_row.values(), *ways]
        source = open_source(
            formula, empty, None, None, intercept=True, options=given, responses=ends
        )
        for form in source.formula.forms:
            raise unsupported(describe(form))
        responses, expressions = source.formula.responses, source.formula.expressions
        for e in (*responses, *expressions):
            if e.code and any(map(reads_whole_column, e.code.walk())):
                raise _whole_column(e)

        def labelled(names: Iterable[Any]) -> list[object]:
            chosen = [tidy(name) for name in names if isinstance(name, str)]
            return list({labels[name]: 0 for name in chosen if empty.column(name) is not None})

        def text(among: list[object]) -> list[object]:
            return [label for label in among if data.dtypes[label].kind not in "fiuMm"]

        predictors = labelled(name for e in expressions for name in e.variables)
        response = labelled([*(name for e in responses for name in e.variables), *per_row.values()])
        flags = labelled(value for option, value in limits.items() if option.endswith("_censored"))
        declared = labelled(e.variables[0] for e in expressions if e.marks_factor)
        factors = list(dict.fromkeys([*text(predictors), *declared]))
        used = {*predictors, *response, *labelled(ways)}
        return cls(
            formula,
            [label for label in data.columns if label in used],
            f"{left_side(formula)} ~ 1",
            response,
            tuple(ways),
            Sketcher(
                factors, response, list(dict.fromkeys([*text(response), *flags])), data.npartitions
            ),
        )


def check_learnt(design: Design) -> None:
    """Refuse a method, such as ``x.mean()``, that turns out to have read a whole column."""
    for expression, transform in design.encoder.transforms.items():
        if transform.learnt.summaries or transform.learnt.across_rows:
            raise _whole_column(expression)


def _whole_column(expression: Expression) -> DataError:
    return unsupported(
        f"{expression.label!r}, whose value in one row depends on the other rows",
        "Compute it as a column first, or write out its constants, as in I(x - 40), "
        "poly(x, 2, raw=TRUE) or cut(x, c(0, 10, 20)).",
    )
