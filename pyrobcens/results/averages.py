"""A fit's sums over each cell of rows, turned into estimates with errors and intervals."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import quoted
from pyrobcens.data.table import PerRow
from pyrobcens.errors import DataError, DataWarning, NoEstimateError, warn
from pyrobcens.inference.covariance import Covariance
from pyrobcens.results.aliases import Aliases
from pyrobcens.results.block_sums import Model, Sums
from pyrobcens.results.blocks import Block, MeanRow
from pyrobcens.results.cells import Cells, cells_of, new_rows
from pyrobcens.results.intervals import from_link, link_limits, to_link
from pyrobcens.results.parameters import Parameters, chained, stacked
from pyrobcens.results.prediction import Prediction
from pyrobcens.results.ratios import log_of_base

if TYPE_CHECKING:
    from pyrobcens.results.base import Results

# With more observations, a prediction is so nearly linear over an interval, on the scale of its
# link, that its limits need no further passes over the rows.
_MOST_FOR_CURVED_LIMITS = 2000


class Averaged(NamedTuple):
    figures: pd.DataFrame
    gradients: Floats
    covariance: Covariance


@dataclass(frozen=True)
class Averages:
    """A fit's prediction of some `kind`, and the cells over which it is averaged."""

    fit: Results
    kind: str
    prediction: Prediction
    aliases: dict[str, Aliases]
    cells: Cells
    relative: bool

    @classmethod
    def of(
        cls,
        fit: Results,
        kind: str | None,
        at: Any,
        by: Any,
        offset: PerRow,
        weights: PerRow,
        options: dict[str, Any],
        *,
        relative: bool,
    ) -> Averages:
        design, options = fit._population, {k: v for k, v in options.items() if v is not None}
        new = new_rows(design, at, has_own_columns=offset is not None or weights is not None)
        kind = fit._default_kind(options) if kind is None else kind
        try:
            inspect.signature(fit._prediction).bind(new, kind, **options)
        except TypeError:
            raise DataError(f"This fit's margins do not take {quoted(options)}.") from None
        prediction = fit._prediction(new, kind, **options)
        if relative and (log_of_base(design.response) or (kind == "linear" and fit._has_log_link)):
            raise DataError(
                "This prediction is a logarithm already, so its plain effects are relative ones. "
                "For elasticities of the response itself, pass elasticity='dyex'."
            )
        aliases = {name: Aliases.of(design, name) for name in design.equations}
        encoders = {name: found.encoder for name, found in aliases.items()}
        finite = relative or prediction.is_linear or (isinstance(at, str) and at == "mean")
        given = {"by": by, "offset": offset, "weights": weights}
        cells = cells_of(design, encoders, prediction, at, new, **given, finite_only=finite)
        return cls(fit, kind, prediction, aliases, cells, relative)

    @cached_property
    def model(self) -> Model:
        fit, parameters, separation = self.fit, self.fit._parameters, self.fit._separation
        free = dict(zip(fit.design.equations, separation.free if separation else (), strict=False))
        # A linear prediction does not depend on where its index is, and takes its limit at the end.
        if self.prediction.is_linear and not self.relative:
            free.pop("location", None)
        values = {
            name: self._padded(name, parameters[name].values) for name in self.prediction.units
        }
        for name in free.keys() & values.keys():
            free[name] = replace(free[name], directions=self._padded(name, free[name].directions))
        return Model(self.prediction, values, free, self.relative)

    def table(self, term: Callable[[Sums], Floats], index: pd.Index, alpha: float) -> Averaged:
        """The quantities that `term` sums, each in every cell, and their gradients."""
        with np.errstate(all="ignore"):
            sums = np.array([self._total(term, cell) for cell in self.cells])
        totals = sums.swapaxes(0, 1).reshape(-1, sums.shape[-1])
        (values, gradients), covariance = self._in_parameters(totals[:, :-1]), self.fit.covariance
        if totals[:, -1].any() and covariance.conditioned is not None:
            # The noise of the rows' effects is one more parameter, independent and of variance one.
            width = len(covariance.conditioned)
            covariance = replace(covariance, conditioned=block_diag(covariance.conditioned, 1.0))
            gradients = np.column_stack([stacked([gradients], width), np.sqrt(totals[:, -1])])
        return Averaged(covariance.table(values, gradients, index, alpha), gradients, covariance)

    def _total(self, term: Callable[[Sums], Floats], cell: Iterator[Block | MeanRow]) -> Floats:
        """A cell's sums, and last the variance that the noise of the rows' effects adds."""
        total = reduce(np.add, (term(self._sums(block)) for block in cell))
        if not ((effects := self.prediction.effects) and effects.errors):
            return np.column_stack([total, np.zeros(len(total))])
        own, in_units = np.split(total, [-effects.gradients.shape[1]], axis=1)
        return np.column_stack([own, *effects.errors(np.nan_to_num(in_units))])

    def _in_parameters(self, totals: Floats) -> tuple[Floats, Floats]:
        """The values, and their gradients in the parameters of the covariance."""
        ends = np.cumsum([1, *map(len, self.model.values.values())])
        first, *parts, through_effects = np.split(totals, ends, axis=1)
        values, gradients, parameters = first[:, 0], [through_effects], self.fit._parameters
        for name, part in zip(self.model.values, parts, strict=True):
            own = part[:, : len(parameters[name].values)]
            gradients.append(chained(own, parameters[name].gradients))
            if name in self.aliases and not (known := self.aliases[name].estimable(part)).all():
                warn(
                    "Some margins need a combination of levels that no fitted row has, and are "
                    "NaN. Group the rows with by=, or simplify the term that lost a column.",
                    DataWarning,
                )
                values[~known] = np.nan
            if name == "location":
                values = self.fit._at_limits(values, own)
        width = max(part.shape[1] for part in gradients)
        return values, np.sum([stacked([part], width) for part in gradients], axis=0)

    def limits(self, table: Averaged, alpha: float) -> Floats:
        """The intervals of average predictions, as `predict` has them for one row."""
        (figures, gradients, covariance), link = table, self.prediction.link
        values, errors = figures[["estimate", "std_error"]].to_numpy().T
        ends = np.array(link_limits(covariance, values, gradients, alpha, link))
        if self.prediction.effects or not gradients[:, len(self.fit._coef) :].any():
            return ends
        parameters = Parameters.of(self.fit)
        curved = self.fit.nobs <= _MOST_FOR_CURVED_LIMITS
        for k in np.flatnonzero(parameters.has_pivot(gradients) & (errors > 0)).tolist():
            moved = self._moved(k) if curved else self._linearised(values[k], gradients[k])
            ends[:, k] = parameters.limits(moved, gradients[k], alpha)
        return ends

    def _moved(self, cell: int) -> Callable[[Floats], Floats]:
        """A cell's average prediction, at each row of changes in the covariance's parameters."""
        parts, parameters = list(self.cells[cell]), self.fit._parameters

        def average(change: Floats) -> float:
            values = {
                name: values + self._padded(name, parameters[name].moved_by(change))
                for name, values in self.model.values.items()
            }
            model = replace(self.model, values=values)
            return sum(Sums(model, block).value() for block in parts)

        return lambda changes: np.array([average(change) for change in changes])

    def _linearised(self, value: float, gradient: Floats) -> Callable[[Floats], Floats]:
        link = self.prediction.link
        centre, slope = to_link(np.array([value]), link)
        return lambda changes: from_link(centre + slope * (changes @ gradient), link)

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
        missing = self.aliases[name].combinations.shape[1] if name in self.aliases else 0
        return np.concatenate([values, np.zeros((missing, *values.shape[1:]))])
