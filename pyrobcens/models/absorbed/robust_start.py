"""A start for robust fits with absorbed effects: slopes and a scale, and then the effects.

Demeaning would spread an outlier over its unit, and an S-scale with a dummy for each unit collapses
in short panels. Differences of rows within units have neither fault (Aquaro and Cizek 2013).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyrobcens.core.absorption import Dummies, Projection
from pyrobcens.core.arrays import Floats, blocks, take_rows
from pyrobcens.core.conditioning import condition
from pyrobcens.core.losses.families import Bisquare, BoundedLoss
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.scales import NORMAL_QUARTILE, median
from pyrobcens.errors import NoEstimateError, SearchWarning, muted, warn
from pyrobcens.models.absorbed.pairs import Pairs, RobustPanel, by_unit, pairs_of
from pyrobcens.models.high_breakdown.s_solver import fit_s
from pyrobcens.models.m.solver import fit_m

# Later factors are refitted until the scale changes by less than this share. Each round takes off
# most of what outliers added to it in the last.
_SETTLED, _MAX_ROUNDS = 0.01, 40
# Before that, so many rounds on x alone keep leverage points from spreading through small levels.
_LEVERAGE_ROUNDS = 3
#: A scale below this share of the response's differences is the error of the projections.
EXACT = 1e-10
# A unit's effect starts at one of these quantiles of its residuals: all of them, up to five rows.
_CANDIDATES = (0.1, 0.3, 0.5, 0.7, 0.9)
# The weight of a rejected row, beside that of a good one, until the effects are placed.
_LINK = 1e-3
# Links that are weaker still could not be told from rounding error by a projection.
_LEAST_WEIGHT = 1e-8
# Where later factors nearly span a column, the pairs that they do not explain are no outliers. So
# its spread counts as at least this share of what it was.
_LEAST_SPREAD = 0.2
# Its weights halve at 1.9 spreads of a column's differences, and vanish at 3.5.
_LEVERAGE_LOSS = Bisquare(3.5)
# With many columns every pair is far apart in some, so the median pair counts as no further.
_USUAL_SIZE = 1.2
# Effects are taken to leave at least this share of the variance.
_LEAST_LEFT = 0.1
# Losses that differ by less are tied.
_TIE = 1e-9
# A column that differs in under this share of the pairs needs them kept in the search's samples.
_SPARSE = 0.5


@dataclass(frozen=True)
class Start:
    """Slopes, the scale, and an effect for each level. `resolution` is the least scale seen."""

    coef: Floats
    scale: float
    effects: Floats
    resolution: float
    pairs: int
    is_sample: bool
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Losses:
    """Those of an MM fit, with the b of its scale equation."""

    efficient: BoundedLoss
    initial: BoundedLoss
    breakdown: float


def robust_start(panel: RobustPanel, within: ArrayRows, losses: Losses, seed: int) -> Start:
    """Fit MM to the differences, and place each unit's effect where it has the least loss.

    The effects of later factors are first taken out of the differences by weighted least squares.
    Each round takes its weights from the MM fit of the last.
    """
    pairs, differences = _differences(panel, pairs_of(panel, within, np.random.default_rng(seed)))
    first, second, weights, _ = pairs
    precision = np.full(len(first), 0.5)
    if panel.precision is not None:
        precision = 1 / (1 / panel.precision[first] + 1 / panel.precision[second])
    root, effects = np.sqrt(precision), np.zeros(sum(panel.dummies.sizes))
    resolution = EXACT * (_spread(differences[:, -1] * root, weights) or 1.0)
    leverage = _LeverageWeights(differences[:, :-1], weights)

    def fit_mm(differences: Floats, kept: Floats) -> tuple[Floats, float, tuple[str, ...]]:
        reduced = weights * kept * (weights.sum() / (weights @ kept))
        return _fit_mm((differences.T * root).T, reduced, losses, seed)

    kept = leverage.of(differences)
    if not panel.later_rank:
        coef, scale, notes = fit_mm(differences, kept)
    else:
        later, last, trust = _LaterFactors(panel, pairs, precision), np.inf, np.ones(len(first))
        for _ in range(_LEVERAGE_ROUNDS):
            kept = leverage.of(later.fit(differences[:, :-1], kept)[1])
        for _ in range(_MAX_ROUNDS):
            (each, left), shrinkage = (
                later.fit(differences, kept * trust),
                later.shrinkage(kept * trust),
            )
            coef, scale, notes = fit_mm(left, kept := leverage.of(left))
            effects, scale = each @ np.append(-coef, 1), scale / shrinkage
            if scale < resolution or abs(scale - last) < _SETTLED * scale:
                break
            u = left @ np.append(-coef, 1) * (root / scale)
            trust, last = _trust(u, losses.efficient), scale
    for note in notes:
        warn(note, SearchWarning)
    residuals = panel.y - panel.X @ coef
    effects = _effects(panel, residuals, effects, losses.efficient, max(scale, resolution))
    scale *= scale >= resolution
    return Start(coef, scale, effects, resolution, len(first), pairs.is_sample, notes)


def _differences(panel: RobustPanel, pairs: Pairs) -> tuple[Pairs, Floats]:
    """The pairs whose rows differ at all, and their differences in x and y.

    Two copies of a row say nothing of the slopes, and would shrink the scale.
    """
    first, second, weights, is_sample = pairs
    X = take_rows(panel.X, first) - take_rows(panel.X, second)
    differences = np.vstack([X.T, panel.y[first] - panel.y[second]]).T
    differ = differences.any(axis=1)
    for codes in panel.dummies.codes:
        differ |= codes[first] != codes[second]
    kept = np.flatnonzero(differ)
    if weights[kept].sum() <= X.shape[1] + panel.later_rank:
        raise NoEstimateError(
            "There are too few distinct rows within units to estimate a scale beside the "
            "coefficients and the effects. Use fewer terms or fewer factors."
        )
    return Pairs(first[kept], second[kept], weights[kept], is_sample), take_rows(differences, kept)


def _fit_mm(
    differences: Floats, weights: Floats, losses: Losses, seed: int
) -> tuple[Floats, float, tuple[str, ...]]:
    """The slopes and the S-scale of the last column's regression on the others, with any notes."""
    X, y = differences[:, :-1], differences[:, -1]
    found = condition(X, robust=True)
    basis, X = found.basis.centred_on(y), X[:, found.kept]
    sparse = (x.astype(np.intp) for x in X.T != 0 if x.mean() < _SPARSE)
    rows = ArrayRows(
        basis.columns(X), basis.response(y), weights, basis.conditioned_constant, basis, (*sparse,)
    )
    with muted():
        initial = fit_s(rows, losses.initial, losses.breakdown, seed)
    # A difference has root two times a row's scale. This rejects the rows that the fit itself will.
    scale = initial.scale / np.sqrt(2)
    fit = fit_m(rows, losses.efficient, initial.coef, scale) if scale else initial
    coef = np.zeros(differences.shape[1] - 1)
    coef[found.kept] = basis.coefficients(fit.coef)
    return coef, initial.scale * basis.y_unit, initial.notes


