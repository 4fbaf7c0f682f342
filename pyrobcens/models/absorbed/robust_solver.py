"""The M equations ``sum v psi(r / s) (x, d) = 0`` for slopes and effects together, at a fixed s.

Newton's step is a regression with weights psi', from which the effects leave by projection. Among
many units, some always lie where that step would fail, such as two rows about to part. So before
each step those units' own equations are solved, one unknown at a time.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrobcens.core import newton
from pyrobcens.core.absorption import TOLERANCE, Projection
from pyrobcens.core.arrays import Floats, Ints, blocks
from pyrobcens.core.linalg import gram, inverse_root
from pyrobcens.core.losses.families import BoundedLoss, Loss
from pyrobcens.errors import ConvergenceError, NoEstimateError
from pyrobcens.models.absorbed.pairs import RobustPanel

_MAX_STEPS, _MAX_UNIT_STEPS = 5000, 200
# Huber's loss is flat in the effect of a level whose rows all lie on its straight parts.
_CONVEX_DAMPINGS = (1e-4, *newton.DAMPINGS[1:])
# A unit is left to the joint step once its own is below this many scales, times the share of its
# weight that its curvature has; or once its score is below the second share of its weight.
_NEAR, _NO_SCORE = 0.05, 1e-13
# A Newton step moves an effect by at most so many scales, which keeps it in its basin. A unit that
# has not passed its root after a few such steps takes ever longer ones.
_STRIDE, _FEW_STEPS = 0.5, 6
# The error left in a step's effects, as a share of the scores, need only be that of the step.
_LOOSEST = 1e-3


@dataclass(frozen=True)
class Root:
    """The moves of the slopes and effects from the start, and the residuals there, in scales."""

    coef: Floats
    effects: Floats
    residuals: Floats


def solve_equations(panel: RobustPanel, loss: Loss) -> Root:
    """The root that descent reaches. The y of `panel` is the start's residual over the scale."""
    start = Root(np.zeros(panel.X.shape[1]), np.zeros(sum(panel.dummies.sizes)), panel.y)
    dampings = newton.DAMPINGS if isinstance(loss, BoundedLoss) else _CONVEX_DAMPINGS
    point = _Point(_Equations(panel, loss), start, 1.0)
    solution = newton.solve(point, max_steps=_MAX_STEPS, dampings=dampings)
    if solution.step is None:
        raise ConvergenceError(
            f"The M-estimate did not settle in {_MAX_STEPS:,} steps. Try a higher efficiency, or "
            "leave out levels that have very few rows."
        )
    return solution.point.end


def rejected_every_row() -> NoEstimateError:
    return NoEstimateError(
        "The rows that could determine some coefficient were all rejected as outliers. Drop terms "
        "that vary within very few units, or raise the efficiency."
    )


