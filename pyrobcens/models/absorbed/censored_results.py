"""The result of `tobit` or `intreg` with absorbed effects."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError, PyrobcensError
from pyrobcens.models.absorbed.results import Absorbed
from pyrobcens.models.censored.results import LikelihoodResults
from pyrobcens.results.prediction import Estimates, Prediction
from pyrobcens.results.summary import Facts, number

# These describe the errors. The other predictions are means, in which the noise of the estimated
# effects makes up for what maximum likelihood's sigma lacks.
_OF_THE_ERRORS = ("scale", "quantile")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AbsorbedLikelihoodResults(Absorbed, LikelihoodResults):
    """A censored fit with absorbed effects, whose `scale` is corrected for short panels.

    Attributes
    ----------
    ml_scale : float
        The scale at the maximum of the likelihood. Predicted means and probabilities use it.
    """

    ml_scale: float
    _scale_slopes: Floats  # the derivative of each effect in the log scale, unless that is fixed

    _margins_sigma: ClassVar[str] = "_ml_sigma"

    @property
    def n_params(self) -> int:
        """The number of estimated parameters, the effects and the scale included."""
        return len(self._jacobian) + self._effects.dummies.rank

    def predict(self, new: Frame = None, kind: Any = "latent", **options: Any) -> Any:
        """Predict as without effects. A unit that has no estimate gives NaN."""
        fit = self if kind in _OF_THE_ERRORS else replace(self, scale=self.ml_scale)
        return Absorbed.predict(fit, new, kind, **options)

    def lr_test(self, restricted: Any = None) -> NoReturn:
        """Refused: with an effect for each unit, the ratio is not chi-square."""
        raise _not_valid("A likelihood-ratio test", "Use wald_test().")

    @property
    def _parameters(self) -> dict[str, Estimates]:
        parameters = super()._parameters
        sigma, share = parameters["sigma"], self.ml_scale / self.scale
        return parameters | {"_ml_sigma": Estimates(share * sigma.values, share * sigma.gradients)}

    def _prediction(
        self,
        new: Frame,
        kind: str = "observed",
        *,
        q: float | None = None,
        left: PerRow = None,
        right: PerRow = None,
    ) -> Prediction:
        found: Any = LikelihoodResults._prediction(self, new, kind, q=q, left=left, right=right)
        if kind in _OF_THE_ERRORS:
            units = {"location": self.scale, "sigma": self.scale}
            found = replace(found, units=units, sigma="sigma")
        return self._with_effects(found, new)

    @cached_property
    def _effect_slopes(self) -> Floats:
        return np.hstack([super()._effect_slopes, self._scale_slopes])

    @property
    def _params(self) -> Floats:
        log_scale = np.log([self.ml_scale / self.design.basis.y_unit])
        return np.append(self._coef, log_scale[: self.family.scale is None])

    @property
    def _used_share(self) -> float:
        """What the slopes take of sigma squared, of which the effects' share is restored."""
        return len(self._coef) / (self.df_resid + len(self._jacobian))

    def _likelihood_facts(self) -> Facts:
        facts = [("Scale, uncorrected", number(self.ml_scale))] * (self.ml_scale != self.scale)
        dummies = self._effects.dummies
        is_alone = dummies.sums(self.design.sampling.frequencies) == 1
        if alone := np.count_nonzero(dummies.expand(is_alone.astype(float))):
            facts.append(("Singletons", f"{alone:,} uncensored, which the likelihood keeps"))
        facts.append(("Log-likelihood", number(self.llf, 9)))
        with suppress(PyrobcensError):
            facts.append(("Wald test", self.wald_test().outcome))
        return facts

    def _supremum(self, design: Any, enough: float = np.inf) -> NoReturn:
        raise _not_valid("A comparison with the null model", "Use wald_test().")

    def _require_independent_rows(self, what: str, advice: str) -> None:
        raise _not_valid(what, advice)

    def _require_gaussian(self) -> None:
        raise _not_valid("This test", "Look at residuals('generalised') or plot().")


def _not_valid(what: str, advice: str) -> DataError:
    return DataError(f"{what} is not valid with absorbed effects. {advice}")
