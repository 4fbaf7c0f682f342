"""From a design with absorbed factors to the regression within their levels (Lovell 1963)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from pyrobcens.core.absorption import Dummies, Projection
from pyrobcens.core.arrays import Floats, Ints, blocks, take_rows
from pyrobcens.core.basis import ROUNDING, Basis
from pyrobcens.core.linalg import gram, triangular_factor
from pyrobcens.core.messages import listed, quoted
from pyrobcens.core.rank import find_dependences
from pyrobcens.core.records import fields_of
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.build import choose_covariance
from pyrobcens.data.censoring.response import Status
from pyrobcens.data.design import Design
from pyrobcens.data.groupings import dummies_of
from pyrobcens.errors import CollinearityWarning, DataError, NoEstimateError, TooFewRowsError, warn
from pyrobcens.models.absorbed.design import AbsorbedDesign, Effects
from pyrobcens.models.absorbed.uninformative import KEPT, SINGLETON, Codes, reasons_to_leave_out

# The effects span a column of which they leave less than this share: a thousand times what the
# iteration may leave, and enough for numbers that were saved to twelve digits.
_SPANNED = 1e-9
# Above this least eigenvalue of their cosines, columns need no rotation.
_WELL_CONDITIONED = 1e-3
# A centre need only be roughly right, so about this many rows give it.
_SAMPLE_ROWS = 128
_INSTRUMENTS = " After | come the factors to absorb; instruments are written y ~ w + [x ~ z]."


@dataclass(frozen=True, eq=False)
class Panel:
    """A `design`, with what the effects leave of its conditioned columns `X` and response `y`.

    `projection` carries the weights, whether they are case weights or precisions. `taken` are the
    effects that it took from each column and, last, from the response.
    `instruments` is the same for the design's instruments.
    """

    design: AbsorbedDesign
    projection: Projection
    X: Floats
    y: Floats
    taken: Floats
    noise: Floats  # the rounding error of an entry of each column and, last, of the response
    whole: Design
    reasons: Codes
    instruments: Panel | None = None

    @property
    def dummies(self) -> Dummies:
        return self.projection.dummies

    @property
    def df_resid(self) -> float:
        return self.design.sampling.nobs - self.dummies.rank - self.X.shape[1]

    def rows(self) -> ArrayRows:
        """As ``Design.rows``: precision weights multiply the rows."""
        sampling, X, y = self.design.sampling, self.X, self.y
        if (root := self.design.root_precision) is not None:
            root = root / self.design.typical_root_precision
            X, y = (X.T * root).T, y * root
        return ArrayRows(X, y, sampling.case_weights, columns=sampling.columns)

    def rounding(self, coef: Floats) -> float:
        """The size below which a typical residual is only rounding error."""
        return float(self.noise @ np.append(np.abs(coef), 1))

    def effects(self, coef: Floats) -> Floats:
        """The conditioned effects that go with the residuals ``y - X coef``."""
        return self.taken @ np.append(-coef, 1)

    def fitted(self, effects: Floats) -> AbsorbedDesign:
        """The design of the results, given the effects of ``design.rows_of(response)``."""
        design, values = self.design, effects * self.design.basis.y_unit
        offset = self.dummies.expand(values)
        if design.offset is not None:
            offset += design.offset
        found = Effects(self.whole, self.reasons, design.absorbed, self.dummies, values)
        return replace(design, offset=offset, effects=found)


def absorb(
    design: Design,
    cov: str | None,
    choices: tuple[str, ...] = ("classical", "robust"),
    transform: Callable[[Floats], Floats] = lambda y: y,
) -> tuple[Panel, str]:
    """The panel, and its kind of standard error: "cluster" or one of the `choices`.

    Unless `cov` or the design says otherwise, the rows are clustered on the first factor. The model
    is linear in `transform` of the response.
    """
    if isinstance(design, AbsorbedDesign):
        design = replace(design, offset=design.stated_offset, effects=None)
    if design.sampling.clusters is None and (cov is None or str(cov) == "cluster"):
        kind, by_unit = "cluster", True
    else:
        kind, by_unit = choose_covariance(cov, design.sampling, choices), False
        kind = kind if design.sampling.clusters is None else "cluster"
    sides = None
    if design.censoring is not None:
        sides = design.censoring.status * (design.censoring.status != Status.INTERVAL.value)
    reasons = reasons_to_leave_out(dummies_of(design.absorbed), design.sampling.frequencies, sides)
    if reasons.all():
        raise _nothing_left(design, reasons)
    kept = design.take(np.flatnonzero(reasons == KEPT), drop_lost=True) if reasons.any() else design
    if by_unit:
        design, kept = _clustered_by_unit(design), _clustered_by_unit(kept)

    sampling, weights = kept.sampling, kept.sampling.case_weights
    if sampling.weight_type == "precision" and sampling.weights is not None:
        weights = sampling.weights / kept.typical_root_precision**2
    projection, y = Projection(dummies_of(kept.absorbed), weights), transform(kept.y)
    y = y if kept.offset is None else y - kept.offset
    panel = _within(kept, projection, y, design, reasons)
    if kept.instruments and design.instruments:
        first = replace(kept.instruments, sampling=sampling)
        instruments = _within(first, projection, y, design.instruments, reasons, design.names)
        own = replace(panel.design, instruments=instruments.design)
        panel = replace(panel, design=own, instruments=instruments)
    if (instrumented := panel.instruments or panel).df_resid <= 0:
        raise TooFewRowsError(
            f"The model has {instrumented.X.shape[1] + panel.dummies.rank:,} columns and effects "
            f"for {sampling.nobs:,} observations, which leaves none to estimate the scale."
            + f" {np.count_nonzero(reasons):,} more rows are fitted by their effects alone."
            * bool(reasons.any())
        )
    return panel, kind


def _clustered_by_unit(design: Design) -> Design:
    return replace(design, sampling=design.sampling.clustered_by(design.absorbed[0].codes))


def _within(
    design: Design,
    projection: Projection,
    y: Floats,
    whole: Design,
    reasons: Codes,
    named: tuple[str, ...] = (),
) -> Panel:
    """Project the effects off, leave out what they span, and condition the rest."""
    (n, p), dummies, weights = design.X.shape, projection.dummies, projection.weights
    V, step = np.empty((n, p + 1), order="F"), (n // _SAMPLE_ROWS) | 1
    centre = np.median(np.column_stack([design.X[::step], y[::step]]), axis=0)
    for column, values, middle in zip(V.T, [*design.X.T, y], centre, strict=True):
        np.subtract(values, middle, out=column)
    size = np.sqrt(np.vecdot(V.T if weights is None else V.T * weights, V.T) / n)
    taken = projection.effects(V)
    for column, effects in zip(V.T, taken.T, strict=True):
        column -= dummies.expand(effects)
    taken[dummies.places[0]] += centre
    noise = ROUNDING * (np.abs(centre) + size) + (len(dummies.sizes) > 1) * _SPANNED / 100 * size

    G = gram(V, weights) / n
    spread = np.sqrt(G.diagonal())
    least = _SPANNED * size + noise
    kept, rotation, near = _independent(V[:, :p], weights, G[:p, :p], least[:p])
    if close := [design.names[j] for j in near if design.names[j] not in named]:
        problem = "Very nearly collinear within levels, so their coefficients are poorly determined"
        warn(f"{problem}: {quoted(close)}.", CollinearityWarning)
    _report_spanned(design, whole, kept, spread[:p] <= least[:p], named)
    y_unit = float(spread[p] if spread[p] > least[p] else size[p] + abs(centre[p])) or 1.0
    basis = Basis(np.zeros(len(kept)), spread[kept], rotation, None, 0.0, y_unit)
    X = V[:, :p] if len(kept) == p else V[:, kept].copy(order="F")
    for rows in blocks(n):
        X[rows] /= spread[kept]
        if rotation is not None:
            X[rows] = X[rows] @ rotation
    V[:, p] /= y_unit
    T = np.zeros((p + 1, len(kept) + 1))
    T[kept, :-1], T[p, -1] = basis.jacobian / y_unit, 1 / y_unit

    own = fields_of(design, Design)
    if len(kept) < p:
        lost = (name for j, name in enumerate(design.names) if j not in kept)
        own["X"], own["encoder"] = design.X[:, kept], design.encoder.keeping(kept)
        own["collinear"] = (*design.collinear, *lost)
    own["basis"] = basis
    result = AbsorbedDesign(**own, stated_offset=design.offset)
    return Panel(result, projection, X, V[:, p], taken @ T, noise @ np.abs(T), whole, reasons)


def _independent(
    X: Floats, weights: Floats | None, G: Floats, least: Floats
) -> tuple[Ints, Floats | None, Ints]:
    """The columns more than `least` from the others' span, any rotation, and those barely so."""
    spread = np.sqrt(G.diagonal())
    kept = np.flatnonzero(spread > least)
    cosines = G[np.ix_(kept, kept)] / spread[kept] / spread[kept, None]
    noise = (least[kept] / spread[kept]).sum()
    if not len(kept) or np.linalg.eigvalsh(cosines)[0] > _WELL_CONDITIONED + noise**2:
        return kept, None, kept[:0]
    R = triangular_factor(X, None if weights is None else np.sqrt(weights))
    R = R[:, kept] / spread[kept] / np.sqrt(len(X))
    found = find_dependences(R, least[kept] / spread[kept], np.zeros(len(kept), bool))
    own = np.setdiff1d(np.arange(len(kept)), [d.column for d in found if d.exact])
    rotation = (
        solve_triangular(triangular_factor(R[:, own]), np.eye(len(own))) if len(own) else None
    )
    return kept[own], rotation, kept[[d.column for d in found if not d.exact]]