@dataclass(frozen=True)
class _Equations:
    panel: RobustPanel
    loss: Loss

    def terms(self, residuals: Floats, rows: Any = slice(None)) -> Floats:
        """For some `rows`, as four rows: the weighted rho, psi, psi' and psi / u."""
        v, precision = (
            w if w is None else w[rows] for w in (self.panel.weights, self.panel.precision)
        )
        u, terms = (
            residuals if precision is None else residuals * np.sqrt(precision),
            np.empty((4, len(residuals))),
        )
        for part in blocks(len(u)):
            terms[0, part], terms[3, part], terms[2, part] = self.loss.terms(u[part])
        if precision is not None:
            terms[2:] *= precision
        if v is not None:
            terms[0] *= v
            terms[2:] *= v
        np.multiply(terms[3], residuals, out=terms[1])
        return terms

    def settle(self, residuals: Floats, terms: Floats, codes: Ints, size: int) -> Floats:
        """Move each level that is not near a minimum to one, updating `residuals` and `terms`.

        It is Newton's method, with bisection once the root is bracketed. Return the moves.
        """
        moves, levels, rows = np.zeros(size), np.arange(size), np.zeros(0, np.intp)
        low, high, own = np.full(size, -np.inf), np.full(size, np.inf), terms
        for count in range(_MAX_UNIT_STEPS):
            score, slope, weight = (np.bincount(codes, each, len(levels)) for each in own[1:])
            pending = weight * (np.abs(score) - _NO_SCORE * weight) > _NEAR * slope * np.abs(slope)
            if not pending.any():
                break
            kept = np.flatnonzero(pending[codes])
            rows, codes = rows[kept] if count else kept, (pending.cumsum() - 1)[codes[kept]]
            levels, score, slope, low, high = (
                a[pending] for a in (levels, score, slope, low, high)
            )
            here, stride = moves[levels], _STRIDE * 2.0 ** max(count - _FEW_STEPS, 0)
            low, high = np.where(score >= 0, here, low), np.where(score >= 0, high, here)
            with np.errstate(all="ignore"):
                step = np.where(slope > 0, score / slope, np.where(score >= 0, np.inf, -np.inf))
                end = here + step.clip(-stride, stride)
                moves[levels] = end = np.where((low < end) & (end < high), end, (low + high) / 2)
            residuals[rows] -= (end - here)[codes]
            terms[:, rows] = own = self.terms(residuals[rows], rows)
        return moves


class _Point:
    """The equations at some `root`, once every unit is near its own minimum."""

    def __init__(self, equations: _Equations, root: Root, last_size: float) -> None:
        self.equations, self.last_size, panel = equations, last_size, equations.panel
        residuals, effects = root.residuals.copy(), root.effects.copy()
        self.terms = equations.terms(residuals)
        units = panel.dummies.places[panel.largest]
        effects[units] += equations.settle(residuals, self.terms, panel.units, len(effects[units]))
        self.root = self.end = Root(root.coef, effects, residuals)

    def step(self, damping: float) -> newton.Step[_Point] | None:
        panel, (_, scores, slopes, weights) = self.equations.panel, self.terms
        try:
            coef, effects = self._moves(scores, newton.damped(slopes, lambda: weights, damping))
        except (ConvergenceError, NoEstimateError):
            if damping == 1:
                raise
            return None
        if damping < 1:
            units = panel.dummies.places[panel.largest]
            effects[units] = effects[units].clip(-_STRIDE, _STRIDE)
            effects = effects.clip(-2 * _STRIDE, 2 * _STRIDE)
        change = panel.X @ coef + panel.dummies.expand(effects)
        size = float(np.sqrt(change @ (weights * change) / weights.sum()))
        root = self.root
        self.end = end = Root(root.coef + coef, root.effects + effects, root.residuals - change)

        def take() -> _Point | None:
            moved = _Point(self.equations, end, size)
            is_safe = damping == 1 or size < newton.SHORT_STEP
            return moved if is_safe or np.sum(moved.terms[0] - self.terms[0]) < 0 else None

        return newton.Step(end.coef, size, take)

    def _moves(self, scores: Floats, curvatures: Floats) -> tuple[Floats, Floats]:
        """Those of the slopes and of the effects, by the Schur complement of the effects."""
        X, dummies = self.equations.panel.X, self.equations.panel.dummies
        sums = np.array([*(dummies.sums(x * curvatures) for x in X.T), dummies.sums(scores)]).T
        G = gram(X, curvatures)
        lengths = np.sqrt(np.append(np.abs(G.diagonal()), np.abs(curvatures).sum()))
        shares = np.append(np.full(len(G), _LOOSEST), _LOOSEST * min(self.last_size, 1) ** 2)
        solved = Projection(dummies, curvatures).solve(
            sums, np.maximum(shares, TOLERANCE) * lengths
        )
        T = inverse_root(G - sums[:, :-1].T @ solved[:, :-1])
        if T is None:
            raise rejected_every_row()
        coef = T @ ((scores @ X - sums[:, :-1].T @ solved[:, -1]) @ T)
        return coef, solved[:, -1] - solved[:, :-1] @ coef
