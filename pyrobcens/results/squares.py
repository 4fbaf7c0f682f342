"""The sums of squares behind every R2 of a fully observed response."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.linalg import total
from pyrobcens.data.design import Design
from pyrobcens.results.base import Results

R = TypeVar("R", bound=Results)


def centred_response(design: Design) -> Floats:
    """The response less the offset, and less the centre that would take its digits."""
    return (design.y if design.offset is None else design.y - design.offset) - design.basis.y_centre


def sums_of_squares(fit: R, weights_of: Callable[[R], Floats | None]) -> tuple[float, float]:
    """Those of the response, about its mean if the model has a constant, and of the residuals."""

    def sums(part: R) -> list[tuple[float, float, float, float]]:
        y, r, weights = (
            centred_response(part.design),
            part._deviation(part.design.y),
            weights_of(part),
        )
        if weights is not None:  # a rejected row has no part in the sums, however large it is
            y, r = np.where(weights > 0, y, 0.0), np.where(weights > 0, r, 0.0)
        mass = len(y) if weights is None else float(weights.sum())
        mean = total(y, weights) / mass if mass and part.design.basis.constant is not None else 0.0
        return [(mass, mean, total((y - mean) ** 2, weights), total(r * r, weights))]

    masses, means, within, left = np.array(fit._summed(sums)).T
    between = masses @ (means - masses @ means / masses.sum()) ** 2 if len(masses) > 1 else 0.0
    return float(within.sum() + between), float(left.sum())
