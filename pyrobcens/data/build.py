"""Build a design: choose the complete rows, encode them, and leave out collinear columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.conditioning import condition
from pyrobcens.core.messages import in_rows, listed, one_of, quoted
from pyrobcens.core.rank import Dependence
from pyrobcens.core.sampling import Sampling, WeightType
from pyrobcens.data.columns import Column, any_of, read_column, require_finite
from pyrobcens.data.design import Design, Predictors, grouping
from pyrobcens.data.formula.encoding import Encoder, Values, learn_encoder
from pyrobcens.data.formula.evaluation import Transform, Variables, learn
from pyrobcens.data.formula.forms import Form, require_supported
from pyrobcens.data.formula.parsing import Expression, Formula, Term
from pyrobcens.data.groupings import Grouping, read_labels
from pyrobcens.data.layout import check_layout
from pyrobcens.data.source import Source, numbers_per_row, open_source
from pyrobcens.data.table import Frame, PerRow, label
from pyrobcens.errors import CollinearityWarning, DataError, warn

_SWAMPING = 1e19
# A list of no more items than this holds ways of clustering, rather than a label for each row.
_FEW_ITEMS = 4


@dataclass(frozen=True, kw_only=True)
class RowOptions:
    """The per-row options that estimators share, and the weights and forms that this one fits."""

    offset: PerRow = None
    weights: PerRow = None
    weight_type: WeightType | None = None
    cluster: PerRow = None
    small_sample: bool = True
    weight_types: tuple[WeightType, ...] = ("frequency", "sampling", "precision")
    forms: tuple[Form, ...] = ()

    def __post_init__(self) -> None:
        one_of("small_sample", self.small_sample, (True, False))
        if self.weights is None and self.weight_type is not None:
            raise DataError("weight_type is given without weights.")
        if self.weights is not None and self.weight_type is None:
            raise DataError(
                "Say what the weights are, since the standard errors depend on it: weight_type="
                + " or ".join(map(repr, self.weight_types))
                + "."
            )
        if self.weights is not None:
            one_of("weight_type", self.weight_type, self.weight_types)

    @property
    def values(self) -> tuple[PerRow, ...]:
        return self.offset, self.weights, *cluster_ways(self.cluster)


@dataclass(frozen=True)
class Sample:
    """The rows that a fit uses. `rows` are their positions, or None for all."""

    rows: Ints | None
    index: pd.Index
    variables: Variables
    transforms: Mapping[Expression, Transform]  # of the expressions that are not plain columns
    values: Values
    sampling: Sampling
    offset: Floats | None
    offset_name: str | None
    weights_name: str | None
    groupings: Mapping[Term, Grouping]
    is_whole: bool  # see `Table`

    def of(self, values: Any) -> Any:
        """These rows of an array."""
        return values if self.rows is None else values[self.rows]

    def only(self, formula: Formula) -> Sample:
        """With just the variables that this formula reads."""
        names = (name for e in formula.expressions for name in e.variables)
        return replace(self, variables={name: self.variables[name] for name in names})


def cluster_ways(cluster: PerRow) -> list[PerRow]:
    """The one or two ways of clustering that the option gives, each a name or an array."""
    ways = [] if cluster is None else [cluster]
    if isinstance(cluster, pd.DataFrame):
        ways = [cluster.iloc[:, j] for j in range(cluster.shape[1])]
    elif isinstance(cluster, np.ndarray) and cluster.shape[1:] == (2,):
        ways = list(cluster.T)
    elif isinstance(cluster, list | tuple) and len(cluster) <= _FEW_ITEMS:
        names = all(isinstance(way, str) for way in cluster) and len({*cluster}) == len(cluster)
        ways = list(cluster) if names or all(map(np.ndim, cluster)) else ways
    if cluster is not None and not 1 <= len(ways) <= 2:
        raise DataError(f"cluster takes one or two ways of clustering, not {len(ways)}.")
    return ways


def build_design(
    formula: str | None,
    data: Frame,
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    options: RowOptions,
    robust: bool = False,
) -> Design:
    """The design of a regression without censoring.

    `robust` is for estimators that can ignore leverage points: see `condition`.
    """
    source = open_source(formula, data, X, y, intercept=intercept, options=options.values)
    response = source.response()
    name = response.expression.label
    sample = choose_rows(source, options, {name: response.missing()})
    values = response.values(sample.rows, sample.index)
    require_finite(values, name, sample.index)
    return assemble(source, sample, name, values, values, robust=robust)


def choose_rows(
    source: Source,
    options: RowOptions,
    gaps: dict[str, Bools | None],
    *others: Formula | None,
) -> Sample:
    """Drop, by position, each row that lacks a value or has no weight.

    `gaps` marks the rows that lack a response, and `others` are further formulas on these rows.
    """
    table, formula = source.table, source.formula
    require_supported(formula.forms, options.forms)
    if any(other.forms for other in others if other):
        raise DataError("Only the main formula can have absorbed or random effects or instruments.")
    formulas = (formula, formula.instruments, *others)
    expressions = [e for each in formulas if each for e in each.expressions]
    variables = source.variables(expressions)
    transforms, computed, gaps = {}, {}, dict(gaps)
    for e in dict.fromkeys(expressions):
        if e.code is None:
            gap = variables[e.label].missing()
        elif empty := [name for name in e.variables if variables[name].is_empty]:
            raise DataError(f"The data has no complete rows: {quoted(empty)} has no values.")
        else:
            transforms[e], computed[e] = learn(e, variables, table.index)
            gap = transforms[e].missing(computed[e], variables)
        gaps[e.label] = any_of([gaps.get(e.label), gap])
    extra = {
        option: Column(numbers_per_row(table, option, value))
        for option, value in (("offset", options.offset), ("weights", options.weights))
        if value is not None
    }
    gaps |= {label(k, getattr(options, k)) + " ": c.missing() for k, c in extra.items()}
    ways = []
    for way in cluster_ways(options.cluster):
        name = label("cluster", way)
        ways.append(read_column(table.per_row("cluster", way), name, factor=True))
        gaps[f"{name} "] = any_of([gaps.get(f"{name} "), ways[-1].missing()])
    groups = [term for term in (*formula.absorbed, formula.random) if term]
    names = list(dict.fromkeys(e.label for term in groups for e in term))
    labels = dict(zip(names, read_labels(table, names), strict=True))
    gaps |= {name: any_of([gaps.get(name), column.missing()]) for name, column in labels.items()}
    if "weights" in extra:
        name = label("weights", options.weights)
        gaps[f"{name} (zero)"] = _weightless(extra["weights"].values, name, table.index)

    unusable, rows, index = any_of(gaps.values()), None, table.index
    check_layout(source, variables, unusable)
    if unusable is not None:
        rows = np.flatnonzero(~unusable)
        index = index[rows]
        variables = {name: column.take(rows) for name, column in variables.items()}
        computed = {e: column.take(rows) for e, column in computed.items()}
        extra = {name: column.take(rows) for name, column in extra.items()}
        labels = {name: column.take(rows) for name, column in labels.items()}
        ways = [way.take(rows) for way in ways]
    if not len(index):
        counts = [f"{k.strip()}: {gap.sum():,}" for k, gap in gaps.items() if gap is not None]
        cause = f"complete rows. Values missing: {listed(counts)}" if len(table.index) else "rows"
        raise DataError(f"The data has no {cause}.")

    for option in extra:
        require_finite(extra[option].values, label(option, getattr(options, option)), index)
    weights, offset = (
        extra[k].values.copy() if k in extra else None for k in ("weights", "offset")
    )
    sampling = Sampling(
        len(index), weights, options.weight_type, small_sample=options.small_sample
    ).clustered_by(*(way.as_factor().values.astype(np.intp) for way in ways))
    if sampling.n_clusters == 1:
        raise DataError("All rows are in one cluster. Cluster errors need at least two.")
    offset_name, weights_name = (
        o if isinstance(o, str) else None for o in (options.offset, options.weights)
    )
    values = {e: computed[e] if e.code else variables[e.label] for e in expressions}
    groupings = {term: Grouping.of(term, [labels[e.label] for e in term]) for term in groups}
    per_row = (sampling, offset, offset_name, weights_name, groupings, table.is_whole)
    return Sample(rows, index, variables, transforms, values, *per_row)


def assemble(
    source: Source, sample: Sample, response: str, y: Floats, modelled: Floats, *, robust: bool
) -> Design:
    """Encode the sample. `modelled` is y on the scale on which the model is linear."""
    formula, instruments = source.formula, None
    if formula.instruments:
        first_stage = replace(source, formula=formula.instruments), sample.only(formula.instruments)
        instruments = assemble(*first_stage, response, y, modelled, robust=robust)
        sample = sample.only(formula)  # predictions need no instruments
    predictors, offset = encode(formula, sample, robust=robust)
    if sample.offset is not None:
        offset = sample.offset if offset is None else offset + sample.offset
    basis = predictors.basis.centred_on(modelled if offset is None else modelled - offset)
    return Design(
        X=predictors.X,
        encoder=predictors.encoder,
        basis=basis,
        collinear=predictors.collinear,
        groups=predictors.groups,
        robust=robust,
        y=y,
        response=response,
        formula=source.text,
        index=sample.index.copy(deep=True),
        variables=_own_copy(sample.variables, predictors),
        sampling=sample.sampling,
        dropped=len(source.table.index) - len(y),
        offset=offset,
        weights_column=sample.weights_name,
        offset_option=sample.offset_name or sample.offset,
        absorbed=tuple(sample.groupings[term] for term in formula.absorbed),
        group=sample.groupings.get(formula.random),
        instruments=instruments,
    )


def encode(formula: Formula, sample: Sample, *, robust: bool) -> tuple[Predictors, Floats | None]:
    """The independent columns of a formula's right-hand side, and its offset."""
    encoder, values = learn_encoder(
        formula, sample.transforms, sample.values, sample.variables, sample.index
    )
    X, names = encoder.matrix(values, len(sample.index)), encoder.names
    found = condition(X, robust=robust)
    if not len(found.kept):
        raise DataError(f"Every column of the model is zero: {quoted(names)}.")
    # Beside absorbed effects nothing is centred yet, so a large origin can look like a dependence.
    judged = (d for d in found.dependences if d.exact or not formula.absorbed)
    _warn_of_dependences([d for d in judged if not _is_harmless(d, encoder)], names)
    for expression, transform in encoder.transforms.items():
        if transform.kind == "factor" and len(transform.levels) == 1:
            warn(f"{expression.label!r} has only one level and is left out.", CollinearityWarning)
    collinear = tuple(names[d.column] for d in found.dependences if d.exact)
    if collinear:
        X, encoder = np.asfortranarray(X[:, found.kept]), encoder.keeping(found.kept)
    groups = {e: group for e, column in values.items() if e.code and (group := grouping(column))}
    predictors = Predictors(
        X=X, encoder=encoder, basis=found.basis, collinear=collinear, groups=groups
    )
    if not robust and found.basis.rotation is not None:
        _refuse_swamping_rows(predictors, sample.index)
    return predictors, encoder.offset(values)


