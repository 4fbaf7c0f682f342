"""The panel of diagnostics that suits each estimator."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyrobcens.errors import DataError
from pyrobcens.plots.canvas import Labels, new_figure
from pyrobcens.plots.curves import draw_fit, draw_means
from pyrobcens.plots.diagnostics import (
    distances_of,
    draw_outlier_map,
    draw_residuals,
    draw_scatter,
    draw_weights,
)
from pyrobcens.plots.observations import Observations
from pyrobcens.plots.quantiles import draw_qq
from pyrobcens.plots.text import LITERAL, one_line
from pyrobcens.results.base import Results
from pyrobcens.results.diagnostics import HasScatters
from pyrobcens.results.outliers import OutlierResults

Plot = tuple[str, Callable[[Observations, Labels, Axes], Axes]]

# These fits weigh no rows: their robustness weights only restate which rows are outliers.
_UNWEIGHTED = ("lav", "lms", "clad")
# For each number of plots, their grid and the figure's size in inches.
_LAYOUTS = {3: ((1, 3), (11.5, 3.8)), 4: ((2, 2), (8.4, 6.8))} | dict.fromkeys(
    (5, 6), ((2, 3), (12.4, 6.8))
)
_LONGEST_TITLE = 85


def panel(fit: Results, *, labels: Labels = 4, ax: Axes | Sequence[Axes] | None = None) -> Figure:
    """Diagnostic plots, chosen for the estimator. This is what ``fit.plot()`` draws.

    Parameters
    ----------
    fit : Results
        Any fit.
    labels : int or list
        How many of the worst outliers to label, or the labels of the rows to label.
    ax : Axes or list of Axes, optional
        Axes that get the first plots. By default, a new figure holds them all.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> figure = rc.mm("light ~ temperature", rc.datasets.stars()).plot()
    >>> [ax.get_title("left") for ax in figure.axes]
    ['Fit', 'Outlier map', 'Q-Q plot', 'Weights']
    """
    obs = Observations(fit)
    labels = labels if isinstance(labels, int | str) or not np.iterable(labels) else list(labels)
    obs.labelled(labels)  # refuses bad labels before a figure is opened
    plots = _plots_for(obs)
    if ax is None:
        shape, inches = _LAYOUTS[len(plots)]
        figure = new_figure(*inches)
        subject = fit.design.formula or fit.design.response
        figure.suptitle(one_line(f"{fit.title}: {subject}", _LONGEST_TITLE), **LITERAL)
        grid = figure.add_gridspec(*shape, wspace=0.06, hspace=0.06)
        ax = [figure.add_subplot(grid[k]) for k in range(len(plots))]
    axes = np.ravel(np.array(ax, object)).tolist()
    if not 0 < len(axes) <= len(plots) or not all(isinstance(one, Axes) for one in axes):
        raise DataError(f"ax must be from one to {len(plots)} matplotlib Axes.")
    for one, (title, draw) in zip(axes, plots, strict=False):
        one.set_title(title, loc="left", fontsize="medium", fontweight="bold")
        draw(obs, labels, one)
    return axes[0].figure.figure


def _plots_for(obs: Observations) -> list[Plot]:
    fit, distances = obs.fit, distances_of(obs)
    censored = fit.design.censoring is not None
    weighted = isinstance(fit, OutlierResults) and fit.estimator not in _UNWEIGHTED
    plots: list[Plot] = [
        ("Fit", draw_means if censored else draw_fit),
        ("Outlier map", partial(draw_outlier_map, distances=distances)),
        ("Q-Q plot", draw_qq),
        ("Weights", draw_weights) if weighted else ("Residuals", draw_residuals),
    ]
    if weighted and not censored and len(fit.design.variables) > 1:
        plots[0] = ("Residuals", draw_residuals)
    if not weighted and not distances.dimension and obs.fitted.kind == "count":
        del plots[1]  # with nothing to plot against, the map would repeat the residuals
    own = fit._scatters() if isinstance(fit, HasScatters) else ()
    return plots + [(scatter.title, partial(draw_scatter, scatter=scatter)) for scatter in own]
