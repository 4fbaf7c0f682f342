"""The reweighted MCD estimate, the MM-estimate that starts from it, and their exact fits."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import exp, inf

import numpy as np

from pyrobcens.core.arrays import Floats, take_rows
from pyrobcens.core.messages import quoted
from pyrobcens.errors import NoEstimateError
from pyrobcens.models.multivariate.cutoffs import raw_cutoff
from pyrobcens.models.multivariate.mm import Tuning, mm_estimate, takes_in
from pyrobcens.models.multivariate.subspace import Subspace
from pyrobcens.models.multivariate.variables import Variables
from pyrobcens.search.mcd.ellipsoid import FLAT, Ellipsoid
from pyrobcens.search.mcd.factors import (
    KEPT_LEVEL,
    chi_square_quantile,
    consistency_factor,
    small_sample_factor,
    subset_size,
)
from pyrobcens.search.mcd.subset import best_subset


@dataclass(frozen=True)
class Estimate:
    """Ellipsoids in the free columns of a `subspace`, which holds `n` of the observations.

    `raw` is the corrected MCD of h rows, and `initial` the S-estimate if `final` is an
    MM-estimate. The objective is in the user's units.
    """

    subspace: Subspace
    n: int
    h: int
    raw: Ellipsoid
    final: Ellipsoid
    objective: float
    initial: Ellipsoid | None = None
    absorbed: int = 0  # the size of a cluster that the MCD rejects and the MM-estimate takes in
    notes: tuple[str, ...] = ()

    def distances(self, X: Floats, ellipsoid: Ellipsoid | None = None) -> Floats:
        """Squared distances, by default from the final fit. Off a hyperplane they are infinite."""
        Z, inside = self.subspace.coordinates(X)
        squared = (ellipsoid or self.final).distances(Z) if Z.shape[1] else np.zeros(len(X))
        squared[~inside] = inf
        return squared


def estimate(variables: Variables, alpha: float, tuning: Tuning | None, seed: int) -> Estimate:
    """The reweighted MCD or, with `tuning`, the MM-estimate.

    Where the rows that decide it lie in a hyperplane, the estimate is that of the rows on the
    hyperplane, in one dimension fewer. It is the limit as their distance from it goes to zero.
    """
    X = variables.written_out()
    subspace, objective = Subspace.of(X), inf
    while True:
        Z, inside = subspace.coordinates(X)
        Z = Z if inside.all() else take_rows(Z, np.flatnonzero(inside))
        n, p = Z.shape
        h = min(subset_size(len(X), p, alpha), n)
        if not p:
            point = Ellipsoid(np.empty(0), np.empty((0, 0)))
            return Estimate(subspace, n, h, point, point, objective if tuning is None else 0.0)
        ties = np.count_nonzero(np.abs(Z) < FLAT, axis=0)
        if ties.max() >= h:
            subspace, objective = subspace.within(np.eye(p)[ties.argmax()], np.zeros(p)), -inf
            continue
        fit = _reweighted_mcd(subspace, Z, h, alpha, seed)
        objective = fit.objective if objective == inf else objective
        _require_bulk(fit, variables)
        if tuning is not None and fit.final.normal is None:
            fit = _with_mm_step(fit, Z, alpha, tuning.among(n / len(X)))
            _require_bulk(fit, variables)
        if fit.final.normal is None:
            break
        subspace = subspace.within(fit.final.normal, fit.final.centre)
    if fit.initial is not None:
        objective = (
            0.0 if subspace.planes else exp(_log_determinant(fit.initial, subspace) / (2 * p))
        )
    return replace(fit, objective=objective)


def _reweighted_mcd(subspace: Subspace, Z: Floats, h: int, alpha: float, seed: int) -> Estimate:
    """As R's ``covMcd`` defines it. A degenerate raw estimate is also the final one."""
    n, p = Z.shape
    subset, notes = best_subset(Z, h, seed)
    raw = Ellipsoid.of(Z, subset)
    if raw.normal is not None or raw.stretched.any():
        return Estimate(subspace, n, h, raw, raw, -inf)
    objective = _log_determinant(raw, subspace)
    # With one column, R divides the raw sum of squares by h.
    factor = consistency_factor(p, h / n) * (1 - (p == 1) / h)
    raw = raw.times(factor * small_sample_factor(n, p, alpha, reweighted=False))
    kept = raw.distances(Z) < chi_square_quantile(p, KEPT_LEVEL)
    factor = consistency_factor(p, KEPT_LEVEL) * small_sample_factor(n, p, alpha, reweighted=True)
    final = Ellipsoid.of(Z, kept.astype(float)).times(1.0 if kept.all() else factor)
    return Estimate(subspace, n, h, raw, final, objective, notes=notes)


def _with_mm_step(mcd: Estimate, Z: Floats, alpha: float, tuning: Tuning) -> Estimate:
    outlying = mcd.raw.distances(Z) >= raw_cutoff(mcd.n, Z.shape[1], mcd.h, alpha)
    initial, final = mm_estimate(Z, mcd.final, outlying, tuning)
    absorbed = int(outlying.sum()) if final.normal is None and takes_in(final, Z, outlying) else 0
    return replace(mcd, initial=initial, final=final, absorbed=absorbed)


def _require_bulk(fit: Estimate, variables: Variables) -> None:
    if (columns := np.array(fit.subspace.free)[fit.final.stretched]).size:
        raise NoEstimateError(
            "The estimate has broken down: too many rows are over a million times further out than "
            f"is usual in {quoted(variables.names[j] for j in columns)}. If those are codes for "
            "missing values, set them to NaN."
        )


def _log_determinant(ellipsoid: Ellipsoid, subspace: Subspace) -> float:
    """That of the scatter in the user's units."""
    return ellipsoid.log_determinant + 2 * float(np.log(subspace.spread[subspace.free]).sum())
