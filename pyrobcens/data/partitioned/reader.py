"""Read one partition by the rules that the sketch has settled."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.sampling import Sampling
from pyrobcens.data.columns import Column, any_of
from pyrobcens.data.design import Design, Factor, grouping
from pyrobcens.data.formula.factors import with_levels
from pyrobcens.data.groupings import read_labels
from pyrobcens.data.newdata import Evaluated
from pyrobcens.data.table import Table, from_frame
from pyrobcens.errors import DataError, PyrobcensError


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Part(Design):
    """The usable rows of one partition, in the coordinates of the whole design.

    Its `sampling` counts the observations and clusters of the whole.
    """

    levels: Mapping[str, tuple[object, ...]]  # of each of the whole design's `factors`
    root_precision_unit: float

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        own = {factor.name: factor for factor in super().factors}
        return tuple(self._recoded(name, own.get(name)) for name in self.levels)

    @cached_property
    def typical_root_precision(self) -> float:
        return self.root_precision_unit

    @property
    def has_room_for_copy(self) -> bool:
        """A part is read afresh for each pass, so that a copy would never be used again."""
        return False

    def _recoded(self, name: str, own: Factor | None) -> Factor:
        """A number that the sketch took for a dummy, and is none here, has one level."""
        levels = self.levels[name]
        if own is None:
            return Factor(name, levels, np.zeros(len(self.y), np.intp))
        positions = {level: k for k, level in enumerate(levels)}
        return Factor(name, levels, np.array([positions.get(k, 0) for k in own.levels])[own.codes])


class Read(NamedTuple):
    """A partition's design, the positions of its rows, and the labels of their clusters."""

    part: Part
    rows: Ints | slice
    clusters: list[Column]


@dataclass(frozen=True, eq=False)
class Reader:
    """What a partition needs to know of the others.

    A response's cells are read in the light of one another: one '<0.5' makes all other cells
    measured values, and one '0,5' settles what commas mean. So each partition's are read beside
    those of the `context`, which holds a witness of each such fact.

    Attributes
    ----------
    outline : Part
        The sketch's design, with none of its rows.
    build_response : callable
        Makes the design of the response, its weights and its offset, with an intercept alone.
    ends : array
        What the context's responses must be read as.
    """

    outline: Part
    build_response: Callable[[Table], Design]
    context: pd.DataFrame
    ends: Floats
    ways: tuple[str, ...]

    def read(self, frame: pd.DataFrame) -> Read | None:
        """The rows that have all their values and some weight, or None if there are none."""
        outline, table = self.outline, from_frame(frame)
        evaluated, clusters = Evaluated.of(outline, table), read_labels(table, self.ways)
        gaps = any_of([evaluated.gaps, *(labels.missing() for labels in clusters)])
        complete, cells = (
            None if gaps is None else np.flatnonzero(~gaps),
            frame[self.context.columns],
        )
        found = self._response(cells if complete is None else cells.iloc[complete])
        own = slice(len(self.context), None)
        if not (n := len(found.y[own])):
            return None
        rows: Ints | slice = slice(None)
        if n < len(frame):
            kept = found.index[own].to_numpy() - len(self.context)
            rows = kept if complete is None else complete[kept]
            evaluated, clusters = evaluated.take(rows), [labels.take(rows) for labels in clusters]
        index = frame.index[rows]
        values = evaluated.checked(outline, index)["location"]
        offset = outline.encoder.offset(values)
        if found.offset is not None:
            offset = found.offset[own] + (0 if offset is None else offset)
        weights = None if found.sampling.weights is None else found.sampling.weights[own]
        part = replace(
            outline,
            X=outline.encoder.matrix(values, n),
            y=found.y[own],
            index=index,
            offset=offset,
            variables={k: _like(outline.variables[k], v) for k, v in evaluated.variables.items()},
            groups={e: group for e in outline.groups if (group := grouping(values[e]))},
            sampling=Sampling(n, weights, outline.sampling.weight_type),
            censoring=found.censoring and found.censoring.take(own),
        )
        return Read(part, rows, clusters)

    def _response(self, cells: pd.DataFrame) -> Design:
        found = by_position(self.build_response, self.context, cells, is_whole=False)
        if not np.array_equal(ends_of(found, slice(len(self.context))), self.ends):
            raise DataError(
                f"The rows from {cells.index[0]!r} change what the limits of {found.response!r} "
                "mean for other partitions' rows. Give each censored row its limit as its value, "
                "and mark it with left_censored= or right_censored= alone."
            )
        return found


@dataclass(frozen=True, eq=False)
class SubsetReader(Reader):
    """Reads the rows that `keeps` marks among those that the `whole` reads."""

    whole: Reader
    keeps: Callable[[Design], Bools]

    def read(self, frame: pd.DataFrame) -> Read | None:
        if (every := self.whole.read(frame)) is None:
            return None
        rows = np.arange(len(frame))[every.rows][self.keeps(every.part)]
        read = super().read(frame.iloc[rows]) if len(rows) else None
        return read and read._replace(rows=rows)


def by_position(build: Callable[[Table], Design], *frames: pd.DataFrame, is_whole: bool) -> Design:
    """The design of the frames together. Its index holds positions, but errors name labels."""

    def built(*, labelled: bool) -> Design:
        table = from_frame(pd.concat(frames, ignore_index=not labelled))
        return build(replace(table, is_whole=is_whole))

    try:
        return built(labelled=False)
    except PyrobcensError as error:
        unlabelled = error
    built(labelled=True)
    raise unlabelled


def labels_of(ways: list[Column]) -> pd.Index:
    """Each row's cluster, or its pair of them."""
    labels = [
        pd.Index(c.levels)[c.values] if c.kind == "factor" else pd.Index(c.values) for c in ways
    ]
    return labels[0] if len(labels) == 1 else pd.MultiIndex.from_arrays(labels)


def ends_of(design: Design, rows: Ints | slice) -> Floats:
    censoring = design.censoring and design.censoring.take(rows)
    return (
        design.y[None, rows] if censoring is None else np.array([censoring.lower, censoring.upper])
    )


def _like(fitted: Column, column: Column) -> Column:
    """Text with the whole's levels, where it has no others."""
    is_level = column.kind == "factor" and set(column.as_factor().levels) <= set(fitted.levels)
    return with_levels(column, fitted.levels) if is_level else column
