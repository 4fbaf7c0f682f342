"""Weights that bound the influence of rows whose predictors are far from the others'."""

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import free_directions, whitener
from pyrobcens.core.linalg import leverages
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.scales import upper_median
from pyrobcens.data.design import Design
from pyrobcens.search.distances import Distances, robust_distances

RULES = ("tapered", "hat")
#: What the options of a fit call weights that the user gave as numbers.
GIVEN = "given"

# A conditioned row with less than this squared extent along some directions has none.
_NO_EXTENT = 1e-12
# Normal predictors have under 2.5% of their rows in the taper, and a long tail more than the first.
# The cut-off then widens at most so many times, so that very far rows never keep their weight.
_LONG_TAIL, _WIDEST = 0.0401, 10.0


def x_weights_of(design: Design, rows: ArrayRows, rule: str | None) -> Floats | None:
    """The weights under a rule, or None if there are none.

    Tapered weights must reach zero, since a count's influence grows exponentially with x. Rows
    that some coefficient could not be estimated without keep their full weight.
    """
    if rule is None:
        return None
    if rule == GIVEN:
        assert design.x_weights is not None
        weights = design.x_weights
    elif rule == "hat":
        h = leverages(rows.X, whitener(rows))
        weights = np.square(1 - (rows.weighted(h) if design.sampling.is_sampled else h).round(15))
    else:
        weights = _tapered(robust_distances(_positions(design), rows.weights), rows)
    free = free_directions(rows.with_columns(weights=rows.weighted(weights)))
    return np.where(leverages(rows.X, free) > _NO_EXTENT, 1.0, weights) if free.size else weights


def _tapered(distances: Distances, rows: ArrayRows) -> Floats:
    """1 up to a cut-off of the squared distance, falling in a line to 0 at twice that.

    The cut-off is that for normal predictors, unless theirs is a long tail: one that fills the
    taper, as a separate cluster of bad rows does not. Then it may lie as far beyond the upper
    quartile, by ratio, as that does beyond the median.
    """
    squared, cutoff = distances.squared, distances.cutoff()
    if rows.total((cutoff < squared) & (squared < 2 * cutoff)) > _LONG_TAIL * rows.count:
        middle, upper = (upper_median(squared, k * rows.count / 2, rows.weights) for k in (0, 1))
        cutoff = min(max(upper**2 / (middle or 1.0), cutoff), _WIDEST * cutoff)
    return distances.tapered_weights(cutoff)


def _positions(design: Design) -> Floats:
    """A column for each numeric variable: a term of it with one column, or else the variable.

    Powers, splines and interactions follow from those. They lie on curves, from whose ends the
    distances would be large in clean data, and they depend on origins and reference levels.
    """
    columns, covered = [np.zeros(len(design.y))], set[str]()
    for block in sorted(design.encoder.blocks, key=lambda b: any(e.code for e in b.expressions)):
        own = [j for j in block.positions if j >= 0]
        if len(block.parts) == len(block.positions) == len(own) == 1 and block.variables - covered:
            columns.append(design.X[:, own[0]])
            covered |= block.variables
    for expression, transform in design.encoder.transforms.items():
        if transform.kind != "factor" and expression not in design.encoder.offsets:
            for name in (name for name in expression.variables if name not in covered):
                column = design.variables[name]
                if column.kind != "factor" and np.isfinite(column.values).all():
                    columns.append(column.values)
                covered.add(name)
    return np.array(columns).T
