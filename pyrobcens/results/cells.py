"""What `at`, `by` and `weights` ask for: the rows behind each line of a table of margins."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.messages import nearest, one_of
from pyrobcens.data.columns import Column, read_column
from pyrobcens.data.design import Design
from pyrobcens.data.formula.encoding import Encoder
from pyrobcens.data.formula.names import spelt_as
from pyrobcens.data.newdata import EncodedRows, read_settings, rows_for
from pyrobcens.data.table import Frame, PerRow, as_series, from_frame
from pyrobcens.errors import DataError, DataWarning, warn
from pyrobcens.results.blocks import Block, MeanRow, levels_of
from pyrobcens.results.prediction import Prediction

if TYPE_CHECKING:
    from pyrobcens.results.averages import Request

#: Each cell is a pass over its rows, and no table of more could be read.
MOST_CELLS = 20_000


@dataclass(frozen=True)
class Grid:
    """Settings of some variables. Those in `names` were given several values, and label them."""

    names: tuple[str, ...] = ()
    keys: Sequence[tuple[Any, ...]] = ((),)
    settings: Sequence[Mapping[str, Column]] = ({},)

    @classmethod
    def of(cls, design: Design, at: Frame) -> Grid:
        """Every combination of a dict's values, or each row of a frame."""
        if isinstance(at, Mapping):
            names = tuple(k for k, v in at.items() if pd.api.types.is_list_like(v))
            values = {k: _listed(k, v) if k in names else [v] for k, v in at.items()}
            require_few(size := prod(map(len, values.values())), "Crossing the values of at=")
            names = names if size > 1 else ()
            places = list(product(*(range(len(v)) for v in values.values())))
        else:
            table = from_frame(at)
            require_few(len(table.index), "at=")
            values = {name: table.column(name).tolist() for name in table.names}
            names = table.names if len(table.index) > 1 else ()
            places = [(row,) * len(values) for row in range(len(table.index))]
        if not places:
            raise DataError("at= gives no value for some variable.")
        known = {k: variable_named(design, k) for k in values}
        read = {k: [_setting(design, known[k], v) for v in given] for k, given in values.items()}
        chosen = [dict(zip(values, place, strict=True)) for place in places]
        return cls(
            tuple(known[k] for k in names),
            [tuple(values[k][choice[k]] for k in names) for choice in chosen],
            [{known[k]: read[k][j] for k, j in choice.items()} for choice in chosen],
        )


def _listed(name: str, values: Any) -> list[Any]:
    is_plain = isinstance(values, set | frozenset | range | tuple | list)
    return list(values) if is_plain else as_series(values, repr(name)).tolist()


def _setting(design: Design, name: str, value: Any) -> Column:
    if pd.api.types.is_list_like(value) or pd.isna(value):
        raise DataError(f"at= gives {name!r} the value {value!r}, which it cannot be set to.")
    fitted = design.variables[name]
    try:
        given = value
        if fitted.kind == "time" and isinstance(
            value, str
        ):  # other orders than ISO's are ambiguous
            given = pd.Timestamp(datetime.fromisoformat(value.strip()))
            given = given if given.tz else given.tz_localize(fitted.zone)
        return read_settings(design, from_frame({name: given}))[name]
    except (DataError, ValueError) as error:
        raise DataError(f"at= cannot set {name!r} to {value!r}. {error}") from None


def cell_index(keys: Sequence[tuple[Any, ...]], names: Sequence[str]) -> pd.Index:
    if len(names) == 1:
        return pd.Index([key[0] for key in keys], name=names[0])
    # Levels in their order of appearance keep the index sorted, so that it can be sliced.
    factors = [pd.factorize(pd.Series([key[k] for key in keys])) for k in range(len(names))]
    codes, levels = cast(Any, zip(*factors, strict=True))
    return pd.MultiIndex(levels, codes, names=list(names))


def require_few(cells: int, cause: str) -> None:
    if cells > MOST_CELLS:
        raise DataError(f"{cause} makes {cells:,} groups of rows, and the limit is {MOST_CELLS:,}.")


def variable_named(design: Design, typed: Any) -> str:
    """A variable of the model, by its name or by that of a factor made of it, such as ``C(g)``."""
    known = {
        e.label: e.variables[0]
        for equation in design.predictors
        for e in equation.encoder.transforms
        if e.marks_factor
    } | {name: name for name in design.variables}
    if name := spelt_as(str(typed), known):
        return known[name]
    raise DataError(f"The model has no variable {typed!r}. {nearest(str(typed), design.variables)}")


