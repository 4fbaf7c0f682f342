"""What a kind of fit may tell the plots, as plain numbers. It needs none of this."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import pandas as pd

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.results.base import Results


@dataclass(frozen=True, kw_only=True)
class Scatter:
    """A plot for the panel of ``fit.plot()``, such as a first stage or the units' effects.

    Attributes
    ----------
    curve : pair of arrays, optional
        The x and y of a line to draw over the points.
    cutoff : float, optional
        Points beyond this in ``|y|`` are marked as outliers, and the worst get their `index`.
    """

    title: str
    x: Floats
    x_label: str
    y: Floats
    y_label: str
    curve: tuple[Floats, Floats] | None = None
    cutoff: float | None = None
    index: pd.Index | None = None


@runtime_checkable
class HasScatters(Protocol):
    """A fit with up to two plots of its own, which follow the usual ones."""

    def _scatters(self) -> Sequence[Scatter]: ...


@runtime_checkable
class HasPlottedPart(Protocol):
    """A fit of which only some rows have a response to draw."""

    def _plotted(self) -> Results:
        """Those rows, as a fit of their own."""


@runtime_checkable
class HasResiduals(Protocol):
    """A fit whose errors are not the response less the fit, over a scale."""

    def _normal_residuals(self) -> tuple[str, Floats]:
        """A name, and for each row of the design a residual that is near standard normal.

        NaN leaves a row out.
        """


@runtime_checkable
class HasOutlying(Protocol):
    """A fit whose residuals are partly random, and so do not say which rows are outliers."""

    def _outlying(self) -> Bools: ...
