"""The estimating equation ``sum chi(r / s) = 0`` of an M-estimate's scale."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.rows import ArrayRows, RowFunction
from pyrobcens.core.scales import ROUNDED_QUARTILE
from pyrobcens.models.m.estimate import MEstimate, ScaleEquation

# A median's chi steps over this share of the median, so that rounding decides no row's side.
_STEP_WIDTH = 0.02


class ScaleScore(NamedTuple):
    """A block's centred chi, and its sums of ``chi'(u) u`` and of ``chi'(u) x``."""

    values: RowFunction
    derivatives: Callable[[ArrayRows], tuple[float, Floats | float]]


def scale_score(estimate: MEstimate, small_sample: bool) -> ScaleScore | None:
    """None if the scale counts as known, as R takes a median to be."""
    if estimate.scale_equation:
        return _of_s_scale(estimate, estimate.scale_equation)
    return _of_median(estimate) if small_sample and estimate.has_median_scale else None


def _of_s_scale(estimate: MEstimate, equation: ScaleEquation) -> ScaleScore:
    """The S-estimate minimises this scale, so its coefficients do not move it."""

    def u(block: ArrayRows) -> Floats:
        return block.residuals(equation.coef - estimate.coef) * (1 / estimate.scale)

    return ScaleScore(
        lambda block: equation.loss.chi(u(block)) - equation.target(estimate.rows),
        lambda block: (block.total(equation.loss.chi_terms(u(block))[1]), 0.0),
    )


def _of_median(estimate: MEstimate) -> ScaleScore:
    """chi is a step at the median of ``|r|``, and chi' a triangle from zero to twice that."""

    def beyond(block: ArrayRows) -> Floats:
        return np.abs(block.y) * (1 / (ROUNDED_QUARTILE * estimate.scale)) - 1

    def values(block: ArrayRows) -> Floats:
        return estimate.with_mallows(block, (beyond(block) * (1 / _STEP_WIDTH)).clip(-0.5, 0.5))

    def derivatives(block: ArrayRows) -> tuple[float, Floats]:
        kernel = estimate.with_mallows(block, np.maximum(1 - np.abs(beyond(block)), 0))
        return block.total(kernel), block.cross(np.copysign(kernel, block.y)) / ROUNDED_QUARTILE

    return ScaleScore(values, derivatives)
