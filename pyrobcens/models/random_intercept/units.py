"""The rows of a censored regression, gathered by unit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.distributions import Gaussian
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.censoring.response import Status
from pyrobcens.data.design import Design
from pyrobcens.data.groupings import Grouping
from pyrobcens.models.censored.contributions import Contribution, Span, contributions
from pyrobcens.models.censored.likelihood import END, STATUS, WIDTH, Squares

#: The columns of each row's unit, and of how often the row occurs in it.
UNIT, REPEATS = "unit", "repeats"
# So many rows, at a few dozen nodes each, stay in the processor's cache.
_ROWS_AT_ONCE = 2048
# A sum of squares that its own fit shrinks less than so many times loses few digits without it.
_MOST_SHRUNK = 100.0


@dataclass(frozen=True)
class Means:
    """Each unit's total of some row weights, its weighted means, and the rows less those means."""

    size: Floats
    X: Floats
    y: Floats
    within: ArrayRows

    @classmethod
    def of(cls, rows: ArrayRows, weights: Floats, units: int) -> Means:
        codes = rows[UNIT]
        size = np.bincount(codes, weights, units).astype(float)
        shares = weights / np.where(size > 0, size, 1.0)[codes]
        means = np.array(
            [np.bincount(codes, shares * x, units) for x in (*rows.X.T, rows.y)], float
        )
        X, y = rows.X - means[:-1].take(codes, axis=1).T, rows.y - means[-1, codes]
        return cls(
            size, means[:-1].T, means[-1], ArrayRows(X, y, rows.weights, columns=rows.columns)
        )


@dataclass(frozen=True)
class CensoredBlock:
    """The censored rows of some `units`, in the order of their status."""

    units: Ints
    place: Ints  # of each row's unit among them
    rows: ArrayRows

    @property
    def repeats(self) -> Floats:
        return self.rows[REPEATS]

    def totals(self, values: Floats) -> Floats:
        """Each unit's sums of the columns of `values`."""
        return self._summation @ values

    def totals_times(self, X: Floats, values: Floats) -> Floats:
        """Each unit's ``X' values``, stacked."""
        (n, p), count = X.shape, len(self.units)
        entries, places = X * self.repeats[:, None], self.place[:, None] * p + np.arange(p)
        layout = (entries.ravel(), places.ravel(), np.arange(0, n * p + 1, p))
        return (sparse.csc_array(layout, (count * p, n)) @ values).reshape(count, p, -1)

    def terms(self, z: Floats, sigma: float) -> Contribution:
        """Each row's contribution at each of its standardised ends z, the lower of an interval."""
        parts, nodes = [], z.shape[1]
        for status, rows in self._by_status:
            own, span = z[rows].ravel(), None
            if status is Status.INTERVAL:
                width = np.repeat(self.rows[WIDTH][rows] / sigma, nodes)
                span = Span(own + width, width)
            parts.append(contributions(Gaussian(), status, own, span))
        joined = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        return Contribution._make(column.reshape(z.shape) for column in joined)

    @cached_property
    def _summation(self) -> sparse.csc_array:
        n = len(self.place)
        layout = (self.repeats, self.place, np.arange(n + 1))
        return sparse.csc_array(layout, (len(self.units), n))

    @cached_property
    def _by_status(self) -> list[tuple[Status, slice]]:
        codes, starts = np.unique(self.rows[STATUS], return_index=True)
        ranges = pairwise([*starts, len(self.place)])
        return [(Status(code), slice(*ends)) for code, ends in zip(codes, ranges, strict=True)]


@dataclass(frozen=True)
class Units:
    """All that the likelihood needs. Exact rows enter through their means and `within` squares.

    A unit's sampling weight multiplies its log-likelihood, while a row's `REPEATS` act inside the
    integral. The case weights of `rows` are the product of the two.
    """

    rows: ArrayRows
    weights: Floats
    exact: Means
    within: Squares
    censored: list[CensoredBlock]

    @classmethod
    def of(cls, rows: ArrayRows, weights: Floats) -> Units:
        is_exact = rows[STATUS] == Status.EXACT.value
        exact_rows = rows.take(np.flatnonzero(is_exact))
        exact = Means.of(exact_rows, exact_rows[REPEATS], len(weights))
        ends = rows.with_columns(y=rows.columns.get(END, rows.y))
        censored = list(_blocks(ends, np.flatnonzero(~is_exact), exact.size))
        return cls(rows, weights, exact, _squares(exact.within), censored)

    def within_scores(self, coef: Floats, log_sigma: float) -> Floats:
        """Each unit's unweighted part of the score of `within`, for b and log sigma."""
        rows, precision = self.exact.within, np.exp(-log_sigma)
        z = rows.residuals(coef) * precision
        each = (*(rows.X.T * (z * precision)), z * z - 1)
        totals = (np.bincount(rows[UNIT], rows[REPEATS] * s, len(self.weights)) for s in each)
        return np.column_stack(list(totals))


def group_of(design: Design) -> Grouping:
    assert design.group is not None, "this design has no random intercept"
    return design.group


def with_units(rows: ArrayRows, design: Design) -> tuple[ArrayRows, Floats]:
    """The design's `rows` with their `UNIT` and `REPEATS`, and the weight of each unit."""
    group, sampling = group_of(design), design.sampling
    repeats, weights = sampling.frequencies, np.ones(len(group.levels))
    if sampling.is_sampled:
        weights[group.codes] = sampling.case_weights
    repeats = np.ones(len(rows.y)) if repeats is None else repeats
    return rows.with_columns(**{UNIT: group.codes, REPEATS: repeats}), weights


def varies_within(group: Grouping, values: Any) -> str:
    """The label of the first unit whose rows have different `values`, if there is any."""
    own = np.empty(len(group.levels), values.dtype)
    own[group.codes] = values
    split = group.codes[own[group.codes] != values]
    return repr(group.levels[split[:1]].tolist()[0]) if len(split) else ""


def _squares(within: ArrayRows) -> Squares:
    """About zero, unless their own fit is far better.

    That fit lies far off if columns are nearly collinear within units, which also loses digits.
    """
    own, total = Squares.of([within]), float(within.weighted(within.y) @ within.y)
    if total > _MOST_SHRUNK * own.total:
        return own
    return replace(own, centre=0 * own.centre, cross=within.cross(within.y), total=total)


def _blocks(rows: ArrayRows, censored: Ints, exact_sizes: Floats) -> Iterator[CensoredBlock]:
    """Units that are censored to a like degree need as many nodes, and so go together."""
    codes = rows[UNIT][censored]
    counts = np.bincount(codes, minlength=len(exact_sizes))
    units = np.flatnonzero(counts)
    units = units[np.argsort(exact_sizes[units] / counts[units], kind="stable")]
    before = counts[units].cumsum() - counts[units]
    numbers = np.unique(before // _ROWS_AT_ONCE, return_inverse=True)[1]
    starts = np.flatnonzero(np.diff(numbers, prepend=-1))
    block, place = np.zeros((2, len(counts)), np.intp)
    block[units], place[units] = numbers, np.arange(len(units)) - starts[numbers]
    order = np.lexsort((rows[STATUS][censored], block[codes]))
    pieces = zip(np.split(units, starts), np.split(censored[order], before[starts]), strict=True)
    for own, index in list(pieces)[1:]:
        yield CensoredBlock(own, place[rows[UNIT][index]], rows.take(index))
