"""A Q-Q plot that respects censoring."""

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtr, ndtri

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Distribution, Extreme, Gaussian, Logistic, StudentT
from pyrobcens.data.censoring.response import Status
from pyrobcens.plots.canvas import Canvas, Labels
from pyrobcens.plots.coordinates import Coordinate
from pyrobcens.plots.observations import ORDINARY_RESIDUAL, Observations
from pyrobcens.plots.product_limit import plotting_positions
from pyrobcens.plots.style import GREEN, OUTLIER, Mark, stroke
from pyrobcens.results.base import Results
from pyrobcens.results.censored import CensoredResults
from pyrobcens.results.diagnostics import HasResiduals

_NAMES = {Gaussian: "Normal", Logistic: "Logistic", Extreme: "Extreme-value", StudentT: "t"}
# Normal scores at which quantiles are computed. They reach shares of 1e-12, and lie close enough
# that no interpolation shows.
_KNOTS = np.linspace(-7.1, 7.1, 711)
# An estimated share within this part of one observation of 0 or 1 has an infinite quantile.
_END_MARGIN = 0.25


def qq(fit: Results, *, labels: Labels = 5, ax: Axes | None = None) -> Axes:
    """Standardised residuals against the quantiles of the model's error distribution.

    A censored row has no residual to draw, but it moves the others: their ranks come from the
    Kaplan-Meier estimate of the errors' distribution, or Turnbull's if rows are censored on both
    sides or in intervals. That estimate is then also drawn at the intervals' ends. If the model
    holds, the points follow the line however heavy the censoring.

    Parameters
    ----------
    fit, labels, ax
        As in `residuals`.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.tobit("affairs ~ age + rating", rc.datasets.affairs(), left=0)
    >>> rc.plots.qq(fit).get_xlabel()
    'Normal quantile (Kaplan-Meier ranks)'
    """
    return draw_qq(Observations(fit), labels, ax)


def draw_qq(obs: Observations, labels: Labels, ax: Axes | None) -> Axes:
    fit, labelled = obs.fit, obs.labelled(labels)
    design, censoring = fit.design, fit.design.censoring
    distribution: Distribution = Gaussian()
    low = high = obs.residual.values
    label, method, drawn = obs.residual.label, "", np.ones(len(low), bool)
    if censoring and not (censoring.truncation or isinstance(fit, HasResiduals)) and fit.scale:
        distribution = fit.family.distribution if isinstance(fit, CensoredResults) else distribution
        label, counts = "Standardised residual", censoring.counts
        low, high = obs.standardised(censoring.lower), obs.standardised(censoring.upper)
        if counts["interval"] or (counts["left"] and counts["right"]):
            method = " (Turnbull ranks)"
        elif counts["exact"] < len(low):
            method = " (Kaplan-Meier ranks)"
        if counts["exact"] and not counts["interval"]:
            drawn = censoring.status == Status.EXACT
    # The rows of a wholly censored level are fitted at infinity, and say nothing of the errors.
    known, weights = np.isfinite(obs.linear), design.sampling.case_weights
    known &= ~np.isnan(low)
    values, shares = np.zeros((2, len(low)))
    values[known], shares[known] = plotting_positions(
        low[known], high[known], None if weights is None else weights[known]
    )
    drawn &= known
    drawn &= (low == high) | (np.abs(shares - 0.5) < 0.5 - _END_MARGIN / design.sampling.nobs)
    kept = np.flatnonzero(drawn) if drawn.any() else np.array([np.abs(shares - 0.5).argmin()])
    quantiles = _quantiles(distribution, shares[kept])

    x = Coordinate(quantiles, f"{_NAMES[type(distribution)]} quantile{method}")
    y = Coordinate(values[kept], label, ordinary=ORDINARY_RESIDUAL if fit.scale else None)
    canvas, exact, outlying = Canvas(ax, x, y), (low == high)[kept], obs.outlying[kept]
    diagonal = x.at(np.linspace(0, 1, 200))
    canvas.line(diagonal, diagonal * bool(fit.scale), None, **stroke(0) | {"linewidth": 0.8})
    canvas.mark(Mark(None if exact.all() else "Uncensored"), exact & ~outlying)
    canvas.mark(Mark("End of interval", "s", GREEN), ~exact, keep=outlying)
    canvas.mark(OUTLIER, exact & outlying, keep=outlying)
    return canvas.finish(design.index[kept], np.searchsorted(kept, labelled[drawn[labelled]]))


def _quantiles(distribution: Distribution, shares: Floats) -> Floats:
    """Quantiles, interpolated on the normal scale, where they are nearly straight."""
    return np.interp(
        ndtri(shares.clip(0, 1)), _KNOTS, [distribution.quantile(q) for q in ndtr(_KNOTS)]
    )
