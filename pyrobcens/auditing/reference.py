"""What an audit asks of R for one fit."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Protocol, runtime_checkable

import numpy as np

from pyrobcens.auditing.tolerances import LARGEST_ALLOWANCE, ROUNDING_ERRORS
from pyrobcens.core.arrays import EPS, Floats, Ints
from pyrobcens.errors import PyrobcensWarning
from pyrobcens.results.base import Results

# An answer maps names, such as "coef" and "cov", to arrays. See reference_r/adapters/common.R.
Answer = Mapping[str, Any]
# The keys whose values follow from the covariance.
COVARIANCE_KEYS = ("se", "cov", "p", "conf_low", "conf_high", "scale_se", "further_se", "df")
# This marks the keys of figures that are corrected for a small sample.
CORRECTED = "corrected_"
# The keys of what a fit shows whether or not it is corrected. Others only help R to follow us.
_ESTIMATE_KEYS = (
    *("coef", "scale", "dispersion", "scale_coef", "further", "initial_coef", "initial_scale"),
    *("loglik", "far_loglik", "objective", "weights", "rho", "rsquared", "intraclass"),
)
_EXACT_FIT_KEYS = ("coef", "scale", "objective")
RANDOM_DRAWS = "They come from random draws."
# Frequency weights become repeated rows, up to so many entries of the design matrix.
_MOST_ENTRIES = 100_000_000


class NoReference(Exception):
    """R has nothing to compare this fit with. The message says why."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Reference:
    """The R functions that redo a fit, their input, and our answer in the form of theirs.

    `fit`, `restart`, `objective`, `refusal` and `within` name functions in the adapters. Nothing
    that comes from the user's text is ever written into R code.
    """

    title: str
    fit: str
    restart: str | None = None
    objective: str | None = None
    refusal: str | None = None
    within: str | None = None  # it chooses the rows on which the others are run
    data: Mapping[str, Floats]
    options: Mapping[str, Any]
    ours: Answer
    names: tuple[str, ...]
    scale_names: tuple[str, ...] = ()
    further_names: tuple[str, ...] = ()  # of another equation's coefficients, or other parameters
    # Whether different coefficients can be equally good, because the optimum can be flat.
    may_tie: bool = False
    # Whether there is no objective, and the equations' roots can lie far apart.
    several_roots: bool = False
    # For an R function that can cycle or crash: the seconds after which it counts as failed.
    hangs_after: float | None = None
    # Whether the asymptotic figures are a refit's, because the fit shows corrected ones.
    refitted: bool = False
    notes: tuple[str, ...] = ()
    # For an estimate that is no regression: the adapter that centres and rescales its data, and
    # the subclass of `AnswerComparison` that knows its quantities.
    rescaling: str = "rescaled"
    comparison: type[Any] | None = None
    # Quantities of ours that R has no way to compute, with the reason.
    unchecked: Mapping[str, str] = field(default_factory=dict)

    @property
    def exact(self) -> bool:
        """Whether we report an exact fit, which leaves no scale to measure against."""
        return bool(self.options["exact"])


@runtime_checkable
class OtherEstimate(Protocol):
    """An estimate that is no regression, and describes its own audit."""

    @property
    def estimator(self) -> str: ...

    def _reference(self) -> Reference: ...

    def _audited_data(self) -> dict[str, Floats]: ...


def reference_for(fit: Results | OtherEstimate) -> Reference:
    """Ask the `REFERENCES` of the module ``reference`` in the folder of the fit's family.

    Raises `NoReference` if R has nothing to compare the fit with.
    """
    if not isinstance(fit, Results):
        return fit._reference()
    family = type(fit).__module__.rpartition(".")[0]
    describe = import_module(f"{family}.reference").REFERENCES[fit.estimator]
    reference: Reference = describe(fit)
    rounding = rounding_error(fit.design.X, fit.params.to_numpy(), fit.design.offset)
    scale = fit.scale / fit.design.typical_root_precision
    if "loglik" not in reference.ours and 0 < scale * LARGEST_ALLOWANCE < rounding:
        return _as_exact(reference)
    if "se" in reference.ours and fit.covariance.kind == "bootstrap":
        return without_covariance(reference, RANDOM_DRAWS)
    if fit.design.sampling.small_sample and "standard errors" not in reference.unchecked:
        return _with_both_inferences(fit, reference, describe)
    return reference


