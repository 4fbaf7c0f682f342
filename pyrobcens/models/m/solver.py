"""The M iteration: solve ``sum v psi(r / s) x = 0`` (Huber 1973), with s fixed or updated.

The estimate is defined as the limit of iteratively reweighted least squares from a given start,
which matters when the equations have several roots. Newton's method reaches that limit in a few
passes instead of dozens. It is trusted only while it hardly moves any row's weight, so that it
stays in the basin that reweighting would stay in.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from pyrobcens.core import newton
from pyrobcens.core.arrays import Floats
from pyrobcens.core.basis import ROUNDING
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.linalg import inverse_root
from pyrobcens.core.losses.families import BoundedLoss, Loss
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.scales import ROUNDED_QUARTILE
from pyrobcens.errors import ConvergenceError
from pyrobcens.models.m.estimate import MEstimate, centred_on, collapsed_fit

_MAX_STEPS = 20_000
# Huber's loss is flat in the coefficient of a level whose rows all lie on its straight parts. A
# trace of reweighting's curvature lets Newton's step go ahead there.
_DAMPINGS = (0.0, 0.01, 1.0)
# The most that a Newton step may change a row's weight.
_TRUST_REDESCENDING, _TRUST_CONVEX = 0.2, 0.6
# With an updated scale, neighbouring roots lie close together unless each coefficient has many
# rows. The change is then also at most that number of rows over this.
_ROWS_REDESCENDING, _ROWS_CONVEX = 500, 100
# For each unit of that trust, a Newton step may take the scale further than reweighting does by
# this share, and by so many more such steps.
_SCALE_REACH, _SCALE_STEPS = 0.05, 10
# The scale's equation is in doubt where the median follows the assumed scale with a greater slope.
# Roots that are closer than so many standard errors need not be told apart.
_STEEP, _SAME_ROOT = 0.5, 0.02
# Such roots come from the median's steps between rows, and so lie of the order of 1 / n apart. From
# this many rows on, that is always so close.
_SMOOTH_MEDIAN = 5000
# A Newton step has overshot if the loss ends up rising at this share of the rate at which it fell.
_OVERSHOOT = 0.5
# The factors by which the trust radius falls at a failure, and recovers at a reweighting step.
_SHRINK, _RECOVER = 0.5, 1.1
# Reweighting that has taken more steps than this is crawling.
_CRAWL = 20
# The damping then follows Marquardt's rule: it falls by the first factor at a success, and rises by
# the second at a failure, within these bounds.
_EASING, _STIFFENING, _LEAST_DAMPING, _MOST_DAMPING = 2, 8, 1e-9, 0.5
# Reweighting can cycle when the scale is a median. Its steps are shortened after so many.
_FULL_STEPS = 200
# Residuals are computed afresh when the scale has shrunk by this factor, so that the rounding which
# a wild start left in them stays far below it.
_RECENTRE = 16


def fit_m(rows: Rows, loss: Loss, start: Floats, scale: float | None = None) -> MEstimate:
    """The M-estimate reached from `start`.

    A given `scale`, which must be positive, is held fixed. Otherwise it is ``median |r| / 0.6745``
    at every step.
    """
    updated, centred, coef = scale is None, centred_on(rows, start), start
    if scale is None:
        scale = centred.median(lambda block: np.abs(block.y)) / ROUNDED_QUARTILE
        if exact := collapsed_fit(rows, loss, start, scale):
            return exact
    first_scale, noise = scale, inf
    # The rounding error of a very long move limits its accuracy, so a short one follows.
    while noise > newton.TOLERANCE:
        move, scale, noise = _solve(centred, loss, updated, scale)
        coef = coef + move
        if updated and noise > newton.TOLERANCE and scale < first_scale / _RECENTRE:
            del centred  # the residuals count towards the peak memory
            return fit_m(rows, loss, coef)
        centred = centred_on(centred, move)
    exact = collapsed_fit(rows, loss, coef, scale) if updated else None
    return exact or MEstimate(centred, loss, coef, scale, has_median_scale=updated)


def _solve(centred: Rows, loss: Loss, updated: bool, scale: float) -> tuple[Floats, float, float]:
    """The move to the root, the scale there, and the move's rounding error in scales."""
    start = _Point(_Iteration(centred, loss, updated), np.zeros(centred.shape[1]), scale, updated)
    step = newton.solve(start, max_steps=_MAX_STEPS, dampings=_DAMPINGS).step
    if step is None:
        raise ConvergenceError(
            f"The M-estimate did not settle in {_MAX_STEPS:,} steps. Try a larger tuning constant "
            "or, for `m` and `gm`, scale_rule='fixed'."
        )
    return step.end[:-1], float(step.end[-1]), step.noise


def _step(
    coef: Floats, scale: float, size: float, take: Callable[[], _Point | None]
) -> newton.Step[_Point]:
    noise = ROUNDING * float(np.abs(coef).max()) / scale if scale else inf
    return newton.Step(np.concatenate([coef, [scale]]), size, take, noise)


