"""M- and MM-estimation with instruments.

1. Rows that lie far out in the excluded instruments are set aside. That depends on exogenous
   variables alone, so it costs no consistency.
2. The first stage is the estimator's own fit or, for a discrete regressor, least squares.
3. The robust regression is inverted: see `inversion`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.linalg import total
from pyrobcens.core.losses.families import BoundedLoss
from pyrobcens.data.design import Design
from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.identification import undetermined
from pyrobcens.models.high_breakdown.mm import classical_form, describe_steps, fit_mm
from pyrobcens.models.instruments.designs import (
    check_instruments,
    on_instruments,
    second_stage_design,
)
from pyrobcens.models.instruments.inversion import MM, TOO_WEAK, Inversion, M, V
from pyrobcens.models.instruments.results import InstrumentedResults
from pyrobcens.models.instruments.screening import (
    is_discrete,
    ordinary_rows,
    ordinary_values,
    typical_distance,
)
from pyrobcens.models.instruments.stages import Coefficients, Stages
from pyrobcens.models.linear.ols import fit_ols
from pyrobcens.models.m.covariance import huber_covariance, weighted_covariance
from pyrobcens.models.m.estimate import MEstimate, in_memory
from pyrobcens.models.m.fitting import (
    covariance_of,
    describe,
    fitted,
)
from pyrobcens.models.m.m import SCALE_RULES, fit_m_design
from pyrobcens.models.m.solver import fit_m
from pyrobcens.results.base import Results
from pyrobcens.results.robust import RobustResults
from pyrobcens.results.summary import Facts

# The step of a difference in a coefficient, as a share of the change that moves a row by a scale.
_STEP = 1e-3


@dataclass(frozen=True, eq=False)
class RobustStages(Stages):
    """`design` has the rows that are not set aside. `options` are those of `m` or of `mm`."""

    options: dict[str, Any]

    @classmethod
    def of(cls, design: Design, kept: Bools, cov: str, options: dict[str, Any]) -> RobustStages:
        if not kept.all():
            design = replace(design.take(np.flatnonzero(kept)), basis=design.basis)
            check_instruments(design)
        return cls(design, cov, options)

    @property
    def is_mm(self) -> bool:
        return "breakdown" in self.options

    def regress(self, design: Design) -> RobustResults:
        fitter: Any = fit_mm if self.is_mm else fit_m_design
        fit: RobustResults = fitter(design, cov=self.cov, **self.options)
        return fit

    def regress_first_stage(self, design: Design) -> Results:
        """A robust fit would follow the commonest value of a discrete x, and call the rest wild."""
        weights = design.sampling.case_weights
        if not is_discrete(design.y, weights) and (fit := self.regress(design)).scale:
            return fit
        if not (ordinary := ordinary_values(design)).all():
            design = design.take(np.flatnonzero(ordinary))
        return fit_ols(design, cov=self.cov)

    @cached_property
    def fitted(self) -> Floats:
        """h, which keeps its digits however wild x is."""
        Z = on_instruments(self.design).X
        return np.array([fit._linear(Z, None) for fit in self.first_stages]).T

    @cached_property
    def residuals(self) -> Floats:
        return self.x - self.fitted

    @cached_property
    def scales(self) -> Floats:
        """A discrete x's is so wide that rows of its rarer values keep their weight."""
        root = self.design.typical_root_precision
        return np.array(
            [
                fit.scale
                if isinstance(fit, RobustResults)
                else max(fit.scale, root * typical_distance(fit.design) / 2)
                for fit in self.first_stages
            ]
        )

    def reduced_form(self, b: Floats) -> Coefficients:
        """An M step from the control function, whose residuals at b are ``e + v'(c - b)``.

        Its scale is that of those two parts together. A scale of its own would, far from the
        estimate, be that of the commonest value of a discrete x, and the test would lose its power.
        """
        control, fit = self.control_function, self.control_fit
        fit.covariance.require()
        scale = float(np.linalg.norm([control.scale, *(self.scales * (control.c - b))]))
        design = on_instruments(self.design)
        design = replace(
            design,
            y=self._control_residuals + self.residuals @ (control.c - b),
            offset=None,
            basis=replace(design.basis, y_centre=0.0, y_unit=scale / design.typical_root_precision),
        )
        move = fit_m(design.rows(), self.options["loss"], np.zeros(len(design.names)), 1.0)
        gradients = design.basis.jacobian[[design.names.index(z) for z in self.excluded]]
        classical = weighted_covariance if self.is_mm else huber_covariance
        covariance = covariance_of(move, design, self.cov, classical)
        values = control.rho - self.pi @ b + gradients @ move.coef
        return Coefficients(values, gradients, covariance)

    def slopes(self, b: Floats, at_b: Coefficients) -> Floats:
        steps = np.diag(_STEP * self.control_function.scale / self.scales)
        return np.array([self.reduced_form(b + step).values - at_b.values for step in steps]).T

    @cached_property
    def _control_residuals(self) -> Floats:
        return self.control_fit._deviation(self.design.y)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RobustInstrumentedResults(InstrumentedResults, RobustResults):
    """An M or MM fit with instruments."""

    _kept: Bools

    @property
    def leverage_weights(self) -> pd.Series:
        """0 for each row that is set aside for lying far out in the instruments, and otherwise 1.

        It multiplies the row's robustness weight in the fit.
        """
        return self._by_row(self._kept.astype(float), "leverage_weight")

    def _new_stages(self) -> RobustStages:
        options = {name: value for name, value in self.options.items() if name != "cov"}
        return RobustStages.of(self.design, self._kept, self._kind_of_error, options)

    def _facts(self) -> Facts:
        aside = total(~self._kept, self.design.sampling.frequencies)
        return [*super()._facts(), ("Set aside", f"{aside:,.10g} far out in the instruments")]