def _report_spanned(
    design: Design, whole: Design, kept: Ints, alone: Any, named: tuple[str, ...]
) -> None:
    """Name the columns that are left out, but for any that have been `named` already."""
    factors = [grouping.name for grouping in design.absorbed]
    causes = dict.fromkeys(whole.names, "redundant in the rows that remain")
    for j, name in enumerate(design.names):
        within = (g.name for g in design.absorbed if _is_constant(design.X[:, j], g.codes))
        if j in kept:
            del causes[name]
        elif unit := next(within, None):
            causes[name] = f"constant within {unit}"
        else:
            causes[name] = f"a combination of the effects{' and other columns' * (not alone[j])}"
    causes = {name: cause for name, cause in causes.items() if name not in named or not len(kept)}
    if not causes:
        return
    described = listed([f"{name!r} ({cause})" for name, cause in causes.items()])
    hint = _INSTRUMENTS * bool(set(factors) & set(design.variables))
    if not len(kept):
        raise NoEstimateError(
            f"The effects of {quoted(factors)} span every column: {described}. Only what varies "
            f"within their levels has a coefficient.{hint}"
        )
    warn(f"Left out, as the absorbed effects span them: {described}.{hint}", CollinearityWarning)


def _is_constant(values: Floats, codes: Ints) -> bool:
    one_each = np.empty(codes.max() + 1)
    one_each[codes] = values
    return bool((one_each[codes] == values).all())


