"""The pairs and cluster bootstrap (Efron 1979): refit to resampled rows or clusters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeVar, overload, runtime_checkable

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.messages import between, checked_seed, in_rows, quoted
from pyrobcens.core.progress import Progress
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import cluster_ways
from pyrobcens.data.columns import read_column
from pyrobcens.data.design import Design
from pyrobcens.data.table import PerRow, from_frame
from pyrobcens.errors import DataError, DataWarning, PyrobcensError, muted, warn
from pyrobcens.inference.covariance import Covariance, residual_df
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.satterthwaite import Satterthwaite
from pyrobcens.inference.separation import conditioned_changes
from pyrobcens.results.base import Results
from pyrobcens.results.outliers import OutlierResults
from pyrobcens.results.resampling import (
    Ancillary,
    check_columns,
    drawn_coefficients,
    resample,
    single_cluster_directions,
    single_row_directions,
    with_units_as_clusters,
)
from pyrobcens.results.statistic import Statistic

DRAWS = 200
# Failed draws are not a random part of all draws, so more than this share may bias the rest.
_TOLERATED_FAILURES = 0.1
_MOST_DRAWS = 1_000_000
# A coefficient has no part in a direction with which its cosine is below this.
_NEGLIGIBLE = 1e-7
# A solver's error is at most so many rounding errors of a residual.
_SOLVER_ERROR = 100
# At least this share of a robust fit's draws are taken to be sound, and all are held within so many
# times their reach. Gaussian draws lose at most 2% of their standard deviation by that.
_SOUND_DRAWS, _RADIUS = 0.75, 2.0


@runtime_checkable
class QuantileFit(Protocol):
    """A fit that moves in jumps, so that its draws need not show all of its error."""

    def _unseen_by_draws(self) -> Covariance: ...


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
    if (
        isinstance(draws, bool)
        or not isinstance(draws, int | np.integer)
        or not 2 <= draws <= _MOST_DRAWS
    ):
        raise DataError(f"draws must be a whole number from 2 to {_MOST_DRAWS:,}, not {draws!r}.")
    return int(draws)


def bootstrap_covariance(
    fit: Results,
    draws: int,
    seed: int,
    population: Design | None = None,
    statistic: Statistic | None = None,
) -> BootstrapCovariance:
    """Refit `draws` times, to the rows or clusters of the `population`, by default the fit's.

    A fit that has a cheaper way to its parameters than `refit` offers it as ``_redraw``.
    """
    design, rng, p = with_units_as_clusters(fit.design), np.random.default_rng(seed), len(fit._coef)
    population = with_units_as_clusters(population or _all_rows(fit))
    sampling, J, estimates = design.sampling, design.basis.jacobian, fit.params.to_numpy()
    unseen, ancillary = single_cluster_directions(design), Ancillary(fit)
    is_seen = np.linalg.norm(J @ unseen, axis=1) < _NEGLIGIBLE * np.linalg.norm(J, axis=1)
    needed = is_seen & np.isfinite(estimates)
    refit = fit.refit if statistic else getattr(fit, "_redraw", fit.refit)
    found, reasons = [], []
    with muted(), Progress("Bootstrap", total=draws, unit="draw") as progress:
        for _ in range(draws):
            try:
                check_columns(fit, rows := resample(population, rng), needed)
                draw = refit(rows)
                parameters = np.append(drawn_coefficients(fit, draw, needed), ancillary.of(draw))
                if statistic:
                    statistic.record(draw)
                found.append(parameters)
            except PyrobcensError as error:
                reasons.append(str(error))
            progress.advance()

    values = np.reshape(found, (len(found), -1 if found else p))
    shown = np.where(needed, values[:, :p], np.where(is_seen, estimates, np.nan))
    record = partial(BootstrapCovariance, names=design.names, values=shown, reasons=tuple(reasons))
    missed = _missed_error(fit)
    if not missed.exists:
        return record("none", missed.description)
    if trouble := _too_many_failures(reasons, draws) or _too_many_ties(fit, shown):
        return record("none", f"There are no standard errors, because {trouble}")
    moves = conditioned_changes(design.basis, (values - values[0])[:, :p].T).T
    moves = np.hstack([moves, ancillary.conditioned((values - values[0])[:, p:], moves)])
    moves[:, :p] -= (unseen @ np.linalg.lstsq(unseen, moves[:, :p].T)[0]).T
    if statistic:
        statistic.regress_on(moves)
    # A quantile's far draws are no accident: they show how few rows pin it down.
    breaks_down = isinstance(fit, OutlierResults) and not isinstance(fit, QuantileFit)
    if sampling.small_sample and breaks_down:
        moves = _winsorised(moves, design)
    G = sampling.n_clusters
    matrix = np.atleast_2d(np.cov(moves, rowvar=False)) * (G / (G - 1) if G else 1)
    matrix[:p, :p] += missed.leading(p)
    units = f"{sampling.describe_clusters()}, times G/(G-1)" if G else "rows"
    description = f"bootstrap ({draws:,} draws of {units}; {len(reasons):,} failed)"
    covariance = record("bootstrap", description, matrix, residual_df(sampling.nobs, p, G))
    if sampling.small_sample:
        covariance = replace(
            covariance.without(single_row_directions(design)),
            df=min(covariance.df, len(found) - 1),
            satterthwaite=design_satterthwaite(design),
        )
    return covariance.without(unseen).without(ancillary.unseen)


def _all_rows(fit: Results) -> Design:
    """A fit may leave rows out that its margins count, or count rows that its margins cannot."""
    return max(fit._population, fit.design, key=lambda design: design.sampling.rows)


def _missed_error(fit: Results) -> Covariance:
    """The error that no draw shows, or why the draws are no guide."""
    if fit.design.sampling.small_sample and isinstance(fit, QuantileFit):
        return fit._unseen_by_draws()
    return Covariance("bootstrap", "", np.zeros((len(fit._coef),) * 2))


def design_satterthwaite(design: Design) -> tuple[Satterthwaite, ...]:
    """The draws' variance is as noisy as a sandwich on the same rows or clusters."""
    equations = EstimatingEquations(design.rows(), np.eye(len(design.names)), lambda b: b.X)
    return equations.corrected_meat(design.sampling)[1]


