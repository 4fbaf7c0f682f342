"""M and MM with absorbed effects: start from differences, solve at their scale, wrap."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from pyrobcens.core.absorption import Projection
from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.basis import ROUNDING, Basis
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.linalg import gram, inverse_root, leverages, weighted
from pyrobcens.core.losses.families import BoundedLoss, Loss
from pyrobcens.core.losses.options import mm_loss, s_loss
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.design import Design
from pyrobcens.errors import ConvergenceError, DataError, NoEstimateError
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.absorbed.covariance import absorbed_sandwich
from pyrobcens.models.absorbed.pairs import RobustPanel
from pyrobcens.models.absorbed.panel import absorb
from pyrobcens.models.absorbed.results import Absorbed
from pyrobcens.models.absorbed.robust_solver import rejected_every_row, solve_equations
from pyrobcens.models.absorbed.robust_start import EXACT, Losses, Start, is_continuous, robust_start
from pyrobcens.models.m.fitting import describe, name_and_constants
from pyrobcens.results.exact_fit import report_exact_fit
from pyrobcens.results.outliers import OUTLIER_CUTOFF
from pyrobcens.results.robust import RobustResults

# A row of less weight at the start is rejected. It is a bad leverage point if so few rows of
# Gaussian columns lie as far out within their unit.
_REJECTED, _FAR_OUT = 0.01, 1e-4
# In an exact fit, a residual of so many times the least visible scale is zero.
_EXACT_REACH = 100
# An effect hardly follows a far row, so in the tails a leverage counts as this power of itself. The
# figure is from simulation, with 2 to 10 rows a unit.
_TAIL_POWER = 1.6


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AbsorbedRobustResults(Absorbed, RobustResults):
    """An M or MM fit with absorbed effects."""

    loss: Loss
    _start: Start
    _kept: Bools  # all but the bad leverage points

    def _standardized(self) -> Floats:
        if self.scale:
            return super()._standardized()
        residuals = self._deviation(self.design.y)
        is_exact = np.abs(residuals) < _EXACT_REACH * self._start.resolution
        return np.where(is_exact, 0.0, np.copysign(np.inf, residuals))

    def _robustness_weights(self) -> Floats:
        return super()._robustness_weights() * self._kept

    def _outlier_chances(self) -> float:
        """Residuals are smaller than errors, by what the effects have fitted."""
        variance = 1 - (1 - self.df_resid / self.nobs) ** _TAIL_POWER
        return float(2 * special.ndtr(-OUTLIER_CUTOFF / np.sqrt(variance)))


def fit_absorbed_m(
    design: Design, *, loss: Loss, scale_rule: str | None, cov: str | None
) -> AbsorbedRobustResults:
    if scale_rule == "updated":
        raise DataError(
            "scale_rule='updated' cannot be combined with absorbed effects, whose residuals "
            "understate the scale. Leave it out: the scale comes from differences within units."
        )
    losses = Losses(mm_loss("bisquare", None, None), *s_loss("bisquare", None, None))
    return _fit(design, estimator="m", loss=loss, losses=losses, seed=0, cov=cov)


def fit_absorbed_mm(
    design: Design,
    *,
    loss: BoundedLoss,
    initial_loss: BoundedLoss,
    breakdown: float,
    setting: str | None,
    seed: int,
    cov: str | None,
) -> AbsorbedRobustResults:
    if setting:
        raise DataError(
            "setting='KS2014' cannot be combined with absorbed effects. Leave it out: the scale "
            "comes from differences within units, which allows for the effects already."
        )
    losses = Losses(loss, initial_loss, breakdown)
    return _fit(design, estimator="mm", loss=loss, losses=losses, seed=seed, cov=cov)


def _fit(
    design: Design, *, estimator: str, loss: Loss, losses: Losses, seed: int, cov: str | None
) -> AbsorbedRobustResults:
    if design.instruments:
        raise DataError(
            f"`{estimator}` cannot combine absorbed effects with instruments. Use `ols`, or write "
            "a factor with few levels as dummies, as in y ~ C(g) + [x ~ z]."
        )
    if cov == "classical":
        raise DataError(
            "A robust fit with absorbed effects has no classical errors. Leave cov out to cluster "
            "on the first factor, or use cov='robust' for independent rows."
        )
    within, kind = absorb(design, cov, ("robust",))
    design, panel = within.design, _panel_of(within.design)
    start = robust_start(panel, within.rows(), losses, seed)
    unit = start.scale or start.resolution / EXACT
    u = (panel.y - panel.X @ start.coef - panel.dummies.expand(start.effects)) / unit

    # Least squares spreads outliers over their units, so the columns are conditioned afresh.
    trust = losses.efficient.weight(
        _whitened(panel, u) * (unit / (start.scale or start.resolution))
    )
    projection = Projection(panel.dummies, trust * _weights(panel))
    taken = projection.effects(panel.X)
    X = panel.dummies.expand(taken)
    np.subtract(panel.X, X, out=X)
    T = whitener(ArrayRows(X, u, projection.weights)) * np.sqrt(len(u))
    left, raw = (np.einsum("ij,ij,i->j", A, A, trust) for A in (X, panel.X))
    if T.shape[1] < len(T) or (left <= ROUNDING**2 * raw).any():
        raise rejected_every_row()
    basis = Basis(np.zeros(len(T)), np.ones(len(T)), T, None, 0.0, unit)
    coef, effects = np.linalg.solve(basis.jacobian, start.coef), start.effects / unit
    kept, objective = np.ones(len(u), bool), np.nan
    if start.scale:
        kept = ~_bad_leverage_points(panel, X, trust, design.sampling.frequencies)
        weights = panel.weights if kept.all() else panel.case_weights * kept
        panel = replace(panel, X=basis.columns(X, out=X), y=u, weights=weights)
        root = solve_equations(panel, loss)
        coef, effects = coef + root.coef, effects + root.effects - taken @ (T @ root.coef)
        u = root.residuals
        objective = float(panel.case_weights @ loss.rho(_whitened(panel, u)))
        trust = loss.weight(_whitened(panel, u))
    fit = AbsorbedRobustResults(
        estimator=estimator,
        title=f"{estimator.upper()} regression with absorbed effects",
        design=replace(within, design=replace(design, basis=basis)).fitted(effects),
        options={"estimator": estimator, "loss": loss, "losses": losses, "seed": seed, "cov": kind},
        _fitter=_fit,
        _coef=np.asarray(coef, float),
        scale=start.scale * design.typical_root_precision,
        _covariance=_covariance,
        _effect_weights=_with_links(panel, trust * _weights(panel)),
        _details=_details(loss, losses, start, kept),
        _remarks=start.notes,
        objective=objective,
        loss=loss,
        _start=start,
        _kept=kept,
    )
    return fit if fit.scale else _as_exact(fit)


def _as_exact(fit: AbsorbedRobustResults) -> AbsorbedRobustResults:
    exact, free = fit._standardized() == 0, len(fit._coef) + fit.design.dummies.rank
    if np.count_nonzero(exact) <= free:
        raise NoEstimateError(
            f"With {free:,} coefficients and effects for {len(exact):,} rows, the scale collapses "
            "to zero on the rows that any fit can pass through. Use fewer terms or factors."
        )
    return replace(fit, _covariance=report_exact_fit(fit.design, exact))


def _panel_of(design: Any) -> RobustPanel:
    root, offset = design.root_precision, design.stated_offset
    precision = None if root is None else (root / design.typical_root_precision) ** 2
    y = design.y if offset is None else design.y - offset
    return RobustPanel(design.X, y, design.dummies, design.sampling.case_weights, precision)


def _with_links(panel: RobustPanel, weights: Floats) -> Floats:
    """Give the mean weight to rejected rows that alone link some levels.

    Otherwise the equations of the effects say nothing of the error in those rows' predictions.
    """
    dummies, kept = panel.dummies, panel.dummies.take(weights > 0)
    for j, k in combinations(range(len(dummies.sizes)), 2):
        _, of_j, of_k = kept.components(j, k)
        is_link = of_j[dummies.codes[j]] != of_k[dummies.codes[k]]
        weights = np.where(is_link, weights.mean(), weights)
    return weights


def _weights(panel: RobustPanel) -> Floats:
    return weighted(panel.case_weights, panel.precision)


def _whitened(panel: RobustPanel, residuals: Floats) -> Floats:
    return residuals if panel.precision is None else residuals * np.sqrt(panel.precision)


def _bad_leverage_points(
    panel: RobustPanel, X: Floats, trust: Floats, repeats: Floats | None
) -> Bools:
    """The rows that the start rejects, and whose columns X are far from their unit's other rows.

    Huber's loss would let them pull without bound. A redescending one would let them back in one by
    one, each moving the fit towards the next. Dummies have no part in the distance.
    """
    bad, rejected = np.zeros(len(trust), bool), np.flatnonzero(trust < _REJECTED)
    columns = [j for j, x in enumerate(panel.X.T) if is_continuous(x)]
    if not (columns and len(rejected)):
        return bad
    weights, X = trust * panel.case_weights, X if len(columns) == X.shape[1] else X[:, columns]
    T = whitener(ArrayRows(X, trust, weights))
    others = np.bincount(panel.units, weighted(trust, repeats))[panel.units[rejected]]
    df = max(weights.sum() - panel.dummies.rank, 1)
    distances = leverages(X[rejected], T) * df * others / (others + 1)
    bad[rejected] = distances > special.chdtri(len(columns), _FAR_OUT)
    return bad


def _details(loss: Loss, losses: Losses, start: Start, kept: Bools) -> tuple[tuple[str, str], ...]:
    pairs = f"{'a sample of ' * start.is_sample}{start.pairs:,} differences within units"
    details = (
        ("Loss", describe(loss)),
        ("Start", f"S on {pairs}; {name_and_constants(losses.initial)}"),
        ("Bad leverage", f"{np.count_nonzero(~kept):,} rows, given no weight"),
    )
    return details[: 2 if kept.all() else 3]


def _covariance(fit: AbsorbedRobustResults) -> Covariance:
    """The sandwich, whose bread has the columns less their effects under the weights psi'."""
    design, loss, panel = fit.design, fit.loss, _panel_of(fit.design)
    u, X = fit._standardized(), design.basis.columns(design.X)
    _, secants, slopes = loss.terms(u)
    scale = weighted(fit._kept.astype(float), panel.precision)
    # Huber's effects need not be unique, so his leverages must not depend on the residuals.
    working = secants * scale if isinstance(loss, BoundedLoss) else scale
    projection = Projection(panel.dummies, working * panel.case_weights)
    X, curvatures = projection.residuals(X), slopes * scale * panel.case_weights
    try:
        T = inverse_root(gram(Projection(panel.dummies, curvatures).residuals(X), curvatures))
    except ConvergenceError:
        T = None
    if T is None:
        return Covariance.none(
            "There are no standard errors: the loss is flat in some coefficient, as it is when all "
            "the rows that determine it are outliers. Use rc.bootstrap, or fewer terms."
        )
    score = _whitened(panel, loss.psi(u)) * fit._kept
    return absorbed_sandwich(design.sampling, projection, X, T @ T.T, score, working=working)
