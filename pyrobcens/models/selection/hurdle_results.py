"""A fit of a hurdle model: its predictions, and its test against Tobit."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Family
from pyrobcens.core.messages import one_of
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.design import censoring_of
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import PyrobcensError, muted
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.models.censored.covariance import TruncatedCovariance
from pyrobcens.models.glm.results import GLMResults
from pyrobcens.models.selection.predictions import Chance, OverallMean
from pyrobcens.models.selection.results import KINDS, TwoPartResults
from pyrobcens.models.selection.tobit_test import tobit_test
from pyrobcens.results.prediction import Prediction
from pyrobcens.results.summary import Facts
from pyrobcens.results.targets import CensoredPrediction, Target, limit_options


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HurdleResults(TwoPartResults):
    """The result of `hurdle`. Its coefficients and `scale` are those of the amount."""

    family: Family

    @property
    def participation(self) -> GLMResults:
        """The probit of exceeding the limit, with its own table, predictions and margins."""
        return self._first_fit

    def tobit_test(self) -> HypothesisTest:
        """The test that Tobit, with the amount's terms, is enough. A small p-value says it is not.

        Tobit is the hurdle whose probit has the amount's coefficients over sigma. That is tested by
        the likelihood ratio (Lin and Schmidt 1984) or, if the errors are not classical, by Wald's
        test. Any of the amount's terms that the probit lacks are added to it first.

        A lognormal hurdle at zero has no Tobit among its cases. It is set against the Gaussian
        Tobit by Vuong's (1989) one-sided test.
        """
        return self._tobit_test

    @cached_property
    @one_blas_thread
    def _tobit_test(self) -> HypothesisTest:
        with muted():  # this fit has given the warnings of the fits that are made here
            return tobit_test(self, self.family)

    def _prediction(self, new: Frame, kind: str = "observed", *, left: PerRow = None) -> Prediction:
        if one_of("kind", kind, KINDS) == "probability":
            return Chance(units={"participation": 1.0}, link="logit", equation="participation")
        limits = limit_options(self._population, kind, left, None, fitted=new is None)
        target = Target.unlimited(self.family, kind, None, truncated=True)
        units = {"location": self.scale} | ({"sigma": self.scale} if target.uses_scale else {})
        # A mean above a limit of zero is positive, and skewed.
        is_positive = (
            left is None
            and limits
            and not np.any(np.asarray(censoring_of(self.design).left.values))
        )
        shared: dict[str, Any] = {"inputs": limits, "link": "log" if is_positive else target.link}
        amount = CensoredPrediction(units=units, target=target, sigma="sigma", **shared)
        if kind != "observed":
            return amount
        units = units | {"participation": 1.0}
        return OverallMean(units=units, given=amount, equation="participation", **shared)

    @property
    def _has_log_link(self) -> bool:
        return self.family.log

    def _residual_shares(self) -> Floats:
        own = self.design.outcome
        ends = own.y, np.asarray(censoring_of(own).left.values)
        eta = self._linear(own.X, own.offset)
        y, limit = (special.log_ndtr((eta - self.family.transform(v)) / self.scale) for v in ends)
        return np.asarray(-np.expm1(y - limit))

    def _facts(self) -> Facts:
        facts = super()._facts()
        with suppress(PyrobcensError):
            test = self.tobit_test()
            facts.append(("Test of Tobit", f"{test.outcome} ({test.name.split()[0]})"))
        return facts

    def _reference_distribution(self) -> str:
        if isinstance(self.covariance, TruncatedCovariance):
            return "Fieller's tests and intervals for the amount, allowing for the bias of sigma"
        return super()._reference_distribution()
