"""Average predictions and marginal effects along a variable, with confidence bands."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pyrobcens.core.arrays import Floats
from pyrobcens.data.columns import read_column
from pyrobcens.errors import DataError
from pyrobcens.plots.canvas import Canvas
from pyrobcens.plots.coordinates import Coordinate
from pyrobcens.plots.curves import Fits, named_fits
from pyrobcens.plots.observations import as_days
from pyrobcens.plots.paths import At
from pyrobcens.plots.style import GREY, GUIDE, dodged, point, stroke
from pyrobcens.results.alignment import Labels, Name, plain
from pyrobcens.results.base import Results

# Each point is a pass over the rows, and so many make a smooth curve.
_POINTS = 41
_MOST_CURVES, _MOST_RUG_MARKS = 12, 300
# So many letters fit along the side of a plot of the usual height.
_LABEL_LETTERS = 42
_NOUNS = {
    "linear": "predicted {}",
    "observed": "mean observed {}",
    "latent": "mean latent {}",
    "uncensored": "mean uncensored {}",
    "probability": "probability",
    "quantile": "quantile of {}",
    "scale": "scale of {}",
    "mean": "mean {}",
}


def predictions(
    fits: Fits,
    x: str,
    *,
    at: At = None,
    labels: Mapping[str, str] | None = None,
    log: bool = False,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Average predictions along a variable, with pointwise confidence bands.

    At each value of `x`, every row is given that value and the predictions are averaged, as in
    ``fit.average_predictions(at={x: values})``. A factor gets a point and a bar for each level.

    Parameters
    ----------
    fits : Results, list or dict
        A fit or several. A dict's keys name them in the legend.
    x : str
        The variable to draw along. Ticks on its axis show where the data are.
    at : dict, optional
        Values of other variables, with a curve for each value of a list. A list for `x` itself
        replaces the even grid over its range.
    labels : dict, optional
        Other names for the response, variables and levels, as in `coefficients`.
    log : bool
        Whether the vertical axis is logarithmic.
    ax : Axes, optional
        Where to draw. By default, on a new figure.
    **options
        Those of ``average_predictions``: `kind`, `alpha`, `by` for a curve from each group's own
        rows, and a censored fit's `q`, `left` and `right`.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.tobit("affairs ~ age + gender", rc.datasets.affairs(), left=0)
    >>> ax = rc.plots.predictions(fit, "age", by="gender")
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['gender = female', 'gender = male']
    """
    grid = _Grid(fits, x, at, labels)
    curves, noun = grid.curves(
        [f.average_predictions(at=grid.at, **options) for f in grid.fits.values()]
    )
    values = np.concatenate([curve.ravel() for _, curve in curves])
    if log and (values < 0).any():
        raise DataError("Some predictions or their limits are negative, so log=True cannot be.")
    label = noun[0].upper() + noun[1:]
    y = Coordinate(values[values > 0], label, "log") if log else Coordinate(values, label)
    return grid.draw(Canvas(ax, grid.x, replace(y, ordinary=np.inf)), curves)


