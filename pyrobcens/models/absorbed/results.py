"""What every fit with absorbed effects offers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.absorption import Projection
from pyrobcens.core.arrays import Floats
from pyrobcens.core.linalg import total, weighted
from pyrobcens.data.newdata import table_for
from pyrobcens.data.table import Frame
from pyrobcens.errors import DataError
from pyrobcens.models.absorbed.design import AbsorbedDesign, Effects
from pyrobcens.models.absorbed.panel import population
from pyrobcens.models.absorbed.uninformative import KEPT, SINGLETON
from pyrobcens.results.base import Results
from pyrobcens.results.prediction import Prediction, RowEffects
from pyrobcens.results.summary import Facts

# A variance needs the effects to no more than this share.
_ROUGH = 1e-7


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Absorbed(Results):
    """The first base of a fit with absorbed effects."""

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

    def _prediction(self, new: Frame, kind: str = "linear") -> Prediction:
        return self._with_effects(super()._prediction(new, kind), new)

    def _with_effects(self, prediction: Prediction, new: Frame) -> Prediction:
        """The rows' offsets hold their effects, so it remains to say how those move."""
        effects = self._effects
        if new is None:
            reasons = effects.reasons[effects.reasons != SINGLETON]
            limits = np.where(reasons == KEPT, 0.0, np.copysign(np.inf, reasons, dtype=float))
            rows = effects.dummies.take(np.maximum((reasons == KEPT).cumsum() - 1, 0))
        else:
            rows, limits = effects.locate(table_for(self.design, new))
        D = rows.matrix(limits == 0)
        return replace(prediction, effects=RowEffects(limits, D, self._through_effects))

    def _through_effects(self, derivatives: Floats) -> tuple[Floats, Floats]:
        """From quantities' derivatives in the effects: their gradients, and their further variance.

        That is the noise of the effects at given slopes, for independent errors of one scale.
        """
        design, projection = self.design, self._projection
        lengths = np.sqrt(np.abs(np.square(derivatives) @ (1 / projection.totals)))
        influence = projection.solve(derivatives.T, _ROUGH * lengths)
        variances = np.vecdot(derivatives, influence.T)
        if design.sampling.is_sampled:
            squares = weighted(np.ones(len(design.y)), design.sampling.case_weights)
            squares = weighted(squares, projection.weights)
            variances = np.array([squares @ design.dummies.expand(u) ** 2 for u in influence.T])
        scale = self.scale / design.typical_root_precision
        return derivatives @ self._effect_slopes, scale**2 * variances.clip(min=0)

    @cached_property
    def _projection(self) -> Projection:
        return Projection(self._effects.dummies, self._effect_weights)

    @cached_property
    def _effect_slopes(self) -> Floats:
        """The derivative of each level's effect in each conditioned parameter."""
        design = self.design
        return -design.basis.y_unit * self._projection.effects(design.basis.columns(design.X))

    def _facts(self) -> Facts:
        effects, counts = self._effects, self.left_out
        facts = []
        for kept, whole in zip(effects.groupings, effects.whole.absorbed, strict=True):
            lost = len(whole.levels) - len(kept.levels)
            levels = f"{len(kept.levels):,} level{'s' * (len(kept.levels) > 1)}"
            levels += f", and {lost:,} left out" * bool(lost)
            facts.append((f"Effects of {kept.name}", levels))
        causes = {"singletons": "alone in a level", "censored": "in wholly censored units"}
        if parts := [f"{counts[k]:,} {cause}" for k, cause in causes.items() if counts[k]]:
            facts.append(("Rows left out", ", ".join(parts)))
        return facts + super()._facts()
