"""Pairwise differences of estimated marginal means (Searle, Speed and Milliken 1980).

A level's marginal mean is the linear predictor with numbers at their means, averaged equally over
the levels of the other factors. A number with just two values counts as a factor.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pandas as pd
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import as_list, one_of
from pyrobcens.data.columns import Column
from pyrobcens.data.design import Design
from pyrobcens.data.formula.encoding import Encoder
from pyrobcens.data.table import Frame
from pyrobcens.errors import DataError, DataWarning, warn
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.multiplicity import Adjustment, adjusted_critical_value, adjusted_p
from pyrobcens.inference.tests import two_sided_p
from pyrobcens.results.aliases import Aliases
from pyrobcens.results.blocks import levels_of
from pyrobcens.results.cells import Grid, cell_index, variable_named

if TYPE_CHECKING:
    from pyrobcens.results.base import Results

Setting = Mapping[str, Column]

# As many as 200 levels have. No table of more could be read.
_MOST_PAIRS = 20_000


def contrasts(
    fit: Results,
    factor: Any,
    by: Any,
    at: Frame | None,
    adjust: Adjustment,
    alpha: float,
    sign: str,
) -> pd.DataFrame:
    one_of("adjust", adjust, get_args(Adjustment))
    design = fit._outcome_rows
    aliases = Aliases.of(design)
    compared, within = _factors(design, factor), _factors(design, by)
    grid = Grid() if at is None else Grid.of(design, at)
    named = [*compared, *within, *grid.settings[0]]
    if not compared or len(set(named)) < len(named):
        raise DataError("Name a factor to compare, and no variable twice among it, by= and at=.")
    terms = [
        block
        for block in aliases.encoder.blocks
        if block.variables & compared.keys() and max(block.positions, default=-1) >= 0
    ]
    if absent := compared.keys() - {name for block in terms for name in block.variables}:
        raise DataError(f"{absent.pop()!r} has no coefficient in the main equation.")
    k, families = prod(map(len, compared.values())), _crossed(within)
    if (count := k * (k - 1) // 2 * len(families) * len(grid.keys)) > _MOST_PAIRS:
        raise DataError(f"That makes {count:,} pairs, and the limit is {_MOST_PAIRS:,}.")
    levels, (first, second) = _crossed(compared), np.triu_indices(k, 1)
    labels = [" ".join(map(str, key)) for key, _ in levels]
    others = {v for block in terms for v in block.variables} - set(named)
    reference = {name: _reference_values(design, name) for name in others}
    encoder, keys, tables = replace(aliases.encoder, blocks=tuple(terms)), [], []
    for (key, family), (place, setting) in product(
        families, zip(grid.keys, grid.settings, strict=True)
    ):
        means = np.zeros((k, len(aliases.encoder.names)))
        for row, (_, level) in zip(means, levels, strict=True):
            _marginal_mean(encoder, {**reference, **family, **setting, **level}, row)
        tables.append(_adjusted(fit, aliases, means[first] - means[second], k, adjust, alpha))
        keys += [(f"{labels[i]} {sign} {labels[j]}", *key, *place) for i, j in np.c_[first, second]]
    return pd.concat(tables).set_axis(cell_index(keys, ["contrast", *within, *grid.names]))


def _factors(design: Design, typed: Any) -> dict[str, list[tuple[Any, Column]]]:
    """The levels of the factors that are named, alone, in a list or as ``a:b``."""
    names = as_list(typed)
    parts = [p for n in names for p in ([n] if n in design.variables else str(n).split(":"))]
    found = {}
    for name in (variable_named(design, part.strip()) for part in parts):
        if not (levels := _levels(design, name)):
            raise DataError(
                f"{name!r} is a number, and has no levels. Write C({name}) in the formula, set it "
                "with at=, or use marginal_effects()."
            )
        found[name] = [(level.as_factor().levels[0], level) for level in levels]
    return found


def _levels(design: Design, name: str) -> list[Column]:
    if levels := levels_of(design, name):
        return [level for _, level in levels]
    values = np.unique(design.sum(partial(_three_values, name), np.append))
    column = design.variables[name]
    return [replace(column, values=np.array([v])) for v in values] if len(values) == 2 else []


def _three_values(name: str, design: Design) -> Floats:
    return np.asarray(pd.unique(design.variables[name].values)[:3])


def _moments(name: str, design: Design) -> Floats:
    """The total weight, and the weighted sum of a variable."""
    values, sampling = design.variables[name].values, design.sampling
    is_plain = sampling.weights is None or sampling.weight_type == "precision"
    weights = np.ones(len(values)) if is_plain else np.asarray(sampling.weights)
    return np.array([weights.sum(), weights @ values])


def _crossed(
    factors: Mapping[str, Sequence[tuple[Any, Column]]],
) -> list[tuple[tuple[Any, ...], Setting]]:
    return [
        (tuple(key for key, _ in cell), dict(zip(factors, (c for _, c in cell), strict=True)))
        for cell in product(*factors.values())
    ]


def _reference_values(design: Design, name: str) -> Column:
    if levels := _levels(design, name):
        return replace(levels[0], values=np.concatenate([level.values for level in levels]))
    weight, total = design.sum(partial(_moments, name))
    return replace(design.variables[name], values=np.array([total / weight]))


def _marginal_mean(encoder: Encoder, values: Setting, out: Floats) -> None:
    """Each column's mean over all combinations of the `values` of its own variables."""
    for block in encoder.blocks:
        names = sorted(block.variables)
        places = np.indices([len(values[name].values) for name in names]).reshape(len(names), -1)
        grid = {name: values[name].take(rows) for name, rows in zip(names, places, strict=True)}
        index = pd.RangeIndex(places.shape[1])
        evaluated = {e: encoder.transforms[e].apply(grid, index) for e in block.expressions}
        for position, column in block.columns(evaluated):
            out[position] = column.sum() / len(index)


