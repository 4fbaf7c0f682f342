"""Find the R functions that redo a fit."""

from dataclasses import replace
from importlib import import_module

from pyrobcens.auditing.reference import Reference, withdraw_errors
from pyrobcens.results.base import Results
from pyrobcens.results.bootstrap import BootstrapCovariance


def reference_for(fit: Results) -> Reference:
    """Ask the `REFERENCES` of the module ``reference`` in the folder of the fit's family.

    Raises `NoReference` if R has nothing to compare the fit with.
    """
    family = type(fit).__module__.rpartition(".")[0]
    reference = import_module(f"{family}.reference").REFERENCES[fit.estimator](fit)
    if isinstance(fit._covariance, BootstrapCovariance):
        ours = dict(reference.ours)
        unchecked = withdraw_errors(ours, "They come from random draws.")
        return replace(reference, ours=ours, unchecked={**reference.unchecked, **unchecked})
    return reference
