"""What every fit of a censored response offers: its predictions and its scale."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, overload

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Family
from pyrobcens.core.messages import one_of
from pyrobcens.core.scales import scale_from_log
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.data.formula.names import name_index
from pyrobcens.data.newdata import EncodedRows, rows_for
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import NoEstimateError
from pyrobcens.results.base import Results
from pyrobcens.results.counts import censored_counts, censoring_fact
from pyrobcens.results.intervals import Intervals
from pyrobcens.results.linear import Interval, interval_table
from pyrobcens.results.prediction import Estimates, Prediction
from pyrobcens.results.scale import EstimatedScale, effective_observations, mean_scale_columns
from pyrobcens.results.summary import Facts, number
from pyrobcens.results.targets import CensoredPrediction, Kind, Target, limit_options


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CensoredResults(Results):
    """A fit of ``T(y) = x'b + scale * e``, where y is seen only between limits.

    Unless the family fixes the scale, the covariance covers its logarithm after the coefficients.
    With a scale formula, `scale` is the geometric mean of the rows' scales.
    """

    family: Family
    _scale_coef: Floats | None = None  # a scale formula's, giving log(scale / y_unit)

    _margins_sigma: ClassVar[str] = "sigma"  # which of the parameters margins take for the scale

    @property
    def censored_counts(self) -> dict[str, float]:
        """How many of `nobs` are ``exact``, and ``left``, ``right`` and ``interval`` censored."""
        return censored_counts(self.design)

    @property
    def fittedvalues(self) -> pd.Series:
        """The linear predictor, offset included; its exponential for a model of log y."""
        eta = self._linear(self.design.X, self.design.offset)
        return self._by_row(self.family.inverse(eta), "fitted")

    @property
    def resid(self) -> pd.Series:
        """The recorded response (a limit, or an interval's middle) less the fitted value."""
        if self.family.log:
            return (self.design.y - self.fittedvalues).rename("resid")
        return super().resid

    def tidy_scale(self, alpha: float = 0.05) -> pd.DataFrame:
        """The scale with its standard error and interval, in the columns of `tidy`.

        The interval allows for the estimate's downward bias, and so need not hold the estimate;
        with ``small_sample=False`` it is symmetric on the log scale. With a scale formula the rows
        are instead the coefficients of the log scale.
        """
        model, gradients = self.design.scale_model, self._jacobian[len(self._coef) :]
        if model is not None:
            estimates = self._at_limits(self._log_scale_params, np.eye(len(gradients)), 1)
            if self._estimated_scale:
                return self._estimated_scale.table(estimates, name_index(model.names), alpha)
            return self.covariance.table(estimates, gradients, name_index(model.names), alpha)
        if not len(gradients):  # a fixed scale has no error
            gradients = np.full((1, len(self._coef)), np.nan)
        table, scale = self.covariance.table(np.zeros(1), gradients, ["sigma"], alpha), self.scale
        if self._estimated_scale and table.conf_low.notna().all():
            low, high = self._estimated_scale.pivot(np.ones((1, 1)), alpha).limits(alpha)
        else:
            low, high = np.exp(table[["conf_low", "conf_high"]].to_numpy().T)
        return table.assign(
            estimate=scale,
            std_error=scale * table.std_error,
            statistic=np.nan,
            p_value=np.nan,
            conf_low=scale * low,
            conf_high=scale * high,
        )

    def cov_params(self, *, full: bool = False) -> pd.DataFrame:
        """The covariance of the coefficients; if `full`, with those of the log scale after them."""
        if not full:
            return super().cov_params()
        self._warn_without_errors()
        names = name_index([*self.design.names, *self._scale_names])
        return pd.DataFrame(self.covariance.of(self._jacobian), names, names)

    @overload
    def predict(
        self,
        new: Frame = None,
        kind: Kind = "latent",
        *,
        q: float | None = None,
        left: PerRow = None,
        right: PerRow = None,
        offset: PerRow = None,
        interval: None = None,
    ) -> pd.Series: ...

    @overload
    def predict(
        self,
        new: Frame = None,
        kind: Kind = "latent",
        *,
        q: float | None = None,
        left: PerRow = None,
        right: PerRow = None,
        offset: PerRow = None,
        interval: Interval,
        alpha: float = 0.05,
    ) -> pd.DataFrame: ...

    @one_blas_thread
    def predict(
        self,
        new: Frame = None,
        kind: Kind = "latent",
        *,
        q: float | None = None,
        left: PerRow = None,
        right: PerRow = None,
        offset: PerRow = None,
        interval: Interval | None = None,
        alpha: float = 0.05,
    ) -> pd.Series | pd.DataFrame:
        """Predict the latent or the observed response.

        Parameters
        ----------
        new : data frame or array, optional
            The rows to predict for; by default those fitted. An incomplete row gives NaN.
        kind : str
            ``"latent"``, the mean without censoring; ``"linear"``, the linear predictor;
            ``"observed"``, the mean of the censored response; ``"uncensored"``, the mean given
            that the row is not censored; ``"probability"`` that it is not; ``"quantile"`` `q` of
            the latent response; or ``"scale"``.
        left, right, offset : str, array or float, optional
            The rows' own limits and offset. By default the fit's numbers, or its columns in `new`.
        interval : {"confidence", "prediction"}, optional
            Add an interval for the predicted quantity, or for one new latent or observed response.
        alpha : float
            One less the interval's coverage.

        Returns
        -------
        Series or DataFrame
            With an interval, the columns are ``estimate, std_error, conf_low, conf_high``.
        """
        one_of("interval", interval, (None, "confidence", "prediction"))
        limits = limit_options(self.design, kind, left, right, fitted=new is None)
        rows = rows_for(self.design, new, offset, **limits)
        target = Target.of(
            self.family, kind, q, rows, truncated=censoring_of(self.design).truncated
        )
        with np.errstate(all="ignore"):
            outcome = target(self._linear(rows.X, rows.offset), self._scales(rows))
            if interval is None:
                return pd.Series(rows.in_place(outcome.value), rows.index.copy(), name=kind)
            self.covariance.require()
            intervals = Intervals(
                self.covariance,
                self._estimated_scale,
                self.design.sampling.small_sample,
                target,
                outcome,
                self.design.basis.columns(rows.X) * self.design.basis.y_unit,
                self._scale_columns(rows),
            )
            bounds = intervals.prediction if interval == "prediction" else intervals.confidence
            error, (low, high) = intervals.errors, bounds(alpha)
        return interval_table(rows, outcome.value, error, low, high)

    @property
    def _parameters(self) -> dict[str, Estimates]:
        p, k = len(self._coef), len(self._scale_names)
        gradients = self._jacobian[p : p + k]
        if self.design.scale_model is not None:
            return super()._parameters | {"scale": Estimates(self._log_scale_params, gradients)}
        gradient = self.scale * gradients if k else np.zeros(p)
        return super()._parameters | {"sigma": Estimates.one(self.scale, gradient)}

    def _prediction(
        self,
        new: Frame,
        kind: str = "observed",
        *,
        q: float | None = None,
        left: PerRow = None,
        right: PerRow = None,
    ) -> Prediction:
        design = self._population
        limits = limit_options(design, kind, left, right, fitted=new is None)
        target = Target.unlimited(self.family, kind, q, truncated=censoring_of(design).truncated)
        sigma = self._margins_sigma if design.scale_model is None else "scale"
        units = {"location": self.scale}
        if target.uses_scale:
            units[sigma] = 1.0 if sigma == "scale" else self.scale
        return CensoredPrediction(
            units=units, inputs=limits, link=target.link, target=target, sigma=sigma
        )

    def _default_kind(self, options: Mapping[str, Any]) -> str:
        kind, censoring = super()._default_kind(options), censoring_of(self._population)
        limits = {"left": censoring.left, "right": censoring.right}
        unknown = any(v.values is None and side not in options for side, v in limits.items())
        return "latent" if unknown and kind == "observed" else kind

    @property
    def _has_log_link(self) -> bool:
        return self.family.log

    def _redraw(self, design: Design) -> Self:
        """A bootstrap's refit, which must be finite wherever this fit is."""
        draw = self.refit(design)
        own, drawn = (
            fit._separation.free[0].directions.shape[1] if fit._separation else 0
            for fit in (self, draw)
        )
        if drawn > own:
            raise NoEstimateError("Every drawn row of some level was censored.")
        return draw

    def _facts(self) -> Facts:
        scale = number(self.scale) + " (fixed)" * (self.family.scale is not None)
        scale += " (geometric mean)" * (self._scale_coef is not None)
        return [censoring_fact(self), ("Scale", scale)]

    def _summary_table(self, alpha: float) -> pd.DataFrame:
        if self.family.scale is not None:
            return self.tidy(alpha)
        scale = self.tidy_scale(alpha)
        if self._scale_coef is not None:
            scale = scale.set_axis(self._scale_names)
        return pd.concat([self.tidy(alpha), scale])

    @property
    def _scale_names(self) -> list[str]:
        if self.design.scale_model is not None:
            return [f"log(sigma): {name}" for name in self.design.scale_model.names]
        return ["log(sigma)"] if self.family.scale is None else []

    @property
    def _log_scale_params(self) -> Floats:
        model = self.design.scale_model
        if model is None or self._scale_coef is None:
            with np.errstate(divide="ignore"):
                return np.log([self.scale])
        unit = np.log(self.design.basis.y_unit)
        return model.basis.coefficients(self._scale_coef) + unit * model.basis.constant

    @cached_property
    def _jacobian(self) -> Floats:
        """The derivative of all the user's parameters in the conditioned ones."""
        p, model = len(self._coef), self.design.scale_model
        J = np.eye(p + len(self._scale_names))
        J[:p, :p] = self.design.basis.jacobian
        if model is not None:
            J[p:, p:] = model.basis.jacobian
        return J

    def _scale_columns(self, rows: EncodedRows) -> Floats:
        """The conditioned design of the log scale: empty if it is fixed, ones if it is common."""
        model = self.design.scale_model
        if model is None or rows.scale_X is None:
            return np.ones((len(rows.X), len(self._scale_names)))
        return model.basis.columns(rows.scale_X)

    def _scales(self, rows: EncodedRows) -> Floats:
        if self._scale_coef is None:
            return np.array([self.scale])
        assert rows.scale_X is not None
        log_scales = self._at_limits(self._scale_columns(rows) @ self._scale_coef, rows.scale_X, 1)
        return self.design.basis.y_unit * scale_from_log(log_scales)

    @cached_property
    def _estimated_scale(self) -> EstimatedScale | None:
        """What a small sample makes of the scale, if it has an error."""
        design, covariance = self.design, self.covariance
        if not (design.sampling.small_sample and self.family.scale is None and covariance.exists):
            return None
        weights = self._unseparated_weights
        return EstimatedScale(design, covariance, weights, self._scale_coef, self._used_share)

    @property
    def _used_share(self) -> float:
        """The share by which fitting the coefficients shrinks the estimate of ``sigma^2``."""
        fit, mean = (
            self._remainder or self,
            mean_scale_columns(self.design, self._unseparated_weights),
        )
        variance = self.covariance.of(np.hstack([np.zeros((1, len(self._coef))), mean])).item()
        return len(fit._coef) / effective_observations(fit.nobs, len(fit._coef), variance)

    @property
    def _unseparated_weights(self) -> Floats | None:
        weights = self.design.sampling.weights
        if self._separation is None:
            return weights
        return np.where(self._separation.rows, 0.0, 1.0 if weights is None else weights)
