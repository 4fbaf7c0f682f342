"""Bootstrap standard errors for any fit."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from pyrobcens.design.columns import read_column
from pyrobcens.design.core import Design
from pyrobcens.design.messages import in_rows
from pyrobcens.design.table import PerRow, from_frame
from pyrobcens.errors import DataError, NoEstimateError
from pyrobcens.estimators.m_family import checked_seed
from pyrobcens.maths.arrays import Ints
from pyrobcens.maths.threads import one_blas_thread
from pyrobcens.results.base import Results
from pyrobcens.results.bootstrap import DRAWS, bootstrap_covariance, checked_draws

Fit = TypeVar("Fit", bound=Results)


@one_blas_thread
def bootstrap(fit: Fit, draws: int = DRAWS, *, cluster: PerRow = None, seed: int = 0) -> Fit:
    """The same fit, with standard errors from refitting it to resampled rows or clusters.

    Intervals, tests, predictions and marginal effects of the result all use the bootstrap. Its
    ``covariance`` also has the ``draws``, how many ``failed``, the ``failures`` by cause, and
    ``percentile_interval()``. A slow bootstrap shows a progress bar in a terminal or notebook.

    Parameters
    ----------
    fit : result of any estimator
    draws : int
        The number of resamples. 200 gives a standard error to about 5%.
    cluster : Series or array, optional
        Groups of rows to draw together; by default those of the fit, if it has any. A Series is
        matched by its index, and an array has a value for each row that the fit used.
    seed : int
        The seed of the draws.

    Raises
    ------
    NoEstimateError
        If half of the draws have no estimate. More than a tenth gives a warning.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.bootstrap(rc.lav("light ~ temperature", rc.datasets.stars()), draws=50)
    >>> fit.covariance.description
    'bootstrap (50 draws of rows; 0 failed)'
    """
    if not isinstance(fit, Results):
        raise DataError(f"bootstrap takes a fit, such as rc.mm(...), not a {type(fit).__name__}.")
    clusters = fit.design.sampling.clusters if cluster is None else _codes(fit.design, cluster)
    errors = bootstrap_covariance(fit, checked_draws(draws), checked_seed(seed), clusters)
    if errors.matrix is None:
        raise NoEstimateError(errors.description)
    return replace(fit, errors=errors)


def _codes(design: Design, cluster: PerRow) -> Ints:
    index = design.index
    if isinstance(cluster, str):
        raise DataError(
            f"A fit keeps only the columns that it uses. Pass cluster=data[{cluster!r}], or give "
            "cluster= to the estimator."
        )
    if isinstance(cluster, pd.Series) and cluster.index.is_unique:
        cluster = cluster.reindex(index)
    cells = from_frame(pd.DataFrame(index=index)).per_row("cluster", cluster)
    column = read_column(cells, "cluster", factor=True)
    if (missing := column.missing()) is not None:
        raise DataError(f"cluster is missing in {in_rows(index, missing)}, which the fit used.")
    codes = np.unique(column.values, return_inverse=True)[1]
    if not codes.any():
        raise DataError("All rows are in one cluster. A cluster bootstrap needs at least two.")
    return codes
