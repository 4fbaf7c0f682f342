"""Weighted least squares on the dummies D of any number of factors, which are never formed.

Effects are held as one array, with the levels of each factor in turn. The factor with the most
levels has a diagonal block in ``D'WD``, and is eliminated exactly. If T holds its levels' weights,
and C the weights of its cells with the other levels, those solve the Schur complement

    S = (the others' block of D'WD) - C' T^-1 C

by conjugate gradients. Memory is linear in the rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.conjugate_gradients import (
    Operator,
    conjugate_gradients,
    generalised_inverse,
    jacobi,
    multilevel,
)
from pyrobcens.errors import ConvergenceError

#: What the effects may still explain of a projected column, as a share of its length.
TOLERANCE = 1e-12
# Well connected levels take about ten of Jacobi's steps. After the first number it pays to build a
# better preconditioner, with which a chain of a million levels takes a fraction of the second.
_JACOBI_STEPS, _MOST_STEPS = 40, 10_000
# Redundancies among three factors can leave a rounding error of up to so many times the tolerance.
_SLACK = 100.0
# S is inverted, for exact ranks and leverages, up to this order and so many entries of C.
_DENSE_ORDER, _DENSE_ENTRIES = 2000, 10_000_000


@dataclass(frozen=True, eq=False)
class Dummies:
    """Each factor's `codes`, which lie below its entry in `sizes`."""

    codes: tuple[Ints, ...]
    sizes: tuple[int, ...]

    @cached_property
    def places(self) -> list[slice]:
        """Where each factor's levels lie among all."""
        return [slice(a, b) for a, b in pairwise(np.cumsum([0, *self.sizes]).tolist())]

    def take(self, rows: Ints | Bools | slice) -> Dummies:
        """Some of the rows, with all the levels."""
        return Dummies(tuple(codes[rows] for codes in self.codes), self.sizes)

    def only(self, factors: list[int]) -> Dummies:
        return Dummies(tuple(self.codes[k] for k in factors), tuple(self.sizes[k] for k in factors))

    def sums(self, values: Floats | None = None) -> Floats:
        """``D' values``, for a vector or for columns. By default, each level's number of rows."""
        if values is not None and values.ndim == 2:
            return np.array([self.sums(column) for column in values.T]).T
        sums = np.zeros(sum(self.sizes))
        for codes, place in zip(self.codes, self.places, strict=True):
            np.add.at(sums[place], codes, 1.0 if values is None else values)
        return sums

    def expand(self, effects: Floats) -> Floats:
        """``D effects``, for a vector or for columns."""
        values = effects.T[..., self.places[0]].take(self.codes[0], axis=-1)
        for codes, place in zip(self.codes[1:], self.places[1:], strict=True):
            values += effects.T[..., place].take(codes, axis=-1)
        return values.T

    def matrix(self, rows: Bools) -> Any:
        """D as a sparse array, with zeros but in these `rows`."""
        levels = [codes + place.start for codes, place in zip(self.codes, self.places, strict=True)]
        ones, starts = np.repeat(rows, len(levels)), np.arange(len(rows) + 1) * len(levels)
        entries = ones.astype(float), np.column_stack(levels).ravel(), starts
        return sparse.csr_array(entries, (len(rows), sum(self.sizes)))

    def cells(self, j: int, k: int, weights: Floats | None = None) -> Any:
        """The weight that each level of factor j shares with each of factor k."""
        weights = np.ones(len(self.codes[j])) if weights is None else weights
        shape = self.sizes[j], self.sizes[k]
        return sparse.csr_array((weights, (self.codes[j], self.codes[k])), shape)

    def components(self, j: int, k: int) -> tuple[int, Ints, Ints]:
        """The number of sets of levels that rows connect, and the set of each level of j and k."""
        first, n = self.sizes[j], self.sizes[j] + self.sizes[k]
        links = np.ones(len(self.codes[j]), bool), (self.codes[j], self.codes[k] + first)
        count, labels = connected_components(sparse.coo_array(links, (n, n)), directed=False)
        return count, labels[:first], labels[first:]

    @cached_property
    def rank(self) -> int:
        """The number of free effects, if every level has rows.

        Two factors have one redundant level in each connected component (Abowd, Creecy and Kramarz
        2002). More can have others, which are found unless the levels are very many.
        """
        if len(self.sizes) > 2 and (inverse := Projection(self).dense_inverse):
            return max(self.sizes) + inverse[1]
        return sum(self.sizes) - sum(components[0] for _, components in self._partners.values())

    @property
    def references(self) -> Bools:
        """Each later factor's first level in each component, whose effect can be taken as zero."""
        found = np.zeros(sum(self.sizes), bool)
        for k, (_, (_, _, own)) in self._partners.items():
            found[self.places[k]][np.unique(own, return_index=True)[1]] = True
        return found

    def normalised(self, effects: Floats) -> Floats:
        """The same fit, with zero for the `references`."""
        effects = effects.copy()
        for k, (j, (_, of_partner, own)) in reversed(self._partners.items()):
            shift = effects[self.places[k]][np.unique(own, return_index=True)[1]]
            effects[self.places[k]] -= shift[own]
            effects[self.places[j]] += shift[of_partner]
        return effects

    @cached_property
    def _partners(self) -> dict[int, tuple[int, tuple[int, Ints, Ints]]]:
        """For each later factor, the earlier one with which it has the most components."""
        return {
            k: max(((j, self.components(j, k)) for j in range(k)), key=lambda pair: pair[1][0])
            for k in range(1, len(self.sizes))
        }


