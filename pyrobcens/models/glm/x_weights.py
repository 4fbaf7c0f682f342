"""Weights that bound the influence of rows whose predictors are far from the others'."""

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import free_directions, whitener
from pyrobcens.core.linalg import leverages
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.design import Design
from pyrobcens.search.distances import robust_distances

RULES = ("tapered", "hat")
#: What the options of a fit call weights that the user gave as numbers.
GIVEN = "given"

# A conditioned row with less than this squared extent along some directions has none.
_NO_EXTENT = 1e-12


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
        weights = robust_distances(design.X, rows.weights).tapered_weights()
    free = free_directions(rows.with_columns(weights=rows.weighted(weights)))
    return np.where(leverages(rows.X, free) > _NO_EXTENT, 1.0, weights) if free.size else weights