def fit_robust(design: Design, *, cov: str, **options: Any) -> RobustInstrumentedResults:
    """The `options` are those of `fit_mm` or of `fit_m_design`."""
    check_instruments(design)
    kept = ordinary_rows(design)
    stages = RobustStages.of(design, kept, cov, options)
    second = second_stage_design(stages.design, stages.fitted)
    method = MM(**options) if stages.is_mm else M(**options, nobs=second.sampling.nobs)
    inversion = _inversion(stages, second, method)
    (estimate, initial), is_confirmed = inversion.solve()
    if estimate.scale and _rejects_a_direction(stages.design, estimate):
        raise NoEstimateError(TOO_WEAK)
    setting = options.get("setting")
    classical = classical_form(setting) if stages.is_mm else huber_covariance
    found = fitted(stages.design, estimate, cov, classical)
    if found["_covariance"].exists:
        found["_covariance"] = found["_covariance"].carried(inversion.jacobian(estimate))
    found["design"] = design
    found["_remarks"] += initial.notes if initial else ()
    if not is_confirmed:
        found["_remarks"] += (
            "Two robust fits compete near this estimate, and a search there prefers the other. "
            "Look at the outliers, and compare with `m`.",
        )
    return RobustInstrumentedResults(
        estimator="mm" if stages.is_mm else "m",
        title=f"{'MM' if stages.is_mm else 'M'} regression with instruments"
        + f" ({setting})" * bool(setting),
        options={**options, "cov": cov},
        _fitter=fit_robust,
        _details=_details(method),
        _kept=kept,
        **found,
    )._keeping(stages)


def _inversion(stages: RobustStages, second: Design, method: M | MM) -> Inversion:
    basis, at = second.basis, list(stages.design.endogenous)
    v, root = stages.residuals / basis.spread[at], second.root_precision
    if root is not None:
        v *= root[:, None] / second.typical_root_precision
    selection = basis.jacobian[at] * (basis.spread[at, None] / basis.y_unit)
    return Inversion(second.rows().with_columns(**{V: v}), selection, method)


def _rejects_a_direction(design: Design, estimate: MEstimate) -> bool:
    """Whether the fit has rejected, say, all treated rows, as at any large enough effect."""
    if not isinstance(estimate.loss, BoundedLoss):
        return False
    weights = in_memory(estimate.rows).each(estimate.weights)
    is_free = undetermined(design, design.basis.columns(design.X), weights)
    return bool(is_free) and not estimate.has_lost_rank()  # which has a message of its own


def _details(method: M | MM) -> tuple[tuple[str, str], ...]:
    if isinstance(method, M):
        return ("Loss", describe(method.loss)), ("Scale rule", SCALE_RULES[method.scale_rule])
    return describe_steps(method.loss, method.initial_loss, method.breakdown)