@dataclass(frozen=True, eq=False)
class Projection:
    """The regression on some dummies, with `weights` W. A level without weight has no effect.

    Some weights may be negative, as Newton's are, so long as ``D'WD`` is not. Otherwise, or if
    the iteration fails, `solve` raises `ConvergenceError`.
    """

    dummies: Dummies
    weights: Floats | None = None

    def residuals(self, values: Floats) -> Floats:
        """What the effects leave of a vector, or of each column."""
        return values - self.dummies.expand(self.effects(values))

    def effects(self, values: Floats) -> Floats:
        """The coefficients of the dummies, for a vector or for each column."""
        weighted = values if self.weights is None else (values.T * self.weights).T
        sums, is_iterative = self.dummies.sums(weighted), len(self.dummies.sizes) > 1
        squares = np.abs(np.vecdot(weighted.T, values.T)) if is_iterative else 0.0
        return self.solve(sums, TOLERANCE * np.sqrt(squares))

    def solve(self, sums: Floats, error: Floats | float) -> Floats:
        """A solution of ``D'WD effects = sums``, for a vector or for columns.

        `error` is about the weighted length that may be left in each column of ``D effects``. It
        must exceed the rounding error of the sums.
        """
        if sums.ndim == 1:
            return self.solve(sums[:, None], error)[:, 0]
        if self.totals.min() < 0:
            raise ConvergenceError("A level of the absorbed factors has a negative weight.")
        effects = sums / self.totals[:, None]
        if len(self.dummies.sizes) == 1:
            return effects
        largest, others, C = self._largest, self._others, self._cells
        b, totals = sums[others] - C.T @ effects[largest], self.totals[others]
        allowed = np.broadcast_to(np.square(error), b.shape[1])
        found = None
        if "_slow" not in vars(self):
            quick = self._product, jacobi(self._diagonal, totals)
            found = conjugate_gradients(*quick, b, totals, allowed, _JACOBI_STEPS)
        for slack in (1.0, _SLACK**2):
            if found is None:
                found = conjugate_gradients(*self._slow, b, totals, slack * allowed, _MOST_STEPS)
        if found is None:
            raise ConvergenceError(
                "The absorbed effects did not converge. Check the weights for wild values."
            )
        effects[others] = found
        effects[largest] -= self._shares @ found
        return effects

    def variances(self, rows: Dummies) -> Floats:
        """``d' (D'WD)^- d`` for each row d. Times a fitted row's weight, that is its leverage.

        With very many levels in two factors, S is replaced by a multiple of its diagonal that
        keeps the sum of the leverages at the rank.
        """
        unit = rows.codes[self._first]
        own = (1 / self.totals[self._largest])[unit]
        if len(rows.sizes) == 1:
            return own
        rest = rows.only(self._rest)
        levels = [codes + place.start for codes, place in zip(rest.codes, rest.places, strict=True)]
        if self.dense_inverse:
            G, shares = self.dense_inverse[0], self._shares.toarray()
            pulled = shares @ G
            own += np.vecdot(pulled, shares)[unit]
            return own + sum(sum(G[j, k] for k in levels) - 2 * pulled[unit, j] for j in levels)
        diagonal = self._diagonal
        inverse = jacobi(diagonal, self.totals[self._others])(np.ones((len(diagonal), 1)))[:, 0]
        inverse *= (self.dummies.rank - max(rows.sizes)) / (inverse @ diagonal or 1.0)
        own += (self._shares.power(2) @ inverse)[unit]
        return own + sum((1 - 2 * self._shares[unit, j]) * inverse[j] for j in levels)

    @cached_property
    def totals(self) -> Floats:
        """Each level's weight, or one if it has none."""
        totals = self.dummies.sums(self.weights)
        return np.where(totals == 0, 1.0, totals)

    @cached_property
    def dense_inverse(self) -> tuple[Floats, int] | None:
        """A generalised inverse of S, and its rank, unless that is too much work."""
        units, order = max(self.dummies.sizes), len(self._others)
        if order > _DENSE_ORDER or units * order > _DENSE_ENTRIES:
            return None
        C = self._cells.toarray()
        S = self._block.toarray() - (C.T / self.totals[self._largest]) @ C
        return generalised_inverse(S, self.totals[self._others])

    @property
    def _first(self) -> int:
        return int(np.argmax(self.dummies.sizes))

    @property
    def _rest(self) -> list[int]:
        return [k for k in range(len(self.dummies.sizes)) if k != self._first]

    @property
    def _largest(self) -> slice:
        return self.dummies.places[self._first]

    @cached_property
    def _others(self) -> Ints:
        return np.delete(np.arange(sum(self.dummies.sizes)), self._largest)

    @cached_property
    def _cells(self) -> Any:
        """C."""
        parts = [self.dummies.cells(self._first, k, self.weights) for k in self._rest]
        return sparse.hstack(parts, "csr") if len(parts) > 1 else parts[0]

    @cached_property
    def _shares(self) -> Any:
        """``T^-1 C``."""
        C = self._cells
        data = C.data / np.repeat(self.totals[self._largest], np.diff(C.indptr))
        return sparse.csr_array((data, C.indices, C.indptr), C.shape)

    @cached_property
    def _block(self) -> Any:
        """The other factors' block of ``D'WD``."""
        dummies, rest = self.dummies, self._rest
        own = {k: sparse.diags_array(self.totals[dummies.places[k]]) for k in rest}
        parts = [
            [own[k] if j == k else dummies.cells(j, k, self.weights) for k in rest] for j in rest
        ]
        return sparse.block_array(parts, format="csr")

    @cached_property
    def _diagonal(self) -> Floats:
        C, totals = self._cells, self.totals[self._others]
        return totals - np.bincount(C.indices, C.data * self._shares.data, len(totals))

    def _product(self, x: Floats) -> Floats:
        """``S x``, without S, which may have far more entries than there are rows."""
        return self._block @ x - self._cells.T @ (self._shares @ x)

    @cached_property
    def _slow(self) -> tuple[Operator, Operator]:
        """S and its preconditioner for levels with few links, which make it sparse.

        Redundant levels are tied to zero, or a long iteration would chase their rounding errors.
        """
        totals = self.totals[self._others]
        redundant = self.dummies.only([self._first, *self._rest]).references[-len(totals) :]
        ties = sparse.diags_array(totals * redundant)
        S = (self._block - self._cells.T @ self._shares + ties).tocsr()
        factor = np.repeat(self._rest, [self.dummies.sizes[k] for k in self._rest])
        return S.dot, multilevel(S, totals, factor)
