"""Newton's method for the coefficients of a generalised linear model, and for its dispersion.

The equations are the gradient of a likelihood or quasi-likelihood. The second has no closed form,
so a step is judged by the slope along it: it is cut back while that has turned steeply downhill.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyrobcens.core import newton
from pyrobcens.core.arrays import Floats
from pyrobcens.core.basis import ROUNDING
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.symmetric import solve_positive
from pyrobcens.models.glm.equations import OFFSET, TRIALS, GLMEquations, arguments
from pyrobcens.models.glm.families import Count

# A row with a code such as 1e37 for x takes two steps for each factor of e to become certain.
_MOST_STEPS, _MOST_CUTS = 400, 30
# The first step may move a typical row's eta so far. The limit doubles each time that it binds.
_FIRST_REACH = 2.0
# A step may pass the peak until the slope along it is this share of the first, downhill.
_OVERSHOOT = 0.25
# A cut keeps between these shares of a step, and a step shorter than the last is not judged.
_LEAST_SHARE, _MOST_SHARE, _UNJUDGED = 0.1, 0.9, 1e-9
# A robust start clips residuals of eta at the first, until a refit moves less than the second.
_START_CLIP, _START_TOLERANCE, _START_STEPS = 2.0, 0.2, 50
# Between changes of the dispersion, the coefficients need only be where Newton's steps are good.
_ROUGH = 0.05
# A step changes the dispersion by at most this factor.
_MOST_FACTOR = 10.0
# A bracket of the log dispersion rests on rough coefficients, so one this narrow is forgotten.
_NARROW, _ANYWHERE = 1e-3, (-np.inf, np.inf)
# A dispersion is zero once it adds less than this share to the variance of a mean count, or once
# a Gamma's coefficient of variation is the root of the second.
_POISSON_EXCESS, _LEAST_PHI = 1e-6, 1e-20


@dataclass(frozen=True)
class Root:
    """Where the iteration ended. The `derivative` is minus that of the summed scores."""

    equations: GLMEquations
    coef: Floats
    derivative: Floats
    converged: bool


@dataclass(frozen=True)
class _Problem:
    rows: ArrayRows
    equations: GLMEquations
    resolution: Floats  # the change in each coefficient that moves the furthest row by one
    max_steps: int
    noise: float = 0.0  # the size that rounding gives a step in the dispersion

    def at(self, coef: Floats, reach: float = _FIRST_REACH) -> _Point:
        def sums(block: ArrayRows) -> tuple[Floats, Floats]:
            value, weight = self.equations.score(*arguments(block, coef))
            return block.cross(value), block.gram(weight)

        return _Point(self, coef, *self.rows.sum(sums), reach)

    def with_dispersion(self, dispersion: float) -> _Problem:
        return replace(self, equations=self.equations.with_dispersion(dispersion))

    def size(self, change: Floats, coef: Floats) -> float:
        """The largest relative change, so that a far row's steps do not pass for negligible."""
        return float((np.abs(change) / (self.resolution + np.abs(coef))).max())


@dataclass
class _Point:
    """The equations for the coefficients, linearised at a fixed dispersion."""

    problem: _Problem
    coef: Floats
    score: Floats
    derivative: Floats
    reach: float

    @cached_property
    def safe(self) -> Floats:
        weight = self.problem.equations.safe_weight
        return self.problem.rows.sum(lambda b: b.gram(weight(*arguments(b, self.coef))))

    def step(self, damping: float) -> newton.Step[_Point] | None:
        matrix = newton.damped(self.derivative, lambda: self.safe, damping)
        change = solve_positive(matrix, self.score)
        if change is None or not np.isfinite(size := self.problem.size(change, self.coef)):
            return None
        return newton.Step(self.coef + change, size, lambda: self._line_search(change, size))

    def _line_search(self, change: Floats, size: float) -> _Point | None:
        first = self.score @ change
        share = min(1.0, self.reach / float(np.sqrt(change @ change)))
        reach = self.reach * (2 if share < 1 else 1)
        for _ in range(_MOST_CUTS):
            point = self.problem.at(self.coef + share * change, reach)
            slope = point.score @ change
            if slope >= -_OVERSHOOT * first or share * size < _UNJUDGED:
                return point
            share *= min(float(np.fmax(first / (first - slope), _LEAST_SHARE)), _MOST_SHARE)
            reach = self.reach
        return None


@dataclass
class _JointPoint:
    """The equations for the coefficients and the log dispersion, near a root of the first."""

    problem: _Problem
    coef: Floats
    score: Floats
    derivative: Floats
    bracket: tuple[float, float]  # log dispersions that were found too small and too large

    @property
    def dispersion(self) -> float:
        return self.problem.equations.family.dispersion

    def step(self, damping: float) -> newton.Step[_JointPoint] | None:
        """Newton's step with the coefficients eliminated or, if that is too long, bisection."""
        D, score = self.derivative, self.score
        solved = solve_positive(D[:-1, :-1], np.column_stack([score[:-1], D[:-1, -1]]))
        if solved is None:
            return None
        own, following = solved.T
        excess, slope = score[-1] - D[-1, :-1] @ own, D[-1, -1] - D[-1, :-1] @ following
        # The equation is nearer linear in a small alpha, and in 1 / phi, than in their logarithms.
        power = 1 if isinstance(self.problem.equations.family, Count) and excess < 0 else -1
        factor = 1 + power * (excess / slope if slope > 0 else np.copysign(np.inf, excess))
        shift = power * np.log(min(max(factor, 1 / _MOST_FACTOR), _MOST_FACTOR))
        size = max(self.problem.size(own - following * shift, self.coef), abs(shift))
        here = np.log(self.dispersion)
        low, high = (here, self.bracket[1]) if excess > 0 else (self.bracket[0], here)
        if high - low < _NARROW:
            low, high = _ANYWHERE
        elif abs(shift) > _MOST_SHARE * (high - low):
            shift = (low + high) / 2 - here
        end = np.append(self.coef + own - following * shift, self.dispersion * np.exp(shift))
        return newton.Step(end, size, lambda: self._move(end, (low, high)), self.problem.noise)

    def _move(self, end: Floats, bracket: tuple[float, float]) -> _JointPoint:
        problem, coef = self.problem.with_dispersion(float(end[-1])), end[:-1]
        if np.abs(coef - self.coef).max() > _ROUGH:
            coef = _solve_coefficients(problem, self.coef, _ROUGH).coef
        return _joint_point(problem, coef, bracket)


