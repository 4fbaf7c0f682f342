"""A formula as plain data: its expressions, the columns they read, and its terms.

formulaic parses the text and decides which factors of a term lose their first level. Both answers
are cached, since they cost more than a small fit.
"""

from __future__ import annotations

import ast
import builtins
import keyword
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import comb
from typing import Any, NamedTuple

import formulaic
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from pyrobcens.data.formula.functions import FUNCTIONS
from pyrobcens.data.size import MAX_COLUMNS
from pyrobcens.data.table import no_such_column
from pyrobcens.data.text import tidy
from pyrobcens.errors import DataError

_QUOTED = r"""("[^"]*"|'[^']*'|`[^`]*`)"""


class Expression(NamedTuple):
    """A column, or Python `code` in which ``_0``, ``_1``, ... stand for the `variables`."""

    label: str
    variables: tuple[str, ...]
    code: str | None = None

    @classmethod
    def column(cls, name: str) -> Expression:
        return cls(name, (name,))

    @property
    def marks_factor(self) -> bool:
        """Whether this is ``C(column)`` or ``factor(column)``, with or without options."""
        return bool(self.code and re.match(r"(C|factor)\(_0[,)]", self.code))


Term = tuple[Expression, ...]  # a product; the empty one is the intercept


@dataclass(frozen=True)
class Formula:
    responses: tuple[Expression, ...]
    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...] = ()

    @classmethod
    def of_columns(cls, names: tuple[str, ...], intercept: bool) -> Formula:
        terms = tuple((Expression.column(name),) for name in names)
        return cls((), ((), *terms) if intercept else terms)

    @cached_property
    def expressions(self) -> tuple[Expression, ...]:
        """The distinct expressions of the right-hand side."""
        return tuple(dict.fromkeys([*(e for term in self.terms for e in term), *self.offsets]))


@lru_cache(maxsize=256)
def parse(text: str, columns: tuple[str, ...], reserved: tuple[str, ...] = ()) -> Formula:
    """Parse a formula over these columns. A ``.`` stands for all but the `reserved` ones."""
    source = _as_python(text, columns)
    free = [name for name in columns if name not in reserved]
    try:
        parsed = _formulaic_parse(source, free)
        sides = (parsed.lhs, parsed.rhs) if hasattr(parsed, "lhs") else ((), parsed)
        responses, terms = ([_term(term, columns) for term in side] for side in sides)
        # formulaic misses a response that is dotted or quoted inside a call.
        left = {name for term in responses for e in term for name in e.variables}
        if "." in source and left.intersection(free):
            parsed = _formulaic_parse(source, [name for name in free if name not in left])
            terms = [_term(term, columns) for term in parsed.rhs]
    except (FormulaicError, SyntaxError) as error:
        reason = re.sub(r"\x1b\[[\d;]*m", "", str(error)).splitlines()[0]
        raise DataError(f"The formula {text!r} cannot be read: {reason}") from error
    if any(len(term) != 1 for term in responses):
        raise DataError(f"Put arithmetic on the response of {text!r} inside I(), as in I(y / 10).")
    offsets = [term for term in terms if any((e.code or "").startswith("offset(") for e in term)]
    if any(len(term) > 1 for term in offsets):
        raise DataError(f"An offset cannot be part of an interaction, as it is in {text!r}.")
    return Formula(
        tuple(term[0] for term in responses),
        tuple(term for term in terms if term not in offsets),
        tuple(term[0] for term in offsets),
    )


def _as_python(text: str, columns: tuple[str, ...]) -> str:
    """Mend what Python would misread: ``^``, which is a power as in R, and names like ``yield``."""

    def mend(match: re.Match[str]) -> str:
        word = match[0].strip("`")
        if word in columns and (spelt := _spelt_out(word)) != word:
            return f"`{spelt} `" if spelt.isidentifier() else f"`{spelt}`"
        if keyword.iskeyword(word) and word in columns:
            return f"`{word} `"  # the space makes formulaic treat it as a name to protect
        if word.isidentifier():
            return word  # formulaic would put the quotes back around every look-alike
        return "**" if match[0] == "^" else match[0]

    return re.sub(_QUOTED + r"|\^|[\w.]+", mend, text)


def _spelt_out(name: str) -> str:
    """Python rewrites or refuses signs such as micro and squared in names, so they go by code."""
    return "".join(
        sign if unicodedata.is_normalized("NFKC", sign) else f"_unicode{ord(sign):06x}_"
        for sign in name
    )


