"""The M iteration: solve ``sum v psi(r / s) x = 0`` (Huber 1973), with s fixed or updated.

The estimate is defined as the limit of iteratively reweighted least squares from a given start,
which matters when the loss has several minima. Newton's method reaches that limit in a few
passes instead of dozens. It is trusted only while it descends and hardly moves any row's weight,
so that it stays in the basin that reweighting would stay in.
"""

from pyrobcens.core.arrays import Floats
from pyrobcens.core.exact_fit import fitted_exactly
from pyrobcens.core.losses.families import Loss
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.scales import ROUNDED_QUARTILE, median_size
from pyrobcens.core.weighted import free_directions, total, weighted, whitener
from pyrobcens.errors import ConvergenceError
from pyrobcens.models.m.steps import MFit, Step, Steps, objective, robustness_weights
from pyrobcens.models.quantile.lav_solver import fit_lav

__all__ = [
    "MFit",
    "collapsed_fit",
    "exact_fit",
    "fit_m",
    "has_lost_rank",
    "objective",
    "robustness_weights",
]

# The error that may be left, in standard errors: units and the size of outliers play no part.
_TOLERANCE = 1e-10
_MAX_STEPS = 20_000
# Reweighting with an updated scale can cycle. After this many steps, half steps end that.
_FULL_STEPS = 200


def fit_m(problem: ArrayRows, loss: Loss, start: Floats, scale: float | None = None) -> MFit:
    """The M-estimate reached from `start`.

    A given `scale` is held fixed. Otherwise it is ``median |r| / 0.6745`` at every step.
    """
    schedule = _Schedule(Steps(problem, loss, updated=scale is None))
    fit = _evaluate(problem, loss, start, scale)
    evaluated_at = fit.scale
    for _ in range(_MAX_STEPS):
        if fit.scale == 0:
            return fit
        fit, settled = schedule.advance(fit)
        # Residuals are updated, not recomputed, so that rounding cannot stall a very good fit.
        # But the rounding that a wild start left in them must go as the scale shrinks.
        if fit.scale < evaluated_at / 16:
            fit = _evaluate(problem, loss, fit.coef, None)
            evaluated_at = fit.scale
        elif settled:
            return (scale is None and collapsed_fit(problem, fit.coef, fit.scale)) or fit
    raise ConvergenceError(
        f"The M-estimate did not settle in {_MAX_STEPS:,} steps. Try a larger tuning constant or, "
        "for `m` and `gm`, scale_rule='fixed'."
    )


def has_lost_rank(problem: ArrayRows, fit: MFit) -> bool:
    """Whether the fit has rejected every row that could determine some coefficient."""
    if fit.scale == 0 or fit.weights.all():
        return False
    return whitener(problem.X, weighted(fit.weights, problem.weights)).shape[1] < len(fit.coef)


def exact_fit(problem: ArrayRows, coef: Floats) -> MFit:
    """The fit of scale zero, in which only the rows on the plane of `coef` have weight."""
    residuals, on_plane = problem.y - problem.X @ coef, fitted_exactly(problem, coef)
    residuals[on_plane] = 0.0
    return MFit(coef, residuals, 0.0, on_plane.astype(float))


def collapsed_fit(problem: ArrayRows, coef: Floats, scale: float) -> MFit | None:
    """The exact fit near `coef`, if a median-based `scale` is only rounding error."""
    if scale > problem.rounding(coef):
        return None
    fit = exact_fit(problem, coef)
    if scale and total(2 * fit.weights - 1, problem.weights) < 0:
        return None
    X, weights = problem.X, weighted(fit.weights, problem.weights)
    # Half the rows are on the plane. Fitting them brings in those that were just short of it.
    T = whitener(X, weights)
    coef = coef + (weights * (problem.y - X @ coef)) @ X @ T @ T.T
    if T.shape[1] < len(coef):
        # Some level has no row there yet. LAV is the limit of its fit as the scale vanishes.
        free = free_directions(X, weights)
        rest = ArrayRows((free.T @ X.T).T, problem.y - X @ coef, problem.weights)
        coef = coef + free @ fit_lav(rest).coef
    return exact_fit(problem, coef)


def _has_settled(size: float, rate: float | None) -> bool:
    """Whether the steps still to come, if they shrink at this rate, add up to nothing."""
    if size < _TOLERANCE / 100:
        return True
    # Tiny steps that no longer shrink are rounding error.
    return rate is not None and size < 1e-7 and (rate >= 1 or size * rate < _TOLERANCE * (1 - rate))


def _evaluate(problem: ArrayRows, loss: Loss, coef: Floats, scale: float | None) -> MFit:
    residuals = problem.y - problem.X @ coef
    if scale is None:
        scale = median_size(residuals, problem.weights) / ROUNDED_QUARTILE
        if exact := collapsed_fit(problem, coef, scale):
            return exact
    if scale == 0:
        return exact_fit(problem, coef)
    return MFit(coef, residuals, scale, robustness_weights(loss, residuals, scale))


class _Schedule:
    """Chooses each step: Newton's where it can be trusted, and otherwise reweighting."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.last: Step | None = None
        self.rate: float | None = None  # the last step's size over that of the one before
        self.taken = self.wait = self.pause = 0

    def advance(self, fit: MFit) -> tuple[MFit, bool]:
        """The next fit, and whether it is the solution."""
        steps, last = self.steps, self.last
        gradient = steps.gradient(fit)
        if last and last.inverse_hessian is not None:
            squared_length = float(gradient @ last.inverse_hessian @ gradient)
            if steps.length(squared_length) < _TOLERANCE * fit.scale:
                return fit, True
        self.taken += 1
        step = self._newton(fit, gradient)
        if step is None:
            stride = self._stride()
            step = steps.reweight(fit, gradient, stride)
            if stride > 1:
                self.last = self.rate = None
                return step.fit if steps.descends(fit, step.fit) else fit, False
        alike = last and (last.inverse_hessian is None) == (step.inverse_hessian is None)
        self.last, self.rate = step, step.size / last.size if last and alike and last.size else None
        if step.inverse_hessian is not None and (self.rate or 0) > 0.9:
            steps.trust /= 2
        return step.fit, _has_settled(step.size, self.rate)

    def _newton(self, fit: MFit, gradient: Floats) -> Step | None:
        if self.wait:
            self.wait -= 1
            return None
        # A large Hessian is much of a step's cost, and near the end it hardly changes.
        last, large = self.last, len(fit.residuals) * len(fit.coef) ** 2 > 1e6
        steady = last and large and last.weight_change < 0.05 and (self.rate or 0) < 0.02
        step = self.steps.newton(fit, gradient, last.inverse_hessian if last and steady else None)
        if step is None:  # Each refusal puts the next attempt off for longer.
            self.wait, self.pause = self.pause, min(self.pause + 1, 8)
        return step

    def _stride(self) -> float:
        """How many reweighting steps to take as one: several, where they all but repeat."""
        last, rate = self.last, self.rate
        plain = 0.5 if self.steps.updated and self.taken > _FULL_STEPS else 1.0
        if self.taken < 20 or not (last and rate and abs(1 - rate) < 0.02):
            return plain
        # Neither the steps' size, nor any weight, nor the scale may change by much on the way.
        change = max(abs(1 - rate) / 0.5, last.weight_change / 0.02, last.scale_change / 0.2, 1e-6)
        return plain / change if change < 0.2 else plain
