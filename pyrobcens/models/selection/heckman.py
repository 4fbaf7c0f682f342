"""Regression of a response that is seen only in a selected sample."""

from __future__ import annotations

from typing import Literal

import numpy as np

from pyrobcens.core.messages import one_of
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, choose_covariance
from pyrobcens.data.censoring.build import WEIGHT_TYPES
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError, DataWarning, warn
from pyrobcens.models.censored.fitting import COVARIANCES
from pyrobcens.models.selection.build import build_selection_design
from pyrobcens.models.selection.design import TwoPartDesign
from pyrobcens.models.selection.estimates import by_likelihood, in_two_steps
from pyrobcens.models.selection.heckman_results import HeckmanResults
from pyrobcens.models.selection.probit import Probit

_METHODS = {"ml": "maximum likelihood", "two-step": "two steps"}


@one_blas_thread
def heckman(
    formula: str,
    data: Frame,
    *,
    selection: str,
    method: Literal["ml", "two-step"] = "ml",
    cov: Literal["classical", "robust"] | None = None,
    cluster: PerRow = None,
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: Literal["frequency", "sampling"] | None = None,
) -> HeckmanResults:
    """Regression of a response that is seen only in rows that a probit selects (Heckman 1979).

    The two equations' errors are jointly Gaussian, with the correlation ``rho``. The coefficients
    describe all the rows, selected or not.

    Parameters
    ----------
    formula, data
        The outcome equation. Its response is ignored in rows that are not selected, and any
        variable that only it reads may be missing there.
    selection : str
        The probit, as in ``"works ~ educ + kids"``. Its response is 0 and 1, truth values, or two
        levels of which the second is selected. Without one, as in ``"~ educ + kids"``, the rows
        that have an outcome are selected. It should have a variable that the outcome lacks.
    method : {"ml", "two-step"}
        Maximum likelihood; or least squares with the probit's inverse Mills ratio, which is less
        efficient, but needs only the probit's error to be Gaussian if ``cov="robust"``.
    cov : {"classical", "robust"}, optional
        Either allows for the error of the probit.
    cluster, small_sample, offset, weights, weight_type
        As in `tobit`. The offset is the outcome's.

    Warns
    -----
    DataWarning
        If no variable is excluded from the outcome, or if rho reaches 1 or -1.

    Examples
    --------
    >>> import numpy as np, pandas as pd, pyrobcens as rc
    >>> x, z, u, v = np.random.default_rng(0).normal(size=(4, 2000))
    >>> data = pd.DataFrame({"x": x, "z": z, "y": x + 0.8 * u + 0.6 * v, "works": x + z + v > 0})
    >>> fit = rc.heckman("y ~ x", data, selection="works ~ x + z")
    >>> fit.params.round(1).x.item(), round(fit.rho, 1)
    (1.0, 0.6)
    """
    one_of("method", method, _METHODS)
    if not isinstance(formula, str) or data is None:
        raise DataError(
            "Give a formula and data, as in heckman('y ~ x', df, selection='s ~ x + z')."
        )
    options = RowOptions(
        offset=offset,
        weights=weights,
        weight_type=weight_type,
        cluster=cluster,
        small_sample=small_sample,
        weight_types=WEIGHT_TYPES,
    )
    design = build_selection_design(formula, data, selection, options)
    kind = choose_covariance(cov, design.sampling, COVARIANCES)
    return fit_heckman(design, method=method, cov=kind)


def fit_heckman(design: TwoPartDesign, *, method: str, cov: str) -> HeckmanResults:
    probit = Probit.of(design, cov)
    found = (by_likelihood if method == "ml" else in_two_steps)(design, probit, cov)
    remarks = [found.remark] if found.remark else []
    if not design.excluded:
        remarks.append(
            "No variable is excluded: selection= has none that the outcome lacks. Only the "
            "Gaussian shape then tells selection from the outcome's own terms, and the estimates "
            "are fragile. Add a variable that affects selection alone."
        )
    for remark in remarks:
        warn(remark, DataWarning)
    return HeckmanResults(
        estimator="heckman",
        title=f"Heckman selection model ({_METHODS[method]})",
        design=design,
        options={"method": method, "cov": cov},
        _fitter=fit_heckman,
        _coef=found.coef,
        scale=design.basis.y_unit * np.exp(found.log_scale),
        _covariance=found.covariance,
        _remarks=tuple(remarks),
        _separation=probit.separation(len(design.names)),
        _probit=found.probit,
        _loglik=found.loglik,
        _independent_loglik=found.independent_loglik,
        _overshoot=found.overshoot,
        _two_step_rho=found.two_step_rho,
        rho=found.rho,
    )