def _winsorised(moves: Floats, design: Design) -> Floats:
    """The draws about their centre, with those in which a robust fit broke down drawn in.

    A draw's distance is that of its fitted values, so it does not depend on the parametrisation.
    """
    p, gram = len(design.names), design.rows().gram()

    def distances(centred: Floats) -> Floats:
        return np.sqrt(np.maximum(np.vecdot(centred[:, :p] @ gram, centred[:, :p]), 0))

    from_mean = distances(moves - moves.mean(axis=0))
    moves = moves - moves[from_mean <= np.quantile(from_mean, _SOUND_DRAWS)].mean(axis=0)
    distance = distances(moves)
    radius = _RADIUS * np.quantile(distance, _SOUND_DRAWS)
    return moves * (radius / np.maximum(distance, radius))[:, None] if radius else moves


def _too_many_failures(reasons: list[str], draws: int) -> str:
    """What to say if half of the draws failed. Fewer may still deserve a warning."""
    if len(reasons) <= _TOLERATED_FAILURES * draws:
        return ""
    trouble = (
        f"{len(reasons):,} of {draws:,} bootstrap draws had no estimate. The commonest cause: "
        f"{Counter(reasons).most_common(1)[0][0]}"
    )
    if draws - len(reasons) <= max(draws / 2, 1):
        return trouble
    warn(f"The standard errors may be too small: {trouble}", DataWarning)
    return ""


