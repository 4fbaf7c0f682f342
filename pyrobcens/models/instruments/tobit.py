"""Tobit with continuous endogenous regressors, by maximum likelihood: see `likelihood`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import FAMILIES, Family, Gaussian
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.linalg import gram, inverse_root
from pyrobcens.core.messages import quoted
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.symmetric import solve_positive
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.data.formula.names import name_index
from pyrobcens.errors import ConvergenceError, DataError, NoEstimateError
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.separation import Separation
from pyrobcens.models.censored.conditioned import likelihood_of
from pyrobcens.models.censored.covariance import classical
from pyrobcens.models.censored.existence import with_clear_maximum
from pyrobcens.models.censored.fitting import fit_likelihood
from pyrobcens.models.censored.maximum import in_user_units, maximum, score_equations
from pyrobcens.models.censored.newton import maximise_function
from pyrobcens.models.censored.solver import CensoredFit
from pyrobcens.models.instruments.designs import check_instruments, on_instruments, with_residuals
from pyrobcens.models.instruments.likelihood import JointLikelihood, Parameters
from pyrobcens.models.instruments.results import InstrumentedResults
from pyrobcens.models.instruments.stages import Coefficients, ControlFunction, Stages
from pyrobcens.results.base import Results
from pyrobcens.results.censored import CensoredResults
from pyrobcens.results.summary import Facts, number

_INFLUENCE = "influence"


@dataclass(frozen=True, eq=False)
class TobitStages(Stages):
    """The first stages are least squares, and the control function is a Tobit."""

    dist: str

    endogeneity_name: ClassVar[str] = "Smith-Blundell test"

    @property
    def family(self) -> Family:
        return FAMILIES[self.dist]

    def regress(self, design: Design) -> Results:
        return fit_likelihood(design, estimator="tobit", cov=self.cov, dist=self.dist)

    @cached_property
    def whitener(self) -> Floats:
        """It gives the first stages' residuals a covariance of I."""
        sampling = self.design.sampling
        T = inverse_root(gram(self.residuals, sampling.case_weights) / sampling.nobs)
        if T is None:
            raise NoEstimateError(
                f"No estimate exists: the instruments give a combination of {quoted(self.names)} "
                "exactly. Write that combination as an ordinary term, in place of one of them."
            )
        return T

    @cached_property
    def control_design(self) -> Design:
        """Its conditioned columns are those of the instruments, and the whitened residuals."""
        design, k = on_instruments(self.design), len(self.names)
        own = design.basis
        basis = replace(
            self.design.basis,
            centre=np.pad(own.centre, (0, k)),
            spread=np.pad(own.spread, (0, k), constant_values=1.0),
            rotation=None if own.rotation is None else block_diag(own.rotation, np.eye(k)),
            constant=None if own.constant is None else np.pad(own.constant, (0, k)),
        )
        return with_residuals(design, self.residuals @ self.whitener, basis)

    @cached_property
    def control_maximum(self) -> CensoredFit:
        found = maximum(self.control_design, self.family)
        if isinstance(found, Separation):
            raise NoEstimateError(
                f"No finite estimate exists. {found.describe(self.control_design)}. Leave those "
                "rows out, or merge their level with another."
            )
        return found

    @cached_property
    def control_function(self) -> ControlFunction:
        basis, params = self.control_design.basis, self.control_maximum.params
        c = self.whitener @ params[-1 - len(self.names) : -1] * basis.y_unit
        return ControlFunction(self._gradients @ params[:-1], c, basis.y_unit * np.exp(params[-1]))

    @cached_property
    def classical(self) -> Covariance:
        return classical(self.control_design, self.family, self.control_maximum)

    @cached_property
    def instrument_gram(self) -> Floats:
        return self._instrument_rows.gram()

    def reduced_form(self, b: Floats) -> Coefficients:
        """``rho - pi b`` (Finlay and Magnusson 2009), since ``y - x'b`` itself is not observed.

        Its error is the Tobit's, plus that of the regression of ``v'(c - b)`` on the instruments.
        """
        control, L = self.control_function, len(self.instrument_gram)
        shift = np.linalg.solve(self.whitener, control.c - b) / self.design.basis.y_unit
        inverse = np.linalg.inv(self.instrument_gram)
        if self.cov == "classical":
            matrix = self.classical.leading(L) + (shift @ shift) * inverse
            covariance = replace(self.classical, conditioned=matrix)
        else:
            tobit = self._control_equations
            as_score = np.linalg.inv(tobit.bread)[:, :L] @ inverse

            def scores(block: ArrayRows) -> Floats:
                first_stage = block.X[:, :L].T * (block.X[:, L:] @ shift)
                return tobit.scores(block) + (as_score @ first_stage).T

            covariance = replace(tobit, scores=scores).covariance(self.design.sampling)
        gradients = self._gradients[:, :L] if self.cov == "classical" else self._gradients
        return Coefficients(control.rho - self.pi @ b, gradients, covariance)

    def joint_likelihood(self) -> JointLikelihood:
        design, rows = self.design, self._instrument_rows
        X = rows.weighted(design.basis.columns(design.X).T)
        P = np.linalg.solve(self.instrument_gram, (X @ rows.X).T)
        Q = (X @ self.residuals @ self.whitener).T / rows.count
        tobit = likelihood_of(self.control_design, self.family)
        return JointLikelihood(with_clear_maximum(tobit) or tobit, self.instrument_gram, P, Q)

    @property
    def _instrument_rows(self) -> ArrayRows:
        return on_instruments(self.design).rows_of(self.design.y)

    @property
    def _control_equations(self) -> EstimatingEquations:
        return score_equations(self.control_design, self.family, self.control_maximum)

    @property
    def _gradients(self) -> Floats:
        design = self.control_design
        return design.basis.jacobian[[design.names.index(name) for name in self.excluded]]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class InstrumentedTobitResults(InstrumentedResults, CensoredResults):
    """A Tobit fit with instruments. `scale` is that of the structural error, as effects need.

    Attributes
    ----------
    llf : float
        The maximised log-likelihood of the response and the endogenous columns together.
    conditional_scale : float
        The scale of the error, given those of the first stages.
    """

    llf: float
    conditional_scale: float
    _control_coefficients: Floats

    @property
    def control_coefficients(self) -> pd.Series:
        """The slopes of the error on those of the first stages. Zero means exogenous."""
        return pd.Series(self._control_coefficients, name_index(self._stages.names), copy=True)

    def _new_stages(self) -> Stages:
        return TobitStages(self.design, self._kind_of_error, self.options["dist"])

    @property
    def _used_share(self) -> float:
        return len(self._coef) / self.nobs

    def _facts(self) -> Facts:
        together = " and ".join([self.design.response, *self._stages.names])
        return [*super()._facts(), ("Log-likelihood", f"{number(self.llf, 9)} (of {together})")]