def effects(
    fits: Fits,
    variable: str,
    x: str | None = None,
    *,
    at: At = None,
    labels: Mapping[str, str] | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """A variable's average marginal effect along itself or another, with pointwise bands.

    Parameters
    ----------
    variable : str
        The variable whose effect is drawn. A factor has a curve for each level but its baseline.
    x : str, optional
        The variable to draw along; by default the same one.
    fits, at, labels, ax
        As in `predictions`.
    **options
        Those of ``marginal_effects``, such as `kind`, `by`, `elasticity` and `alpha`.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.tobit("affairs ~ age + rating", rc.datasets.affairs(), left=0)
    >>> rc.plots.effects(fit, "rating", "age").get_ylabel()
    'Effect of rating on mean observed affairs'
    """
    grid = _Grid(fits, variable if x is None else x, at, labels)
    if grid.x.kind == "factor" and x in (None, variable):
        raise DataError(
            f"The effects of {variable!r} are differences between its levels. Give another "
            "variable as x=, or draw plots.coefficients(fit.marginal_effects())."
        )
    tables = [
        f.marginal_effects(at=grid.at, variables=variable, **options) for f in grid.fits.values()
    ]
    curves, noun = grid.curves(tables)
    terms = {term for table in tables for term in table.index.get_level_values(0)}
    subject = grid.named(Name(terms.pop() if len(terms) == 1 else variable))
    form = options.get("elasticity")
    cause = "log " * (form in (True, "eyex", "dyex")) + subject
    label = f"Effect of {cause} on {'log ' * (form in (True, 'eyex', 'eydx'))}{noun}"
    values = np.concatenate([curve.ravel() for _, curve in curves])
    canvas = Canvas(ax, grid.x, Coordinate(values, label, shown=(0.0,), ordinary=np.inf))
    canvas.across(0, **GUIDE)
    return grid.draw(canvas, curves)


class _Grid:
    """The values of a variable at which the margins of some fits are taken."""

    def __init__(self, fits: Fits, name: str, at: At, labels: Mapping[str, str] | None) -> None:
        if not isinstance(at, Mapping | None):
            raise DataError("at= takes a dict of values for variables, as in at={'age': [30, 50]}.")
        every, self.name, self._labels = named_fits(fits, whole=True), name, Labels(labels)
        obs, self.fits = every[0][1], {title: own.fit for title, own in every}
        column, self.x, given = obs.column(name), obs.variable(name), (at or {}).get(name)
        self.rug = self.x.values
        if column.kind != "factor" and len(np.unique(column.values)) <= 2 and given is None:
            column = column.as_factor()
        if column.kind == "factor":
            values = list(column.levels if given is None else np.atleast_1d(given))
            self.along, self.rug = np.arange(len(values), dtype=float), np.zeros(0)
            levels, ends = tuple(map(self.label, values)), (-0.4, len(values) - 0.6)
            self.x = Coordinate(self.along, name, "factor", levels, ends)
        else:
            axis = replace(self.x, values=column.values)
            # A few gross values, such as a code of 999999, are no reason to extrapolate to them.
            ends = (axis.compression.low, axis.compression.high) if axis.compression else axis.range
            grid = np.linspace(max(ends[0], axis.range[0]), min(ends[1], axis.range[1]), _POINTS)
            series = replace(column, values=grid).series() if given is None else pd.Series(given)
            values = series.drop_duplicates().sort_values().tolist()
            self.along = read_column(pd.Series(values), name).values
            self.along = as_days(self.along) if self.x.kind == "date" else self.along
            self.x = replace(self.x, values=self.along, ordinary=np.inf)
        self.x, self.at = (
            replace(self.x, label=self.label(self.x.label)),
            {**(at or {}), name: values},
        )

    def label(self, value: object) -> str:
        return str(self._labels[plain(value)])

    def named(self, name: Name) -> str:
        return str(name.labelled(self._labels))

    def curves(self, tables: list[pd.DataFrame]) -> tuple[list[tuple[str, Floats]], str]:
        """Each curve's name with its estimates, lower and upper ends, and what they are of."""
        curves, nouns = [], set()
        for (name, fit), table in zip(self.fits.items(), tables, strict=True):
            nouns.add(self._noun(fit, table.attrs["kind"]))
            for words, curve in self._split(table):
                curves.append((", ".join([name] * (len(self.fits) > 1) + words), curve))
        if len(curves) > _MOST_CURVES:
            raise DataError(
                f"These are {len(curves):,} curves, and at most {_MOST_CURVES} can be told apart. "
                "Choose some levels or values with at=."
            )
        responses = dict.fromkeys(self.label(f.design.response) for f in self.fits.values())
        return curves, nouns.pop() if len(nouns) == 1 else f"predicted {', '.join(responses)}"

    def _split(self, table: pd.DataFrame) -> Iterator[tuple[list[str], Floats]]:
        keys = table.index.to_frame(index=False).drop(columns=self.name, errors="ignore")
        varying = [name for name in keys if keys[name].nunique() > 1]
        numbers = table[["estimate", "conf_low", "conf_high"]].to_numpy()
        if not varying:
            yield [], numbers.T
            return
        for key, rows in keys.groupby(varying, sort=False, observed=True):
            where = dict(zip(map(str, varying), map(plain, key), strict=True))
            name = Name(where.pop("term", ""), where=tuple(where.items()))
            yield [self.named(name)], numbers[rows.index].T

    def draw(self, canvas: Canvas, curves: list[tuple[str, Floats]]) -> Axes:
        ax = canvas.ax
        for k, (name, curve) in enumerate(curves):
            estimate, low, high = np.where(np.isfinite(curve), curve, np.nan)
            if self.x.kind == "factor":
                along, style = self.along + dodged(k, len(curves)), point(k)
                ax.vlines(along, low, high, color=style["color"], linewidth=1.4)
            else:
                along, style = self.along, stroke(k)
                ax.fill_between(along, low, high, color=style["color"], alpha=0.16, linewidth=0)
            canvas.line(along, estimate, name, **style)
        inside = np.unique(self.rug[(self.rug >= self.along[0]) & (self.rug <= self.along[-1])])
        marks = inside[:: len(inside) // _MOST_RUG_MARKS + 1]
        ax.vlines(marks, 0, 0.02, GREY, linewidth=0.5, transform=ax.get_xaxis_transform())
        ax.yaxis.label.set_text(textwrap.fill(ax.get_ylabel(), _LABEL_LETTERS))
        return canvas.finish()

    def _noun(self, fit: Results, kind: str) -> str:
        response = self.label(fit.endog_names if kind == "linear" else fit.design.response)
        return _NOUNS.get(kind, f"predicted {{}} ({kind})").format(response)