class _LeverageWeights:
    """Weights that fall for pairs that are far apart in any column but a dummy.

    An outlier spoils twice its share of the pairs, and an S-estimate may follow that many if they
    have leverage. Weights that depend on x alone cost no consistency.
    """

    def __init__(self, X: Floats, weights: Floats) -> None:
        self.weights = weights
        self.spreads = {j: _spread(x, weights) for j, x in enumerate(X.T) if is_continuous(x)}

    def of(self, differences: Floats) -> Floats:
        """Those for the differences as given, or for what later factors leave of them."""
        sizes = np.zeros(len(self.weights))
        for j, given in self.spreads.items():
            spread = max(_spread(differences[:, j], self.weights), _LEAST_SPREAD * given)
            np.maximum(sizes, np.abs(differences[:, j]) / spread, out=sizes)
        return _LEVERAGE_LOSS.weight(sizes / max(median(sizes, self.weights) / _USUAL_SIZE, 1))


def is_continuous(x: Floats) -> bool:
    """Whether a column, or its differences, take more than one size besides zero."""
    sizes = np.abs(x)
    return bool(((sizes != 0) & (sizes != sizes.max())).any())


class _LaterFactors:
    """The regression of differences on those of the later factors' dummies."""

    def __init__(self, panel: RobustPanel, pairs: Pairs, precision: Floats) -> None:
        self.panel, self.pairs, self.precision, m = panel, pairs, precision, len(pairs.first)
        later = panel.dummies.only(panel.later).take(np.append(pairs.first, pairs.second))
        # Each pair is a unit of two rows.
        self.dummies = Dummies((np.tile(np.arange(m), 2), *later.codes), (m, *later.sizes))

    def shrinkage(self, kept: Floats) -> float:
        """About what fitting the effects leaves of the scale. A sample is overfitted again."""
        rank, (_, _, weights, is_sample) = self.panel.later_rank, self.pairs
        left = (1 - rank / (weights @ np.sqrt(kept))) * (1 - is_sample * rank / len(kept))
        return float(np.sqrt(max(float(left), _LEAST_LEFT)))

    def fit(self, differences: Floats, kept: Floats) -> tuple[Floats, Floats]:
        """For each column, the effects, with zero for the units, and the residuals."""
        m, halves = len(kept), np.hstack([differences.T, -differences.T]).T / 2
        weights = self.pairs.weights * self.precision * np.where(kept > _LEAST_WEIGHT, kept, 0.0)
        found = Projection(self.dummies, np.tile(weights, 2)).effects(halves)
        found[:m] = 0
        fitted, dummies = self.dummies.expand(found), self.panel.dummies
        effects = np.zeros((sum(dummies.sizes), differences.shape[1]))
        effects[np.delete(np.arange(len(effects)), dummies.places[self.panel.largest])] = found[m:]
        return effects, differences - (fitted[:m] - fitted[m:])


