"""Expressions in a fit's parameters, read by the formula parser, with exact derivatives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.data.formula.names import find
from pyrobcens.data.formula.syntax import Node, Parser
from pyrobcens.errors import DataError, DataWarning, warn
from pyrobcens.results.hypotheses import position_of
from pyrobcens.results.parameters import Parameters, chained


def _density(x: Floats) -> Floats:
    return np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)


#: Each function, and its derivative given its argument x and its value y.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], Callable[[Floats, Floats], Any]]] = {
    "exp": (np.exp, lambda x, y: y),
    "expm1": (np.expm1, lambda x, y: y + 1),
    "log": (np.log, lambda x, y: 1 / x),
    "log1p": (np.log1p, lambda x, y: 1 / (1 + x)),
    "log2": (np.log2, lambda x, y: 1 / (x * np.log(2))),
    "log10": (np.log10, lambda x, y: 1 / (x * np.log(10))),
    "sqrt": (np.sqrt, lambda x, y: 1 / (2 * y)),
    "abs": (np.abs, lambda x, y: np.sign(x)),
    "tanh": (np.tanh, lambda x, y: 1 - y**2),
    "atanh": (np.arctanh, lambda x, y: 1 / (1 - x**2)),
    "gamma": (special.gamma, lambda x, y: y * special.digamma(x)),
    "dnorm": (_density, lambda x, y: -x * y),
    "pnorm": (special.ndtr, lambda x, y: _density(x)),
    "qnorm": (special.ndtri, lambda x, y: 1 / _density(y)),
    "plogis": (special.expit, lambda x, y: y * (1 - y)),
    "qlogis": (special.logit, lambda x, y: 1 / (x * (1 - x))),
}
#: Each operator, and its derivatives in its operands a and b.
_OPERATORS: dict[str, tuple[Callable[..., Any], Callable[[Floats, Floats], Any]]] = {
    "*": (np.multiply, lambda a, b: (b, a)),
    "/": (np.divide, lambda a, b: (1 / b, -a / b**2)),
    "^": (np.power, lambda a, b: (b * a ** (b - 1), a**b * np.log(a))),
}


def estimate_row(parameters: Parameters, text: str, label: str, alpha: float) -> pd.DataFrame:
    """The expression `text`, with its error by the delta method."""
    tree = _Reader.read(text, parameters)
    with np.errstate(all="ignore"):
        value, slopes = _evaluate(tree, parameters.values)
        slopes = np.broadcast_to(slopes, (1, len(parameters.values)))
        if np.isfinite(slopes).all() and parameters.limiting(slopes)[0] != 0:
            limits = parameters.values + parameters.limiting(np.eye(slopes.size))
            value, slopes = _evaluate(tree, limits)[0], slopes * np.nan
        elif not np.isfinite(value):
            raise DataError(f"{text!r} is not a finite number at the estimates.")
        gradient = chained(slopes, parameters.gradients)[0]
    unknown = np.isnan(parameters.gradients).any(axis=1) & (np.nan_to_num(slopes[0]) != 0)
    if unknown.any():
        name = parameters.names[unknown.argmax()]
        warn(f"This fit has no standard error for {name}, and so none for {text!r}.", DataWarning)

    def quantity(changes: Floats) -> Floats:
        return np.array([_evaluate(tree, values)[0] for values in parameters.moved(changes).T])

    return parameters.row(float(value), gradient, quantity, label, alpha)


@dataclass(frozen=True)
class _Reader:
    parser: Parser
    parameters: Parameters

    @classmethod
    def read(cls, text: str, parameters: Parameters) -> Node:
        """The tree of an expression, in which a "parameter" has its position for a value."""
        if not isinstance(text, str):
            raise DataError(f"An expression is text, such as 'a / b', not {text!r}.")
        parser = Parser(text, parameters.names, [f"np.{name}" for name in _FUNCTIONS])
        try:
            if any(token[0] in ("~", "=") for token in parser.tokens):
                raise SyntaxError("it has no '=' or '~'. To test a = b, estimate a - b.")
            return cls(parser, parameters)._resolved(parser.formula(1)[1])
        except (SyntaxError, RecursionError) as error:
            raise DataError(f"The expression {text!r} cannot be read: {error}") from error

    def _resolved(self, node: Node) -> Node:
        names, terms = self.parameters.names, self.parameters.terms
        if node.head == ":" and (signed := _without_sign(node)):
            return Node("sum", (self._resolved(signed[1]),), signed[0])
        spelt, function = self._spelling(node), str(node.value).removeprefix("np.")
        is_call = node.head == "call" and len(node.args) == 1 and function in _FUNCTIONS
        if spelt and not find(spelt, names, terms):
            if spelt == "pi":
                return Node("constant", value=np.pi)
            if node.head == "call" and not is_call and node.value not in ("I", "C"):
                raise SyntaxError(
                    f"{spelt!r} is not a coefficient, nor one of these functions of one argument: "
                    f"{', '.join(_FUNCTIONS)}."
                )
            spelt = None if is_call else spelt
        if spelt:
            return Node("parameter", value=position_of(spelt, names, terms))
        if node.head == "constant" and not isinstance(node.value, str):
            return node
        if not (is_call or node.head == "sum" or node.head in _OPERATORS):
            raise SyntaxError("use + - * / ^ and functions, and put odd names in `backticks`.")
        operands = tuple(map(self._resolved, node.args))
        return Node(node.head, operands, function if is_call else node.value)

    def _spelling(self, node: Node) -> str | None:
        """The text of what may be a name, such as ``g[T.b]:log(x)``."""
        if node.head in ("column", "name"):
            return str(node.value)
        if node.head == ":":
            first, second = map(self._spelling, node.args)
            return first and second and f"{first}:{second}"
        is_name = node.head in ("call", "subscript", "member", "method")
        return self.parser.spelling.get(node) if is_name else None


def _without_sign(node: Node) -> tuple[Any, Node] | None:
    """R reads ``-a:b`` as ``(-a):b``, but here it is minus the coefficient ``a:b``."""
    if node.head == "sum" and len(node.args) == 1:
        return node.value, node.args[0]
    signed = _without_sign(node.args[0]) if node.head == ":" else None
    return signed and (signed[0], Node(":", (signed[1], node.args[1])))


def _evaluate(node: Node, values: Floats) -> tuple[Any, Any]:
    """The value, and its derivatives in the parameters."""
    if node.head == "constant":
        return np.float64(node.value), 0.0
    if node.head == "parameter":
        return values[node.value], 1.0 * (np.arange(len(values)) == node.value)
    operands, inner = zip(*(_evaluate(operand, values) for operand in node.args), strict=True)
    if node.head == "sum":
        outer = [-1.0 if sign == "-" else 1.0 for sign in node.value]
        value = np.dot(outer, operands)
    elif node.head == "call":
        function, derivative = _FUNCTIONS[node.value]
        value = function(*operands)
        outer = [derivative(operands[0], value)]
    else:
        function, derivative = _OPERATORS[node.head]
        value, outer = function(*operands), derivative(*operands)
    # A constant exponent of a negative base has no derivative, and needs none.
    return value, sum(np.where(d == 0, 0.0, a * d) for a, d in zip(outer, inner, strict=True))
