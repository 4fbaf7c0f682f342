"""Draw rows or clusters with replacement, and refit to them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.linalg import leverages
from pyrobcens.core.messages import quoted
from pyrobcens.core.sampling import Sampling
from pyrobcens.data.design import Design
from pyrobcens.data.groupings import Grouping
from pyrobcens.errors import NoEstimateError
from pyrobcens.results.base import Results

# A cluster that has this share of the information in some direction has all of it.
_WHOLE = 1 - 1e-9


def with_units_as_clusters(design: Design) -> Design:
    """Rows that share an effect are drawn together, unless there are clusters already."""
    units = design.absorbed[0] if design.absorbed else design.group
    if units is None or design.sampling.clusters is not None:
        return design
    return replace(design, sampling=design.sampling.clustered_by(units.codes))


def resample(design: Design, rng: np.random.Generator) -> Design:
    """One draw, as independent rows, without any columns that it cannot identify.

    Two ways of clustering are drawn apart, and a row is repeated by the product of its two counts:
    Owen's (2007) pigeonhole bootstrap. No draw pays for a small-sample correction.
    """
    sampling, n = design.sampling, design.sampling.rows
    ways = [codes for codes in (sampling.clusters, sampling.crossed) if codes is not None]
    if not ways and sampling.frequencies is not None:
        # The observations are drawn, not the rows that tally them.
        tallies = rng.multinomial(round(sampling.nobs), sampling.frequencies / sampling.nobs)
        rows = np.flatnonzero(tallies)
        tallied = Sampling(len(rows), tallies[rows].astype(float), "frequency")
        return _sampled_as(design.take(rows, drop_lost=True), tallied)
    each_way = [_counts(codes.max() + 1, rng)[codes] for codes in ways] or [_counts(n, rng)]
    counts = np.prod(each_way, axis=0)
    if not counts.any():
        raise NoEstimateError("No row lies in the clusters that were drawn.")
    rows = np.repeat(np.arange(n), counts)
    independent = replace(sampling.clustered_by(), small_sample=False)
    draw = _sampled_as(design, independent).take(rows, drop_lost=True)
    copy = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    for clusters, times in zip(ways, each_way, strict=False):
        copy, own_copy = np.divmod(copy, times[rows])
        apart = partial(_copies_apart, clusters=clusters[rows], copy=own_copy)
        absorbed = tuple(map(apart, draw.absorbed))
        draw = replace(draw, absorbed=absorbed, group=draw.group and apart(draw.group))
    return draw


def _sampled_as(design: Design, sampling: Sampling) -> Design:
    instruments = design.instruments and _sampled_as(design.instruments, sampling)
    return replace(design, sampling=sampling, instruments=instruments)


def _copies_apart(units: Grouping, clusters: Ints, copy: Ints) -> Grouping:
    """If each unit lies in one cluster, every copy of the cluster gets units of its own."""
    home = np.empty(len(units.levels), np.intp)
    home[units.codes] = clusters
    if (home[units.codes] != clusters).any():
        return units
    cells, codes = np.unique(copy * len(home) + units.codes, return_inverse=True)
    copies, originals = np.divmod(cells, len(home))
    labels = zip(units.levels[originals].tolist(), copies.tolist(), strict=True)
    levels = [(label, f"copy {k}") if k else label for label, k in labels]
    return replace(units, levels=pd.Index(levels, dtype=object, tupleize_cols=False), codes=codes)


def check_columns(fit: Results, design: Design, needed: Bools) -> None:
    """Refuse a draw that lacks a `needed` coefficient, or any of a further equation."""
    _require(np.array(fit.design.names)[needed], design.names)
    for name, whole in fit.design.further.items():
        _require(np.array(whole.names), design.further[name].names)


def drawn_coefficients(fit: Results, draw: Results, needed: Bools) -> Floats:
    """Those that are not `needed` may be lost in the draw, and then get an arbitrary value."""
    names, coefficients = np.array(fit.design.names), np.zeros(len(needed))
    _require(names[needed], tuple(draw.params.index[np.isfinite(draw.params)]))
    coefficients[np.isin(names, draw.design.names)] = draw.design.basis.coefficients(draw._coef)
    return coefficients


class Ancillary:
    """A fit's parameters other than its coefficients, as far as they have errors."""

    def __init__(self, fit: Results) -> None:
        p, self._width = len(fit._coef), fit._jacobian.shape[1]
        self._p, self._own = p, {}
        for name, own in fit._parameters.items():
            if np.isfinite(own.gradients).all() and own.gradients[:, p:].any():
                self._own[name] = own
                self._width = max(self._width, own.gradients.shape[1])

    def of(self, draw: Results) -> Floats:
        """Their values in a draw. Sigma moves by its logarithm, which is nearer to normal."""
        drawn, values = draw._parameters if self._own else {}, [np.zeros(0)]
        for name, own in self._own.items():
            value = drawn[name].values
            if name == "sigma" and not value.all():
                raise NoEstimateError("The fit is exact, so its scale is zero.")
            if not np.isfinite(value).all():
                raise NoEstimateError(f"These rows give no finite estimate of {name!r}.")
            values.append(own.values * np.log(value) if name == "sigma" else value)
        return np.concatenate(values)

    def conditioned(self, moves: Floats, coefficient_moves: Floats) -> Floats:
        """Their changes, one draw to a row, as changes in the covariance's further parameters."""
        G, p = self._gradients, self._p
        length = np.linalg.norm(G[:, p:], axis=1)
        left_over = (moves - coefficient_moves @ G[:, :p].T) / length
        return np.asarray(np.linalg.lstsq(G[:, p:] / length[:, None], left_over.T)[0].T, float)

    @property
    def unseen(self) -> Floats:
        """The covariance's further parameters on which none of them depends, as columns."""
        absent = ~self._gradients.any(axis=0) & (np.arange(self._width) >= self._p)
        return np.eye(self._width)[:, absent]

    @property
    def _gradients(self) -> Floats:
        each = (own.gradients for own in self._own.values())
        padded = (np.pad(G, ((0, 0), (0, self._width - G.shape[1]))) for G in each)
        return np.vstack([np.zeros((0, self._width)), *padded])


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
