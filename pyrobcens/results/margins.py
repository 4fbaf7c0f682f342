"""Average predictions and marginal effects, for every fit, with errors by the delta method."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import pandas as pd

from pyrobcens.core.messages import as_list, one_of, quoted
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.formula.variation import Varied
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError
from pyrobcens.results.aliases import Aliases
from pyrobcens.results.averages import Request
from pyrobcens.results.cells import Grid, in_memory, new_rows, variable_named
from pyrobcens.results.margin_tables import margins_table
from pyrobcens.results.ratios import log_of_base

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
        rating  25    -0.65
                45    -0.73
        Name: estimate, dtype: float64
        """
        fit = cast("Results", self)
        form = one_of("elasticity", elasticity, (False, True, "eyex", "eydx", "dyex"))
        log_y, log_x = form in (True, "eyex", "eydx"), form in (True, "eyex", "dyex")
        request = _request(fit, kind, at, by, offset, weights, options)
        is_log = log_of_base(fit.design.response) or (
            request.kind == "linear" and fit._has_log_link
        )
        if log_y and is_log:
            raise DataError(
                "This prediction is a logarithm already, so its plain effects are relative ones. "
                "For elasticities of the response itself, pass elasticity='dyex'."
            )
        request = replace(request, variables=_chosen(fit, variables), log_x=log_x, log_y=log_y)
        return margins_table(fit, request, alpha)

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
        female    0.24
        male      0.27
        Name: estimate, dtype: float64
        """
        fit = cast("Results", self)
        return margins_table(fit, _request(fit, kind, at, by, offset, weights, options), alpha)


def _request(
    fit: Results,
    kind: str | None,
    at: At,
    by: Any,
    offset: PerRow,
    weights: PerRow,
    options: dict[str, Any],
) -> Request:
    design, options = fit._population, {k: v for k, v in options.items() if v is not None}
    new = new_rows(design, at, has_own_columns=offset is not None or weights is not None)
    kind = fit._default_kind(options) if kind is None else kind
    try:
        inspect.signature(fit._prediction).bind(new, kind, **options)
    except TypeError:
        raise DataError(f"This fit's margins do not take {quoted(options)}.") from None
    by = list(by) if isinstance(by, list | tuple) else [] if by is None else [by]
    at_means = isinstance(at, str) and at == "mean"
    if new is None and not in_memory(design):
        if at_means:
            raise DataError("For a fit to a Dask frame, give the means yourself, in a dict as at=.")
        if not all(np.isscalar(value) for value in (*by, *options.values())):
            raise DataError("For a fit to a Dask frame, by= and limits are names or numbers.")
    return Request(
        kind=kind,
        options=options,
        new=new,
        grid=Grid() if isinstance(at, str) or new is not None else Grid.of(design, at),
        at_means=at_means,
        by=by,
        offset=offset,
        weights=weights,
        aliases={
            name: Aliases.of(fit.design if design.absorbed else design, name)
            for name in design.equations
        },
    )


def _chosen(fit: Results, variables: str | Sequence[str] | None) -> list[str]:
    design = fit._population
    varied = [Varied(p.encoder, design.variables, design.index) for p in design.predictors]
    used = [name for name in design.variables if any(v.uses(name) for v in varied)]
    # Absorbed effects hide a term that they span, such as age beside its square, and with it the
    # whole effect of its variables.
    blocks = design.encoder.blocks if design.absorbed else ()
    hidden = {name for b in blocks if max(b.positions, default=0) < 0 for name in b.variables}
    used = [name for name in used if name not in hidden]
    if variables is None:
        return used
    typed = as_list(variables)
    names = list(dict.fromkeys(variable_named(design, name) for name in typed))
    if unused := [name for name in names if name not in used]:
        cause = " The absorbed effects span one of its terms." * bool(hidden & set(unused))
        raise DataError(
            f"The model has no coefficient for {quoted(unused)}, and so no effect.{cause}"
        )
    return names
