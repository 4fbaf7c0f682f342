"""`Rows` that lie in partitions, each of which is read afresh for every pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.rows import ArrayRows, Later, RowFunction, add, stacked
from pyrobcens.core.scales import TIE
from pyrobcens.core.subsampling import ROWS_PER_LEVEL

T = TypeVar("T")

# A pass for a median returns at most so many values. More are thinned, and need another pass.
_MOST_VALUES = 2**18
# A median is first sought within so many standard errors of the rank that a sample gives it.
_SAMPLE_ERRORS = 4.0


class Fold(Protocol):
    """One pass: `term` of each partition's rows, combined in pairs."""

    def __call__(self, term: Callable[[ArrayRows], T], combine: Callable[[T, T], T], /) -> T: ...


@dataclass(frozen=True, eq=False)
class PartitionedRows:
    """See `Rows`. The `steps` that derive these rows from a partition's are redone in each pass.

    `outline` is these rows without any, for their columns and basis. `sketch` is a weighted sample
    of them, which serves for smaller samples without a pass.
    """

    fold: Fold
    shape: tuple[int, int]
    known_count: float | None
    outline: ArrayRows
    sketch: ArrayRows | None
    known_squares: float | None = None
    steps: tuple[Callable[[ArrayRows], ArrayRows], ...] = ()
    #: The terms of `later` sums, in a partition's own blocks. Derived rows share them.
    waiting: dict[Later[Any], Callable[[ArrayRows], Any]] = field(default_factory=dict)

    @cached_property
    def count(self) -> float:
        return self.known_count or self._pass(lambda rows: rows.count)

    @cached_property
    def sum_of_squares(self) -> float:
        return self.known_squares or self._pass(lambda rows: rows.sum_of_squares)

    @property
    def constant(self) -> Floats | None:
        return self.outline.constant

    def rounding(self, coef: Floats) -> float:
        return self.outline.rounding(coef)

    def sum(self, term: Callable[[ArrayRows], T]) -> T:
        return self.later(term)()

    def later(self, term: Callable[[ArrayRows], T]) -> Callable[[], T]:
        def compute() -> T:
            self._sum_all(self.waiting | {total: derived})
            return total.found[0]

        total, derived = Later(compute), self._derived(term)
        self.waiting[total] = derived
        return total

    def sum_by(self, group: str, groups: int, values: RowFunction) -> Floats:
        return self._pass(lambda rows: rows.sum_by(group, groups, values))

    def grams_by(self, group: str, chosen: Ints, values: RowFunction) -> Floats:
        return self._pass(lambda rows: rows.grams_by(group, chosen, values))

    def max(self, values: RowFunction) -> float:
        return self._pass(lambda rows: rows.max(values), max)

    def median(self, values: RowFunction, skipped: float = 0.0) -> float:
        """Narrow a window around the median until a pass can return every value within it."""
        ranks = (self.count + skipped) / 2 * np.array([1 - TIE, 1 + TIE])
        ends = self._first_window(values, ranks[0] / self.count)
        while True:
            window = self._pass(partial(_Window.of, values, ends), _Window.merged)
            through = window.below + np.cumsum(window.weights)
            if ranks[0] <= window.below or not len(through) or ranks[1] > through[-1]:
                ends = -np.inf, np.inf
                continue
            at = np.searchsorted(through, ranks)
            if not window.error:
                return float(window.values[at].mean())
            under = np.searchsorted(through, ranks[0] - window.error)
            ends = window.values[under - 1] if under else ends[0], window.values[at[1]]

    def assign(self, **columns: RowFunction) -> Self:
        rows = self._then(lambda rows: rows.assign(**columns))
        # New weights may pick out rows that the sketch lacks.
        return replace(rows, known_count=None, sketch=None) if "weights" in columns else rows

    def transformed(self, T: Floats) -> Self:
        rows = self._then(lambda rows: rows.transformed(T))
        return replace(rows, outline=self.outline.transformed(T), known_squares=None)

    def sample(
        self, size: int, rng: np.random.Generator, per_level: int = ROWS_PER_LEVEL
    ) -> ArrayRows:
        if self.sketch is not None and min(size, self.shape[0]) <= self.sketch.shape[0]:
            return self.sketch.sample(size, rng, per_level)
        seed = int(rng.integers(2**63))

        def drawn(rows: ArrayRows) -> ArrayRows:
            return rows.sample(size, np.random.default_rng([seed, len(rows.y)]), per_level)

        return self._pass(drawn, lambda first, second: drawn(stacked([first, second])))

    def __getstate__(self) -> dict[str, Any]:
        """A function that is sent to the workers may mention these rows, but not bring them."""
        return vars(self) | {"fold": None, "sketch": None, "steps": (), "waiting": {}}

    def _then(self, step: Callable[[ArrayRows], ArrayRows]) -> Self:
        sketch = None if self.sketch is None else step(self.sketch)
        return replace(self, sketch=sketch, steps=(*self.steps, step))

    def _sum_all(self, waiting: dict[Later[Any], Callable[[ArrayRows], Any]]) -> None:
        """Each block is derived on its own, so that no step needs room for a whole partition."""
        totals, terms = zip(*waiting.items(), strict=True)
        self.waiting.clear()
        sums = self.fold(lambda rows: rows.sum(lambda b: tuple(term(b) for term in terms)), add)
        for total, value in zip(totals, sums, strict=True):
            total.found.append(value)

    def _pass(self, term: Callable[[ArrayRows], T], combine: Callable[[T, T], T] = add) -> T:
        return self.fold(self._derived(term), combine)

    def _derived(self, term: Callable[[ArrayRows], T]) -> Callable[[ArrayRows], T]:
        steps = self.steps

        def derived(rows: ArrayRows) -> T:
            for step in steps:
                rows = step(rows)
            return term(rows)

        return derived

    def _first_window(self, values: RowFunction, share: float) -> tuple[float, float]:
        if self.sketch is None or self.shape[0] <= _MOST_VALUES:
            return -np.inf, np.inf
        seen = _Window.of(values, (-np.inf, np.inf), self.sketch)
        reach = _SAMPLE_ERRORS / 2 / self.sketch.shape[0] ** 0.5
        shares = np.cumsum(seen.weights) / seen.weights.sum()
        low, high = seen.values.take(
            np.searchsorted(shares, [share - reach, share + reach]), mode="clip"
        )
        return low, high


