"""The values of one coefficient that the Anderson-Rubin test does not reject.

They are sought over the angle t of ``b = c + (s_e / s_v) tan t``, which takes in infinity. With
Gaussian errors the statistic is a sinusoid in 2t, so a coarse grid shows each of its turns.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from math import atan, inf, pi, sqrt, tan

import numpy as np
from scipy import optimize, special

from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.models.instruments.stages import Stages

_ANGLES = 12
# The errors, as angles, to which an end is found, and a turn that may hide two ends.
_END_ERROR, _TURN_ERROR = 1e-12, 1e-4


def confidence_set(stages: Stages, estimate: float, alpha: float) -> list[tuple[float, float]]:
    """Its pieces in order, each as its two ends."""
    control = stages.control_function
    centre, unit = float(control.c[0]), control.scale / float(stages.scales[0])
    if not unit:
        raise NoEstimateError("There is no interval: the regressors fit most rows exactly.")

    @cache
    def excess(angle: float) -> float:
        b = np.array([centre + unit * tan(angle)])
        return _excess(stages.anderson_rubin_test(b), alpha)

    grid = {*np.linspace(-pi / 2, pi / 2, _ANGLES + 1).tolist(), atan((estimate - centre) / unit)}
    angles = sorted(grid | _hidden_turns(excess, sorted(grid)))
    ends = [-inf] * (excess(angles[0]) <= 0)
    for low, high in pairwise(angles):
        if (excess(low) <= 0) != (excess(high) <= 0):
            ends.append(centre + unit * tan(optimize.brentq(excess, low, high, xtol=_END_ERROR)))
    ends += [inf] * (len(ends) % 2)
    return list(zip(ends[::2], ends[1::2], strict=True))


def _excess(test: HypothesisTest, alpha: float) -> float:
    """How far the statistic's root is above its critical value, which is near linear in b."""
    if test.df_denom == inf:
        statistic, critical = test.statistic, special.chdtri(test.df, alpha)
    else:
        statistic = test.statistic if test.as_f is None else test.as_f
        critical = special.fdtri(test.df, test.df_denom, 1 - alpha)
    if np.isnan(statistic):
        raise NoEstimateError(
            "There is no interval: the rows or clusters that some instrument rests on are fitted "
            "exactly, and say nothing of its variance."
        )
    return sqrt(statistic / critical) - 1


def _hidden_turns(excess: Callable[[float], float], grid: list[float]) -> set[float]:
    """The lowest point of each rejected trough, and the highest of each peak that is not."""
    turns, circle = set(), [grid[-2] - pi, *grid]
    for before, angle, after in zip(circle, circle[1:], circle[2:], strict=False):
        sign = 1 if excess(angle) > 0 else -1
        if sign * excess(angle) <= min(sign * excess(before), sign * excess(after)):
            found = optimize.minimize_scalar(
                lambda t, sign=sign: sign * (1 + excess(t)) ** 2,
                bounds=(before, after),
                method="bounded",
                options={"xatol": _TURN_ERROR},
            )
            turns.add(atan(tan(found.x)))
    return turns
