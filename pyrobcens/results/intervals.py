"""Standard errors and intervals for the predictions of a censored fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import between
from pyrobcens.errors import DataError
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.tests import critical_value
from pyrobcens.results.outcomes import Outcome
from pyrobcens.results.pivots import contour_limits
from pyrobcens.results.prediction import Link
from pyrobcens.results.scale import EstimatedScale
from pyrobcens.results.targets import Target


def to_link(values: Floats, link: Link) -> tuple[Floats, Floats]:
    """Values on the scale on which they are unbounded, and the derivative of that."""
    if link == "logit":
        return special.logit(values), 1 / (values * (1 - values))
    return (np.log(values), 1 / values) if link == "log" else (values, np.ones_like(values))


def from_link(values: Floats, link: Link) -> Floats:
    if link == "log":
        with np.errstate(over="ignore"):  # such a limit is infinite
            return np.exp(values)
    return special.expit(values) if link == "logit" else values


def symmetric_limits(estimates: Floats, reach: Floats, link: Link) -> tuple[Floats, Floats]:
    """Limits that are symmetric on the scale of the link, given the delta method's half-widths."""
    centre, slope = to_link(estimates, link)
    spread = np.where(np.isfinite(slope), reach * slope, 0 * reach)
    return from_link(centre - spread, link), from_link(centre + spread, link)


def link_limits(
    covariance: Covariance, estimates: Floats, gradients: Floats, alpha: float, link: Link
) -> tuple[Floats, Floats]:
    """The covariance's limits, symmetric or not, taken on the scale of the link."""
    centre, slope = to_link(estimates, link)
    if own := covariance.asymmetric_limits(centre, gradients * slope[:, None], alpha):
        return from_link(own[0], link), from_link(own[1], link)
    reach = covariance.half_widths(gradients, covariance.standard_errors(gradients), alpha)
    return symmetric_limits(estimates, reach, link)


@dataclass(frozen=True)
class Intervals:
    """The uncertainty of a `target`'s `outcome` at some rows.

    `eta_gradients` and `scale_columns` are the derivatives of each row's linear predictor and log
    scale in the conditioned parameters.
    """

    covariance: Covariance
    scale: EstimatedScale | None
    small_sample: bool
    target: Target
    outcome: Outcome
    eta_gradients: Floats
    scale_columns: Floats

    @cached_property
    def errors(self) -> Floats:
        """The standard errors of the predictions, by the delta method."""
        errors = self.covariance.standard_errors(self._gradients)
        if self.target.kind != "scale":  # the delta method would take a limit for certain
            errors[~np.isfinite(self.outcome.eta)] = np.nan
        return errors

    def confidence(self, alpha: float) -> tuple[Floats, Floats]:
        """The interval for the predicted quantity."""
        if self.scale and self.target.uses_scale:
            ends = self._from_pivot(self.scale, alpha)
        else:
            value, link = self.outcome.value, self.target.link
            ends = link_limits(self.covariance, value, self._gradients, alpha, link)
        low, high = (np.where(np.isnan(self.errors), np.nan, end) for end in ends)
        return low, high

    def prediction(self, alpha: float) -> tuple[Floats, Floats]:
        """The error's quantiles, each widened by the error of the linear predictor."""
        target, sigma = self.target, self.outcome.sigma
        if target.kind not in ("latent", "observed"):
            raise DataError(
                "A prediction interval is for one new response, latent or censored: use "
                "kind='latent' or 'observed', or ask for interval='confidence'."
            )
        distribution, tail = target.family.distribution, between("alpha", alpha, 0, 1) / 2
        error = self.covariance.standard_errors(self.eta_gradients)
        quantiles = np.array([[distribution.quantile(q)] for q in (tail, 1 - tail)])
        if self.small_sample:
            median, z = distribution.quantile(0.5), critical_value(alpha, np.inf)
            reach = np.hypot(sigma * (quantiles - median), z * error)
            if self.scale:
                reach *= self.scale.pivot(self.scale_columns, alpha).widening(alpha)
            else:
                reach *= self.covariance.stretch
            ends = sigma * median + np.sign(quantiles - median) * reach
        else:
            ends = quantiles * np.sqrt(sigma**2 + error**2 / distribution.variance)
        low, high = target.family.inverse(self.outcome.eta + ends)
        return low.clip(target.left, target.right), high.clip(target.left, target.right)

    def _from_pivot(self, scale: EstimatedScale, alpha: float) -> tuple[Floats, Floats]:
        pivot, sigma = scale.pivot(self.scale_columns, alpha), self.outcome.sigma
        if self.target.kind == "scale":
            low, high = pivot.limits(alpha)
            return sigma * low, sigma * high
        on_scale = scale.regression(self.eta_gradients, self.scale_columns, alpha)
        return contour_limits(self.target, self.outcome.eta, sigma, pivot, on_scale, alpha)

    @cached_property
    def _gradients(self) -> Floats:
        in_coef = self.eta_gradients.T * self.outcome.d_eta
        return np.vstack([in_coef, self.scale_columns.T * self.outcome.d_t]).T
