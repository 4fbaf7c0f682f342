"""The result of a robust regression."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.exact_fit import exact_standardized
from pyrobcens.core.losses.families import Loss
from pyrobcens.results.linear import LinearResults
from pyrobcens.results.outliers import OUTLIER_CUTOFF, OutlierResults
from pyrobcens.results.summary import Facts, number


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RobustResults(LinearResults, OutlierResults):
    """A robust fit of a fully observed response.

    Attributes
    ----------
    objective : float
        The criterion at the estimate. M, GM, MM and rreg: the sum of ``rho(r / scale)``. S: the
        scale. LTS: the sum of the h smallest squared residuals. LMS: the h-th smallest. LAV: the
        sum of absolute residuals. Sums carry the fit's weights, with sampling weights scaled to a
        mean of 1. A larger scale lowers the sum of rho, so that cannot rank fits of different
        scales: of two MM fits, the one with the smaller `scale` found the better S-estimate.
    loss : Loss or None
        The loss that gave the robustness weights.
    initial : RobustResults or None
        The fit that this one started from: the S fit of an MM fit, the raw fit of a reweighted LTS.
    """

    objective: float
    loss: Loss | None = None
    initial: RobustResults | None = None
    # Weights that no loss gives. With neither, they are 1, and 0 for the outliers.
    _row_weights: Floats | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "objective", float(self.objective))
        if self._row_weights is not None:
            self._row_weights.flags.writeable = False

    def _standardized(self) -> Floats:
        if self.scale == 0:
            return exact_standardized(self.design.rows(), self._coef)
        u, root = self._deviation(self.design.y) / self.scale, self.design.root_precision
        return u if root is None else u * root

    def _robustness_weights(self) -> Floats:
        if self._row_weights is not None:
            return self._row_weights
        if self.loss is not None and self.scale:
            return self.loss.weight(self._standardized())
        return (np.abs(self._standardized()) <= OUTLIER_CUTOFF).astype(float)

    def _outlier_chances(self) -> Floats | float:
        return super()._outlier_chances() + self._chance_excess * len(self._coef) / self.nobs

    @property
    def _chance_excess(self) -> float:
        """The further outliers, for each coefficient, that overfitting finds in Gaussian data.

        Each estimator's figure is from simulation, with 20 to 200 rows and p/n up to 0.25.
        """
        return 0.0

    def _facts(self) -> Facts:
        return [*self._details, ("Scale", number(self.scale)), self._outlier_fact()]
