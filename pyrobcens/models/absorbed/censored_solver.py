"""Newton's method for a censored likelihood with absorbed effects.

Steps are in Olsen's (1978) parameters, in which the log-likelihood of a log-concave distribution
is concave. Each is a weighted regression, from which the effects leave by their Schur complement.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pyrobcens.core import newton
from pyrobcens.core.absorption import TOLERANCE, Dummies, Projection
from pyrobcens.core.arrays import BLOCK_ROWS, Floats, Ints, take_rows
from pyrobcens.core.distributions import Distribution, Gaussian
from pyrobcens.core.linalg import gram, total, weighted
from pyrobcens.core.symmetric import solve_positive
from pyrobcens.data.censoring.response import Status
from pyrobcens.errors import ConvergenceError
from pyrobcens.models.censored.contributions import Span, contributions

_MAX_STEPS = 1000
# One step may shrink the precision by at most this share of itself.
_MOST_SHRINKAGE = 0.9
# A step is halved at most so often before a more damped one is tried; the most damped, far more.
_HALVINGS, _LAST_HALVINGS = 2, 60
# A step's effects are solved for to this share of the last step, and never worse than the second.
_INEXACT, _ROUGHEST = 1e-3, 1e-4


@dataclass(frozen=True, eq=False)
class PanelLikelihood:
    """Rows sorted by status, each of which has its slice in `groups`.

    `end` is a row's value, its limit or, with `width`, the lower end of its interval.
    """

    distribution: Distribution
    free_scale: bool
    X: Floats
    end: Floats
    width: Floats | None
    weights: Floats | None
    dummies: Dummies
    groups: dict[Status, slice]
    order: Ints  # the rows' first positions
    lost: float = 0.0  # degrees of freedom, each of which adds log sigma

    @classmethod
    def of(
        cls,
        distribution: Distribution,
        free_scale: bool,
        X: Floats,
        end: Floats,
        width: Floats | None,
        status: np.ndarray,
        projection: Projection,
    ) -> PanelLikelihood:
        found = {s: np.flatnonzero(status == s.value) for s in Status}
        stops, order = np.cumsum([len(at) for at in found.values()]), np.hstack([*found.values()])
        groups = {s: slice(k - len(at), k) for (s, at), k in zip(found.items(), stops, strict=True)}
        width, weights = (v if v is None else v[order] for v in (width, projection.weights))
        rows = take_rows(X, order), end[order], width, weights, projection.dummies.take(order)
        return cls(distribution, free_scale, *rows, groups, order)

    @cached_property
    def count(self) -> float:
        return len(self.end) if self.weights is None else float(self.weights.sum())

    def blocks(self) -> Iterator[tuple[Status, slice]]:
        for status, group in self.groups.items():
            for start in range(group.start, group.stop, BLOCK_ROWS):
                yield status, slice(start, min(start + BLOCK_ROWS, group.stop))

    def in_first_order(self, values: Floats) -> Floats:
        result = np.empty(len(values))
        result[self.order] = values
        return result

    def moments(self, rows: slice, weights: Floats | None) -> tuple[Floats, Floats]:
        """``X'WX`` and ``D'WX`` of some rows."""
        X, dummies = self.X[rows], self.dummies.take(rows)
        sums = [dummies.sums(weighted(column, weights)) for column in X.T]
        return gram(X, weights), np.array(sums).T

    @cached_property
    def steady(self) -> tuple[slice, Floats, Floats]:
        """Gaussian exact rows have a Newton weight of one, and so the same moments at each step."""
        is_gaussian = isinstance(self.distribution, Gaussian)
        rows = self.groups[Status.EXACT] if is_gaussian else slice(0, 0)
        return rows, *self.moments(rows, None if self.weights is None else self.weights[rows])


class Profile(NamedTuple):
    """The equations of the slopes and the precision, once the effects have left them.

    `effects` are the regressions on the dummies of each of their columns and, last, of the scores.
    """

    gradient: Floats
    information: Floats
    effects: Floats
    decrement: float  # that of the effects alone
    projection: Projection


@dataclass(eq=False)
class Point:
    """The likelihood at some parameters, with each row's derivatives in units of the scale.

    `score` and `scale_score` are the first in the linear predictor and in the log scale. `weight`
    and `cross` are minus the second in it, and in it and the precision. None has the case weights.
    """

    likelihood: PanelLikelihood
    coef: Floats
    effects: Floats
    scale: float
    last_size: float = 1.0

    def __post_init__(self) -> None:
        own, inverse = self.likelihood, 1 / self.scale
        self.score, self.scale_score, self.weight, self.cross = np.empty((4, len(own.end)))
        self.value, self.curvature = own.lost * np.log(self.scale), -own.lost
        for status, rows in own.blocks():
            eta = own.X[rows] @ self.coef + own.dummies.take(rows).expand(self.effects)
            z, span = (own.end[rows] - eta) * inverse, None
            if status is Status.INTERVAL and own.width is not None:
                width = own.width[rows] * inverse
                span = Span(z + width, width)
            terms = contributions(own.distribution, status, z, span)
            self.score[rows], self.scale_score[rows] = terms.e, terms.t
            np.negative(terms.ee, out=self.weight[rows])
            np.add(terms.et, terms.e, out=self.cross[rows])
            v = None if own.weights is None else own.weights[rows]
            self.value += total(terms.value, v)
            self.curvature -= total(terms.tt, v) + total(terms.t, v)
            if status is Status.EXACT:
                self.value -= np.log(self.scale) * (len(z) if v is None else v.sum())

    def profile(self, damping: float = 0.0) -> Profile:
        """Damping draws the rows' weights towards one, and so steadies units far in a tail."""
        own, weight, k = self.likelihood, self.weight, len(self.coef) + self.likelihood.free_scale
        if not isinstance(own.distribution, Gaussian):
            weight = weight + self._restraint()
        if damping:
            weight = np.maximum(weight, damping + (1 - damping) * weight.clip(min=0))
        w, e, q = (weighted(values, own.weights) for values in (weight, self.score, self.cross))
        steady, G, sums = own.steady
        more = own.moments(slice(steady.stop, None), w[steady.stop :])
        Xq = q @ own.X
        information = np.block([[G + more[0], Xq[:, None]], [Xq, np.array(self.curvature)]])[:k, :k]
        gradient = np.append(e @ own.X, -total(self.scale_score, own.weights) - own.lost)[:k]
        columns = [*(sums + more[1]).T, own.dummies.sums(q)][:k]
        sums, projection = np.array([*columns, own.dummies.sums(e)]).T, Projection(own.dummies, w)
        # The scores' own effects are the step. The others' errors are multiplied by it.
        share = min(_INEXACT * self.last_size, _ROUGHEST)
        lengths = np.sqrt(np.abs(information.diagonal()))
        error = np.append(lengths * share, own.count**0.5 * share * min(self.last_size, 1.0))
        effects = projection.solve(sums, error.clip(min=TOLERANCE * own.count**0.5))
        taken = sums.T @ effects
        information = information - (taken[:k, :k] + taken[:k, :k].T) / 2
        return Profile(gradient - taken[:k, k], information, effects, taken[k, k], projection)

    def _restraint(self) -> Floats:
        """The further weight for each row that keeps its unit's step from overshooting.

        Among many units some always lie where heavy tails leave little or negative curvature.
        Damping all for their sake would slow the rest. At the maximum none needs any.
        """
        own = self.likelihood
        units = own.dummies.only([int(np.argmax(own.dummies.sizes))])
        pull, curvature = (units.sums(weighted(v, own.weights)) for v in (self.score, self.weight))
        residuals = own.end - own.X @ self.coef - own.dummies.expand(self.effects)
        counts = units.sums(own.weights)
        reach = 1 + units.sums(weighted(np.abs(residuals), own.weights)) / (2 * self.scale * counts)
        return units.expand((np.abs(pull) / reach - curvature).clip(min=0) / counts)

    @cached_property
    def newton_profile(self) -> Profile | None:
        """None where the likelihood is not concave in the effects."""
        try:
            return self.profile()
        except ConvergenceError:
            return None

    def step(self, damping: float, /) -> newton.Step[Point] | None:
        found = self.profile(damping) if damping else self.newton_profile
        if found is None:
            return None
        step = solve_positive(found.information, found.gradient)
        if step is None and damping == 1:  # the scale alone is then to blame, so it moves alone
            values, vectors = np.linalg.eigh(found.information)
            step = vectors @ (found.gradient @ vectors / np.abs(values))
        if step is None:
            return None
        moves = found.effects @ np.append(-step, 1)
        size = (abs(float(found.gradient @ step) + found.decrement) / self.likelihood.count) ** 0.5
        step = step if self.likelihood.free_scale else np.append(step, 0.0)
        noise = TOLERANCE * (1 + (1 + np.abs(self.coef).sum()) / self.scale / 1000)
        search = partial(self._line_search, step, moves, size, damping)
        return newton.Step(np.hstack(self._moved(step, moves)), size, search, noise)

    def _moved(self, step: Floats, moves: Floats) -> tuple[Floats, Floats, float]:
        scale = self.scale / (1 + step[-1])
        return self.coef + scale * step[:-1], self.effects + scale * moves, scale

    def _line_search(
        self, step: Floats, moves: Floats, size: float, damping: float
    ) -> Point | None:
        length = _MOST_SHRINKAGE / max(-step[-1], _MOST_SHRINKAGE)
        for _ in range(_LAST_HALVINGS if damping == 1 else _HALVINGS):
            moved = Point(self.likelihood, *self._moved(length * step, length * moves), size)
            is_short = size < newton.SHORT_STEP and abs(moved.value - self.value) < self._slack
            if moved.value > self.value or is_short:
                return moved
            length /= 2
        return None

    @property
    def _slack(self) -> float:
        """What a short step may seem to lose through rounding."""
        return self.likelihood.count * newton.SHORT_STEP**2 * (1 + newton.SHORT_STEP / self.scale)


def maximise(
    start: Point, least_scale: float = 0.0, least_information: float = 0.0
) -> tuple[Point, bool]:
    """The last point, and whether it is the maximum.

    The iteration stops early if the scale collapses, or the information on some direction does.
    """

    def is_lost(point: Point) -> bool:
        if point.scale < least_scale or point.newton_profile is None:
            return point.scale < least_scale
        values = np.linalg.eigvalsh(point.newton_profile.information)
        return bool(np.abs(values).min() < least_information)

    solution = newton.solve(start, max_steps=_MAX_STEPS, stop=is_lost)
    point, step, p = solution.point, solution.step, len(start.coef)
    if step is None or step.size < 10 * newton.TOLERANCE:
        return point, step is not None
    return Point(point.likelihood, step.end[:p], step.end[p:-1], step.end[-1], step.size), True
