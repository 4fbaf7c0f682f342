"""One plot in the making: its axes, the rows marked on them, its lines and its legend."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from pandas.api.types import is_hashable

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.messages import quoted
from pyrobcens.errors import DataError
from pyrobcens.plots.coordinates import Coordinate
from pyrobcens.plots.style import Mark
from pyrobcens.plots.text import Corner, RowLabels, add_legend

Labels = int | Iterable[Hashable]

MOST_LABELS = 200
# Up to this many rows of a kind are all drawn.
_MOST_MARKS = 5_000
# Beyond that, the axes are cut into this many parts each way, none of which loses its last mark.
_CELLS = 160
# Marks turn translucent beyond the first number of rows, and into a bitmap beyond the second.
_MOST_OPAQUE, _MOST_VECTORS = 500, 2_000
# A line may widen the axes to these shares of the range of the rows.
_LINE_REACH = np.array([-0.4, 1.4])
# In square points: a triangle of this area still shows its direction.
_LEAST_CENSORED_AREA = 12
_FIGURE_INCHES = (5.2, 3.9)


def new_figure(width: float, height: float) -> Figure:
    from matplotlib import pyplot  # only now, since it starts a back end

    return pyplot.figure(figsize=(width, height), layout="constrained")


def axes_or_new(ax: Axes | None, inches: tuple[float, float] = _FIGURE_INCHES) -> Axes:
    if ax is not None and not isinstance(ax, Axes):
        raise DataError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    ax = new_figure(*inches).add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def chosen_rows(labels: Labels, index: pd.Index, extremity: Floats) -> Ints:
    """The rows with these labels, or so many of the rows of greatest positive `extremity`."""
    if isinstance(labels, int | np.integer) and 0 <= labels <= MOST_LABELS:
        rows = np.flatnonzero(extremity > 0)
        return rows[np.argsort(-extremity[rows], kind="stable")[: int(labels)]]
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise DataError(
            f"labels must be a whole number from 0 to {MOST_LABELS}, or a list of row labels, "
            f"not {labels!r}."
        )
    wanted = list(labels)
    if absent := [label for label in wanted if not is_hashable(label) or label not in index]:
        raise DataError(f"labels names rows that are not in the fit: {quoted(absent)}.")
    named = np.zeros(len(index), bool)
    for label in wanted:
        named[index.get_loc(label)] = True
    rows = np.flatnonzero(named)
    if len(rows) > MOST_LABELS:
        raise DataError(f"labels names {len(rows):,} rows, and at most {MOST_LABELS} can be read.")
    return rows


def _mark_area(rows: int) -> float:
    """In square points: smaller as the plot fills, but never too small to show a shape."""
    return float(np.clip(110 / rows**0.4, 3, 22))


class Canvas:
    """Axes on which row i lies at ``(x.values[i], y.values[i])``."""

    def __init__(self, ax: Axes | None, x: Coordinate, y: Coordinate) -> None:
        self.ax = ax = axes_or_new(ax)
        self.x, self.y = x, y
        self._entries: list[tuple[Line2D, str]] = []
        self._marks = [np.empty((0, 2))]
        self._reach = list(y.range)
        x.dress(ax, "x")
        y.dress(ax, "y")

    @property
    def crowded(self) -> bool:
        """Whether marks are so small and many that they are told apart by colour alone."""
        return len(self.x.values) > _MOST_OPAQUE

    def mark(self, mark: Mark, where: Bools, *, keep: Bools | None = None) -> None:
        """Mark some rows. Those hidden in a crowd are left out, unless they are rows to `keep`."""
        rows = self._finite(np.flatnonzero(where))
        if not len(rows):
            return
        if len(rows) > _MOST_MARKS:
            rows = self._visible(rows, rows[:0] if keep is None else rows[keep[rows]])
        n, at = len(self.x.values), self._positions(rows)
        area = max(_mark_area(n), _LEAST_CENSORED_AREA * mark.censored)
        style: dict[str, Any] = {"marker": mark.shape, "color": mark.colour}
        self.ax.scatter(
            at[:, 0],
            at[:, 1],
            s=area,
            facecolors=mark.colour if mark.filled else "none",
            linewidths=0.17 * area**0.5,
            alpha=0.6 if self.crowded and not mark.filled else 1,
            rasterized=len(rows) > _MOST_VECTORS,
            zorder=2 + mark.filled / 4 + mark.censored / 2,
            **style,
        )
        self._marks.append(at[:: len(at) // _MOST_MARKS + 1])
        if mark.name and mark.name not in (name for _, name in self._entries):
            face = mark.colour if mark.filled else "none"
            key = Line2D([], [], linestyle="", markersize=4.5, markerfacecolor=face, **style)
            self._entries.append((key, mark.name))

    def line(self, x: Floats, y: Floats, name: str | None = None, **style: Any) -> None:
        """Draw a line. A curve is cut off where it strays far, but a level's bar always shows."""
        y = np.where(np.isfinite(y) & ((y > 0) | (self.y.kind != "log")), y, np.nan)
        self.ax.add_artist(line := Line2D(x, y, **style))
        seen = y[~np.isnan(y)]
        whole = self.y.range[0] == self.y.range[1] or self.x.kind == "factor"
        seen = seen if whole else seen.clip(*self.y.at(_LINE_REACH))
        self._reach += [seen.min(), seen.max()] if len(seen) else []
        if name:
            self._entries.append((line, name))

    def across(self, y: float, name: str | None = None, **style: Any) -> None:
        """Draw a level line from side to side."""
        line = self.ax.axhline(y, **style)
        if name:
            self._entries.append((line, name))

    def finish(
        self,
        index: pd.Index | None = None,
        labelled: Ints | None = None,
        legend: Corner = "upper left",
    ) -> Axes:
        """Add the legend, with room above the data for it, and label some rows."""
        labelled = None if labelled is None else self._finite(labelled)
        ax, x, y = self.ax, self.x, self.y
        low, high = y.forward(np.array([min(self._reach), max(self._reach)]))
        share = add_legend(ax, self._entries, legend) if self._entries else 0.0
        room = (high - low or abs(high) or 1.0) * share / (1 - share)
        bottom = low - room * (low == high)
        ax.update_datalim(np.column_stack([x.range, y.inverse(np.array([bottom, high + room]))]))
        ax.autoscale_view()
        self._shade_compressed()
        if index is not None and labelled is not None and len(labelled):
            marks = np.concatenate(self._marks)
            ax.add_artist(RowLabels(ax, list(index[labelled]), self._positions(labelled), marks))
        return ax

    def _finite(self, rows: Ints) -> Ints:
        return rows[np.isfinite(self.x.values[rows]) & np.isfinite(self.y.values[rows])]

    def _positions(self, rows: Ints) -> Floats:
        return np.column_stack([self.x.values[rows], self.y.values[rows]])

    def _visible(self, rows: Ints, kept: Ints) -> Ints:
        """A sample that shows the density, and a row from each cell so that no lone one is lost."""
        column, line = (c.cells(_CELLS, c.values[rows]) for c in (self.x, self.y))
        cells, holder = column * _CELLS + line, np.full(_CELLS**2, -1)
        sample = np.random.default_rng(0).integers(len(rows), size=20 * _MOST_MARKS)
        holder[cells] = rows
        holder[cells[sample]] = rows[sample]  # each cell's last row would make stripes
        drawn = np.zeros(len(self.x.values), bool)
        drawn[np.concatenate([holder[holder >= 0], rows[sample[:_MOST_MARKS]], kept])] = True
        return np.flatnonzero(drawn)

    def _shade_compressed(self) -> None:
        """Grey bands say where an axis is not linear."""
        ax = self.ax
        for coordinate, limits in ((self.x, ax.get_xlim()), (self.y, ax.get_ylim())):
            if (scale := coordinate.compression) is None:
                continue
            least, most = coordinate.range
            bands = [(scale.low, min(limits))] * bool(least < scale.low)
            for start, end in bands + [(scale.high, max(limits))] * bool(most > scale.high):
                if coordinate is self.x:
                    band = Rectangle((start, 0), end - start, 1, transform=ax.get_xaxis_transform())
                else:
                    band = Rectangle((0, start), 1, end - start, transform=ax.get_yaxis_transform())
                ax.add_artist(band).set(color="0.5", alpha=0.12, linewidth=0, zorder=0)
