"""Least trimmed squares: the fit with the smallest sum of its h smallest squared residuals.

Rousseeuw (1984); the concentration step is from Rousseeuw and Van Driessen (2006).
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import sqrt
from operator import itemgetter

import numpy as np

from pyrobcens.core.arrays import Floats, Ints, take_rows
from pyrobcens.core.exact_fit import is_exact_fit
from pyrobcens.core.rows import ArrayRows
from pyrobcens.search.batch import Batch, better_of, order_statistic, ridged, row_lengths
from pyrobcens.search.candidates import AS_GOOD_AS_ZERO, SCREENING_STEPS, STRETCH, is_gain
from pyrobcens.search.driver import Effort, Optimum, best_fit

EFFORT = Effort(finalists=40, steps=10, radius=0.01, tolerance=0.04, is_smooth=False, polished=2)
# The lengths of a finalist's first steps, and of its last four.
_LONG_STEP, _LAST_STEPS = 3.0, (1.5, 1.5, 1.5, 1.0)
# At Gaussian errors the cut lies about so many root mean squares out, whatever h is.
_CUT = 1.75
# With more than twice so many rows, the polish works on a band of them at a time. The bands narrow
# by a factor, with so many steps in each.
_BAND_ROWS, _NARROWING, _BAND_STEPS = 2500, 3, 8
# So many rows on each side of the cut are tried in exchanges.
_EXCHANGED = 48
# A row of leverage 1 cannot leave, and the exchange formula must not divide by zero to say so.
_LEAST_ROOM = 1e-9
# The ridge on a band's pinned rows, and a smaller gain than its rounding can fake.
_BAND_RIDGE, _BAND_ROUNDING = 1e-13, 1e-11


def fit_lts(rows: ArrayRows, h: int, seed: int) -> Optimum:
    """Search for the raw LTS fit of a rows without case weights."""
    return best_fit(partial(LtsCriterion, h=h), rows, seed, EFFORT)


def rows_kept(h: int, n: int, m: int, p: int) -> int:
    """What h of n rows becomes among m rows, if the same share of degrees of freedom is trimmed."""
    return m - round((n - h) * (m - p) / (n - p))


class LtsCriterion:
    """The root mean square of the h smallest residuals. The first `pinned` rows always count."""

    def __init__(self, rows: ArrayRows, h: int, pinned: int = 0) -> None:
        self.rows, self.h, self.pinned = rows, h, pinned
        self.batch = Batch(rows)

    def on(self, sample: ArrayRows) -> LtsCriterion:
        h = rows_kept(self.h, len(self.rows.y), *sample.shape)
        return LtsCriterion(replace(sample, weights=None), h)

    def cost(self, u: Floats) -> Floats:
        return np.minimum(np.square(u / _CUT), 1.0)

    def refine(self, coefs: Floats, steps: int) -> tuple[Floats, Floats]:
        """Concentration steps: each refits to the h rows that are closest.

        A plain step covers only a seventh of the way at Gaussian errors, and stops in the first
        of many shallow dips. So long steps carry the fit over them, and short ones settle it.
        They can also carry it out of a narrow, deep basin, so a better start is kept.
        """
        residuals = self.batch.residuals(coefs)
        start = (coefs, self._objectives(residuals)) if steps > SCREENING_STEPS else None
        last = (1.0, STRETCH)[:steps] if steps <= SCREENING_STEPS else _LAST_STEPS
        for stretch in [_LONG_STEP] * (steps - len(last)) + [*last]:
            kept = self._kept(residuals)
            residuals *= kept
            coefs = coefs + stretch * self.batch.steps(kept, residuals)
            residuals = self.batch.residuals(coefs)
        end = coefs, self._objectives(residuals)
        return end if start is None else better_of(start, end)

    def polish(self, coef: Floats, objective: float) -> tuple[Floats, float]:
        """Descend until neither a concentration step nor an exchange of two rows helps."""
        if len(self.rows.y) > 2 * _BAND_ROWS:
            coef, objective = self._descend_in_bands(coef)
        else:
            coef, objective = self._descend(coef)
        exact = is_exact_fit(self.rows, coef, 1 - self.h / self.rows.count, objective)
        return coef, 0.0 if exact else objective

    def _sizes(self, residuals: Floats) -> Floats:
        sizes = np.abs(residuals)
        sizes[..., : self.pinned] = -1.0
        return sizes

    def _kept(self, residuals: Floats) -> Floats:
        """1 for the h closest rows of each fit. Rows tied at the cut share the places left."""
        sizes = self._sizes(residuals)
        cut = order_statistic(sizes, self.h)[:, None]
        closest = sizes <= cut
        kept = closest.astype(float)
        if np.count_nonzero(closest) > self.h * len(kept):
            tied = sizes == cut
            kept -= tied * ((kept.sum(axis=1) - self.h) / tied.sum(axis=1))[:, None]
        return kept

    def _objectives(self, residuals: Floats) -> Floats:
        pinned, others = residuals[:, : self.pinned], np.abs(residuals[:, self.pinned :])
        others.partition(self.h - self.pinned - 1)
        closest = others[:, : self.h - self.pinned]
        return np.sqrt((np.vecdot(pinned, pinned) + np.vecdot(closest, closest)) / self.h)

    def _descend(self, coef: Floats) -> tuple[Floats, float]:
        X, y, h = self.rows.X, self.rows.y, self.h
        order = np.argpartition(self._sizes(y - X @ coef), h - 1)
        best = coef, np.inf
        while True:
            inside = take_rows(X, order[:h])
            inverse = np.linalg.inv(ridged(inside.T @ inside)).astype(float)
            # The second pass removes the error that normal equations and the ridge leave.
            for _ in range(2):
                coef = coef + inverse @ ((y[order[:h]] - inside @ coef) @ inside)
            residuals = y - X @ coef
            objective = sqrt(np.square(residuals[order[:h]]).sum() / h)
            if not is_gain(objective, best[1]):
                return min(best, (coef, objective), key=itemgetter(1))
            best = coef, objective
            sizes = self._sizes(residuals)
            if sizes[order[:h]].max() > sizes[order[h:]].min(initial=np.inf):
                order = np.argpartition(sizes, h - 1)
            elif self.pinned < h < len(y) and not self._exchange(order, residuals, inverse):
                return best

    def _exchange(self, order: Ints, residuals: Floats, inverse: Floats) -> bool:
        """Swap the kept row i and the trimmed row j that lower the sum of squares most, if any.

        With H the hat matrix of the kept rows, the change is (Atkinson and Weisberg 1991)
        ``e_j^2 (1 - H_ii) - e_i^2 (1 + H_jj) + 2 e_i e_j H_ij``
        over ``(1 - H_ii) (1 + H_jj) + H_ij^2``.
        """
        X, e, h = take_rows(self.rows.X, order), residuals[order], self.h
        solved = X @ inverse
        leverage = np.einsum("ij,ij->i", solved, X)
        room = np.concatenate([np.maximum(1 - leverage[:h], _LEAST_ROOM), 1 + leverage[h:]])
        effect = np.where(order < self.pinned, -1.0, e * e / room)
        i = np.argsort(-effect[:h])[: min(_EXCHANGED, h - self.pinned), None]
        j = h + np.argsort(effect[h:])[:_EXCHANGED]
        hat = solved[i[:, 0]] @ X[j].T
        change = e[j] ** 2 * room[i] - e[i] ** 2 * room[j] + 2 * e[i] * e[j] * hat
        change /= room[i] * room[j] + hat**2
        a, b = np.unravel_index(np.argmin(np.where(change < 0, change, 0.0)), change.shape)
        if change[a, b] < 0:
            order[i[a, 0]], order[j[b]] = order[j[b]], order[i[a, 0]]
        return bool(change[a, b] < 0)

    def _descend_in_bands(self, coef: Floats) -> tuple[Floats, float]:
        """Work on ever narrower bands of rows about the cut."""
        n, p = self.rows.shape
        size, lengths, best = n // _NARROWING, row_lengths(self.rows.X), np.inf
        while size > _BAND_ROWS:
            moves, _ = self._band(coef, lengths, size).refine(np.zeros((1, p)), _BAND_STEPS)
            coef, size = coef + moves[0], size // _NARROWING
        while True:
            band = self._band(coef, lengths, _BAND_ROWS)
            move, objective = band._descend(np.zeros(p))
            coef, objective = coef + move, objective * sqrt(band.h / self.h)
            if not is_gain(objective, best * (1 - _BAND_ROUNDING)):
                return coef, objective
            best = objective

    def _band(self, coef: Floats, lengths: Floats, size: int) -> LtsCriterion:
        """The criterion for a move from `coef` in which only the `size` rows nearest the cut swap.

        The other kept rows act only through their Gram matrix, so p + 1 pinned rows with the same
        Gram matrix stand for them. The result bounds the true sum of squares from above, and
        equals it as long as no other row crosses the cut.
        """
        (n, p), residuals = self.rows.shape, self.rows.residuals(coef)
        sizes = np.abs(residuals)
        kept = np.zeros(n, bool)
        kept[np.argpartition(sizes, self.h - 1)[: self.h]] = True
        sizes -= order_statistic(sizes, self.h)
        index = np.sort(np.argpartition(np.abs(sizes) / lengths, size)[:size])
        places = int(np.count_nonzero(kept[index]))
        kept[index] = False
        moments = ArrayRows(self.rows.X, residuals, columns={"kept": kept}).sum(_kept_moments)
        unit = np.append(np.ones(p), sqrt(moments[p, p] / self.h) or AS_GOOD_AS_ZERO**2)
        pinned = np.linalg.cholesky(ridged(moments / unit / unit[:, None], _BAND_RIDGE)).T * unit
        band = ArrayRows(
            np.asfortranarray(np.vstack([pinned[:, :p], take_rows(self.rows.X, index)])),
            np.concatenate([pinned[:, p], residuals[index]]),
        )
        return LtsCriterion(band, p + 1 + places, pinned=p + 1)


def _kept_moments(block: ArrayRows) -> Floats:
    """The Gram matrix of (X, y) on a block's kept rows."""
    index = np.flatnonzero(block["kept"])
    columns = np.vstack([block.X.T.take(index, axis=1), block.y[index]])
    return columns @ columns.T
