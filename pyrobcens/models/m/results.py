"""Results of the estimators that solve ``sum psi(r / s) x = 0``: measures of fit, and tests."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.linalg import weighted
from pyrobcens.core.losses.families import LQQ, Bisquare, Hampel, Loss, Optimal, Welsh
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.scales import NORMAL_QUARTILE, median
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.errors import DataError
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.models.m.anchor import anchor_of, error_scale, is_efficient
from pyrobcens.models.m.deviance import deviance_f, deviance_statistic
from pyrobcens.models.m.estimate import MEstimate
from pyrobcens.models.m.solver import fit_m
from pyrobcens.results.robust import RobustResults
from pyrobcens.results.squares import centred_response, sums_of_squares
from pyrobcens.results.summary import Facts, number
from pyrobcens.results.wald import stated_restrictions

# E w(Z) / E[Z psi(Z)] as lmrob rounds it for its default losses.
_R2_FACTORS: dict[Loss, float] = {
    Bisquare(): 1.207617,
    Optimal(): 1.068939,
    Hampel(): 1.166891,
    LQQ(): 1.159232,
    Welsh(): 1.224617,
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MResults(RobustResults):
    """An M fit, and the base of the GM, S, MM and rreg fits."""

    loss: Loss

    @property
    @one_blas_thread
    def rsquared(self) -> float:
        """lmrob's robust R2, which estimates the population R2 (Renaud and Victoria-Feser 2010)."""
        loss, (whole, left) = self.loss, self._weighted_squares
        k = _R2_FACTORS.get(loss) or loss.gaussian_mean(loss.weight) / loss.gaussian_mean(
            lambda z: z * loss.psi(z)
        )
        return (whole - left) / (whole + (k - 1) * left) if whole else np.nan

    @property
    def rsquared_adj(self) -> float:
        """`rsquared`, adjusted for the number of coefficients."""
        centred = self.design.basis.constant is not None
        return 1 - (1 - self.rsquared) * (self.nobs - centred) / self.df_resid

    @property
    @one_blas_thread
    def rsquared_w(self) -> float:
        """robreg's R2 (w): that of least squares with the robustness weights."""
        whole, left = self._weighted_squares
        return 1 - left / whole if whole else np.nan

    @cached_property
    @one_blas_thread
    def rsquared_rho(self) -> float:
        """robreg's R2 (rho): the share of the loss that is saved over a fit of a constant alone."""
        if self.scale == 0:
            return np.nan
        design, y, weights = self.design, centred_response(self.design), self._case_weights()
        root = np.ones(len(y)) if design.root_precision is None else design.root_precision
        rows = ArrayRows(root[:, None], y * root, weights)
        null = MEstimate(rows, self.loss, np.zeros(1), self.scale)
        if design.basis.constant is not None:
            centre = np.array([median(y, weights)])
            null = MEstimate.at(rows, self.loss, centre, self.scale)
            if spread := null.rows.median(lambda b: np.abs(b.y), 1) / NORMAL_QUARTILE:
                null = replace(fit_m(rows, self.loss, centre, spread), scale=self.scale)
        fit = MEstimate(rows.with_columns(y=self._standardized()), self.loss, self._coef, 1.0)
        return 1 - fit.objective() / null.objective()

    @one_blas_thread
    def deviance_test(self, hypothesis: Any = None, value: Any = None) -> HypothesisTest:
        """Test linear restrictions by how much the loss rises under them (Ronchetti 1982).

        It is the robust counterpart of a likelihood-ratio test, and assumes independent errors
        of equal scale. The arguments are those of `wald_test`. With `small_sample`, the statistic
        is referred to F, and a loss of under 80% efficiency, as an S fit's is, gives way to one of
        95%.
        """
        design = self.design
        if self.estimator in ("gm", "rreg"):
            raise DataError(f"A fit by `{self.estimator}` has no deviance test. Use wald_test().")
        if design.sampling.clusters is not None or design.sampling.is_sampled:
            raise DataError(
                "The deviance test is not valid with clusters or sampling weights. Use wald_test()."
            )
        self.covariance.require()
        hypothesis = self._slopes if hypothesis is None else hypothesis
        R, r, null = stated_restrictions(self, hypothesis, value)
        # The Wald test refuses restrictions that depend on each other.
        self.wald_test(R, r)
        excess, J = R @ self.params.to_numpy() - r, design.basis.jacobian
        estimate, name = self._estimate(design.rows()), "Robust deviance test"
        if (small_sample := design.sampling.small_sample) and not is_efficient(estimate):
            estimate, name = anchor_of(estimate), f"{name}, with a loss of 95% efficiency"
            excess += R @ J @ (estimate.coef - self._coef)
        # lmrob starts from the other coefficients as they are: the least move in the user's units.
        unmoved = np.linalg.solve(J, np.linalg.lstsq(R, excess)[0])
        statistic = deviance_statistic(estimate, R @ J, excess, unmoved)
        if not small_sample:
            return HypothesisTest(name, null, statistic, len(R))
        return HypothesisTest(
            name, null, statistic, len(R), *deviance_f(estimate, statistic, len(R))
        )

    @property
    def _chance_excess(self) -> float:
        return 0.04 if self.options.get("scale_rule") == "fixed" else 0.13

    @property
    def _error_df(self) -> float:
        return self.df_resid / 2  # a robust scale is the noisier

    @cached_property
    def _error_scale(self) -> float:
        anchor = anchor_of(self._estimate(self.design.rows()))
        return error_scale(anchor) * self.design.residual_unit

    @property
    def _slopes(self) -> list[str]:
        return [name for name in self.design.names if name != "Intercept"]

    def _estimate(self, rows: Rows) -> MEstimate:
        """The solved estimating equations on the design's `rows`, for inference on them."""
        return MEstimate.at(rows, self.loss, self._coef, self.scale / self.design.residual_unit)

    def _case_weights(self) -> Floats | None:
        return self.design.sampling.case_weights

    def _all_weights(self) -> Floats:
        weights = weighted(self._robustness_weights(), self._case_weights())
        is_precise = self.design.sampling.weight_type == "precision"
        return weighted(weights, self.design.sampling.weights) if is_precise else weights

    @cached_property
    def _weighted_squares(self) -> tuple[float, float]:
        """The sums of squares of the response and of the residuals, with all the fit's weights."""
        whole, left = sums_of_squares(self, MResults._all_weights)
        return whole, left if self.scale else 0.0

    def _facts(self) -> Facts:
        if self.scale == 0:
            return super()._facts()
        r2 = f"{number(self.rsquared, 4)} (adjusted {number(self.rsquared_adj, 4)})"
        return [*super()._facts(), ("Robust R2", f"{r2}; {self._further_rsquared}")]

    @property
    def _further_rsquared(self) -> str:
        return f"w {number(self.rsquared_w, 4)}; rho {number(self.rsquared_rho, 4)}"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GMResults(MResults):
    """An M fit that also gives less weight to rows whose predictors are unusual."""

    _mallows_weights: Floats

    @property
    @one_blas_thread
    def leverage_weights(self) -> pd.Series:
        """Each row's Mallows weight, which multiplies its robustness weight in the fit."""
        return self._by_row(self._mallows_weights, "leverage_weight")

    def _case_weights(self) -> Floats:
        return weighted(self._mallows_weights, self.design.sampling.case_weights)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RregResults(MResults):
    """A fit by Stata's rreg. Rows screened out keep their residuals, with a weight of zero.

    Attributes
    ----------
    huber_changes, biweight_changes : tuple of float
        The largest change in the weights at each pass, which Stata prints as its log.
    """

    _kept: Bools
    huber_changes: tuple[float, ...]
    biweight_changes: tuple[float, ...]

    _f_tests: ClassVar[bool] = True

    @property
    def nobs(self) -> float:
        """The number of observations whose Cook's distance is at most 1."""
        sampling = self.design.sampling
        return (sampling if self._kept.all() else sampling.take(np.flatnonzero(self._kept))).nobs

    def _case_weights(self) -> Floats | None:
        weights = super()._case_weights()
        return weights if self._kept.all() else weighted(self._kept.astype(float), weights)
