"""Average predictions and marginal effects, for every fit, with errors by the delta method."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import pandas as pd

from pyrobcens.core.messages import one_of, quoted
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.formula.variation import Varied
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError
from pyrobcens.results.averages import Averages
from pyrobcens.results.blocks import Variable
from pyrobcens.results.cells import cell_index, variable_named

if TYPE_CHECKING:
    from pyrobcens.results.base import Results

At = Literal["average", "mean"] | Frame
Elasticity = bool | Literal["eyex", "eydx", "dyex"]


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
        averages = Averages.of(fit, kind, at, by, offset, weights, options, relative=in_y)
        design, cells = fit._population, averages.cells
        chosen = [
            Variable.of(v, design, cells.rows, relative=in_x) for v in _chosen(fit, variables)
        ]
        labels = [label for variable in chosen for label in variable.labels]
        index: pd.Index = pd.Index(labels)
        if cells.names:
            keys = [(label, *key) for label in labels for key in cells.keys]
            index = cell_index(keys, ["term", *cells.names])
        table = averages.table(lambda sums: sums.effects(chosen), index, alpha).figures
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
        averages = Averages.of(fit, kind, at, by, offset, weights, options, relative=False)
        cells = averages.cells
        index = cell_index(cells.keys, cells.names) if cells.names else pd.Index(["average"])
        found = averages.table(lambda sums: sums.prediction()[None], index, alpha)
        with np.errstate(all="ignore"):
            ends = averages.limits(found, alpha)
        table = found.figures
        table["conf_low"], table["conf_high"] = np.where(table.conf_low.isna(), np.nan, ends)
        # Where every row is at a limit, the delta method would take that for certain.
        table["std_error"] = table.std_error.where(table.std_error > 0)
        table.attrs["kind"] = averages.kind
        return table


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
