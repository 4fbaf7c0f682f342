"""Maximum likelihood for censored and truncated regression, once a maximum is known to exist."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.basis import COLLAPSED_SCALE
from pyrobcens.core.distributions import Extreme, Logistic, StudentT
from pyrobcens.core.symmetric import solve_positive
from pyrobcens.data.censoring.response import Status
from pyrobcens.errors import ConvergenceError, NoEstimateError
from pyrobcens.models.censored.likelihood import SCALE_COLUMNS, Likelihood
from pyrobcens.models.censored.newton import Maximum, maximise
from pyrobcens.models.censored.starts import (
    least_squares_start,
    scale_model_starts,
    start_without_leverage,
)

# The first pilot has so many rows of each status, and so many more for each column. The second has
# a tenth of the rows, up to a limit. They leave about four passes to make over all the rows.
_PILOT_ROWS, _PILOT_ROWS_PER_COLUMN, _PILOT_SHARE, _LARGEST_PILOT = 1000, 30, 0.1, 100_000
# A pilot saves time only if it has less than this share of the rows.
_USEFUL_PILOT = 0.25
# A pilot is solved to about its own sampling error, in scales, or abandoned.
_PILOT_TOLERANCE, _PILOT_STEPS = 0.003, 12
# A further start is followed to so many scales, or abandoned after so many steps. That leaves its
# log-likelihood for each row right to better than the last, within which two peaks are the same.
_SEARCH_TOLERANCE, _SEARCH_STEPS, _SAME_PEAK = 1e-5, 60, 1e-5
# Where the likelihood can peak at an infinite scale, one this many times the data's spread is it.
_BOUNDLESS = 1e4
# A truncated fit can run out of digits or steps while its log scale is so far short of a bound.
_NEARLY_BOUNDLESS = 2.0
# A scale model drifts if, without converging, it has moved some row's log scale so far; or if its
# curvature for each row is less than the second, so that it has levelled off rather than peaked.
_DRIFT, _LEVEL = 5.0, 1e-8


@dataclass(frozen=True)
class CensoredFit:
    """The maximum in conditioned units: the coefficients, then any of the log scale."""

    params: Floats
    loglik: float
    inverse_information: Floats


@dataclass(eq=False)
class ScaleDrift(NoEstimateError):
    """The likelihood keeps rising as the log scale's coefficients move along `direction`."""

    direction: Floats
    loglik: float  # as far as it was followed


# So many scales out, a truncated likelihood is a difference of squares with few digits left.
_FAR_TAIL = 1e5


class Unconverged(ConvergenceError):
    """The iteration stopped short of a peak, having reached `loglik`."""

    loglik: float


def fit_censored(likelihood: Likelihood) -> CensoredFit:
    """Maximise the likelihood. Its `squares`, if any, serve the fit with one scale."""
    model = likelihood.model
    # Trial steps may overflow. The line search rejects them, and the result is checked.
    with np.errstate(all="ignore"):
        one_scale = replace(likelihood, model=replace(model, scale_formula=False))
        if not model.scale_formula:
            found = _fit_one_scale(one_scale)
        elif not model.is_conditional:
            found = _fit_scale_model(
                replace(likelihood, squares=None), _fit_one_scale(one_scale).params
            )
        else:  # several scales can pass for a tail too heavy for any one, so that fit is no start
            found = _fit_scale_model(
                replace(likelihood, squares=None), least_squares_start(one_scale)
            )
    inverse = solve_positive(-found.at.hessian, np.eye(len(found.params)))
    if not found.converged or inverse is None:
        error = Unconverged(
            "The likelihood did not converge to a maximum. Check the data for wild values, and "
            "that any fixed scale is of a plausible size."
        )
        error.loglik = found.at.value
        raise error
    return CensoredFit(found.params, found.at.value, inverse)


