"""Principal components of a robust covariance (Hubert, Rousseeuw and Vanden Branden 2005)."""

from __future__ import annotations

from dataclasses import dataclass
from math import sqrt

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pyrobcens.core.arrays import Floats
from pyrobcens.core.scales import mad, median
from pyrobcens.models.multivariate.variables import Variables
from pyrobcens.results.rendering import Document
from pyrobcens.results.summary import number
from pyrobcens.search.mcd.factors import KEPT_LEVEL, chi_square_quantile

# What makes the MAD estimate a standard deviation, as R rounds it.
_MAD_FACTOR = 1.4826
# Orthogonal distances to this power are about normal (Wilson and Hilferty 1931).
_POWER = 2 / 3


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PrincipalComponents:
    """The leading eigenvectors of a robust covariance, and each row's place along them.

    Attributes
    ----------
    loadings : DataFrame
        A column of unit length for each component, whose entry of largest size is positive.
    variances, explained : Series
        Each component's variance, and that as a share of the variance of all columns.
    scores : DataFrame
        Each row's coordinates, from the robust location.
    score_distances, orthogonal_distances : Series
        A row's robust distance within the components, and its plain distance from their span.
    score_cutoff, orthogonal_cutoff : float
        The large-sample 97.5% points of these.
    """

    loadings: pd.DataFrame
    variances: pd.Series
    explained: pd.Series
    scores: pd.DataFrame
    score_distances: pd.Series
    orthogonal_distances: pd.Series
    score_cutoff: float
    orthogonal_cutoff: float

    def summary(self) -> Document:
        """The loadings, and the variance that each component explains."""
        return Document(
            title="Robust principal components",
            header=["", *self.loadings.columns],
            body=[
                [str(name), *(f"{x:.3f}" for x in row)] for name, *row in self.loadings.itertuples()
            ]
            + [["Standard deviation", *(number(sqrt(x), 4) for x in self.variances)]]
            + [["Share of variance", *(f"{x:.3f}" for x in self.explained)]],
            align=["left", *["decimal"] * len(self.variances)],
        )

    def __repr__(self) -> str:
        return self.summary().to_text()

    def _repr_html_(self) -> str:
        return self.summary().to_html()


def principal_components(
    variables: Variables, centred: Floats, root: Floats, k: int
) -> PrincipalComponents:
    """The first k components of the covariance ``root' root``, for rows less their location."""
    _, deviations, axes = np.linalg.svd(root, full_matrices=False)
    axes, variances = axes[:k], np.square(deviations)
    axes *= np.sign(axes[np.arange(k), np.abs(axes).argmax(axis=1)])[:, None]
    scores = centred @ axes.T
    orthogonal = np.linalg.norm(centred - scores @ axes, axis=1) * (k < centred.shape[1])
    powers, counts = orthogonal**_POWER, variables.counts
    cut = median(powers, counts) + ndtri(KEPT_LEVEL) * _MAD_FACTOR * mad(powers, counts)
    labels, index = pd.Index([f"PC{j + 1}" for j in range(k)]), variables.index
    return PrincipalComponents(
        loadings=pd.DataFrame(axes.T, pd.Index(variables.names), labels),
        variances=pd.Series(variances[:k], labels, name="variance"),
        explained=pd.Series(variances[:k] / variances.sum(), labels, name="explained"),
        scores=pd.DataFrame(scores, index, labels),
        score_distances=pd.Series(
            np.linalg.norm(scores / deviations[:k], axis=1), index, name="score_distance"
        ),
        orthogonal_distances=pd.Series(orthogonal, index, name="orthogonal_distance"),
        score_cutoff=sqrt(chi_square_quantile(k, KEPT_LEVEL)),
        orthogonal_cutoff=float(cut ** (1 / _POWER)),
    )
