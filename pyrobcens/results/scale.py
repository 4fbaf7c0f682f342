"""The estimated scale of a censored fit in a small sample: its bias, and its pivot at any rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.linalg import gram, leverages
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.design import Design
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.information import Information
from pyrobcens.inference.leverage import Leverages
from pyrobcens.inference.tests import critical_value
from pyrobcens.results.pivots import Regression, ScalePivot


def effective_observations(n: float, p: int, log_scale_variance: float) -> float:
    """The size N of an uncensored Gaussian sample in which p coefficients would cost as much.

    It lies midway between n and ``m = 1 / (2 Var log s)``. A censored row says little about the
    scale, but it does help to hold the coefficients in place.
    """
    m = n / max(2 * n * log_scale_variance, 1.0)
    return max((n + m) / 2, p + 1)


def mean_scale_columns(design: Design, weights: Floats | None) -> Floats:
    """The mean row of the log scale's conditioned design."""
    model = design.scale_model
    if model is None:
        return np.ones((1, 1))
    return model.basis.columns(np.average(model.X, 0, weights, keepdims=True))


@dataclass(frozen=True)
class EstimatedScale:
    """A fit's scale, whose square the coefficients have shrunk by the share `used`.

    `coef` is that of any scale formula. W stands for rows of the log scale's conditioned design.
    """

    design: Design
    covariance: Covariance
    weights: Floats | None
    coef: Floats | None
    used: float
    df_share: float = 0.5  # of a sandwich's, since squared errors have heavier tails than errors

    def pivot(self, W: Floats, alpha: float) -> ScalePivot:
        W = W[:1] if self.coef is None else W
        gradients = self._gradients(W)
        used = -np.expm1(-2 * (W @ self._bias).clip(min=0))
        pivot = ScalePivot(self.covariance.standard_errors(gradients), used)
        if self.covariance.kind == "classical":
            return pivot
        df = self.df_share * self.covariance.degrees_of_freedom(gradients)
        return pivot.with_noisy_error(np.maximum(df, 1), alpha)

    def regression(self, gradients: Floats, W: Floats, alpha: float) -> Regression:
        """That on the log scale of the linear predictors that have these `gradients`."""
        covariance, p = self.covariance, gradients.shape[1]
        V = covariance.leading(p + W.shape[1])
        slope = np.vecdot(gradients @ V[:p, p:], W) / np.vecdot(W @ V[p:, p:], W)
        left_over = covariance.standard_errors(np.hstack([gradients, -slope[:, None] * W]))
        if covariance.kind == "classical" and self.coef is None:  # given sigma, so z and not t
            return Regression(slope, critical_value(alpha, np.inf) * left_over, model_based=True)
        half_width = covariance.half_widths(gradients, left_over, alpha)
        return Regression(slope, half_width, model_based=False)

    def table(self, estimates: Floats, index: pd.Index, alpha: float) -> pd.DataFrame:
        """The coefficients of a scale formula, with tests and intervals that allow for bias."""
        assert self.design.scale_model is not None
        gradients = self._gradients(self.design.scale_model.basis.jacobian)
        shift = self.bias_of(gradients)
        table = self.formula_covariance.table(estimates + shift, gradients, index, alpha)
        return table.assign(estimate=estimates, statistic=table.statistic - shift / table.std_error)

    def bias_of(self, gradients: Floats) -> Floats:
        """How far the scale's bias lowers the quantities that have these gradients."""
        return gradients[:, len(self.design.names) :] @ self._bias

    @cached_property
    def formula_covariance(self) -> Covariance:
        """In it, what rests on few rows has few degrees of freedom, as in a regression on W."""
        sampled = self.design.sampling.is_sampled
        rows = ArrayRows(self._columns(), self.design.y, self.weights)
        information = Information(rows, lambda b: np.ones(len(b.y)), sampled)
        own = Leverages(information, lambda b: b.X).row_meat().satterthwaite
        own = replace(own, whitener=self._gradients(own.whitener.T).T)
        return replace(self.covariance, satterthwaite=(*self.covariance.satterthwaite, own))

    @cached_property
    def _bias(self) -> Floats:
        """What the coefficients take from the parameters of the log scale.

        A scale is biased most where the fit follows its rows closest, so the whole is shared out by
        the regression of the rows' leverages on W.
        """
        whole = -np.log1p([-self.used]) / 2
        if self.coef is None:
            return whole
        W, X = self._columns(), self.design.basis.columns(self.design.X)
        rows = ArrayRows(X, np.exp(-2 * W @ self.coef), self.weights, columns={"W": W})
        T = whitener(rows, lambda block: block.y)

        def normal_equations(block: ArrayRows) -> tuple[Floats, Floats]:
            h = leverages(block.X, T) * block.y
            return gram(block["W"], block.weights), block.weighted(h) @ block["W"]

        shares = np.linalg.lstsq(*rows.sum(normal_equations))[0] * rows.count / T.shape[1]
        return np.asarray(whole * shares, float)

    def _columns(self) -> Floats:
        assert self.design.scale_model is not None
        return self.design.scale_model.basis.columns(self.design.scale_model.X)

    def _gradients(self, W: Floats) -> Floats:
        return np.hstack([np.zeros((len(W), len(self.design.names))), W])
