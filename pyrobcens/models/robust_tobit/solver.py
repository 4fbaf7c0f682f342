"""Robust Tobit: a censored S start, a tightening step, an efficient finish and a leverage guard.

The formulas are in the manual's page on robust Tobit.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from pyrobcens.core.arrays import Bools, Floats, take_rows
from pyrobcens.core.losses.families import Bisquare, Optimal
from pyrobcens.core.rows import ArrayRows
from pyrobcens.errors import ConvergenceError, NoEstimateError
from pyrobcens.models.robust_tobit.censored_s import censored_s
from pyrobcens.models.robust_tobit.equations import Equations, Root
from pyrobcens.models.robust_tobit.scores import Scores
from pyrobcens.models.robust_tobit.split import Split, count, total
from pyrobcens.search.levels import spanning_rows

TIGHT = Scores(Bisquare(3.0), rejection=3.0)
FINAL = Scores(Optimal(3.18 / 3), rejection=3.18)
OUTSIDE_CORE = Scores(Optimal(2.5 / 3), rejection=2.5)
JUDGE = Scores(Bisquare(4.685), rejection=4.685)

# Bounds on the last Newton step, whose square is about the error that remains.
_ROUGH, _EXACT = 4e-2, 3e-6
# Starts come from a sample of this many observed rows, or of so many for each column.
_START_ROWS, _START_ROWS_PER_COLUMN = 1000, 50
_GROWTH = 16


@dataclass(frozen=True)
class RobustTobitFit:
    """A root of the equations. `core` is given if rows outside it were judged more strictly."""

    coef: Floats
    scale: float
    core: Bools | None = None
    false_share: float = 0.0


@dataclass(frozen=True)
class _Candidate:
    equations: Equations
    root: Root


def fit_robust_tobit(
    problem: ArrayRows,
    side: Floats,
    core: Bools | None = None,
    *,
    seed: int = 0,
    false_censoring: bool = False,
) -> RobustTobitFit:
    """Fit to rows that are left-censored (`side` -1), observed (0) or right-censored (1).

    The observed rows must have full rank. `core` marks the rows that are not leverage points;
    without it there is no guard.
    """
    core = _usable_core(problem, side, core)
    core_first = None if core is None else np.argsort(~core, kind="stable")
    split = Split.of(problem, side, core_first)
    start = _start(split, seed)
    if start.scale == 0:
        return RobustTobitFit(start.coef, 0.0)
    best = _finish(Equations(((split, FINAL),)), start, seed)
    if core is not None:
        observed = int(np.count_nonzero(side[core] == 0))
        inside, outside = split.cut(observed, int(core.sum()) - observed)
        best = _guarded(inside, outside, best, seed)
    if best is not None and false_censoring:
        best = _allow_false_censoring(best)
    root = None if best is None else best.equations.solve(best.root, _EXACT)
    if best is None or root is None or not _has_support(split, root):
        raise NoEstimateError(
            f"The {count(split.observed):,g} uncensored observations do not support a robust fit "
            f"of {problem.X.shape[1]} coefficients: the scale shrinks onto a few of them, or onto "
            "tied values. Use fewer columns, or tobit or clad; for a rounded response, intreg."
        )
    core = core if len(best.equations.groups) > 1 else None
    return RobustTobitFit(root.coef, root.scale, core, best.equations.false_share)


def _start_size(split: Split) -> int:
    return max(_START_ROWS, _START_ROWS_PER_COLUMN * split.observed.X.shape[1])


def _start(split: Split, seed: int) -> Root:
    """Steps 1 and 2: the censored S-estimate, tightened.

    Outliers inflate the S-scale, and under censoring a scale that is too large biases the
    coefficients. So the scale is halved, and the shift stops it collapsing in small samples.
    """
    sample = split.thinned(_start_size(split), np.random.default_rng(seed))
    s = censored_s(sample, seed)
    if s.scale == 0 and sample is not split:
        sample, s = split, censored_s(split, seed)
    sample = sample.beside(sample.observed)
    if s.scale == 0:
        return s
    equations = Equations(((sample, TIGHT),), shift=len(s.coef))
    tight = equations.solve(Root(s.coef, s.scale / 2), _ROUGH)
    return tight if tight is not None and _has_support(sample, tight) else s


def _finish(equations: Equations, start: Root, seed: int) -> _Candidate | None:
    """Step 3: solve the efficient equations, on growing samples and then on all rows."""
    rng, (split, scores) = np.random.default_rng(seed), equations.groups[0]
    size = _GROWTH // 2 * _start_size(split)
    while 4 * size < len(split.observed.y):
        start = Equations(((split.thinned(size, rng), scores),)).solve(start, _ROUGH) or start
        size *= _GROWTH
    root = equations.solve(start, _ROUGH)
    return None if root is None or not _has_support(split, root) else _Candidate(equations, root)


def _has_support(split: Split, root: Root) -> bool:
    """Whether the observed rows that keep weight outnumber the coefficients."""
    observed = split.observed
    return bool(total(FINAL.loss.weight(root.standardised(observed)), observed) > len(root.coef))


def _usable_core(problem: ArrayRows, side: Floats, core: Bools | None) -> Bools | None:
    """The core, with any rows that a rare level needs; None if it is everything or too small."""
    if core is None or core.all():
        return None
    observed, p = np.flatnonzero(side == 0), problem.X.shape[1]
    inside = np.flatnonzero(core[observed])
    if total(core & (side == 0), problem) < 5 * p:
        return None
    core = core.copy()
    probe = inside[:: len(inside) // (50 * p) + 1]
    if np.linalg.matrix_rank(take_rows(problem.X, observed[probe]), rtol=1e-6) < p:
        core[observed[spanning_rows(take_rows(problem.X, observed), inside)]] = True
    return core


def _guarded(
    inside: Split, outside: Split, plain: _Candidate | None, seed: int
) -> _Candidate | None:
    """Step 4: start again from the core alone, and keep that fit if the core clearly prefers it."""
    start = _start(inside, seed)
    if start.scale == 0:
        return plain
    guarded = _finish(Equations(((inside, FINAL), (outside, OUTSIDE_CORE))), start, seed)
    if guarded is None:
        return plain
    if plain is not None:
        scale = max(plain.root.scale, guarded.root.scale)
        gain = _cost(inside, Root(plain.root.coef, scale))
        gain -= _cost(inside, Root(guarded.root.coef, scale))
        if 2 * JUDGE.loss.rho_max * gain <= len(start.coef):
            return plain
    return guarded


def _cost(split: Split, root: Root) -> float:
    observed = total(JUDGE.loss.chi(root.standardised(split.observed)), split.observed)
    censored = total(JUDGE.censored_cost(root.standardised(split.censored)), split.censored)
    return float(observed + censored)


def _allow_false_censoring(fit: _Candidate) -> _Candidate | None:
    """Alternate between the equations and the share of rows that are censored at random."""
    equations, root = replace(fit.equations, false_share=0.05), fit.root
    for _ in range(2000):
        solved = equations.solve(root, _ROUGH)
        if solved is None:
            return None
        root, last = solved, equations.false_share
        equations = replace(equations, false_share=_false_share(equations, root))
        if abs(equations.false_share - last) < 1e-11:
            return replace(fit, equations=equations, root=root)
    raise ConvergenceError(
        "The share of falsely censored rows did not settle: the data barely tell it from true "
        "censoring. Fit without false_censoring."
    )


def _false_share(equations: Equations, root: Root) -> float:
    """The root in pi of ``sum_censored (1 - tau) = n pi``, or 0 if there is no other.

    In the odds o of pi this reads ``sum_censored (1 - Phi) / (Phi + o) = n_observed``, whose
    reciprocal is concave, so Newton's method climbs to the root from the left.
    """
    splits = [split for split, _ in equations.groups]
    below = np.concatenate([ndtr(root.standardised(split.censored)) for split in splits])
    above = 1 - below
    if splits[0].censored.weights is not None:
        above *= np.concatenate([split.censored.weights for split in splits])
    observed, odds = sum(count(split.observed) for split in splits), 1e-12
    for _ in range(100):
        inverse = 1 / (below + odds)
        level = above @ inverse
        if level <= observed * (1 + 1e-13):
            break
        odds += level * (level / observed - 1) / (above @ inverse**2)
    return float(odds / (1 + odds)) if odds > 1e-12 else 0.0
