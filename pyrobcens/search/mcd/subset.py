"""The h rows whose covariance has the least determinant (Rousseeuw 1985)."""

from dataclasses import replace
from math import exp

import numpy as np

from pyrobcens.core.arrays import Floats, Ints, take_rows
from pyrobcens.core.linalg import leverages
from pyrobcens.core.progress import Progress
from pyrobcens.core.rows import ArrayRows
from pyrobcens.search.candidates import Candidates
from pyrobcens.search.driver import Effort, Search
from pyrobcens.search.mcd.exchanges import polish
from pyrobcens.search.mcd.steps import Concentration, McdStage, nearest, with_constant

EFFORT = Effort(starts=300, finalists=40, steps=8, radius=0.01, is_smooth=False, polished=3)
# Where only the polish sees all rows, it is also what tells the optima apart.
_POLISHED_FROM_SAMPLE = 6
# The polish on all rows stops in one of many shallow dips. So it is repeated so many times, each
# from the fit to a random share of the best subset.
_NEIGHBOURS, _NEIGHBOUR_SHARE = 4, 0.4
# With more entries the dips are too shallow to be worth that.
_MOST_REPOLISHED = 100_000
# On a sample, optima closer than this over the root of its size differ only by its noise.
_NOISE = 4.0
# A tilt above rounding error orders different rows at one distance, such as (1, -2) and (-1, 2).
_TIE_BREAK = 1e-9
# Concentration usually ends within ten steps, and later ones move a few rows at most.
_CENTRAL_STEPS = 15
# Dropping a minority of a subset's rows moves its mean by less than this squared distance.
_LONGEST_SHIFT = 1.0


def best_subset(Z: Floats, h: int, seed: int) -> tuple[Floats, tuple[str, ...]]:
    """1 for each row of the best subset found, and a note if independent searches disagreed.

    Z has standardised columns. Its rows are searched in an order of their own, so that the order
    in which they came does not matter.
    """
    kept = np.zeros(len(Z))
    if Z.shape[1] == 1:
        kept[_tightest_run(Z[:, 0], h)] = 1.0
        return kept, ()
    order = outward_order(Z)
    rows = with_constant(take_rows(Z, order))
    with np.errstate(all="ignore"), Progress("Searching", unit="fit") as progress:
        best = _McdSearch(rows, h, np.random.default_rng(seed), progress).optimum()
    root = np.linalg.cholesky(best.coef.reshape(rows.shape[1], -1))
    kept[order[np.argpartition(leverages(rows.X, np.linalg.inv(root).T), h - 1)[:h]]] = 1.0
    return kept, best.notes


def central_subset(Z: Floats, h: int) -> Floats:
    """Each row's share in the best subset of the bulk that the central starts lead to.

    The objective can prefer a tight cluster to the bulk, so a fit counts only if its centre is near
    that of the first start, which began at the medians. Tied rows are treated alike, so nothing
    depends on their order or on the columns' signs.
    """
    steps = Concentration(with_constant(Z), h)
    coefs, kept = steps.central_starts(), np.empty(0)
    for _ in range(_CENTRAL_STEPS):
        before, kept = kept, nearest(steps.distances(coefs), h)
        if np.array_equal(kept, before):
            break
        coefs = steps.fits(kept)
    moments = steps.matrices(coefs)
    means = moments[:, 0]
    shifts = np.vecdot(means, np.linalg.solve(moments[0], means.T).T) - 1
    objectives = np.where(shifts < _LONGEST_SHIFT, steps.objectives(coefs), np.inf)
    return kept[np.argmax(objectives <= objectives.min() * (1 + _TIE_BREAK))]


def outward_order(Z: Floats) -> Ints:
    """The positions of standardised rows, from the nearest to the origin to the furthest."""
    # No whole-number combination of these cosines is zero, so only identical rows still tie.
    tilt = _TIE_BREAK * np.cos(np.arange(1, Z.shape[1] + 1))
    return np.argsort(np.einsum("ij,ij->i", Z, Z) + Z @ tilt)


class _McdSearch(Search[McdStage]):
    advice = "Use fewer columns, or try other seeds and keep the fit with the least objective."

    def __init__(
        self, rows: ArrayRows, h: int, rng: np.random.Generator, progress: Progress
    ) -> None:
        self.X, self.steps = rows.X, Concentration(rows, h)
        super().__init__(rows, EFFORT, rng, progress)
        if not self.is_whole:
            self.effort = replace(EFFORT, polished=_POLISHED_FROM_SAMPLE)

    def _stage_on(self, sample: ArrayRows, size: int) -> McdStage:
        radius = self.effort.radius if size == len(self.X) else _NOISE / size**0.5
        return McdStage(self.steps.on(sample), self.effort, radius, self.rng, self.progress)

    def _polish(self, coef: Floats, objective: float) -> tuple[Floats, float]:
        width = self.X.shape[1]
        moments, log_determinant = polish(self.X, self.steps.h, coef.reshape(width, width))
        return moments.ravel(), exp(log_determinant / (2 * (width - 1)))

    def _polished_from_sample(self, pool: Candidates) -> Candidates:
        pool, steps = super()._polished_from_sample(pool), self.steps
        if steps.columns.size > _MOST_REPOLISHED:
            return pool
        subset = nearest(steps.distances(pool.coefs[:1]), steps.h)
        starts = steps.fits(
            subset * (self.rng.random((_NEIGHBOURS, len(self.X))) < _NEIGHBOUR_SHARE)
        )
        return pool + self._polished(Candidates(starts, steps.objectives(starts)))


def _tightest_run(x: Floats, h: int) -> Ints:
    """The exact answer for one column: the h neighbouring values of least variance.

    Every run holds the h-th value. Sums go outwards from there, so that far values spoil no others.
    """
    order = np.argsort(x)
    moved = x[order] - x[order[h - 1]]
    powers = np.stack([moved, moved * moved])
    below = powers[:, h - 1 :: -1].cumsum(axis=1)[:, ::-1][:, : len(x) - h + 1]
    sums, squares = below + powers[:, h - 1 :].cumsum(axis=1)
    spreads = squares - sums * sums / h
    start = np.argmax(spreads <= spreads.min() * (1 + _TIE_BREAK))
    return order[start : start + h]
