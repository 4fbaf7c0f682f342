"""R has no robust_tobit, but without censoring its first and last steps are lmrob's."""

import numpy as np
import pytest

import pyrobcens as rc
from conformance.cases import Data
from pyrobcens.models.robust_tobit.censored_s import censored_s
from pyrobcens.models.robust_tobit.results import latent_rows
from pyrobcens.models.robust_tobit.sample import StartSample
from reference_r.bridge import R

pytestmark = pytest.mark.parametrize("seed", range(12))


def uncensored_fit(seed):
    data = Data(seed, rows=60 + 20 * seed, columns=1 + seed % 3, outliers=0.1 * (seed % 3))
    return rc.robust_tobit(f"latent ~ {data.terms}", data.frame(), left=-1e6, leverage_guard=False)


def test_the_first_step_is_lmrobs_s_estimate(seed):
    design = uncensored_fit(seed).design
    sample = StartSample.draw(latent_rows(design, False), lambda _: True, seed=0)
    start = censored_s(sample, seed=0, tolerance=1e-13)
    options = {"psi": "bisquare", "robust": True, "s_only": True, "exact": False}
    options["small_sample"] = False
    code = "set.seed(1); fit_lmrob(d, o)[c('coef', 'scale')]"
    values = {"d": {"X": design.X, "y": design.y}, "o": options | {"tuning_chi": 1.547645}}
    theirs = R.run(code, values).value
    np.testing.assert_allclose(start.scale * design.basis.y_unit, theirs["scale"], rtol=1e-8)
    np.testing.assert_allclose(design.basis.coefficients(start.coef), theirs["coef"], atol=4e-6)


def test_the_coefficients_are_lmrobs_m_step_at_the_fitted_scale(seed):
    fit = uncensored_fit(seed)
    code = """
        control <- robustbase::lmrob.control(psi = "optimal", tuning.psi = 1.06, rel.tol = 1e-14,
                                             max.it = 5000)
        robustbase::lmrob..M..fit(X, y, start, scale, control, method = "M")$coefficients
    """
    values = {"X": fit.design.X, "y": fit.design.y, "start": fit.params + 0.05, "scale": fit.scale}
    assert (np.abs(fit.params - R.run(code, values).value) / fit.bse).max() < 1e-8
