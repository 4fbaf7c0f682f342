"""Plots of fits, drawn with matplotlib.

Each plot draws on the `ax` that it is given, or on a new figure, and returns the axes. None shows
a figure or changes matplotlib's settings.
"""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ModuleNotFoundError(
        "Plots need matplotlib, which comes with the `plot` extra: pip install 'pyrobcens[plot]'.",
        name="matplotlib",
    )

from pyrobcens.plots.bands import effects, predictions
from pyrobcens.plots.curves import censored_means, lines, partial_residuals
from pyrobcens.plots.diagnostics import (
    outlier_classes,
    outlier_map,
    residuals,
    robustness_weights,
)
from pyrobcens.plots.forest import coefficients
from pyrobcens.plots.multivariate import covariance_panel, distances, tolerance_ellipses
from pyrobcens.plots.overview import panel
from pyrobcens.plots.quantiles import qq
from pyrobcens.plots.tuning import efficiency_path, psi, rho

__all__ = [
    "censored_means",
    "coefficients",
    "covariance_panel",
    "distances",
    "effects",
    "efficiency_path",
    "lines",
    "outlier_classes",
    "outlier_map",
    "panel",
    "partial_residuals",
    "predictions",
    "psi",
    "qq",
    "residuals",
    "rho",
    "robustness_weights",
    "tolerance_ellipses",
]
