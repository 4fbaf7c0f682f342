"""Average predictions and marginal effects, for every fit, with errors by the delta method."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import one_of, quoted
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.formula.variation import Varied
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError, DataWarning, NoEstimateError, warn
from pyrobcens.results.aliases import Aliases
from pyrobcens.results.averages import Model, Sums
from pyrobcens.results.blocks import Block, MeanRow, Variable
from pyrobcens.results.cells import Cells, cell_index, cells_of, new_rows, variable_named
from pyrobcens.results.intervals import from_link, symmetric_limits, to_link
from pyrobcens.results.parameters import Parameters, chained, stacked
from pyrobcens.results.prediction import Prediction
from pyrobcens.results.ratios import log_of_base

if TYPE_CHECKING:
    from pyrobcens.results.base import Results

At = Literal["average", "mean"] | Frame
Elasticity = bool | Literal["eyex", "eydx", "dyex"]

# With more observations, a prediction is so nearly linear over an interval, on the scale of its
# link, that its limits need no further passes over the rows.
_MOST_FOR_CURVED_LIMITS = 2000


class Margins:
    """The members of `Results` that average over rows."""

    @one_blas_thread
    def marginal_effects(
        self,
        kind: str | None = None,
        at: At = "average",
        *,
        variables: str | Sequence[str] | None = None,
        by: Any = None,
        elasticity: Elasticity = False,
        offset: PerRow = None,
        weights: PerRow = None,
        alpha: float = 0.05,
        **options: Any,
    ) -> pd.DataFrame:
        """The effect of each variable on a prediction, through every term that it enters.

        For a number it is the derivative. For a boolean or a factor it is the change from the
        baseline to each other level. Offsets are held fixed.

        Parameters
        ----------
        kind : str, optional
            The prediction, as in `predict`. A censored fit's default is ``"observed"`` or, if only
            the censored rows show their limits, ``"latent"``. The table's ``attrs["kind"]`` has it.
        at : "average", "mean", dict or data frame
            Average over the fitted rows, or take the means of the variables. A dict such as
            ``{"age": [30, 40]}`` sets some variables, to every combination of its values in turn.
            A frame that has all the variables gives the rows to average over.
        variables : str or list of str, optional
            Those whose effects are wanted; by default all.
        by : str, column or list of those, optional
            Average within groups: of a variable of the model, a column of `at`, or a Series.
        elasticity : bool, "eydx" or "dyex"
            Take the effect of ``log x`` on the log of the prediction, or only one of the two logs.
        offset, weights : str, array or float, optional
            Those of a frame's rows. The weights are by default the fit's column, if the frame has
            it, or the fit's own, if these are its rows. Other rows count equally.
        **options
            Those that the prediction takes, such as a censored fit's `q`, `left` and `right`.

        Returns
        -------
        DataFrame
            The columns of `tidy`, and a row for each effect, group and setting.

        Examples
        --------
        >>> import pyrobcens as rc
        >>> fit = rc.tobit("affairs ~ age + rating", rc.datasets.affairs(), left=0)
        >>> fit.marginal_effects(variables="rating", at={"age": [25, 45]}).estimate.round(2)
        term    age
        rating  25    -0.61
                45    -0.71
        Name: estimate, dtype: float64
        """
        fit = cast("Results", self)
        form = one_of("elasticity", elasticity, (False, True, "eyex", "eydx", "dyex"))
        in_y, in_x = form in (True, "eyex", "eydx"), form in (True, "eyex", "dyex")
        averages = _Averages.of(fit, kind, at, by, offset, weights, options, relative=in_y)
        design, cells = fit._population, averages.cells
        chosen = [
            Variable.of(v, design, cells.rows, relative=in_x) for v in _chosen(fit, variables)
        ]
        labels = [label for variable in chosen for label in variable.labels]
        values, gradients = averages.over_cells(lambda sums: sums.effects(chosen))
        index: pd.Index = pd.Index(labels)
        if cells.names:
            keys = [(label, *key) for label in labels for key in cells.keys]
            index = cell_index(keys, ["term", *cells.names])
        table = fit.covariance.table(values, gradients, index, alpha)
        table.attrs["kind"] = averages.kind
        return table

    @one_blas_thread
    def average_predictions(
        self,
        kind: str | None = None,
        at: At = "average",
        *,
        by: Any = None,
        offset: PerRow = None,
        weights: PerRow = None,
        alpha: float = 0.05,
        **options: Any,
    ) -> pd.DataFrame:
        """The mean prediction, with the options of `marginal_effects`.

        ``by="g"`` averages over each group's own rows. ``at={"g": ["a", "b"]}`` puts all rows in
        each group in turn, and so adjusts for the other variables.

        Returns
        -------
        DataFrame
            The columns of `tidy`, and a row for each group and setting.

        Examples
        --------
        >>> import pyrobcens as rc
        >>> fit = rc.tobit("affairs ~ age + gender", rc.datasets.affairs(), left=0)
        >>> fit.average_predictions("probability", by="gender").estimate.round(2)
        gender
        female    0.23
        male      0.26
        Name: estimate, dtype: float64
        """
        fit = cast("Results", self)
        averages = _Averages.of(fit, kind, at, by, offset, weights, options, relative=False)
        values, gradients = averages.over_cells(lambda sums: sums.prediction()[None])
        gradients[~gradients.any(axis=1)] = np.nan  # every row is at a limit, which is not certain
        cells = averages.cells
        index = cell_index(cells.keys, cells.names) if cells.names else pd.Index(["average"])
        table = fit.covariance.table(values, gradients, index, alpha)
        with np.errstate(all="ignore"):
            ends = averages.limits(values, gradients, table.std_error.to_numpy(), alpha)
        table["conf_low"], table["conf_high"] = np.where(table.conf_low.isna(), np.nan, ends)
        table.attrs["kind"] = averages.kind
        return table


@dataclass(frozen=True)
class _Averages:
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
        at: At,
        by: Any,
        offset: PerRow,
        weights: PerRow,
        options: dict[str, Any],
        *,
        relative: bool,
    ) -> _Averages:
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
        aliases = {name: Aliases.of(design, name, products_only=True) for name in design.equations}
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

    def over_cells(self, term: Callable[[Sums], Floats]) -> tuple[Floats, Floats]:
        """The values and gradients of the quantities that `term` sums, each in every cell."""
        with np.errstate(all="ignore"):
            sums = [sum(term(self._sums(block)) for block in cell) for cell in self.cells]
        if not np.size(sums):
            return np.zeros(0), np.zeros((0, 1))
        totals = np.swapaxes(np.array(sums), 0, 1).reshape(-1, np.shape(sums)[-1])
        ends = np.cumsum([1, *map(len, self.model.values.values())])
        first, *parts, through_effects = np.split(totals, ends, axis=1)
        values, gradients, parameters = first[:, 0], [through_effects], self.fit._parameters
        for name, part in zip(self.model.values, parts, strict=True):
            own = part[:, : len(parameters[name].values)]
            gradients.append(chained(own, parameters[name].gradients))
            if name in self.aliases and not (known := self.aliases[name].estimable(part)).all():
                warn(
                    "Some margins need a combination of levels that no fitted row has, and are "
                    "NaN. Group the rows with by=, or leave that interaction out.",
                    DataWarning,
                )
                values[~known] = np.nan
            if name == "location":
                values = self.fit._at_limits(values, own)
        return values, stacked(gradients).reshape(len(gradients), len(values), -1).sum(axis=0)

    def limits(self, values: Floats, gradients: Floats, errors: Floats, alpha: float) -> Floats:
        """The intervals of average predictions, as `predict` has them for one row."""
        covariance, link = self.fit.covariance, self.prediction.link
        ends = np.array(
            covariance.asymmetric_limits(values, gradients, alpha)
            or symmetric_limits(values, covariance.half_widths(gradients, errors, alpha), link)
        )
        if not gradients[:, len(self.fit._coef) :].any():
            return ends
        parameters = Parameters.of(self.fit)
        curved = self.fit.nobs <= _MOST_FOR_CURVED_LIMITS and not self.prediction.effects
        for k in np.flatnonzero(parameters.has_pivot(gradients) & (errors > 0)):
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


def _chosen(fit: Results, variables: str | Sequence[str] | None) -> list[str]:
    design = fit._population
    varied = [Varied(p.encoder, design.variables, design.index) for p in design.predictors]
    used = [name for name in design.variables if any(v.uses(name) for v in varied)]
    if variables is None:
        return used
    typed = variables if pd.api.types.is_list_like(variables) else [variables]
    names = list(dict.fromkeys(variable_named(design, name) for name in typed))
    if unused := [name for name in names if name not in used]:
        raise DataError(f"The model has no coefficient for {quoted(unused)}, and so no effect.")
    return names