def _with_both_inferences(
    fit: Results, shown: Reference, describe: Callable[[Results], Reference]
) -> Reference:
    """Add the asymptotic figures, which R's packages have, from a refit without the correction.

    The refit lends nothing else: the estimates and the corrected figures are those `shown`.
    """
    design = replace(fit.design, sampling=replace(fit.design.sampling, small_sample=False))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PyrobcensWarning)  # the fit itself has given them
        asymptotic = describe(fit.refit(design))
    ours = {key: value for key, value in shown.ours.items() if key not in COVARIANCE_KEYS}
    ours |= asymptotic.ours
    ours |= {key: shown.ours[key] for key in _ESTIMATE_KEYS if key in shown.ours}
    options = {**shown.options, **asymptotic.options}
    both = replace(shown, ours=ours, options=options, refitted=True)
    if "se" not in shown.ours:
        withheld = (fit.covariance.description,) if "se" in ours and fit.scale else ()
        return replace(both, notes=withheld)
    corrected = {CORRECTED + key: shown.ours[key] for key in COVARIANCE_KEYS if key in shown.ours}
    return replace(both, ours=ours | corrected, options=options | {"small_sample": True})


def rounding_error(X: Floats, coef: Floats, offset: Floats | None) -> float:
    """What rounding can leave in a typical residual."""
    sizes = np.abs(X) @ np.where(np.isfinite(coef), np.abs(coef), 0.0)
    typical = np.median(sizes if offset is None else sizes + np.abs(offset))
    return float(ROUNDING_ERRORS * EPS * typical)


def _as_exact(reference: Reference) -> Reference:
    """Residuals with under three digits above rounding can be checked only for being that small."""
    kept = {key: reference.ours[key] for key in _EXACT_FIT_KEYS if key in reference.ours}
    reason = "The fit is so nearly exact that rounding error decides them."
    return replace(
        reference,
        ours=kept,
        options={**reference.options, "exact": True, "se": None},
        may_tie=reference.objective is not None,
        unchecked={**reference.unchecked, "standard errors and weights": reason},
    )


def common_data(fit: Results) -> dict[str, Floats]:
    """The design matrix and the response, with any offset, weights and clusters."""
    design, sampling = fit.design, fit.design.sampling
    data = {
        "X": design.X,
        "y": design.y,
        "trials": design.trials,
        "offset": design.offset,
        "w": sampling.weights,
        "cluster": sampling.clusters,
        "crossed": sampling.crossed,
    }
    return {name: np.asarray(values, float) for name, values in data.items() if values is not None}


def common_answer(fit: Results) -> dict[str, Any]:
    """The estimates and their inference, read as a user reads them."""
    answer = {"coef": fit.params.to_numpy()}
    if fit.covariance.exists:
        answer["se"] = fit.bse.to_numpy()
        answer["cov"] = fit.cov_params().to_numpy()
        answer["p"] = fit.pvalues.to_numpy()
        answer["conf_low"], answer["conf_high"] = fit.conf_int().to_numpy().T
        if fit.design.sampling.small_sample:
            df = fit.covariance.degrees_of_freedom(fit.design.basis.jacobian)
            answer["df"] = np.full(len(fit.params), df, float)
    return answer


def common_options(fit: Results) -> dict[str, Any]:
    return {
        "robust": fit.options.get("cov") == "robust",
        "frequency": fit.design.sampling.weight_type == "frequency",
        "sampled": fit.design.sampling.weight_type == "sampling",
        "exact": fit.scale == 0,
        "small_sample": False,  # until there are corrected figures to compare
    }


def without_covariance(reference: Reference, reason: str) -> Reference:
    """Take the standard errors, and all that follows from them, out of the comparison."""
    rest = {key: value for key, value in reference.ours.items() if key not in COVARIANCE_KEYS}
    unchecked = {**reference.unchecked, "standard errors": reason}
    return replace(reference, ours=rest, unchecked=unchecked)


def _repeated_rows(fit: Results) -> Ints | None:
    """Each row's position, as often as its frequency weight says, if the weights allow that."""
    sampling = fit.design.sampling
    if sampling.weights is None or sampling.weight_type != "frequency":
        return None
    if (sampling.weights % 1).any() or sampling.nobs * len(fit.params) > _MOST_ENTRIES:
        return None
    return np.repeat(np.arange(sampling.rows), sampling.weights.astype(np.intp))


def written_out(
    fit: Results, data: dict[str, Floats], ours: dict[str, Any]
) -> tuple[dict[str, Floats], dict[str, Any]]:
    """The data and our answer for R's robust functions, none of which knows our kinds of weight.

    Precision weights get their own name, and frequencies become repeated rows. Any weights that
    remain as `w` multiply a row's loss.
    """
    data, sampling = dict(data), fit.design.sampling
    if (rows := _repeated_rows(fit)) is not None:
        data = {name: values[rows] for name, values in data.items() if name != "w"}
        ours = ours | ({"weights": ours["weights"][rows]} if "weights" in ours else {})
    elif sampling.weight_type == "precision":
        data["precision"] = data.pop("w")
    elif sampling.case_weights is not None:
        data["w"] = sampling.case_weights
    return data, ours


def r_sees_the_constant(fit: Results) -> bool:
    """R centres an R2 only about an intercept, and we about any constant in the model."""
    return fit.design.basis.constant is None or bool(np.all(fit.design.X[:, 0] == 1))