def _adjusted(
    fit: Results, aliases: Aliases, functions: Floats, k: int, method: Adjustment, alpha: float
) -> pd.DataFrame:
    """One family of differences among k means."""
    basis, own = fit.design.basis, functions[:, : len(fit._coef)]
    values = fit._at_limits(own @ basis.coefficients(fit._coef), own)
    if not (estimable := aliases.estimable(functions)).all():
        warn(
            "Some contrasts are NaN: they need a combination of levels that no fitted row has, or "
            "a column that is collinear. Compare within the levels of another factor with by=.",
            DataWarning,
        )
    values[~estimable] = np.nan
    gradients = own @ basis.jacobian
    table = fit.covariance.table(values, gradients, None, alpha)
    if (known := table.p_value.notna().to_numpy()).any():
        found = _family_wise(fit.covariance, table[known], gradients[known], k, method, alpha)
        table.loc[known, ["p_value", "conf_low", "conf_high"]] = np.column_stack(found)
    return table


def _family_wise(
    covariance: Covariance,
    table: pd.DataFrame,
    gradients: Floats,
    k: int,
    method: Adjustment,
    alpha: float,
) -> tuple[Floats, Floats, Floats]:
    """The adjusted p-values and limits, each pair on its own degrees of freedom."""
    values, errors, p = table[["estimate", "std_error", "p_value"]].to_numpy().T
    df = np.broadcast_to(covariance.degrees_of_freedom(gradients), len(values)).astype(float)
    t = -(special.ndtri(p / 2) if np.isinf(df).all() else special.stdtrit(df, p / 2))
    critical = adjusted_critical_value(alpha, df, k, method)
    reach = critical * covariance.stretches(gradients) * errors
    own = covariance.asymmetric_limits(values, gradients, two_sided_p(critical, df).min())
    low, high = own or (values - reach, values + reach)
    return np.where(p > 0, adjusted_p(t, df, k, method), 0.0), low, high