def fit_instrumented_tobit(
    design: Design, *, cov: str, dist: str, scale: float | None = None
) -> InstrumentedTobitResults:
    check_instruments(design)
    stages = TobitStages(design, cov, dist)
    _check_model(stages, scale)
    control, likelihood = stages.control_maximum, stages.joint_likelihood()
    with np.errstate(all="ignore"):  # trial steps may overflow
        found = maximise_function(likelihood, likelihood.start(control), design.sampling.nobs)
    inverse = solve_positive(-found.at.hessian, np.eye(len(found.params)))
    if not found.converged or inverse is None:
        raise ConvergenceError(
            "The likelihood did not converge to a maximum. The instruments may be too weak: look "
            "at the first stage with `ols`."
        )
    at, unit, weights = (
        likelihood.unpacked(found.params),
        design.basis.y_unit,
        design.sampling.weights,
    )
    log_scale, gradient = likelihood.structural_log_scale(at)
    shown = np.vstack([np.eye(len(at.b), len(gradient)), gradient])
    if cov == "classical":
        covariance = replace(stages.classical, conditioned=shown @ inverse @ shown.T)
    else:
        covariance = _sandwich(stages, likelihood, at, shown @ inverse)
    count = design.sampling.rows if weights is None else weights.sum()
    return InstrumentedTobitResults(
        estimator="tobit",
        title=f"Tobit regression with instruments ({dist})",
        design=design,
        options={"cov": cov, "dist": dist},
        _fitter=fit_instrumented_tobit,
        _coef=at.b,
        scale=unit * np.exp(log_scale),
        _covariance=covariance,
        family=stages.family,
        llf=in_user_units(found.at.value, design, stages.family)
        + float(count * np.linalg.slogdet(stages.whitener)[1]),
        conditional_scale=float(unit * np.exp(at.log_scale)),
        _control_coefficients=unit * stages.whitener @ at.a,
    )._keeping(stages)


def _sandwich(
    stages: TobitStages, likelihood: JointLikelihood, at: Parameters, bread: Floats
) -> Covariance:
    """The sandwich of all the equations, with the leverages of the second stage's columns."""
    restricted = replace(stages.control_maximum, params=likelihood.restricted(at))
    tobit = score_equations(stages.control_design, stages.family, restricted)
    rows = tobit.rows
    assert isinstance(rows, ArrayRows)
    influence = likelihood.scores(at, rows.X, tobit.scores(rows)) @ bread.T
    second = replace(
        rows, predictors=(likelihood.P.T @ rows.X.T[: len(likelihood.P)]).T, constant=None
    )
    T = whitener(second, tobit.working_weights)
    own_bread = block_diag(T @ T.T, 1.0)
    second = second.with_columns(**{_INFLUENCE: influence @ np.linalg.inv(own_bread)})
    equations = replace(tobit, rows=second, bread=own_bread, scores=lambda block: block[_INFLUENCE])
    return equations.covariance(stages.design.sampling)


def _check_model(stages: TobitStages, scale: float | None) -> None:
    """Refuse what jointly Gaussian errors cannot describe."""
    design = stages.design
    refused = {
        f"dist={stages.dist!r}": not isinstance(stages.family.distribution, Gaussian),
        "scale=": scale is not None,
        "scale_formula=": design.scale_model is not None,
        "entry=": censoring_of(design).entry is not None,
    }
    for option in (option for option, is_given in refused.items() if is_given):
        raise DataError(
            f"A Tobit with instruments cannot take {option}. It needs jointly Gaussian errors of "
            "one free scale, with dist='gaussian' or 'lognormal'."
        )
    for name, x in zip(stages.names, stages.x.T, strict=True):
        if ((x == x.min()) | (x == x.max())).all():
            raise DataError(
                f"{name!r} is binary, and a Tobit with instruments needs a continuous endogenous "
                "variable: the estimate would be biased. `ols` with the same formula gives the "
                "effect on the observed response."
            )
