"""The highest peak of the selection likelihood, which may have several in rho (Olsen 1982).

The likelihood is concave for a given rho, so its profile on a grid of rho shows every peak. On many
rows the grid is laid on a sample, and only the points that it cannot rule out go on to more rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.newton import TOLERANCE
from pyrobcens.core.symmetric import solve_positive
from pyrobcens.errors import ConvergenceError
from pyrobcens.models.censored.likelihood import Evaluation
from pyrobcens.models.censored.newton import Maximum, maximise_function
from pyrobcens.models.censored.solver import pilot_sizes
from pyrobcens.models.selection.likelihood import SelectionLikelihood

#: A correlation this large counts as one.
LARGEST_RHO = 0.9999
_BOUND = float(np.arctanh(LARGEST_RHO))
# The grid of atanh(rho), on each side of zero.
_GRID = (0.25, 0.5, 0.8, 1.2, 1.7, 2.4, 3.4, _BOUND)
# A point whose log-likelihood is so far below the best is ruled out. The grid is followed at
# least to the second, since a valley can lie between two peaks.
_RULED_OUT, _ALWAYS_FOLLOWED = 12.0, 1.2
# A bound is preferred to a peak if its log-likelihood is so much higher: about 0.1% of chi-square.
_BOUND_MUST_GAIN = 5.0
# A point of the profile is found to this share of a standard error, in at most so many steps.
_ROUGH, _ROUGH_STEPS = 0.05, 40
# So few neighbouring points of the grid surround one peak.
_ONE_PEAK = 3


class _ProfilePoint(NamedTuple):
    """The maximum for one rho, with the slope in atanh(rho) of its value and of its parameters."""

    params: Floats
    value: float
    slope: float
    tangent: Floats


def is_at_bound(params: Floats) -> bool:
    return bool(abs(params[-1]) >= _BOUND)


def highest_peak(likelihood: SelectionLikelihood, independent: Floats) -> tuple[Maximum, float]:
    """The estimate, and how much higher a bound of rho is, given the maximum at rho = 0.

    In a small sample the likelihood often rises again towards a bound, whatever the true rho. So a
    bound is the estimate only if it rules out every peak, or there is none.
    """
    sizes = pilot_sizes(likelihood.size, len(independent))
    stages = [*map(likelihood.sample, sizes), likelihood]
    with np.errstate(all="ignore"):  # the line search rejects trial steps that overflow
        points = _profile(stages[0], independent)
        for last, stage in pairwise(stages):
            plausible = _plausible(last, points)
            if plausible[-1] - plausible[0] < _ONE_PEAK:
                points = [max(points, key=lambda point: point.value)]
                if stage is not likelihood:
                    points = [_at_rho(stage, _climb(stage, points[0], rough=True).params)]
            else:
                kept = points[max(plausible[0] - 1, 0) : plausible[-1] + 2]
                points = [_at_rho(stage, point.params) for point in kept]
        peaks = [_climb(likelihood, point) for point in _summits(likelihood, points)]
    if not any(peak.converged for peak in peaks):
        raise ConvergenceError(
            "The likelihood did not converge to a maximum. Check the data for wild values, add a "
            "variable that affects only selection, or use method='two-step'."
        )
    peaks = [peak for peak in peaks if peak.converged]
    best = max(peaks, key=lambda peak: peak.at.value - _BOUND_MUST_GAIN * is_at_bound(peak.params))
    return best, max(peak.at.value for peak in peaks) - best.at.value


def _profile(likelihood: SelectionLikelihood, independent: Floats) -> list[_ProfilePoint]:
    """The grid in order, found by walking outwards from zero."""
    centre = _at_rho(likelihood, independent)
    points, margin = [centre], _margin(likelihood)
    for side in (-1, 1):
        point = centre
        for a in _GRID:
            start = point.params + np.tanh(side * a - point.params[-1]) * point.tangent
            start = start if start[likelihood.k - 1] > 0 else point.params
            points.append(point := _at_rho(likelihood, np.append(start[:-1], side * a)))
            best = max(found.value for found in points)
            if a >= _ALWAYS_FOLLOWED and not point.value > best - margin:
                break
    return sorted(points, key=lambda point: point.params[-1])


def _margin(likelihood: SelectionLikelihood) -> float:
    """`_RULED_OUT`, for rows that each stand for several."""
    return _RULED_OUT * likelihood.count / likelihood.size


def _plausible(likelihood: SelectionLikelihood, points: list[_ProfilePoint]) -> list[int]:
    least = max(point.value for point in points) - _margin(likelihood)
    return [j for j, point in enumerate(points) if not point.value < least]


def _summits(
    likelihood: SelectionLikelihood, points: list[_ProfilePoint]
) -> Iterator[_ProfilePoint]:
    """The points from which the profile rises towards a lower neighbour, or to the grid's end."""
    best = max(point.value for point in points)
    for j in _plausible(likelihood, points):
        point, ahead = points[j], j + (1 if points[j].slope > 0 else -1)
        if point.value == best or not 0 <= ahead < len(points) or points[ahead].value < point.value:
            yield point


def _climb(
    likelihood: SelectionLikelihood, point: _ProfilePoint, *, rough: bool = False
) -> Maximum:
    """The peak above a point, which may be at the bound."""
    tolerance, params = _ROUGH / likelihood.size**0.5 if rough else TOLERANCE, point.params
    found = maximise_function(
        likelihood,
        params,
        likelihood.count,
        tolerance=tolerance,
        stop=lambda params: abs(params[-1]) > _BOUND,
    )
    if not is_at_bound(found.params):
        return found
    start = np.append(params[:-1], np.copysign(_BOUND, found.params[-1]))
    return _given_rho(likelihood, start, tolerance=tolerance)


def _at_rho(likelihood: SelectionLikelihood, start: Floats) -> _ProfilePoint:
    tolerance = _ROUGH / likelihood.size**0.5
    params, at, _ = _given_rho(likelihood, start, tolerance=tolerance, max_steps=_ROUGH_STEPS)
    tangent = solve_positive(-at.hessian[:-1, :-1], at.hessian[-1, :-1])
    tangent = np.append(np.zeros(len(start) - 1) if tangent is None else tangent, 1)
    return _ProfilePoint(params, at.value, float(at.gradient @ tangent), tangent)


def _given_rho(likelihood: SelectionLikelihood, start: Floats, **options: Any) -> Maximum:
    """The maximum with the last parameter held."""

    def held(params: Floats) -> Evaluation:
        value, gradient, hessian = likelihood(np.append(params, start[-1]))
        return Evaluation(value, gradient[:-1], hessian[:-1, :-1])

    found = maximise_function(held, start[:-1], likelihood.count, **options)
    params = np.append(found.params, start[-1])
    return Maximum(params, likelihood(params), found.converged)
