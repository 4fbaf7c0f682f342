"""Formulas drawn at random, which mean something both here and in R, and data for them."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

GRADES = ["low", "unused", "mid", "high"]


def frame(gaps):
    rng, n = np.random.default_rng(0), 60
    data = pd.DataFrame({"y": rng.normal(size=n), "x": rng.normal(size=n).round(2)}).assign(
        p=rng.lognormal(size=n),
        k=rng.choice([-2, 0, 1, 3, 10], n),
        a=pd.array(rng.random(n) < 0.5, "boolean"),
        b=pd.array(rng.random(n) < 0.5, "boolean"),
        g=pd.Categorical(rng.choice(["u", "v", "w"], n), ["w", "u", "v"]),
        o=pd.Categorical(rng.choice(["low", "mid", "high"], n), GRADES, ordered=True),
    )
    for name in ["y", "x", "a", "b", "g", "o"] * gaps:
        data.loc[rng.choice(n, 3), name] = None
    return data


R_TERMS = [
    *["as.factor(k)", "factor(k, levels = c(10, 3, 1, 0, -2))", "factor(o)", "ordered(k)", "o"],
    *['factor(g, labels = c("A", "B", "A"))', "factor(k, c(-2, 0, 1, 3, 10), 5:1)"],
    *['relevel(g, ref = "v")', "relevel(factor(k), ref = 3)", 'relevel(factor(k), "3")'],
    *["as.numeric(o)", "as.numeric(factor(o))", "as.integer(factor(k))", "as.integer(3 * x)"],
    *["as.numeric(as.character(factor(k)))", "as.numeric(as.factor(o))", "interaction(g, o)"],
    *["cut(x, 3)", "cut(x, c(-Inf, 0, 1, Inf))", "cut(k, c(-2, 1, 10), include.lowest = TRUE)"],
    *["cut(k, seq(-5, 15, by = 5), right = FALSE)", "cut(p, 4, labels = FALSE)"],
    "cut(p, quantile(p, 0:4/4), include.lowest = TRUE)",
    *['ifelse(x > 0, "up", "down")', "ifelse(is.na(x), 0, x)", "ifelse(k == 10, NA, k)"],
    *["poly(p, 3)", "poly(x, 2, raw = TRUE)", "scale(x)", "scale(x, center = FALSE)"],
    *["ns(x, df = 3)", "ns(p, 1)", "ns(x, knots = c(-1, 0.5), Boundary.knots = c(-1.2, 1))"],
    *["ns(x, 4, intercept = TRUE)", "bs(x, df = 5)", "bs(p, knots = 1, degree = 2)"],
    *[
        "bs(x, 6, Boundary.knots = c(-1, 1))",
        "round(x, 1)",
        "round(50 * k, -2)",
        "log(p, base = 3)",
    ],
    *["I(p - mean(p))", "I(x / sd(x, na.rm = TRUE))", "I(p - mean(p[k > 0]))", "I(p / max(p))"],
    *["pmin(x, k, 1)", "pmax(x, 0, na.rm = TRUE)", "I(k %% 3 * 2)", "I(-k %/% 3)", "I(2^-k^2)"],
    *["scale(scale(p)^2)", "poly(log(scale(p) + 5), 2)", "plogis(x)", "asinh(k)"],
]
#: These have a value only among the rows that they were computed from.
ACROSS_ROWS = ["rank(p)", "cumsum(p)"]

_LEAVES = [
    *["x", "p", "k", "a", "b", "(k + 2)", "is.na(x)", "as.numeric(o)", "scale(p)", "(p - mean(p))"],
    *['(g == "u")', '(o >= "mid")', "k %in% c(0, 3)", '(g %in% c("u", "w"))', "(p > median(p))"],
]
_CALLS = [
    *[
        "-{}",
        "({})",
        "(!{})",
        "abs({})",
        "floor({})",
        "round({})",
        "asinh({})",
        "log2(abs({}) + 1)",
    ],
    *["sqrt({})", "{}^2", "{} %% 2", "{} %/% 3", "pmax({}, 0)", "2 * {}", "{} + TRUE", "{} / 4"],
]


def _longer(parts):
    """Operands are joined without brackets, so that the operators' precedence decides."""
    return st.one_of(
        st.builds(str.format, st.sampled_from(_CALLS), parts),
        st.builds("{} {} {}".format, parts, st.sampled_from("+-*/"), parts),
        st.builds("ifelse({}, {}, {})".format, parts, parts, parts),
        st.builds("({})".format, _conditions(parts)),
    )


def _conditions(parts):
    signs = st.sampled_from(["<", "<=", ">", ">=", "==", "!="])
    comparison = st.builds("{} {} {}".format, parts, signs, parts | st.sampled_from("01TF"))
    clause = st.builds("{}{}".format, st.sampled_from(["", "!"]), comparison | parts)
    more = st.lists(st.builds(" {} {}".format, st.sampled_from("&|"), clause), max_size=2)
    return st.builds(lambda first, rest: first + "".join(rest), clause, more)


_arithmetic = st.recursive(st.sampled_from(_LEAVES), _longer, max_leaves=5)
expressions = _arithmetic | _conditions(_arithmetic)
