"""The pairs and cluster bootstrap (Efron 1979): refit to resampled rows or clusters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.conditioning import Basis
from pyrobcens.core.messages import between, checked_seed, in_rows
from pyrobcens.core.progress import Progress
from pyrobcens.core.sampling import Sampling
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.columns import read_column
from pyrobcens.data.design import Design
from pyrobcens.data.table import PerRow, from_frame
from pyrobcens.errors import DataError, DataWarning, NoEstimateError, PyrobcensError, muted, warn
from pyrobcens.inference.covariance import Covariance, residual_df
from pyrobcens.results.base import Results
from pyrobcens.results.censored import CensoredResults

DRAWS = 200
# Failed draws are not a random part of all draws, so more than this share may bias the rest.
_TOLERATED_FAILURES = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class BootstrapCovariance(Covariance):
    """The covariance of the draws that succeeded, with those draws and the others' errors."""

    names: tuple[str, ...]
    values: Floats
    reasons: tuple[str, ...]

    @property
    def draws(self) -> pd.DataFrame:
        """The coefficients of each draw that succeeded."""
        return pd.DataFrame(self.values, columns=list(self.names), copy=True)

    @property
    def failed(self) -> int:
        """How many draws had no estimate."""
        return len(self.reasons)

    @property
    def failures(self) -> dict[str, int]:
        """How often each error occurred, commonest first."""
        return dict(Counter(self.reasons).most_common())

    def percentile_interval(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each coefficient's interval from the quantiles of its draws."""
        tail = between("alpha", alpha, 0, 1) / 2
        ends = self.draws.quantile([tail, 1 - tail]).T
        return ends.set_axis(["conf_low", "conf_high"], axis=1)


def checked_draws(draws: int) -> int:
    if isinstance(draws, bool) or not isinstance(draws, int | np.integer) or not 2 <= draws <= 1e6:
        raise DataError(f"draws must be a whole number from 2 to 1,000,000, not {draws!r}.")
    return int(draws)


def bootstrap_covariance(
    fit: Results, draws: int, seed: int, clusters: Ints | None
) -> BootstrapCovariance:
    """Refit `draws` times. A fit that has a cheaper way than `refit` offers it as ``_redraw``."""
    design, rng = fit.design, np.random.default_rng(seed)
    refit: Callable[[Design], Results] = getattr(fit, "_redraw", fit.refit)
    independent = replace(design, sampling=replace(design.sampling, clusters=None))
    found, reasons = [], []
    with muted(), Progress("Bootstrap", total=draws, unit="draw") as progress:
        for _ in range(draws):
            try:
                found.append(_parameters(refit(_draw(independent, clusters, rng))))
            except PyrobcensError as error:
                reasons.append(str(error))
            progress.advance()

    p, G = len(fit._coef), 0 if clusters is None else int(clusters.max()) + 1
    values = np.reshape(found, (len(found), -1 if found else p))
    units = f"{G:,} clusters, times G/(G-1)" if G else "rows"
    description, matrix = f"bootstrap ({draws:,} draws of {units}; {len(reasons):,} failed)", None
    if len(reasons) > _TOLERATED_FAILURES * draws:
        trouble = (
            f"{len(reasons):,} of {draws:,} bootstrap draws had no estimate. The commonest cause: "
            f"{Counter(reasons).most_common(1)[0][0]}"
        )
        if len(found) <= max(draws / 2, 1):
            description = f"There are no standard errors, because {trouble}"
        else:
            warn(f"The standard errors may be too small: {trouble}", DataWarning)
    if len(found) > max(draws / 2, 1):
        moves = _conditioned(fit, values - values[0])
        matrix = np.atleast_2d(np.cov(moves, rowvar=False)) * (G / (G - 1) if G else 1)
    return BootstrapCovariance(
        "none" if matrix is None else "bootstrap",
        description,
        matrix,
        residual_df(design.sampling.nobs, p, G),
        names=design.names,
        values=values[:, :p],
        reasons=tuple(reasons),
    )


def conditioned_moves(basis: Basis, moves: Floats) -> Floats:
    """Changes in the user's coefficients, one to a row, as changes in the conditioned ones."""
    balanced = basis.jacobian * basis.spread[:, None]
    return np.asarray(np.linalg.solve(balanced, (moves * basis.spread).T).T, float)


def _draw(design: Design, clusters: Ints | None, rng: np.random.Generator) -> Design:
    sampling, n = design.sampling, design.sampling.rows
    if clusters is not None:
        G = int(clusters.max()) + 1
        counts = np.bincount(rng.integers(G, size=G), minlength=G)[clusters]
    elif sampling.weights is not None and sampling.weight_type == "frequency":
        # The observations are drawn, not the rows that tally them.
        counts = rng.multinomial(round(sampling.nobs), sampling.weights / sampling.weights.sum())
        rows = np.flatnonzero(counts)
        tallies = Sampling(len(rows), counts[rows].astype(float), "frequency")
        return replace(design.take(rows), sampling=tallies)
    else:
        counts = np.bincount(rng.integers(n, size=n), minlength=n)
    return design.take(np.repeat(np.arange(n), counts))


def _parameters(fit: Results) -> Floats:
    """The coefficients and, as predictions of a censored response need them, the log scale's."""
    coefficients = fit.design.basis.coefficients(fit._coef)
    if not isinstance(fit, CensoredResults) or fit.family.scale is not None:
        return coefficients
    if fit.scale == 0:
        raise NoEstimateError("The fit is exact, so its scale is zero.")
    return np.append(coefficients, fit._log_scale_params)


def _conditioned(fit: Results, moves: Floats) -> Floats:
    p, model = len(fit._coef), fit.design.scale_model
    scale = moves[:, p:] if model is None else conditioned_moves(model.basis, moves[:, p:])
    return np.hstack([conditioned_moves(fit.design.basis, moves[:, :p]), scale])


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
    if not errors.exists:
        raise NoEstimateError(errors.description)
    return replace(fit, _covariance=errors)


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