def choose_covariance(cov: str | None, sampling: Sampling, choices: tuple[str, ...]) -> str:
    """The kind of standard error: `cov`, or the first choice, or what the sampling demands."""
    if not isinstance(cov, str | None):
        one_of("cov", cov, choices)
    if cov == "cluster" and sampling.clusters is None:
        raise DataError("cov='cluster' needs the clusters: pass cluster=.")
    if sampling.clusters is None and not sampling.is_sampled:
        return one_of("cov", choices[0] if cov is None else cov, choices)
    if cov not in (None, "robust", "cluster"):
        cause = "sampling weights" if sampling.clusters is None else "clusters"
        raise DataError(f"cov={cov!r} is not valid with {cause}. Leave cov out, or use 'robust'.")
    return "robust"


def _weightless(weights: Floats, name: str, index: pd.Index) -> Bools | None:
    if (weights < 0).any():
        raise DataError(
            f"{name!r} is negative in {in_rows(index, weights < 0)}; weights cannot be."
        )
    zero = weights == 0
    return zero if zero.any() else None


def _refuse_swamping_rows(predictors: Predictors, index: pd.Index) -> None:
    """Combining columns of a row this far out leaves rounding errors larger than the other rows."""
    X, bound = predictors.X, _SWAMPING * predictors.basis.spread
    (columns,) = (np.maximum(X.max(axis=0), -X.min(axis=0)) > bound).nonzero()
    if len(columns) > 1:
        rows = in_rows(index, (np.abs(X[:, columns]) > bound[columns]).any(axis=1))
        raise DataError(
            f"{quoted(predictors.names[j] for j in columns)} are over {_SWAMPING:g} times their "
            f"usual size in {rows}. If those are codes for missing values, set them to NaN."
        )


