"""Sums of predictions and of effects over a block of rows, with their gradients.

A prediction is ``m(eta_1, eta_2, ..., theta)``, where each ``eta_k = x_k'b_k`` is the index of an
equation. The effect of a number v is ``sum_k m_k d eta_k / dv``, and that of a level is a
difference in m. Each sum is a vector: the quantity, then its derivatives in the parameters that
the prediction reads, and then in those of the covariance through any effects of the rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.separation import FreeDirections
from pyrobcens.results.blocks import Block, MeanRow, Replaced, Variable
from pyrobcens.results.nodes import nodes_for
from pyrobcens.results.prediction import Point, Prediction

# From so many levels on, interpolation is quicker than a pass over the rows for each.
_MANY_LEVELS = 4


@dataclass(frozen=True)
class Model:
    """A prediction with the `values` of the parameters that it reads.

    `free` has the equations whose index can be infinite or undetermined. If `relative`, effects
    are on the logarithm of the prediction.
    """

    prediction: Prediction
    values: Mapping[str, Floats]
    free: Mapping[str, FreeDirections] = field(default_factory=dict)
    relative: bool = False

    @cached_property
    def places(self) -> dict[str, slice]:
        """Where the derivatives in each parameter lie in a sum."""
        places, start = {}, 1
        for name, values in self.values.items():
            places[name] = slice(start, start := start + len(values))
        return places

    def slopes(self, at: Point) -> tuple[Floats, Point]:
        value, slopes = self.prediction.slopes(at)
        if not self.relative:
            return value, slopes
        if (value <= 0).any():
            raise NoEstimateError(
                "Some rows' predictions are zero or negative, and have no elasticity. Take it at "
                "the means with at='mean', or at other values of the variables."
            )
        return np.log(value), {name: slope / value for name, slope in slopes.items()}

    def curvatures(self, at: Point, name: str) -> Point:
        second = self.prediction.curvatures(at, name)
        if not self.relative:
            return second
        value, first = self.prediction.slopes(at)
        return {k: second[k] / value - (first[k] / value) * (first[name] / value) for k in second}


@dataclass(frozen=True)
class Sums:
    """The weighted sums of a `model` over some `rows`."""

    model: Model
    rows: Block | MeanRow
    _known_curvatures: dict[str, Point] = field(default_factory=dict)
    _known_slopes: dict[str, Floats] = field(default_factory=dict)

    def value(self) -> float:
        """The prediction alone."""
        return float(_cross(self.rows.weights, self.model.prediction.value(self._point)))

    def prediction(self) -> Floats:
        value, slopes = self._slopes
        return self._vector(value, slopes, self.rows.weights, self.rows.X)

    def effects(self, variables: Sequence[Variable]) -> Floats:
        """A row for each number, and for each level but a baseline."""
        found: list[Floats] = []
        for variable in variables:
            found += self._differences(variable) if variable.levels else [self._slope(variable)]
        return np.reshape(found, (len(found), self._size))

    def _slope(self, variable: Variable) -> Floats:
        derivatives, weights = self.rows.changes(variable, 0), self.rows.weights
        total = np.zeros(self._size)
        if not any(change.positions for change in derivatives.values()):
            return total + np.nan  # it enters only through steps, such as I(x > 0)
        for name, (positions, columns) in derivatives.items():
            if name not in self.model.values or not positions:
                continue
            rise, slope = columns @ self.model.values[name][positions], self._slopes[1][name]
            if len(rise) == 1:
                total += rise * self._mean_slope(name)
            else:
                total += self._vector(slope, self._curvatures(name), weights * rise, self.rows.X)
            total[self.model.places[name]][positions] += _cross(weights * slope, columns)
        return total

    def _differences(self, variable: Variable) -> Iterator[Floats]:
        if (totals := self._from_nodes(variable)) is not None:
            yield from totals[1:] - totals[0]
            return
        means = self._at_levels(variable)
        base, base_finite = next(means)
        for mean, finite in means:
            difference = mean - base
            if not np.array_equal(finite, base_finite):
                difference[1:] = np.nan  # the delta method would take an infinite level for certain
            yield difference

    def _at_levels(self, variable: Variable) -> Iterator[tuple[Floats, Bools]]:
        """The sums with every row at each level, and which rows' first index is then finite."""
        rows, weights = self.rows, self.rows.weights
        replaced = {k: c.positions for k, c in rows.changes(variable, 0).items() if k in self._X}
        kept = {k: np.delete(np.arange(X.shape[1]), replaced[k]) for k, X in self._X.items()}
        others = {k: self._X[k][:, columns] for k, columns in kept.items()}
        rest = {k: self._index(k, X, kept[k]) for k, X in others.items()}
        for level in range(len(variable.levels)):
            changes, at = rows.changes(variable, level), dict(self._point)
            for k, index in rest.items():
                positions, columns = changes[k]
                at[k] = index + columns @ self.model.values[k][positions]
                at[k] = self._at_limits(k, at[k], changes[k])
            value, slopes = self.model.slopes(at)
            total = self._vector(value, slopes, weights, {})
            for k, X in others.items():
                part, pull = total[self.model.places[k]], weights * slopes[k]
                part[kept[k]], part[replaced[k]] = pull @ X, _cross(pull, changes[k].columns)
            yield total, np.isfinite(at.get("location", np.zeros(1)))

    def _from_nodes(self, variable: Variable) -> Floats | None:
        """The sums at all levels at once, if they are many and only shift a finite first index."""
        model, rows, levels = self.model, self.rows, variable.changes
        if len(levels) < _MANY_LEVELS or model.free or model.prediction.is_linear:
            return None
        moved = [name for name in self._X if levels[0][name].positions]
        if moved != ["location"] or rows.effect_gradients.size:
            return None
        replaced, X = levels[0]["location"].positions, self._X["location"]
        kept = np.delete(np.arange(X.shape[1]), replaced)
        others = {name: values for name, values in self._point.items() if name != "location"}
        index = self._index("location", X[:, kept], kept)
        if not (nodes := nodes_for(index, model.prediction.units["location"], others)):
            return None
        columns = np.vstack([level["location"].columns for level in levels])
        at = {k: np.tile(v, len(levels)) if len(v) > 1 else v for k, v in nodes.others.items()}
        shifts = columns @ model.values["location"][replaced]
        value, slopes = model.slopes({**at, "location": np.add.outer(shifts, nodes.grid).ravel()})

        def summed(values: Floats, of_rows: Floats) -> Floats:
            each = np.broadcast_to(values, len(levels) * len(nodes.grid)).reshape(len(levels), -1)
            return np.asarray(each @ (nodes.shares.T @ (rows.weights[:, None] * of_rows)))

        totals, ones = np.zeros((len(levels), self._size)), np.ones((1, 1))
        totals[:, :1] = summed(value, ones)
        for name, place in self.model.places.items():
            if name != "location":
                totals[:, place] = summed(slopes[name], self._X.get(name, ones))
        first = totals[:, self.model.places["location"]]
        first[:, kept] = summed(slopes["location"], X[:, kept])
        first[:, replaced] = summed(slopes["location"], ones) * columns
        return totals

    def _vector(
        self, value: Floats, slopes: Point, weights: Floats, X: Mapping[str, Floats]
    ) -> Floats:
        """The sum of a `value` that has these `slopes`. Equations that X lacks are left at zero."""
        total = np.zeros(self._size)
        total[0] = _cross(weights, value)
        for name, place in self.model.places.items():
            if name in X:
                total[place] = (weights * slopes[name]) @ X[name]
            elif name not in self._X:
                total[place] = _cross(weights, slopes[name])
        if (gradients := self.rows.effect_gradients).size and "location" in slopes:
            total[-gradients.shape[1] :] = (weights * slopes["location"]) @ gradients
        return total

    def _index(self, name: str, X: Floats, positions: Ints | slice = slice(None)) -> Floats:
        index = X @ self.model.values[name][positions]
        return index + self.rows.offset if name == "location" else index

    def _at_limits(self, name: str, index: Floats, change: Replaced | None = None) -> Floats:
        if name not in self.model.free:
            return index
        X = self._X[name].copy()
        if change:
            X[:, change.positions] = change.columns
        return index + self.model.free[name].limits(X)

    def _curvatures(self, name: str) -> Point:
        if name not in self._known_curvatures:
            self._known_curvatures[name] = self.model.curvatures(self._point, name)
        return self._known_curvatures[name]

    def _mean_slope(self, name: str) -> Floats:
        """The sum of the slopes in an index, which every variable that enters it plainly shares."""
        if name not in self._known_slopes:
            slope, rows = self._slopes[1][name], self.rows
            total = self._vector(slope, self._curvatures(name), rows.weights, rows.X)
            self._known_slopes[name] = total
        return self._known_slopes[name]

    @cached_property
    def _X(self) -> dict[str, Floats]:
        return {name: X for name, X in self.rows.X.items() if name in self.model.values}

    @cached_property
    def _point(self) -> Point:
        indices = {k: self._at_limits(k, self._index(k, X)) for k, X in self._X.items()}
        return {**self.rows.inputs, **self.model.values, **indices}

    @cached_property
    def _slopes(self) -> tuple[Floats, Point]:
        return self.model.slopes(self._point)

    @cached_property
    def _size(self) -> int:
        return 1 + sum(map(len, self.model.values.values())) + self.rows.effect_gradients.shape[1]


def _cross(weights: Floats, values: Floats) -> Floats:
    """``weights' values``, where a single row of values stands for every row."""
    return weights.sum() * values[0] if len(values) == 1 else weights @ values
