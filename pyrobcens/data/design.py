"""The design of a fit: the checked, complete rows as arrays, in a copy that nothing else holds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats, Ints, take_rows
from pyrobcens.core.basis import Basis
from pyrobcens.core.conditioning import condition
from pyrobcens.core.messages import quoted
from pyrobcens.core.rows import ArrayRows, Rows, add
from pyrobcens.core.sampling import Sampling
from pyrobcens.data.censoring.response import Censoring, Status
from pyrobcens.data.columns import Column
from pyrobcens.data.formula.encoding import Encoder
from pyrobcens.data.formula.evaluation import Variables
from pyrobcens.data.formula.parsing import Expression
from pyrobcens.data.groupings import Grouping
from pyrobcens.data.table import Table
from pyrobcens.errors import NoEstimateError, TooFewRowsError

# So many rows show at no cost that an ordinary variable is not all 0 and 1.
_GLANCE = 16
# A fit should need at most so many times the memory of X, unless X has no more cells than this.
_MOST_COPIES, _FEW_CELLS = 2.5, 2**19
# Any robust fit holds so many values for each row, such as y and its residual.
_FIT_VECTORS = 5

T = TypeVar("T")


class Factor(NamedTuple):
    """A grouping of the rows: each row's position among the `levels`."""

    name: str
    levels: tuple[object, ...]
    codes: Ints

    def crossed(self, other: Factor) -> Factor:
        """The cells of two factors, of those that have rows."""
        width = len(other.levels)
        codes = self.codes * width + other.codes
        used = np.bincount(codes) > 0
        cells = (divmod(cell, width) for cell in np.flatnonzero(used).tolist())
        levels = tuple(f"{self.levels[j]}:{other.levels[k]}" for j, k in cells)
        return Factor(f"{self.name}:{other.name}", levels, (used.cumsum() - 1)[codes])


