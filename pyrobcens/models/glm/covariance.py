"""The covariances of a generalised linear model's coefficients."""

from __future__ import annotations

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.design import Design
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.models.glm.equations import GLMEquations, arguments, glm_rows

_SCORE, _WEIGHT = "score", "expected weight"


def likelihood_equations(
    design: Design, equations: GLMEquations, coef: Floats
) -> EstimatingEquations:
    """The scores, with the inverse of Fisher's information as the bread."""
    rows = glm_rows(design).assign(
        **{_WEIGHT: lambda block: equations.expected_weight(*arguments(block, coef))}
    )

    def scores(block: ArrayRows) -> Floats:
        return (block.X.T * equations.score(*arguments(block, coef)).value).T

    T = whitener(rows, lambda block: block[_WEIGHT])
    return EstimatingEquations(rows, T @ T.T, scores, working_weights=lambda b: b[_WEIGHT])


def likelihood_covariance(
    design: Design, equations: GLMEquations, coef: Floats, cov: str, df: float = np.inf
) -> Covariance:
    if design.sampling.n_clusters == 1:
        return Covariance.none(
            "There are no standard errors: the rows that carry the fit are all in one cluster."
        )
    found = likelihood_equations(design, equations, coef)
    if cov == "classical":
        return Covariance("classical", "classical (Fisher information)", found.bread, df)
    return found.covariance(design.sampling)
