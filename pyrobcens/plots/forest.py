"""The coefficient plot: estimates with their intervals, across fits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import between
from pyrobcens.errors import DataError
from pyrobcens.plots.canvas import axes_or_new
from pyrobcens.plots.coordinates import Coordinate
from pyrobcens.plots.style import CUTOFF, dodged, point
from pyrobcens.plots.text import LITERAL, add_legend, one_line
from pyrobcens.results.alignment import Aligned, Labels, Source
from pyrobcens.results.base import Results

_MOST_ROWS = 100
# In inches: the figure's width, its height without rows, and what a row and each of its marks add.
_WIDTH, _FRAME, _PER_ROW, _PER_MARK = 6.0, 1.1, 0.2, 0.1
# Infinite estimates and ends are drawn this share of the range beyond the finite ones.
_BEYOND = 0.08


def coefficients(
    fits: Source | Sequence[Source] | Mapping[Any, Source],
    *,
    terms: Sequence[str] | None = None,
    drop: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    exponentiate: bool = False,
    alpha: float = 0.05,
    ax: Axes | None = None,
) -> Axes:
    """Estimates with their confidence intervals: a row for each term, and a mark for each fit.

    An arrow at the edge stands for an estimate, or the end of an interval, that is infinite.

    Parameters
    ----------
    fits, terms, drop, labels
        As in `compare`, so a frame such as ``fit.marginal_effects()`` can stand for a fit. Without
        `terms`, intercepts and further equations are left out. A label that matches nothing is
        passed over, so that a table's dict serves here too.
    exponentiate : bool
        Draw each fit's ``tidy(exponentiate=True)`` on a logarithmic axis. Frames must hold ratios.
    alpha : float
        One less the coverage of the fits' intervals.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> model, data = "affairs ~ age + rating", rc.datasets.affairs()
    >>> fits = {"LS": rc.ols(model, data), "Tobit": rc.tobit(model, data, left=0)}
    >>> [label.get_text() for label in rc.plots.coefficients(fits).get_yticklabels()]
    ['age', 'rating']
    """
    alpha = between("alpha", alpha, 0, 1)
    columns = Aligned.of([fits], alpha, "coefficients", ratios=exponentiate)
    renamed, shown = Labels(labels), columns.chosen(terms, drop)
    if terms is None:
        shown = [n for n in shown if n.term != "Intercept" and not n.equation] or shown
    if not 0 < len(shown) <= _MOST_ROWS:
        raise DataError(
            f"A coefficient plot takes from 1 to {_MOST_ROWS} rows, not {len(shown):,}. Choose "
            "them with terms= or drop=."
        )
    tables = (table[["estimate", "conf_low", "conf_high"]] for table in columns.numbers(shown))
    values = np.array([table.to_numpy().T for table in tables])
    if exponentiate:
        values = _log_ratios(values)
    ends = _beyond(values)
    drawn = np.exp(values.clip(*ends)) if exponentiate else values.clip(*ends)

    count, own = len(values), all(isinstance(source, Results) for source in columns.sources)
    ax = axes_or_new(ax, (_WIDTH, _FRAME + len(shown) * (_PER_ROW + _PER_MARK * count)))
    title = f"{'Ratio' if exponentiate else 'Estimate'} and {f'{100 * (1 - alpha):g}% ' * own}"
    axis = Coordinate(
        drawn.ravel(),
        title + "confidence interval",
        "log" if exponentiate else "number",
        shown=(float(exponentiate),),
        ordinary=np.inf,
    )
    axis.dress(ax, "x")
    ax.axvline(float(exponentiate), **CUTOFF)
    entries = [
        (
            _draw(
                ax, np.arange(len(shown), dtype=float) + dodged(k, count), drawn[k], values[k], k
            ),
            str(head),
        )
        for k, head in enumerate(columns.heads)
    ]
    names = [one_line(str(name.labelled(renamed))) for name in shown]
    ax.set_yticks(range(len(shown)), names, **LITERAL)
    ax.tick_params(axis="y", length=0)
    for edge in np.arange(len(shown) - 1) + 0.5 if count > 1 else ():
        ax.axhline(edge, color="0.5", alpha=0.2, linewidth=0.6, zorder=0)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    if count > 1:
        add_legend(ax, entries, "above")
    return ax


def _log_ratios(values: Floats) -> Floats:
    if (values < 0).any():
        raise DataError("With exponentiate=True a frame must hold ratios, which are not negative.")
    with np.errstate(divide="ignore"):
        return np.log(values)


def _beyond(values: Floats) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = finite.min(initial=0), finite.max(initial=0)
    gap = _BEYOND * (high - low or 1.0)
    return low - gap, high + gap


def _draw(ax: Axes, y: Floats, drawn: Floats, values: Floats, k: int) -> Line2D:
    """One source's estimates, lower ends and upper ends. `drawn` is finite where they are not."""
    style = point(k)
    ax.hlines(y, drawn[1], drawn[2], color=style["color"], linewidth=1.4, zorder=2)
    for infinity, arrow in ((-np.inf, "<"), (np.inf, ">")):
        if (far := values == infinity).any():
            ax.plot(drawn[far], y[far.nonzero()[1]], **style)[0].set_marker(arrow)
    return ax.plot(np.where(np.isfinite(values[0]), drawn[0], np.nan), y, **style)[0]
