"""A solution of ``sum v psi(r / s) x = 0``, as the solvers return it and inference reads it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.exact_fit import exact_rows, is_exact_fit
from pyrobcens.core.least_squares import free_directions, whitener
from pyrobcens.core.losses.families import BoundedLoss, Loss
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.models.quantile.lav_solver import fit_lav

#: The column of an estimate's rows that holds a GM fit's leverage weights.
MALLOWS = "mallows"
_MEDIAN_BREAKDOWN = 0.5
_MOST_GATHERED_CELLS = 2_000_000
# Huber's working weights stop here, so that the size of a gross outlier changes no standard error.
_LEAST_CONVEX_WEIGHT = 0.1


@dataclass(frozen=True)
class ScaleEquation:
    """``mean chi(r / s) = b (n - p) / n`` at the S-estimate `coef`, which gave a fit its scale."""

    loss: BoundedLoss
    b: float
    coef: Floats

    def target(self, rows: Rows) -> float:
        return self.b * (1 - rows.shape[1] / rows.count)


@dataclass(frozen=True)
class MEstimate:
    """Coefficients and a scale, which is zero for an exact fit. The y of `rows` is the residual."""

    rows: Rows
    loss: Loss
    coef: Floats
    scale: float
    scale_equation: ScaleEquation | None = None
    has_mallows_weights: bool = False
    has_median_scale: bool = False  # the median of these very residuals
    has_design_scale: bool = False  # which allows for each row's leverage already

    @classmethod
    def at(cls, rows: Rows, loss: Loss, coef: Floats, scale: float) -> MEstimate:
        return cls(centred_on(rows, coef), loss, coef, scale)

    def standardized(self, block: ArrayRows) -> Floats:
        """``u = r / s``."""
        return block.y * (1 / self.scale)

    def weights(self, block: ArrayRows) -> Floats:
        """The robustness weights ``psi(u) / u``."""
        return self.loss.weight(self.standardized(block))

    def working_weights(self, block: ArrayRows) -> Floats:
        """``v w``, from which leverages follow."""
        w = self.weights(block)
        is_bounded = isinstance(self.loss, BoundedLoss)
        return self.with_mallows(block, w if is_bounded else np.maximum(w, _LEAST_CONVEX_WEIGHT))

    def slopes(self, block: ArrayRows) -> Floats:
        """``v psi'(u)``."""
        return self.with_mallows(block, self.loss.psi_prime(self.standardized(block)))

    def mean(self, function: Callable[[Floats], Any]) -> Any:
        """The mean of ``function(u)``, along its last axis."""
        return self.rows.sum(lambda b: b.total(function(self.standardized(b)))) / self.rows.count

    def objective(self) -> float:
        """``sum v rho(u)``."""
        return self.rows.sum(self.total_loss)

    def total_loss(self, block: ArrayRows) -> float:
        return float(block.total(self.with_mallows(block, self.loss.rho(self.standardized(block)))))

    def with_mallows(self, block: ArrayRows, values: Floats) -> Floats:
        """A block's `values` times its Mallows weights, if there are any."""
        return values * block[MALLOWS] if self.has_mallows_weights else values

    def has_lost_rank(self) -> bool:
        """Whether the fit has rejected every row that could determine some coefficient."""
        if self.scale == 0 or not isinstance(self.loss, BoundedLoss):
            return False
        return whitener(self.rows, self.weights).shape[1] < len(self.coef)


def centred_on(rows: Rows, coef: Floats) -> Rows:
    """The regression of the residuals at `coef`.

    Solvers find a move from there, so that the rounding of `coef` cannot stall a very good fit.
    """
    return rows.assign(y=lambda block: block.residuals(coef))


def in_memory(rows: Rows) -> ArrayRows:
    """The rows at once, for the few steps that cannot be taken block by block.

    Of rows that are not in memory it is a sample, which serves for a start.
    """
    if isinstance(rows, ArrayRows):
        return rows
    return rows.sample(_MOST_GATHERED_CELLS // rows.shape[1], np.random.default_rng(0))


def lav_start(rows: Rows) -> Floats:
    """The LAV coefficients of the rows that have any case weight."""
    held = in_memory(rows)
    if held.weights is not None and not held.weights.all():
        held = held.take(np.flatnonzero(held.weights))
    return fit_lav(held).coef


def collapsed_fit(rows: Rows, loss: Loss, coef: Floats, scale: float) -> MEstimate | None:
    """The exact fit near `coef`, if a `scale` from a median is only rounding error."""
    if scale and not is_exact_fit(rows, coef, _MEDIAN_BREAKDOWN, scale):
        return None
    # Fitting the rows that are exact brings in those that were just short of it.
    exact = exact_rows(rows, coef)
    T = whitener(rows, exact)
    refitted = coef + rows.sum(lambda b: b.cross(exact(b) * b.residuals(coef))) @ T @ T.T
    if T.shape[1] < len(coef):
        # Some level has no exact row yet. LAV is the limit of its fit as the scale vanishes.
        free, rest = free_directions(rows, exact), in_memory(centred_on(rows, refitted))
        refitted += free @ lav_start(ArrayRows((free.T @ rest.X.T).T, rest.y, rest.weights))
    return MEstimate.at(rows, loss, refitted, 0.0)
