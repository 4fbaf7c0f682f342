"""Exact fits: those that so many rows satisfy that the scale is zero."""

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.basis import ROUNDING
from pyrobcens.core.rows import ArrayRows, RowFunction, Rows
from pyrobcens.core.scales import TIE

# A column is common if it is non-zero in more than this share of so many evenly spaced rows.
_COMMON_SHARE, _SPACED_ROWS = 0.25, 256
# A scale is a few times a typical residual, and a solver leaves some error of its own. One that is
# more than so many times the rounding error cannot belong to an exact fit.
_SCALE_MARGIN = 1e4


def exact_rows(rows: Rows, coef: Floats) -> RowFunction:
    """A function that marks the rows of a block whose residuals are only rounding error.

    Each row is judged by the size of its own terms. A rare level that fits a code such as 1e12
    has a huge coefficient, which says nothing about the rounding of the other rows.
    """
    stride = rows.shape[0] // _SPACED_ROWS | 1
    common = (
        rows.sum(
            lambda b: ((b.matrix.take(slice(None, None, stride)).X != 0) - _COMMON_SHARE).sum(
                axis=0
            )
        )
        > 0
    )
    shared, own = rows.rounding(coef * common), ROUNDING * np.abs(coef)
    return lambda b: np.abs(b.residuals(coef)) <= shared + b.matrix.sizes().times(own)


def is_exact_fit(rows: Rows, coef: Floats, breakdown: float, scale: float = 0.0) -> bool:
    """Whether a scale of this breakdown point is zero: no larger share of the rows is off the fit.

    A computed `scale` that is well above rounding error settles it without a pass over the rows.
    """
    if scale > _SCALE_MARGIN * rows.rounding(coef):
        return False
    exact = exact_rows(rows, coef)
    return bool(rows.sum(lambda b: b.total(~exact(b))) <= breakdown * rows.count * (1 + TIE))


def fitted_exactly(rows: ArrayRows, coef: Floats) -> Bools:
    """The `exact_rows` of a regression in memory."""
    exact: Bools = rows.each(exact_rows(rows, coef))
    return exact


def exact_residuals(rows: ArrayRows, coef: Floats) -> Floats:
    """The residuals, with zero for those that are only rounding error."""
    return np.where(fitted_exactly(rows, coef), 0.0, rows.residuals(coef))


def exact_standardized(rows: ArrayRows, coef: Floats) -> Floats:
    """The residuals over a scale of zero: zero, or infinite."""
    residuals = exact_residuals(rows, coef)
    return np.where(residuals == 0, 0.0, np.copysign(np.inf, residuals))
