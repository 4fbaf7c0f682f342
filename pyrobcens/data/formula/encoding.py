"""From the values of a formula's expressions to the columns of a design matrix."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from itertools import count, product
from math import prod
from operator import mul
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.data.columns import Column
from pyrobcens.data.formula.evaluation import Transform, Variables, require_defined
from pyrobcens.data.formula.names import find
from pyrobcens.data.formula.parsing import Coded, Expression, Formula, code_terms
from pyrobcens.data.size import check_memory
from pyrobcens.errors import DataError, TooFewRowsError

Values = Mapping[Expression, Column]


@dataclass(frozen=True)
class TermColumns:
    """The columns that one product of coded expressions gives."""

    term: str
    parts: Coded
    names: tuple[str, ...]
    contrasts: tuple[Floats | None, ...]
    positions: tuple[int, ...]  # in the design matrix; -1 for a column that is left out

    @property
    def expressions(self) -> frozenset[Expression]:
        return frozenset(expression for expression, _ in self.parts)

    @property
    def variables(self) -> set[str]:
        return {name for expression, _ in self.parts for name in expression.variables}

    def columns(self, values: Values) -> Iterator[tuple[int, Any]]:
        """Each column's position and values. The first expression's levels vary fastest."""
        coded = [
            _code(values[expression], reduced, matrix)
            for (expression, reduced), matrix in zip(self.parts, self.contrasts, strict=True)
        ]
        for position, factors in zip(self.positions, product(*reversed(coded)), strict=True):
            if position >= 0:
                yield position, reduce(mul, factors) if factors else 1.0


@dataclass(frozen=True)
class Encoder:
    """Everything needed to build the same columns from other rows."""

    blocks: tuple[TermColumns, ...]
    transforms: Mapping[Expression, Transform]
    offsets: tuple[Expression, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        pairs = (pair for b in self.blocks for pair in zip(b.names, b.positions, strict=True))
        return tuple(name for name, position in pairs if position >= 0)

    @property
    def terms(self) -> dict[str, list[int]]:
        """The positions of each term's columns."""
        terms: dict[str, list[int]] = {}
        for block in self.blocks:
            terms.setdefault(block.term, []).extend(j for j in block.positions if j >= 0)
        return terms

    def find(self, typed: str) -> list[int]:
        """The positions of the coefficient or term with this name, however it is spelt."""
        return find(typed, self.names, self.terms)

    def evaluate(self, variables: Variables, index: pd.Index) -> dict[Expression, Column]:
        return {e: transform.apply(variables, index) for e, transform in self.transforms.items()}

    def matrix(self, values: Values, n: int) -> Floats:
        X = np.empty((n, len(self.names)), order="F")
        for block in self.blocks:
            for position, column in block.columns(values):
                X[:, position] = column
        return X

    def offset(self, values: Values) -> Floats | None:
        """The sum of the formula's offset() terms."""
        return sum((values[e].values for e in self.offsets), np.zeros(1)) if self.offsets else None

    def keeping(self, kept: Ints) -> Encoder:
        """This encoder without the columns that are not in `kept`."""
        moved = {old: new for new, old in enumerate(kept.tolist())}
        blocks = (
            replace(b, positions=tuple(moved.get(j, -1) for j in b.positions)) for b in self.blocks
        )
        return replace(self, blocks=tuple(blocks))

    def left_out(self) -> Encoder:
        """The encoder of the columns that this one leaves out."""
        position = count()
        blocks = (
            replace(b, positions=tuple(next(position) if j < 0 else -1 for j in b.positions))
            for b in self.blocks
        )
        return replace(self, blocks=tuple(blocks))


def learn_encoder(
    formula: Formula,
    transforms: Mapping[Expression, Transform],
    values: Values,
    variables: Variables,
    index: pd.Index,
) -> tuple[Encoder, Values]:
    """Lay out a right-hand side, given its expressions' values in the rows to be fitted."""
    values = {e: values[e] for e in formula.expressions}
    for e, column in values.items():
        require_defined(column, e.label, index)
    kinds = tuple(column.kind for e, column in values.items() if e.code is None)
    if len(kinds) == len(values) and "factor" not in kinds:
        return _plain_encoder(formula, kinds, len(index)), values
    values = {e: c.as_factor() if c.kind == "factor" else c for e, c in values.items()}
    fitted = {
        e: (transforms.get(e) or Transform(e, column.kind)).fitted_to(column, variables)
        for e, column in values.items()
    }
    return _lay_out(formula, fitted, len(index)), values


@lru_cache(maxsize=64)
def _plain_encoder(formula: Formula, kinds: tuple[str, ...], n: int) -> Encoder:
    """Plain numbers have nothing to learn, so a loop of small fits lays them out only once."""
    pairs = zip(formula.expressions, kinds, strict=True)
    return _lay_out(formula, {e: Transform(e, kind) for e, kind in pairs}, n)


def _lay_out(formula: Formula, transforms: Mapping[Expression, Transform], n: int) -> Encoder:
    factors = frozenset(e for e, transform in transforms.items() if transform.kind == "factor")
    if factors.intersection(formula.offsets):
        raise DataError("An offset must be numeric.")
    # Absorbed effects span the constant, so factors are coded as they are beside an intercept.
    terms = tuple(dict.fromkeys(((),) * bool(formula.absorbed) + formula.terms))
    products = [
        (":".join(e.label for e in term) or "Intercept", parts)
        for term, coded in zip(terms, code_terms(terms, factors), strict=True)
        for parts in coded
        if parts or not formula.absorbed
    ]
    _check_size(products, transforms, n)
    blocks, start = [], 0
    for term, parts in products:
        codings = [transforms[e].coding(reduced) for e, reduced in parts]
        labels = product(*(names for names, _ in reversed(codings)))
        names = tuple(":".join(reversed(label)) or "Intercept" for label in labels)
        positions = tuple(range(start, start := start + len(names)))
        blocks.append(TermColumns(term, parts, names, tuple(m for _, m in codings), positions))
    encoder = Encoder(tuple(blocks), transforms, formula.offsets)
    if len(set(encoder.names)) < start:
        twice = next(name for name in encoder.names if encoder.names.count(name) > 1)
        raise DataError(f"Two coefficients would be named {twice!r}. Rename that column.")
    return encoder


def _code(column: Column, reduced: bool, contrasts: Floats | None) -> list[NDArray[Any]]:
    if contrasts is not None:
        return [contrast[column.values] for contrast in contrasts.T]
    if column.kind == "factor":
        codes = column.values.astype(np.int16)  # narrow codes compare faster
        return [codes == k for k in range(reduced, len(column.levels))]
    return list(column.values.T) if column.kind == "matrix" else [column.values]


def _check_size(
    products: list[tuple[str, Coded]], transforms: Mapping[Expression, Transform], n: int
) -> None:
    """Refuse a design that is too large, or too wide for its rows, before allocating it."""
    widths = [
        (prod((len(transforms[e].levels) or 1) - reduced for e, reduced in parts), term)
        for term, parts in products
    ]
    p = sum(width for width, _ in widths)
    if p == 0:
        raise DataError("The model has no columns. Keep the intercept, or add a predictor.")
    width, term = max(widths)
    advice = f" {term!r} alone gives {width:,} columns: is it an ID used as a factor?"
    advice *= width > 10
    check_memory(n, p, advice)
    if n < p:
        constant = (
            f" ({p - 1:,} and the intercept)" if any(not parts for _, parts in products) else ""
        )
        raise TooFewRowsError(
            f"The model has {p:,} columns{constant} but only {n:,} complete rows, and needs more."
            + advice
        )
