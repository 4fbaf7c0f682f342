"""The rows of a regression, as a solver sees them.

`Rows` is all that a solver may ask of the whole data: sum a function over blocks, take a median,
or draw a sample. Each block, and each sample, is an `ArrayRows`, whose sums carry the case weights,
so that no solver has to ask whether there are any.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from pyrobcens.core.arrays import BLOCK_ROWS, Bools, Floats, Ints, blocks, positions_of
from pyrobcens.core.basis import Basis, rounding_error
from pyrobcens.core.matrix import Matrix, matrix_of
from pyrobcens.core.scales import upper_median
from pyrobcens.core.subsampling import ROWS_PER_LEVEL, draw_rows

T = TypeVar("T")
#: A value for each row of a block.
RowFunction = Callable[["ArrayRows"], Any]


class Rows(Protocol):
    """A regression of full column rank in conditioned coordinates, held in any way.

    A function that is handed to these methods may use its block and a few parameters, but no array
    with a value for each of all the rows. Such values travel with the rows: see `assign`.
    """

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""

    @property
    def count(self) -> float:
        """The number of observations: the sum of the case weights."""

    @property
    def sum_of_squares(self) -> float:
        """Of the entries of X, without weights."""

    @property
    def constant(self) -> Floats | None:
        """The combination of the columns that equals one, if there is any."""

    def rounding(self, coef: Floats) -> float:
        """The size below which a typical row's residual at `coef` is only rounding error."""

    def sum(self, term: Callable[[ArrayRows], T]) -> T:
        """The sum of `term` over the blocks. Tuples are added entry by entry."""

    def later(self, term: Callable[[ArrayRows], T]) -> Callable[[], T]:
        """What gives that `sum` on demand. Where a pass is dear, it shares the next sum's."""

    def sum_by(self, group: str, groups: int, values: RowFunction) -> Floats:
        """The weighted sums of a block's (rows, k) `values` for each code of the column `group`."""

    def grams_by(self, group: str, chosen: Ints, values: RowFunction) -> Floats:
        """``sum v values x x'`` for each of the `chosen` codes of the column `group`."""

    def max(self, values: RowFunction) -> float:
        """The largest of the `values`."""

    def median(self, values: RowFunction, skipped: float = 0.0) -> float:
        """The weighted median of the `values`, without the `skipped` smallest observations."""

    def assign(self, **columns: RowFunction) -> Self:
        """These rows with further per-row values, or with another ``y`` or ``weights``."""

    def transformed(self, T: Floats) -> Self:
        """These rows with the columns ``X @ T``, whose coefficients c stand for ``T @ c``."""

    def sample(
        self, size: int, rng: np.random.Generator, per_level: int = ROWS_PER_LEVEL
    ) -> ArrayRows:
        """About `size` rows, and `per_level` of each rare level, weighted to stand for all."""