class _Window(NamedTuple):
    """The weight of the values `below` a window, and those within it, distinct and in order."""

    below: float
    values: Floats
    weights: Floats
    error: float  # the most weight that thinning has carried up past any value

    @classmethod
    def of(cls, values: RowFunction, ends: tuple[float, float], rows: ArrayRows) -> _Window:
        x = rows.each(values)
        within = np.flatnonzero((ends[0] <= x) & (x <= ends[1]))
        weights = np.ones(len(within)) if rows.weights is None else rows.weights[within]
        return cls._thinned(float(rows.total(x < ends[0])), x[within], weights, 0.0)

    def merged(self, other: _Window) -> _Window:
        values, weights = (np.concatenate(pair) for pair in zip(self[1:3], other[1:3], strict=True))
        return self._thinned(self.below + other.below, values, weights, self.error + other.error)

    @classmethod
    def _thinned(cls, below: float, values: Floats, weights: Floats, error: float) -> _Window:
        values, positions = np.unique(values, return_inverse=True)
        weights = np.bincount(positions, weights).astype(float)
        if len(values) <= _MOST_VALUES:
            return cls(below, values, weights, error)
        through = np.cumsum(weights)
        marks = np.linspace(0, through[-1], _MOST_VALUES)
        kept = np.unique(np.searchsorted(through, marks))
        return cls(below, values[kept], np.diff(through[kept], prepend=0), error + marks[1])