def _fit_one_scale(likelihood: Likelihood) -> Maximum:
    pilots, widest = list(_pilots(likelihood)), _widest_scale(likelihood)
    smallest = pilots[0] if pilots else likelihood
    # A pilot keeps all the exact rows if they come as squares, but a start needs only a few.
    start = least_squares_start(next(_pilots(replace(smallest, squares=None)), smallest))
    for pilot in pilots:
        rough = maximise(
            pilot, start, tolerance=_PILOT_TOLERANCE, max_steps=_PILOT_STEPS, widest=widest
        )
        start = rough.params if rough.converged else start
    found = maximise(likelihood, start, widest=widest)
    if isinstance(likelihood.model.distribution, StudentT):
        found = _highest_peak(likelihood, smallest, found, [start_without_leverage(smallest)])
    if likelihood.model.fixed_scale is None:
        is_stuck = likelihood.model.is_conditional and not found.converged
        _check_scale(likelihood, found.params, widest - _NEARLY_BOUNDLESS * is_stuck)
    if likelihood.model.is_conditional:
        _check_tail(likelihood, found)
    return found


def _fit_scale_model(likelihood: Likelihood, common: Floats) -> Maximum:
    """This likelihood need not be concave, nor bounded. The estimate is its highest proper peak."""
    sample = next(_pilots(likelihood), likelihood)
    start, *tilted = scale_model_starts(sample, common)
    found = maximise(likelihood, start)
    drift = _drift(likelihood, start, found)
    best = _highest_peak(
        likelihood,
        sample,
        found if drift is None else found._replace(converged=False),
        tilted,
        lambda other: _drift(likelihood, start, other) is None,
    )
    if likelihood.model.is_conditional and not best.converged:
        coef, groups = found.params[likelihood.shape[1] :], likelihood.groups.values()
        largest = max(rows.max(lambda b: b[SCALE_COLUMNS] @ coef) for rows in groups)
        widest = common[-1] + _DRIFT - _NEARLY_BOUNDLESS
        _check_scale(likelihood, np.append(common[:-1], largest), widest)
    if drift is not None and not best.converged:
        raise ScaleDrift(drift, found.at.value)
    return best


def pilot_sizes(n: int, p: int) -> list[int]:
    """The sizes of the growing samples from which a fit of n rows and p columns starts."""
    least = _PILOT_ROWS + _PILOT_ROWS_PER_COLUMN * p
    sizes = (least, min(int(_PILOT_SHARE * n), _LARGEST_PILOT))
    return [size for size in sizes if least <= size < _USEFUL_PILOT * n]


def _pilots(likelihood: Likelihood) -> Iterator[Likelihood]:
    """The likelihoods of growing samples."""
    for size in pilot_sizes(*likelihood.shape):
        yield likelihood.sample(size, np.random.default_rng(0))


def _highest_peak(
    likelihood: Likelihood,
    sample: Likelihood,
    best: Maximum,
    starts: Iterable[Floats],
    is_proper: Callable[[Maximum], bool] = lambda _: True,
) -> Maximum:
    """The highest of `best` and the peaks that further starts reach.

    The starts are followed roughly, on the `sample`, and only to distinct peaks on all the rows.
    """
    search = partial(maximise, sample, tolerance=_SEARCH_TOLERANCE, max_steps=_SEARCH_STEPS)
    margin, seen = _SAME_PEAK * likelihood.count, []
    if best.converged:
        seen.append((best if sample is likelihood else search(best.params)).at.value)
    for start in starts:
        other = search(start)
        if not other.converged or any(abs(other.at.value - value) <= margin for value in seen):
            continue
        seen.append(other.at.value)
        other = maximise(likelihood, other.params)
        is_higher = not best.converged or other.at.value > best.at.value
        if other.converged and is_higher and is_proper(other):
            best = other
    return best


