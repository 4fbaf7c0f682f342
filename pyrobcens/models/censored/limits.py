"""Where every row would have been censored, which the variance under a model depends on."""

from typing import NamedTuple

import numpy as np

from pyrobcens.core.arrays import Bools, Floats


class RowLimits(NamedTuple):
    """Each row's limits and brackets in conditioned units; None where they are unknown."""

    left: Floats | None
    right: Floats | None
    brackets: list[tuple[Floats, Floats]] | None

    def likely(
        self, low: Floats, high: Floats, at_left: Bools, at_right: Bools, weights: Floats
    ) -> tuple[list[Floats], list[Floats]]:
        """Equally likely left limits, and right limits, of rows recorded from `low` to `high`."""
        floors = _likely_limits(low, at_left, weights) if self.left is None else [self.left]
        if self.right is not None:
            return floors, [self.right]
        return floors, [-limit for limit in _likely_limits(-high, at_right, weights)]


def _likely_limits(y: Floats, censored: Bools, weights: Floats) -> list[Floats]:
    """Four equally likely left limits for each row. An uncensored row's lies below its value.

    They are quantiles of the product-limit estimate of the limits' distribution.
    """
    limits, position = np.unique(y[censored], return_inverse=True)
    order = np.argsort(y)
    at_or_below = weights[order].cumsum()[np.searchsorted(y[order], limits, "right") - 1]
    passes = 1 - np.bincount(position, weights[censored]) / at_or_below
    # cdf[k] is the chance of a limit of at most candidates[k].
    candidates, cdf = np.append(-np.inf, limits), np.append(passes[::-1].cumprod()[::-1], 1)
    below = cdf[np.searchsorted(limits, y)]
    quantiles = (candidates[np.searchsorted(cdf, u * below)] for u in (1 / 8, 3 / 8, 5 / 8, 7 / 8))
    return [np.where(censored, y, limit) for limit in quantiles]
