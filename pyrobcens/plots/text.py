"""Text on a plot. Users' words are printed as they are, never read as mathematics or LaTeX."""

from collections.abc import Sequence
from datetime import datetime, time
from typing import Any, Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from pandas import notna

from pyrobcens.core.arrays import Floats

Corner = Literal["upper left", "upper center", "above"]

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

# The spots that a label may take: a side of its mark, and a gap in points. Past the first gap, a
# line joins the two.
_SIDE = np.tile([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)], (4, 1))
_GAP = np.repeat([4.5, 13, 24, 36], 8)
# In points: how far off a mark can be in a label's way, and the room that it needs.
_NEAR, _MARK_RADIUS = 45, 2.5
# What a spot costs, in covered marks: for leaving the axes, for each label that its box or its line
# crosses, for lying nearer another mark, and for each point of gap. A crowd costs at most the last.
_OUTSIDE, _OVERLAP, _CROSSING, _AMBIGUOUS, _PER_POINT, _CROWD = 100, 30, 3, 2, 1 / 40, 9
# In units of the font's size: a letter's width, an entry's gaps, a line's height, a legend's frame.
_LETTER, _ENTRY_GAPS, _LINE, _FRAME = 0.55, 1.4, 1.35, 1.1
_LARGEST_LEGEND = 0.45
_LONGEST_NAME, _LONGEST_ROW_LABEL = 45, 24


def one_line(value: object, most: int = _LONGEST_NAME) -> str:
    """A name or a row label as a line that fits on a plot."""
    if isinstance(value, datetime) and notna(value) and value.time() == time():
        value = value.date()
    text = " ".join(
        (", ".join(map(str, value)) if isinstance(value, tuple) else str(value)).split()
    )
    return text if len(text) <= most else text[: most - 1] + "…"


def add_legend(ax: Axes, entries: Sequence[tuple[Line2D, str]], corner: Corner) -> float:
    """Put a legend along the top of the axes, and return the share of their height it takes."""
    names = [one_line(name) for _, name in entries]
    size = FontProperties(size="small").get_size_in_points()
    width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi / size
    handle = 2.2 if any(line.get_linestyle() != "None" for line, _ in entries) else 1.0
    widths = [_LETTER * len(name) + handle + _ENTRY_GAPS for name in names]
    for depth in range(1, len(names) + 1):
        columns = [max(widths[k : k + depth]) for k in range(0, len(names), depth)]
        if sum(columns) < width:
            break
    above = corner == "above"
    # Matplotlib hides an entry whose name begins with an underscore, so the names go in later.
    legend = ax.legend(
        [line for line, _ in entries],
        ["name"] * len(names),
        loc="lower left" if corner == "above" else corner,
        bbox_to_anchor=(0, 1) if above else None,
        ncols=len(columns),
        fontsize="small",
        # Without a frame, its keys would pass for rows.
        frameon=not above,
        fancybox=False,
        framealpha=1,
        edgecolor="0.75",
        borderpad=0.35,
        borderaxespad=0.4,
        columnspacing=1,
        handlelength=handle,
        handletextpad=0.4,
        labelspacing=0.3,
    )
    legend.set_in_layout(above)
    legend.get_frame().set_linewidth(0.6)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **LITERAL)
    return min((_LINE * depth + _FRAME) / height, _LARGEST_LEGEND)


class RowLabels(Artist):
    """Keeps labels off each other and off the marks, whatever the size and limits of the axes."""

    zorder = 0  # so that it moves the labels before they are drawn

    def __init__(self, ax: Axes, names: Sequence[object], at: Floats, marks: Floats) -> None:
        super().__init__()
        self._ax, self._marks = ax, marks
        self._notes = [
            ax.annotate(
                one_line(name, _LONGEST_ROW_LABEL),
                (x, y),
                (_GAP[0], 0),
                textcoords="offset points",
                fontsize="x-small",
                ha="center",
                va="center",
                arrowprops={"arrowstyle": "-", "lw": 0.5, "color": "0.45", "shrinkA": 0},
                bbox={"pad": 0.5, "fc": ax.get_facecolor(), "ec": "none", "alpha": 0.6},
                in_layout=False,
                zorder=5,
                **LITERAL,
            )
            for name, (x, y) in zip(names, at, strict=True)
        ]
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        marks, legend = self._ax.transData.transform(self._marks), self._ax.get_legend()
        taken = np.reshape([] if legend is None else legend.get_window_extent(renderer), (-1, 2, 2))
        for note in self._notes:
            taken = np.concatenate([taken, self._place(note, renderer, marks, taken)])

    def _place(
        self, note: Annotation, renderer: RendererBase, marks: Floats, taken: Floats
    ) -> Floats:
        """Move a label to the least crowded spot near its mark, and return the boxes it takes.

        Lengths are in pixels, and a box is its lower left and upper right corners.
        """
        point, frame = self._ax.figure.dpi / 72, self._ax.bbox
        anchor, font = self._ax.transData.transform(note.xy), note.get_fontproperties()
        width = renderer.get_text_width_height_descent(note.get_text(), font, False)[0]
        half = np.array([width, 1.1 * font.get_size_in_points() * point]) / 2
        steps = point * _GAP[:, None] * _SIDE / np.hypot(*_SIDE.T)[:, None]
        centres = anchor + steps + _SIDE * half
        boxes = np.stack([centres - half - point, centres + half + point], axis=1)
        leaders = np.sort(np.stack([anchor + steps / 4, anchor + steps], axis=1), axis=1)

        near = marks[(np.abs(marks - anchor) < 2 * half + _NEAR * point).all(axis=1)]
        dx, dy = (np.abs(near[:, k] - centres[:, k, None]) for k in (0, 1))
        wide, tall = half + _MARK_RADIUS * point
        covered = np.minimum(((dx < wide) & (dy < tall)).sum(axis=1), _CROWD)
        nearest = np.hypot(dx, dy).min(axis=1, initial=np.inf)
        ambiguous = (_GAP[0] == _GAP) & (nearest < np.hypot(*(centres - anchor).T) - 0.5)
        outside = ((boxes[:, 0] < frame.min) | (boxes[:, 1] > frame.max)).any(axis=1)
        clashes = _OVERLAP * _overlaps(boxes, taken) + _CROSSING * _overlaps(leaders, taken)
        best = np.argmin(
            _OUTSIDE * outside + clashes + covered + _AMBIGUOUS * ambiguous + _PER_POINT * _GAP
        )

        note.xyann = tuple((centres[best] - anchor) / point)
        if note.arrow_patch is not None:
            note.arrow_patch.set_visible(bool(_GAP[best] != _GAP[0]))
        return np.stack([boxes[best], leaders[best]])


def _overlaps(boxes: Floats, others: Floats) -> Floats:
    """How many of the others each box meets."""
    apart = (boxes[:, None, 1] < others[:, 0]) | (boxes[:, None, 0] > others[:, 1])
    return (~apart.any(axis=2)).sum(axis=1)
