"""Draw rows or clusters with replacement, and refit to them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.linalg import leverages
from pyrobcens.core.messages import quoted
from pyrobcens.core.sampling import CROSSED, Sampling
from pyrobcens.data.design import Design
from pyrobcens.errors import NoEstimateError
from pyrobcens.results.base import Results
from pyrobcens.results.censored import CensoredResults

# A cluster that has this share of the information in some direction has all of it.
_WHOLE = 1 - 1e-9


def resample(design: Design, rng: np.random.Generator) -> Design:
    """One draw, as independent rows, without any columns that it cannot identify.

    Two ways of clustering are drawn apart, and a row is repeated by the product of its two counts:
    Owen's (2007) pigeonhole bootstrap. No draw pays for a small-sample correction.
    """
    sampling, n = design.sampling, design.sampling.rows
    if sampling.clusters is not None:
        counts = _counts(sampling.n_clusters, rng)[sampling.clusters]
        if sampling.crossed is not None:
            counts *= _counts(sampling.cluster_counts[CROSSED], rng)[sampling.crossed]
        if not counts.any():
            raise NoEstimateError("No row lies in the clusters that were drawn.")
    elif sampling.frequencies is not None:
        # The observations are drawn, not the rows that tally them.
        counts = rng.multinomial(round(sampling.nobs), sampling.frequencies / sampling.nobs)
        rows = np.flatnonzero(counts)
        tallies = Sampling(len(rows), counts[rows].astype(float), "frequency")
        return replace(design.take(rows, drop_lost=True), sampling=tallies)
    else:
        counts = _counts(n, rng)
    independent = replace(design, sampling=replace(sampling.clustered_by(), small_sample=False))
    return independent.take(np.repeat(np.arange(n), counts), drop_lost=True)


def refitted_parameters(fit: Results, design: Design, needed: Bools) -> Floats:
    """A draw's coefficients and, as predictions of a censored response need them, its log scale's.

    A fit that has a cheaper way than `refit` offers it as ``_redraw``. Coefficients that are not
    `needed` may be lost in the draw, and then get an arbitrary value.
    """
    names = np.array(fit.design.names)
    _require(names[needed], design.names)
    for whole, part in zip(fit.design.predictors[1:], design.predictors[1:], strict=True):
        _require(np.array(whole.names), part.names)
    draw: Results = getattr(fit, "_redraw", fit.refit)(design)
    present, coefficients = np.isin(names, design.names), np.zeros(len(names))
    _require(names[needed], tuple(names[present][np.isfinite(draw.params.to_numpy())]))
    coefficients[present] = design.basis.coefficients(draw._coef)
    if not isinstance(draw, CensoredResults) or draw.family.scale is not None:
        return coefficients
    if draw.scale == 0:
        raise NoEstimateError("The fit is exact, so its scale is zero.")
    return np.append(coefficients, draw._log_scale_params)


def single_cluster_directions(design: Design) -> Floats:
    """The conditioned directions, as columns, that move the rows of one cluster alone.

    A cluster's own dummy is one. Its rows come and go together, so no draw varies along it.
    """
    found = [np.zeros((len(design.names), 0))]
    for clusters in (design.sampling.clusters, design.sampling.crossed):
        if clusters is None:
            continue
        rows = design.rows_of(design.y)
        T = whitener(rows)
        traces = np.bincount(clusters, rows.weighted(leverages(rows.X, T)))
        for cluster in np.flatnonzero(traces > _WHOLE):
            own = rows.take(np.flatnonzero(clusters == cluster))
            white = (own.X @ T).T * np.sqrt(own.weighted(np.ones(len(own.y))))
            axes, sizes, _ = np.linalg.svd(white, full_matrices=False)
            found.append(T @ axes[:, sizes > _WHOLE])
    return np.hstack(found)


def single_row_directions(design: Design) -> Floats:
    """The conditioned directions, as columns, that move one observation alone, as its dummy does.

    Every draw that has it fits it exactly, so the draws show nothing of its error.
    """
    rows = design.rows()
    T = whitener(rows)
    h = leverages(rows.X, T)
    alone = (h if design.sampling.frequencies is not None else rows.weighted(h)) > _WHOLE
    return T @ (rows.X[alone] @ T).T


def _counts(units: int, rng: np.random.Generator) -> Ints:
    return np.bincount(rng.integers(units, size=units), minlength=units)


def _require(needed: np.ndarray, found: tuple[str, ...]) -> None:
    if len(lost := needed[~np.isin(needed, found)]):
        raise NoEstimateError(f"These rows give no finite estimate of {quoted(lost.tolist())}.")
