"""Robust instrumental variables, by inverting a robust regression.

Find the b at which the first stages' fitted values h have no part in the robust fit of ``y - x'b``
on (w, h), as Chernozhukov and Hansen (2006) do for quantiles. With ``v = x - h``, that is the b at
which the fit of ``y - v'b`` on (w, h) gives h the coefficients b. At that fixed point

    sum psi((y - w'g - x'b) / s) (w, h) = 0.

In the rows here X is (w, h), and b is conditioned: v carries the units of x's columns.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from pyrobcens.core import newton
from pyrobcens.core.arrays import Floats
from pyrobcens.core.basis import ROUNDING
from pyrobcens.core.conditioning import condition
from pyrobcens.core.losses.families import BoundedLoss, Loss
from pyrobcens.core.rows import ArrayRows
from pyrobcens.errors import NoEstimateError
from pyrobcens.models.high_breakdown.mm import m_step
from pyrobcens.models.high_breakdown.s_equations import descend
from pyrobcens.models.high_breakdown.s_solver import SFit, fit_s
from pyrobcens.models.m.estimate import MEstimate, ScaleEquation
from pyrobcens.models.m.m import m_estimate

#: The column of the rows that holds v.
V = "first-stage residuals"
TOO_WEAK = (
    "No estimate was found: at no coefficient does a robust fit leave the instruments without a "
    "part, unless it rejects every row that could determine that coefficient. The instruments are "
    "too weak for it. Try `m`, or `ols` and its weak_instrument_interval()."
)
# The start needs only so many rows, and so many more for each column.
_START_ROWS, _START_ROWS_PER_COLUMN = 2000, 50
_MAX_STEPS = 100
# A coefficient that moves the rows by so many scales, or spreads of y, is running off to infinity.
_RUN_OFF = 1e6
# Each regression is solved to a tenth of this, in scales.
_TOLERANCE = 1e-10
# The root is sought again, at most so often, if a search at it lowers the S-scale by this share.
_SEARCHES, _LOWER_SCALE = 3, 1e-9


class Regression(NamedTuple):
    """A robust fit, with the S fit behind it if there is one."""

    estimate: MEstimate
    initial: SFit | None = None


class Method(Protocol):
    def __call__(self, rows: ArrayRows, near: SFit | None = None) -> Regression:
        """The estimator's fit. Given an S fit that is `near`, it makes no search."""


@dataclass(frozen=True)
class M:
    loss: Loss
    scale_rule: str
    nobs: float

    def __call__(self, rows: ArrayRows, near: SFit | None = None) -> Regression:
        return Regression(m_estimate(rows, self.loss, self.scale_rule, self.nobs))


@dataclass(frozen=True)
class MM:
    loss: BoundedLoss
    initial_loss: BoundedLoss
    breakdown: float
    setting: str | None
    seed: int

    def __call__(self, rows: ArrayRows, near: SFit | None = None) -> Regression:
        if near is None or near.scale == 0:
            initial = fit_s(rows, self.initial_loss, self.breakdown, self.seed)
        else:
            target = ScaleEquation(self.initial_loss, self.breakdown, near.coef).target(rows)
            initial = SFit(*descend(rows, self.initial_loss, target, near.coef, near.scale))
        coef, scale = initial.coef, initial.scale
        if scale == 0:
            return Regression(MEstimate.at(rows, self.loss, coef, 0.0), initial)
        s_fit = ScaleEquation(self.initial_loss, self.breakdown, coef)
        return Regression(m_step(rows, self.loss, s_fit, scale, self.setting), initial)


