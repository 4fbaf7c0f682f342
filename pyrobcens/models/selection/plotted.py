"""The rows that have an outcome, as the fit that the diagnostic plots draw."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd
from scipy import special

from pyrobcens.core.arrays import EPS, Floats
from pyrobcens.data.table import Frame
from pyrobcens.results.base import Results
from pyrobcens.results.diagnostics import Scatter

_LABEL = "Quantile residual"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SelectedRows(Results):
    """The selected rows of the fit `whole`, with their means given that they are selected.

    Each has its `chance` of being selected and, given that, its `share`: the chance of a smaller
    response.
    """

    whole: Any
    chance: Floats
    share: Floats

    @property
    def fittedvalues(self) -> pd.Series:
        return self.predict()

    def predict(self, new: Frame = None, **options: Any) -> pd.Series:
        means: pd.Series = self.whole.predict(new, "uncensored", **options)
        return means[self.whole.design.selected] if new is None else means

    def _normal_residuals(self) -> tuple[str, Floats]:
        return _LABEL, special.ndtri(self.share.clip(EPS, 1 - EPS))

    def _scatters(self) -> list[Scatter]:
        """A trend here is selection that the model has not allowed for."""
        design = self.whole.design
        scatter = Scatter(
            title=design.first_name.capitalize(),
            x=self.chance,
            x_label=f"Chance of {design.first.response}",
            y=self._normal_residuals()[1],
            y_label=_LABEL,
        )
        return [scatter]
