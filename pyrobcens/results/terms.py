"""Tests of whole terms that respect marginality: type II (Nelder 1977; Fox and Weisberg 2019).

A term is tested in the model that lacks every term that contains it. Both that model and the one
without the term too are subspaces, which no coding of the factors changes.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from pyrobcens.core.arrays import Floats
from pyrobcens.data.design import Design
from pyrobcens.data.formula.names import spelt_as
from pyrobcens.errors import DataError
from pyrobcens.results.aliases import Aliases

# Singular values below this share of the largest are zero.
_RANK = 1e-7


def terms_named(design: Design, hypothesis: Any) -> list[str]:
    """The terms that a hypothesis names, if it has nothing else, and not the intercept."""
    parts = list(hypothesis) if pd.api.types.is_list_like(hypothesis) else [hypothesis]
    known = [term for term in design.encoder.terms if term != "Intercept"]
    found = [spelt_as(part.strip(), known) if isinstance(part, str) else None for part in parts]
    return [] if None in found else list(dict.fromkeys(filter(None, found)))


def type_two(design: Design, tested: Collection[str], aliases: Aliases) -> tuple[Floats, Floats]:
    """R and H: the `tested` terms are absent if ``R b = 0``, given ``H b = 0``."""
    members: dict[str, set[Any]] = {}
    for block in design.encoder.blocks:
        members.setdefault(block.term, set()).update(block.expressions)
    higher = {
        term
        for term, own in members.items()
        if term not in tested and any(members[k] < own for k in tested)
    }
    H, both = _absence(design, higher, aliases), _absence(design, {*higher, *tested}, aliases)
    R = both[~(both @ H.T).any(axis=1)]
    if len(R) != len(both) - len(H):  # as when a cell is empty
        R = np.linalg.svd(both - both @ H.T @ H)[2][: len(both) - len(H)]
    return R * design.basis.spread, H * design.basis.spread


def term_restrictions(design: Design, hypothesis: Any) -> tuple[Floats, Floats] | None:
    """`type_two`, if the hypothesis is one of terms."""
    if not (tested := terms_named(design, hypothesis)):
        return None
    R, H = type_two(design, tested, Aliases.of(design))
    if not len(R):
        raise DataError(f"There is nothing to test: the other terms span {', '.join(tested)}.")
    return R, H


def _absence(design: Design, terms: Collection[str], aliases: Aliases) -> Floats:
    """Orthonormal restrictions on coefficients times spreads that leave the other terms' span."""
    p, positions = len(design.names), aliases.encoder.terms
    own = [j for term in terms for j in positions[term] if j < p]
    others = [js for term, js in positions.items() if term not in terms]
    spanned = [aliases.combinations[:, j - p] for js in others for j in js if j >= p]
    transforms, constant = design.encoder.transforms, design.basis.constant
    if constant is not None and any(  # a factor that is left spans the constant, however coded
        block.term not in terms and all(transforms[e].kind == "factor" for e in block.expressions)
        for block in design.encoder.blocks
    ):
        spanned.append(constant)
    size, rows = design.basis.spread, np.eye(p)[own]
    within = [v[own] * size[own] for v in spanned if v[own].any()]
    if not within:
        return rows
    directions = np.array([v / np.linalg.norm(v) for v in within])
    return np.asarray(null_space(directions, _RANK).T @ rows)
