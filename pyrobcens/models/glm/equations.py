"""The estimating equations of a generalised linear model, ``sum score x = 0``, row by row."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.design import Design
from pyrobcens.models.glm.families import Count, Each, GLMFamily, Score

#: The columns of the rows that hold any offset, numbers of trials and x-weights.
OFFSET, TRIALS, X_WEIGHT = "offset", "trials", "x-weight"
#: The step, in eta or in the log dispersion, of a derivative that has no closed form.
DIFFERENCE = 2e-5


class DispersionScore(NamedTuple):
    """Each row's term in the equation for the dispersion, and three negated derivatives.

    They are its own in the log dispersion and in eta, and that of eta's score in the first.
    """

    value: Floats
    weight: Floats
    in_eta: Floats
    of_score: Floats


def on_link_scale(design: Design) -> Design:
    """The design with a basis that leaves the linear predictor alone, since it has no units."""
    return replace(design, basis=replace(design.basis, y_centre=0.0, y_unit=1.0))


def glm_rows(design: Design) -> ArrayRows:
    """The rows with conditioned columns, and the response as it was recorded."""
    given = {OFFSET: design.offset, TRIALS: design.trials}
    return ArrayRows(
        design.basis.columns(design.X),
        design.y,
        design.sampling.case_weights,
        columns={k: v for k, v in given.items() if v is not None} | design.sampling.columns,
    )


def with_x_weights(rows: ArrayRows, x_weights: Floats | None) -> ArrayRows:
    """The rows that keep an x-weight, which is taken into their case weights."""
    if x_weights is None:
        return rows
    rows = rows.with_columns(weights=rows.weighted(x_weights))
    return rows if x_weights.all() else rows.take(np.flatnonzero(x_weights))


def arguments(block: ArrayRows, coef: Floats) -> tuple[Floats, Floats, Each]:
    """What a family needs of some rows: y, eta and the trials."""
    eta = block.X @ coef
    if OFFSET in block.columns:
        eta += block[OFFSET]
    return block.y, eta, block.columns.get(TRIALS, 1.0)


@dataclass(frozen=True)
class GLMEquations:
    """The equations of maximum likelihood, in which the score is ``a r``."""

    family: GLMFamily

    def with_dispersion(self, dispersion: float) -> Self:
        return replace(self, family=replace(self.family, dispersion=dispersion))

    def score(self, y: Floats, eta: Floats, m: Each) -> Score:
        return self.family.score(y, eta, m)

    def with_dispersion_score(
        self, y: Floats, eta: Floats, m: Each
    ) -> tuple[Score, DispersionScore]:
        family = self.family
        assert isinstance(family, Count)  # a Gamma's dispersion needs no iteration
        score, own = self.score(y, eta, m), family.dispersion_score(y, eta)
        narrower, wider = (
            replace(family, dispersion=family.dispersion * np.exp(step)).dispersion_score(y, eta)
            for step in (-DIFFERENCE, DIFFERENCE)
        )
        weight = (narrower - wider) / (2 * DIFFERENCE)
        cross = score.value * (2 * family.pearson(y, eta, m).log_sigma_slope - 1)
        return score, DispersionScore(own, weight, cross, cross)

    def excess_variance(self, y: Floats, eta: Floats, m: Each) -> Score:
        """``r^2 - 1``, which overdispersion makes positive, with the mean of its weight."""
        at = self.family.pearson(y, eta, m)
        return Score(at.r * at.r - 1, np.broadcast_to(2 * at.log_sigma_slope, y.shape))

    def expected_weight(self, y: Floats, eta: Floats, m: Each) -> Floats:
        """The mean of the score's `weight` under the model."""
        return np.broadcast_to(np.square(self.family.pearson(y, eta, m).a), y.shape)

    def safe_weight(self, y: Floats, eta: Floats, m: Each) -> Floats:
        """Weights for a step that is slower than Newton's, but always goes the right way."""
        return self.expected_weight(y, eta, m)

    def start_weights(self, information: Floats) -> Floats | None:
        """The weights of the least squares that starts the iteration."""
        return information
