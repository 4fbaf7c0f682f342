"""The values at which a fitted curve is evaluated."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.linalg import weighted
from pyrobcens.core.scales import median
from pyrobcens.data.columns import Column
from pyrobcens.errors import DataError
from pyrobcens.plots.canvas import Canvas
from pyrobcens.plots.coordinates import Coordinate
from pyrobcens.plots.observations import Observations, as_days
from pyrobcens.results.censored import CensoredResults

At = Mapping[str, Any] | None

# So many points make a curve look smooth.
_POINTS = 300
# A level's bar reaches this far to each side, a little beyond its rows.
_BAR = 0.35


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
        finite = np.flatnonzero(np.isfinite(x.values))
        holder[x.cells(_POINTS, x.values[finite])] = finite
        picked = holder[holder >= 0]
        return cls(x, x.values[picked], picked=picked)

    @classmethod
    def natural(cls, obs: Observations) -> Path:
        """Along the only variable or, if the fit depends on more, along the fitted value."""
        design = obs.fit.design
        if len(design.variables) != 1 or design.offset is not None or design.absorbed:
            return cls.through_rows(obs.fitted)
        path = cls.over(obs, next(iter(design.variables)))
        try:
            path.fitted(obs, None)
        except DataError:  # a term such as I(x - x.mean()) has values only on the fitted rows
            return cls.through_rows(path.x)
        return path

    @classmethod
    def over(cls, obs: Observations, name: str) -> Path:
        """Every level of a variable, or an even grid over its range."""
        x, column = obs.variable(name), obs.column(name)
        if column.kind == "factor":
            along = np.arange(len(column.levels), dtype=float)
            return cls(x, along, pd.DataFrame({name: list(column.levels)}))
        axis = replace(x, values=column.values)
        grid = axis.at(np.linspace(0, 1, _POINTS)).clip(*axis.range)
        along = as_days(grid) if x.kind == "date" else grid
        return cls(x, along, pd.DataFrame({name: replace(column, values=grid).series()}))

    def predict(self, obs: Observations, at: At, **options: Any) -> Floats:
        """A prediction along the path, with the other variables `at` given or usual values."""
        fit: Any = obs.fit
        if self.new is None:
            return fit.predict(**options).to_numpy()[self.picked]
        design, new = fit.design, dict(self.new.items())
        for name in design.variables.keys() - new.keys():
            value = at[name] if at and name in at else _usual(obs, obs.column(name))
            new[name] = pd.Series([value] * len(self.new))
        for name, level in _usual_units(obs).items():
            new.setdefault(name, pd.Series([level] * len(self.new)))
        if design.offset_option is not None:
            stated = design.encoder.offset(design.encoder.evaluate(design.variables, design.index))
            options["offset"] = _usual(
                obs, Column(design.offset - (0 if stated is None else stated))
            )
        return fit.predict(pd.DataFrame(new), **options).to_numpy()

    def fitted(self, obs: Observations, at: At) -> Floats:
        """The fitted value along the path."""
        if not isinstance(obs.fit, CensoredResults):
            return self.predict(obs, at)
        return obs.fit.family.inverse(self.predict(obs, at, kind="linear"))

    def draw(self, canvas: Canvas, y: Floats, name: str | None, style: dict[str, Any]) -> None:
        x = self.along
        if self.x.kind == "factor":  # a level bar for each level
            x, y = np.add.outer(x, [-_BAR, _BAR, np.nan]).ravel(), np.outer(y, [1, 1, np.nan])
        canvas.line(x, y.ravel(), name, **style)


def _usual_units(obs: Observations) -> dict[str, Any]:
    """The absorbed levels of the row whose effects and offset have the median sum."""
    design = obs.fit.design
    if not design.absorbed:
        return {}
    effects = obs.linear - design.X @ obs.fit.params.to_numpy()
    row = np.argsort(effects)[len(effects) // 2]
    levels = (g.levels[[g.codes[row]]].to_frame().iloc[0] for g in design.absorbed)
    return {str(name): value for level in levels for name, value in level.items()}


def _usual(obs: Observations, column: Column) -> Any:
    """A variable's median, or its commonest level that is not fitted at infinity."""
    weights = obs.fit.design.sampling.case_weights
    if column.kind == "factor":
        counts = np.bincount(column.values, weighted(1.0 * np.isfinite(obs.linear), weights))
        return column.levels[counts.argmax()]
    return replace(column, values=np.array([median(column.values, weights)])).series().iloc[0]
