"""The designs of the regressions that an instrumented fit is made of, and checks on them."""

from dataclasses import replace

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.basis import Basis
from pyrobcens.core.conditioning import condition
from pyrobcens.core.messages import quoted
from pyrobcens.data.design import Design
from pyrobcens.data.formula.encoding import TermColumns
from pyrobcens.errors import DataError, TooFewRowsError

#: The term that holds the first stages' residuals, in a regression that controls for them.
RESIDUALS = "first-stage residuals"


def endogenous_names(design: Design) -> list[str]:
    return [design.names[j] for j in design.endogenous]


def excluded_names(design: Design) -> list[str]:
    """The instruments' columns that the model itself lacks."""
    return [name for name in on_instruments(design).names if name not in design.names]


def on_instruments(design: Design) -> Design:
    """The regression of the response on the exogenous columns and the excluded instruments."""
    assert design.instruments is not None
    return replace(design.instruments, sampling=design.sampling, censoring=design.censoring)


def with_response(design: Design, y: Floats, name: str) -> Design:
    """The same columns with another response, which is fully observed and has no offset."""
    return replace(
        design,
        y=y,
        response=name,
        basis=replace(design.basis, y_centre=0.0).centred_on(y),
        encoder=replace(design.encoder, offsets=()),
        offset=None,
        offset_option=None,
        censoring=None,
    )


def first_stage_design(design: Design, x: Floats, name: str) -> Design:
    """The regression of an endogenous column on all the instruments."""
    instruments = with_response(on_instruments(design), x, name)
    terms = [term for term in instruments.encoder.terms if term != "Intercept"]
    terms += ["0"] * ("Intercept" not in instruments.names and not design.absorbed)
    effects = " + ".join(grouping.name for grouping in design.absorbed)
    formula = f"{name} ~ {' + '.join(terms)}" + (f" | {effects}" if effects else "")
    return replace(instruments, formula=formula)


def second_stage_design(design: Design, fitted: Floats) -> Design:
    """The design with the first stages' `fitted` values in place of the endogenous columns."""
    X = np.array(design.X, order="F")
    X[:, design.endogenous] = fitted
    return replace(design, X=X, instruments=None)


def with_residuals(design: Design, residuals: Floats, basis: Basis | None = None) -> Design:
    """The design with the term `RESIDUALS`, less any of its columns that the others span."""
    p, k = len(design.names), residuals.shape[1]
    X = np.concatenate([design.X.T, residuals.T]).T
    names = tuple(f"{RESIDUALS} {j}" for j in range(k))
    block = TermColumns(RESIDUALS, (), names, (), tuple(range(p, p + k)))
    encoder = replace(design.encoder, blocks=(*design.encoder.blocks, block))
    if basis is None:
        found, own = condition(X, robust=design.robust), design.basis
        X, encoder = X.T[found.kept].T, encoder.keeping(found.kept)
        basis = replace(found.basis, y_centre=own.y_centre, y_unit=own.y_unit)
    return replace(design, X=X, encoder=encoder, basis=basis, instruments=None)


def check_instruments(design: Design) -> None:
    """Refuse a model that has too few instruments, or nothing for them to do."""
    instruments, endogenous = on_instruments(design), endogenous_names(design)
    if not endogenous:
        raise DataError(
            "No endogenous column is left: what stands before the inner ~ is constant, or a "
            "combination of the other terms."
        )
    if lost := [name for name in design.names if name not in (*endogenous, *instruments.names)]:
        raise DataError(
            f"The exogenous {quoted(lost)} cannot be told from the excluded instruments. Drop the "
            "instruments that add nothing to the exogenous terms."
        )
    constant = design.basis.constant
    if constant is not None and constant[list(design.endogenous)].any():
        raise DataError(f"{quoted(endogenous)} cannot stand for the intercept. Keep the intercept.")
    excluded = excluded_names(design)
    if len(excluded) < len(endogenous):
        left_out = [name for name in instruments.collinear if name not in design.collinear]
        raise DataError(
            f"Too few instruments: the model has {len(endogenous)} endogenous "
            f"({quoted(endogenous)}) and {len(excluded)} excluded"
            + (f" ({quoted(excluded)})." if excluded else ".")
            + (f" {quoted(left_out)} added nothing to the other terms." if left_out else "")
            + " Each endogenous column needs an instrument that is not itself in the model, as in "
            "y ~ w + [x1 + x2 ~ z1 + z2]."
        )
    columns, nobs = len(instruments.names) + len(endogenous), design.sampling.nobs
    if nobs <= columns:
        raise TooFewRowsError(
            f"The model and its instruments have {columns:,} columns and only {nobs:,} "
            "observations. Use fewer instruments."
        )
