"""The S-estimator: the coefficients whose residuals have the smallest M-scale.

The scale s solves ``sum chi(r / s) = b (n - p)`` (Rousseeuw and Yohai 1984). The search is the
fast-S of Salibian-Barrera and Yohai (2006).
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtri

from pyrobcens.core.arrays import Floats
from pyrobcens.core.losses.base import BoundedLoss
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.scales import m_scale
from pyrobcens.models.high_breakdown.s_equations import descend
from pyrobcens.search.batch import Batch, without_equal_weights
from pyrobcens.search.candidates import AS_GOOD_AS_ZERO, SCREENING_STEPS, STRETCH
from pyrobcens.search.driver import Effort, best_fit

EFFORT = Effort()
# The relative errors of the scales that rank the starts, and of those that rank the finalists.
_SCREENING_ERROR, _FINAL_ERROR = 1.0, 1e-4


@dataclass(frozen=True)
class SFit:
    """An S-estimate. The scale is 0 only if enough rows are fitted exactly to make it so."""

    coef: Floats
    scale: float
    notes: tuple[str, ...] = ()


def fit_s(rows: Rows, loss: BoundedLoss, b: float, seed: int) -> SFit:
    """Search for the S-estimate, and solve its equations to rounding error."""
    target = b * (rows.count - rows.shape[1]) / rows.count
    best = best_fit(partial(SCriterion, loss=loss, target=target), rows, seed, EFFORT)
    return SFit(best.coef, best.objective, best.notes)


@dataclass(frozen=True)
class SCriterion:
    """The M-scale at which the mean of chi is `target`, as a criterion for the search."""

    rows: Rows
    loss: BoundedLoss
    target: float

    def on(self, sample: ArrayRows) -> "ISteps":
        return ISteps(Batch(without_equal_weights(sample)), self.loss, self.target)

    def cost(self, u: Floats) -> Floats:
        return self.loss.chi(u)

    def polish(self, coef: Floats, objective: float) -> tuple[Floats, float]:
        return descend(self.rows, self.loss, self.target, coef, objective)


@dataclass(frozen=True)
class ISteps:
    """The improvement steps of fast-S, for a batch of fits to a sample."""

    batch: Batch
    loss: BoundedLoss
    target: float

    def refine(self, coefs: Floats, steps: int) -> tuple[Floats, Floats]:
        """Move the scale towards the M-scale, reweight, and refit; then solve for the M-scale.

        The first scale is the quantile of the absolute residuals that has the same breakdown point.
        """
        batch, rows, loss = self.batch, self.batch.rows, self.loss
        residuals = batch.residuals(coefs)
        scales = batch.quantile(np.abs(residuals), 1 - self.target) / ndtri(1 - loss.mean_chi / 2)
        for step in range(steps):
            chi = loss.chi(_standardised(residuals, scales))
            scales *= np.sqrt(rows.total(chi) / (rows.count * self.target))
            weights = loss.weight(_standardised(residuals, scales))
            residuals *= weights
            coefs = coefs + (STRETCH if step else 1.0) * batch.steps(weights, residuals)
            residuals = batch.residuals(coefs)
        error = _SCREENING_ERROR if steps <= SCREENING_STEPS else _FINAL_ERROR
        scales = m_scale(residuals, loss, self.target, rows.weights, scales, error)
        return coefs, scales + AS_GOOD_AS_ZERO


def _standardised(residuals: Floats, scales: Floats) -> Floats:
    """Residuals over their fits' scales, which are zero at an exact fit."""
    return residuals * (1 / (scales[:, None] + AS_GOOD_AS_ZERO))
