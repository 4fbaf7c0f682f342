"""Audit a fit against R."""

import hashlib
import platform
from importlib.metadata import version
from threading import TIMEOUT_MAX

import numpy as np

from pyrobcens import __version__
from pyrobcens.auditing.judgement import Judge
from pyrobcens.auditing.reference import NoReference, OtherEstimate, common_data, reference_for
from pyrobcens.auditing.report import AuditReport
from pyrobcens.auditing.tolerances import TOLERANCES
from pyrobcens.auditing.verdicts import Check, Verdict
from pyrobcens.core.arrays import Floats
from pyrobcens.errors import DataError
from pyrobcens.results.base import Results
from reference_r.bridge import RProcessError

__all__ = ["TOLERANCES", "AuditReport", "RProcessError", "Verdict", "audit"]

_PYTHON_VERSIONS = {
    "pyrobcens": __version__,
    "Python": platform.python_version(),
    **{name: version(name) for name in ("numpy", "scipy", "pandas")},
}


def audit(fit: Results | OtherEstimate, *, timeout: float | None = 600) -> AuditReport:
    """Redo a fit in R, on the same rows and with the same options, and compare the two.

    Parameters
    ----------
    fit : Results
        The result of any estimator.
    timeout : float or None
        The seconds that each run in R may take. None sets no limit.

    Returns
    -------
    AuditReport
        It prints as a table. See its `passed`, `verdict`, `table` and `assert_passed`.

    Raises
    ------
    RUnavailableError
        If there is no R. The message gives the command that installs it.
    RProcessError
        If R crashes or runs out of time. The next audit starts a new R.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.mm("light ~ temperature", rc.datasets.stars())
    >>> rc.audit(fit).headline  # doctest: +SKIP
    'Audit of mm passed (agrees): robustbase::lmrob gives the same answer.'
    """
    if not isinstance(fit, Results | OtherEstimate):
        raise DataError(f"audit takes the result of an estimator, not a {type(fit).__name__}.")
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < TIMEOUT_MAX):
        raise DataError(f"timeout must be a positive number of seconds or None, not {timeout!r}.")
    try:
        reference = reference_for(fit)
    except NoReference as reason:
        return AuditReport(
            estimator=fit.estimator,
            verdict=Verdict.NO_REFERENCE,
            checks=(Check("estimates", note=str(reason)),),
            versions=dict(_PYTHON_VERSIONS),
            data_hash=_hash(fit),
        )
    judge = Judge(reference, timeout)
    verdict, checks = judge.decide()
    r_versions = {
        name: text for run in judge.runs for name, (text,) in run.answer.get("versions", {}).items()
    }
    return AuditReport(
        estimator=fit.estimator,
        verdict=verdict,
        checks=tuple(checks),
        notes=(*judge.notes, *reference.notes),
        runs=tuple(judge.runs),
        versions=_PYTHON_VERSIONS | r_versions,
        data_hash=_hash(fit),
        reference=reference,
    )


def _hash(fit: Results | OtherEstimate) -> str:
    """A fingerprint of the numbers that were fitted. Names and the estimator play no part."""
    arrays = _regression_data(fit) if isinstance(fit, Results) else fit._audited_data()
    digest = hashlib.sha256()
    for name, values in arrays.items():
        digest.update(f"{name}{values.shape}".encode())
        digest.update(np.asarray(values, "<f8").tobytes(order="F"))
    return digest.hexdigest()


def _regression_data(fit: Results) -> dict[str, Floats]:
    design = fit.design
    arrays = common_data(fit)
    if design.censoring is not None:
        arrays |= {"lower": design.censoring.lower, "upper": design.censoring.upper}
    if design.scale_model is not None:
        arrays["S"] = design.scale_model.X
    return arrays
