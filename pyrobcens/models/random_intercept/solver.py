"""Maximum likelihood for a censored regression with a random intercept.

Newton's method works in ``(b, log sigma, asinh a)``, where ``a = sd(u) / sigma``. The likelihood is
even in a, so a variance of zero is a stationary point like any other, and needs no constraint.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.symmetric import solve_positive
from pyrobcens.errors import ConvergenceError, NoEstimateError
from pyrobcens.models.censored.likelihood import Evaluation
from pyrobcens.models.censored.newton import Maximum, maximise_function
from pyrobcens.models.random_intercept.likelihood import Integrated, integrate
from pyrobcens.models.random_intercept.quadrature import TooSteepError
from pyrobcens.models.random_intercept.units import REPEATS, Means, Units

# A peak is approached with a rough quadrature, to within so many scales. It is then reached with
# each of the finer ones, until the next confirms it.
_ROUGH_DEPTH, _ROUGH_TOLERANCE = 12.0, 1e-4
_DEPTHS, _TOLERANCE = (28.0, 35.0, 48.0, 64.0, 96.0), 1e-10
# To confirm it, a finer rule must change the log-likelihood of each observation by less than the
# first, and move the estimate by fewer scales than the second.
_SETTLED, _UNMOVED = 1e-11, 1e-9
_MAX_STEPS = 100
# An iteration that so often steps where sigma is too small to integrate is heading for zero.
_MOST_REFUSALS = 5
# The values of a at which the starts are sought.
_RATIOS = np.append(0, np.geomspace(0.03, 1e5, 110))
# Without a peak there, they are where the effects are so many times a unit's mean error.
_TRIED = np.array([1.0, 4.0])
# A smaller a is zero: its square is beyond the accuracy of the solution. A larger one is infinite.
_LEAST_RATIO, _MOST_RATIO = 1e-6, 1e7
# A likelihood that leaves log a with a larger standard error has levelled off rather than peaked.
_LEVEL = 100.0


@dataclass(frozen=True)
class Peak:
    """A maximum, with its derivatives and `inverse_information` in the solver's parameters."""

    coef: Floats
    log_sigma: float
    ratio: float
    at: Integrated
    inverse_information: Floats
    quadrature_error: float = 0.0  # what the last refinement changed the log-likelihood by


@dataclass(frozen=True)
class _Likelihood:
    units: Units
    fixed_scale: bool  # at 1
    depth: float

    def split(self, params: Floats) -> tuple[Floats, float, float]:
        p = self.units.rows.shape[1]
        return params[:p], 0.0 if self.fixed_scale else params[p], np.sinh(params[-1])

    def integrated(self, params: Floats) -> Integrated:
        """With derivatives in the solver's parameters."""
        found = integrate(self.units, *self.split(params), self.depth)
        value, gradient, hessian = found.total
        J = np.eye(len(gradient))
        J[-1, -1] = np.cosh(params[-1])
        J = np.delete(J, -2, axis=1) if self.fixed_scale else J
        hessian = J.T @ hessian @ J
        hessian[-1, -1] += gradient[-1] * np.sinh(params[-1])
        total = Evaluation(value, gradient @ J, hessian)
        return found._replace(total=total, scores=found.scores @ J)

    def maximise(self, params: Floats, tolerance: float) -> Maximum:
        refusals = 0

        def evaluate(params: Floats) -> Evaluation:
            nonlocal refusals
            try:
                return self.integrated(params).total
            except TooSteepError:  # which a line search backs away from
                refusals += 1
                return Evaluation(-np.inf, params * np.nan, np.outer(params, params) * np.nan)

        def runs_off(params: Floats) -> bool:
            return refusals > _MOST_REFUSALS or abs(params[-1]) > np.arcsinh(_MOST_RATIO)

        count = self.units.rows.count
        return maximise_function(
            evaluate, params, count, tolerance=tolerance, max_steps=_MAX_STEPS, stop=runs_off
        )


