"""The parts of a formula that change the form of the model: effects and instruments."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from pyrobcens.core.messages import listed
from pyrobcens.data.formula.syntax import Node
from pyrobcens.errors import DataError

Form = Literal["absorbed", "random", "instruments"]

# What each form is called, and the estimators that fit it.
_FORMS: dict[Form, tuple[str, tuple[str, ...]]] = {
    "absorbed": ("absorbed effects, as in y ~ x | g", ("tobit", "intreg", "ols", "m", "mm")),
    "random": ("a random intercept, as in y ~ x + (1 | g)", ("tobit", "intreg")),
    "instruments": ("instruments, as in y ~ [x ~ z]", ("tobit", "ols", "m", "mm")),
}
_BARS = ("|", "||")
_ONE = Node("constant", value=1)


class Parts(NamedTuple):
    """A right-hand side taken apart. A grouping is the columns whose cells are its levels."""

    terms: Node
    absorbed: tuple[tuple[Node, ...], ...]
    random: tuple[Node, ...]


def take_apart(right: Node) -> Parts:
    """Separate ``| a + b`` and ``(1 | g)`` from the terms."""
    absorbed: tuple[tuple[Node, ...], ...] = ()
    if right.head in _BARS and not right.value:
        right, effects = right.args
        if right.head in _BARS and not right.value:
            raise SyntaxError("it has two bars. Absorb several factors as y ~ x | firm + year.")
        signed = list(_signed(effects))
        if any(sign == "-" for sign, _ in signed):
            raise SyntaxError("join absorbed factors with +, as in y ~ x | firm + year.")
        absorbed = tuple({frozenset(g): g for _, n in signed for g in [_grouping(n)]}.values())
    signed = list(_signed(right))
    bars = [(sign, node) for sign, node in signed if node.head in _BARS]
    if not bars:
        return Parts(right, absorbed, ())
    (sign, bar), *more = bars
    if more or sign == "-" or bar.args[0] != _ONE or bar.args[1].head == "/":
        raise SyntaxError(
            "the only random effect is one intercept, as in y ~ x + (1 | g). For 'a or b', "
            "write I(a | b)."
        )
    signs, rest = zip(("+", _ONE), *(pair for pair in signed if pair[1] is not bar), strict=True)
    return Parts(Node("sum", rest, signs), absorbed, _grouping(bar.args[1]))


def describe(form: Form) -> str:
    return _FORMS[form][0]


def require_supported(used: Collection[Form], supported: Collection[Form]) -> None:
    for form in used:
        if form not in supported:
            what, estimators = _FORMS[form]
            dummies = " For a dummy for each group, write C(g)." * (form != "instruments")
            raise DataError(
                f"This estimator cannot fit {what}. Those that can are {listed(estimators)}."
                + dummies
            )
    if "random" in used and len(used) > 1:
        raise DataError(
            "A random intercept cannot be combined with absorbed effects or instruments. A factor "
            "with few levels can enter as dummies, as in y ~ x + C(year) + (1 | g)."
        )


def _signed(node: Node) -> Iterator[tuple[str, Node]]:
    return zip(node.value, node.args, strict=True) if node.head == "sum" else iter([("+", node)])


def _grouping(node: Node) -> tuple[Node, ...]:
    """The columns of ``g``, ``factor(g)``, ``a:b`` or fixest's ``a^b``."""
    if node.head in (":", "^"):
        return tuple(dict.fromkeys(column for side in node.args for column in _grouping(side)))
    if node.head == "call" and node.value in ("C", "factor", "as.factor") and len(node.args) == 1:
        return _grouping(node.args[0])
    if node.head not in ("column", "name"):
        raise SyntaxError(
            "after | come columns that group the rows, as in y ~ x | firm + state^year. Compute "
            "any other grouping as a column first. For 'a or b', write I(a | b); for instruments, "
            "y ~ w + [x ~ z]."
        )
    return (node,)
