"""What a fit tells a regression table: `compare`, or the maketables package."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Family
from pyrobcens.data.design import Design
from pyrobcens.errors import PyrobcensError

if TYPE_CHECKING:
    from pyrobcens.results.base import Results


def _censored_rows(fit: Results) -> float | None:
    design, censoring = fit.design, fit.design.censoring
    if censoring is None or censoring.truncated:
        return None
    counts = censoring.counts if design.sampling.frequencies is None else design.status_weights
    return sum(count for status, count in counts.items() if status != "exact")


def _mean_response(fit: Results) -> float:
    """Of the values as recorded, so that a censored row counts at its limit."""
    total, weight = fit.design.sum(_response_sums)
    return float(total / weight)


def _response_sums(design: Design) -> Floats:
    seen, weights = np.isfinite(design.y), design.sampling.weights
    weights = 1.0 * seen if weights is None else weights * seen
    return np.array([weights @ np.where(seen, design.y, 0.0), weights.sum()])


def _member(name: str) -> Callable[[Results], Any]:
    return lambda fit: getattr(fit, name, None)


#: Each statistic's label and value, under maketables' key. A value of None does not apply.
STATISTICS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "N": ("N", _member("nobs")),
    "censored": ("Censored", _censored_rows),
    "outliers": ("Outliers", _member("_outlier_count")),
    "n_clusters": ("Clusters", lambda fit: fit.design.sampling.n_clusters or None),
    "mean": ("Mean of response", _mean_response),
    "scale": ("Scale", _member("scale")),
    "r2": ("R2", _member("rsquared")),
    "adj_r2": ("Adjusted R2", _member("rsquared_adj")),
    "pseudo_r2": ("Pseudo-R2", _member("prsquared")),
    "ll": ("Log-likelihood", _member("llf")),
    "aic": ("AIC", _member("aic")),
    "bic": ("BIC", _member("bic")),
    "se_type": ("Std. errors", _member("cov_type")),
}


class Tabular:
    """A fit's own lines in `compare`, and the members of maketables' plug-in format.

    maketables reads any object that has ``params`` and ``bse`` as a statsmodels result before it
    looks for these, so `endog_names` and `cov_type` are here too, under statsmodels' names.
    """

    def _closing_lines(self) -> dict[str, bool | int | float | str]:
        """This kind of fit's lines under the coefficients, by label. An int is a count."""
        group = cast("Results", self).design.group
        return {} if group is None else {f"Groups ({group.name})": len(group.levels)}

    def _further_equations(self, alpha: float) -> dict[str, pd.DataFrame]:
        """The blocks that follow the coefficients, by title, in the columns of ``tidy()``."""
        fit: Any = self
        return {"log(sigma)": fit.tidy_scale(alpha)} if fit.design.scale_model else {}

    @property
    def _is_discrete(self) -> bool:
        """Whether the likelihood of an exact response is a probability, and not a density."""
        return False

    @property
    def endog_names(self) -> str:
        """The response, on the scale on which the model is linear."""
        name, family = cast("Results", self).design.response, getattr(self, "family", None)
        return f"log({name})" if isinstance(family, Family) and family.log else name

    @property
    def cov_type(self) -> str:
        """The kind of standard error in one word, such as ``"robust"``, or ``"none"``."""
        return cast("Results", self).covariance.kind

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        fit = cast("Results", self)
        table = fit.tidy().set_axis(["b", "se", "t", "p", "ci95l", "ci95u"], axis=1)
        table[["ci90l", "ci90u"]] = fit.tidy(0.1)[["conf_low", "conf_high"]].to_numpy()
        return table

    def __maketables_stat__(self, key: str) -> Any:
        try:
            return STATISTICS[key][1](self) if key in STATISTICS else None
        except PyrobcensError:  # as for an AIC after clustering
            return None

    @property
    def __maketables_depvar__(self) -> str:
        return self.endog_names

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(grouping.name for grouping in cast("Results", self).design.absorbed) or None

    @property
    def __maketables_vcov_info__(self) -> dict[str, str | None]:
        return {"vcov_type": self.cov_type, "clustervar": None}

    @property
    def __maketables_stat_labels__(self) -> dict[str, str]:
        return {key: STATISTICS[key][0] for key in ("censored", "outliers", "mean", "scale")}

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return [key for key in ("N", "censored", "scale") if self.__maketables_stat__(key)]
