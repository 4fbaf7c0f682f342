"""Marginal effects of the variables of a censored model, with their gradients.

A prediction is ``m(eta, t)``, where ``eta = x'b`` and ``t = w'd`` is the log scale. The effect of a
variable v is the mean of ``m_eta deta/dv + m_t dt/dv``, or of a difference in m.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.messages import one_of
from pyrobcens.core.scales import scale_from_log
from pyrobcens.data.design import Design
from pyrobcens.data.formula.variation import Changes, Varied
from pyrobcens.data.newdata import EncodedRows, read_settings, rows_for, rows_with
from pyrobcens.data.table import Frame, PerRow, from_frame
from pyrobcens.errors import DataError, NoEstimateError
from pyrobcens.inference.separation import FreeDirections, Separation
from pyrobcens.results.outcomes import SCALE_STEP, Outcome
from pyrobcens.results.targets import Target, limit_options

Effect = tuple[str, float, Floats]


# The step in the log scale for a derivative of what may itself be a central difference.
_LONGER_STEP = 3e-4


def evaluation_rows(
    design: Design,
    at: Any | Frame,
    kind: str,
    left: PerRow,
    right: PerRow,
    offset: PerRow,
    given_weights: PerRow,
) -> tuple[EncodedRows, Floats, bool]:
    """The rows to take effects on, their shares, and whether to average them before predicting."""
    table = None if isinstance(at, str) else from_frame(at)
    if table is not None and set(design.variables) <= set(table.names):
        options = limit_options(design, kind, left, right, fitted=False)
        column = design.weights_column
        if given_weights is not None or column in table.names:
            options["weights"] = column if given_weights is None else given_weights
        rows = rows_for(design, at, offset, **options)
        if not len(rows.X):
            raise DataError("at= has no complete row.")
        found = rows.extra["weights"] if "weights" in options else _fitted_weights(design, rows)
        if not (np.isfinite(found).all() and found.min() >= 0 and found.any()):
            raise DataError("The weights of at= must be finite, not negative, and not all zero.")
        return rows, np.broadcast_to(found, len(rows.X)) / found.mean() / len(rows.X), False
    if given_weights is not None:
        raise DataError("weights= is for a frame in at=; the fitted rows keep their own weights.")
    rows = rows_for(design, None, offset, **limit_options(design, kind, left, right, fitted=True))
    weights = design.sampling.weights
    shares = np.full(len(rows.X), 1 / len(rows.X)) if weights is None else weights / weights.sum()
    if table is not None:
        return rows_with(design, rows, read_settings(design, table)), shares, False
    if one_of("at", at, ("average", "mean")) == "average":
        return rows, shares, False
    varied = [Varied(p.encoder, rows.variables, rows.labels) for p in design.predictors]
    means = {
        name: replace(column, values=np.array([shares @ column.values]))
        for name, column in rows.variables.items()
        if not any(v.levels(name) for v in varied)
    }
    rows = rows_with(design, rows, means)
    return (
        replace(rows, extra={k: np.array([shares @ v]) for k, v in rows.extra.items()}),
        shares,
        True,
    )


def _fitted_weights(design: Design, rows: EncodedRows) -> Floats:
    """The fit's weights if these are rows of the fit, and otherwise equal ones.

    They are if they have its labels and, in some column, its values: others may have been set.
    """
    weights, index, labels = design.sampling.weights, design.index, rows.labels
    if weights is None or not (index.is_unique or index.equals(labels)):
        return np.ones(1)
    places = np.arange(len(index)) if index.equals(labels) else index.get_indexer(labels)
    same = (
        np.array_equal(rows.X[:, j], design.X[places, j]) and np.ptp(rows.X[:, j]) > 0
        for j in range(design.X.shape[1])
    )
    return weights[places] if places.min() >= 0 and any(same) else np.ones(1)


@dataclass(frozen=True)
class _Index:
    """One linear index, eta or t, on the evaluation rows."""

    X: Floats
    coef: Floats
    shares: Floats | None  # given if the rows are averaged before predicting
    free: FreeDirections | None  # given if the index can be infinite or undetermined

    def collapsed(self, values: Any) -> Any:
        if self.shares is None or np.size(values) == 1:
            return values
        return np.atleast_1d(self.shares @ values)

    @cached_property
    def columns(self) -> Floats:
        return self.X if self.shares is None or len(self.X) == 1 else (self.shares @ self.X)[None]

    @cached_property
    def value(self) -> Floats:
        return self.columns @ self.coef

    def limits(self, changes: Changes) -> Any:
        """What takes the index to its limit once some columns change: 0 where it is finite."""
        if self.free is None:
            return 0.0
        columns = self.columns.copy()
        for j, column in changes:
            columns[:, j] = self.collapsed(column)
        return self.free.limits(columns)

    def times(self, weights: Floats) -> Floats:
        """``X' weights``."""
        return weights.sum() * self.columns[0] if len(self.columns) == 1 else weights @ self.columns

    def combination(self, changes: Changes) -> Any:
        """These columns times their coefficients."""
        return sum(self.coef[j] * self.collapsed(column) for j, column in changes)

    def place(self, gradient: Floats, changes: Changes, weights: Floats) -> Floats:
        """Zeros like `gradient`, but with ``column' weights`` for each changed column."""
        result, total = np.zeros_like(gradient), weights.sum()
        for j, column in changes:
            column = self.collapsed(column)
            result[j] = total * np.sum(column) if np.size(column) == 1 else weights @ column
        return result


