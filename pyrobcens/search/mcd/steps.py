"""The MCD on one sample: its starts and its concentration steps (Rousseeuw and Van Driessen 1999).

A row is ``z = (1, x)`` with x standardised, and a fit is the flattened mean M of ``z z'`` over a
subset. The determinant of M is that of the subset's covariance, and ``z' inv(M) z`` is one more
than a squared distance. So a step for a whole batch of fits is two matrix products.
"""

from __future__ import annotations

from dataclasses import replace
from math import ceil, sqrt

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.progress import Progress
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.scales import median
from pyrobcens.search.batch import Batch, better_of, order_statistic, ridged
from pyrobcens.search.candidates import SCREENING_STEPS, Candidates, Effort
from pyrobcens.search.stage import RESTART_SHARE, Stage, nearest_earlier
from pyrobcens.search.starts import CLIP, projections, random_parts

#: Relative to the diagonal. Where a far row swamps a subset's moments, this makes their
#: determinant too large rather than rounding error, and it is too small to hide a hyperplane.
RIDGE = 1e-13
# Distances this close are ties, which rounding must not break.
_TIE = 1e-9
# In spreads. Further rows are drawn in, so that their squares cannot overflow.
_FURTHEST = 1e30
# This share of a diagonal, growing along it, settles the axes where eigenvalues are equal.
_TILT = 1e-4
# A finalist's last steps are plain ones.
_PLAIN_STEPS = 2
# The second sample gets new random subsets with so many rows in all.
_FRESH_ROWS = 48
# A member of leverage 1 has no distance from the others, and must not divide by zero to say so.
_LEAST_ROOM = 1e-6


def with_constant(Z: Floats) -> ArrayRows:
    """The rows ``(1, x)`` of standardised columns."""
    X = np.ones((len(Z), Z.shape[1] + 1), order="F")
    np.clip(Z, -_FURTHEST, _FURTHEST, out=X[:, 1:])
    return ArrayRows(X, np.zeros(len(Z)))


class Concentration:
    """Concentration steps on h of some rows. The objective is ``det ** (1 / 2p)``, a scale."""

    def __init__(self, rows: ArrayRows, h: int) -> None:
        self.batch, self.h = Batch(rows), h
        self.columns, self.width = rows.X.T[1:], rows.shape[1]

    def on(self, sample: ArrayRows) -> Concentration:
        """The steps on the same share of a sample of these rows."""
        h = round(self.h * len(sample.X) / self.columns.shape[1])
        return Concentration(replace(sample, weights=None), h)

    def refine(self, coefs: Floats, steps: int) -> tuple[Floats, Floats]:
        """Refit to the h nearest rows, so many times.

        A subset is nearer to its own fit than other rows are, which stops plain steps in the first
        of many shallow dips. So a finalist's first steps judge each member by its distance from
        the others, as an exchange of two rows would. Since they may go uphill, a better start wins.
        """
        start = kept = None
        for step in range(steps):
            distances = self.distances(coefs)
            if kept is not None and step < steps - _PLAIN_STEPS:
                distances /= np.maximum(1 - kept * distances / self.h, _LEAST_ROOM)
            kept = nearest(distances, self.h)
            coefs = self.fits(kept)
            if not step and steps > SCREENING_STEPS:
                start = coefs, self.objectives(coefs)
        end = coefs, self.objectives(coefs)
        return end if start is None else better_of(start, end)

    def fits(self, subsets: Floats) -> Floats:
        """The fit to each row of weights."""
        moments = self.batch.grams(subsets)
        moments /= np.maximum(moments[:, :1, :1], 1.0)
        return ridged(moments, RIDGE).reshape(len(subsets), -1)

    def halves(self, scores: Floats) -> Floats:
        """For each row of scores, the fit to the h rows that score least."""
        return self.fits(nearest(scores, self.h))

    def distances(self, coefs: Floats) -> Floats:
        """One more than each row's squared distance from each fit."""
        return self.batch.quadratic_forms(np.asarray(np.linalg.inv(self.matrices(coefs)), float))

    def objectives(self, coefs: Floats) -> Floats:
        return np.exp(np.linalg.slogdet(self.matrices(coefs))[1] / (2 * (self.width - 1)))

    def matrices(self, coefs: Floats) -> Floats:
        return coefs.reshape(-1, self.width, self.width)

    def central_starts(self) -> Floats:
        """Three starts that need no chance, after Hubert, Rousseeuw and Verdonck (2012).

        They are the halves nearest the medians: along the columns, and along the eigenvectors of
        two bounded transforms of them, the hyperbolic tangent and the spatial sign.
        """
        Z = self.columns
        squares, middle = np.einsum("jn,jn->n", Z, Z), Z.shape[1] // 2 + 1
        bounded = np.stack([np.tanh(Z), Z / np.sqrt(squares + _TIE)])
        scatters = bounded @ bounded.swapaxes(1, 2)
        np.einsum("kjj->kj", scatters)[:] *= 1 + _TILT * np.arange(len(Z))
        rotated = np.linalg.eigh(scatters)[1].swapaxes(1, 2) @ Z
        rotated -= median(rotated)[..., None]
        rotated /= order_statistic(np.abs(rotated), middle)[..., None] + _TIE
        return self.halves(np.vstack([squares, np.einsum("kjn,kjn->kn", rotated, rotated)]))