def _too_many_ties(fit: Results, values: Floats) -> str:
    """What to say if some coefficient is the same in every draw."""
    basis = fit.design.basis
    noise = _SOLVER_ERROR * basis.rounding(fit._coef) * np.abs(basis.jacobian).sum(axis=1)
    with np.errstate(invalid="ignore"):  # infinite coefficients
        stuck = np.array(fit.design.names)[values.std(axis=0) <= noise].tolist()
    if not stuck:
        return ""
    return (
        f"every bootstrap draw gives the same {quoted(stuck)}. The fit sits on tied responses, and "
        "moves only in jumps. If the response is rounded, use intreg."
    )


Fit = TypeVar("Fit", bound=Results)


@overload
def bootstrap(fit: Fit, draws: int = DRAWS, *, cluster: PerRow = None, seed: int = 0) -> Fit: ...


@overload
def bootstrap(
    fit: Fit,
    draws: int = DRAWS,
    *,
    statistic: Callable[[Fit], Any],
    cluster: PerRow = None,
    seed: int = 0,
    alpha: float = 0.05,
) -> pd.DataFrame: ...


@one_blas_thread
def bootstrap(
    fit: Fit,
    draws: int = DRAWS,
    *,
    statistic: Callable[[Fit], Any] | None = None,
    cluster: PerRow = None,
    seed: int = 0,
    alpha: float | None = None,
) -> Fit | pd.DataFrame:
    """The same fit, with standard errors from refitting it to resampled rows or clusters.

    Intervals, tests, predictions and marginal effects of the result all use the bootstrap. Its
    ``covariance`` also has the ``draws``, how many ``failed``, the ``failures`` by cause, and
    ``percentile_interval()``. A slow bootstrap shows a progress bar in a terminal or notebook.

    Parameters
    ----------
    fit : result of any estimator but `lms`
    draws : int
        The number of resamples. 200 gives a standard error to about 5%.
    statistic : function, optional
        It takes a fit and returns a number; a Series, dict or list of numbers; or a frame such as
        ``marginal_effects()`` gives. The result is then not a fit but a table of those numbers, in
        the columns of ``tidy()``, with their values in each draw in ``attrs["draws"]``.
    cluster : Series or array, or two of them, optional
        Groups of rows to draw together; by default those of the fit, if it has any. A Series is
        matched by its index, and an array has a value for each row that the fit used. Two ways of
        clustering are a list of two, or a frame of two columns.
    seed : int
        The seed of the draws.
    alpha : float, optional
        One less the coverage of a statistic's intervals, by default 0.05.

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
    >>> fit = rc.ols("light ~ temperature", rc.datasets.stars())
    >>> rc.bootstrap(fit, statistic=lambda f: {"scale": f.scale}).round(2).iloc[0, :2].to_dict()
    {'estimate': 0.56, 'std_error': 0.04}
    """
    if not isinstance(fit, Results):
        raise DataError(f"bootstrap takes a fit, such as rc.mm(...), not a {type(fit).__name__}.")
    if fit._bootstrap_refusal:
        raise DataError(fit._bootstrap_refusal)
    if alpha is not None and statistic is None:
        raise DataError("alpha= goes with statistic=. For the coefficients, use .tidy(alpha).")
    alpha = 0.05 if alpha is None else between("alpha", alpha, 0, 1)
    draws, seed, population = checked_draws(draws), checked_seed(seed), _all_rows(fit)
    recorded = None if statistic is None else Statistic(statistic, fit)
    if cluster is not None:  # so that the result offers no test that needs independent rows
        population = _clustered(population, cluster)
        fit = replace(fit, design=_clustered(fit.design, cluster))
    covariance = bootstrap_covariance(fit, draws, seed, population, recorded)
    covariance.require()
    if recorded is None:
        return replace(fit, _covariance=covariance)
    return recorded.table(covariance, with_units_as_clusters(fit.design).sampling.n_clusters, alpha)


def _clustered(design: Design, cluster: PerRow) -> Design:
    ways = (_codes(design, way) for way in cluster_ways(cluster))
    return replace(design, sampling=design.sampling.clustered_by(*ways))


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
