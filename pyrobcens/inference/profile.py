"""A likelihood under linear restrictions, and the bounds that its profile gives."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.conditioning import condition
from pyrobcens.core.linalg import pivot_rows
from pyrobcens.core.sampling import Sampling
from pyrobcens.data.design import Design
from pyrobcens.errors import PyrobcensError

# A bound is bracketed in steps that double, so that these reach 1e18 times the first; and is found
# to this share of the first.
_MAX_DOUBLINGS, _BOUND_TOLERANCE = 60, 1e-7
# A profile can level off below its peak, as when a level's own scale grows with its coefficient.
# It has if, beyond so many steps, a doubling changes the root of its fall by under this share.
_LEVELLED_STEPS, _LEVELLED_SHARE = 32, 1e-3


def with_columns(design: Design, X: Floats) -> Design:
    """The design with other columns of full rank, which take the names of its first ones."""
    X = np.asfortranarray(X)
    basis, own = condition(X).basis, design.basis
    centre = 0.0 if basis.constant is None else own.y_centre
    basis = replace(basis, y_centre=centre, y_unit=own.y_unit)
    return replace(design, X=X, basis=basis, encoder=design.encoder.keeping(np.arange(X.shape[1])))


def restricted(design: Design, R: Floats, r: Floats) -> Design:
    """The design under ``R b = r``, with one coefficient eliminated for each restriction."""
    eliminated = pivot_rows(R.T)
    kept = np.setdiff1d(np.arange(R.shape[1]), eliminated)
    solved = np.linalg.solve(R[:, eliminated], np.column_stack([R[:, kept], r]))
    X, offset = design.X[:, kept], design.offset
    if solved.any():
        moved = design.X[:, eliminated] @ solved
        X, offset = X - moved[:, :-1], moved[:, -1] + (0.0 if offset is None else offset)
    return with_columns(replace(design, offset=offset), X)


def one_sided_bound(
    design: Design,
    highest: Callable[[Design, float], float],
    peak: float,
    j: int,
    start: float,
    step: float,
    alpha: float,
) -> float:
    """Where the profile likelihood of coefficient j has fallen to alpha times its `peak`.

    Beyond that, rows as censored as these have a chance below alpha (Geyer 2009). The usual
    chi-square cut-off would leave a chance of 15% in place of 5%.

    The search begins at `start`. `step` is about a scale's worth of the coefficient, and points
    away from its infinite estimate. The bound is NaN if the profile cannot be followed so far.
    `highest` is the model's `supremum`, as a function of a design and of what is enough.
    """
    from scipy.optimize import brentq

    R = np.eye(len(design.names))[[j]]

    @cache
    def excess(steps: float) -> float:
        fixed = restricted(design, R, np.array([start + steps * step]))
        fall = peak - highest(fixed, peak + np.log(alpha))
        return float(np.sqrt(max(fall, 0.0)) - np.sqrt(-np.log(alpha)))

    try:
        near, far = 0.0, 1.0 if excess(0.0) < 0 else -1.0
        for _ in range(_MAX_DOUBLINGS):
            if (excess(near) < 0) != (excess(far) < 0):
                return float(start + step * brentq(excess, near, far, xtol=_BOUND_TOLERANCE))
            change, so_far = excess(far) - excess(near), excess(far) + np.sqrt(-np.log(alpha))
            if (
                far >= _LEVELLED_STEPS
                and so_far > _LEVELLED_SHARE
                and abs(change) < _LEVELLED_SHARE * so_far
            ):
                break
            near, far = far, 2 * far
    except PyrobcensError:
        pass
    return np.nan


def as_independent(
    design: Design, separated: Bools, design_effects: Callable[[Design], Floats]
) -> Design:
    """Reweight clustered or sampled rows, so that their likelihood claims no more than they know.

    However the separated rows of a cluster depend on each other, the chance that all are censored
    is at most the geometric mean of their own chances, so together they count as one observation.
    The other rows are discounted by their largest design effect (Rao and Scott 1981).
    """
    sampling, remainder = design.sampling, design.take(np.flatnonzero(~separated), drop_lost=True)
    weights = np.ones(sampling.rows) if sampling.weights is None else sampling.weights.copy()
    clusters = np.arange(sampling.rows) if sampling.clusters is None else sampling.clusters
    weights[separated] /= np.bincount(clusters, weights * separated)[clusters[separated]]
    discount = max(np.linalg.eigvals(design_effects(remainder)).real.max(), 1.0)
    weights[~separated] *= remainder.sampling.nobs / weights[~separated].sum() / discount
    return replace(design, sampling=Sampling(sampling.rows, weights, "frequency"))
