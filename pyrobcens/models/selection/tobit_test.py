"""Whether Tobit is enough, against a hurdle.

Tobit is the hurdle whose probit has the index ``(x'b - left) / sigma``, with the amount's b and
sigma (Cragg 1971). A lognormal hurdle at zero has no such case, and needs a test of models that
are not nested.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.core.conditioning import condition
from pyrobcens.core.distributions import FAMILIES, Family, Gaussian
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.data.formula.encoding import Encoder, TermColumns
from pyrobcens.errors import DataError
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.tests import HypothesisTest, two_sided_p
from pyrobcens.models.censored.fitting import fit_likelihood
from pyrobcens.models.censored.profile import supremum
from pyrobcens.models.selection.design import TwoPartDesign
from pyrobcens.models.selection.results import TwoPartResults
from pyrobcens.results.likelihood import has_independent_rows
from pyrobcens.results.wald import wald_test_of

_NULL = "Tobit holds"


@dataclass(frozen=True, repr=False)
class VuongTest(HypothesisTest):
    """A one-sided test whose `statistic` is z, or t on `df_denom` degrees of freedom."""

    @property
    def pvalue(self) -> float:
        tail = float(two_sided_p(np.array(self.statistic), self.df_denom)) / 2
        return tail if self.statistic > 0 else 1 - tail

    @property
    def outcome(self) -> str:
        name = "z" if self.df_denom == np.inf else f"t({round(self.df_denom, 1):.10g})"
        return f"{name} = {self.statistic:.6g}, p = {self.pvalue:.3g}"


def tobit_test(fit: TwoPartResults, family: Family) -> HypothesisTest:
    design = fit.design
    if design.complete is not design:
        raise DataError(
            "Tobit needs the amount's variables in every row, but some rows at the limit lack "
            "them, or have levels that no other row has. Leave those rows or terms out."
        )
    limit = family.transform(
        np.broadcast_to(np.asarray(censoring_of(design).left.values), len(design.y))
    )
    if not np.isfinite(limit).all():
        return _vuong_test(fit)
    shift = (0.0 if design.offset is None else design.offset) - limit
    nesting = _with_probit_columns(design, np.column_stack([design.X, shift]))
    if not has_independent_rows(design) or fit.options["cov"] != "classical":
        return _wald_test(fit if nesting is design else fit.refit(nesting), shift)
    larger = fit if nesting is design else fit.refit(nesting)
    statistic = 2 * (larger.llf - supremum(_as_tobit(design, family), family))
    q = len(nesting.first.names)
    test = HypothesisTest("Likelihood-ratio test", _NULL, max(statistic, 0.0), q)
    if not design.sampling.small_sample:
        return test
    n = fit.nobs
    df = max(n - larger.n_params, 1)
    return replace(test, df_denom=df, as_f=test.statistic * df / n / q)


def _with_probit_columns(design: TwoPartDesign, columns: Floats) -> TwoPartDesign:
    """The design, with a probit that spans these columns too."""
    first = design.first
    Z = np.asfortranarray(np.column_stack([first.X, columns]))
    found = condition(Z)
    if len(found.kept) == len(first.names):
        return design
    names = tuple(f"column {j}" for j in found.kept)
    encoder = Encoder((TermColumns("", (), names, (), tuple(range(len(names)))),), {}, ())
    first = replace(
        first, X=np.asfortranarray(Z[:, found.kept]), basis=found.basis, encoder=encoder, groups={}
    )
    return replace(design, further={design.first_name: first})


def _as_tobit(design: TwoPartDesign, family: Family) -> Design:
    """All the rows as one censored regression."""
    y = family.transform(design.y) - (0.0 if design.offset is None else design.offset)
    basis = condition(design.X).basis.centred_on(y)
    return replace(design.plain(), basis=basis, further={})


def _wald_test(fit: TwoPartResults, shift: Floats) -> HypothesisTest:
    """The restriction is that the probit's conditioned coefficients give Tobit's index."""
    design, p = fit.design, len(fit._coef)
    basis, Z = design.basis, design.first.basis.columns(design.first.X)
    columns = np.column_stack([basis.columns(design.X) * basis.y_unit, shift + basis.y_centre])
    A = np.linalg.lstsq(Z, columns)[0] / fit.scale
    implied = A @ np.append(fit._coef, 1)
    gradients = np.column_stack([-A[:, :p], np.eye(len(A)), implied])
    test = wald_test_of(
        fit, covariance := fit.covariance, fit._probit._coef - implied, gradients, _NULL
    )
    if not covariance.satterthwaite:
        return test
    # The restrictions move every coefficient, so they are known as well as all of those together.
    q = test.df
    eta = max(min(covariance.df, *(way.joint_df(np.eye(p)) for way in covariance.satterthwaite)), q)
    return replace(test, df_denom=eta - q + 1, as_f=test.statistic * (eta - q + 1) / (eta * q))


def _vuong_test(fit: TwoPartResults) -> HypothesisTest:
    """The t test that the rows' log-likelihoods are on average no higher than under Tobit.

    In a small sample each model is first charged one unit for each parameter (Akaike 1974).
    """
    design, law = fit.design, Gaussian()
    plain = _as_tobit(design, FAMILIES["gaussian"])
    tobit = fit_likelihood(plain, estimator="tobit", cov="classical")
    z = tobit.resid.to_numpy() / tobit.scale
    index, y = fit._index, design.outcome.y
    gain = special.log_ndtr(np.where(design.selected, index, -index))
    gain -= np.where(design.selected, law.log_density(z).value, special.log_ndtr(z))
    own = (np.log(y) - fit._linear(design.outcome.X, design.outcome.offset)) / fit.scale
    gain[design.selected] += law.log_density(own).value - np.log(y * fit.scale / tobit.scale)
    sampling = design.sampling
    rows = ArrayRows(np.ones((len(gain), 1)), gain, sampling.case_weights, columns=sampling.columns)
    mean = np.array([rows.total(gain) / rows.count])
    equations = EstimatingEquations(
        rows, np.eye(1) / rows.count, lambda b: b.residuals(mean)[:, None]
    )
    covariance = equations.covariance(sampling)
    charge = (fit.n_params - tobit.n_params) / fit.nobs * sampling.small_sample
    statistic = ((mean - charge) / covariance.standard_errors(np.eye(1))).item()
    df = np.asarray(covariance.degrees_of_freedom(np.eye(1))).item()
    return VuongTest("Vuong's test", "Tobit fits at least as well", statistic, 1, df)
