"""The text of a formula as a tree, by R's grammar and with R's precedence (``?Syntax``).

Python's ``**``, ``%``, ``//``, ``~b``, lists, dictionaries and ``x.method()`` are read too. The
parser is Pratt's (1973): each operator takes as operands whatever binds tighter than itself.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from pyrobcens.data.text import tidy

_IN_A_NAME = r"""[^\s!"#$%&'()*+,\-/:;<=>?@\[\\\]^`{|}~]"""
_SLICE = re.compile(r"\[(-?\d*):(-?\d*)\]")  # as in g.str[:2]
_TOKEN = re.compile(
    rf"""(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?L?(?!{_IN_A_NAME}))
    |(?P<name>{_IN_A_NAME}+) |(?P<quoted>`[^`]*`) |(?P<text>"[^"]*"|'[^']*')
    |(?P<sign>{_SLICE.pattern}|%in%|%/%|%%|\*\*|//|&&|\|\||[<>=!]=|\S)""",
    re.VERBOSE,
)

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_LOOSEST_FIRST = (
    ("|", "||"),
    ("&", "&&"),
    ("not",),
    COMPARISONS,
    ("+", "-"),
    ("*", "/", "%", "//"),
    ("%%", "%/%", "%in%"),
    (":",),
    ("negative",),
    ("^", "**"),
)
_BINDING = {sign: k for k, signs in enumerate(_LOOSEST_FIRST, 1) for sign in signs}
_PYTHON_SIGNS = {"**": "^", "%": "%%", "//": "%/%"}


class Node(NamedTuple):
    """An operator with its operands, or one of these:

    ========  ===================  =========================
    head      value                args
    ========  ===================  =========================
    constant  a number or text
    column    its name
    name      any other name
    sum       each operand's sign  the operands
    call      the function's name  the arguments
    keyword   the argument's name  its value
    member    the member's name    its owner
    method    the method's name    its owner, the arguments
    ========  ===================  =========================

    The operator of ``[x ~ z]`` is "instrumented".
    """

    head: str
    args: tuple[Node, ...] = ()
    value: Any = None

    def walk(self) -> Iterator[Node]:
        yield self
        for argument in self.args:
            yield from argument.walk()


def left_side(formula: str) -> str:
    """The text before the ~ of a formula that has one."""
    return formula[: next(t.start() for t in _TOKEN.finditer(formula) if t[0] == "~")]


class Parser:
    """Reads one formula. `spelling` gathers the text of each call and of each response."""

    def __init__(self, text: str, columns: Collection[str], functions: Collection[str]) -> None:
        self.text, self.columns, self.functions = text, frozenset(columns), functions
        self.tokens = list(_TOKEN.finditer(text))
        self.position = 0
        self.spelling: dict[Node, str] = {}

    def formula(self, responses: int) -> tuple[list[Node], Node]:
        """The responses and the right-hand side. Only if two are expected does + separate them."""
        left: list[Node] = []
        if self._next() != "~" and any(token[0] == "~" for token in self.tokens):
            while not left or (responses > 1 and self._accept("+")):
                start = self.position
                left.append(self._expression(_BINDING["+"] if responses > 1 else 0))
                self.spelling[left[-1]] = self._text_from(start)
            self._expect("~")
        else:
            self._accept("~")
        right = self._expression()
        self._expect("")
        return left, right

    def _expression(self, tighter_than: int = 0) -> Node:
        node = self._operand()
        while self._next() not in ("not", "negative") and (
            (binding := _BINDING.get(self._next(), 0)) > tighter_than
        ):
            sign = self._take()[0]
            sign = _PYTHON_SIGNS.get(sign, sign)
            other = self._expression(binding - (sign == "^"))  # a power groups from the right
            if sign in COMPARISONS and self._next() in COMPARISONS:
                raise SyntaxError("comparisons cannot be chained. Write a < x & x < b.")
            if sign not in ("+", "-"):
                node = Node(sign, (node, other))
            elif node.head == "sum":  # kept flat, since a long sum is too deep a tree to recurse on
                node = Node("sum", (*node.args, other), (*node.value, sign))
            else:
                node = Node("sum", (node, other), ("+", sign))
        return node

    def _operand(self) -> Node:
        if self._accept("!"):
            return Node("!", (self._expression(_BINDING["not"]),))
        if self._next() in ("-", "+", "~"):
            sign = self._take()[0]
            operand = self._expression(_BINDING["negative"])
            return Node("!", (operand,)) if sign == "~" else Node("sum", (operand,), (sign,))
        start = self.position
        node = self._atom()
        while self._next().startswith(("[", ".")):
            if ends := _SLICE.fullmatch(self._next()):
                bounds = tuple(int(end) if end else None for end in ends.groups())
                node = Node("method", (node, *(Node("constant", value=b) for b in bounds)), "slice")
                self._take()
            elif self._accept("["):
                node = Node("subscript", (node, *self._arguments("]")))
            else:
                node = self._members(node, self._take()[0].split(".")[1:])
        if node.args:
            self.spelling.setdefault(node, self._text_from(start))
        return node

    def _atom(self) -> Node:
        token = self._take()
        word = token[0]
        if token.lastgroup == "number":
            word = word.rstrip("L")
            return Node("constant", value=int(word) if word.isdigit() else float(word))
        if token.lastgroup == "text":
            return Node("constant", value=ast.literal_eval(word))
        if token.lastgroup == "quoted":
            return Node("column", value=tidy(word[1:-1]))
        if token.lastgroup == "name":
            return self._named(tidy(word))
        if word == "(":
            items = self._arguments(")")
            if len(items) == 1 and items[0].head in ("|", "||"):
                return items[0]._replace(value="bracketed")  # so it is not the bar of y ~ x | g
            return items[0] if len(items) == 1 else Node("list", items)
        if word == "[":
            return self._bracketed()
        if word == "{" and self._next(1) == ":":
            return Node("dictionary", self._arguments("}"))
        if word == "{":
            return Node("call", self._arguments("}"), "I")
        raise SyntaxError(f"{word!r} is out of place.")

    def _bracketed(self) -> Node:
        """A list, or ``[endogenous ~ instruments]``."""
        start = self.position
        if self._next() != "]":
            endogenous = self._expression()
            if self._accept("~"):
                instruments = self._expression()
                self._expect("]")
                return Node("instrumented", (endogenous, instruments))
        self.position = start
        return Node("list", self._arguments("]"))

    def _named(self, word: str) -> Node:
        """A dot may be part of a name, as in R's Air.Flow and as.factor, or precede a member."""
        called, parts = self._next() == "(", word.split(".")
        if not (called and word in self.functions):
            for k in range(len(parts) - called, 0, -1):
                if (name := ".".join(parts[:k])) in self.columns:
                    return self._members(Node("column", value=name), parts[k:])
            if len(parts) > 1 and parts[0] in ("np", "contr"):
                return self._members(Node("name", value=parts[0]), parts[1:])
        if not self._accept("("):
            return Node("name", value=word)
        arguments = self._arguments(")")
        if word == "Q" and len(arguments) == 1:
            return Node("column", value=tidy(arguments[0].value))
        return Node("call", arguments, word)

    def _members(self, node: Node, names: list[str]) -> Node:
        for name in names:
            node = Node("member", (node,), name)
        if names and self._accept("("):
            return Node("method", (*node.args, *self._arguments(")")), node.value)
        return node

    def _arguments(self, closing: str) -> tuple[Node, ...]:
        found = []
        while not self._accept(closing):
            if self._next(1) == "=":
                name, _ = self._take()[0], self._take()
                found.append(Node("keyword", (self._expression(),), name.replace(".", "_")))
            elif closing == "}" and self._next(1) == ":":
                key, _ = self._atom(), self._take()
                found.append(Node("list", (key, self._expression())))
            else:
                found.append(self._expression())
            if self._next() != closing:
                self._expect(",")
        return tuple(found)

    def _next(self, ahead: int = 0) -> str:
        position = self.position + ahead
        return self.tokens[position][0] if position < len(self.tokens) else ""

    def _take(self) -> re.Match[str]:
        if not self._next():
            raise SyntaxError("it ends too soon.")
        self.position += 1
        return self.tokens[self.position - 1]

    def _accept(self, sign: str) -> bool:
        found = self._next() == sign
        self.position += found
        return found

    def _expect(self, sign: str) -> None:
        if self._accept(sign):
            return
        if self._next() == "~":
            raise SyntaxError("instruments go in square brackets, as in y ~ w + [x ~ z1 + z2].")
        word = self._take()[0]
        raise SyntaxError(
            f"{word!r} is out of place. A name with spaces or signs goes in `backticks`."
        )

    def _text_from(self, start: int) -> str:
        return tidy(self.text[self.tokens[start].start() : self.tokens[self.position - 1].end()])
