"""The results of LTS and LMS fits."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from pyrobcens.core.losses.families import Bisquare
from pyrobcens.core.rows import Rows
from pyrobcens.models.m.anchor import error_scale
from pyrobcens.models.m.estimate import MEstimate
from pyrobcens.models.m.solver import fit_m
from pyrobcens.results.robust import RobustResults


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TrimmedResults(RobustResults):
    """A fit to the h rows that it suits best: the result of `lts` or `lms`."""

    @property
    def _chance_excess(self) -> float:
        return 0.12 if self.initial else 0.35

    @property
    def _error_df(self) -> float:
        return self.df_resid / 2  # a robust scale is the noisier

    @cached_property
    def _error_scale(self) -> float:
        return error_scale(self._anchor(self.design.rows())) * self.design.residual_unit

    def _anchor(self, rows: Rows) -> MEstimate:
        """An M step with the default bisquare from the raw fit, at its scale."""
        raw = self.initial or self
        return fit_m(rows, Bisquare(), raw._coef, raw.scale / self.design.residual_unit)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LmsResults(TrimmedResults):
    """The result of `lms`."""

    _bootstrap_refusal: ClassVar[str] = (
        "The bootstrap is not valid for LMS, which converges at the cube root of n to a "
        "non-Gaussian limit. Use `mm`, which resists outliers as well and has standard errors."
    )

    @property
    def _chance_excess(self) -> float:
        return 1.9
