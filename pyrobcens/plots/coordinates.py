"""What an axis shows: a value for each row, and the scale and ticks that suit those values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.plots.text import LITERAL, one_line

# Far values are compressed once they would leave the rest less than this share of the axis.
_LEAST_SHARE = 0.15
# The room that the compressed values get on a side, as a share of the room of the rest.
_MARGIN = 0.3
# Ordinary values lie within so many times this quantile of the distances from the median, which
# stands up to 30% of gross values. A sample of about this size gives it.
_ORDINARY, _BULK, _SAMPLE_ROWS = 5, 0.7, 20_000
# The linear part reaches this share of its length beyond the ordinary values.
_PAD = 0.04
# An end gets a tick if it lies so far from the middle of the linear part: clear of its ticks.
_END_TICK = (0.62, 0.85)
# Matplotlib asks for positions far off the axes. Their exponentials must not overflow.
_LARGEST_EXPONENT = 300
# A log axis has ticks at 1, 2 and 5 from the first ratio of its ends, and at 1 from the second.
_TWO_TICKS, _TWO_DECADES = 5, 100
_LONGEST_LABEL, _LONGEST_LEVEL, _MOST_LEVELS, _LETTERS_PER_INCH = 60, 18, 20, 9
_ROUND_STEPS = [1, 2, 5, 10]
_SLANT: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor", "size": "small"}


@dataclass(frozen=True)
class Compression:
    """A scale that is linear from `low` to `high`, and logarithmic in the distance beyond them.

    A side with no values beyond it stays linear.
    """

    low: float
    high: float
    least: float
    most: float

    @property
    def _rate(self) -> float:
        farthest = max(self.low - self.least, self.most - self.high)
        return _MARGIN / np.log1p(farthest / (self.high - self.low))

    def _linear_part(self, t: Floats) -> Floats:
        start, end = self.least < self.low, self.most > self.high
        return np.clip(t, 0 if start else -np.inf, 1 if end else np.inf)

    def forward(self, values: Floats) -> Floats:
        inside = self._linear_part(t := (values - self.low) / (self.high - self.low))
        return inside + self._rate * np.sign(t - inside) * np.log1p(np.abs(t - inside))

    def inverse(self, positions: Floats) -> Floats:
        inside = self._linear_part(positions)
        beyond = np.expm1(np.minimum(np.abs(positions - inside) / self._rate, _LARGEST_EXPONENT))
        return self.low + (self.high - self.low) * (inside + np.sign(positions - inside) * beyond)


@dataclass(frozen=True)
class Coordinate:
    """The values along one axis.

    `levels` name the whole numbers of a factor. `shown` are values that the axis must include,
    such as cut-offs. Values within `ordinary` of zero are never compressed; by default that range
    is judged from the values.
    """

    values: Floats
    label: str
    kind: Literal["number", "count", "log", "date", "factor"] = "number"
    levels: tuple[object, ...] = ()
    shown: tuple[float, ...] = ()
    ordinary: float | None = None

    @cached_property
    def range(self) -> tuple[float, float]:
        return min([self._finite.min(), *self.shown]), max([self._finite.max(), *self.shown])

    @cached_property
    def _finite(self) -> Floats:
        """The values that can be drawn, or zero if there are none."""
        finite = np.isfinite(self.values)
        return self.values[finite] if finite.any() else np.zeros(1)

    @cached_property
    def compression(self) -> Compression | None:
        """What keeps a few gross values, such as a code of 999999, from flattening all the rest."""
        if self.kind != "number":
            return None
        centre, reach = 0.0, self.ordinary
        if reach is None:
            sample = self._finite[:: len(self._finite) // _SAMPLE_ROWS | 1]
            centre = float(np.median(sample))
            spreads = np.abs(sample - centre)
            spreads = spreads[spreads > 0]
            reach = _ORDINARY * np.quantile(spreads, _BULK) if len(spreads) else np.inf
        near = np.abs(self._finite - centre) <= reach
        low = min([self._finite.min(initial=centre, where=near), *self.shown])
        high = max([self._finite.max(initial=centre, where=near), *self.shown])
        least, most = self.range
        if not 0 < high - low < _LEAST_SHARE * (most - least):
            return None
        pad = _PAD * (high - low)
        return Compression(low - pad, high + pad, least, most)

    def forward(self, values: Floats) -> Floats:
        """Positions along the axis, up to a shift and a factor."""
        if self.compression:
            return self.compression.forward(values)
        return np.log(np.maximum(values, np.finfo(float).tiny)) if self.kind == "log" else values

    def inverse(self, positions: Floats) -> Floats:
        if self.compression:
            return self.compression.inverse(positions)
        return (
            np.exp(np.minimum(positions, np.log(np.finfo(float).max) - 1))
            if self.kind == "log"
            else positions
        )

    def at(self, shares: Floats) -> Floats:
        """The values that lie these shares of the way from the lowest value to the highest."""
        start, end = self.forward(np.array(self.range))
        return self.inverse(start + shares * (end - start))

    def cells(self, count: int, values: Floats) -> Ints:
        """For each value, which of `count` equal parts of the axis it falls in."""
        start, end = self.forward(np.array(self.range))
        positions = self.forward(values) - start
        return (positions * ((count - 1) / (end - start or 1.0)) + 0.5).astype(np.intp)

    def dress(self, ax: Axes, side: Literal["x", "y"]) -> None:
        """Give one side of the axes this label, scale and ticks."""
        axis, set_scale = (ax.xaxis, ax.set_xscale) if side == "x" else (ax.yaxis, ax.set_yscale)
        axis.set_label_text(one_line(self.label, _LONGEST_LABEL), **LITERAL)
        if self.kind == "factor":
            self._name_levels(ax)
        elif self.kind == "date":
            locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        elif self.kind == "count":
            axis.set_major_locator(ticker.MaxNLocator(5, integer=True, steps=_ROUND_STEPS))
            axis.set_major_formatter("{x:,.0f}")
        elif self.kind == "log":
            set_scale("log")
            ratio = self.range[1] / self.range[0]
            steps = ticker.LogLocator(subs=(1,) if ratio > _TWO_DECADES else (1, 2, 5))
            even = ticker.MaxNLocator(5, steps=_ROUND_STEPS)
            axis.set_major_locator(steps if ratio > _TWO_TICKS else even)
            axis.set_major_formatter(_shortest)
            axis.set_minor_formatter(ticker.NullFormatter())
        elif scale := self.compression:
            set_scale("function", functions=(scale.forward, scale.inverse))
            axis.set_major_locator(ticker.FixedLocator(self._ticks(scale)))
            axis.set_major_formatter(_shortest)
        else:
            axis.set_major_locator(ticker.MaxNLocator(7, steps=_ROUND_STEPS))

    def _ticks(self, scale: Compression) -> list[float]:
        """Round values in the linear part, and one near the end of each compressed part."""
        inner = ticker.MaxNLocator(5, steps=_ROUND_STEPS).tick_values(scale.low, scale.high)
        ends = [float(f"{end:.2g}") for end in self.range]
        least, most = _END_TICK
        far = [end for end in ends if least < abs(scale.forward(np.array(end)) - 0.5) < most]
        return sorted([*(t for t in inner if scale.low <= t <= scale.high), *far])

    def _name_levels(self, ax: Axes) -> None:
        step = -(-len(self.levels) // _MOST_LEVELS)
        names = [one_line(level, _LONGEST_LEVEL) for level in self.levels[::step]]
        crowded = (
            len(names) * max(map(len, names)) > _LETTERS_PER_INCH * ax.bbox.width / ax.figure.dpi
        )
        ax.set_xticks(
            range(0, len(self.levels), step), names, **LITERAL, **_SLANT if crowded else {}
        )


def _shortest(value: float, _: float) -> str:
    plain = np.format_float_positional(value, 12, fractional=False, trim="-")
    powers = np.format_float_scientific(value, 11, trim="-", exp_digits=1).replace("+", "")
    return ticker.Formatter.fix_minus(powers if len(powers) + 2 < len(plain) else plain)