# Not frozen, since every pass makes one for each block and freezing doubles that cost.
@dataclass(eq=False)
class ArrayRows:
    """`Rows` in memory. A row of case weight 2 counts as two.

    `factors` are the codes of the design's factors. `columns` are further per-row values, read as
    ``rows["name"]``, which follow their rows into every block and sample.
    """

    predictors: Floats | Matrix
    y: Floats
    weights: Floats | None = None
    constant: Floats | None = None
    basis: Basis | None = None
    factors: tuple[Ints, ...] = ()
    columns: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        given = self.predictors
        self.predictors = self.matrix = given if isinstance(given, Matrix) else matrix_of(given)

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def X(self) -> Floats:
        """The predictors as an array, which `matrix` may spare a caller."""
        return self.matrix.X

    @cached_property
    def count(self) -> float:
        return len(self.y) if self.weights is None else float(self.weights.sum())

    @property
    def sum_of_squares(self) -> float:
        return self.sum(lambda block: block.matrix.sum_of_squares())

    def rounding(self, coef: Floats) -> float:
        return rounding_error(coef) if self.basis is None else self.basis.rounding(coef)

    def sum(self, term: Callable[[ArrayRows], T]) -> T:
        return reduce(add, map(term, self._blocks))

    def later(self, term: Callable[[ArrayRows], T]) -> Callable[[], T]:
        return Later(partial(self.sum, term))

    def sum_by(self, group: str, groups: int, values: RowFunction) -> Floats:
        totals = None
        for block in self._blocks:
            part = block.weighted(values(block).T)
            totals = np.zeros((len(part), groups)) if totals is None else totals
            for total, column in zip(totals, part, strict=True):
                np.add.at(total, block[group], column)
        assert totals is not None
        return totals.T

    def grams_by(self, group: str, chosen: Ints, values: RowFunction) -> Floats:
        weights, p = self.weighted(self.each(values)), self.shape[1]
        grams = np.empty((len(chosen), p, p))
        for own, index in zip(grams, positions_of(self[group], chosen), strict=True):
            parts = (index[place] for place in blocks(len(index)))
            own[:] = sum(self.matrix.take(at).gram(weights[at]) for at in parts)
        return grams

    def max(self, values: RowFunction) -> float:
        return max(float(values(block).max()) for block in self._blocks)

    def median(self, values: RowFunction, skipped: float = 0.0) -> float:
        return upper_median(self.each(values), skipped, self.weights)

    def assign(self, **columns: RowFunction) -> Self:
        return self.with_columns(**{name: self.each(values) for name, values in columns.items()})

    def transformed(self, T: Floats) -> Self:
        constant = (
            None if self.constant is None else np.linalg.solve(T, self.constant).astype(float)
        )
        return replace(self, predictors=(T.T @ self.X.T).T, constant=constant)

    def sample(
        self, size: int, rng: np.random.Generator, per_level: int = ROWS_PER_LEVEL
    ) -> ArrayRows:
        index, weights = draw_rows(len(self.y), self.weights, self.factors, size, per_level, rng)
        return replace(self.take(index), weights=weights)

    def residuals(self, coef: Floats) -> Floats:
        fitted = self.matrix.times(coef)
        return np.subtract(self.y, fitted, out=fitted)

    def weighted(self, values: Any) -> Any:
        """Values for each row, along the last axis, times the case weights."""
        return values if self.weights is None else values * self.weights

    def total(self, values: Floats | Bools) -> Any:
        """``sum v values``, along the last axis, for case weights v."""
        return values.sum(axis=-1) if self.weights is None else values @ self.weights

    def cross(self, values: Floats) -> Floats:
        """``sum v values x``, along the last axis."""
        return self.matrix.cross(self.weighted(values))

    def gram(self, values: Floats | None = None) -> Floats:
        """``sum v values x x'``."""
        return self.matrix.gram(self.weights if values is None else self.weighted(values))

    def each(self, values: RowFunction) -> Any:
        """The `values` of all rows in one array, computed block by block."""
        if len(self.y) <= BLOCK_ROWS:
            return values(self)
        result = None
        for place, part in zip(blocks(len(self.y)), map(values, self._blocks), strict=True):
            result = np.empty(len(self.y), part.dtype) if result is None else result
            result[place] = part
        return result

    def with_columns(self, **columns: Any) -> Self:
        """As `assign`, from arrays."""
        fields = {name: columns.pop(name) for name in ("y", "weights") if name in columns}
        return replace(self, **fields, columns={**self.columns, **columns})

    def take(self, index: Ints | slice) -> Self:
        """Some of the rows, possibly repeated. A slice gives a view."""
        return self.beside(self.matrix.take(index), index)

    def beside(self, matrix: Matrix, index: Ints | slice) -> Self:
        """The rows at `index`, given their predictors."""
        return type(self)(
            matrix,
            self.y[index],
            None if self.weights is None else self.weights[index],
            self.constant,
            self.basis,
            tuple(codes[index] for codes in self.factors),
            {name: values[index] for name, values in self.columns.items()},
        )

    @property
    def _blocks(self) -> Iterable[Self]:
        if len(self.y) <= BLOCK_ROWS:
            return [self]
        passing = self.matrix.passing_blocks()
        return self._views if passing is None else map(self.beside, passing, blocks(len(self.y)))

    @cached_property
    def _views(self) -> list[Self]:
        return [self.take(place) for place in blocks(len(self.y))]


class Later(Generic[T]):
    """A value that is computed when it is first called for, unless it has been `found` by then."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute
        self.found: list[T] = []

    def __call__(self) -> T:
        if not self.found:
            self.found.append(self._compute())
        return self.found[0]


def stacked(parts: Sequence[ArrayRows]) -> ArrayRows:
    """Weighted rows of one regression, one part under another."""
    first = parts[0]
    return replace(
        first,
        predictors=np.asfortranarray(np.vstack([part.X for part in parts])),
        y=np.concatenate([part.y for part in parts]),
        weights=np.concatenate([part.weighted(np.ones(len(part.y))) for part in parts]),
        factors=tuple(map(np.concatenate, zip(*(part.factors for part in parts), strict=True))),
        columns={name: np.concatenate([part[name] for part in parts]) for name in first.columns},
    )


def add(first: Any, second: Any) -> Any:
    """The sum of two terms. Tuples are added entry by entry."""
    if not isinstance(first, tuple):
        return first + second
    sums = map(add, first, second)
    return first._make(sums) if hasattr(first, "_make") else tuple(sums)
