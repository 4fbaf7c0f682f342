"""For each estimator, the cases that Hypothesis draws."""

from dataclasses import replace

from hypothesis import strategies as st

from conformance.cases import LOG_DISTRIBUTIONS, Case, Censoring, Data

DISTRIBUTIONS = ("gaussian", "logistic", "t", "extreme", *LOG_DISTRIBUTIONS)
BOUNDED_LOSSES = ("bisquare", "optimal", "hampel", "lqq", "welsh")


def one_of(*values):
    """Repeating a value makes it more common."""
    return st.sampled_from(values)


def options(*choices):
    """One dictionary from each list of alternatives, merged."""
    merge = lambda parts: {name: value for part in parts for name, value in part.items()}  # noqa: E731
    return st.tuples(*(st.sampled_from(choice) for choice in choices)).map(merge)


def each(name, *values):
    return [{name: value} for value in values]


def weights(*types):
    column = {"frequency": "count", "sampling": "share", "precision": "share"}
    return [{}] * len(types) + [{"weights": column[kind], "weight_type": kind} for kind in types]


def inference(*types, forms=("classical", "robust")):
    """Every valid pairing of a kind of weight with a kind of standard error, corrected or not."""
    return [
        weighting | errors | sample
        for weighting in weights(*types)
        for errors in [{}, *each("cluster", "site", ["site", "year"]), *each("cov", *forms)]
        for sample in [{}, {}, {"small_sample": False}]
        if weighting.get("weight_type") != "sampling" or errors.get("cov", "robust") == "robust"
    ]


OFFSET = [{}, {}, {}, {"offset": "shift"}]


@st.composite
def data(draw, outliers=(0, 0, 0.05, 0.15, 0.3), most_rows=300, large=2500):
    columns, levels = draw(st.integers(0, 5)), draw(one_of(0, 0, 2, 3, 5))
    interaction = draw(one_of(False, False, False, True))
    width = 1 + columns + levels * (1 + interaction)
    # Now and then, enough rows for both programs to change to their large-sample methods.
    many = draw(st.integers(0, 39)) == 39
    unit, origin = draw(
        one_of(*[(1.0, 0.0)] * 5, (1e-7, 0.0), (40.0, 500.0), (1e8, 0.0), (1.0, 1e6))
    )
    intercept = draw(one_of(True, True, True, True, False)) or not columns
    return Data(
        seed=draw(st.integers(0, 2**32 - 1)),
        rows=large if many else draw(st.integers(12 + 6 * width, most_rows)),
        columns=columns,
        shape=draw(one_of("normal", "correlated", "skewed", "discrete")),
        levels=levels,
        interaction=interaction,
        intercept=intercept,
        noise=draw(one_of("normal", "heavy", "uneven", "small")),
        outliers=draw(one_of(*outliers)),
        leverage=draw(st.booleans()),
        gaps=draw(one_of(False, False, True)),
        unit=unit,
        origin=origin * intercept,
    )


ANY_DATA = data()


def censoring(*stated, rates=(0.1, 0.3, 0.5, 0.7), sides=("left", "right", "both")):
    return st.builds(Censoring, one_of(*sides), one_of(*rates), one_of(*stated))


@st.composite
def likelihood(draw, estimator, *stated):
    recipe = draw(data(outliers=(0, 0, 0, 0.03)))
    chosen = draw(options(inference("frequency", "sampling"), OFFSET))
    if estimator != "truncreg":
        chosen |= draw(options([{}, {}, *each("dist", *DISTRIBUTIONS), {"dist": "t", "df": 9}]))
        if chosen.get("dist") in LOG_DISTRIBUTIONS:
            recipe = replace(recipe, origin=0.0, unit=recipe.unit if recipe.intercept else 1.0)
        unit = 1.0 if chosen.get("dist") in LOG_DISTRIBUTIONS else recipe.unit
        if unit != recipe.unit:
            chosen.pop("offset", None)
        if chosen.get("dist") != "exponential":
            scales = each("scale_formula", "~ batch", "~ z", "~ batch + z")
            chosen |= draw(options([{}] * 6 + [{"scale": 1.3 * unit}, *scales]))
    rates = (0.1, 0.2, 0.4) if estimator == "truncreg" else (0.1, 0.3, 0.5, 0.7)
    return Case(estimator, recipe, chosen, draw(censoring(*stated, rates=rates)))


def uncensored(estimator, *choices, recipes=ANY_DATA):
    return st.builds(Case, st.just(estimator), recipes, options(*choices, OFFSET))


@st.composite
def trimmed(draw, estimator, *choices):
    recipe = draw(data(most_rows=150, large=700))
    chosen = draw(options(*choices, weights("frequency", "precision"), OFFSET))
    if chosen.get("reweight"):
        # ltsReg, the only reference for reweighting, needs a slope and at least half the rows.
        recipe = replace(recipe, columns=max(recipe.columns, 1))
    if share := draw(one_of(None, None, None, 0.7, 0.9, *[0.45] * (not chosen.get("reweight")))):
        frame = recipe.frame().dropna()
        rows = frame["count"].sum() if chosen.get("weights") == "count" else len(frame)
        chosen["h"] = int(share * rows)
    return Case(estimator, recipe, chosen)


@st.composite
def powell(draw):
    recipe = draw(data(most_rows=250, large=800))
    quantiles = [{}, {}, *each("quantile", 0.35, 0.65)]
    chosen = draw(options(quantiles, weights("frequency", "sampling"), OFFSET))
    sides = ("left", "left", "right", "right", "both")
    return Case(
        "clad",
        recipe,
        chosen,
        draw(censoring("number", "column", rates=(0.1, 0.2, 0.35), sides=sides)),
    )


M_OPTIONS = (
    [{}] * 3 + each("psi", "huber", *BOUNDED_LOSSES),
    [{}, {}, *each("efficiency", 0.85, 0.95)],
    [{}, {}, {"scale_rule": "fixed"}],
    inference("frequency", "sampling", "precision"),
)
S_OPTIONS = ([{}] * 3 + each("psi", *BOUNDED_LOSSES), [{}, {}, *each("breakdown", 0.5, 0.3)])
MM_LOSSES = [
    *[{"setting": "KS2014"}] * 6,
    *[{"setting": "KS2014", "psi": "bisquare"}] * 2,
    *(
        a | b | c
        for a in S_OPTIONS[0]
        for b in [{}, {"breakdown": 0.3}]
        for c in [{}, {}, {"efficiency": 0.85}]
    ),
]
SEARCHED = data(most_rows=200, large=2100)

STRATEGIES = {
    "tobit": likelihood("tobit", "number", "number", "column", "flags", "text"),
    "intreg": likelihood("intreg", "wide", "narrow", "mixed"),
    "truncreg": likelihood("truncreg", "number", "column"),
    "ols": uncensored("ols", inference("frequency", "sampling", "precision")),
    "m": uncensored("m", *M_OPTIONS),
    "gm": uncensored("gm", *M_OPTIONS),
    "s": uncensored("s", *S_OPTIONS, inference("frequency", "precision"), recipes=SEARCHED),
    "mm": uncensored("mm", MM_LOSSES, inference("frequency", "precision"), recipes=SEARCHED),
    "lav": uncensored(
        "lav",
        [{}, {}, *each("quantile", 0.1, 0.25, 0.8)],
        inference("frequency", "sampling", "precision", forms=("nid", "kernel", "iid")),
    ),
    "clad": powell(),
    "lts": trimmed("lts", [{}, {}, {"reweight": True}, {"reweight": True, "cov": "classical"}]),
    "lms": trimmed("lms"),
}
