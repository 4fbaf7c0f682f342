"""Whether cells of text are dates, as spreadsheets, databases and statistics packages save them."""

import re
from collections.abc import Sequence

from pyrobcens.data.text import MISSING

_DAY, _MONTH = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:0?[1-9]|1[0-2])"
_YEAR = r"(?:1[6-9]|2[0-2])\d\d"
_ANY_YEAR = rf"(?:{_YEAR}|'?\d\d)"
_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WORD = r"[^\W\d_]{3,}\.?"  # beside a day and a year, a month in any language
_NTH = rf"{_DAY}(?:st|nd|rd|th|er|\.)?"
_MARK, _GAP = r" ?[-/.] ?", r"(?:[-/.,]? ?| of | de )"
_CLOCK = r"\d\d?[:.h]\d\d(?:[:.]\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?"
_ZONE = r"(?: ?(?:[a-z]{1,5})?(?:[-+]\d\d?(?::?\d\d)?)?)(?: ?[(\[].*[)\]])?"

_DAYS = (
    rf"{_YEAR}{_MARK}{_MONTH}{_MARK}{_DAY}\.?",  # 2021-03-04
    rf"(?:{_DAY}{_MARK}{_MONTH}|{_MONTH}{_MARK}{_DAY}){_MARK}{_ANY_YEAR}",  # 4.3.2021, 3/4/21
    rf"\d\d{_MARK}{_MONTH}{_MARK}{_DAY}",  # 95/03/04
    rf"(?:{_YEAR}_{_MONTH}_{_DAY}|\d\d?_\d\d?_{_YEAR})",
    rf"(?:{_YEAR} \d\d? \d\d?|\d\d? \d\d? {_YEAR})",
    rf"{_NTH}{_GAP}{_NAME}(?:{_GAP}{_ANY_YEAR})?",  # 04mar2021, 4th March 2021, 4-Mar
    rf"{_NAME}{_GAP}{_NTH}(?:[-/.,]? |[-/.,]){_ANY_YEAR}",  # March 4, 2021
    rf"{_YEAR}{_GAP}{_NAME}{_GAP}{_DAY}",  # 2021-Mar-04
    rf"{_NTH}(?: de)? {_WORD},?(?: de)? {_YEAR}",  # 4. März 2021
    rf"{_YEAR}[年년] ?{_MONTH}[月월](?: ?{_DAY}[日일])?",
)
_OTHERS = (
    rf"{_YEAR}\d{{4}}[t _-]\d{{4,6}}{_ZONE}",  # 20210304T103000Z
    rf"{_WORD} {_NAME} {_DAY} {_CLOCK}{_ZONE} {_YEAR}",  # Thu Mar 4 10:30:00 2021
    rf"{_YEAR}[-/m]{_MONTH}|{_MONTH}[-/]{_YEAR}",  # 2021-03, 2021m3
    rf"{_NAME}(?:[-/.,]? ?{_YEAR}|[-/ ]'?\d\d?|\d\d)|{_YEAR}{_GAP}{_NAME}",  # Mar-21, 2021 March
    rf"{_YEAR}[- :]?(?:q[1-4]|w\d\d?(?:-\d)?)|q[1-4][- /]?{_YEAR}",  # 2021Q1, 2021-W09
)
_DATE = re.compile(
    rf"(?:{_WORD},? )?(?:{'|'.join(_DAYS)})(?:(?:,? |t|:|_| at ){_CLOCK}{_ZONE}|z)?"
    rf"|{'|'.join(_OTHERS)}",
    re.IGNORECASE,
)
# So many distinct cells are judged, and none longer than any date.
_SAMPLE, _LONGEST = 1000, 80


def dates_among(cells: Sequence[str]) -> list[str]:
    """Those of these distinct tidy cells that are dates, if at least half are."""
    sample = [cell for cell in cells[:_SAMPLE] if cell not in MISSING]
    dates = [cell for cell in sample if len(cell) <= _LONGEST and _DATE.fullmatch(cell)]
    return dates if 2 * len(dates) >= len(sample) else []
