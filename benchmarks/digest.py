"""The table of fits in short: a row for each estimator, and a column for each size."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from benchmarks.fits import HEADER


def digest(rows: Sequence[Sequence[str]]) -> pd.DataFrame:
    """Over the kinds of data: our median time, and the geometric mean and range of R's over it."""
    table = pd.DataFrame(rows, columns=HEADER)
    table = table.assign(
        ms=_numbers(table["ours, ms"]),
        r=_numbers(table["R / ours"]),
        peer=_numbers(table["fastest Python peer / ours"]),
    )
    cells = table.groupby(["estimator", "size"], sort=False).apply(
        lambda t: (
            f"{_short(t.ms.median())} ms, {_short(np.exp(np.log(t.r).mean()))}x ({_span(t.r)[:-1]})"
        )
    )
    wide = cells.unstack().loc[table["estimator"].unique(), table["size"].unique()]
    return wide.assign(**{"Python peers": table.groupby("estimator").peer.agg(_span)}).fillna("")


def _numbers(cells: pd.Series) -> pd.Series:
    return cells.str.replace(",", "").str.extract(r"^([\d.]+)")[0].astype(float)


def _short(value: float) -> str:
    return f"{value:.{int(value < 10)}f}"


def _span(ratios: pd.Series) -> str:
    ends = dict.fromkeys(map(_short, (ratios.min(), ratios.max())))
    return " to ".join(ends) + "x" if ratios.notna().any() else ""