@dataclass(frozen=True)
class Inversion:
    """The fixed point's equation. `selection` takes the coefficients of (w, h) to b."""

    rows: ArrayRows
    selection: Floats
    method: Method

    def solve(self) -> tuple[Regression, bool]:
        """The fit at the root, and whether its S fit is the best that a search there finds."""
        b, near = self._control_function()
        for _ in range(_SEARCHES):
            b, followed = self._root(b, near)
            if followed.initial is None:
                return followed, True
            near = self.at(b, None).initial
            assert near is not None
            if near.scale >= followed.initial.scale * (1 - _LOWER_SCALE):
                return followed._replace(initial=replace(followed.initial, notes=near.notes)), True
        return followed, False

    def at(self, b: Floats, near: SFit | None) -> Regression:
        return self.method(self.rows.assign(y=lambda block: block.y - block[V] @ b), near)

    def jacobian(self, estimate: MEstimate) -> Floats:
        """The root's error, from that which the regression has at the true b.

        It turns the bread ``sum psi' (w, h)(w, h)'`` into ``sum psi' (w, h)(w, x)'``.
        """

        def terms(block: ArrayRows) -> tuple[Floats, Floats]:
            slopes = estimate.slopes(block)
            return block.gram(slopes), block.cross(block[V].T * slopes).T

        pull = np.linalg.lstsq(*estimate.rows.sum(terms))[0] @ self.selection
        return np.asarray(np.linalg.inv(np.eye(len(pull)) + pull), float)

    def _control_function(self) -> tuple[Floats, SFit | None]:
        """A start from the fit of y on (w, h, v), which is consistent if v is independent of z."""
        n, p = self.rows.shape
        size = _START_ROWS + _START_ROWS_PER_COLUMN * p
        sample = self.rows.sample(size, np.random.default_rng(0)) if n > size else self.rows
        found = condition(sample[V], robust=True)
        v = sample[V][:, found.kept] / found.basis.spread  # a first stage may be all but exact
        constant = sample.constant
        constant = None if constant is None else np.pad(constant, (0, v.shape[1]))
        X = np.concatenate([sample.X.T, v.T]).T
        estimate, initial = self.method(
            replace(sample, predictors=X, constant=constant, basis=None)
        )
        return self.selection @ estimate.coef[:p], initial and SFit(initial.coef[:p], initial.scale)

    def _root(self, b: Floats, near: SFit | None) -> tuple[Floats, Regression]:
        fit = self.at(b, near)
        reach = _RUN_OFF * max(fit.estimate.scale, 1.0)
        start = _Point(self, b, fit, np.eye(len(b)), reach)

        def has_run_off(point: _Point) -> bool:
            return bool(np.abs(point.b - b).max() > reach)

        solution = newton.solve(
            start,
            max_steps=_MAX_STEPS,
            tolerance=_TOLERANCE,
            dampings=(0, 1),
            stop=lambda point: point.is_exact or has_run_off(point),
        )
        point, step = solution.point, solution.step
        if has_run_off(point) or (step is None and not point.is_exact):
            raise NoEstimateError(TOO_WEAK)
        if step is None or step.size <= _TOLERANCE:
            return point.b, point.fit
        return step.end, self.at(step.end, point.fit.initial)


class _Point(NamedTuple):
    """The fit at b. `slope` is Broyden's (1965) estimate of minus the derivative of the `gap`.

    That derivative is near the identity, since v is nearly orthogonal to (w, h).
    """

    inversion: Inversion
    b: Floats
    fit: Regression
    slope: Floats
    reach: float  # a longer step has run off, to where a fit may have no digits left

    @property
    def gap(self) -> Floats:
        return self.inversion.selection @ self.fit.estimate.coef - self.b

    @property
    def is_exact(self) -> bool:
        """Whether this is a root at which the scale is zero."""
        estimate = self.fit.estimate
        rounding = self.inversion.rows.rounding(estimate.coef)
        return estimate.scale == 0 and bool(np.abs(self.gap).max() <= rounding)

    def step(self, damping: float, /) -> newton.Step[_Point] | None:
        """The secant step or, with damping, the fixed-point step, which is never refused."""
        slope = newton.damped(self.slope, lambda: np.eye(len(self.b)), damping)
        if not np.linalg.det(slope) > 0:
            return None
        move = np.linalg.solve(slope, self.gap)
        if np.abs(move).max() > 2 * self.reach:
            return None

        def take() -> _Point | None:
            b = self.b + move
            moved = self._replace(b=b, fit=self.inversion.at(b, self.fit.initial))
            if not damping and moved.gap @ moved.gap >= self.gap @ self.gap:
                return None
            missed = self.gap - moved.gap - self.slope @ move
            return moved._replace(slope=self.slope + np.outer(missed, move) / (move @ move))

        scale = self.fit.estimate.scale or 1.0
        noise = ROUNDING * (1 + float(np.abs(self.fit.estimate.coef).sum())) / scale
        return newton.Step(self.b + move, float(np.linalg.norm(move)) / scale, take, noise)