def _own_copy(variables: Variables, predictors: Predictors) -> Variables:
    """Copy the variables out of the caller's data. One that is a column of X needs no new copy."""
    in_matrix = {
        block.parts[0][0].label: block.positions[0]
        for block in predictors.encoder.blocks
        if len(block.parts) == 1 and block.parts[0][0].code is None and block.positions
    }
    copies = {}
    for name, column in variables.items():
        j = -1 if column.kind == "factor" else in_matrix.get(name, -1)
        values = column.values.copy() if j < 0 else predictors.X[:, j]
        copies[name] = replace(column, values=values)
    return copies


def _is_harmless(dependence: Dependence, encoder: Encoder) -> bool:
    """Powers and products of a year or timestamp are nearly collinear through its origin alone."""
    if dependence.exact or not dependence.resolved:
        return False
    block_of = {j: block for block in encoder.blocks for j in block.positions}
    own = block_of[dependence.column]
    is_product = len(own.parts) > 1 or len(own.variables) == 1
    return is_product and all(block_of[j].variables <= own.variables for j in dependence.on)


def _warn_of_dependences(dependences: list[Dependence], names: tuple[str, ...]) -> None:
    def describe(exact: bool) -> list[str]:
        return [
            f"{names[d.column]!r} ("
            + (f"a combination of {quoted(names[j] for j in d.on)})" if d.on else "constant)")
            for d in dependences
            if d.exact == exact
        ]

    if left_out := describe(True):
        warn(f"Left out as collinear: {listed(left_out)}.", CollinearityWarning)
    if near := describe(False):
        warn(
            f"Very nearly collinear, so their coefficients are poorly determined: {listed(near)}.",
            CollinearityWarning,
        )
