"""The values at which a fitted curve is evaluated."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.scales import median
from pyrobcens.data.columns import Column
from pyrobcens.errors import DataError
from pyrobcens.plots.canvas import Canvas
from pyrobcens.plots.coordinates import Coordinate
from pyrobcens.plots.rows import Rows, as_days
from pyrobcens.results.censored import CensoredResults

At = Mapping[str, Any] | None

_POINTS = 300


@dataclass(frozen=True)
class Path:
    """Where a curve is evaluated: at `new` rows, or else at some `picked` from those fitted."""

    x: Coordinate
    along: Floats
    new: pd.DataFrame | None = None
    picked: Ints | None = None

    @classmethod
    def through_rows(cls, x: Coordinate) -> Path:
        """Enough of the fitted rows, in order, to draw any function of x."""
        if x.kind == "factor":
            levels, picked = np.unique(np.rint(x.values), return_index=True)
            return cls(x, levels, picked=picked)
        holder = np.full(_POINTS, -1)
        holder[x.cells(_POINTS, x.values)] = np.arange(len(x.values))
        picked = holder[holder >= 0]
        return cls(x, x.values[picked], picked=picked)

    @classmethod
    def natural(cls, rows: Rows) -> Path:
        """Along the only variable or, if the fit depends on more, along the fitted value."""
        design = rows.fit.design
        if len(design.variables) != 1 or design.offset is not None:
            return cls.through_rows(rows.fitted)
        path = cls.over(rows, next(iter(design.variables)))
        try:
            path.fitted(rows, None)
        except DataError:  # a term such as I(x - x.mean()) has values only on the fitted rows
            return cls.through_rows(path.x)
        return path

    @classmethod
    def over(cls, rows: Rows, name: str) -> Path:
        """Every level of a variable, or an even grid over its range."""
        x, column = rows.variable(name), rows.column(name)
        if column.kind == "factor":
            along = np.arange(len(column.levels), dtype=float)
            return cls(x, along, pd.DataFrame({name: list(column.levels)}))
        axis = replace(x, values=column.values)
        grid = axis.at(np.linspace(0, 1, _POINTS)).clip(*axis.range)
        along = as_days(grid) if x.kind == "date" else grid
        return cls(x, along, pd.DataFrame({name: replace(column, values=grid).series()}))

    def predict(self, rows: Rows, at: At, **options: Any) -> Floats:
        """A prediction along the path, with the other variables `at` given or usual values."""
        fit: Any = rows.fit
        if self.new is None:
            return fit.predict(**options).to_numpy()[self.picked]
        design, new = fit.design, dict(self.new.items())
        for name in design.variables.keys() - new.keys():
            value = at[name] if at and name in at else _usual(rows, rows.column(name))
            new[name] = pd.Series([value] * len(self.new))
        if design.offset_option is not None:
            stated = design.encoder.offset(design.encoder.evaluate(design.variables, design.index))
            options["offset"] = _usual(
                rows, Column(design.offset - (0 if stated is None else stated))
            )
        return fit.predict(pd.DataFrame(new), **options).to_numpy()

    def fitted(self, rows: Rows, at: At) -> Floats:
        """The fitted value along the path."""
        if not isinstance(rows.fit, CensoredResults):
            return self.predict(rows, at)
        return rows.fit.family.inverse(self.predict(rows, at, kind="linear"))

    def draw(self, canvas: Canvas, y: Floats, name: str | None, style: dict[str, Any]) -> None:
        x = self.along
        if self.x.kind == "factor":  # a level bar for each level
            x, y = np.add.outer(x, [-0.35, 0.35, np.nan]).ravel(), np.outer(y, [1, 1, np.nan])
        canvas.line(x, y.ravel(), name, **style)


def _usual(rows: Rows, column: Column) -> Any:
    """A variable's median, or its commonest level."""
    weights = rows.fit.design.sampling.case_weights
    if column.kind == "factor":
        return column.levels[np.bincount(column.values, weights).argmax()]
    return replace(column, values=np.array([median(column.values, weights)])).series().iloc[0]
