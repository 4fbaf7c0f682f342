"""The probit as one part of a larger model, and the stacked equations of both parts.

The parameters of such a model are the outcome's coefficients, the probit's, and then any others.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import block_diag

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.distributions import Gaussian
from pyrobcens.core.records import fields_of
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import Sampling
from pyrobcens.data.design import Design
from pyrobcens.errors import DataError
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.separation import FreeDirections, Separation, conditioned_changes
from pyrobcens.models.glm.covariance import likelihood_equations
from pyrobcens.models.glm.likelihood import LikelihoodGLMResults, fit_glm
from pyrobcens.models.glm.results import GLMResults
from pyrobcens.models.selection.design import TwoPartDesign

#: A probit's index at which the chance is one, whatever a row's error adds.
CERTAIN = 1e4
_SCORES, _WORKING = "scores", "working weights"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class JointProbitResults(GLMResults):
    """The selection equation, as estimated together with the outcome."""

    _bootstrap_refusal: ClassVar[str] = "Bootstrap the whole fit, and take that one's .selection."

    def refit(self, design: Design) -> Self:
        raise DataError("This equation was fitted with the outcome's. Refit the whole model.")

    def _estimating_equations(self) -> EstimatingEquations:
        return likelihood_equations(self.design, self._equations, self._coef)


@dataclass(frozen=True)
class Probit:
    """The `fit` of whether a row is selected.

    Separated rows are certain, so `coef` and `Z` are those of the remaining rows' conditioned
    columns, and the separated rows have only an `offset`.
    """

    fit: LikelihoodGLMResults

    @classmethod
    def of(cls, design: TwoPartDesign, cov: str) -> Probit:
        return cls(fit_glm(design.first, family="binomial", link="probit", cov=cov))

    @property
    def coef(self) -> Floats:
        return self._remaining._coef

    @cached_property
    def Z(self) -> Floats:
        own = self._remaining.design
        return self._of_all_rows(own.basis.columns(own.X))

    @cached_property
    def offset(self) -> Floats:
        return CERTAIN * (2 * self.fit.design.y - 1) * self._separated

    @cached_property
    def jacobian(self) -> Floats:
        """The derivative of the whole fit's conditioned coefficients in `coef`."""
        whole, separation = self.fit.design, self.fit._separation
        if separation is None:
            return np.eye(len(self.coef))
        placed = np.eye(len(whole.names))[:, separation.free[0].kept]
        return conditioned_changes(whole.basis, placed @ self._remaining.design.basis.jacobian)

    @property
    def bread(self) -> Floats:
        return self._equations.bread * weight_ratio(self.fit.design, self._remaining.design)

    @property
    def scores(self) -> Floats:
        rows = self._equations.rows
        assert isinstance(rows, ArrayRows)
        return self._of_all_rows(self._equations.scores(rows))

    def in_whole(self, matrix: Floats, p: int) -> Floats:
        """A matrix whose rows after the first p are for `coef`, with those of the whole fit."""
        others = len(matrix) - p - len(self.coef)
        return np.asarray(block_diag(np.eye(p), self.jacobian, np.eye(others)) @ matrix)

    def at(self, coef: Floats, covariance: Covariance) -> JointProbitResults:
        """The fit with another estimate of `coef`."""
        alone = self.fit
        own = fields_of(alone, GLMResults)
        own |= {
            "estimator": "heckman",
            "title": "Selection equation (probit, fitted with the outcome)",
            "_coef": alone._coef + self.jacobian @ (coef - self.coef),
            "_covariance": covariance,
        }
        if alone._remainder:
            own["_remainder"] = replace(alone._remainder, _coef=coef)
        return JointProbitResults(**own)

    def sandwich(self, bread: Floats, scores: Floats, coef: Floats) -> Covariance:
        """That of another estimate of `coef`, whose scores come first, with its leverages."""
        sampling, index = self.fit.design.sampling, self.Z @ coef + self.offset
        rows = ArrayRows(self.Z, index, sampling.case_weights, columns=sampling.columns)
        working = Gaussian().log_cdf(index).slope * Gaussian().log_cdf(-index).slope
        covariance = _sandwich(rows, sampling, bread, scores, working)
        ways = (way.carried(self.jacobian) for way in covariance.satterthwaite)
        return replace(covariance, satterthwaite=tuple(ways))

    def separation(self, p: int) -> Separation | None:
        """That of the larger model, whose p outcome coefficients are all finite."""
        own = self.fit._separation
        finite = FreeDirections(np.arange(p), np.zeros((p, 0)), np.zeros((0, 0)))
        return own and replace(own, free=(finite, own.free[0]))

    @property
    def _remaining(self) -> LikelihoodGLMResults:
        return self.fit._remainder or self.fit

    @property
    def _separated(self) -> Bools:
        separation = self.fit._separation
        return np.zeros(len(self.fit.design.y), bool) if separation is None else separation.rows

    @cached_property
    def _equations(self) -> EstimatingEquations:
        return self._remaining._estimating_equations()

    def _of_all_rows(self, values: Floats) -> Floats:
        if self.fit._separation is None:
            return values
        result = np.zeros((len(self._separated), values.shape[1]), order="F")
        result[~self._separated] = values
        return result


def weight_ratio(whole: Design, part: Design) -> float:
    """What the case weights of some rows are multiplied by when those rows stand alone."""
    a, b = whole.sampling, part.sampling
    return (a.total_weight / a.nobs) / (b.total_weight / b.nobs)


def stacked_sandwich(
    design: TwoPartDesign, bread: Floats, scores: Floats, working: Floats
) -> Covariance:
    """The sandwich of all rows' `scores`, with leverages from the outcome's `working` weights."""
    if design.outcome.sampling.n_clusters == 1:
        return Covariance.none("There are no standard errors: the outcomes are all in one cluster.")
    rows = design.rows_of(design.y)
    return _sandwich(rows, design.sampling, bread, scores, design.spread(working))


def _sandwich(
    rows: ArrayRows, sampling: Sampling, bread: Floats, scores: Floats, working: Floats
) -> Covariance:
    rows = rows.with_columns(**{_SCORES: scores, _WORKING: working})
    equations = EstimatingEquations(
        rows, bread, lambda block: block[_SCORES], working_weights=lambda block: block[_WORKING]
    )
    return equations.covariance(sampling)