def new_rows(design: Design, at: Any, *, has_own_columns: bool) -> Frame | None:
    """`at`, if it is rows to average over instead of settings for the fitted ones.

    A dict is so only if it has more than the variables, or comes with an offset or weights.
    """
    if isinstance(at, str):
        one_of("at", at, ("average", "mean"))
        return None
    if np.isscalar(at) or isinstance(at, list | tuple | pd.Series) or at is None:
        raise DataError("at= is 'average', 'mean', a dict such as {'x': [0, 1]}, or a data frame.")
    names, needed = set(at if isinstance(at, Mapping) else from_frame(at).names), design.variables
    is_table = has_own_columns or not isinstance(at, Mapping) or len(names) > len(needed)
    return at if is_table and names >= set(needed) else None


def in_memory(design: Design) -> bool:
    return isinstance(design.X, np.ndarray)


class Group(NamedTuple):
    """The values of `by`, and what puts them in order."""

    key: tuple[Any, ...]
    rank: tuple[Any, ...]


@dataclass(frozen=True)
class Cells:
    """Each group of the `rows` at each setting of the `grid`, or the means of its variables."""

    design: Design
    rows: Block
    by: tuple[str, ...]
    groups: Mapping[Group, Ints | slice]
    grid: Grid
    at_means: bool

    def weight(self, group: Group) -> float:
        return float(self.rows.weights[self.groups[group]].sum())

    def blocks(self, group: Group, setting: int) -> Iterator[Block | MeanRow]:
        """Those of a cell, whose weights sum to one."""
        rows = self.rows.take(self.groups[group])
        rows = replace(rows, weights=rows.weights / rows.weights.sum())
        if self.at_means:
            return iter([self._mean_row(rows)])
        return (block.set(self.grid.settings[setting]) for block in rows.split())

    def _mean_row(self, rows: Block) -> MeanRow:
        """Numbers stand at their means, and factors at their shares."""
        means = {}
        for name, column in rows.variables.items():
            if column.kind == "factor" or levels_of(self.design, name):
                continue
            if column.missing() is not None:
                raise DataError(f"{name!r} has missing values in the fit, so it has no mean.")
            means[name] = replace(column, values=np.array([rows.weights @ column.values]))
        return MeanRow([block.set(means, in_offsets=False) for block in rows.split()])


def cells_of(design: Design, prediction: Prediction, request: Request) -> Cells:
    new, grid = request.new, request.grid
    found, weights = _weighted_rows(design, prediction, new, request.offset, request.weights)
    encoders = {name: aliases.encoder for name, aliases in request.aliases.items()}
    rows = _as_block(design, encoders, prediction, found, weights)
    # A row whose own effect is infinite has no linear predictor, elasticity or share in a mean.
    finite_only = request.log_y or request.at_means or prediction.is_linear
    usable = np.isfinite(rows.offset) if finite_only else ~np.isnan(rows.offset)
    if new is not None and (unseen := int(np.isnan(rows.offset).sum())):
        warn(f"{unseen:,} rows of at= are left out: the fit has no effect for them.", DataWarning)
    factors = {}
    for k, key in enumerate(request.by):
        name, factor = _grouping(design, found, new, key, f"by{k + 1}" if k else "by")
        if name not in grid.names:  # whose values then group the rows already
            factors[name] = factor if factor.kind == "factor" else factor.as_factor()
    groups = _groups(list(factors.values()), usable & (rows.weights > 0))
    require_few(len(groups) * len(grid.keys), "by= with at=")
    return Cells(design, rows, tuple(factors), groups, grid, request.at_means)


def _weighted_rows(
    design: Design, prediction: Prediction, new: Frame | None, offset: PerRow, weights: PerRow
) -> tuple[EncodedRows, Floats]:
    options = dict(prediction.inputs)
    if new is None:
        if weights is not None:
            raise DataError("weights= is for a frame in at=; the fitted rows keep their own.")
        rows, found = rows_for(design, None, offset, **options), design.sampling.weights
    else:
        if weights is not None or design.weights_column in from_frame(new).names:
            options["weights"] = design.weights_column if weights is None else weights
        rows = rows_for(design, new, offset, **options)
        if not len(rows.X):
            raise DataError("at= has no complete row.")
        found = rows.extra["weights"] if "weights" in options else _fitted_weights(design, rows)
    if found is not None and not (np.isfinite(found).all() and found.min() >= 0 and found.any()):
        raise DataError("The weights of at= must be finite, not negative, and not all zero.")
    return rows, np.ones(len(rows.X)) if found is None else found


