"""What every fit with instruments offers: its first stages, their strength, and tests."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import between, quoted
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.formula.names import name_index
from pyrobcens.errors import DataError, NoEstimateError, PyrobcensError
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.models.instruments.confidence_set import confidence_set
from pyrobcens.models.instruments.stages import Stages
from pyrobcens.results.base import Results
from pyrobcens.results.diagnostics import Scatter
from pyrobcens.results.summary import Facts, Summary, number

# Instruments count as weak below this F. The customary 10 bounds the bias, but leaves a t test of
# a strongly endogenous regressor well off its level.
WEAK_F = 20.0
# A panel has room for so many plots of first stages.
_MOST_PLOTS = 2


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class InstrumentedResults(Results, ABC):
    """A fit of ``y ~ w + [x ~ z]``. Residuals, predictions and effects are those of y on (w, x)."""

    @property
    @one_blas_thread
    def first_stage(self) -> dict[str, Results]:
        """For each endogenous column, its regression on the exogenous terms and instruments.

        Each is an ordinary fit, whose summary ends with the instruments' strength.
        """
        fits = {}
        for fit, test in zip(self._stages.first_stages, self._strengths, strict=True):
            note = f"{test.name} of {quoted(self._stages.excluded)}: {_outcome(test)}."
            title = f"First stage: {fit.title}"
            fits[fit.design.response] = replace(fit, title=title, _remarks=(*fit._remarks, note))
        return fits

    @one_blas_thread
    def instrument_strength(self) -> pd.DataFrame:
        """The F test of the excluded instruments in each first stage, with the fit's kind of error.

        With several endogenous columns it is Sanderson and Windmeijer's conditional F.

        Returns
        -------
        DataFrame
            A row for each endogenous column: ``F, df, df_denom, p_value``, and whether the
            instruments are ``weak``, which is when F is below 20.

        Examples
        --------
        >>> import pyrobcens as rc
        >>> fit = rc.ols("affairs ~ [yearsmarried ~ age + children]", rc.datasets.affairs())
        >>> fit.instrument_strength()["weak"].to_dict()
        {'yearsmarried': False}
        """
        table = pd.DataFrame(
            [(test.statistic, test.df, test.df_denom, test.pvalue) for test in self._strengths],
            name_index(self._stages.names),
            ["F", "df", "df_denom", "p_value"],
        )
        return table.assign(weak=~(table["F"] >= WEAK_F))

    @one_blas_thread
    def endogeneity_test(self) -> HypothesisTest:
        """Test whether the instruments are needed, by adding the first stages' residuals.

        A small p-value says that the fit without instruments is biased, if they are valid.
        """
        self.covariance.require()
        return self._stages.endogeneity_test()

    @one_blas_thread
    def overidentification_test(self) -> HypothesisTest:
        """Test whether the instruments agree. It needs more of them than endogenous columns.

        A small p-value says that some instrument affects the response by another way than through
        the endogenous columns, or that the effect differs between those whom each one moves.
        """
        self.covariance.require()
        return self._stages.overidentification_test(self._endogenous_coef)

    @one_blas_thread
    def weak_instrument_test(self, value: ArrayLike = 0.0) -> HypothesisTest:
        """The Anderson-Rubin test, which holds its level however weak the instruments are.

        Parameters
        ----------
        value : float or array
            The coefficients of all the endogenous columns, in the order of `params`.
        """
        names, b = self._stages.names, np.asarray(value)
        is_numeric = b.dtype.kind in "iuf" and b.shape in ((), (len(names),))
        if not is_numeric or not np.isfinite(b).all():
            raise DataError(f"value must be one number, or one for each of {quoted(names)}.")
        self.covariance.require()
        return self._stages.anderson_rubin_test(np.full(len(names), b, float))

    @one_blas_thread
    def weak_instrument_interval(self, alpha: float = 0.05) -> pd.DataFrame:
        """The values of the one endogenous coefficient that `weak_instrument_test` accepts.

        They cover the truth with probability ``1 - alpha``, however weak the instruments are.

        Returns
        -------
        DataFrame
            ``conf_low`` and ``conf_high``, with a row for each piece. Weak instruments can give
            infinite ends, and two pieces. Instruments that disagree can give no row at all.

        Examples
        --------
        >>> import pyrobcens as rc
        >>> fit = rc.ols("affairs ~ [yearsmarried ~ age + children]", rc.datasets.affairs())
        >>> fit.weak_instrument_interval().round(2).to_numpy().tolist()
        [[0.01, 0.15]]
        """
        between("alpha", alpha, 0, 1)
        names = self._stages.names
        if len(names) > 1:
            raise DataError(
                f"The interval is for one endogenous column, and the model has {quoted(names)}. "
                "weak_instrument_test() tests values for all of them together."
            )
        self.covariance.require()
        pieces = confidence_set(self._stages, float(self._endogenous_coef[0]), alpha)
        index = name_index(names).repeat(len(pieces))
        return pd.DataFrame(pieces, index, ["conf_low", "conf_high"], dtype=float)

    @one_blas_thread
    def summary(self, alpha: float = 0.05) -> Summary:
        """The fit at a glance, with an interval that weak instruments leave valid if they are."""
        plain, statistic = super().summary(alpha), "z" if self.covariance.df == np.inf else "t"
        notes = [*(self._weakness(alpha) if self.covariance.exists else ()), *plain.notes]
        return Summary(plain.title, list(plain.facts), plain.table, notes, statistic, alpha)

    @abstractmethod
    def _new_stages(self) -> Stages: ...

    @cached_property
    def _stages(self) -> Stages:
        """A copy with other clusters, as a bootstrap makes, runs the regressions afresh."""
        return self._new_stages()

    def _keeping(self, stages: Stages) -> Self:
        """This fit, spared running again the regressions that it was made from."""
        vars(self)["_stages"] = stages
        return self

    @property
    def _kind_of_error(self) -> str:
        return "robust" if self.design.sampling.n_clusters else str(self.options["cov"])

    @property
    def _endogenous_coef(self) -> Floats:
        return self._estimates[list(self.design.endogenous)]

    @cached_property
    def _strengths(self) -> list[HypothesisTest]:
        """NaN where there is no test, as with fewer clusters than instruments."""
        stages, tests = self._stages, []
        for j in range(len(stages.names)):
            try:
                tests.append(stages.strength(j))
            except NoEstimateError as error:
                df = len(stages.excluded) - len(stages.names) + 1
                tests.append(HypothesisTest("First-stage F test", str(error), np.nan, df))
        return tests

    def _weakness(self, alpha: float) -> tuple[str, ...]:
        weak = [
            name
            for name, test in zip(self._stages.names, self._strengths, strict=True)
            if test.statistic < WEAK_F
        ]
        if not weak:
            return ()
        note = (
            f"The instruments are weak for {quoted(weak)} (F is below {WEAK_F:g}), so the "
            "table's tests and intervals may mislead."
        )
        if len(self._stages.names) > 1:
            return (f"{note} weak_instrument_test() stays valid.",)
        with suppress(PyrobcensError):
            pieces = self.weak_instrument_interval(alpha).itertuples(index=False)
            shown = " and ".join(f"[{number(low)}, {number(high)}]" for low, high in pieces)
            note += f" The {100 * (1 - alpha):g}% weak-instrument interval (Anderson-Rubin) is "
            note += f"{shown}." if shown else "empty: no value agrees with all the instruments."
        return (note,)

    def _facts(self) -> Facts:
        stages = self._stages
        facts = [*super()._facts(), ("Instruments", ", ".join(stages.excluded))]
        for name, test in zip(stages.names, self._strengths, strict=True):
            given = ", given the others" * (len(stages.names) > 1)
            facts.append((f"First stage, {name}", _outcome(test) + given))
        for label, run in (
            ("Endogeneity", self.endogeneity_test),
            ("Overidentification", self.overidentification_test),
        ):
            with suppress(PyrobcensError):
                facts.append((label, run().outcome))
        return facts

    def _closing_lines(self) -> dict[str, bool | int | float | str]:
        names, lines = self._stages.names, super()._closing_lines()
        for name, test in zip(names, self._strengths, strict=True):
            lines["First-stage F" + f" ({name})" * (len(names) > 1)] = float(test.statistic)
        return lines

    def _scatters(self) -> list[Scatter]:
        plots = []
        for fit in self._stages.first_stages[:_MOST_PLOTS]:
            name, fitted = fit.design.response, fit.fittedvalues.to_numpy()
            ends = np.array([fitted.min(), fitted.max()])
            labels: dict[str, Any] = {
                "title": "First stage",
                "x_label": f"fitted {name}",
                "y_label": name,
            }
            plots.append(Scatter(x=fitted, y=fit.design.y, curve=(ends, ends), **labels))
        return plots


def _outcome(test: HypothesisTest) -> str:
    return "no F, for too few rows or clusters" if np.isnan(test.statistic) else test.outcome
