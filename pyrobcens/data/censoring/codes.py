"""The words and letters with which a laboratory qualifies a result, as in ``ND`` or ``UJ``."""

import re
from typing import NamedTuple

from pyrobcens.data.censoring.response import Status


class Code(NamedTuple):
    """What a qualifier says of a result, and which of the laboratory's limits it refers to."""

    status: Status
    limit: str | None = None


# Each word is in lower case, without spaces or punctuation. Synonyms share a line.
_WORDS = {
    Code(Status.LEFT, "detection"): "nd bdl bld blod bmdl nondetect nondetected notdetected "
    "undetected belowdetection belowdetectionlimit belowlod belowdl",
    Code(Status.LEFT, "quantification"): "bql blq bloq blloq belowloq belowlloq",
    Code(Status.LEFT, "reporting"): "brl belowreportinglimit",
    Code(Status.LEFT): "u uj ju ub bu lt lessthan",
    Code(Status.RIGHT, "count"): "tntc toonumeroustocount",
    Code(Status.RIGHT, "quantification"): "alq aloq aql",
    Code(Status.RIGHT): "gt greaterthan",
    # Estimated, beyond the calibration, also found in a blank, diluted: all were measured.
    Code(Status.EXACT): "= j j+ e b d jb bj dj jd eb be detect detected",
}
_CODES = {word: code for code, words in _WORDS.items() for word in words.split()}
_LIMIT_NAMES = {
    **dict.fromkeys(("lod", "llod", "dl", "mdl", "ld", "nd", "detectionlimit"), "detection"),
    **dict.fromkeys(("loq", "lloq", "uloq", "ql", "pql", "lq"), "quantification"),
    **dict.fromkeys(("rl", "mrl", "lor", "reportinglimit"), "reporting"),
}
_SIGNS = {
    **dict.fromkeys(("<=", "=<", "<", "≤", "\uff1c"), Status.LEFT),
    **dict.fromkeys((">=", "=>", ">", "≥", "\uff1e"), Status.RIGHT),
}
SIGN = re.compile("|".join(_SIGNS))
FOOTNOTE = re.compile(r"[*†‡]")
_PUNCTUATION = re.compile(r"[\s._/,:;@()\[\]*†‡-]")
_SEPARATOR = re.compile(r"[\s,:;@()\[\]]+")


def read_code(text: str) -> Code | None:
    """The meaning of the signs and words in `text`, or None if one is unknown or they clash."""
    signs = [Code(_SIGNS[sign]) for sign in SIGN.findall(text)]
    text = SIGN.sub(" ", text.casefold())
    whole = _squeezed(text)
    known = whole in _CODES or whole in _LIMIT_NAMES
    words = [word for word in map(_squeezed, [whole] if known else _SEPARATOR.split(text)) if word]
    codes = signs + [_CODES[word] for word in words if word in _CODES]
    sides = {code.status for code in codes} - {Status.EXACT}
    names = [_LIMIT_NAMES.get(word) for word in words if word not in _CODES]
    if None in names or len(sides) > 1 or (names and not sides):
        return None
    limit = next(filter(None, [*names, *(code.limit for code in codes)]), None)
    return Code(sides.pop() if sides else Status.EXACT, limit)


def _squeezed(text: str) -> str:
    return _PUNCTUATION.sub("", text)
