"""Text on a plot. Users' words are printed as they are, never read as mathematics or LaTeX."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.font_manager import FontProperties
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from pyrobcens.maths.arrays import Floats

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

_SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1))
_GAPS = (4.5, 13, 24, 36)  # points from a mark to its label; past the first, a line joins them


def one_line(value: object, most: int = 45) -> str:
    """A name or a row label as a line that fits on a plot."""
    text = " ".join(
        (", ".join(map(str, value)) if isinstance(value, tuple) else str(value)).split()
    )
    return text if len(text) <= most else text[: most - 1] + "…"


def add_legend(ax: Axes, entries: Sequence[tuple[Artist, str]]) -> float:
    """Put a legend along the top of the axes, and return the share of their height it takes."""
    names = [one_line(name) for _, name in entries]
    size = FontProperties(size="small").get_size_in_points()
    width, height = ax.bbox.size * 72 / ax.figure.dpi / size
    # A letter is about 0.55 of the font's size wide, and a handle with its gaps about 3.5.
    widths = [0.55 * len(name) + 3.5 for name in names]
    for depth in range(1, len(names) + 1):
        columns = [max(widths[k : k + depth]) for k in range(0, len(names), depth)]
        if sum(columns) <= width:
            break
    # Matplotlib hides an entry whose name begins with an underscore, so the names go in later.
    legend = ax.legend(
        [artist for artist, _ in entries],
        ["name"] * len(names),
        loc="upper left",
        ncols=len(columns),
        fontsize="small",
        frameon=False,
        borderaxespad=0,
        columnspacing=1,
        handlelength=2.2 if any(hasattr(artist, "get_xdata") for artist, _ in entries) else 1,
        handletextpad=0.4,
        labelspacing=0.3,
    )
    legend.set_in_layout(False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **LITERAL)
    return min((1.35 * depth + 0.8) / height, 0.45)


class RowLabels(Artist):
    """Keeps labels off each other and off the marks, whatever the size and limits of the axes."""

    zorder = 0  # so that it moves the labels before they are drawn

    def __init__(self, ax: Axes, names: Sequence[object], at: Floats, marks: Floats) -> None:
        super().__init__()
        self._ax, self._marks = ax, marks
        self._notes = [
            ax.annotate(
                one_line(name, 24),
                (x, y),
                (_GAPS[0], 0),
                textcoords="offset points",
                fontsize="x-small",
                ha="center",
                va="center",
                arrowprops={"arrowstyle": "-", "lw": 0.5, "color": "0.45", "shrinkA": 0},
                bbox={"pad": 0.5, "facecolor": "none", "edgecolor": "none"},
                in_layout=False,
                zorder=5,
                **LITERAL,
            )
            for name, (x, y) in zip(names, at, strict=True)
        ]
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        marks, legend = self._ax.transData.transform(self._marks), self._ax.get_legend()
        taken = [] if legend is None else [legend.get_window_extent(renderer)]
        for note in self._notes:
            taken.append(self._place(note, renderer, marks, taken))

    def _place(
        self, note: Annotation, renderer: RendererBase, marks: Floats, taken: list[Bbox]
    ) -> Bbox:
        """Move a label to the least crowded spot near its mark, and return the room it takes."""
        point, frame = self._ax.figure.dpi / 72, self._ax.bbox
        anchor = self._ax.transData.transform(note.xy)
        size = renderer.get_text_width_height_descent(
            note.get_text(), note.get_fontproperties(), False
        )
        half = np.array([size[0] / 2, 0.55 * float(note.get_fontsize()) * point])
        near = marks[(np.abs(marks - anchor) < 2 * half + 45 * point).all(axis=1)]

        def centre(gap: float, side: tuple[int, int]) -> Floats:
            return anchor + np.array(side) * (half + gap * point * (0.7 if all(side) else 1))

        def room(gap: float, side: tuple[int, int]) -> Bbox:
            return Bbox([centre(gap, side) - half, centre(gap, side) + half]).padded(point)

        def crowding(spot: tuple[float, tuple[int, int]]) -> float:
            box = room(*spot)
            covered = np.count_nonzero((np.abs(near - centre(*spot)) < half + 2.5 * point).all(1))
            outside = not (frame.contains(*box.min) and frame.contains(*box.max))
            return 100 * outside + 30 * box.count_overlaps(taken) + min(covered, 9) + spot[0] / 40

        gap, side = min(((gap, side) for gap in _GAPS for side in _SIDES), key=crowding)
        note.xyann = tuple((centre(gap, side) - anchor) / point)
        if note.arrow_patch is not None:
            note.arrow_patch.set_visible(gap > _GAPS[0])
        return room(gap, side)
