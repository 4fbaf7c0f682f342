"""Robust location and covariance."""

from typing import Any, Literal

from pyrobcens.core.messages import between, checked_seed, one_of
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions
from pyrobcens.data.table import PerRow
from pyrobcens.errors import (
    DataError,
    DataWarning,
    ExactFitWarning,
    SearchWarning,
    TooFewRowsError,
    warn,
)
from pyrobcens.models.multivariate.estimate import estimate
from pyrobcens.models.multivariate.mm import LEAST_BREAKDOWN, Tuning
from pyrobcens.models.multivariate.results import CovarianceResults
from pyrobcens.models.multivariate.variables import read_variables

_EFFICIENCY = 0.95
# Beyond this a fit is the classical one.
_MOST_EFFICIENCY = 0.9999


@one_blas_thread
def robust_covariance(
    data: Any,
    method: Literal["mcd", "mm"] = "mcd",
    *,
    breakdown: float = 0.5,
    efficiency: float | None = None,
    seed: int = 0,
    small_sample: bool = True,
    weights: PerRow = None,
    weight_type: Literal["frequency"] | None = None,
) -> CovarianceResults:
    """A location and covariance that outliers cannot carry away, and the rows that are outliers.

    Parameters
    ----------
    data : table or array
        Numeric columns, all of which are used. Rows with a missing value are dropped.
    method : {"mcd", "mm"}
        The reweighted minimum covariance determinant estimate, as R's ``covMcd``; or the more
        efficient MM-estimate that starts from it, as ``CovMMest``.
    breakdown : float
        The share of outliers to resist, at most 0.5. It is one less ``covMcd``'s ``alpha``.
    efficiency : float, optional
        For MM only: that of the covariance's shape for normal rows. The default is 0.95.
    seed : int
        Seeds the search's random starts.
    small_sample : bool
        Whether `outliers` uses cut-offs that hold their level in small samples. Otherwise it sets
        `distances` against chi-square, as R does. The estimates are the same either way.
    weights, weight_type
        Whole frequency weights: an array, or the name of a column that is then not a variable.

    Warns
    -----
    ExactFitWarning
        If most rows lie in a hyperplane, as when a column is mostly one value. It names the plane.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> spread = rc.robust_covariance(rc.datasets.stars())
    >>> round(float(spread.correlation.loc["light", "temperature"]), 3)
    0.655
    >>> spread.outliers(0.01).tolist()
    [6, 10, 13, 19, 29, 33]
    """
    one_of("method", method, ("mcd", "mm"))
    if breakdown != 0.5:
        between("breakdown", breakdown, LEAST_BREAKDOWN, 0.5)
    tuning = None
    if method == "mm":
        efficiency = _EFFICIENCY if efficiency is None else efficiency
        tuning = Tuning(float(breakdown), between("efficiency", efficiency, 0, _MOST_EFFICIENCY))
    elif efficiency is not None:
        raise DataError("efficiency is for method='mm'. The MCD gains some from a lower breakdown.")
    seed = checked_seed(seed)
    rows = RowOptions(
        weights=weights,
        weight_type=weight_type,
        small_sample=small_sample,
        weight_types=("frequency",),
    )
    variables = read_variables(data, rows)
    _require_rows(variables.nobs, len(variables.names), tuning)
    fit = CovarianceResults(
        options={
            "method": method,
            "breakdown": float(breakdown),
            "efficiency": efficiency,
            "seed": seed,
            "small_sample": small_sample,
        },
        _variables=variables,
        _estimate=estimate(variables, 1 - float(breakdown), tuning, seed),
    )
    for note in fit._plane_notes():
        warn(note, ExactFitWarning)
    for note in fit._cluster_notes():
        warn(note, DataWarning)
    for note in fit._estimate.notes:
        warn(note, SearchWarning)
    return fit


def _require_rows(n: int, p: int, tuning: Tuning | None) -> None:
    """Any p rows lie in a hyperplane, so the rows that a fit must keep have to be more."""
    needed = max(p + 2, int(p / (1 - tuning.breakdown)) + 2 if tuning else 0)
    if n < needed:
        other = ", a lower `breakdown` or method='mcd'" if tuning and n >= p + 2 else ""
        raise TooFewRowsError(
            f"A robust covariance of {p:,} columns needs at least {needed:,} complete rows, and "
            f"there are {n:,}. Use fewer columns{other}."
        )