class _Mean(NamedTuple):
    value: float
    gradient: Floats
    finite: Bools  # the rows whose linear predictor is


@dataclass(frozen=True)
class _Surface:
    """The prediction over the evaluation rows, and its response to each variable."""

    target: Target
    location: _Index
    scale: _Index
    offset: Floats | float
    shares: Floats

    def at(self, shift: Any, log_stretch: Any) -> Outcome:
        return self.target(
            self.location.value + self.offset + shift,
            scale_from_log(self.scale.value + log_stretch),
        )

    def stretched(self, step: float) -> Outcome:
        """The prediction as the rows are, with the log scale moved by `step`."""
        return self.at(self.limits[0], self.limits[1] + step)

    @cached_property
    def limits(self) -> tuple[Any, Any]:
        return self.location.limits([]), self.scale.limits([])

    @cached_property
    def curvatures(self) -> tuple[Floats, Floats, Floats]:
        """m_eta and its derivatives in eta and t, from a slightly wider and narrower scale."""
        wide, narrow = self.stretched(SCALE_STEP), self.stretched(-SCALE_STEP)
        in_eta, in_t = (
            (wide.d_eta_eta + narrow.d_eta_eta) / 2,
            (wide.d_eta - narrow.d_eta) / (2 * SCALE_STEP),
        )
        return (wide.d_eta + narrow.d_eta) / 2, in_eta, in_t

    @cached_property
    def scale_curvatures(self) -> tuple[Floats, Floats]:
        """m_t and its derivative in t, which only a variable of the scale formula needs."""
        wide, narrow = self.stretched(_LONGER_STEP), self.stretched(-_LONGER_STEP)
        return self.stretched(0).d_t, (wide.d_t - narrow.d_t) / (2 * _LONGER_STEP)

    def slope(self, in_location: Changes, in_scale: Changes) -> tuple[float, Floats]:
        """The mean derivative, given those of the columns, and its gradient in (b, d)."""
        m_e, m_ee, m_et = self.curvatures
        m_t, m_tt = self.scale_curvatures if in_scale else (np.zeros(1), np.zeros(1))
        d_eta = self.shares * self.location.combination(in_location)
        d_t = self.shares * self.scale.combination(in_scale) if in_scale else np.zeros(1)
        b = self.location.times(m_ee * d_eta + m_et * d_t)
        d = self.scale.times(m_et * d_eta + m_tt * d_t)
        b += self.location.place(b, in_location, self.shares * m_e)
        d += self.scale.place(d, in_scale, self.shares * m_t) if in_scale else 0
        return float((m_e * d_eta + m_t * d_t).sum()), np.append(b, d)

    def means(self, settings: Sequence[tuple[Changes, Changes]]) -> Iterator[_Mean]:
        """The mean prediction with some columns replaced, for each setting."""
        indexes = (self.location, self.scale)
        replaced = [[j for j, _ in changes] for changes in settings[0]]
        removed = [i.columns[:, js] @ i.coef[js] for i, js in zip(indexes, replaced, strict=True)]
        for setting in settings:
            moves = [
                i.combination(c) - r + i.limits(c)
                for i, c, r in zip(indexes, setting, removed, strict=True)
            ]
            outcome, gradients = self.at(*moves), []
            for index, changes, js, slope in zip(
                indexes, setting, replaced, (outcome.d_eta, outcome.d_t), strict=True
            ):
                weights = self.shares * slope
                gradients.append(index.times(weights))
                gradients[-1][js] = index.place(gradients[-1], changes, weights)[js]
            value = float((self.shares * outcome.value).sum())
            yield _Mean(value, np.concatenate(gradients), np.isfinite(outcome.eta))