def nearest(scores: Floats, h: int) -> Floats:
    """1 for the h least of each row of scores. Those tied at the cut share the places left."""
    cut = order_statistic(scores, h)[:, None]
    margin = _TIE * np.abs(cut)
    within = scores <= cut + margin
    kept = within.astype(float)
    if np.count_nonzero(within) > h * len(kept):
        tied = within & (scores >= cut - margin)
        kept -= tied * ((kept.sum(axis=1) - h) / tied.sum(axis=1))[:, None]
    return kept


class McdStage(Stage):
    """The search for the MCD on a sample."""

    def __init__(
        self,
        steps: Concentration,
        effort: Effort,
        radius: float,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        super().__init__(steps, steps.batch.rows, effort, radius, rng, progress)
        self.steps = steps

    def _first_starts(self, *, is_restart: bool) -> Floats:
        steps = self.steps
        if is_restart:
            steps = steps.on(self.rows.sample(ceil(RESTART_SHARE * self.n), self.rng))
        Z = steps.columns.clip(-CLIP, CLIP)
        sides = projections(steps.batch.rows, Z, Z[0])
        halves = steps.halves(np.vstack([sides, -sides, np.abs(Z)]))
        return np.vstack([steps.central_starts(), halves, self._subset_starts()])

    def _subset_starts(self) -> Floats:
        return self._drawn(self.scaled(self.effort.starts))

    def _drawn(self, count: int) -> Floats:
        """Fits to random subsets with one more row than there are variables."""
        return self.steps.fits(nearest(self.rng.random((count, self.n)), self.p))

    def _split_starts(self, coef: Floats) -> Floats:
        """New starts, and the far half: the bulk, if the fit has followed the outliers."""
        steps = self.steps
        far = steps.halves(-steps.distances(coef))
        return np.vstack([steps.central_starts(), far, self._drawn(_FRESH_ROWS // self.p + 1)])

    def _neighbour_starts(self, parents: Floats) -> Floats:
        steps = self.steps
        return steps.fits(
            random_parts(nearest(steps.distances(parents), steps.h), self.p, self.rng)
        )

    def _isolation(self, pool: Candidates) -> Floats:
        """Distances between moments where the best fit's are the identity, for each dimension."""
        moments = self.steps.matrices(pool.coefs)
        whitener = np.linalg.inv(np.linalg.cholesky(moments[0]))
        moves = (whitener @ (moments - moments[0]) @ whitener.T).reshape(len(pool), -1)
        return nearest_earlier(-2 * moves @ moves.T) / sqrt(self.p)
