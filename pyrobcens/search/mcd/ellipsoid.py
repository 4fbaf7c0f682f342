"""The mean and scatter of some rows, the distances that they define, and their hyperplane.

Columns are standardised first, so that thresholds need no units.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt

import numpy as np
from scipy.linalg import lapack

from pyrobcens.core.arrays import Bools, Floats, blocks
from pyrobcens.core.linalg import triangular_factor

#: In spreads. Rows that are no thicker lie in a hyperplane, but for single-precision rounding.
FLAT = 1e-6
# A pivot below this share of its column's length costs Cholesky's method six digits.
_ILL_CONDITIONED = 1e-3


@dataclass(frozen=True)
class Ellipsoid:
    """A centre, and a scatter ``root' root`` whose `root` is upper triangular."""

    centre: Floats
    root: Floats

    @staticmethod
    def of(Z: Floats, weights: Floats) -> Ellipsoid:
        """The weighted mean and covariance, whose divisor is one less than the total weight."""
        count = float(weights.sum())
        centre = weights @ Z / count
        scatter = np.zeros((len(centre), len(centre)))
        for rows in blocks(len(Z)):
            part = (Z[rows] - centre).T
            part *= np.sqrt(weights[rows])
            scatter += part @ part.T
        root, failed = lapack.dpotrf(scatter)
        if failed or (root.diagonal() < _ILL_CONDITIONED * np.sqrt(scatter.diagonal())).any():
            root = triangular_factor(Z - centre, np.sqrt(weights))
        return Ellipsoid(centre, root / sqrt(count - 1))

    def times(self, factor: float) -> Ellipsoid:
        """With the scatter multiplied by `factor`."""
        return replace(self, root=self.root * sqrt(factor))

    def distances(self, Z: Floats) -> Floats:
        """The squared Mahalanobis distance of each row."""
        whitener, squared = lapack.dtrtri(self.root)[0].T, np.empty(len(Z))
        for rows in blocks(len(Z)):
            white = whitener @ (Z[rows] - self.centre).T
            squared[rows] = np.einsum("ij,ij->j", white, white)
        return squared

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(np.abs(self.root.diagonal())).sum())

    @property
    def stretched(self) -> Bools:
        """The columns in which the rows lie so far apart that the scatter has lost its digits."""
        return np.linalg.norm(self.root, axis=0) * FLAT > 1

    @cached_property
    def normal(self) -> Floats | None:
        """A vector across the hyperplane that holds the rows, if there is one.

        It relates the first column that has no variation of its own, and whose entry is 1, to
        those of the columns before it that matter.
        """
        flat = np.flatnonzero(np.abs(self.root.diagonal()) < FLAT)
        if not len(flat):
            return None
        j, normal = flat[0], np.zeros(len(self.root))
        normal[:j], normal[j] = -np.linalg.solve(self.root[:j, :j], self.root[:j, j]), 1.0
        normal[:j] *= np.abs(normal[:j]) * np.linalg.norm(self.root[:, :j], axis=0) > FLAT
        return normal