def highest_peak(units: Units, imputed: Floats, pooled: float, *, fixed_scale: bool) -> Peak:
    """The highest of the peaks that the starts lead to, and of the pooled fit.

    The responses of `units` are that fit's residuals in its scales, `imputed` are the means of its
    errors given the data, and `pooled` is its log-likelihood.
    """
    rough = _Likelihood(units, fixed_scale, _ROUGH_DEPTH)
    with np.errstate(all="ignore"):  # trial steps may overflow, and the line search rejects them
        starts = _starts(units, imputed, fixed_scale)
        found = (rough.maximise(start, _ROUGH_TOLERANCE).params for start in starts)
        peaks = [peak for params in found if (peak := _refined(units, fixed_scale, params))]
        best = max(peaks, key=lambda peak: peak.at.total.value, default=None)
        if best and best.at.total.value > pooled:
            return best
        origin = np.zeros(units.rows.shape[1] + 2 - fixed_scale)
        likelihood = _Likelihood(units, fixed_scale, _DEPTHS[1])
        at = likelihood.integrated(origin)
    inverse = np.pad(np.linalg.inv(-at.total.hessian[:-1, :-1]), (0, 1)).astype(float)
    return Peak(*likelihood.split(origin), at._replace(nodes=0), inverse)


def _starts(units: Units, imputed: Floats, fixed_scale: bool) -> Iterator[Floats]:
    """Each peak of the uncensored model's profile likelihood of a, for the imputed responses.

    There can be two if the slopes within and between units differ (Maddala 1971).
    """
    rows, w = units.rows.with_columns(y=imputed), units.weights
    means = Means.of(rows, rows[REPEATS], len(w))
    within = ArrayRows(np.column_stack([means.within.X, means.within.y]), imputed, rows.weights)
    squares, between = within.gram(), np.column_stack([means.X, means.y])
    # Units of one size are weighted alike at every a, so their squares are summed once.
    sizes, counts = np.unique(means.size, return_counts=True)
    groups = np.split(np.argsort(means.size), counts.cumsum()[:-1])
    grams = np.array([(between[own].T * w[own]) @ between[own] for own in groups])
    D = 1 + np.outer(_RATIOS**2, sizes)
    S = squares + np.tensordot(sizes / D, grams, 1)
    coefs = np.linalg.solve(S[:, :-1, :-1], S[:, :-1, -1:])[:, :, 0]
    variances = np.fmax(S[:, -1, -1] - np.vecdot(S[:, -1, :-1], coefs), 0) / rows.count
    profile = -rows.count * np.log(variances) - np.log(D) @ [w[own].sum() for own in groups]
    rises = np.diff(profile, append=-np.inf) > 0
    peaks = np.flatnonzero(rises[:-1] & ~rises[1:]) + 1
    # Imputing hides some of the likeness of a unit's rows, so a peak at zero is not yet certain.
    for j in peaks if len(peaks) else np.searchsorted(_RATIOS, _TRIED / np.sqrt(sizes.mean())):
        log_sigma = [np.log(variances[j] / variances[0]) / 2][: not fixed_scale]
        yield np.concatenate([coefs[j], log_sigma, [np.arcsinh(_RATIOS[j])]])


def _refined(units: Units, fixed_scale: bool, params: Floats) -> Peak | None:
    """Solve with ever more nodes, until neither the log-likelihood nor the estimate changes."""
    count = units.rows.count
    for depth, finer in pairwise(_DEPTHS):
        found = _Likelihood(units, fixed_scale, depth).maximise(params, _TOLERANCE)
        params = np.append(found.params[:-1], abs(found.params[-1]))
        if params[-1] < _LEAST_RATIO:
            return None
        if not found.converged:
            break
        likelihood = _Likelihood(units, fixed_scale, finer)
        try:
            at = likelihood.integrated(params)
        except TooSteepError:
            break
        inverse = solve_positive(-at.total.hessian, np.eye(len(params)))
        if inverse is None or (params[-1] > 1 and inverse[-1, -1] > _LEVEL**2):
            break
        gradient, error = at.total.gradient, abs(at.total.value - found.at.value)
        noise = units.rows.rounding(params[: units.rows.shape[1]]) * np.cosh(params[-1])
        is_unmoved = gradient @ inverse @ gradient < count * (_UNMOVED + noise) ** 2
        if not units.censored or (error < count * (_SETTLED + noise) and is_unmoved):
            return Peak(*likelihood.split(params), at, inverse, error)
    if params[-1] > 1:
        raise NoEstimateError(
            "No estimate exists: the terms and an effect for each unit can fit the rows perfectly, "
            "so the likelihood keeps rising as the scale within units vanishes beside that of the "
            "effects. If the response does not vary within units, fit one row for each."
        )
    raise ConvergenceError(
        "The likelihood did not converge to a maximum. Check the data for wild values, and that "
        "any fixed scale is of a plausible size."
    )
