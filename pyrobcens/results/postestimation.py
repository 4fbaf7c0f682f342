"""The members of `Results` that test or estimate functions of the parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.table import Frame
from pyrobcens.errors import DataError
from pyrobcens.inference.multiplicity import Adjustment
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.results import wald
from pyrobcens.results.contrasts import contrasts
from pyrobcens.results.expressions import estimate_row
from pyrobcens.results.parameters import Parameters
from pyrobcens.results.ratios import as_ratios

if TYPE_CHECKING:
    from pyrobcens.results.base import Results


class PostEstimation:
    """Wald tests, tests of terms, contrasts and expressions."""

    def wald_test(self, hypothesis: Any = None, value: Any = None) -> HypothesisTest:
        """Test linear restrictions on the coefficients, sigma or a further equation.

        Parameters
        ----------
        hypothesis : str, list of str or matrix, optional
            Terms or coefficients that are all zero (``"prog"``, ``["read", "math"]``), equations
            (``"read = math"``, ``"sigma = 1"``), or the matrix R of ``R b = value``. By default,
            all the slopes. A term that interactions contain is tested as in `anova`; ``"x = 0"``
            tests just its coefficient. ``"log(sigma): x"`` is a term of a scale formula, and
            ``"scale"`` all its slopes.
        value : float or array, optional
            The right-hand side, zero by default.
        """
        return wald.wald_test(cast("Results", self), hypothesis, value)

    @one_blas_thread
    def anova(self) -> pd.DataFrame:
        """The Wald test of each term, given all the terms that do not contain it (type II).

        Returns
        -------
        DataFrame
            The ``statistic``, ``df`` and ``p_value`` of each term, as `wald_test` gives them.

        Examples
        --------
        >>> import pyrobcens as rc
        >>> fit = rc.tobit("affairs ~ gender * C(rating)", rc.datasets.affairs(), left=0)
        >>> fit.anova().df.to_dict()
        {'gender': 1, 'C(rating)': 4, 'gender:C(rating)': 4}
        """
        return wald.anova(cast("Results", self))

    @one_blas_thread
    def estimate(
        self, expression: str | Sequence[str] | Mapping[str, str], alpha: float = 0.05
    ) -> pd.DataFrame:
        """An expression in the coefficients and sigma, with its error by the delta method.

        Parameters
        ----------
        expression : str, list of str, or dict from labels to str
            It may use ``+ - * / ^`` and functions such as ``exp``, ``log``, ``sqrt`` and
            ``pnorm``. A name with spaces or signs goes in backticks.

        Returns
        -------
        DataFrame
            A row for each expression, with the columns of `tidy`.

        Examples
        --------
        >>> import pyrobcens as rc
        >>> fit = rc.tobit("affairs ~ age + I(age^2)", rc.datasets.affairs(), left=0)
        >>> fit.estimate({"peak": "-age / (2 * `I(age^2)`)"}).estimate.round(1).to_dict()
        {'peak': 40.1}
        """
        if isinstance(expression, Mapping):
            labelled = list(expression.items())
        else:
            texts: Any = expression if pd.api.types.is_list_like(expression) else [expression]
            labelled = [(text, text) for text in texts]
        if not labelled:
            raise DataError("Give at least one expression.")
        parameters = Parameters.of(cast("Results", self))
        return pd.concat([estimate_row(parameters, text, k, alpha) for k, text in labelled])

    @one_blas_thread
    def contrasts(
        self,
        factor: str | Sequence[str],
        *,
        by: str | Sequence[str] | None = None,
        at: Frame | None = None,
        adjust: Adjustment = "tukey",
        exponentiate: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The difference in the linear predictor between each pair of a factor's levels.

        Other factors' levels count equally, and numbers stand at their means, as in R's emmeans.

        Parameters
        ----------
        factor : str or list of str
            A factor, or several whose combinations are compared.
        by : str or list of str, optional
            Compare within each level of these factors. Each level is a family of its own.
        at : dict, optional
            Values for other variables, as in `marginal_effects`.
        adjust : {"tukey", "bonferroni", "sidak", "none"}
            How p-values and intervals allow for the number of pairs.
        exponentiate : bool
            Give ratios, as `tidy` does.

        Returns
        -------
        DataFrame
            A row for each pair, such as ``"a - b"``, with the columns of `tidy`.

        Examples
        --------
        >>> import pyrobcens as rc
        >>> fit = rc.tobit("affairs ~ age + C(rating)", rc.datasets.affairs(), left=0)
        >>> fit.contrasts("rating").index[:3].tolist()
        ['1 - 2', '1 - 3', '1 - 4']
        """
        fit = cast("Results", self)
        table = contrasts(fit, factor, by, at, adjust, alpha, "/" if exponentiate else "-")
        return as_ratios(fit, table) if exponentiate else table
