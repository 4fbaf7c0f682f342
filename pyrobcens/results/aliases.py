"""Columns that were left out as collinear, and what cannot be estimated without them.

A column that is left out equals ``X a``. A combination ``c'b + d b_out`` of all the coefficients
is estimable if ``d = c'a``; any other value depends on which column was left out (Searle 1971).
Beside absorbed effects it equals ``X a + D e``, and a combination with weights f on the effects is
estimable if ``d - f'e = c'a``.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from pyrobcens.core.absorption import Projection
from pyrobcens.core.arrays import Bools, Floats, blocks
from pyrobcens.core.basis import Basis
from pyrobcens.core.linalg import triangular_factor
from pyrobcens.data.design import Design
from pyrobcens.data.formula.encoding import Encoder
from pyrobcens.data.groupings import dummies_of

# A sum is zero if it is less than this share of its terms, or a column of its length.
_ZERO = 1e-7


@dataclass(frozen=True)
class Aliases:
    """An equation's `encoder` with the columns that were left out put last, and their vectors.

    Those are a, the `combinations`, and e, any `effects`.
    """

    encoder: Encoder
    combinations: Floats
    effects: Floats | None = None

    @classmethod
    def of(cls, design: Design, name: str = "location") -> Aliases:
        """A term that was left out whole stays out of the model, unless it is an interaction."""
        equation = design.equations[name]
        encoder, p = equation.encoder, len(equation.names)
        places = count(p)
        restored = tuple(
            block
            if len(block.parts) < 2 and max(block.positions, default=-1) < 0
            else replace(
                block, positions=tuple(j if j >= 0 else next(places) for j in block.positions)
            )
            for block in encoder.blocks
        )
        if next(places) == p:
            return cls(encoder, np.zeros((p, 0)))
        whole = replace(encoder, blocks=restored)
        if design.absorbed:
            V = _columns(whole, equation.basis, design, slice(None))
            dummies, centre = dummies_of(design.absorbed), V.mean(axis=0)
            taken = Projection(dummies).effects(V - centre)
            taken[dummies.places[0]] += centre
            R, length = triangular_factor(V - dummies.expand(taken)), np.linalg.norm(V, axis=0)[p:]
        else:
            R = design.sum(
                partial(_triangle, whole, equation.basis),
                lambda *both: triangular_factor(np.vstack(both)),
            )
            length = np.linalg.norm(R[:, p:], axis=0)
        kept, out = R[:, :p], R[:, p:]
        solution = np.linalg.lstsq(kept, out)[0]
        # A column may be redundant in the fitted rows alone, such as the selected ones.
        solution[:, np.linalg.norm(out - kept @ solution, axis=0) > _ZERO * length] = 0
        effects = taken[:, p:] - taken[:, :p] @ solution if design.absorbed else None
        jacobian = equation.basis.jacobian / equation.basis.y_unit
        combinations = jacobian @ solution
        sizes = np.abs(equation.basis.centre) + equation.basis.spread
        shares = np.abs(combinations) * sizes[:, None] * design.sampling.rows**0.5
        return cls(whole, np.where(shares > _ZERO * length, combinations, 0.0), effects)

    def estimable(self, functions: Floats) -> Bools:
        """For each row of weights on the `encoder`'s columns."""
        return np.count_nonzero(self._excess(functions, 0.0, 0.0), axis=1) == 0

    def less_effects(self, functions: Floats, in_effects: Floats) -> Floats:
        """`functions` with ``d - f'e`` in place of d, given their weights f on the effects."""
        assert self.effects is not None
        kept, taken = functions[:, : len(self.combinations)], in_effects @ self.effects
        # An effect of zero has the rounding error of the largest.
        size = np.outer(np.abs(in_effects).sum(axis=1), np.abs(self.effects).max(axis=0))
        return np.hstack([kept, kept @ self.combinations + self._excess(functions, taken, size)])

    def _excess(self, functions: Floats, taken: Floats | float, size: Floats | float) -> Floats:
        """``d - taken - c'a``, without its rounding error. `size` is that of `taken`'s terms."""
        kept, out = np.split(functions, [len(self.combinations)], axis=1)
        excess = out - taken - kept @ self.combinations
        size = size + np.abs(kept) @ np.abs(self.combinations) + np.abs(out)
        return np.where(np.abs(excess) > _ZERO * size, excess, 0.0)


def _triangle(encoder: Encoder, basis: Basis, design: Design) -> Floats:
    """The R of the `_columns`."""
    R = np.zeros((0, len(encoder.names)))
    for rows in blocks(len(design.index)):
        R = triangular_factor(np.vstack([R, _columns(encoder, basis, design, rows)]))
    return R


def _columns(encoder: Encoder, basis: Basis, design: Design, rows: slice) -> Floats:
    """The conditioned columns, and then those that were left out."""
    p, labels = len(basis.centre), design.index[rows]
    variables = {k: replace(c, values=c.values[rows]) for k, c in design.variables.items()}
    X = encoder.matrix(encoder.evaluate(variables, labels), len(labels))
    return np.column_stack([basis.columns(X[:, :p]), X[:, p:]])