def _widest_scale(likelihood: Likelihood) -> float:
    """The log scale that counts as infinite. Only one-sided or truncated data can reach it."""
    model, one_sided = likelihood.model, likelihood.groups.keys() <= {Status.LEFT, Status.RIGHT}
    if model.fixed_scale is not None or not (one_sided or model.is_conditional):
        return np.inf
    # A truncated likelihood levels off as 1 / sigma^2, and so loses its digits sooner.
    reach = np.log(_BOUNDLESS) / np.sqrt(1 + model.is_conditional)
    return float(least_squares_start(likelihood)[-1] + reach)


def _check_scale(likelihood: Likelihood, params: Floats, widest: float) -> None:
    """Refuse an iteration whose scale ran off to zero or to infinity."""
    heavy = isinstance(likelihood.model.distribution, StudentT)
    if heavy and np.exp(params[-1]) < likelihood.rounding(params[:-1]):
        raise NoEstimateError(
            "No estimate exists: so many rows fit exactly that a t likelihood grows without "
            "bound as the scale goes to zero. Look for tied responses, or use more degrees of "
            "freedom, fewer terms or another distribution."
        )
    if params[-1] > widest:
        cause = (
            "the response thins out from where it is truncated no faster than exponentially, or "
            "not at all. Check the limits, or choose a distribution with a heavier tail, such as "
            "dist='lognormal'"
            if likelihood.model.is_conditional
            else "whether a row lies above its limit does not fall as the limit rises. Fix the "
            "scale with scale=, or add rows that are observed"
        )
        raise NoEstimateError(
            f"No estimate exists: the likelihood keeps rising as the scale grows, because {cause}."
        )


def _check_tail(likelihood: Likelihood, found: Maximum) -> None:
    """Refuse a truncated fit that has sent some rows so far into the tail that no digit is left.

    An exponential tail looks the same from any distance, so there the likelihood levels off.
    """
    model, p = likelihood.model, likelihood.shape[1]
    coef, scale_coef = model.split(found.params, p)
    scale = np.exp(scale_coef[0])
    if isinstance(model.distribution, Logistic | Extreme) and np.isfinite(found.at.hessian).all():
        curvatures = np.linalg.eigvalsh(found.at.hessian[:p, :p] * scale**2)
        if np.abs(curvatures).min() * likelihood.shape[0] < _LEVEL * likelihood.count:
            raise NoEstimateError(
                "No estimate exists: all the rows, or some group of them, thin out exponentially "
                "from where they are truncated, as the far tail of this distribution does wherever "
                "its centre lies. Choose another distribution, or merge small groups."
            )
    if not found.converged and np.abs(coef).max() > _FAR_TAIL * scale:
        raise NoEstimateError(
            "No estimate can be computed: some group of rows lies so close to the limit, beside "
            "the spread of the others, that its mean runs off to infinity. Look for groups in "
            "different units, or model the logarithm of the response."
        )


def _drift(likelihood: Likelihood, start: Floats, found: Maximum) -> Floats | None:
    """The direction in which the log scale's coefficients are running off, if they are."""
    p, groups = likelihood.shape[1], likelihood.groups.values()
    coef, scale_coef, travelled = found.params[:p], found.params[p:], (found.params - start)[p:]
    smallest = -max(rows.max(lambda b: -b[SCALE_COLUMNS] @ scale_coef) for rows in groups)
    furthest = max(rows.max(lambda b: abs(b[SCALE_COLUMNS] @ travelled)) for rows in groups)
    roundings = np.exp(smallest) / likelihood.rounding(coef)
    is_peak = found.converged and roundings > COLLAPSED_SCALE
    if roundings < 1 or (not is_peak and furthest > _DRIFT):
        return travelled
    per_row = likelihood.shape[0] / likelihood.count
    curvatures, directions = np.linalg.eigh(found.at.hessian[p:, p:] * per_row)
    flattest = np.abs(curvatures).argmin()
    return directions[:, flattest] if abs(curvatures[flattest]) < _LEVEL else None
