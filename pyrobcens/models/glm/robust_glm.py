"""Generalised linear models with bounded influence (Cantoni and Ronchetti 2001)."""

from typing import Any, Literal

import numpy as np

from pyrobcens.core.messages import between
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, choose_covariance
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.models.glm.families import FamilyName, LinkName, choose_family
from pyrobcens.models.glm.response import build_glm_design, check_response
from pyrobcens.models.glm.robust import fit_robust_glm
from pyrobcens.models.glm.robust_results import RobustGLMResults
from pyrobcens.models.glm.x_weights import GIVEN, RULES


@one_blas_thread
def robust_glm(
    formula: str | None = None,
    data: Frame = None,
    *,
    family: FamilyName,
    link: LinkName | None = None,
    trials: PerRow = None,
    dispersion: float | None = None,
    tuning: float = 1.345,
    x_weights: PerRow = "tapered",
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    cov: Literal["robust", "classical"] | None = None,
    cluster: PerRow = None,
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: Literal["frequency", "sampling"] | None = None,
) -> RobustGLMResults:
    """A generalised linear model that resists wild responses and miscoded predictors.

    It solves the equations of `glm` with each Pearson residual clipped, and with rows of outlying
    predictors weighted down. ``x_weights=None, cov="classical"`` is the default of R's ``glmrob``.

    Parameters
    ----------
    formula, data, family, link, trials, dispersion
        As in `glm`. Counts must be whole numbers.
    tuning : float
        Where Huber's psi clips a residual. Larger is more efficient and less robust.
    x_weights : {"tapered", "hat"}, None, str or array
        Tapered weights fall to zero with the robust distance of a row's numeric predictors.
        ``"hat"`` is ``(1 - leverage)^2``. You may give your own, from 0 to 1.
    X, y, intercept : arrays and bool
        Instead of a formula: the predictors, the response, and whether to add a constant.
    cov : {"robust", "classical"}, optional
        By default an empirical sandwich, which holds under overdispersion. Classical errors take
        the family's law to be right.
    cluster, small_sample, offset, weights, weight_type
        As in `glm`.

    Warns
    -----
    DataWarning
        If some of the rows that keep weight are separated, so that some estimates are infinite.

    Examples
    --------
    >>> import numpy as np, pandas as pd, pyrobcens as rc
    >>> rng = np.random.default_rng(0)
    >>> data = pd.DataFrame({"x": rng.normal(size=2000)})
    >>> data["y"] = rng.poisson(np.exp(1 + 0.5 * data.x))
    >>> data.loc[0, "x"] = 999
    >>> fits = [fit("y ~ x", data, family="poisson") for fit in (rc.glm, rc.robust_glm)]
    >>> [f"{abs(fit.params['x']):.1f}" for fit in fits]
    ['0.0', '0.5']
    """
    choose_family(family, link, dispersion)
    tuning = between("tuning", tuning, 0, np.inf)
    is_rule = x_weights is None or (isinstance(x_weights, str) and x_weights in RULES)
    options = RowOptions(
        offset=offset,
        weights=weights,
        weight_type=weight_type,
        cluster=cluster,
        small_sample=small_sample,
        weight_types=("frequency", "sampling"),
    )
    design = build_glm_design(
        formula,
        data,
        X,
        y,
        intercept=intercept,
        options=options,
        family=family,
        trials=trials,
        x_weights=None if is_rule else x_weights,
        robust=x_weights is not None,
    )
    check_response(design, family, "To model only the mean, use glm with cov='robust'.")
    return fit_robust_glm(
        design,
        family=family,
        link=link,
        tuning=tuning,
        x_weights=x_weights if is_rule else GIVEN,
        cov=choose_covariance(cov, design.sampling, ("robust", "classical")),
        dispersion=dispersion,
    )
