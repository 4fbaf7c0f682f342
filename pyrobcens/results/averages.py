"""What margins sum over one part of a fit's rows, and how the parts are added."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.rows import add
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError, NoEstimateError
from pyrobcens.results.aliases import Aliases
from pyrobcens.results.block_sums import Model, Sums
from pyrobcens.results.blocks import Block, MeanRow, Variable
from pyrobcens.results.cells import Cells, Grid, Group, cells_of
from pyrobcens.results.prediction import Prediction

if TYPE_CHECKING:
    from pyrobcens.results.base import Results


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of margins, checked. Without `variables`, the prediction itself is averaged.

    `new` has the rows, if they are not the fitted ones. `log_x` and `log_y` make elasticities.
    """

    kind: str
    options: Mapping[str, Any]
    new: Frame | None
    grid: Grid
    at_means: bool
    by: Sequence[Any]
    offset: PerRow
    weights: PerRow
    aliases: Mapping[str, Aliases]
    variables: Sequence[str] | None = None
    log_x: bool = False
    log_y: bool = False

    def totals(self, fit: Results) -> Totals:
        return Averages(fit, self).totals()


@dataclass(frozen=True)
class Totals:
    """For each group, its weight and its weighted sums, by setting and then by effect."""

    labels: list[str]
    by: tuple[str, ...]
    groups: dict[Group, tuple[float, Floats]]

    def __add__(self, other: Totals) -> Totals:
        if self.labels != other.labels:
            raise DataError("The partitions differ in a variable's levels. Make it a category.")
        groups = dict(self.groups)
        for group, sums in other.groups.items():
            groups[group] = add(groups[group], sums) if group in groups else sums
        return replace(self, groups=dict(sorted(groups.items(), key=lambda item: item[0].rank)))


@dataclass(frozen=True)
class Averages:
    """A `request` made of a fit, or of that fit on a part of its rows."""

    fit: Results
    request: Request

    def totals(self) -> Totals:
        request, cells = self.request, self.cells
        chosen = [
            Variable.of(name, self.fit._population, cells.rows, relative=request.log_x)
            for name in request.variables or ()
        ]

        def term(sums: Sums) -> Floats:
            return sums.prediction()[None] if request.variables is None else sums.effects(chosen)

        groups, settings = {}, range(len(request.grid.keys))
        with np.errstate(all="ignore"):
            for group in cells.groups:
                means = [self._total(term, cells.blocks(group, setting)) for setting in settings]
                groups[group] = (weight := cells.weight(group)), weight * np.array(means)
        return Totals([label for v in chosen for label in v.labels], cells.by, groups)

    def moved(self, group: Group, setting: int) -> Callable[[Floats], Floats]:
        """A cell's average prediction, at each row of changes in the covariance's parameters."""
        parts, parameters = list(self.cells.blocks(group, setting)), self.fit._parameters

        def average(change: Floats) -> float:
            values = {
                name: values + self._padded(name, parameters[name].moved_by(change))
                for name, values in self.model.values.items()
            }
            model = replace(self.model, values=values)
            return sum(Sums(model, block).value() for block in parts)

        return lambda changes: np.array([average(change) for change in changes])

    @cached_property
    def prediction(self) -> Prediction:
        return self.fit._prediction(self.request.new, self.request.kind, **self.request.options)

    @cached_property
    def cells(self) -> Cells:
        return cells_of(self.fit._population, self.prediction, self.request)

    @cached_property
    def model(self) -> Model:
        fit, parameters, separation = self.fit, self.fit._parameters, self.fit._separation
        free = dict(zip(fit.design.equations, separation.free if separation else (), strict=False))
        # A linear prediction does not depend on where its index is, and takes its limit at the end.
        if self.prediction.is_linear and not self.request.log_y:
            free.pop("location", None)
        values = {
            name: self._padded(name, parameters[name].values) for name in self.prediction.units
        }
        for name in free.keys() & values.keys():
            free[name] = replace(free[name], directions=self._padded(name, free[name].directions))
        return Model(self.prediction, values, free, self.request.log_y)

    def _total(self, term: Callable[[Sums], Floats], cell: Iterator[Block | MeanRow]) -> Floats:
        """A cell's sums, and last the variance that the noise of the rows' effects adds."""
        total = reduce(np.add, (term(self._sums(block)) for block in cell))
        if not ((effects := self.prediction.effects) and effects.errors):
            return np.column_stack([total, np.zeros(len(total))])
        own, in_units = np.split(total, [-effects.gradients.shape[1]], axis=1)
        in_units, aliases = np.nan_to_num(in_units), self.request.aliases["location"]
        if aliases.effects is not None and "location" in self.model.values:
            place = self.model.places["location"]
            own[:, place] = aliases.less_effects(own[:, place], in_units)
        return np.column_stack([own, *effects.errors(in_units)])

    def _sums(self, rows: Block | MeanRow) -> Sums:
        free = self.model.free.get("location")
        if isinstance(rows, MeanRow) and free and free.limits(rows.X["location"]).any():
            raise NoEstimateError(
                "The linear predictor is not finite at the means, because some coefficients are "
                "not. Use at='average', or set the variables in a dict or frame."
            )
        return Sums(self.model, rows)

    def _padded(self, name: str, values: Floats) -> Floats:
        """With zeros for the columns that were left out."""
        aliases = self.request.aliases
        missing = aliases[name].combinations.shape[1] if name in aliases else 0
        return np.concatenate([values, np.zeros((missing, *values.shape[1:]))])
