"""Columns that were left out as collinear, and what cannot be estimated without them.

A column that is left out equals ``X a``. A combination ``c'b + d b_out`` of all the coefficients
is estimable if ``d = c'a``; any other value depends on which column was left out (Searle 1971).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from pyrobcens.core.arrays import Bools, Floats, blocks
from pyrobcens.core.basis import Basis
from pyrobcens.core.linalg import triangular_factor
from pyrobcens.data.design import Design
from pyrobcens.data.formula.encoding import Encoder

# A sum is zero if it is less than this share of its terms, or a column of its length.
_ZERO = 1e-7


@dataclass(frozen=True)
class Aliases:
    """An equation's `encoder` with the columns that were left out put last, and their vectors a."""

    encoder: Encoder
    combinations: Floats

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
        R = design.sum(
            partial(_triangle, whole, equation.basis),
            lambda *both: triangular_factor(np.vstack(both)),
        )
        kept, out = R[:, : p + 1], R[:, p + 1 :]
        solution, length = np.linalg.lstsq(kept, out)[0], np.linalg.norm(out, axis=0)
        # What the columns do not span, absorbed effects do.
        solution[:, np.linalg.norm(out - kept @ solution, axis=0) > _ZERO * length] = 0
        jacobian = equation.basis.jacobian / equation.basis.y_unit
        combinations = jacobian @ solution[1:]
        sizes = np.abs(equation.basis.centre) + equation.basis.spread
        shares = np.abs(combinations) * sizes[:, None] * design.sampling.rows**0.5
        return cls(whole, np.where(shares > _ZERO * length, combinations, 0.0))

    def estimable(self, functions: Floats) -> Bools:
        """For each row of weights on the `encoder`'s columns."""
        kept, out = np.split(functions, [len(self.combinations)], axis=1)
        size = np.abs(kept) @ np.abs(self.combinations) + np.abs(out)
        return ~(np.abs(kept @ self.combinations - out) > _ZERO * size).any(axis=1)


def _triangle(encoder: Encoder, basis: Basis, design: Design) -> Floats:
    """The R of any constant that absorbed effects span, the conditioned columns and the others."""
    p, R = len(basis.centre), np.zeros((0, len(encoder.names) + 1))
    for rows in blocks(len(design.index)):
        labels = design.index[rows]
        variables = {k: replace(c, values=c.values[rows]) for k, c in design.variables.items()}
        X = encoder.matrix(encoder.evaluate(variables, labels), len(labels))
        constant = np.full(len(X), float(bool(design.absorbed)))
        columns = np.column_stack([constant, basis.columns(X[:, :p]), X[:, p:]])
        R = triangular_factor(np.vstack([R, columns]))
    return R
