"""The influence of each row on a robust Tobit fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Floats, blocks
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import Sampling
from pyrobcens.core.weighted import total, weighted
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.models.robust_tobit.equations import block_sums
from pyrobcens.models.robust_tobit.scores import (
    LikelihoodScores,
    Scores,
    ScoreTerms,
    discounted,
    mills_ratio,
    truly_censored,
)
from pyrobcens.models.robust_tobit.solver import FINAL, OUTSIDE_CORE, RobustTobitFit


@dataclass(frozen=True)
class RobustTobitEstimate:
    """A fit beside its rows, in their own order. `side` is -1, 0 or 1: left, observed, right."""

    problem: ArrayRows
    side: Floats
    fit: RobustTobitFit

    @cached_property
    def z(self) -> Floats:
        return (self.problem.y - self.problem.X @ self.fit.coef) / self.fit.scale

    @cached_property
    def observed_weights(self) -> Floats:
        """``w(z)`` for the observed rows, and 0 for the others."""
        weights, core = np.empty(len(self.z)), self.fit.core
        for rows in blocks(len(weights)):
            weights[rows] = FINAL.loss.weight(self.z[rows]) * (self.side[rows] == 0)
        if core is not None:
            weights[~core] = OUTSIDE_CORE.loss.weight(self.z[~core]) * (self.side[~core] == 0)
        return weights

    def robustness_weights(self) -> Floats:
        """``w(z)``, or its expectation given that the row is censored, and truly so."""
        weights, rows = self.observed_weights.copy(), np.flatnonzero(self.side)
        z = -self.side[rows] * self.z[rows]
        expected = FINAL.censored_weight(z)
        if self.fit.core is not None:
            expected = np.where(self.fit.core[rows], expected, OUTSIDE_CORE.censored_weight(z))
        weights[rows] = expected * truly_censored(z, self.fit.false_share)
        return weights

    def covariance(self, sampling: Sampling) -> Covariance:
        """The sandwich for (coefficients, log scale, any false share), times m / (m - p).

        m is the number of observed rows that keep their weight.
        """
        m = total(self.observed_weights, self.problem.weights)
        return replace(self.influence(), observations=m, hc1=True).covariance(sampling)

    def influence(self, likelihood: LikelihoodScores | None = None) -> EstimatingEquations:
        """``J^-1 g`` for this fit or, at the same point, for the maximum `likelihood` fit."""
        X, weights = self.problem.X, self.problem.weights
        n, p = X.shape
        slope, u1, u2 = np.zeros((p + 1, p + 1)), np.empty(n), np.empty(n)
        for rows in blocks(n):
            z, side = self.z[rows], self.side[rows]
            terms = row_terms(likelihood or FINAL, z, side, self.fit.false_share)
            if likelihood is None and self.fit.core is not None:
                out = np.flatnonzero(~self.fit.core[rows])
                strict = row_terms(OUTSIDE_CORE, z[out], side[out], self.fit.false_share)
                _overwrite(terms, out, strict)
            if likelihood is not None:
                z = np.clip(z, -likelihood.limit, likelihood.limit)
            u1[rows], u2[rows] = terms.u1, terms.u2
            slope += block_sums(
                X[rows], z, ScoreTerms(*(weighted(t, weights, rows) for t in terms))
            )[1]
        extra = [u2]
        if self.fit.false_share * (n if weights is None else weights.sum()) >= 0.5:
            slope, u3 = self._with_false_share(slope, u1, u2)
            extra.append(u3)

        def scores(block: ArrayRows) -> Floats:
            rows = slice(block["position"][0], block["position"][-1] + 1)
            result = np.empty((len(slope), len(u1[rows])))
            np.multiply(X[rows].T, u1[rows], out=result[:p])
            result[p:] = [u[rows] for u in extra]
            return result.T

        bread = np.linalg.inv(slope)
        bread[:p] *= self.fit.scale
        return EstimatingEquations(self.problem.with_columns(position=np.arange(n)), bread, scores)

    def _with_false_share(self, slope: Floats, u1: Floats, u2: Floats) -> tuple[Floats, Floats]:
        """Border the derivative with the equation ``sum (1 - tau - pi) = 0``; give its terms."""
        share, X, weights = self.fit.false_share, self.problem.X, self.problem.weights
        z = np.clip(-self.side * self.z, -40, 40)
        tau = np.where(self.side == 0, 1.0, truly_censored(z, share))
        by_share = weighted((1 - tau) / (share * (1 - share)), weights)
        by_z = weighted(self.side * tau * (1 - tau) * mills_ratio(z), weights)
        column = np.append((by_share * u1) @ X, by_share @ u2)
        corner = total(np.ones(len(z)), weights) - by_share @ tau
        row = np.append(by_z @ X, [by_z @ (-self.side * z), corner])
        return np.vstack([np.column_stack([slope, column]), row]), 1 - tau - share


def row_terms(
    scores: Scores | LikelihoodScores, z: Floats, side: Floats, share: float
) -> ScoreTerms:
    """The terms of rows of any status. A right-censored row mirrors a left-censored one."""
    terms, rows = scores.observed(z), np.flatnonzero(side)
    sign = -side[rows]
    mirrored = sign * z[rows]
    left = scores.censored(mirrored)
    u1, u2, d1, d2, working = discounted(left, mirrored, share) if share else left
    _overwrite(terms, rows, ScoreTerms(sign * u1, u2, d1, sign * d2, working))
    return terms


def _overwrite(terms: ScoreTerms, rows: np.ndarray, others: ScoreTerms) -> None:
    for term, other in zip(terms, others, strict=True):
        term[rows] = other
