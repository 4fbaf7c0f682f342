"""The pairs and cluster bootstrap (Efron 1979): refit to resampled rows or clusters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pyrobcens.design.core import Design
from pyrobcens.design.messages import between
from pyrobcens.errors import DataError, DataWarning, NoEstimateError, PyrobcensError, muted, warn
from pyrobcens.inference.sandwich import Covariance, Sampling
from pyrobcens.maths.arrays import Floats, Ints
from pyrobcens.maths.conditioning import Basis
from pyrobcens.maths.progress import Progress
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
    """Refit `draws` times. A fit that has a cheaper way than `refit` offers it as ``redraw``."""
    design, rng = fit.design, np.random.default_rng(seed)
    refit: Callable[[Design], Results] = getattr(fit, "redraw", fit.refit)
    independent = replace(design, sampling=replace(design.sampling, clusters=None))
    found, reasons = [], []
    with muted(), Progress("Bootstrap", total=draws, unit="draw") as progress:
        for _ in range(draws):
            try:
                found.append(_parameters(refit(_draw(independent, clusters, rng))))
            except PyrobcensError as error:
                reasons.append(str(error))
            progress.advance()

    p, G = len(fit.coef), 0 if clusters is None else int(clusters.max()) + 1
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
        matrix,
        description,
        G - 1 if G else design.sampling.nobs - p,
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
    coefficients = fit.design.basis.coefficients(fit.coef)
    if not isinstance(fit, CensoredResults) or fit.family.scale is not None:
        return coefficients
    if fit.scale == 0:
        raise NoEstimateError("The fit is exact, so its scale is zero.")
    return np.append(coefficients, fit._log_scale_params)


def _conditioned(fit: Results, moves: Floats) -> Floats:
    p, model = len(fit.coef), fit.design.scale_model
    scale = moves[:, p:] if model is None else conditioned_moves(model.basis, moves[:, p:])
    return np.hstack([conditioned_moves(fit.design.basis, moves[:, :p]), scale])
