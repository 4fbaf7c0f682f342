"""Colours and marks. Every distinction is also one of shape, so that it survives print in grey."""

from dataclasses import dataclass
from typing import Any

from matplotlib import rcParams

from pyrobcens.data.censoring.response import Status

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, RED, GREEN, ORANGE, PURPLE = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7"
SKY, GREY = "#56B4E9", "#737373"

GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "zorder": 1.5}
CUTOFF: dict[str, Any] = {**GUIDE, "linestyle": (0, (4, 3))}

_COLOURS = (BLUE, RED, GREEN, PURPLE, ORANGE, SKY)
_DASHES = ("solid", (0, (5, 2)), (0, (6, 1.5, 1.5, 1.5)), (0, (1.2, 1.5)), (0, (9, 2)))
_SHAPES = ("o", "s", "D", "^", "v", "P")
# In units of the distance between categories.
_CATEGORY_WIDTH, _WIDEST_STEP = 0.75, 0.25


def stroke(k: int) -> dict[str, Any]:
    """The look of the k-th line of a plot."""
    colours = (rcParams["text.color"], *_COLOURS)  # the first stays visible on a dark theme
    colour, dashes = colours[k % len(colours)], _DASHES[k % len(_DASHES)]
    return {"color": colour, "linestyle": dashes, "linewidth": 1.6, "zorder": 3}


def point(k: int) -> dict[str, Any]:
    """The look of the k-th set of estimates with intervals."""
    return stroke(k) | {"linestyle": "", "marker": _SHAPES[k % len(_SHAPES)], "markersize": 5}


def dodged(k: int, count: int) -> float:
    """How far from a category's place the k-th of its marks stands."""
    return (k - (count - 1) / 2) * min(_WIDEST_STEP, _CATEGORY_WIDTH / count)


@dataclass(frozen=True)
class Mark:
    """The look of a kind of row, and its name in the legend."""

    name: str | None
    shape: str = "o"
    colour: str = GREY
    filled: bool = False
    censored: bool = False  # such marks lie over the others, and stay large enough to show a shape


OUTLIER = Mark("Outlier", "o", RED, filled=True)
BY_STATUS = {
    Status.EXACT: Mark("Uncensored"),
    Status.LEFT: Mark("Left-censored", "v", SKY, censored=True),
    Status.RIGHT: Mark("Right-censored", "^", PURPLE, censored=True),
    Status.INTERVAL: Mark("Middle of interval", "s", GREEN),
}