def grouping(column: Column) -> Column | None:
    """A factor or a column of 0 and 1 as a factor with narrow codes; None for any other column."""
    values = column.values
    if column.kind == "factor":
        return replace(column, values=values.astype(np.int16))
    if values.ndim == 1 and set(values[:_GLANCE].tolist()) <= {0, 1}:
        ones = values == 1
        if (ones | (values == 0)).all():
            return Column(ones.view(np.int8), "factor", (0, 1))
    return None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Predictors:
    """A design matrix of full rank in the user's units, how it was made, and its conditioning."""

    X: Floats
    encoder: Encoder
    basis: Basis
    collinear: tuple[str, ...] = ()  # the columns that were left out
    robust: bool = False  # whether the basis ignores leverage points
    #: The codes of each expression, other than a plain column, that groups the rows.
    groups: Mapping[Expression, Column] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.encoder.names

    def take(self, rows: Ints, *, drop_lost: bool = False) -> Self:
        """Some of the rows, possibly repeated.

        Columns that these rows cannot identify are an error or, with `drop_lost`, are left out.
        """
        X, encoder = take_rows(self.X, rows), self.encoder
        found = condition(X, robust=self.robust)
        lost = [self.names[d.column] for d in found.dependences if d.exact]
        if lost and not (drop_lost and len(found.kept)):
            raise NoEstimateError(f"These rows cannot identify {quoted(lost)}.")
        if lost:
            X, encoder = np.asfortranarray(X[:, found.kept]), encoder.keeping(found.kept)
        basis = found.basis
        y_centre = 0.0 if basis.constant is None else self.basis.y_centre
        basis = replace(basis, y_centre=y_centre, y_unit=self.basis.y_unit)
        groups = {e: column.take(rows) for e, column in self.groups.items()}
        collinear = (*self.collinear, *lost)
        return replace(self, X=X, encoder=encoder, basis=basis, collinear=collinear, groups=groups)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Design(Predictors):
    """Everything that a fit was computed from.

    `y` is the response as recorded: the limit on a censored row, the middle of an interval.
    `variables` are the columns that its equations read. `further` has those after the first, such
    as "scale". With `absorbed` effects X has no intercept; `group` has a random one. `instruments`
    is the design of the exogenous terms and the excluded instruments, on the same rows.
    """

    y: Floats
    response: str
    formula: str | None
    index: pd.Index
    variables: Variables
    sampling: Sampling
    dropped: int  # rows that were incomplete or had no weight
    offset: Floats | None = None  # the formula's offset() terms plus the offset option
    offset_option: str | Floats | None = None  # a column's name, or the values
    weights_column: str | None = None  # if the weights were given by name
    censoring: Censoring | None = None
    trials: Floats | None = None  # if y counts the successes of several
    x_weights: Floats | None = None  # the user's own, for a bounded fit
    further: Mapping[str, Predictors] = field(default_factory=dict)
    absorbed: tuple[Grouping, ...] = ()
    group: Grouping | None = None
    instruments: Design | None = None

    @property
    def equations(self) -> dict[str, Predictors]:
        """The right-hand side of each equation, of which the first is "location"."""
        return {"location": self, **self.further}

    @property
    def scale_model(self) -> Predictors | None:
        return self.further.get("scale")

    @property
    def endogenous(self) -> tuple[int, ...]:
        """The positions in X of the columns of the terms that the `instruments` lack."""
        exogenous = {block.expressions for block in (self.instruments or self).encoder.blocks}
        blocks = (block for block in self.encoder.blocks if block.expressions not in exogenous)
        return tuple(j for block in blocks for j in block.positions if j >= 0)

    @property
    def predictors(self) -> list[Predictors]:
        return list(self.equations.values())

    @property
    def root_precision(self) -> Floats | None:
        """What precision weights multiply each row by. Sums of squares then carry the weights."""
        weights = self.sampling.weights
        precise = weights is not None and self.sampling.weight_type == "precision"
        return np.sqrt(weights) if weights is not None and precise else None

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        """Each factor and 0/1 column of any equation, and the cells of their interactions.

        After `take`, a level may have no rows.
        """
        single: dict[Expression, Factor] = {}
        for equation in self.predictors:
            for e in (e for e in equation.encoder.transforms if e not in equation.encoder.offsets):
                column = equation.groups.get(e) if e.code else self.variables[e.label]
                if column and (column := column if column.kind == "factor" else grouping(column)):
                    name = e.variables[0] if e.marks_factor else e.label
                    single[e] = Factor(name, column.levels, np.asarray(column.values, np.intp))
        crossings = {
            frozenset(parts): parts
            for equation in self.predictors
            for block in equation.encoder.blocks
            if len(parts := [e for e, _ in block.parts if e in single]) > 1
        }
        cells = (reduce(Factor.crossed, (single[e] for e in parts)) for parts in crossings.values())
        return (*single.values(), *cells)

    @cached_property
    def status_weights(self) -> dict[str, float]:
        """The total weight of the ``exact``, ``left``, ``right`` and ``interval`` rows."""
        censoring, weights = censoring_of(self), self.sampling.weights
        if weights is None:
            return dict(censoring.counts)
        return {s.name.lower(): float(weights @ (censoring.status == s.value)) for s in Status}

    def sum(self, term: Callable[[Design], T], combine: Callable[[T, T], T] = add) -> T:
        """The `term` of each part of the rows, combined. Rows in memory are one part."""
        return term(self)

    def rows_by(self, rows_of: Callable[[Design], ArrayRows]) -> Rows:
        """All the rows, of which `rows_of` makes those of a part."""
        return rows_of(self)

    def effects_in(self, table: Table) -> Floats | None:
        """What fitted absorbed effects add to other rows' offsets; NaN for an unseen unit."""
        return None

    def rows_of(self, y: Floats) -> ArrayRows:
        """The conditioned regression of `y` less the offset, with any case weights."""
        basis = self.basis
        return ArrayRows(
            basis.matrix(self.X, deferred=not self.has_room_for_copy),
            basis.response(y if self.offset is None else y - self.offset),
            self.sampling.case_weights,
            basis.conditioned_constant,
            basis,
            tuple(factor.codes for factor in self.factors),
            self.sampling.columns,
        )

    @property
    def has_room_for_copy(self) -> bool:
        """Whether to store the conditioned X, which saves each pass about a tenth of its time."""
        sampling, p = self.sampling, len(self.names)
        further = (sampling.weights is not None) + sampling.is_sampled + len(sampling.columns)
        further += (self.offset is not None) + (not isinstance(self.index, pd.RangeIndex))
        return self.X.size <= _FEW_CELLS or 2 * p + _FIT_VECTORS + further <= _MOST_COPIES * p

    def rows(self) -> ArrayRows:
        """The conditioned regression of y less the offset, with any weights applied.

        It may be a fresh copy of the design matrix, so build it once and let it go.
        """
        nobs, p = self.sampling.nobs, len(self.names)
        if nobs <= p:
            raise TooFewRowsError(
                f"The model has {p:,} columns and only {nobs:,} observations, which leaves none "
                "to estimate the scale."
            )
        return self.weighted_rows()

    def weighted_rows(self) -> ArrayRows:
        """The `rows`, however few they are."""
        rows = self.rows_of(self.y)
        root = self.root_precision
        if root is None:
            return rows
        root /= self.typical_root_precision
        rows.matrix.scale_rows(root)
        return replace(rows, y=rows.y * root, constant=None)

    @cached_property
    def typical_root_precision(self) -> float:
        root = self.root_precision
        return 1.0 if root is None else float(np.median(root))

    @property
    def residual_unit(self) -> float:
        """What turns a residual or a scale of `rows()` into the user's units."""
        return self.basis.y_unit * self.typical_root_precision

    def take(self, rows: Ints, *, drop_lost: bool = False) -> Self:
        option = self.offset_option
        return replace(
            super().take(rows, drop_lost=drop_lost),
            y=self.y[rows],
            index=self.index[rows],
            variables={name: column.take(rows) for name, column in self.variables.items()},
            sampling=self.sampling.take(rows),
            offset=None if self.offset is None else self.offset[rows],
            offset_option=option[rows] if isinstance(option, np.ndarray) else option,
            censoring=self.censoring and self.censoring.take(rows),
            trials=None if self.trials is None else self.trials[rows],
            x_weights=None if self.x_weights is None else self.x_weights[rows],
            further={k: e.take(rows, drop_lost=drop_lost) for k, e in self.further.items()},
            absorbed=tuple(grouping.take(rows) for grouping in self.absorbed),
            group=self.group and self.group.take(rows),
            instruments=self.instruments and self.instruments.take(rows, drop_lost=drop_lost),
        )


def censoring_of(design: Design) -> Censoring:
    assert design.censoring is not None, "this design has no censored response"
    return design.censoring
