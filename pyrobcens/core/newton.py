"""Safeguarded Newton's method, and the one rule by which every iteration stops.

Far from a solution Newton's step may fail, so it is damped, in the manner of Levenberg and
Marquardt, towards a step that is slow but safe. For estimating equations that is reweighting: with
derivative H and working matrix ``W = X' diag(w) X``, a step solves ``(H + damping (W - H)) step =
score``, and goes about as far as ``1 / damping`` reweighting steps would.

A family supplies a `Point`, which proposes steps and says whether they are acceptable.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Generic, Protocol, Self, TypeVar

from pyrobcens.core.arrays import Floats

#: The error that may be left in the fitted values, in scales.
TOLERANCE = 1e-11
#: From Newton's step (0) to the safe one (1).
DAMPINGS = (0.0, 0.01, 0.1, 0.4, 1.0)
#: A shorter step changes an objective by too little for its rounding error to judge the step.
SHORT_STEP = 1e-5
# A damped step can be as little as this share of the way that is left.
_DAMPED_SHARE = 0.01
# Steps this short that fail to shrink are rounding error.
_STALLED = 1e-7
# A derivative is kept after a step below this size, that is also below this share of the last.
_STEADY = 0.02

P = TypeVar("P", bound="Point")


class Point(Protocol):
    """The equations, linearised at some parameters."""

    def step(self, damping: float, /) -> Step[Self] | None:
        """The step with this damping, or None if there is none or it is plainly too long."""


@dataclass(frozen=True)
class Step(Generic[P]):
    """A proposed step.

    Attributes
    ----------
    end : array
        The parameters at which it ends.
    size : float
        How far it moves the average row, in scales. Infinity forbids stopping here.
    take : callable
        Passes over the rows, and returns the next point, or None to refuse the step. It may
        shorten the step, as a line search does.
    noise : float
        The size that rounding error alone can give a step.
    """

    end: Floats
    size: float
    take: Callable[[], P | None]
    noise: float = 0.0


@dataclass(frozen=True)
class Solution(Generic[P]):
    """The last point evaluated and, if the iteration converged, the `step` from it to the root."""

    point: P
    step: Step[P] | None = None


def solve(
    point: P,
    *,
    max_steps: int,
    tolerance: float = TOLERANCE,
    dampings: Sequence[float] = DAMPINGS,
    stop: Callable[[P], bool] = lambda _: False,
) -> Solution[P]:
    """Take the least damped acceptable step from each point, until the steps have converged.

    It gives up after `max_steps`, when no step is acceptable, or at a point that meets `stop`.
    """
    first, last_level, last_size = 0, 0, inf
    for _ in range(max_steps):
        if stop(point):
            break
        # A refusal costs a pass over the rows, so the damping that it forced is eased gradually.
        start, first = first, max(first - 1, 0)
        for level in range(start, len(dampings)):
            step = point.step(dampings[level])
            if step is None:
                continue
            previous = last_size if level == last_level else inf
            if has_converged(step.size, previous, tolerance, step.noise, damped=level > 0):
                return Solution(point, step)
            if (moved := step.take()) is not None:
                point, last_level, last_size = moved, level, step.size
                break
            first = level
        else:
            break
    return Solution(point)


def has_converged(
    size: float, previous: float, tolerance: float, noise: float = 0.0, *, damped: bool = False
) -> bool:
    """Whether the error left after a step of this `size` is below `tolerance`, or is rounding.

    `previous` is the size of the step before, or infinity if that was of another kind.
    """
    share = _DAMPED_SHARE if damped else 1.0
    # 1. The step is itself negligible.
    if size <= noise + share * tolerance:
        return True
    # 2. So are all later steps together, if they go on shrinking by size / previous. A step longer
    #    than a scale says nothing of that rate.
    if previous < 1 and size * size < tolerance * (previous - size):
        return True
    # 3. The steps are tiny, and have stopped shrinking.
    return previous <= size < share * _STALLED


def keeps_derivative(size: float, previous: float) -> bool:
    """Whether a Newton step was so short that the next may reuse its derivative (the chord method).

    On many rows the derivative is most of a step's cost.
    """
    return size < _STEADY * min(previous, 1.0)


def damped(derivative: Floats, working: Callable[[], Floats], damping: float) -> Floats:
    """``H + damping (W - H)``. Newton's own step has no need to compute W."""
    return (1 - damping) * derivative + damping * working() if damping else derivative