def effects(
    design: Design,
    coefficients: Sequence[Floats],
    target: Target,
    rows: EncodedRows,
    shares: Floats,
    collapse: bool,
    separation: Separation | None,
) -> tuple[list[str], Floats, Floats]:
    """The names of the effects, their values, and their gradients in the user's (b, d)."""
    varied = [Varied(p.encoder, rows.variables, rows.labels) for p in design.predictors]
    before = shares if collapse else None
    free = [*(separation.free if separation else ()), None, None]
    # Linear effects do not depend on where the linear predictor is, even if that is at infinity.
    location = _Index(rows.X, coefficients[0], before, None if target.is_linear else free[0])
    scale_X = np.ones((1, 1)) if rows.scale_X is None else rows.scale_X
    scale = _Index(scale_X, coefficients[1], before, free[1] if target.uses_scale else None)
    if collapse and np.any(location.limits([])):
        raise NoEstimateError(
            "The linear predictor is not finite at the means, because some coefficients are not. "
            "Use at='average', or set the variables in a dict or frame."
        )
    offset = 0.0 if rows.offset is None else location.collapsed(rows.offset)
    surface = _Surface(target, location, scale, offset, np.ones(1) if collapse else shares)
    found = [
        effect
        for name in design.variables
        if any(v.uses(name) for v in varied)
        for effect in _effects_of(name, design, varied, surface)
    ]
    size = len(location.coef) + len(scale.coef)
    gradients = np.reshape([gradient for _, _, gradient in found], (len(found), size))
    return [name for name, _, _ in found], np.array([value for _, value, _ in found]), gradients


def _effects_of(
    name: str, design: Design, varied: list[Varied], surface: _Surface
) -> Iterator[Effect]:
    def in_both(changes: list[Changes]) -> tuple[Changes, Changes]:
        return changes[0], changes[1] if len(changes) > 1 else []

    levels = next(filter(None, (v.levels(name) for v in varied)), None)
    if levels is None:
        slopes = in_both([v.derivatives(name, design.variables[name].values) for v in varied])
        value, gradient = surface.slope(*slopes)
        # A number that enters only through steps, such as I(x > 0), has no derivative to report.
        yield (name, value, gradient) if any(slopes) else (name, np.nan, gradient * np.nan)
        return
    means = surface.means([in_both([v.set_to(name, value) for v in varied]) for _, value in levels])
    base = next(means)
    for (label, _), mean in zip(levels[1:], means, strict=True):
        # The delta method would take a level at infinity for certain.
        has_error = np.array_equal(mean.finite, base.finite)
        gradient = mean.gradient - base.gradient
        yield label, mean.value - base.value, gradient if has_error else gradient * np.nan
