"""Maximum likelihood for censored and truncated regression: check, start, climb."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Gaussian, StudentT
from pyrobcens.core.linalg import solve_positive
from pyrobcens.data.censoring.response import Status
from pyrobcens.errors import ConvergenceError, NoEstimateError
from pyrobcens.models.censored.existence import check_existence, clearly_exists
from pyrobcens.models.censored.likelihood import CensoredProblem, Likelihood, Part, Squares
from pyrobcens.models.censored.newton import Ascent, maximise

# Where the likelihood can peak at an infinite scale, one this many times the data's spread is it.
_BOUNDLESS = 1e4


@dataclass(frozen=True)
class CensoredFit:
    """The maximum, in conditioned units. `inverse_information` covers both kinds of coefficient."""

    coef: Floats
    scale_coef: Floats  # empty if the scale is fixed
    loglik: float
    inverse_information: Floats


@dataclass(eq=False)
class ScaleDrift(NoEstimateError):
    """The likelihood keeps rising as the log scale's coefficients move along `direction`."""

    direction: Floats


def fit_censored(problem: CensoredProblem) -> CensoredFit:
    """Maximise the likelihood, or raise an error that says why it has no maximum."""
    parts = problem.parts()
    # Trial steps may overflow. The line search rejects them, and the result is checked.
    with np.errstate(all="ignore"):
        one_scale = parts if problem.W is None else [replace(part, W=None) for part in parts]
        ascent = _fit_one_scale(replace(problem, W=None), one_scale)
        if problem.W is not None:
            ascent = _fit_scale_model(problem, problem.W, parts, ascent.params)
    inverse = solve_positive(-ascent.at.hessian, np.eye(len(ascent.params)))
    if not ascent.converged or inverse is None:
        raise ConvergenceError(
            "The likelihood did not converge to a maximum. Check the data for wild values, and "
            "that any fixed scale is of a plausible size."
        )
    p = problem.X.shape[1]
    return CensoredFit(ascent.params[:p], ascent.params[p:], ascent.at.value, inverse)


