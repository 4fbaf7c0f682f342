"""A formula as plain data: its expressions, the columns they read, and its terms.

formulaic expands the operators between terms and decides which factors of a term lose their first
level. It sees stand-ins for the expressions, and both its answers are cached, since they cost more
than a small fit.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import chain
from math import comb
from typing import NamedTuple

import formulaic
import pandas as pd

from pyrobcens.core.messages import quoted
from pyrobcens.data.formula.forms import Form, take_apart
from pyrobcens.data.formula.functions import CONSTANTS, FUNCTIONS
from pyrobcens.data.formula.syntax import Node, Parser
from pyrobcens.data.size import MAX_COLUMNS
from pyrobcens.data.table import no_such_column
from pyrobcens.errors import DataError

_FACTOR_MAKERS = ("C", "factor", "as.factor", "ordered", "as.ordered", "relevel")
_LABEL_READERS = (*_FACTOR_MAKERS, "interaction", "as.character", "as.numeric", "as.integer")
# A count of terms may include repeats, so one near the limit is left to the check on the columns.
_MOST_TERMS = 4 * MAX_COLUMNS
# What R writes in a formula, and is an option here.
_INSTEAD = {
    "Surv": "Write the response alone, and give tobit right_censored= or left_censored=; "
    "or give intreg 'low + high ~ x'.",
    "strata": "For a scale in each group, pass scale_formula='~ C(group)'.",
    "cluster": "Pass cluster='name'.",
    "cbind": "For a binomial model, write the successes alone and pass trials='total'.",
}
_OTHER_FUNCTIONS = "NumPy's are there as np.name; compute anything else as a column first."


class Expression(NamedTuple):
    """A column, or `code` that reads the `variables`. The label is what the user typed."""

    label: str
    variables: tuple[str, ...]
    code: Node | None = None

    @classmethod
    def column(cls, name: str) -> Expression:
        return cls(name, (name,))

    @property
    def marks_factor(self) -> bool:
        """Whether this makes a factor of one column, as ``C(k)`` and ``relevel(factor(k))`` do."""
        node = self.code
        while node and node.head == "call" and node.value in _FACTOR_MAKERS and node.args:
            node = node.args[0]
        return node is not None and node.head == "column" and len(self.variables) == 1

    def reads_labels(self, name: str) -> bool:
        """Whether this says what text in a column means, so that '10' and '20' are not in doubt."""
        return self.code is not None and any(
            node.value in _LABEL_READERS and Node("column", value=name) in node.args
            for node in self.code.walk()
        )


Term = tuple[Expression, ...]  # a product; the empty one is the intercept


@dataclass(frozen=True)
class Formula:
    """`absorbed` and `random` group the rows by the cells of some columns. `instruments` has the
    exogenous terms and the excluded instruments, so the `terms` that it lacks are endogenous.
    """

    responses: tuple[Expression, ...]
    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...] = ()
    absorbed: tuple[Term, ...] = ()
    random: Term = ()
    instruments: Formula | None = None

    @classmethod
    def of_columns(cls, names: tuple[str, ...], intercept: bool) -> Formula:
        terms = tuple((Expression.column(name),) for name in names)
        return cls((), ((), *terms) if intercept else terms)

    @cached_property
    def expressions(self) -> tuple[Expression, ...]:
        """The distinct expressions of the right-hand side."""
        return tuple(dict.fromkeys([*(e for term in self.terms for e in term), *self.offsets]))

    @property
    def columns(self) -> set[str]:
        """The names of all the columns that it reads."""
        instruments = self.instruments.expressions if self.instruments else ()
        read = chain(self.responses, self.expressions, instruments, self.random, *self.absorbed)
        return {name for expression in read for name in expression.variables}

    @cached_property
    def forms(self) -> tuple[Form, ...]:
        used: dict[Form, object]
        used = {"absorbed": self.absorbed, "random": self.random, "instruments": self.instruments}
        return tuple(form for form, part in used.items() if part)

    @cached_property
    def endogenous(self) -> tuple[Term, ...]:
        exogenous = {frozenset(term) for term in (self.instruments or self).terms}
        return tuple(term for term in self.terms if frozenset(term) not in exogenous)


@lru_cache(maxsize=256)
def parse(
    text: str, columns: tuple[str, ...], reserved: tuple[str, ...] = (), responses: int = 1
) -> Formula:
    """Parse a formula over these columns. A ``.`` stands for all but the `reserved` ones."""
    parser = Parser(text, columns, FUNCTIONS)
    read = partial(_expression, parser=parser, columns=columns)
    try:
        left, right = parser.formula(responses)
        parts, outcomes = take_apart(right), tuple(map(read, left))
        *absorbed, random = (tuple(map(read, group)) for group in (*parts.absorbed, parts.random))
        brackets = [node for node in parts.terms.walk() if node.head == "instrumented"]
        taken = {
            *reserved,
            *(name for e in chain(outcomes, random, *absorbed) for name in e.variables),
        }
        taken |= {n.value for bracket in brackets for n in bracket.walk() if n.head == "column"}
        free = [name for name in columns if name not in taken]
        sides = [
            _TermAlgebra(free, side).expand(parts.terms, read) for side in range(1 + bool(brackets))
        ]
    except (SyntaxError, RecursionError) as error:
        raise DataError(f"The formula {text!r} cannot be read: {error}") from error
    # The exogenous terms come first, so that both stages code and keep them alike.
    shared = {frozenset(term) for term in sides[0]}
    sides[-1].sort(key=lambda term: frozenset(term) not in shared)
    own, *instruments = (
        replace(_with_offsets(outcomes, terms, text), absorbed=tuple(absorbed)) for terms in sides
    )
    for outcome in (e for e in outcomes if e in chain(random, *absorbed)):
        raise DataError(f"The response {outcome.label!r} also groups the rows in {text!r}.")
    formula = replace(own, random=random, instruments=next(iter(instruments), None))
    _check_instruments(formula, text)
    return formula


def _with_offsets(outcomes: tuple[Expression, ...], terms: list[Term], text: str) -> Formula:
    for outcome in outcomes:
        if (outcome,) in terms:
            raise DataError(f"The response {outcome.label!r} is also a predictor in {text!r}.")
    offsets = [term for term in terms if any(e.code and e.code.value == "offset" for e in term)]
    if any(len(term) > 1 for term in offsets):
        raise DataError(f"An offset cannot be part of an interaction, as it is in {text!r}.")
    terms = [term for term in terms if term not in offsets]
    return Formula(outcomes, tuple(terms), tuple(term[0] for term in offsets))


def _check_instruments(formula: Formula, text: str) -> None:
    """A function of an endogenous variable is endogenous, so it cannot be left as exogenous."""
    if formula.instruments is None:
        return
    exogenous = {name for term in formula.instruments.terms for e in term for name in e.variables}
    doubtful = [
        term for term in formula.endogenous if all(exogenous >= {*e.variables} for e in term)
    ]
    if doubtful or not formula.endogenous:
        names = (":".join(e.label for e in term) for term in doubtful)
        raise DataError(
            f"In {text!r}, {quoted(names) or 'what stands before the inner ~'} is endogenous, yet "
            "its variables are also among the exogenous terms or the instruments. Put every term "
            "that has an endogenous variable before the inner ~, as in [x + x:w ~ z + z:w]."
        )


def _expression(node: Node, parser: Parser, columns: tuple[str, ...]) -> Expression:
    for part in node.walk():
        if part.head == "instrumented":
            raise SyntaxError("[x ~ z] is a term of its own. Write [log(x) ~ z], not log([x ~ z]).")
        if part.head == "call" and part.value not in FUNCTIONS:
            advice = _INSTEAD.get(part.value, _OTHER_FUNCTIONS)
            raise DataError(f"Formulas have no function {part.value!r}. {advice}")
        known = CONSTANTS if part.head == "name" and part is not node else parser.columns
        if part.head in ("name", "column") and part.value not in known:
            raise no_such_column(part.value, columns)
    if node.head == "column":
        return Expression.column(node.value)
    variables = tuple(dict.fromkeys(part.value for part in node.walk() if part.head == "column"))
    label = parser.spelling[node]
    if not variables:
        raise DataError(f"{label!r} reads no column, but must give one value for each row.")
    return Expression(
        label.strip("{ }") if label[0] + label[-1] == "{}" else label, variables, node
    )


class _TermAlgebra:
    """Writes a right-hand side for formulaic, with a stand-in for each expression.

    `side` says what ``[x ~ z]`` stands for: 0 for x, and 1 for z.
    """

    def __init__(self, free: list[str], side: int) -> None:
        self.side = side
        self.dot = Node("sum", tuple(Node("column", value=name) for name in free), "+" * len(free))
        self.stand_ins: dict[Node, str] = {}
        self.intercept = True

    def expand(self, node: Node, read: Callable[[Node], Expression]) -> list[Term]:
        """The products that the right-hand side stands for."""
        text, count = self._sum(Node("sum", (node,), "+"), removed=False)
        if count > _MOST_TERMS:
            raise DataError(
                f"The formula expands to about {count:,} terms, and the limit is {MAX_COLUMNS:,}."
            )
        named = {name: read(node) for node, name in self.stand_ins.items()}
        terms = formulaic.Formula(f"0 + {text}")
        return [()] * self.intercept + [
            tuple(named[str(f)] for f in term.factors) for term in terms
        ]

    def _write(self, node: Node, removed: bool = False) -> tuple[str, int]:
        """A node as text, and an upper bound on its number of terms."""
        if node.head == "sum" or node == Node("name", value="."):
            return self._sum(node if node.args else self.dot, removed)
        if node.head in ("column", "name", "call", "member", "method", "subscript"):
            return self.stand_ins.setdefault(node, f"e{len(self.stand_ins)}"), 1
        if node.head in ("*", ":", "/"):
            (a, m), (b, n) = map(self._write, node.args)
            return f"({a} {node.head} {b})", {"*": m + n + m * n, ":": m * n, "/": m + n}[node.head]
        if node.head == "%in%":  # formulaic's own would add the main effects of b
            (a, m), (b, _) = map(self._write, node.args)
            within = (str(f) for term in formulaic.Formula(f"0 + {b}") for f in term.factors)
            return f"({':'.join([a, *within])})", m
        if node.head == "^" and isinstance(order := node.args[1].value, int) and order > 0:
            a, m = self._write(node.args[0])
            orders = range(1, max(min(order, m), 1) + 1)
            return f"({' * '.join(a for _ in orders)})", sum(comb(m, k) for k in orders)
        if node.head == "instrumented":
            return self._instrumented(node)
        raise SyntaxError("put arithmetic and comparisons inside I(), as in I(2 * x) or I(x > 0).")

    def _instrumented(self, node: Node) -> tuple[str, int]:
        intercept, inner = self.intercept, node.args[self.side]
        if any(part.head == "instrumented" for part in inner.walk()):
            raise SyntaxError("one [x ~ z] cannot stand inside another.")
        written = self._write(inner)
        self.intercept = intercept  # both stages share the outer formula's
        return written

    def _sum(self, node: Node, removed: bool) -> tuple[str, int]:
        text, count = ["nothing - nothing"], 0
        for sign, operand in zip(node.value, node.args, strict=True):
            removes = removed != (sign == "-")
            if operand.head == "constant" and operand.value in (0, 1):
                self.intercept = bool(operand.value) != removes
                continue
            written, terms = self._write(operand, removes)
            text.append(f"{sign} {written}")
            count += terms
        return f"({' '.join(text)})", count


Coded = tuple[tuple[Expression, bool], ...]  # each with whether it loses its first level


@lru_cache(maxsize=256)
def code_terms(
    terms: tuple[Term, ...], factors: frozenset[Expression]
) -> tuple[tuple[Coded, ...], ...]:
    """For each term, the products of coded expressions that add to the span of earlier terms."""
    if not factors:
        return tuple((tuple((e, False) for e in term),) for term in terms)
    names = {e: f"e{k}" for k, e in enumerate(dict.fromkeys(e for term in terms for e in term))}
    # The coding depends only on which expressions are factors, so factors of two levels reveal it:
    # the names of the columns have e0[T.1] for one that loses a level, and otherwise e0[0], e0[1].
    stand_in = pd.DataFrame(
        {name: pd.Categorical([0, 1]) if e in factors else [0.0, 1.0] for e, name in names.items()}
    )
    written = [":".join(names[e] for e in term) or "1" for term in terms]
    in_order = formulaic.Formula(written, _ordering="none")
    spec = formulaic.model_matrix(in_order, stand_in, output="numpy").model_spec
    expression = {name: e for e, name in names.items()}

    def coded(column: str) -> Coded:
        parts = [] if column == "Intercept" else [p.partition("[") for p in column.split(":")]
        return tuple((expression[name], level == "T.1]") for name, _, level in parts)

    return tuple(
        tuple(dict.fromkeys(coded(spec.column_names[j]) for j in columns))
        for columns in spec.term_indices.values()
    )
