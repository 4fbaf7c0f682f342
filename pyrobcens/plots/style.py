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


def stroke(k: int) -> dict[str, Any]:
    """The look of the k-th line of a plot."""
    colours = (rcParams["text.color"], *_COLOURS)  # the first stays visible on a dark theme
    colour, dashes = colours[k % len(colours)], _DASHES[k % len(_DASHES)]
    return {"color": colour, "linestyle": dashes, "linewidth": 1.6, "zorder": 3}


@dataclass(frozen=True)
class Mark:
    """The look of a kind of row, and its name in the legend."""

    name: str | None
    shape: str = "o"
    colour: str = GREY
    filled: bool = False


OUTLIER = Mark("Outlier", "o", RED, filled=True)
BY_STATUS = {
    Status.EXACT: Mark("Uncensored"),
    Status.LEFT: Mark("Left-censored", "v", SKY),
    Status.RIGHT: Mark("Right-censored", "^", ORANGE),
    Status.INTERVAL: Mark("Middle of interval", "s", GREEN),
}