def _fit_one_scale(problem: CensoredProblem, parts: list[Part]) -> Ascent:
    n, p = problem.X.shape
    data = _data(parts)
    squares = _establish_existence(problem, data)
    count = sum(part.count for part in data)
    power = 0 if problem.fixed_scale is not None else 1 if problem.truncation is None else 2
    widest = _widest_scale(problem, data, power)

    def climb(parts: Sequence[Part], start: Floats, **limits: Any) -> Ascent:
        terms: Sequence[Part | Squares] = parts
        # A sample's corrections for truncation must meet that sample's own rows.
        if (
            squares
            and isinstance(problem.distribution, Gaussian)
            and not (limits and problem.truncation)
        ):
            terms = [squares, *(part for part in parts if part.status is not Status.EXACT)]
        likelihood = Likelihood(problem.distribution, terms, p, problem.fixed_scale)
        return maximise(likelihood, start, count=count, power=power, widest=widest, **limits)

    # Fits to growing samples leave about four passes to make over all the rows.
    least = 1000 + 30 * p
    pilots = [problem.parts(size) for size in (least, min(n // 10, 10**5)) if least <= size < n / 4]
    start = _least_squares_start(problem, _data(pilots[0]) if pilots else data)
    for pilot in pilots:
        rough = climb(pilot, start, tolerance=0.03, steps=12)
        start = rough.params if rough.converged else start
    ascent = climb(parts, start)
    # Heavy tails can write rows off, which gives leverage points a second peak.
    if isinstance(problem.distribution, StudentT) and _has_leverage_points(data):
        other = climb(parts, _least_squares_start(problem, list(map(_without_leverage, data))))
        ascent = max(ascent, other, key=lambda found: (found.converged, found.at.value))
    if power:
        _check_scale(problem, ascent.params, widest)
    return ascent


def _establish_existence(problem: CensoredProblem, data: Sequence[Part]) -> Squares | None:
    """Raise unless a maximum exists. Return the exact rows' squares, if those alone showed it."""
    exact = [part for part in data if part.status is Status.EXACT]
    if exact:
        squares = Squares.of(exact if isinstance(problem.distribution, Gaussian) else exact[:1])
        if clearly_exists(squares, problem.basis):
            return squares
    if not _intervals_suffice(problem, data):
        check_existence(data, problem.basis, free_scale=problem.fixed_scale is None)
    return None


def _widest_scale(problem: CensoredProblem, data: Sequence[Part], power: int) -> float:
    """The log scale that counts as infinite. Only one-sided or truncated data can reach it."""
    one_sided = all(part.status in (Status.LEFT, Status.RIGHT) for part in data)
    if not power or not (one_sided or problem.truncation is not None):
        return np.inf
    return float(_least_squares_start(problem, data)[-1] + np.log(_BOUNDLESS) / power**0.5)


def _check_scale(problem: CensoredProblem, params: Floats, widest: float) -> None:
    """Refuse a climb whose scale ran off to zero or to infinity."""
    heavy = isinstance(problem.distribution, StudentT)
    if heavy and np.exp(params[-1]) < problem.basis.rounding(params[:-1]):
        raise NoEstimateError(
            "No estimate exists: so many rows lie on one plane that a t likelihood grows without "
            "bound as the scale goes to zero. Look for tied responses, or use more degrees of "
            "freedom, fewer terms or another distribution."
        )
    if params[-1] > widest:
        cause = (
            "whether a row lies above its limit does not fall as the limit rises. Fix the scale "
            "with scale=, or add rows that are observed"
            if problem.truncation is None
            else "the response thins out from its limit no faster than exponentially, which "
            "no truncated Gaussian does. Check the limits, or model the logarithm of the response"
        )
        raise NoEstimateError(
            f"No estimate exists: the likelihood keeps rising as the scale grows, because {cause}."
        )


def _fit_scale_model(
    problem: CensoredProblem, W: Floats, parts: list[Part], start: Floats
) -> Ascent:
    """Climb from the fit with one scale. This likelihood need not be concave, nor bounded."""
    p, count = problem.X.shape[1], sum(part.count for part in _data(parts))
    constant = np.linalg.solve(W.T @ W, W.sum(axis=0))
    origin = np.append(start[:p], start[p] * constant)
    ascent = maximise(Likelihood(problem.distribution, parts, p, None), origin, count=count)
    travelled = (ascent.params - origin)[p:]
    smallest = np.exp((W @ ascent.params[p:]).min())
    if smallest < problem.basis.rounding(ascent.params[:p]) or (
        not ascent.converged and np.abs(W @ travelled).max() > 5
    ):
        raise ScaleDrift(travelled)
    curvatures, directions = np.linalg.eigh(ascent.at.hessian[p:, p:] * len(W) / count)
    flattest = np.abs(curvatures).argmin()
    if abs(curvatures[flattest]) < 1e-8:  # the likelihood has levelled off, not peaked
        raise ScaleDrift(directions[:, flattest])
    return ascent


def _data(parts: Sequence[Part]) -> list[Part]:
    return [part for part in parts if part.sign > 0]


def _intervals_suffice(problem: CensoredProblem, parts: Sequence[Part]) -> bool:
    for part in parts:
        if part.span is not None:
            slack = np.average(part.span.width**2 / 4, weights=part.weights) * part.count
            return clearly_exists(Squares.of([part]), problem.basis, slack)
    return False


def _has_leverage_points(parts: Sequence[Part]) -> bool:
    """Whether a few rows make up most of a column's size, which is about 1 in a typical row."""
    squares = np.sum([np.einsum("ij,ij->j", part.X, part.X) for part in parts], axis=0)
    return bool(squares.max() > 25 * sum(len(part.y) for part in parts))


def _without_leverage(part: Part) -> Part:
    discount = np.maximum(np.abs(part.X).max(axis=1) / 4, 1) ** -4
    return replace(part, weights=discount if part.weights is None else discount * part.weights)


def _least_squares_start(problem: CensoredProblem, parts: Sequence[Part]) -> Floats:
    """Least squares, with limits standing in for censored values."""
    squares = Squares.of(parts)
    if problem.fixed_scale is not None:
        return squares.centre
    variance = squares.total / squares.count / problem.distribution.variance
    return np.append(squares.centre, np.log(max(variance, 1e-30)) / 2)
