"""Marginal effects of the variables of a censored model, with their gradients.

A prediction is ``m(eta, t)``, where ``eta = x'b`` and ``t = w'd`` is the log scale. The effect of a
variable v is the mean of ``m_eta deta/dv + m_t dt/dv``, or of a difference in m.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import one_of
from pyrobcens.data.design import Design
from pyrobcens.data.formula.variation import Changes, Varied
from pyrobcens.data.newdata import EncodedRows, read_settings, rows_for, rows_with
from pyrobcens.data.table import Frame, PerRow, from_frame
from pyrobcens.errors import DataError
from pyrobcens.results.outcomes import Outcome
from pyrobcens.results.targets import Target, limit_options

Effect = tuple[str, float, Floats]


def evaluation_rows(
    design: Design, at: Any | Frame, kind: str, left: PerRow, right: PerRow, offset: PerRow
) -> tuple[EncodedRows, Floats, bool]:
    """The rows to take effects on, their shares, and whether to average them before predicting."""
    table = None if isinstance(at, str) else from_frame(at)
    if table is not None and set(design.variables) <= set(table.names):
        rows = rows_for(
            design, at, offset, **limit_options(design, kind, left, right, fitted=False)
        )
        if not len(rows.X):
            raise DataError("at= has no complete row.")
        return rows, np.full(len(rows.X), 1 / len(rows.X)), False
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


@dataclass(frozen=True)
class _Index:
    """One linear index, eta or t, on the evaluation rows."""

    X: Floats
    coef: Floats
    shares: Floats | None  # given if the rows are averaged before predicting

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


@dataclass(frozen=True)
class _Surface:
    """The prediction over the evaluation rows, and its response to each variable."""

    target: Target
    location: _Index
    scale: _Index
    offset: Floats | float
    shares: Floats

    def at(self, shift: Any = 0.0, log_stretch: Any = 0.0) -> Outcome:
        return self.target(
            self.location.value + self.offset + shift, np.exp(self.scale.value + log_stretch)
        )

    @cached_property
    def curvatures(self) -> tuple[Floats, Floats, Floats]:
        """m_eta and its derivatives in eta and t, from a slightly wider and narrower scale."""
        step = 1e-5
        wide, narrow = self.at(0, step), self.at(0, -step)
        in_eta, in_t = (
            (wide.d_eta_eta + narrow.d_eta_eta) / 2,
            (wide.d_eta - narrow.d_eta) / (2 * step),
        )
        return (wide.d_eta + narrow.d_eta) / 2, in_eta, in_t

    @cached_property
    def scale_curvatures(self) -> tuple[Floats, Floats]:
        """m_t and its derivative in t, which only a variable of the scale formula needs."""
        step = 3e-4
        return self.at().d_t, (self.at(0, step).d_t - self.at(0, -step).d_t) / (2 * step)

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

    def means(self, settings: Sequence[tuple[Changes, Changes]]) -> Iterator[tuple[float, Floats]]:
        """The mean prediction with some columns replaced, and its gradient, for each setting."""
        indexes = (self.location, self.scale)
        replaced = [[j for j, _ in changes] for changes in settings[0]]
        removed = [i.columns[:, js] @ i.coef[js] for i, js in zip(indexes, replaced, strict=True)]
        for setting in settings:
            moves = [
                i.combination(c) - r for i, c, r in zip(indexes, setting, removed, strict=True)
            ]
            outcome, gradients = self.at(*moves), []
            for index, changes, js, slope in zip(
                indexes, setting, replaced, (outcome.d_eta, outcome.d_t), strict=True
            ):
                weights = self.shares * slope
                gradients.append(index.times(weights))
                gradients[-1][js] = index.place(gradients[-1], changes, weights)[js]
            yield float((self.shares * outcome.value).sum()), np.concatenate(gradients)


def effects(
    design: Design,
    coefficients: Sequence[Floats],
    target: Target,
    rows: EncodedRows,
    shares: Floats,
    collapse: bool,
) -> tuple[list[str], Floats, Floats]:
    """The names of the effects, their values, and their gradients in the user's (b, d)."""
    varied = [Varied(p.encoder, rows.variables, rows.labels) for p in design.predictors]
    before = shares if collapse else None
    location = _Index(rows.X, coefficients[0], before)
    scale = _Index(
        np.ones((1, 1)) if rows.scale_X is None else rows.scale_X, coefficients[1], before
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
    base, base_gradient = next(means)
    for (label, _), (value, gradient) in zip(levels[1:], means, strict=True):
        yield label, value - base, gradient - base_gradient
