"""What the fits of `heckman` and `hurdle` share: two equations under one covariance."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, overload

import numpy as np
import pandas as pd
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import one_of, quoted
from pyrobcens.core.records import fields_of
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.design import Design
from pyrobcens.data.newdata import rows_for
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.glm.results import GLMResults
from pyrobcens.models.selection.design import TwoPartDesign
from pyrobcens.models.selection.plotted import SelectedRows
from pyrobcens.models.selection.probit import CERTAIN
from pyrobcens.results.base import Results
from pyrobcens.results.bootstrap import design_satterthwaite
from pyrobcens.results.intervals import link_limits, symmetric_limits
from pyrobcens.results.likelihood import has_independent_rows
from pyrobcens.results.linear import interval_table
from pyrobcens.results.prediction import Estimates
from pyrobcens.results.scale import EstimatedScale, effective_observations
from pyrobcens.results.summary import Facts, number

Kind = Literal["latent", "linear", "observed", "uncensored", "probability"]
KINDS = ("latent", "linear", "observed", "uncensored", "probability")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TwoPartResults(Results, ABC):
    """The outcome equation of a model whose other equation is a probit.

    The covariance is that of the outcome's coefficients, the probit's, the log scale and any more.
    """

    design: TwoPartDesign
    _probit: GLMResults
    _loglik: float | None

    @property
    def llf(self) -> float:
        """The maximised log-likelihood of both parts, with the weights as given."""
        if self._loglik is None:
            raise AttributeError("A two-step fit has no likelihood. Use method='ml'.")
        return self._loglik

    @property
    def n_params(self) -> int:
        """The number of estimated parameters in both parts."""
        return len(self._jacobian)

    @property
    def df_resid(self) -> float:
        """The selected observations, less the parameters that they alone determine."""
        return self.design.outcome.sampling.nobs - self.n_params + len(self._probit._coef)

    @property
    def aic(self) -> float:
        """Akaike's criterion. Like `bic`, it is refused with clusters or sampling weights."""
        return self._criterion("AIC", 2)

    @property
    def bic(self) -> float:
        return self._criterion("BIC", np.log(self.nobs))

    @property
    def fittedvalues(self) -> pd.Series:
        """The mean that each row would have if it were selected."""
        return self.predict(kind="uncensored").rename("fitted")

    @property
    def resid(self) -> pd.Series:
        """The response of each selected row less its fitted value; NaN in the other rows."""
        return (self.design.y - self.fittedvalues).where(self.design.selected).rename("resid")

    def tidy_scale(self, alpha: float = 0.05) -> pd.DataFrame:
        """The scale with its standard error and interval, in the columns of `tidy`."""
        sigma, covariance = self._parameters["sigma"], self.covariance
        table = covariance.table(sigma.values, sigma.gradients, ["sigma"], alpha)
        error = table.std_error.to_numpy()
        reach = covariance.half_widths(sigma.gradients, error, alpha)
        low, high = symmetric_limits(sigma.values, reach, "log")
        if self.design.sampling.small_sample and not np.isnan(error).any():
            pivot = self._outcome_scale(error.item() / self.scale).pivot(np.ones((1, 1)), alpha)
            low, high = (self.scale * ratio for ratio in pivot.limits(alpha))
        return table.assign(statistic=np.nan, p_value=np.nan, conf_low=low, conf_high=high)

    @overload
    def predict(
        self,
        new: Frame = None,
        kind: Kind | None = None,
        *,
        left: PerRow = None,
        offset: PerRow = None,
        interval: None = None,
    ) -> pd.Series: ...

    @overload
    def predict(
        self,
        new: Frame = None,
        kind: Kind | None = None,
        *,
        left: PerRow = None,
        offset: PerRow = None,
        interval: Literal["confidence"],
        alpha: float = 0.05,
    ) -> pd.DataFrame: ...

    @one_blas_thread
    def predict(
        self,
        new: Frame = None,
        kind: Kind | None = None,
        *,
        left: PerRow = None,
        offset: PerRow = None,
        interval: Literal["confidence"] | None = None,
        alpha: float = 0.05,
    ) -> pd.Series | pd.DataFrame:
        """Predict the outcome, or whether there is one.

        Parameters
        ----------
        new : data frame, optional
            The rows to predict for; by default those fitted. A row that lacks a variable of an
            equation that the prediction needs gives NaN.
        kind : str
            ``"latent"``, the mean without selection, which is the default of `heckman`;
            ``"linear"``, the linear predictor; ``"uncensored"``, the mean given that the row is
            selected or participates; the ``"probability"`` of that; or ``"observed"``, the mean
            when the other rows count as zero or as a hurdle's limit, which is its default.
        left, offset : str, array or float, optional
            The new rows' limit and offset, if the fit had an array of them.
        interval : {"confidence"}, optional
            Add an interval for the predicted quantity, of coverage ``1 - alpha``.

        Returns
        -------
        Series or DataFrame
            With an interval, the columns are ``estimate, std_error, conf_low, conf_high``.
        """
        one_of("interval", interval, (None, "confidence"))
        if left is not None and self.design.censoring is None:
            raise DataError("left= is the limit of a hurdle. A selection model has none.")
        options = {} if left is None else {"left": left}
        name = one_of("kind", self._default_kind(options) if kind is None else kind, KINDS)
        prediction, parameters = self._prediction(new, name, **options), self._parameters
        if name == "probability":
            if interval is None:
                return self._first_fit.predict(new).rename(name)
            return self._first_fit.predict(new, interval=interval, alpha=alpha)
        first, design = self.design.first_name, self.design
        needed = design if first in prediction.units or new is None else design.outcome
        rows = rows_for(needed, new, offset, **prediction.inputs)
        at = {k: own.values for k, own in parameters.items()} | rows.extra
        at["location"] = self._linear(rows.X, rows.offset)
        if first in prediction.units:
            at[first] = self._probit._linear(rows.further[first], None)
        with np.errstate(all="ignore"):
            value, slopes = prediction.slopes(at)
            if interval is None:
                return pd.Series(rows.in_place(value), rows.index.copy(), name=name)
            self.covariance.require()
            gradients = np.zeros((len(value), self.n_params))
            for key, slope in slopes.items():
                own = self._index_gradients(
                    key, rows.X if key == "location" else rows.further.get(key)
                )
                gradients[:, : own.shape[1]] += slope[:, None] * own
            error = self.covariance.standard_errors(gradients)
            low, high = link_limits(self.covariance, value, gradients, alpha, prediction.link)
        return interval_table(rows, value, error, low, high)

    def marginal_effects(self, kind: str | None = None, *args: Any, **options: Any) -> pd.DataFrame:
        """As for any fit, of the variables in the equations that the prediction reads."""
        if kind == "probability":
            return _of_probability(self._first_fit.marginal_effects("mean", *args, **options))
        read = self._prediction(None, kind or self._default_kind(options)).units
        if options.get("variables") is None and self.design.first_name not in read:
            blocks = (b for b in self.design.encoder.blocks if max(b.positions, default=-1) >= 0)
            used = {name for block in blocks for name in block.variables}
            options["variables"] = [name for name in self.design.variables if name in used]
        return super().marginal_effects(kind, *args, **options)

    def average_predictions(
        self, kind: str | None = None, *args: Any, **options: Any
    ) -> pd.DataFrame:
        """As for any fit. The average ``"probability"`` is the probit's own."""
        if kind == "probability":
            return _of_probability(self._first_fit.average_predictions("mean", *args, **options))
        return super().average_predictions(kind, *args, **options)

    def _index_gradients(self, name: str, X: Floats | None) -> Floats:
        """Those of a parameter or, from conditioned columns, of each row's index in an equation."""
        if X is None:
            return self._parameters[name].gradients
        basis, before = self.design.equations[name].basis, len(self._coef) * (name != "location")
        return np.pad(basis.columns(X) * basis.y_unit, ((0, 0), (before, 0)))

    @cached_property
    def _first_fit(self) -> GLMResults:
        """The probit, with its part of the bootstrap if this fit has had one."""
        covariance, p, first = self.covariance, len(self._coef), self.design.first
        if covariance.kind != "bootstrap":
            return self._probit
        matrix = covariance.leading(p + len(self._probit._coef))[p:, p:]
        ways = design_satterthwaite(first) if covariance.satterthwaite else ()
        own = Covariance("bootstrap", covariance.description, matrix, covariance.df, ways)
        return replace(self._probit, design=first, _covariance=own)

    @cached_property
    def _jacobian(self) -> Floats:
        p, q = len(self._coef), len(self._probit._coef)
        J = np.eye(p + q + len(self._ancillary))
        J[:p, :p], J[p : p + q, p : p + q] = self.design.basis.jacobian, self._probit._jacobian
        return J

    @property
    def _ancillary(self) -> tuple[str, ...]:
        """The covariance's parameters after both equations."""
        return ("log(sigma)",)

    @property
    def _parameters(self) -> dict[str, Estimates]:
        p, q, probit = len(self._coef), len(self._probit._coef), self._probit
        own = Estimates(probit.design.basis.coefficients(probit._coef), self._jacobian[p : p + q])
        sigma = Estimates.one(self.scale, self.scale * self._jacobian[p + q])
        return super()._parameters | {self.design.first_name: own, "sigma": sigma}

    @property
    def _population(self) -> Design:
        return self.design.complete

    def _outcome_scale(self, log_scale_error: float) -> EstimatedScale:
        """The scale as that of a fit of the selected rows alone."""
        design, p = self.design.outcome, len(self._coef)
        own = [*range(p), p + len(self._probit._coef)]
        matrix = self.covariance.leading(self.n_params)[np.ix_(own, own)]
        sigma = self._jacobian[own[-1:]]
        matrix = matrix * (self.covariance.stretches(sigma) / self.covariance.stretch) ** 2
        covariance = replace(self.covariance, conditioned=matrix, _unknown=None)
        N = effective_observations(design.sampling.nobs, p, log_scale_error**2)
        return EstimatedScale(design, covariance, design.sampling.weights, None, p / N)

    def _criterion(self, name: str, penalty: float) -> float:
        if not has_independent_rows(self.design):
            raise DataError(f"{name} is not valid with clusters or sampling weights.")
        return float(penalty * self.n_params - 2 * self.llf)

    @property
    def _index(self) -> Floats:
        """The probit's, in each row."""
        return self._probit._linear(self.design.first.X, None).clip(-CERTAIN, CERTAIN)

    @abstractmethod
    def _residual_shares(self) -> Floats:
        """For each selected row, the chance of a smaller response given that it is selected."""

    def _plotted(self) -> SelectedRows:
        selected = self.design.selected
        own = fields_of(self, Results)
        design = replace(self.design.part(np.flatnonzero(selected)), censoring=None)
        own |= {"design": design, "_separation": None}
        return SelectedRows(
            **own,
            whole=self,
            chance=special.ndtr(self._index[selected]),
            share=self._residual_shares(),
        )

    def _facts(self) -> Facts:
        first, selected = self.design.first, self.design.outcome.sampling.nobs
        share = f"{first.response} in {selected:,} of {self.nobs:,} observations"
        facts = [(self.design.first_name.capitalize(), share)]
        if self._loglik is not None:
            fit = number(self.llf, 9)
            if has_independent_rows(self.design):
                fit += f" (AIC {number(self.aic, 7)}, BIC {number(self.bic, 7)})"
            facts.append(("Log-likelihood", fit))
        return facts

    def _notes(self) -> list[str]:
        notes, probit = [*super()._notes(), *self._probit._remarks], self._probit.design
        if probit.collinear:
            notes.append(f"Left out of the probit as collinear: {quoted(probit.collinear)}.")
        if lacking := len(self.design.y) - len(self.design.complete.y):
            notes.append(
                f"{lacking:,} rows without an outcome lack its variables too, or have levels that "
                "it does not. They count in the fit, but not in the outcome's margins."
            )
        return notes

    def _summary_table(self, alpha: float) -> pd.DataFrame:
        first = self._first_fit.tidy(alpha).add_prefix(f"{self.design.first_name}: ", axis=0)
        return pd.concat([self.tidy(alpha), first, self.tidy_scale(alpha)])

    def _further_equations(self, alpha: float) -> dict[str, pd.DataFrame]:
        return {self.design.first_name.capitalize(): self._first_fit.tidy(alpha)}

    def _reference_distribution(self) -> str:
        return super()._reference_distribution() if self.covariance.df < np.inf else "z"


def _of_probability(table: pd.DataFrame) -> pd.DataFrame:
    table.attrs["kind"] = "probability"
    return table