def solve_glm(
    rows: ArrayRows, equations: GLMEquations, *, free_dispersion: bool, max_steps: int = _MOST_STEPS
) -> Root:
    """Solve the equations. The caller says why, if there is no root."""
    furthest = np.maximum(rows.X.max(axis=0), -rows.X.min(axis=0))
    # Trial steps may overflow. They are cut back, and the result is checked.
    with np.errstate(all="ignore"):
        problem, coef = _Problem(rows, equations, 1 / furthest, max_steps), _start(rows, equations)
        if free_dispersion:
            return _solve_jointly(problem.with_dispersion(_first_dispersion(rows, coef)), coef)
        return _solve_coefficients(problem, coef)


def stacked(rows: ArrayRows, equations: GLMEquations, coef: Floats) -> tuple[Floats, Floats]:
    """The summed scores for the coefficients and the log dispersion, and minus their derivative."""

    def sums(block: ArrayRows) -> tuple[Floats, Floats]:
        score, own = equations.with_dispersion_score(*arguments(block, coef))
        derivative = np.empty((len(coef) + 1,) * 2)
        derivative[:-1, :-1] = block.gram(score.weight)
        derivative[:-1, -1] = block.cross(own.of_score)
        derivative[-1, :-1] = block.cross(own.in_eta)
        derivative[-1, -1] = block.total(own.weight)
        return np.append(block.cross(score.value), block.total(own.value)), derivative

    return rows.sum(sums)


def _start(rows: ArrayRows, equations: GLMEquations) -> Floats:
    """Least squares of the linked response. Without weights, its residuals are then clipped."""
    z, information = equations.family.linked(rows.y, rows.columns.get(TRIALS, 1.0))
    z, weights = z - rows.columns.get(OFFSET, 0.0), equations.start_weights(information)
    inverse = solve_positive(rows.gram(weights), np.eye(rows.shape[1]))
    if inverse is None:
        return np.zeros(rows.shape[1])
    if weights is not None:
        return inverse @ rows.cross(weights * z)
    coef = inverse @ rows.cross(z)
    for _ in range(_START_STEPS):
        change = inverse @ rows.cross((z - rows.X @ coef).clip(-_START_CLIP, _START_CLIP))
        coef = coef + change
        if change @ change < _START_TOLERANCE**2:
            break
    return coef


def _first_dispersion(rows: ArrayRows, coef: Floats) -> float:
    """The mean square of the relative errors, each taken as at most one."""
    y, eta, _ = arguments(rows, coef)
    squares = np.minimum(np.square(y * np.exp(-eta) - 1), 1.0)
    return float(np.fmax(rows.total(squares) / rows.count, _LEAST_PHI))


def _solve_coefficients(
    problem: _Problem, coef: Floats, tolerance: float = newton.TOLERANCE
) -> Root:
    found = newton.solve(problem.at(coef), max_steps=problem.max_steps, tolerance=tolerance)
    point, step = found.point, found.step
    return Root(problem.equations, step.end if step else point.coef, point.derivative, bool(step))


def _joint_point(
    problem: _Problem, coef: Floats, bracket: tuple[float, float] = _ANYWHERE
) -> _JointPoint:
    return _JointPoint(problem, coef, *stacked(problem.rows, problem.equations, coef), bracket)


def _solve_jointly(problem: _Problem, coef: Floats) -> Root:
    """At a dispersion of zero a count is Poisson, and a Gamma has no root."""
    rough, rows = _solve_coefficients(problem, coef, _ROUGH), problem.rows
    if not rough.converged:
        return rough
    is_count = isinstance(problem.equations.family, Count)
    least = _LEAST_PHI
    if is_count:  # the logarithm of a count's probability is a difference of terms of its size
        typical = rows.median(lambda b: b.y + 1)
        least, problem = _POISSON_EXCESS / typical, replace(problem, noise=ROUNDING * typical)
    found = newton.solve(
        _joint_point(problem, rough.coef),
        max_steps=problem.max_steps,
        dampings=(0.0,),
        stop=lambda point: point.dispersion <= least,
    )
    point, step = found.point, found.step
    derivative = point.derivative[:-1, :-1]
    if step:
        equations = problem.equations.with_dispersion(float(step.end[-1]))
        return Root(equations, step.end[:-1], derivative, True)
    last = Root(point.problem.equations, point.coef, derivative, False)
    if point.dispersion > least:
        return last
    if is_count:
        return _solve_coefficients(problem.with_dispersion(0.0), point.coef)
    return replace(last, equations=problem.equations.with_dispersion(0.0))