def _fitted_weights(design: Design, rows: EncodedRows) -> Floats | None:
    """The fit's weights if these are rows of the fit.

    They are if they have its labels and, in some column, its values: others may have been set.
    """
    weights, index, labels = design.sampling.weights, design.index, rows.labels
    if weights is None or not in_memory(design) or not (index.is_unique or index.equals(labels)):
        return None
    places = np.arange(len(index)) if index.equals(labels) else index.get_indexer(labels)
    same = (
        np.array_equal(rows.X[:, j], design.X[places, j]) and np.ptp(rows.X[:, j]) > 0
        for j in range(design.X.shape[1])
    )
    return weights[places] if places.min() >= 0 and any(same) else None


def _as_block(
    design: Design,
    encoders: Mapping[str, Encoder],
    prediction: Prediction,
    rows: EncodedRows,
    weights: Floats,
) -> Block:
    X = {"location": rows.X, **rows.further}
    for name, encoder in encoders.items():
        if encoder is not design.equations[name].encoder:
            X[name] = encoder.matrix(encoder.evaluate(rows.variables, rows.labels), len(rows.X))
    offset, gradients = np.zeros(1) if rows.offset is None else rows.offset, np.zeros((1, 0))
    if prediction.effects:
        complete = slice(None) if rows.complete is None else rows.complete
        effects, gradients = (
            prediction.effects.values[complete],
            prediction.effects.gradients[complete],
        )
        offset = offset + effects
    given = {name: rows.extra[name] for name in prediction.inputs}
    inputs = {name: v[:1] if v.min() == v.max() else v for name, v in given.items()}
    prediction.check(inputs, rows.labels)
    return Block(encoders, X, rows.variables, rows.labels, weights, offset, inputs, gradients)


def _grouping(
    design: Design, rows: EncodedRows, new: Frame | None, key: Any, unnamed: str
) -> tuple[str, Column]:
    """The name and the values of one of `by`."""
    if isinstance(key, str) and (new is None or key not in from_frame(new).names):
        for unit in filter(None, (*design.absorbed, design.group)) if new is None else ():
            if key == unit.name:
                return key, Column(unit.codes, "factor", tuple(unit.levels))
        try:
            name = variable_named(design, key)
        except DataError as error:
            raise DataError(f"{error} For another column, pass by=data[{key!r}].") from None
        return name, rows.variables[name]
    if np.ndim(key) == 0 and not isinstance(key, str):
        raise DataError(f"by= takes a name, a column, or a list of those; not {key!r}.")
    name = key if isinstance(key, str) else str(getattr(key, "name", None) or unnamed)
    if new is None:
        return name, read_column(_of_fitted_rows(key, design.index), name, factor=True)
    column = read_column(from_frame(new).per_row("by", key), name, factor=True)
    return name, column if rows.complete is None else column.take(rows.complete)


def _of_fitted_rows(values: Any, index: pd.Index) -> pd.Series:
    series, labelled = as_series(values, "by"), isinstance(values, pd.Series)
    if series.index.equals(index) or (not labelled and len(series) == len(index)):
        return series
    if labelled and series.index.is_unique and index.isin(series.index).all():
        return series.loc[index]
    raise DataError(
        f"by= cannot be matched to the {len(index):,} fitted rows. Pass a pandas Series with the "
        "data's own unique index, or the data as at= and the column's name as by=."
    )


def _groups(factors: Sequence[Column], usable: Bools) -> dict[Group, Ints | slice]:
    """The usable rows of each combination of levels. A missing level has no group."""
    if not factors and usable.all():
        return {Group((), ()): slice(None)}
    rows = np.flatnonzero(np.logical_and.reduce([usable, *(f.values >= 0 for f in factors)]))
    if not (factors and len(rows)):
        return {Group((), ()): rows} if len(rows) else {}
    rows = rows[np.lexsort([factor.values[rows] for factor in reversed(factors)])]
    codes = np.array([factor.values[rows] for factor in factors])
    starts = np.flatnonzero(np.diff(codes).any(axis=0)) + 1
    require_few(len(starts) + 1, "by=")

    def group(row: int) -> Group:
        key = tuple(f.levels[f.values[row]] for f in factors)
        rank = (f.values[row] if f.declared else k for f, k in zip(factors, key, strict=True))
        return Group(key, tuple(rank))

    return {group(members[0]): members for members in np.split(rows, starts)}