def _nothing_left(design: Design, reasons: Codes) -> Exception:
    factors = [grouping.name for grouping in design.absorbed]
    if (reasons == SINGLETON).all():
        return DataError(
            f"No rows remain: each is alone in a level of {quoted(factors)}, or is once the others "
            f"are left out, and so is fitted by an effect of its own.{_INSTRUMENTS}"
        )
    return NoEstimateError(
        f"No rows remain: all lie in levels of {quoted(factors)} that are wholly censored on one "
        "side, and so have an infinite effect."
    )


def population(design: AbsorbedDesign) -> AbsorbedDesign:
    """The fitted rows and those of wholly censored units, whose offsets are infinite."""
    assert design.effects is not None
    whole, reasons = design.effects.whole, design.effects.reasons
    rows = np.flatnonzero(reasons != SINGLETON)
    if len(rows) == len(design.y):
        return design
    offset = np.copysign(np.inf, reasons[rows], dtype=float)
    offset[reasons[rows] == KEPT] = design.offset
    taken, columns = whole.take(rows, drop_lost=True), np.isin(whole.names, design.names)
    own = fields_of(taken, Design)
    own |= {name: getattr(design, name) for name in ("encoder", "basis", "collinear")}
    own |= {"X": take_rows(whole.X[:, columns], rows), "offset": offset}
    return AbsorbedDesign(**own, stated_offset=taken.offset, effects=design.effects)
