"""The design of a fit whose rows stay in their partitions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.partitioned_rows import PartitionedRows
from pyrobcens.core.rows import ArrayRows, add
from pyrobcens.core.sampling import CELL, CLUSTER, CROSSED, Sampling
from pyrobcens.data.censoring.response import Censoring
from pyrobcens.data.design import Design, Factor
from pyrobcens.data.partitioned.passes import Partitions
from pyrobcens.data.partitioned.reader import Part, Read, Reader, labels_of
from pyrobcens.errors import DataError

T = TypeVar("T")


def needs_rows(what: str) -> DataError:
    return DataError(
        f"{what} needs the rows in memory, and this fit was made from a Dask frame. Fit "
        "data.compute(), or a sample such as data.sample(frac=0.01).compute()."
    )


class Elsewhere:
    """In place of an array with a value for each row. Any use of it is refused."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise needs_rows("This")

    __array__ = __len__ = __getitem__ = __iter__ = __eq__ = __ne__ = __lt__ = __gt__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse
    __matmul__ = __rmatmul__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()


ELSEWHERE: Any = Elsewhere()


@dataclass(frozen=True, kw_only=True)
class PartitionedSampling(Sampling):
    """The rows of a partition, or none at all, which know the totals of the whole frame."""

    all_rows: int
    all_weight: float
    counts: Mapping[str, int]  # of the clusters
    codes: Mapping[str, Ints]

    @property
    def nobs(self) -> float:
        if self.weight_type != "frequency":
            return self.all_rows
        return int(self.all_weight) if self.all_weight.is_integer() else self.all_weight

    @property
    def total_weight(self) -> float:
        return self.all_weight

    @property
    def n_clusters(self) -> int:
        return self.counts.get(CLUSTER, 0)

    @cached_property
    def columns(self) -> dict[str, Ints]:
        return dict(self.codes)

    @cached_property
    def cluster_counts(self) -> dict[str, int]:
        return dict(self.counts)


@dataclass(frozen=True, eq=False)
class PartitionedCensoring(Censoring):
    """The `tally` of each status's rows, and their total `weights`."""

    tally: Mapping[str, int] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """There are no arrays to freeze."""

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(self.tally)


@dataclass(frozen=True, eq=False)
class Parts:
    """Turns a partition into a `Part`. `clusters` has each way's columns and its labels."""

    reader: Reader
    sampling: PartitionedSampling
    clusters: Mapping[str, tuple[list[int], pd.Index]]

    def of(self, frame: pd.DataFrame) -> Part | None:
        read = self.reader.read(frame)
        return read and self.completed(read)

    def or_empty(self, frame: pd.DataFrame) -> Part:
        found = self.of(frame) if len(frame) else None
        empty = replace(self.reader.outline, index=frame.index[:0])
        return found or replace(empty, sampling=replace(self.sampling, **vars(empty.sampling)))

    def completed(self, read: Read) -> Part:
        own = read.part.sampling
        codes = {
            way: labels.get_indexer(labels_of([read.clusters[k] for k in which]))
            for way, (which, labels) in self.clusters.items()
        }
        sampling = replace(
            self.sampling,
            rows=own.rows,
            weights=own.weights,
            codes=codes,
            clusters=codes.get(CLUSTER),
            crossed=codes.get(CROSSED),
        )
        return replace(read.part, sampling=sampling)

    def term(self, of_part: Callable[[Part], T], frame: pd.DataFrame, _: int) -> T | None:
        part = self.of(frame)
        return None if part is None else of_part(part)


def cluster_ways(labels: pd.Index) -> dict[str, tuple[list[int], pd.Index]]:
    """From the distinct labels, or pairs of them. The way with fewer clusters comes first."""
    if labels.nlevels == 1:
        return {CLUSTER: ([0], labels)}
    fewer, more = sorted((([k], labels.unique(k)) for k in range(2)), key=lambda way: len(way[1]))
    return {CLUSTER: fewer, CROSSED: more, CELL: ([0, 1], labels)}


class Sketched(NamedTuple):
    """The `design` of a sketch, whose rows each stand for so many, or None if it has them all.

    `enlarged` makes a pass to add some of the rows that a function marks; None if it marks none.
    `subset` makes one to give the whole design of the rows that a function marks, with the columns
    and the basis of a given design.
    """

    design: Part
    stands_for: Floats | None
    enlarged: Callable[[Callable[[Design], Bools]], Sketched | None]
    subset: Callable[[Callable[[Design], Bools], Design], PartitionedDesign]

    def rows_by(self, rows_of: Callable[[Design], ArrayRows]) -> ArrayRows:
        rows, weights = rows_of(self.design), self.stands_for
        return rows if weights is None else rows.with_columns(weights=rows.weighted(weights))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PartitionedDesign(Design):
    """Each array with a value for each row is `ELSEWHERE`. A finished fit has no sketch."""

    partitions: Partitions
    parts: Parts
    squares: float  # see `Census`
    sketched: Sketched | None

    def sum(self, term: Callable[[Design], T], combine: Callable[[T, T], T] = add) -> T:
        total = self.partitions.fold(partial(self.parts.term, term), combine)
        assert total is not None
        return total

    def rows_by(self, rows_of: Callable[[Design], ArrayRows]) -> PartitionedRows:
        def fold(term: Callable[[ArrayRows], T], combine: Callable[[T, T], T]) -> T:
            return self.sum(lambda part: term(rows_of(part)), combine)

        basis, p, sampling = self.basis, len(self.names), self.sampling
        constant = None if sampling.weight_type == "precision" else basis.conditioned_constant
        outline = ArrayRows(np.empty((0, p)), np.empty(0), None, constant, basis)
        sketch = self.sketched and self.sketched.rows_by(rows_of)
        return PartitionedRows(fold, (sampling.rows, p), sampling.nobs, outline, sketch)

    def rows(self) -> Any:
        return replace(self.rows_by(Design.rows), known_squares=self.squares)

    @property
    def detached(self) -> PartitionedDesign:
        """What is sent to the workers, which must not bring the frame."""
        return replace(self, partitions=ELSEWHERE)

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(Factor(k, v, ELSEWHERE) for k, v in self.parts.reader.outline.levels.items())

    @cached_property
    def typical_root_precision(self) -> float:
        return self.parts.reader.outline.root_precision_unit

    @cached_property
    def status_weights(self) -> dict[str, float]:
        assert isinstance(self.censoring, PartitionedCensoring)
        return dict(self.censoring.weights)