def _effects(
    panel: RobustPanel, residuals: Floats, effects: Floats, loss: BoundedLoss, scale: float
) -> Floats:
    """The later factors' `effects`, with those of the units.

    One reweighting step then places any level that a sample of pairs had too few rows of.
    """
    dummies, precision = panel.dummies, 1.0 if panel.precision is None else panel.precision
    left = residuals - dummies.expand(effects) if panel.later_rank else residuals
    effects = effects.copy()
    effects[dummies.places[panel.largest]] = scale * _least_loss(panel, left / scale, loss)
    if panel.later_rank:
        left = residuals - dummies.expand(effects)
        weights = panel.case_weights * precision * _trust(left * (np.sqrt(precision) / scale), loss)
        effects += Projection(dummies, weights).effects(left)
    return effects


def _least_loss(panel: RobustPanel, u: Floats, loss: BoundedLoss) -> Floats:
    """For each unit, that of its residuals u which as its effect gives it the least loss.

    Two rows that are far apart fit equally well. The tie goes to the more ordinary effect.
    """
    order, totals = by_unit(np.argsort(u), panel.units), panel.unit_weights
    u, units, v = u[order], panel.units[order], panel.case_weights[order]
    shares = totals.cumsum() - totals * (1 - np.array(_CANDIDATES)[:, None] + _TIE)
    candidates = u[np.searchsorted(v.cumsum(), shares.T).T]
    root = None if panel.precision is None else np.sqrt(panel.precision[order])
    losses = np.zeros(candidates.shape)
    for rows in blocks(len(u)):
        own, starts = units[rows], np.flatnonzero(np.diff(units[rows], prepend=-1))
        gaps = u[rows] - candidates.take(own, axis=1)
        each = loss.chi(gaps if root is None else gaps * root[rows]) * v[rows]
        losses[:, own[starts]] += np.add.reduceat(each, starts, axis=1)
    oddness = np.abs(candidates - median(u, v))
    oddness[losses > losses.min(axis=0) + _TIE * totals] = np.inf
    return candidates[oddness.argmin(axis=0), np.arange(len(totals))]


def _spread(differences: Floats, weights: Floats) -> float:
    """A robust standard deviation of the differences that are not zero, or zero if all are."""
    sizes, differ = np.abs(differences), differences != 0
    return median(sizes[differ], weights[differ]) / NORMAL_QUARTILE if differ.any() else 0.0


def _trust(u: Floats, loss: BoundedLoss) -> Floats:
    """Robustness weights with a long tail, so that a misplaced level stays linked to the rest."""
    weights = loss.weight(u) + _LINK * np.square(loss.tuning / np.maximum(np.abs(u), loss.tuning))
    return np.where(weights > _LEAST_WEIGHT, weights, 0.0)
