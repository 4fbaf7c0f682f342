"""What every fit with absorbed effects offers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.absorption import Projection
from pyrobcens.core.arrays import Floats
from pyrobcens.core.linalg import total
from pyrobcens.data.newdata import table_for
from pyrobcens.data.table import Frame
from pyrobcens.errors import DataError
from pyrobcens.models.absorbed.design import AbsorbedDesign, Effects
from pyrobcens.models.absorbed.panel import population
from pyrobcens.models.absorbed.uninformative import KEPT, SINGLETON
from pyrobcens.results.base import Results
from pyrobcens.results.prediction import Estimates, Prediction, RowEffects
from pyrobcens.results.summary import Facts


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Absorbed(Results):
    """The first base of a fit with absorbed effects. Its covariance comes from `with_level`."""

    design: AbsorbedDesign
    _effect_weights: Floats | None  # the rows' weights in the equations of the effects

    def fixed_effects(self) -> dict[str, pd.Series]:
        """For each factor, the effects of the levels that were fitted.

        The first factor's take the place of the intercept. Each later factor has zero for its
        first level, in each set of levels that the rows connect.

        Examples
        --------
        >>> import pyrobcens as rc
        >>> fit = rc.ols("affairs ~ rating | gender", rc.datasets.affairs())
        >>> fit.fixed_effects()["gender"].round(1).to_dict()
        {'female': 4.7, 'male': 4.8}
        """
        return self._effects.by_factor()

    @property
    def left_out(self) -> dict[str, float]:
        """The observations that were ``singletons``, and those of wholly ``censored`` units."""
        reasons, repeats = self._effects.reasons, self._effects.whole.sampling.frequencies
        rows = {"singletons": reasons == SINGLETON, "censored": np.abs(reasons) == 1}
        counts = {name: total(own, repeats) for name, own in rows.items()}
        return {name: int(n) if n.is_integer() else n for name, n in counts.items()}

    @property
    def df_resid(self) -> float:
        """Observations less estimated parameters, the effects included."""
        return self.nobs - self._effects.dummies.rank - len(self._jacobian)

    def predict(self, new: Frame = None, *arguments: Any, **options: Any) -> Any:
        """Predict as without effects. A unit that has no estimate gives NaN."""
        if options.get("interval") is not None:
            raise DataError(
                "A row's interval needs the error of its own effects, which a fit that absorbs "
                "them does not have. Use average_predictions(), or dummies, as in y ~ x + C(g)."
            )
        pooled: Any = super()
        return pooled.predict(new, *arguments, **options)

    @property
    def _effects(self) -> Effects:
        assert self.design.effects is not None
        return self.design.effects

    @cached_property
    def _population(self) -> AbsorbedDesign:
        return population(self.design)

    @property
    def _parameters(self) -> dict[str, Estimates]:
        design = self.design
        level = np.average(self._linear(design.X, design.offset), weights=self._effect_weights)
        gradient = np.append(np.zeros(len(self._jacobian)), design.basis.y_unit)
        return super()._parameters | {"_level": Estimates.one(float(level), gradient)}

    def _prediction(self, new: Frame, kind: str = "linear") -> Prediction:
        return self._with_effects(super()._prediction(new, kind), new)

    def _with_effects(self, prediction: Prediction, new: Frame) -> Prediction:
        """The rows' offsets hold their effects, so it remains to say how those move."""
        effects, slopes = self._effects, self._effect_slopes
        if new is None:
            reasons = effects.reasons[effects.reasons != SINGLETON]
            limits = np.where(reasons == KEPT, 0.0, np.copysign(np.inf, reasons, dtype=float))
            gradients = np.zeros((len(reasons), slopes.shape[1]))
            gradients[reasons == KEPT] = effects.dummies.expand(slopes)
        else:
            rows, limits = effects.locate(table_for(self.design, new))
            gradients = rows.expand(slopes)
        gradients = np.column_stack([gradients, np.full(len(limits), self.design.basis.y_unit)])
        return replace(prediction, effects=RowEffects(limits, gradients))

    @cached_property
    def _effect_slopes(self) -> Floats:
        """The derivative of each level's effect in each conditioned parameter."""
        design, projection = self.design, Projection(self._effects.dummies, self._effect_weights)
        return -design.basis.y_unit * projection.effects(design.basis.columns(design.X))

    def _facts(self) -> Facts:
        effects, counts = self._effects, self.left_out
        facts = []
        for kept, whole in zip(effects.groupings, effects.whole.absorbed, strict=True):
            lost = len(whole.levels) - len(kept.levels)
            levels = f"{len(kept.levels):,} levels" + f", and {lost:,} left out" * bool(lost)
            facts.append((f"Effects of {kept.name}", levels))
        causes = {"singletons": "alone in a level", "censored": "in wholly censored units"}
        if parts := [f"{counts[k]:,} {cause}" for k, cause in causes.items() if counts[k]]:
            facts.append(("Rows left out", ", ".join(parts)))
        return facts + super()._facts()
