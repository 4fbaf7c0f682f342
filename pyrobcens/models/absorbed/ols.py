"""Least squares with absorbed effects: the within estimator."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from pyrobcens.core.least_squares import LeastSquares, fit_least_squares
from pyrobcens.data.design import Design
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.absorbed.covariance import absorbed_sandwich
from pyrobcens.models.absorbed.panel import Panel, absorb
from pyrobcens.models.absorbed.results import Absorbed
from pyrobcens.models.linear.results import LeastSquaresResults
from pyrobcens.results.exact_fit import report_exact_fit
from pyrobcens.results.summary import Facts, number


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AbsorbedLeastSquaresResults(Absorbed, LeastSquaresResults):
    """A least-squares fit with absorbed effects.

    Attributes
    ----------
    rsquared_within : float
        The share that the columns explain of the variation that the effects leave.
    """

    rsquared_within: float

    @cached_property
    def rsquared(self) -> float:
        """The share of variation that the columns and the effects explain together."""
        design, weights = self.design, self.design.sampling.weights
        y = design.y if design.stated_offset is None else design.y - design.stated_offset
        whole = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        left = np.average(self._deviation(design.y) ** 2, weights=weights)
        return float(1 - left / whole) if whole else np.nan

    @property
    def rsquared_adj(self) -> float:
        """`rsquared`, adjusted for the number of coefficients and effects."""
        return 1 - (1 - self.rsquared) * (self.nobs - 1) / self.df_resid

    def _facts(self) -> Facts:
        return [*super()._facts(), ("Within R2", number(self.rsquared_within, 4))]


def fit_absorbed_ols(design: Design, *, cov: str | None) -> AbsorbedLeastSquaresResults:
    panel, kind = absorb(design, cov)
    rows, design = panel.rows(), panel.design
    solution = fit_least_squares(rows)
    squares, whole = solution.sum_of_squares, float(rows.weighted(rows.y) @ rows.y)
    scale = float(np.sqrt(squares / panel.df_resid))
    covariance: Covariance | partial[Covariance] = partial(_covariance, panel, solution, kind)
    if np.sqrt(squares / rows.count) <= panel.rounding(solution.coef):
        scale, covariance = 0.0, report_exact_fit(design, np.ones(len(rows.y), bool))
    return AbsorbedLeastSquaresResults(
        estimator="ols",
        title="Least squares with absorbed effects",
        design=panel.fitted(panel.effects(solution.coef)),
        options={"cov": kind},
        _fitter=fit_absorbed_ols,
        _coef=solution.coef,
        scale=scale * design.residual_unit,
        _covariance=covariance,
        _effect_weights=panel.projection.weights,
        rsquared_within=1 - squares / whole if whole else np.nan,
    )


def _covariance(panel: Panel, solution: LeastSquares, kind: str, _: Absorbed) -> Covariance:
    sampling, projection, df = panel.design.sampling, panel.projection, panel.df_resid
    variance, weights = solution.sum_of_squares / df, projection.weights
    if kind == "classical":
        found = Covariance("classical", "classical", variance * solution.inverse_gram, df)
    else:
        precision = weights if sampling.weight_type == "precision" else None
        score = panel.y - panel.X @ solution.coef
        score = score if precision is None else score * precision
        bread = solution.inverse_gram
        found = absorbed_sandwich(sampling, projection, panel.X, bread, score, working=precision)
    return found