def _formulaic_parse(source: str, available: list[str]) -> Any:
    parser = DefaultFormulaParser(feature_flags={"twosided"})
    context = {"__formulaic_variables_available__": available}
    if "**" in source or source.count("*") > 2 or len(available) > MAX_COLUMNS:
        # Expanding a * b * ... takes time that doubles with each factor. The count may include
        # repeats, so one that is near the limit is left to the exact check on the columns.
        count = _most_terms(parser.get_ast(source, context=dict(context)), len(available))
        if count > 4 * MAX_COLUMNS:
            raise DataError(
                f"The formula expands to about {count:,} terms, and the limit is {MAX_COLUMNS:,}."
            )
    return formulaic.Formula(source, _parser=parser, _context=context)


def _most_terms(node: Any, columns: int) -> int:
    """An upper bound on the number of terms that a node of formulaic's syntax tree expands to."""
    total, nodes = 0, [node]
    while nodes:  # a long sum is too deep a tree to recurse on
        node = nodes.pop()
        symbol = node.operator.symbol if hasattr(node, "operator") else None
        if symbol in ("*", ":"):
            a, b = (_most_terms(side, columns) for side in node.args)
            total += a * b + (a + b) * (symbol == "*")
        elif symbol == "**" and str(node.args[1]).isdigit():
            a, order = _most_terms(node.args[0], columns), int(str(node.args[1]))
            total += sum(comb(a, k) for k in range(1, min(order, a, 20) + 1))
        elif symbol in (None, "."):
            total += columns if symbol else 1
        else:
            nodes += node.args
    return total


def _term(term: Any, columns: tuple[str, ...]) -> Term:
    expressions = []
    for factor in term.factors:
        method = factor.eval_method.value
        text = re.sub(r"_unicode(0[0-9a-f]{5})_", lambda m: chr(int(m[1], 16)), factor.expr)
        if method == "lookup":
            if tidy(text) not in columns:
                raise no_such_column(text, columns)
            expressions.append(Expression.column(tidy(text)))
        elif method == "python":
            expressions.append(_compile(text, columns))
        elif text != "1":
            raise DataError(f"Put arithmetic such as {str(term)!r} inside I(), as in I(2 * x).")
    return tuple(expressions)


def _compile(label: str, columns: tuple[str, ...]) -> Expression:
    """Replace each column's name by a placeholder, so that no name is ever evaluated."""
    source = re.sub(_QUOTED, lambda m: f"Q({m[1][1:-1]!r})" if m[1][0] == "`" else m[1], label)
    finder = _ColumnFinder(columns)
    code = ast.unparse(finder.visit(ast.parse(source, mode="eval")))
    return Expression(re.sub(r"`(\w+) `", r"\1", label), tuple(finder.found), code)


class _ColumnFinder(ast.NodeTransformer):
    def __init__(self, columns: tuple[str, ...]) -> None:
        self.columns = columns
        self.found: dict[str, int] = {}

    def placeholder(self, name: str) -> ast.Name:
        if name not in self.columns:
            raise no_such_column(name, self.columns)
        return ast.Name(f"_{self.found.setdefault(name, len(self.found))}")

    def visit_Name(self, node: ast.Name) -> ast.AST:
        known = node.id in FUNCTIONS or node.id in ("int", "float", "str", "bool")
        return node if known and node.id not in self.columns else self.placeholder(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dotted = ast.unparse(node)  # R's names, such as Air.Flow
        return self.placeholder(dotted) if dotted in self.columns else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        if not isinstance(function, ast.Name):
            return self.generic_visit(node)
        if function.id == "Q" and node.args and isinstance(node.args[0], ast.Constant):
            return self.placeholder(tidy(node.args[0].value))
        if function.id not in FUNCTIONS and not hasattr(builtins, function.id):
            raise DataError(
                f"Formulas have no function {function.id!r}. NumPy's are there as np.name; "
                "compute anything else as a column first."
            )
        # A function keeps its meaning even if a column shares its name.
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node


Coded = tuple[tuple[Expression, bool], ...]  # each with whether it loses its first level


@lru_cache(maxsize=256)
def code_terms(
    terms: tuple[Term, ...], factors: frozenset[Expression]
) -> tuple[tuple[Coded, ...], ...]:
    """For each term, the products of coded expressions that add to the span of earlier terms."""
    if not factors:
        return tuple((tuple((e, False) for e in term),) for term in terms)
    names = {e: f"e{k}" for k, e in enumerate(dict.fromkeys(e for term in terms for e in term))}
    # The coding depends only on which expressions are factors, so two invented rows reveal it.
    stand_in = pd.DataFrame(
        {name: pd.Categorical([0, 1]) if e in factors else [0.0, 1.0] for e, name in names.items()}
    )
    spec = [":".join(names[e] for e in term) or "1" for term in terms]
    matrix = formulaic.Formula(spec, _ordering="none").get_model_matrix(stand_in, output="numpy")
    expression = {name: e for e, name in names.items()}
    return tuple(
        tuple(
            tuple((expression[f.factor.factor.expr], f.reduced) for f in product.factors)
            for product in entry.scoped_terms
        )
        for entry in matrix.model_spec.structure
    )
