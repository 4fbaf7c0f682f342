"""The shared Newton driver, its stopping rule, and the shared scale iteration."""

from dataclasses import dataclass
from math import atan, inf

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyrobcens.core import newton
from pyrobcens.core.scales import solve_scale


@dataclass
class Arctangent:
    """``atan(x) = 0``, from which Newton's method diverges beyond 1.39."""

    x: float

    def step(self, damping):
        slope = newton.damped(1 / (1 + self.x**2), lambda: 1.0, damping)
        end = self.x - atan(self.x) / slope
        closer = Arctangent(end) if abs(end) < abs(self.x) else None
        return newton.Step(np.array([end]), abs(end - self.x), lambda: closer)


@pytest.mark.parametrize("start", [0.0, 0.5, 3.0, -200.0])
def test_damping_rescues_a_divergent_step(start):
    assert abs(newton.solve(Arctangent(start), max_steps=50).step.end[0]) < newton.TOLERANCE


@pytest.mark.parametrize(
    "limit", [{"max_steps": 1}, {"dampings": (0.0,)}, {"stop": lambda point: abs(point.x) < 5}]
)
def test_an_unfinished_iteration_has_no_last_step(limit):
    assert newton.solve(Arctangent(20.0), **{"max_steps": 50} | limit).step is None


@pytest.mark.parametrize(
    ("size", "previous", "damped", "expected"),
    [
        (5e-12, inf, False, True),
        (5e-12, inf, True, False),
        (1e-8, 1e-4, False, True),  # quadratic convergence
        (1e-10, 1.01e-10, True, False),  # a crawl
        (1e-5, 1e3, False, False),  # a long step gives no rate
        (2e-9, 1e-9, False, True),  # rounding error
        (5e-8, 4e-8, True, False),  # reweighting need not shrink at every step
    ],
)
def test_the_stopping_rule(size, previous, damped, expected):
    assert newton.has_converged(size, previous, 1e-11, damped=damped) == expected


def test_scales_are_found_from_any_start():
    roots = np.array([1.0, 1e-200, 1e150, 0.0, np.nan])

    def equation(scales, which):
        share = roots[which] / (roots[which] + scales)
        return share - 0.5, share * (1 - share)

    assert_allclose(solve_scale(equation, np.full(5, 3.0)), roots, rtol=1e-12)
    assert solve_scale(equation, np.full(5, 3.0), floor=1e-20)[1] == 0
