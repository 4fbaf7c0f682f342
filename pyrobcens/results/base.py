"""What every fit offers: estimates, their errors, tests and a summary."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats, blocks
from pyrobcens.core.basis import rounding_error
from pyrobcens.core.messages import one_of, quoted
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.design import Design
from pyrobcens.data.formula.names import name_index
from pyrobcens.data.table import Frame
from pyrobcens.errors import warn
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.separation import Separation, conditioned_changes
from pyrobcens.results.margins import Margins
from pyrobcens.results.postestimation import PostEstimation
from pyrobcens.results.prediction import Estimates, LinearPrediction, Prediction
from pyrobcens.results.ratios import as_ratios
from pyrobcens.results.scale import EstimatedScale
from pyrobcens.results.summary import Facts, Summary, time_notes
from pyrobcens.results.tabular import Tabular

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from pyrobcens.plots.canvas import Labels


T = TypeVar("T")


class Options(Mapping[str, Any]):
    """A read-only mapping that, unlike the standard library's, can be pickled."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = dict(values)

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


@lru_cache(maxsize=256)
def _index_of(names: tuple[str, ...]) -> pd.Index:
    """Building an index of text takes a tenth of a small fit's time."""
    return name_index(names)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Results(Tabular, Margins, PostEstimation):
    """An immutable fit. Each pandas object that it returns is a fresh copy.

    Attributes
    ----------
    estimator : str
        The name of the function that made it.
    options : Mapping
        That function's own options, with defaults resolved.
    design : Design
        The rows and columns that were fitted.
    scale : float
        The scale of the errors.
    """

    estimator: str
    title: str
    design: Design
    options: Mapping[str, Any]
    _fitter: Callable[..., Any]  # _fitter(design, **options) makes this fit
    _coef: Floats  # in conditioned coordinates, where covariances keep their digits
    scale: float
    # The covariance, or a picklable function of this fit that gives it on first use.
    _covariance: Covariance | Callable[[Any], Covariance]
    _details: tuple[tuple[str, str], ...] = ()  # lines for the summary's facts
    _remarks: tuple[str, ...] = ()  # and for its notes
    # If some estimates are not finite. `_coef` is then one of the fits of the remaining rows.
    _separation: Separation | None = None
    _remainder: Self | None = None  # the fit of those rows alone

    _f_tests: ClassVar[bool] = False
    _bootstrap_refusal: ClassVar[str] = ""  # why this kind of fit cannot be bootstrapped

    def __post_init__(self) -> None:
        object.__setattr__(self, "options", Options(self.options))
        object.__setattr__(self, "scale", float(self.scale))
        self._coef.flags.writeable = False

    @one_blas_thread
    def refit(self, design: Design) -> Self:
        """The same estimator with the same options on other rows, such as ``design.take(rows)``."""
        return self._fitter(design, **self.options)

    @cached_property
    @one_blas_thread
    def covariance(self) -> Covariance:
        """The covariance behind every standard error, interval and test of this fit."""
        given = self._covariance
        covariance = given(self) if callable(given) else given
        if self._separation:
            start = 0
            for predictors, free in zip(self.design.predictors, self._separation.free, strict=True):
                directions = conditioned_changes(predictors.basis, free.directions)
                covariance = covariance.without(np.pad(directions, ((start, 0), (0, 0))))
                start += len(directions)
        typical_error = self.scale / self.design.residual_unit / self.nobs**0.5
        return covariance.in_units(self._jacobian, rounding_error(self._coef), typical_error)

    @property
    def nobs(self) -> float:
        """The number of rows used or, with frequency weights, the sum of the weights."""
        return self.design.sampling.nobs

    @property
    def df_resid(self) -> float:
        """Observations less estimated parameters."""
        return self.nobs - len(self._coef)

    @property
    def params(self) -> pd.Series:
        """The regression coefficients."""
        return self._by_coefficient(self._estimates, "estimate")

    @property
    def bse(self) -> pd.Series:
        """The standard errors of the coefficients."""
        self._warn_without_errors()
        errors = self.covariance.standard_errors(self.design.basis.jacobian)
        return self._by_coefficient(errors, "std_error")

    @property
    def tvalues(self) -> pd.Series:
        """Each coefficient over its standard error."""
        self._warn_without_errors()
        return self._wald_table()["statistic"]

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of `tvalues`."""
        self._warn_without_errors()
        return self._wald_table()["p_value"]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence intervals of coverage ``1 - alpha``, as ``conf_low`` and ``conf_high``."""
        self._warn_without_errors()
        return self.tidy(alpha)[["conf_low", "conf_high"]]

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients."""
        self._warn_without_errors()
        matrix = self.covariance.of(self.design.basis.jacobian)
        return pd.DataFrame(matrix, self._names, self._names)

    def tidy(self, alpha: float = 0.05, *, exponentiate: bool = False) -> pd.DataFrame:
        """A row for each coefficient, with its error, test and interval.

        On a log scale, `exponentiate` gives ratios, with their limits and delta-method errors.
        """
        table = self._table(alpha)
        return as_ratios(self, table) if exponentiate else table

    @property
    def fittedvalues(self) -> pd.Series:
        """The linear predictor of each row used, offset included."""
        return self._by_row(self._linear(self.design.X, self.design.offset), "fitted")

    @property
    def resid(self) -> pd.Series:
        """The response less the fitted value."""
        return self._by_row(self._deviation(self.design.y), "resid")

    @one_blas_thread
    def summary(self, alpha: float = 0.05) -> Summary:
        """The fit at a glance. It prints as text, and shows as a table in a notebook."""
        design, covariance = self.design, self.covariance
        sampling, has_errors = design.sampling, covariance.exists
        facts = [("Formula", design.formula)] if design.formula else [("Response", design.response)]
        facts.append(("Rows", f"{sampling.rows:,} used, {design.dropped:,} dropped"))
        if sampling.weight_type:
            total = f", {sampling.nobs:,} observations" * (sampling.weight_type == "frequency")
            facts.append(("Weights", sampling.weight_type + total))
        facts += self._facts()
        facts.append(("Std. errors", covariance.description if has_errors else "none"))
        if has_errors and sampling.small_sample:
            facts.append(("Small sample", self._reference_distribution()))
        notes = self._notes() + ([] if has_errors else [covariance.description])
        rounding = covariance.only_rounding(design.basis.jacobian) & np.isfinite(self._estimates)
        if rounding.any():
            notes.append(
                f"No standard error for {quoted(self._names[rounding])}: the rows or clusters "
                "behind such a coefficient are fitted exactly, and say nothing of its variance."
            )
        notes += time_notes(design, self.params)
        if design.collinear:
            notes.append(f"Left out as collinear: {quoted(design.collinear)}.")
        statistic = "z" if covariance.df == np.inf else "t"
        return Summary(self.title, facts, self._summary_table(alpha), notes, statistic, alpha)

    def plot(self, *, labels: Labels = 4, ax: Axes | Sequence[Axes] | None = None) -> Figure:
        """Diagnostic plots that suit the estimator. See `pyrobcens.plots.panel`."""
        from pyrobcens.plots import panel

        return panel(self, labels=labels, ax=ax)

    def __repr__(self) -> str:
        return f"<{self.title}: {self.nobs:,} observations>\n{self.params.to_string()}"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def _parameters(self) -> dict[str, Estimates]:
        """The coefficients of each of the design's equations, and any other parameter, by name.

        Users can name all but those that begin with an underscore.
        """
        basis = self.design.basis
        return {"location": Estimates(basis.coefficients(self._coef), basis.jacobian)}

    @property
    def _named_parameters(self) -> dict[str, Estimates]:
        """The `_parameters`, and any that users may name although the covariance lacks them."""
        return self._parameters

    def _prediction(self, new: Frame, kind: str = "linear") -> Prediction:
        """What margins average over the rows `new`, or over the fitted ones if that is None.

        Further keywords, such as `left`, are the options that margins take for this kind of fit.
        """
        one_of("kind", kind, ("linear",))
        return LinearPrediction()

    def _default_kind(self, options: Mapping[str, Any]) -> str:
        """The prediction that margins take if they are given only these `options`."""
        return str(inspect.signature(self._prediction).parameters["kind"].default)

    @property
    def _estimated_scale(self) -> EstimatedScale | None:
        """What a small sample makes of the scale, if it has an error."""
        return None

    @property
    def _population(self) -> Design:
        """The rows that margins average over by default, with this fit's columns."""
        return self.design

    @property
    def _outcome_rows(self) -> Design:
        """The rows that have every variable of the main equation, as unselected ones need not."""
        return min(self.design, self._population, key=lambda design: design.sampling.rows)

    @property
    def _has_log_link(self) -> bool:
        """Whether the exponential of a coefficient is a ratio of means, odds or the like."""
        return False

    def _summed(self, term: Callable[[Self], T]) -> T:
        """The sum of `term` over this fit on each part of its rows. Rows in memory are one part."""
        return term(self)

    def _with_separated(self, values: Floats, fill: float) -> Floats:
        """Values of the remaining rows, with `fill` in the place of any separated ones."""
        if self._separation is None:
            return values
        result = np.full(len(self.design.y), fill)
        result[~self._separation.rows] = values
        return result

    def _facts(self) -> Facts:
        """The summary's lines about this kind of fit."""
        return []

    def _notes(self) -> list[str]:
        return list(self._remarks)

    def _reference_distribution(self) -> str:
        """What the coefficients' statistics are referred to, in words."""
        covariance = self.covariance
        df = np.atleast_1d(covariance.degrees_of_freedom(self.design.basis.jacobian))
        ends = dict.fromkeys(f"{end:,.{int(end < 10)}f}" for end in (df.min(), df.max()))
        stretch = f"{covariance.stretch:.4g} " * (covariance.stretch != 1)
        whose = " (Satterthwaite)" * bool(covariance.satterthwaite)
        return f"{stretch}t on {' to '.join(ends)} degrees of freedom{whose}"

    def _summary_table(self, alpha: float) -> pd.DataFrame:
        return self.tidy(alpha)

    def _table(self, alpha: float) -> pd.DataFrame:
        return self._wald_table(alpha)

    def _wald_table(self, alpha: float = 0.05) -> pd.DataFrame:
        jacobian = self.design.basis.jacobian
        return self.covariance.table(self._estimates, jacobian, self._names, alpha)

    @property
    def _estimates(self) -> Floats:
        estimates = self.design.basis.coefficients(self._coef)
        return self._at_limits(estimates, np.eye(len(estimates)))

    def _at_limits(self, values: Floats, functions: Floats, equation: int = 0) -> Floats:
        """The values of linear `functions` of an equation's coefficients, finite or not."""
        if self._separation is None:
            return values
        return values + self._separation.free[equation].limits(functions)

    @property
    def _names(self) -> pd.Index:
        return _index_of(self.design.names).view()

    def _by_coefficient(self, values: Floats, name: str) -> pd.Series:
        return pd.Series(values, self._names, name=name, copy=False)

    def _by_row(self, values: Floats, name: str) -> pd.Series:
        return pd.Series(values, self.design.index.copy(), name=name, copy=True)

    @property
    def _jacobian(self) -> Floats:
        """The derivative of all the user's parameters in the conditioned ones."""
        return self.design.basis.jacobian

    def _warn_without_errors(self) -> None:
        # A scale of zero is an exact fit, which has been reported already.
        if not self.covariance.exists and self.scale != 0:
            warn(self.covariance.description)

    @one_blas_thread
    def _centred_linear(self, X: Floats) -> Floats:
        """``X b`` less the centre of y, which keeps the digits that a large centre would take."""
        basis, result = self.design.basis, np.empty(len(X))
        for rows in blocks(len(X)):
            result[rows] = basis.columns(X[rows]) @ (basis.y_unit * self._coef)
        return self._at_limits(result, X)

    def _linear(self, X: Floats, offset: Floats | None) -> Floats:
        eta = self._centred_linear(X) + self.design.basis.y_centre
        return eta if offset is None else eta + offset

    def _deviation(self, values: Floats) -> Floats:
        """A value for each fitted row, less its linear predictor."""
        design = self.design
        values = values if design.offset is None else values - design.offset
        return (values - design.basis.y_centre) - self._centred_linear(design.X)
