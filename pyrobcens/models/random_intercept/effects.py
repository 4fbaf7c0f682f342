"""What a random-intercept fit says of each unit: its effect, and predictions that use it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.messages import one_of
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.newdata import rows_for
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError
from pyrobcens.models.censored.conditioned import censored_rows, row_model
from pyrobcens.models.censored.residuals import (
    derivatives,
    deviance_residuals,
    generalised_residuals,
)
from pyrobcens.models.censored.results import LikelihoodResults
from pyrobcens.models.random_intercept.components import WORKING, Components
from pyrobcens.models.random_intercept.maximum import RandomMaximum, less
from pyrobcens.models.random_intercept.units import group_of, with_units
from pyrobcens.results.diagnostics import Scatter
from pyrobcens.results.intervals import Intervals
from pyrobcens.results.linear import Interval, interval_table
from pyrobcens.results.outliers import OUTLIER_CUTOFF
from pyrobcens.results.targets import Kind, Target, limit_options

# The code of a unit that the fit did not see. Arrays by unit have a last entry for it.
_UNSEEN = -1
# Rows that explain less of the variance of their unit's effect leave it only rounding error.
_LEAST_EXPLAINED = 1e-9


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class UnitEffects(LikelihoodResults):
    """The members that depend on each unit's effect, given its rows."""

    _maximum: RandomMaximum  # if some rows are separated, that of the others

    @property
    def group_scale(self) -> float:
        """The standard deviation of the units' effects. It can be exactly zero."""
        return self.scale * self._maximum.ratio

    def random_effects(self) -> pd.Series:
        """Each unit's predicted effect: its mean given the unit's rows, at the estimates."""
        levels = group_of(self.design).levels.copy()
        return pd.Series(self._effects[0][:_UNSEEN], levels, name="effect", copy=True)

    @property
    def fittedvalues(self) -> pd.Series:
        """The linear predictor with the unit's effect; its exponential for a model of log y."""
        eta = self._linear(self.design.X, self.design.offset) + self._row_effects
        return self._by_row(self.family.inverse(eta), "fitted")

    @one_blas_thread
    def residuals(
        self, kind: Literal["response", "deviance", "generalised"] = "response"
    ) -> pd.Series:
        """As for a pooled fit, with each unit's predicted effect in its linear predictor."""
        if kind not in ("deviance", "generalised") or self._remainder:
            return super().residuals(kind)
        of_block = deviance_residuals if kind == "deviance" else generalised_residuals
        model = row_model(self.design, self.family)
        values = self._rows_less_effects().each(partial(of_block, model, self._params))
        return self._by_row(values * (1 if kind == "deviance" else self.design.basis.y_unit), kind)

    @one_blas_thread
    def predict(  # type: ignore[override]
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
        """As for a pooled fit, averaged over what is not known of each row's unit.

        A unit that the fit saw has the mean and variance that its rows leave its effect. Any other
        gets the average of the population, as every row does if `new` lacks the units' column.
        """
        one_of("interval", interval, (None, "confidence", "prediction"))
        limits = limit_options(self.design, kind, left, right, fitted=new is None)
        rows = rows_for(self.design, new, offset, **limits)
        target = Target.of(self.family, kind, q, rows, truncated=False)
        units = np.full(len(rows.X), _UNSEEN) if rows.group is None else rows.group
        effects, variances = (values[units] for values in self._effects)
        eta, sigma = self._linear(rows.X, rows.offset) + effects, np.sqrt(self.scale**2 + variances)
        with np.errstate(all="ignore"):
            if interval is None:
                values = target(eta, sigma).value
                return pd.Series(rows.in_place(values), rows.index.copy(), name=kind)
            self.covariance.require()
            bounds = self._bounds_of(target, rows.X, units, eta, sigma, interval, alpha)
        return interval_table(rows, *bounds)

    def _bounds_of(
        self,
        target: Target,
        X: Floats,
        units: Ints,
        eta: Floats,
        sigma: Floats,
        interval: Interval,
        alpha: float,
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Predictions with their errors and limits. A seen unit's allow for its effect's error."""
        basis, covariance, components = self.design.basis, self.covariance, self._components
        is_seen, outcome = units != _UNSEEN, target(eta, sigma)
        # An effect makes up for part of any change in the coefficients (Henderson 1975).
        absorbed = np.pad(components.means.X.T * (1 - components.unshrunk), ((0, 0), (0, 1))).T
        gradients = (basis.columns(X) - absorbed[units]) * basis.y_unit
        in_scales = self._scale_gradients[np.where(is_seen, 0, 1), len(self._coef) :]
        small_sample = self.design.sampling.small_sample
        population = Intervals(
            covariance, None, small_sample, target, outcome, gradients, in_scales
        )
        unknown = np.where(is_seen, self._prediction_variances[units], 0.0)
        errors = np.hypot(population.errors, outcome.d_eta * np.sqrt(unknown))
        variances = covariance.standard_errors(gradients) ** 2 + unknown
        if interval == "prediction":
            if target.kind not in ("latent", "observed"):
                raise DataError("A prediction interval needs kind='latent' or 'observed'.")
            variances += np.where(is_seen, self.scale, sigma) ** 2
        reach = covariance.half_widths(gradients, np.sqrt(variances), alpha)
        ends = eta + np.array([-reach, reach])
        if interval == "prediction":
            low, high = self.family.inverse(ends).clip(target.left, target.right)
        else:
            low, high = population.confidence(alpha)
            if target.kind != "scale":
                own = self._own_limits(target, ends)
                low, high = np.where(is_seen, own[0], low), np.where(is_seen, own[1], high)
        return outcome.value, errors, low, high

    def _own_limits(self, target: Target, ends: Floats) -> tuple[Floats, Floats]:
        """The range of a unit's own quantity, as its linear predictor runs between the `ends`."""
        sigma = np.array([self.scale])
        values = [target(eta, sigma).value for eta in ends]
        if target.kind == "probability":  # which peaks midway between two limits
            middle = sum(map(self.family.transform, (target.left, target.right))) / 2
            values.append(target(np.fmin(np.fmax(middle, ends[0]), ends[1]), sigma).value)
        return np.min(values, axis=0), np.max(values, axis=0)

    @cached_property
    def _effects(self) -> tuple[Floats, Floats]:
        """The mean and variance of each unit's effect. Separated rows say nothing of it."""
        found, unit = self._maximum, self.design.basis.y_unit
        means = np.append(unit * found.effects, 0.0)
        variances = np.append(unit**2 * found.effect_variances, self.group_scale**2)
        if self._remainder is None:
            return means, variances
        own = group_of(self._remainder.design).levels.get_indexer(group_of(self.design).levels)
        return means[np.append(own, _UNSEEN)], variances[np.append(own, _UNSEEN)]

    @cached_property
    def _prediction_variances(self) -> Floats:
        """Those of the effects, allowing in a small sample for the estimated variance ratio.

        Its error adds the first term (Prasad and Rao 1990), and its bias the second.
        """
        c = self._components
        extra = 4 * c.inverse[1, 1] * c.g * c.unshrunk**2 + max(c.bias[1], 0) * c.unshrunk**2
        extra *= self.scale**2 * self.design.sampling.small_sample
        return self._effects[1] + np.append(extra, 0.0)

    @property
    def _row_effects(self) -> Floats:
        return self._effects[0][group_of(self.design).codes]

    def _deviation(self, values: Floats) -> Floats:
        return super()._deviation(values) - self._row_effects

    def _rows_less_effects(self) -> ArrayRows:
        rows = censored_rows(self.design, self.family)
        return less(rows, self._row_effects / self.design.basis.y_unit)

    @cached_property
    @one_blas_thread
    def _components(self) -> Components:
        """The working model, with each row's weight at its unit's predicted effect."""
        design, rows = self.design, self._rows_less_effects()
        weights = np.zeros(len(design.y))
        if self._remainder and self._separation:
            weights[~self._separation.rows] = self._remainder._components.rows[WORKING]
        else:
            found = rows.each(partial(derivatives, row_model(design, self.family), self._params))
            weights = found["working weight"] * (self.scale / design.basis.y_unit) ** 2
        rows, unit_weights = with_units(rows.with_columns(**{WORKING: weights}), design)
        is_fixed = self.family.scale is not None
        return Components(rows, unit_weights, self._maximum.ratio**2, is_fixed)

    @property
    def _scale_gradients(self) -> Floats:
        """Those of the logarithms of sigma and of the total scale, as rows."""
        gradients = np.eye(len(self._jacobian))[-2:]
        gradients[0] *= self.family.scale is None
        return gradients

    def _scatters(self) -> list[Scatter]:
        """A Q-Q plot of the units' effects, each over its own standard deviation."""
        effects, variances = (values[:_UNSEEN] for values in self._effects)
        # A predicted effect varies less than the effect itself, by what the rows leave unknown.
        explained = self.group_scale**2 - variances
        if not len(known := np.flatnonzero(explained > _LEAST_EXPLAINED * self.group_scale**2)):
            return []
        z = effects[known] / np.sqrt(explained[known])
        order = np.argsort(z)
        quantiles = special.ndtri((np.arange(len(z)) + 0.5) / len(z))
        group = group_of(self.design)
        return [
            Scatter(
                title="Effects",
                x=quantiles,
                x_label="Normal quantile",
                y=z[order],
                y_label=f"Standardised effect of {group.name}",
                curve=(quantiles, quantiles),
                cutoff=OUTLIER_CUTOFF,
                index=group.levels[known[order]],
            )
        ]
