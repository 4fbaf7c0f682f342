"""The summary of a fit, for a terminal and for a notebook."""

import numpy as np
import pandas as pd

from pyrobcens.data.design import Design
from pyrobcens.results.rendering import Document

Facts = list[tuple[str, str]]

_ALIGN = ("left", "decimal", "decimal", "right", "right", "decimal", "decimal")
# A statistic larger than this is written with an exponent, and a p-value smaller as a bound.
_LARGEST_STATISTIC, _SMALLEST_P = 1e5, 0.001
_TIMES = ("time", "duration")
_SECONDS_A_DAY, _DAYS_A_YEAR = 86_400, 365.25


def number(value: float, digits: int = 6) -> str:
    """A figure to so many significant digits; blank if there is none."""
    return "" if np.isnan(value) else f"{value:.{digits}g}"


def time_notes(design: Design, params: pd.Series) -> list[str]:
    """The unit of the coefficients of each date and duration, which are counted in seconds."""
    transforms = (t for equation in design.predictors for t in equation.encoder.transforms.values())
    notes = []
    for name in dict.fromkeys(t.expression.label for t in transforms if t.kind in _TIMES):
        if name in design.names:
            daily = params[name] * _SECONDS_A_DAY
            notes.append(
                f"The slope of {name!r} is per second: {number(daily)} a day, or "
                f"{number(daily * _DAYS_A_YEAR)} a year."
            )
        else:
            notes.append(f"Slopes in {name!r} are per second. A day has {_SECONDS_A_DAY:,}.")
    return notes


class Summary(Document):
    """A title, facts about the fit, a `table` with the columns of ``tidy()``, and notes."""

    table: pd.DataFrame

    def __init__(
        self,
        title: str,
        facts: Facts,
        table: pd.DataFrame,
        notes: list[str],
        statistic: str,
        alpha: float,
    ) -> None:
        tail = 100 * alpha / 2
        header = ["", "estimate", "std. error", statistic, f"P>|{statistic}|"]
        header += [f"{tail:g}%", f"{100 - tail:g}%"]
        shown = 2 if table.iloc[:, 1:].isna().all(axis=None) else len(header)
        super().__init__(
            title=title,
            facts=facts,
            header=header[:shown],
            body=[_line(*row)[:shown] for row in table.itertuples()],
            align=_ALIGN[:shown],
            notes=notes,
        )
        self.table = table


def _line(
    name: object, estimate: float, error: float, t: float, p: float, low: float, high: float
) -> list[str]:
    statistic = f"{t:.2f}" if abs(t) < _LARGEST_STATISTIC else number(t, 3)
    p_value = "" if np.isnan(p) else f"<{_SMALLEST_P}" if p < _SMALLEST_P else f"{p:.3f}"
    figures = [number(estimate, 7), number(error), statistic, p_value, number(low), number(high)]
    return [str(name), *figures]
