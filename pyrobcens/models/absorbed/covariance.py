"""The sandwich of slopes whose effects have been projected off.

Effects that lie within clusters need no allowance: CR2 on the projected columns is that of the fit
with dummies (Pustejovsky and Tipton 2018, theorem 2). The others, such as years in clusters of
firms, have leverage too. If they are few, they join the columns. If not, the meat is multiplied by
the share of the residuals' degrees of freedom that they take, and only those combinations of them
join that matter to a cluster which dominates some slope, as the only treated unit does.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pyrobcens.core.absorption import Projection
from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.linalg import gram, inverse_root, leverages, weighted
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import Sampling
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations

# Effects join the columns if that takes at most so many products: rows times levels squared.
_MOST_PRODUCTS = 2e7
# A cluster with more than this share of the information in some direction dominates it.
_DOMINANT = 0.5
# Joined columns have at most unit length; a direction with a smaller square is rounding error.
_NOTHING = 1e-10
# As in `inference.leverage`, a row of more leverage is fitted exactly.
_SATURATED = 0.999


def absorbed_sandwich(
    sampling: Sampling,
    projection: Projection,
    X: Floats,
    bread: Floats,
    score: Floats,
    *,
    working: Floats | None = None,
    scale_score: Floats | None = None,
    z_tests: bool = False,
) -> Covariance:
    """The robust or cluster covariance of an estimate that solves ``sum v score x = 0``.

    Parameters
    ----------
    projection : Projection
        Its weights are the case weights v times the `working` weights, which include precisions.
    X : array
        What that projection leaves of the conditioned columns.
    scale_score : array, optional
        The rows' scores for one further parameter, which `bread` has last.
    z_tests : bool
        Whether the asymptotic tests use z. If not they use t, and without clusters HC1.
    """
    if sampling.n_clusters == 1:
        return Covariance.none(
            "There are no standard errors: the rows that carry the fit are all in one cluster. "
            "Pass cluster=, or for independent rows cov='robust'."
        )
    (n, p), rank, factor = X.shape, projection.dummies.rank, 1.0
    weights = np.ones(n) if working is None else working
    if sampling.small_sample and sampling.clusters is None:
        gain = _row_gains(sampling, projection, X, weights)
        score, scale_score = score * gain, None if scale_score is None else scale_score * gain
    elif sampling.small_sample:
        joined, allowed_for = _joined_effects(sampling, projection, X)
        factor = (sampling.nobs - allowed_for) / (sampling.nobs - rank)
        if joined.size:
            X = np.vstack([X.T, joined.T]).T
            bread = np.insert(bread, [p] * joined.shape[1], 0.0, axis=1)

    def scores(block: ArrayRows) -> Floats:
        own = block.X.T * block.y
        return own.T if scale_score is None else np.vstack([own, block["scale"]]).T

    columns = {**sampling.columns, "working": weights}
    columns |= {} if scale_score is None else {"scale": scale_score}
    rows = ArrayRows(X, score, sampling.case_weights, columns=columns)
    observations = np.inf if z_tests else sampling.nobs
    equations = EstimatingEquations(
        rows, bread, scores, observations, working_weights=lambda block: block["working"]
    )
    found, df = equations.covariance(sampling), sampling.nobs - rank - p
    assert found.conditioned is not None
    if not (sampling.small_sample or z_tests or sampling.n_clusters):
        factor, found = sampling.nobs / df, replace(found, description="robust (HC1)")
    # Projected columns have no mean, on which to hang the degrees of freedom of a scale.
    ways = (replace(w, whitener=w.whitener[:p], mean=np.zeros(p)) for w in found.satterthwaite)
    return replace(
        found,
        conditioned=factor * found.leading(len(bread)),
        df=found.df if sampling.n_clusters or found.df == np.inf else df,
        satterthwaite=tuple(ways),
    )


def _row_gains(sampling: Sampling, projection: Projection, X: Floats, working: Floats) -> Floats:
    """What makes HC2 on the projected columns that of the fit with dummies."""
    T = inverse_root(gram(X, projection.weights))
    assert T is not None
    own = weighted(working, sampling.case_weights if sampling.is_sampled else None)
    left = 1 - own * leverages(X, T)
    whole = left - own * projection.variances(projection.dummies)
    return np.sqrt(np.divide(left, whole, out=np.ones(len(X)), where=whole > 1 - _SATURATED))


def _joined_effects(sampling: Sampling, projection: Projection, X: Floats) -> tuple[Floats, int]:
    """Columns that the effects span, and the rank of those and of the effects within clusters."""
    dummies, weights, n = projection.dummies, projection.weights, len(X)
    ways = [codes for codes in (sampling.clusters, sampling.crossed) if codes is not None]
    factors = range(len(dummies.sizes))
    nested = [k for k in factors if any(_lies_within(dummies.codes[k], way) for way in ways)]
    if not (others := [k for k in factors if k not in nested]):
        return np.zeros((n, 0)), dummies.rank
    if n * sum(dummies.sizes[k] for k in others) ** 2 <= _MOST_PRODUCTS:
        own = [dummies.codes[k] == np.arange(dummies.sizes[k])[:, None] for k in others]
        columns = np.vstack(own).T.astype(float)
        columns /= np.sqrt(gram(columns, weights).diagonal().clip(min=_NOTHING))
    else:
        columns = np.hstack([_dominated(way, X, weights) for way in ways])
        columns = dummies.expand(projection.effects(columns)) if columns.size else columns
    rank = dummies.only(nested).rank if nested else 0
    if not columns.size:
        return columns, rank
    if nested:
        columns = Projection(dummies.only(nested), weights).residuals(columns)
    values, vectors = np.linalg.eigh(gram(columns, weights))
    kept = values > _NOTHING
    return columns @ (vectors[:, kept] * np.sqrt(n / values[kept])), rank + int(kept.sum())


def _dominated(clusters: Ints, X: Floats, weights: Floats | None) -> Floats:
    """Each combination of the columns that one cluster dominates, on that cluster's rows alone."""
    T, found = inverse_root(gram(X, weights)), [np.zeros((len(X), 0))]
    assert T is not None
    traces = np.bincount(clusters, leverages(X, T) * (1 if weights is None else weights))
    for cluster in np.flatnonzero(traces > _DOMINANT):
        rows = np.flatnonzero(clusters == cluster)
        white = X[rows] @ T
        shares, axes = np.linalg.eigh(gram(white, None if weights is None else weights[rows]))
        found.append(np.zeros((len(X), np.count_nonzero(shares > _DOMINANT))))
        found[-1][rows] = white @ axes[:, shares > _DOMINANT]
    return np.hstack(found)


def _lies_within(levels: Ints, clusters: Ints) -> bool:
    if levels is clusters:
        return True
    home = np.empty(levels.max() + 1, np.intp)
    home[levels] = clusters
    return bool((home[levels] == clusters).all())