def step_share(steps: int) -> float:
    """The share of a reweighting step to take after so many: all, then a half, a third, ..."""
    return 1 / (1 + steps // _FULL_STEPS)


def _median_scale(rows: Rows, coef: Floats) -> float:
    return rows.median(lambda block: np.abs(block.residuals(coef))) / ROUNDED_QUARTILE


class _Iteration:
    """What the points share. Newton steps longer than `radius`, in scales, are not tried."""

    def __init__(self, rows: Rows, loss: Loss, updated: bool) -> None:
        self.rows, self.loss, self.updated = rows, loss, updated
        self.redescends = isinstance(loss, BoundedLoss)
        self.trust = _TRUST_REDESCENDING if self.redescends else _TRUST_CONVEX
        if updated:
            needed = _ROWS_REDESCENDING if self.redescends else _ROWS_CONVEX
            self.trust = min(self.trust, rows.shape[0] / rows.shape[1] / needed)
        # A weight falls most of the way from 1 to 0 within half of `tuning` scales.
        self.radius = self.trust * loss.tuning / 2
        self.reweightings, self.damping = 0, _DAMPINGS[1]
        self.slope = 0.0  # the last secant slope of the median scale in the scale that was assumed

    @property
    def crawls(self) -> bool:
        """Whether a convex loss has kept reweighting busy, so that damped steps must hasten it.

        That happens near breakdown, as the scale vanishes or a level leaves a distant start.
        """
        return not self.redescends and self.reweightings > _CRAWL

    def adapt(self, *, succeeded: bool) -> None:
        """A nearly flat loss needs long steps, and a kink just ahead short ones."""
        damping = self.damping / _EASING if succeeded else self.damping * _STIFFENING
        self.damping = min(max(damping, _LEAST_DAMPING), _MOST_DAMPING)

    def weights(self, block: ArrayRows, coef: Floats, scale: float) -> Floats:
        return self.loss.weight(block.residuals(coef) * (1 / scale))

    def length(self, white: Floats) -> float:
        """How far a step in whitened coordinates moves the average row, in scales."""
        return sqrt(white @ white / self.rows.count)


class _Sums(NamedTuple):
    score: Floats  # psi(u) x
    far_changes: int  # the rows whose weights have changed by more than is trusted
    drift: Floats  # psi'(u) u x
    hessian: Floats  # psi'(u) x x'


@dataclass
class _Point:
    """The equations at `coef` and `scale`, with ``u = r / s`` and ``w = psi(u) / u``."""

    iteration: _Iteration
    coef: Floats
    scale: float
    reweighting: bool = False  # whether the next step is likely to be one of reweighting
    origin: tuple[Floats, float] | None = None  # where the Newton step that led here began
    last_length: float = inf  # its length
    last_size: float = inf  # with the change in the scale
    kept: _Sums | None = None  # and its derivatives, if they still serve
    last_rise: float = 0.0  # what it added to the scale

    def step(self, damping: float) -> newton.Step[_Point] | None:
        iteration = self.iteration
        if damping == 1:
            return self._reweighting_step()
        if not (damping and iteration.crawls):
            return self._newton_step(damping, iteration.radius)
        step = self._newton_step(iteration.damping, inf)
        if step is None:
            iteration.adapt(succeeded=False)
            return None

        def take() -> _Point | None:
            moved = step.take()
            # Steps that send the scale back and forth can all be accepted, and cycle.
            turns = self.last_rise * (step.end[-1] - self.scale) < 0
            iteration.adapt(succeeded=moved is not None and not turns)
            return moved

        return replace(step, take=take)

    def _newton_step(self, damping: float, radius: float) -> newton.Step[_Point] | None:
        iteration = self.iteration
        # Newton's step is the longer, since psi' <= w.
        if self.reweighting and iteration.length(self._least_squares[1]) > radius:
            return None
        score, _, drift, hessian = self._sums
        T = inverse_root(newton.damped(hessian, lambda: self._least_squares[2], damping))
        if T is None:
            if damping:  # on a ridge of the loss, which reweighting must leave first
                iteration.radius = _SHRINK * iteration.length(self._least_squares[1])
            return None
        white = score @ T
        if (length := iteration.length(white)) > radius:
            return None
        scale = self.scale
        if iteration.updated:
            drift = (1 - damping) * drift @ T
            growth, scale = self._scale_step(self.coef + scale * (T @ white), scale * (T @ drift))
            white -= growth * drift
            if scale <= 0 or (not iteration.crawls and self._may_pass_a_root(white, T @ drift)):
                iteration.radius = _SHRINK * length
                return None
        move = T @ white
        coef, size = self.coef + self.scale * move, self._size(white, scale)

        def take() -> _Point | None:
            # No row with weight moves further, in scales, than the step does in standard errors.
            is_long = size * sqrt(iteration.rows.count) > iteration.trust
            origin = (self.coef, self.scale) if is_long else None
            kept = self._sums if newton.keeps_derivative(size, self.last_size) else None
            moved = _Point(
                iteration, coef, scale, False, origin, length, size, kept, scale - self.scale
            )
            trusted = size < newton.SHORT_STEP or moved._is_trusted(move, white)
            if not trusted or length >= self.last_length:
                iteration.radius = _SHRINK * length
            return moved if trusted else None

        return _step(coef, scale, size, take)

    def _is_trusted(self, move: Floats, white: Floats) -> bool:
        """Whether the Newton step that led here has stayed in its basin."""
        score, far_changes, _, hessian = self._sums
        # 1. No weight has changed much. 2. The step has not overshot. 3. It has crossed no ridge.
        return (
            not far_changes
            and float(score @ move) > -_OVERSHOOT * float(white @ white)
            and not (self.iteration.redescends and inverse_root(hessian) is None)
        )

    def _reweighting_step(self) -> newton.Step[_Point]:
        """One weighted least-squares fit. A direction in which no row has weight stays put."""
        iteration, (T, white, _) = self.iteration, self._least_squares
        iteration.reweightings += 1
        iteration.radius *= _RECOVER
        coef, scale = self.coef + self.scale * (T @ white), self.scale
        if iteration.updated:
            white = white * step_share(iteration.reweightings)
            coef = self.coef + scale * (T @ white)
            scale = _median_scale(iteration.rows, coef)
        moved = _Point(iteration, coef, scale, _SHRINK * iteration.length(white) > iteration.radius)
        return _step(coef, scale, self._size(white, scale), lambda: moved)

    def _scale_step(self, coef: Floats, drift: Floats) -> tuple[float, float]:
        """The scale's part of a Newton step, with a secant for the slope of the median.

        To first order, the fit at scale ``s (1 + g)`` is ``coef - g drift``. Return the g at which
        its residuals have that very scale, or the nearest g within reach, and the scale there.
        """
        iteration = self.iteration
        gap = _median_scale(iteration.rows, coef) / self.scale - 1
        if abs(gap) < newton.TOLERANCE:
            return 0.0, self.scale * (1 + gap)
        least = abs(gap) / (abs(gap) + iteration.trust * (_SCALE_REACH + _SCALE_STEPS * abs(gap)))
        trial = gap / max(1 - iteration.slope, least)
        rise = _median_scale(iteration.rows, coef - trial * drift) / self.scale - 1 - gap
        iteration.slope = rise / trial
        growth = gap / max(1 - iteration.slope, least)
        return growth, self.scale * (1 + gap + iteration.slope * growth)

    def _may_pass_a_root(self, white: Floats, drift: Floats) -> bool:
        """Whether a step is too long for a scale equation that may have several roots.

        It has only one while no residual drifts as fast as the median does when the scale changes.
        """
        is_smooth = self.iteration.rows.shape[0] > _SMOOTH_MEDIAN or self.iteration.slope < _STEEP
        if is_smooth or sqrt(white @ white) < _SAME_ROOT:
            return False
        return self.iteration.rows.max(lambda block: np.abs(block.X @ drift)) > ROUNDED_QUARTILE

    def _size(self, white: Floats, scale: float) -> float:
        return self.iteration.length(white) + abs(scale / self.scale - 1)

    @cached_property
    def _least_squares(self) -> tuple[Floats, Floats, Floats]:
        """For ``W = sum v w x x'``: its whitener T, the whitened score, and W."""
        iteration = self.iteration

        def terms(block: ArrayRows) -> tuple[Floats, Floats]:
            u = block.residuals(self.coef) * (1 / self.scale)
            w = iteration.loss.weight(u)
            return block.cross(w * u), block.gram(w)

        score, W = iteration.rows.sum(terms)
        T = inverse_root(W)
        if T is None:
            T = whitener(iteration.rows, lambda b: iteration.weights(b, self.coef, self.scale))
        return T, score @ T, W

    @cached_property
    def _sums(self) -> _Sums:
        iteration, kept = self.iteration, self.kept

        def terms(block: ArrayRows) -> tuple[Any, ...]:
            u = block.residuals(self.coef) * (1 / self.scale)
            w, far_changes = iteration.loss.weight(u), 0
            if self.origin is not None:
                changes = np.abs(w - iteration.weights(block, *self.origin))
                far_changes = int(np.count_nonzero(changes > iteration.trust))
            if kept:
                return block.cross(w * u), far_changes
            slopes = iteration.loss.psi_prime(u)
            drift = block.cross(slopes * u) if iteration.updated else 0.0
            return block.cross(w * u), far_changes, drift, block.gram(slopes)

        sums = iteration.rows.sum(terms)
        return _Sums._make((*sums, kept.drift, kept.hessian) if kept else sums)
