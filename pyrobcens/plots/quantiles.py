"""A Q-Q plot that respects censoring."""

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtr, ndtri

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Distribution, Extreme, Gaussian, Logistic, StudentT
from pyrobcens.data.censoring.response import Status
from pyrobcens.plots.canvas import Canvas, Labels
from pyrobcens.plots.coordinates import Coordinate
from pyrobcens.plots.product_limit import plotting_positions
from pyrobcens.plots.rows import ORDINARY_RESIDUAL, Rows
from pyrobcens.plots.style import GREEN, OUTLIER, Mark, stroke
from pyrobcens.results.base import Results
from pyrobcens.results.censored import CensoredResults

_LAW_NAMES = {Gaussian: "Normal", Logistic: "Logistic", Extreme: "Extreme-value", StudentT: "t"}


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
    return draw_qq(Rows(fit), labels, ax)


def draw_qq(rows: Rows, labels: Labels, ax: Axes | None) -> Axes:
    fit, labelled = rows.fit, rows.labelled(labels)
    design, censoring = fit.design, fit.design.censoring
    distribution: Distribution = Gaussian()
    low = high = rows.residual.values
    label, method, drawn = rows.residual.label, "", np.ones(len(low), bool)
    if censoring and not censoring.truncated and fit.scale:
        distribution = fit.family.distribution if isinstance(fit, CensoredResults) else distribution
        label, counts = "Standardised residual", censoring.counts
        low, high = rows.errors(censoring.lower), rows.errors(censoring.upper)
        if counts["interval"] or (counts["left"] and counts["right"]):
            method = " (Turnbull ranks)"
        elif counts["exact"] < len(low):
            method = " (Kaplan-Meier ranks)"
        if counts["exact"] and not counts["interval"]:
            drawn = censoring.status == Status.EXACT
    values, shares = plotting_positions(low, high, design.sampling.case_weights)
    # Where the estimate has reached 0 or 1, its quantile is infinite.
    drawn &= (low == high) | (np.abs(shares - 0.5) < 0.5 - 0.25 / design.sampling.nobs)
    kept = np.flatnonzero(drawn) if drawn.any() else np.array([np.abs(shares - 0.5).argmin()])
    quantiles = _quantiles(distribution, shares[kept].clip(1e-12, 1 - 1e-12))

    x = Coordinate(quantiles, f"{_LAW_NAMES[type(distribution)]} quantile{method}")
    y = Coordinate(values[kept], label, ordinary=ORDINARY_RESIDUAL if fit.scale else None)
    canvas, exact, outlying = Canvas(ax, x, y), (low == high)[kept], rows.outlying[kept]
    diagonal = x.at(np.linspace(0, 1, 200))
    canvas.line(diagonal, diagonal * bool(fit.scale), None, **stroke(0) | {"linewidth": 0.8})
    canvas.mark(Mark(None if exact.all() else "Uncensored"), exact & ~outlying)
    canvas.mark(Mark("End of interval", "s", GREEN), ~exact, keep=outlying)
    canvas.mark(OUTLIER, exact & outlying, keep=outlying)
    return canvas.finish(design.index[kept], np.searchsorted(kept, labelled[drawn[labelled]]))


def _quantiles(distribution: Distribution, shares: Floats) -> Floats:
    """Quantiles, interpolated on the normal scale, where they are nearly straight."""
    knots = np.linspace(-7.1, 7.1, 711)
    return np.interp(ndtri(shares), knots, [distribution.quantile(q) for q in ndtr(knots)])
