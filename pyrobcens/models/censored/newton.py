"""Newton's steps for a censored likelihood.

With one free scale, steps are taken in Olsen's (1978) parameters ``(b / sigma, 1 / sigma)``, in
which the log-likelihood of any log-concave distribution is concave. For a truncated Gaussian the
concave parameters are the natural ones, ``(b / sigma^2, 1 / sigma^2)``.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pyrobcens.core.arrays import EPS, Floats
from pyrobcens.core.newton import SHORT_STEP, TOLERANCE, Step, solve
from pyrobcens.core.symmetric import Symmetric, add_to_last, is_finite, scaled, solve_positive
from pyrobcens.models.censored.likelihood import Evaluation, Likelihood

# A scale that is wrong by the whole range of floating point is put right in fewer steps.
_MAX_STEPS = 200
# A step that moves the average row by fewer scales leaves the Hessian as it was.
_NEGLIGIBLE = 1e-10
# One step may shrink the precision parameter by at most this share of itself.
_MOST_SHRINKAGE = 0.9
# Armijo's rule: a step must gain this share of what its slope promises.
_SUFFICIENT_GAIN = 1e-4
# A step is halved down to the first length. Below it the step was wild, and is cut faster.
_WILD_LENGTH, _WILD_CUT, _LEAST_LENGTH = 1e-2, 16, 1e-200
# A shortened step that keeps this share of its slope is too short, and is bisected up to so often.
_KEPT_SLOPE, _MOST_BISECTIONS = 0.9, 30
# A quadratic gains half the decrement, and an exponential tail 1 - 1/e of it, with far to go.
_TAIL_GAIN = 0.62
# A far row on its way into a tail makes steps short, and loses curvature by a factor e with each.
_KEPT_CURVATURE = 0.6
# The relative rounding error of a sum of log-likelihoods, and of one product.
_SUM_ROUNDING, _ROUNDING = 1e-14, 4 * EPS
# Far in a tail, a truncated row's term is a difference of squared residuals, whose rounding grows
# with their size in scales. The size of the fitted values stands for that, up to this bound.
_DEEPEST = 1e3
# Eigenvalues, and roots of diagonal entries, that are relatively smaller are raised to these,
# and a root of zero to the last.
_LEAST_EIGENVALUE, _LEAST_ROOT, _TINY = 1e-10, 1e-12, 1e-100
# A score for the log scale above this, for the average row, marks a scale far too small. It is
# then raised in steps of so much, which span the range of floating point.
_SCALE_TOO_SMALL, _WIDENING, _MAX_WIDENINGS = 100, 2, 300


class Maximum(NamedTuple):
    """Where an iteration ended."""

    params: Floats
    at: Evaluation
    converged: bool


def maximise_function(
    likelihood: Callable[[Floats], Evaluation],
    params: Floats,
    count: float,
    *,
    tolerance: float = TOLERANCE,
    max_steps: int = _MAX_STEPS,
    stop: Callable[[Floats], bool] = lambda _: False,
) -> Maximum:
    """Maximise any log-likelihood of `count` observations, which need not be concave.

    A unit change of a parameter should move a row by about one scale. The iteration is abandoned
    at parameters that meet `stop`.
    """

    def rounding(params: Floats, at: Evaluation) -> tuple[float, float]:
        size, root_information = abs(params), abs(at.hessian.diagonal()) ** 0.5
        return _ROUNDING * (1 + size.sum()), _ROUNDING * float(size @ root_information)

    start = _Point(likelihood, count, 0, rounding, False, params, likelihood(params))
    return _iterate(start, tolerance, max_steps, stop)


def maximise(
    likelihood: Likelihood,
    params: Floats,
    *,
    tolerance: float = TOLERANCE,
    max_steps: int = _MAX_STEPS,
    widest: float = np.inf,
) -> Maximum:
    """Iterate until less than `tolerance` scales are left, or log sigma exceeds `widest`."""
    model, count = likelihood.model, likelihood.count
    power = 0 if model.scale_formula or model.fixed_scale is not None else 1 + model.truncated
    at = likelihood(params)
    # A start can be far too narrow, as when a sample missed a wild row.
    for _ in range(_MAX_WIDENINGS if power else 0):
        if at.gradient[-1] < _SCALE_TOO_SMALL * count:
            break
        at = likelihood(params := np.append(params[:-1], params[-1] + _WIDENING))
    rounding = partial(_rounding, likelihood)
    start = _Point(likelihood, count, power, rounding, model.is_conditional, params, at)
    return _iterate(start, tolerance, max_steps, lambda params: params[-1] > widest)


def _iterate(
    start: _Point, tolerance: float, max_steps: int, stop: Callable[[Floats], bool]
) -> Maximum:
    solution = solve(
        start,
        max_steps=max_steps,
        tolerance=tolerance,
        dampings=(0, 1),
        stop=lambda point: stop(point.params) or not is_finite(point.at.hessian),
    )
    point, step = solution.point, solution.step
    if step is None:
        return Maximum(point.params, point.at, False)
    # A last step that is not negligible changes the Hessian. A truncated likelihood can be so flat
    # that any does, and a pilot's is not needed.
    is_stale = tolerance <= TOLERANCE and (step.size > _NEGLIGIBLE or point.truncated)
    return Maximum(step.end, point.likelihood(step.end) if is_stale else point.at, True)


def _rounding(likelihood: Likelihood, params: Floats, at: Evaluation) -> tuple[float, float]:
    """The rounding error of a residual in scales, and of the coefficients in standard errors.

    The second matters when the fit passes through a far row, which feels their last digit.
    """
    model = likelihood.model
    coef, scale_coef = model.split(params, likelihood.shape[1])
    size, root_information = abs(coef), abs(at.hessian.diagonal()[: len(coef)]) ** 0.5
    precision = (
        root_information[0] / likelihood.count**0.5
        if model.scale_formula
        else np.exp(-scale_coef[0])
    )
    in_residuals = float((1 + size.sum()) * precision)
    return _ROUNDING * in_residuals, _ROUNDING * float(size @ root_information)


class _Point(NamedTuple):
    """The likelihood at `params`.

    Steps are in (g, u), where ``(sigma_0 / sigma)^power = 1 + u`` and ``b = b_0 + sigma_0 g /
    (1 + u)``: Olsen's parameters, centred here. If `power` is 0 they are in `params` themselves.
    """

    likelihood: Callable[[Floats], Evaluation]
    weight: float  # of all the rows
    power: int
    rounding: Callable[[Floats, Evaluation], tuple[float, float]]
    truncated: bool
    params: Floats
    at: Evaluation
    last_curvature: Floats | float = 0.0

    def step(self, damping: float, /) -> Step[_Point] | None:
        """Newton's step or, with damping, a substitute for where it fails or is too long."""
        gradient, information = self._derivatives()
        if damping:
            step = _safe_step(gradient, np.asarray(information), bounded=bool(self.power))
        elif (newton := solve_positive(information, gradient)) is not None:
            step = newton
            if self.power and step[-1] < -_MOST_SHRINKAGE:
                return None
        else:
            return None
        decrement = float(gradient @ step)
        is_steady = (self.at.hessian.diagonal() <= _KEPT_CURVATURE * self.last_curvature).all()
        size = np.sqrt(abs(decrement) / self.weight) if is_steady and not damping else np.inf
        in_residuals, in_coef = self.rounding(self.params, self.at)
        depth = min(in_residuals / _ROUNDING, _DEEPEST) if self.truncated else 0
        in_terms = in_residuals * (1 + depth)
        slack = (self.weight + abs(self.at.value)) * (_SUM_ROUNDING + in_terms) + in_coef
        slack += self.weight * SHORT_STEP**2 * (size < SHORT_STEP)
        search = partial(self._line_search, step, decrement, slack)
        return Step(self._moved(step), size, search, in_residuals + in_coef / self.weight**0.5)

    def _derivatives(self) -> tuple[Floats, Symmetric]:
        """The gradient, and minus the Hessian, in the parameters of a step."""
        if not self.power:
            return self.at.gradient, -self.at.hessian
        slope = np.empty(len(self.params))
        slope[:-1], slope[-1] = np.exp(self.params[-1]), -1 / self.power
        gradient, information = self.at.gradient * slope, -scaled(self.at.hessian, slope)
        add_to_last(information, gradient)
        return gradient, information

    def _moved(self, step: Floats) -> Floats:
        if not self.power:
            return self.params + step
        moved = self.params + step * (np.exp(self.params[-1]) / (1 + step[-1]))
        moved[-1] = self.params[-1] - np.log1p(step[-1]) / self.power
        return moved

    def _line_search(self, step: Floats, decrement: float, slack: float) -> _Point | None:
        """Shorten a step until it gains, or lengthen one that gains unusually much."""
        length, refused, value = 1.0, None, self.at.value
        while not (at := self.likelihood(params := self._moved(length * step))).value >= (
            value + _SUFFICIENT_GAIN * length * decrement - slack
        ):
            refused, length = length, length / (2 if length > _WILD_LENGTH else _WILD_CUT)
            if length < _LEAST_LENGTH:
                return None
        if refused is not None:
            params, at = self._bisected(step, length, refused, at)
        elif at.value - value > _TAIL_GAIN * decrement + slack:
            while (
                further := self.likelihood(end := self._moved(2 * length * step))
            ).value > at.value + slack:
                at, params, length = further, end, 2 * length
        return self._replace(params=params, at=at, last_curvature=self.at.hessian.diagonal())

    def _bisected(
        self, step: Floats, length: float, refused: float, at: Evaluation
    ) -> tuple[Floats, Evaluation]:
        """Go on towards a refused length until the slope has fallen: Wolfe's second condition.

        A far row can bar the way like a wall, which the Hessian sees only from close by.
        """
        params = self._moved(length * step)
        for _ in range(_MOST_BISECTIONS):
            chord = params - self.params
            if not at.gradient @ chord > _KEPT_SLOPE * (self.at.gradient @ chord):
                break
            middle = (length + refused) / 2
            if (further := self.likelihood(end := self._moved(middle * step))).value > at.value:
                length, params, at = middle, end, further
            else:
                refused = middle
        return params, at


def _safe_step(gradient: Floats, information: Floats, *, bounded: bool) -> Floats:
    """A step uphill: negative curvature is reflected, and the precision is kept positive."""
    step = solve_positive(information, gradient)
    if step is not None and bounded and step[-1] < -_MOST_SHRINKAGE:
        # The best step with the precision at its bound. A shortened one would leave the
        # coefficients behind, and the scale could run off although its optimum is finite.
        rest = gradient[:-1] + _MOST_SHRINKAGE * information[:-1, -1]
        return np.append(np.linalg.solve(information[:-1, :-1], rest), -_MOST_SHRINKAGE)
    if step is None:
        size = np.sqrt(np.abs(information.diagonal()))
        size = np.maximum(size, _LEAST_ROOT * size.max() + _TINY)
        values, vectors = np.linalg.eigh(information / size / size[:, None])
        values = np.maximum(np.abs(values), _LEAST_EIGENVALUE)
        step = vectors @ (gradient / size @ vectors / values) / size
    is_too_long = bounded and step[-1] < -_MOST_SHRINKAGE
    return step * (-_MOST_SHRINKAGE / step[-1]) if is_too_long else step
