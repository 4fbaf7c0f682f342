"""Terms and coefficients are named as they were typed, and found under any equivalent spelling."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

_LITERAL = re.compile(r"""("[^"]*"|'[^']*'|\[T\.[^\]]*\])""")
_SPACE_BY_A_SIGN = re.compile(r"\s+(?!\w)|(?<!\w)\s+")
_IN_Q = re.compile(r"""\bQ\((["'])(.*?)\1\)""")
_DECIMAL = re.compile(r"(?<![\w.])(?:(?:\d+\.?\d*|\.\d+)e[-+]?\d+|\d*\.\d+)(?![\w.])")
_CAN_BE_RESPELT = re.compile(r"[-+*/^%<>=!&|,:`]")


def canonical(name: str) -> str:
    """One spelling for names that differ in spacing, quotes, ``**`` or the order of ``a:b``."""
    pieces = _LITERAL.split(_IN_Q.sub(r"\2", name))
    for k in range(0, len(pieces), 2):
        piece = _SPACE_BY_A_SIGN.sub("", pieces[k].replace("`", "")).replace("**", "^")
        pieces[k] = _DECIMAL.sub(lambda number: str(float(number[0])), piece)
    return ":".join(sorted(_parts_of_a_product("".join(pieces).replace("'", '"'))))


def _parts_of_a_product(text: str) -> list[str]:
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == ":" and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def spelt_as(typed: str, known: Iterable[str]) -> str | None:
    """The known name that `typed` is a spelling of, if there is just one."""
    known = list(known)
    if typed in known:
        return typed
    wanted = canonical(typed)
    matches = {name for name in known if canonical(name) == wanted}
    return matches.pop() if len(matches) == 1 else None


def find(typed: str, names: Sequence[str], terms: Mapping[str, list[int]]) -> list[int]:
    """The positions of the coefficient, or else of the term, that has this name; or none."""
    name = spelt_as(typed, [*names, *terms])
    return [] if name is None else [names.index(name)] if name in names else terms[name]


class _NameIndex(pd.Index):
    def _known(self, key: Any) -> Any:
        if not isinstance(key, str) or super().__contains__(key):
            return key
        return spelt_as(key, map(str, self)) or key

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(self._known(key))

    def get_loc(self, key: Any) -> Any:
        return super().get_loc(self._known(key))

    def get_indexer_for(self, target: Any) -> Any:  # type: ignore[misc]
        return self.get_indexer(pd.Index([self._known(key) for key in target]))


def name_index(names: Iterable[str], title: str | None = None) -> pd.Index:
    """An index of coefficients in which any spelling of a name finds it."""
    names = list(names)
    if not _CAN_BE_RESPELT.search("".join(names)):
        return pd.Index(names, name=title)
    index: pd.Index = pd.Index(names, dtype=object, name=title)
    index.__class__ = _NameIndex  # pandas' constructor returns no subclass
    return index
