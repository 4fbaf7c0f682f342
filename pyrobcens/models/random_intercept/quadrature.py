"""Nodes for the integrals of ``exp h(v) = phi(v) G(v)``, one for each unit, with G log-concave.

The trapezoid rule integrates a Gaussian of curvature c, at spacing d, with the relative error
``exp(-2 pi^2 / (c d^2))``. So for an error of about ``exp(-depth)``, the nodes span the range in
which h is within `depth` of its peak, at the spacing that the greatest curvature there needs.

Gauss-Hermite nodes would suit only the curvature at the peak. For a wholly censored unit, G is a
step, and their number would grow as the square of its steepness. Here it grows as the logarithm.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Derivatives

#: It gives h, h' and h'' at an array of v that has a row for each unit.
LogIntegrand = Callable[[Floats], Derivatives]

# Either search halves its error at worst, so these steps span the digits of floating point.
_MAX_STEPS = 60
# The peak is near enough once Newton's step promises less than half of this.
_NEAR_PEAK = 0.5
# An end is aimed at the first multiple of the depth, and accepted from one to the second.
_AIM, _DEEPEST = 1.1, 1.4
# A curvature below this is mostly phi's own, which is 1, so that G has levelled off.
_LEVEL = 2.0
# Where it has, each gap exceeds the last by this share, over the depth. Up to pi, the gaps stay
# narrow enough for phi throughout the range. They begin to widen so many e-folds past the step.
_GROWTH, _DELAY = 2.0, 3.0
# More nodes than this mean that G is a box with sheer sides, as it is when sigma vanishes.
_MOST_NODES = 3000


class TooSteepError(ArithmeticError):
    """Some unit's integrand has detail too fine for any reasonable number of nodes."""


class Nodes(NamedTuple):
    """The nodes and their weights, with a row for each unit."""

    v: Floats
    weights: Floats


def nodes_for(h: LogIntegrand, step_width: Floats, depth: float) -> Nodes:
    """As many nodes for each unit as the hardest needs.

    G is a product of Gaussian probabilities, whose standard deviation in v is `step_width`.
    """
    centre, peak = _near_peak(h, len(step_width))
    ends, curvatures = _ends(h, centre, peak, depth)
    greatest = np.maximum(curvatures.max(axis=1, keepdims=True), -peak.curvature)
    spacing = np.pi * np.sqrt(2 / (depth * greatest))
    flip = curvatures[:, 1:] > curvatures[:, :1]
    steeper, other = np.hsplit(np.where(flip, ends[:, ::-1], ends), 2)
    count = np.abs(other - steeper) / spacing

    # From the steeper end, node t lies t + exp(rate (t - onset)) / rate spacings away.
    rate, levels_off = _GROWTH / depth, curvatures.min(axis=1, keepdims=True) < _LEVEL
    step = 2 * np.sqrt(2 * depth) * step_width[:, None] / spacing
    onset = np.where(levels_off & (count > step + _DELAY / rate), step + _DELAY / rate, np.inf)
    count = np.minimum(count, onset + np.log(np.maximum(rate * count, 1)) / rate)
    if not count.max() < _MOST_NODES:
        raise TooSteepError
    gaps = int(np.ceil(count.max()))
    t, weights = count * np.linspace(0, 1, gaps + 1), spacing * count / gaps
    if np.isfinite(onset).any():
        growth = np.exp(rate * (t - onset))
        t, weights = t + (growth - growth[:, :1]) / rate, weights * (1 + growth)
    return Nodes(steeper + np.copysign(spacing, other - steeper) * t, weights)


def _near_peak(h: LogIntegrand, units: int) -> tuple[Floats, Derivatives]:
    """Newton's method, with bisection where it would leave what is known to hold the peak."""
    v = np.zeros((units, 1))
    low, high = v - np.inf, v + np.inf
    for _ in range(_MAX_STEPS):
        at = h(v)
        far = at.slope**2 > -_NEAR_PEAK * at.curvature
        if not far.any():
            return v, at
        low, high = np.where(at.slope > 0, v, low), np.where(at.slope > 0, high, v)
        newton = v - at.slope / at.curvature
        v = np.where(far, np.where((low < newton) & (newton < high), newton, (low + high) / 2), v)
    raise TooSteepError


def _ends(
    h: LogIntegrand, centre: Floats, peak: Derivatives, depth: float
) -> tuple[Floats, Floats]:
    """On each side, where h has fallen by at least `depth`, and minus its curvature there.

    Since h is concave, Newton's method approaches from beyond.
    """
    sides, aim = np.array([-1.0, 1.0]), _AIM * depth
    rise = sides * peak.slope
    furthest = rise + np.sqrt(rise**2 + 2 * aim)  # at the least curvature that h can have
    reach = (rise + np.sqrt(rise**2 - 2 * aim * peak.curvature)) / -peak.curvature
    for _ in range(_MAX_STEPS):
        at = h(centre + sides * reach)
        fall, steepness = peak.value - at.value, -sides * at.slope
        if ((depth < fall) & (fall < _DEEPEST * depth)).all():
            return centre + sides * reach, -at.curvature
        reach = np.where(steepness > 0, reach + (aim - fall) / steepness, np.inf)
        reach = np.minimum(reach, furthest)
    raise TooSteepError
