"""Newton's method for a censored likelihood.

With one free scale, steps are taken in Olsen's (1978) parameters ``(b / sigma, 1 / sigma)``, in
which the log-likelihood of any log-concave distribution is concave. For a truncated Gaussian the
concave parameters are the natural ones, ``(b / sigma^2, 1 / sigma^2)``.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pyrobcens.core.arrays import EPS, Floats
from pyrobcens.core.linalg import solve_positive
from pyrobcens.models.censored.likelihood import Evaluation, Likelihood

# One step may shrink the precision parameter by at most this share of itself.
_MOST_SHRINKAGE = 0.9


@dataclass(frozen=True)
class Ascent:
    """Where the climb ended."""

    params: Floats
    at: Evaluation
    converged: bool


def maximise(
    likelihood: Likelihood,
    params: Floats,
    *,
    count: float,
    power: int = 0,
    tolerance: float = 1e-10,
    steps: int = 200,
    widest: float = np.inf,
) -> Ascent:
    """Climb until a step would move the average row by less than `tolerance` scales.

    `count` is the total weight of the rows. `power` is that of 1 / sigma in the parameters in which
    to step, or 0 to step in (b, log sigma). The climb gives up once log sigma exceeds `widest`.
    """
    params, at = _widen(likelihood, params, count) if power else (params, likelihood(params))
    previous, curvature = np.inf, at.hessian.diagonal()
    for _ in range(steps):
        if not np.isfinite(at.hessian).all() or (power and params[-1] > widest):
            break
        gradient, hessian = _natural(at, params, power) if power else (at.gradient, at.hessian)
        step, concave = _direction(gradient, hessian, bounded=bool(power))
        decrement = float(gradient @ step)
        rounding, grain = _noise(likelihood, params, at, count)
        move = partial(_move, params, step, power)
        stalled = 0.9 * previous <= decrement <= 1e-13 * count  # on rounding error alone
        small = decrement <= count * max(tolerance, rounding) ** 2 + grain**2 or stalled
        # A far row on its way into a tail makes steps short, and shows in a falling curvature.
        if concave and small and (at.hessian.diagonal() <= 0.6 * curvature).all():
            # A truncated likelihood can be so flat that even this last step changes its Hessian.
            return Ascent(move(1), likelihood(move(1)) if power == 2 else at, True)
        slack = (count + abs(at.value)) * (1e-14 + rounding) + grain
        if concave and decrement < 1e-7 * min(count, 100):  # the gradient keeps more digits
            slack += 1e-8 * min(count, 100)
        found = _line_search(likelihood, move, at.value, decrement, slack)
        if found is None:
            break
        curvature, (params, at), previous = at.hessian.diagonal(), found, decrement
    return Ascent(params, at, False)


def _noise(
    likelihood: Likelihood, params: Floats, at: Evaluation, count: float
) -> tuple[float, float]:
    """The rounding error of a residual in scales, and of the coefficients in standard errors.

    The second matters when the plane passes through a far row, which feels their last digit.
    """
    coef, scale_coef = likelihood.split(params)
    size, root_information = abs(coef), abs(at.hessian.diagonal()[: len(coef)]) ** 0.5
    several = len(scale_coef) > 1
    precision = root_information[0] / count**0.5 if several else np.exp(-scale_coef[0])
    return 4 * EPS * float((1 + size.sum()) * precision), 4 * EPS * float(size @ root_information)


def _widen(likelihood: Likelihood, params: Floats, count: float) -> tuple[Floats, Evaluation]:
    """Raise a starting scale that is far too small, as when a sample missed a wild row."""
    at = likelihood(params)
    for _ in range(300):
        if at.gradient[-1] < 100 * count:
            break
        params = np.append(params[:-1], params[-1] + 2)
        at = likelihood(params)
    return params, at


def _natural(at: Evaluation, params: Floats, power: int) -> tuple[Floats, Floats]:
    """Derivatives in (g, u), where ``(s0 / s)^power = 1 + u`` and ``b = b0 + s0 g / (1 + u)``."""
    slope = np.empty(len(params))
    slope[:-1], slope[-1] = np.exp(params[-1]), -1 / power
    gradient, hessian = at.gradient * slope, at.hessian * slope * slope[:, None]
    hessian[-1] -= gradient
    hessian[:-1, -1] = hessian[-1, :-1]
    return gradient, hessian


def _move(params: Floats, direction: Floats, power: int, length: float) -> Floats:
    step = length * direction
    if not power:
        return params + step
    moved = params + step * (np.exp(params[-1]) / (1 + step[-1]))
    moved[-1] = params[-1] - np.log1p(step[-1]) / power
    return moved


def _direction(gradient: Floats, hessian: Floats, *, bounded: bool) -> tuple[Floats, bool]:
    """The Newton step, and whether it is the true one rather than a safe substitute."""
    information = -hessian
    step = solve_positive(information, gradient)
    concave = step is not None
    if step is None:  # reflect the directions of negative curvature
        size = np.sqrt(np.abs(information.diagonal()))
        size = np.maximum(size, 1e-12 * size.max() + 1e-100)
        values, vectors = np.linalg.eigh(information / size / size[:, None])
        values = np.maximum(np.abs(values), 1e-10)
        step = vectors @ (gradient / size @ vectors / values) / size
        information = (vectors * values) @ vectors.T * size * size[:, None]
    if bounded and step[-1] < -_MOST_SHRINKAGE:
        # The best step with the precision held at its bound. Merely shortening it could jam there.
        pull = gradient[:-1] + _MOST_SHRINKAGE * information[:-1, -1]
        rest = solve_positive(information[:-1, :-1], pull)
        if rest is None:
            return step * (-_MOST_SHRINKAGE / step[-1]), False
        return np.append(rest, -_MOST_SHRINKAGE), False
    return step, concave


def _line_search(
    likelihood: Likelihood,
    move: Callable[[float], Floats],
    value: float,
    decrement: float,
    slack: float,
) -> tuple[Floats, Evaluation] | None:
    """Shorten a step until it gains (Armijo's rule), or lengthen one that gains unusually much."""
    length = 1.0
    while not (at := likelihood(params := move(length))).value >= (
        value + 1e-4 * length * decrement - slack
    ):
        length /= 2 if length > 1e-2 else 16
        if length < 1e-200:
            return None
    # A quadratic gains half the decrement. An exponential tail gains more, and is far from done.
    if length == 1 and at.value - value > 0.62 * decrement + slack:
        while (further := likelihood(move(2 * length))).value > at.value + slack:
            at, params, length = further, move(2 * length), 2 * length
    return params, at
