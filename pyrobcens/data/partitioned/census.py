"""The pass that counts a frame's usable rows, and finds any that its sketch should have had."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.data.censoring.response import Limit
from pyrobcens.data.design import Design
from pyrobcens.data.formula.encoding import Encoder
from pyrobcens.data.formula.evaluation import UnseenLevelError
from pyrobcens.data.partitioned.reader import Reader, labels_of
from pyrobcens.data.partitioned.sketch import joined
from pyrobcens.errors import DataError

#: The sums of the scores of so many clusters, times the columns, come to the caller.
MOST_CLUSTER_CELLS = 10_000_000
# A pass adds at most so many rows to a sketch.
_MOST_ADDED = 2000
# A row obeys a dependence among the columns if it misses it by less than this share of its terms.
_OBEYED = 1e-9


@dataclass(frozen=True)
class Census:
    """`limits` has each side with the `kind_of` limit that each partition found there.

    For a robust design it sums the `squares` of the conditioned columns, which a search asks first.
    """

    seen: int
    used: int = 0
    weight: float = 0.0
    squares: float = 0.0
    statuses: Counter[str] = field(default_factory=Counter)
    status_weights: Counter[str] = field(default_factory=Counter)
    limits: frozenset[tuple[str, object]] = frozenset()
    clusters: pd.Index | None = None
    lacking: pd.DataFrame | None = None

    @classmethod
    def of(
        cls, reader: Reader, breaks: Callable[[Design], Bools] | None, frame: pd.DataFrame, _: int
    ) -> Census:
        """`breaks` marks the rows that break the sketch's dependences, if it has any."""
        try:
            read = reader.read(frame)
        except UnseenLevelError as error:
            return cls(len(frame), lacking=some_of(frame[frame.index.isin(error.labels)]))
        if read is None:
            return cls(len(frame))
        part, labels = read.part, labels_of(read.clusters).unique() if read.clusters else None
        found = cls(len(frame), len(part.y), part.sampling.total_weight, clusters=labels)
        if part.robust:
            found = replace(found, squares=part.weighted_rows().sum_of_squares)
        if breaks:
            found = replace(found, lacking=some_of(frame.iloc[read.rows][breaks(part)]))
        if (censoring := part.censoring) is None:
            return found
        return replace(
            found,
            statuses=Counter(censoring.counts),
            status_weights=Counter(part.status_weights),
            limits=frozenset(
                {("left", kind_of(censoring.left)), ("right", kind_of(censoring.right))}
            ),
        )

    def merged(self, other: Census, columns: int) -> Census:
        ways = [labels for labels in (self.clusters, other.clusters) if labels is not None]
        clusters = ways[0].append(ways[1:]).unique() if ways else None
        check_clusters(clusters, columns)
        return Census(
            self.seen + other.seen,
            self.used + other.used,
            self.weight + other.weight,
            self.squares + other.squares,
            self.statuses + other.statuses,
            self.status_weights + other.status_weights,
            self.limits | other.limits,
            clusters,
            some_of(self.lacking, other.lacking),
        )


def kind_of(limit: Limit) -> object:
    """Its one number, None, or that it has a number for each row."""
    return "per row" if isinstance(limit.values, np.ndarray) else limit.values


def check_clusters(clusters: pd.Index | None, columns: int) -> None:
    if clusters is not None and len(clusters) * columns > MOST_CLUSTER_CELLS:
        raise DataError(
            f"With {columns:,} columns, a fit to a Dask frame can have at most "
            f"{MOST_CLUSTER_CELLS // columns:,} clusters, or pairs of them for two ways. Cluster "
            "on a coarser grouping."
        )


def some_of(*frames: pd.DataFrame | None) -> pd.DataFrame | None:
    """Evenly spaced rows of these, or None if there are none."""
    found = [frame for frame in frames if frame is not None and len(frame)]
    return joined(*found).iloc[:: sum(map(len, found)) // _MOST_ADDED + 1] if found else None


@dataclass(frozen=True)
class Dependences:
    """In the sketch, the columns `left_out` are the conditioned ones times `shares`."""

    left_out: Encoder
    shares: Floats

    @classmethod
    def of(cls, sketch: Design) -> Dependences:
        left_out = sketch.encoder.left_out()
        Z, columns = _both(sketch, left_out)
        return cls(left_out, np.linalg.lstsq(Z, columns)[0].astype(float))

    def broken(self, part: Design) -> Bools:
        Z, columns = _both(part, self.left_out)
        terms = (1 + np.abs(Z).max(axis=1, keepdims=True)) * np.abs(self.shares).sum(axis=0)
        return np.asarray((np.abs(columns - Z @ self.shares) > _OBEYED * terms).any(axis=1))


def _both(design: Design, left_out: Encoder) -> tuple[Floats, Floats]:
    values = left_out.evaluate(design.variables, design.index)
    return design.basis.columns(design.X), left_out.matrix(values, len(design.y))
