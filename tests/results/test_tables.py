"""compare() in each of its forms, and fits inside maketables."""

import pickle
import re
from html.parser import HTMLParser

import dask.dataframe
import maketables
import numpy as np
import pandas as pd
import polars as pl
import pytest
from maketables.extractors import PluginExtractor

import pyrobcens as rc

MODEL = "stack_loss ~ air_flow + water_temp"
ODD = "[a]_b & 5% $x$ <i>|*#{}~^\\ --"


@pytest.fixture(scope="module")
def fits():
    data = rc.datasets.stackloss()
    return {
        "ls": rc.ols(MODEL, data),
        "mm85": rc.mm(MODEL + " + acid_conc", data, efficiency=0.85),
        "lms": rc.lms(MODEL, data),
        "tobit": rc.tobit(MODEL, data, left=8),
    }


def rows_of_html(html):
    class Reader(HTMLParser):
        def handle_starttag(self, tag, attrs):
            tags.add(tag)
            if tag == "tr":
                rows.append([])
            elif tag in ("td", "th", "p"):
                rows[-1].append("")

        def handle_data(self, data):
            if rows and rows[-1]:
                rows[-1][-1] += data

    rows, tags = [], set()
    Reader().feed(html)
    return [[cell.strip() for cell in row] for row in rows], tags


def test_cells_are_each_fits_own_numbers(fits):
    table = rc.compare(fits, digits=8).to_frame()
    assert list(table.columns) == list(fits)
    assert list(table.index[:8:2]) == ["air_flow", "water_temp", "acid_conc", "Intercept"]
    for name in ("ls", "mm85", "tobit"):
        for term, row in fits[name].tidy().iterrows():
            at = table.index.get_loc(term)
            estimate, error = table[name].iloc[at : at + 2]
            assert float(estimate.rstrip("*")) == pytest.approx(row.estimate, rel=1e-7)
            assert float(error.strip("()")) == pytest.approx(row.std_error, rel=1e-7)
            assert estimate.count("*") == sum(row.p_value < p for p in (0.05, 0.01, 0.001))


def test_censored_robust_and_errorless_fits_mix(fits):
    table = rc.compare(fits).to_frame()
    assert table.loc["N"].tolist() == ["21"] * 4
    assert table.loc["Censored"].tolist() == ["", "", "", "4"]
    assert table.loc["Std. errors"].tolist() == ["classical", "robust", "none", "classical"]
    assert table.loc["acid_conc", "ls"] == ""
    assert not re.search(r"[*(]|nan", "".join(table["lms"]))


def test_tidy_holds_the_numbers_in_full(fits):
    numbers = rc.compare(fits).tidy()
    np.testing.assert_array_equal(numbers.loc["tobit"], fits["tobit"].tidy())


def test_text_aligns_decimal_points(fits):
    lines = str(rc.compare(fits["ls"], below="std_error")).splitlines()
    assert len({line.index(".") for line in lines[3:9]}) == 1
    assert lines[-1] == "* p<0.05, ** p<0.01, *** p<0.001"


def test_unnamed_fits_are_named_by_estimator(fits):
    assert list(rc.compare(fits["ls"], fits["lms"]).to_frame()) == ["ols", "lms"]
    assert list(rc.compare([fits["ls"]] * 2).to_frame()) == ["(1) ols", "(2) ols"]


def test_a_response_on_another_scale_is_named(fits):
    logged = rc.tobit(MODEL, rc.datasets.stackloss(), left=8, dist="lognormal")
    table = rc.compare(fits["ls"], logged).to_frame()
    assert table.loc["Response"].tolist() == ["stack_loss", "log(stack_loss)"]


def test_options_choose_rows_and_figures():
    data = rc.datasets.affairs()
    fit = rc.tobit("affairs ~ rating + C(religiousness)", data, left=0, cluster="occupation")
    table = rc.compare(
        fit,
        terms=["C(religiousness)", "rating"],
        labels={"rating": "Happiness"},
        below=None,
        stars=None,
        statistics=["ll", "r2", "n_clusters"],
    )
    cells = table.to_frame()["tobit"]
    assert list(cells.index[3:]) == [
        "C(religiousness)[T.5]",
        "Happiness",
        "Log-likelihood",
        "Clusters",
    ]
    assert cells.tolist()[-2:] == [f"{fit.llf:.2f}", "7"]
    assert "*" not in str(table)
    low, high = fit.conf_int().loc["rating"]
    assert f"[{low:.3f}, {high:.3f}]" in str(rc.compare(fit, below="interval"))


def test_frequency_weights_count_as_observations():
    fit = rc.tobit(
        MODEL, rc.datasets.stackloss(), left=8, weights=np.full(21, 100), weight_type="frequency"
    )
    assert rc.compare(fit).to_frame().loc[["N", "Censored"], "tobit"].tolist() == ["2,100", "400"]


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1e5, 1e12])
def test_no_coefficient_rounds_to_nothing(unit):
    data = rc.datasets.stars()
    fit = rc.ols("light ~ temperature", data.assign(light=data.light * unit))
    cell = rc.compare(fit).to_frame().loc["temperature", "ols"]
    assert float(cell) == pytest.approx(fit.params["temperature"], rel=5e-4, abs=0)


def test_users_text_stays_text(fits):
    table = rc.compare({ODD: fits["ls"], "1e3\n": fits["lms"]}, labels={"air_flow": ODD})
    assert str(table).count(ODD) == 2

    rows, tags = rows_of_html(table._repr_html_())
    assert rows[0] == ["", ODD, "1e3"]
    assert rows[1][0] == ODD
    assert "i" not in tags

    markdown = table.to_markdown().splitlines()
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in markdown[:8]} == {4}
    assert r"\[a\]\_b &amp; 5% \$x\$ &lt;i&gt;\|\*" in markdown[0]

    latex = table.to_latex().splitlines()
    assert latex[4].startswith(
        r"{[}a]\_b \& 5\% \$x\$ \textless{}i\textgreater{}\textbar{}*\#\{\}\textasciitilde{}"
        r"\textasciicircum{}\textbackslash{} {-}- & $0.6712$$^{***}$ & "
    )


def test_the_table_pickles(fits):
    table = rc.compare(fits)
    assert str(pickle.loads(pickle.dumps(table))) == str(table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": ["airflow"]}, "Did you mean 'air_flow'"),
        ({"labels": {"airflow": "Air"}}, "Did you mean 'air_flow'"),
        ({"statistics": ["n"]}, "Choose from 'N'"),
        ({"below": "se"}, "Choose from 'std_error'"),
        ({"stars": [5]}, "between 0 and 1"),
        ({"digits": 0}, "digits"),
        ({"digits": 3, "decimals": 3}, "not both"),
        ({"decimals": -1}, "decimals"),
        ({"drop": ["airflow"]}, "Did you mean"),
        ({"rows": {"a": ["yes"]}}, "each of the 4 columns"),
        ({"rows": {"a": {"tobbit": 1}}}, "Did you mean .tobit"),
    ],
)
def test_bad_options_are_named(fits, options, message):
    with pytest.raises(rc.DataError, match=message):
        rc.compare(fits, **options)


@pytest.mark.parametrize("given", [{}, [1.0], {"a": "fit"}])
def test_only_fits_are_taken(given):
    with pytest.raises(rc.DataError, match="takes pyrobcens fits"):
        rc.compare(given)


def test_maketables_shows_the_response_the_errors_and_their_kind(fits):
    chosen = [fits["mm85"], fits["tobit"]]
    table = maketables.ETable(chosen, model_stats=["N", "ll", "se_type"]).df
    assert list(table.columns.get_level_values(0)) == ["stack_loss"] * 2
    assert table.iloc[-1].tolist() == ["robust", "classical"]
    for fit, cell in zip(chosen, table.iloc[0], strict=True):
        estimate, error = map(float, re.findall(r"[\d.]+", cell))
        assert (estimate, error) == pytest.approx(fit.tidy().iloc[1, :2].tolist(), abs=5e-4)


def test_maketables_plug_in_members(fits):
    plugin, fit = PluginExtractor(), fits["tobit"]
    assert plugin.can_handle(fit)
    table = plugin.coef_table(fit)
    np.testing.assert_allclose(table[["b", "se", "p"]].T, [fit.params, fit.bse, fit.pvalues])
    np.testing.assert_allclose(table[["ci90l", "ci90u"]], fit.conf_int(0.1))
    assert plugin.depvar(fit) == "stack_loss"
    assert [plugin.stat(fit, k) for k in ("N", "censored", "r2", "other")] == [21, 4, None, None]
    assert plugin.default_stat_keys(fits["ls"]) == ["N", "scale"]
    assert plugin.coef_table(fits["lms"])["se"].isna().all()


def test_likelihoods_of_other_observations_are_marked(fits):
    data = rc.datasets.stackloss()
    alike = [fits["tobit"], rc.tobit(MODEL, data, left=8, dist="lognormal"), fits["ls"]]
    assert "letters" not in str(rc.compare(alike, statistics=["ll", "aic"]))
    others = [
        rc.tobit("log(stack_loss) ~ air_flow", data, left=np.log(8)),
        rc.tobit(MODEL, data[1:], left=8),
    ]
    table = rc.compare(alike + others, statistics=["ll", "aic"])
    assert [cell[-1:] for cell in table.to_frame().loc["AIC"]] == ["a", "a", "", "b", "c"]
    assert "cannot be compared" in table.to_html()
    assert "letters" not in str(rc.compare(alike + others))


def test_a_term_is_one_row_under_any_spelling():
    data = rc.datasets.stackloss()
    models = ("I(air_flow^2) + air_flow:water_temp", "I(air_flow ** 2) + water_temp:air_flow")
    fits = [rc.ols(f"stack_loss ~ {terms}", data) for terms in models]
    assert len(rc.compare(fits, below=None, statistics=[]).to_frame()) == 3
    table = rc.compare(fits, terms="I(air_flow**2)", labels={"I( air_flow^2 )": "Square"})
    first, second = table.to_frame().loc["Square"]
    assert first == second != ""


@pytest.fixture(scope="module")
def paper():
    data, model = rc.datasets.affairs(), "affairs ~ age + I(age^2) + gender + C(rating)"
    tobit = rc.tobit(model, data, left=0)
    return {"OLS": rc.ols(model, data), "Tobit": tobit, "APE": tobit.marginal_effects()}


def test_effects_share_the_rows_of_their_coefficients(paper):
    table = rc.compare(paper, below=None, stars=None, decimals=3).to_frame()
    effects = paper["APE"].estimate
    assert table.loc["C(rating)[T.5]", "APE"] == f"{effects['rating[T.5]']:.3f}"
    assert table.loc["age", "APE"] == f"{effects['age']:.3f}"
    assert table.loc[["I(age^2)", "N"], "APE"].tolist() == ["", ""]
    assert "rating[T.5]" not in table.index


@pytest.mark.parametrize("term", ["C(rating)", "rating", "C( rating )"])
@pytest.mark.parametrize("columns", [["OLS", "Tobit", "APE"], ["APE"], ["APE", "OLS"]])
def test_a_dropped_factor_leaves_every_column(paper, term, columns):
    table = rc.compare({name: paper[name] for name in columns}, drop=[term, "gender[T.male]"])
    assert "age" in table.to_frame().index
    assert not re.search("rating|gender", str(table))


def test_frames_are_read_by_their_index_or_their_leading_columns():
    frame = pd.DataFrame(
        {"term": "x", "city": [0, 1], "estimate": [1.5, 2.5], "std.error": [0.5, np.nan]}
    )
    for given in (frame, frame.set_index(["term", "city"]), pl.from_pandas(frame)):
        cells = rc.compare({"a": given}, labels={"city": "Town"}, decimals=1).to_frame()["a"]
        assert list(cells.items()) == [
            ("x, Town = 0", "1.5"),
            ("", "(0.5)"),
            ("x, Town = 1", "2.5"),
        ]
    assert "95%" not in str(rc.compare(frame, below="interval"))
    for bad, message in [
        (frame.drop(columns="estimate"), "needs one column 'estimate'"),
        (frame.drop(columns="city"), "more than one row named 'x'"),
        (frame.assign(estimate="high"), "must hold numbers"),
    ]:
        with pytest.raises(rc.DataError, match=message):
            rc.compare(bad)


def test_rows_of_the_users_own(paper):
    rows = {
        "Controls": [False, True, "yes"],
        "From": [1969, None, np.nan],
        "F": pd.Series({"Tobit": 2.0}),
    }
    table = rc.compare(paper, rows=rows, decimals=2).to_frame()
    expected = [["no", "yes", "yes"], ["1969", "", ""], ["", "2.00", ""]]
    assert table.loc[list(rows)].to_numpy().tolist() == expected


def test_a_small_p_value_is_a_bound_at_fixed_decimals(paper):
    assert "(<0.01)" in str(rc.compare(paper, below="p_value", decimals=2))
    assert "-0 " not in str(rc.compare(paper, decimals=0))


def test_the_mean_of_the_response_is_that_of_the_weighted_rows_used():
    data = rc.datasets.stackloss().astype(float)
    data.loc[0, "air_flow"], counts = np.nan, np.arange(1, 22)
    fit = rc.tobit(MODEL, data, left=8, weights=counts, weight_type="frequency")
    mean = np.repeat(data.stack_loss.clip(lower=8), counts)[1:].mean()
    cell = rc.compare(fit, statistics=["mean"], digits=9).to_frame().loc["Mean of response"].item()
    assert float(cell) == pytest.approx(mean)


def test_the_scale_equation_follows_the_coefficients(paper):
    fit = rc.tobit("affairs ~ age + rating", rc.datasets.affairs(), left=0, scale_formula="~ age")

    def names(**options):
        return list(rc.compare(fit, below=None, statistics=[], **options).to_frame().index)

    assert names() == ["age", "rating", "Intercept", "log(sigma): age", "log(sigma): Intercept"]
    assert names(drop="log(sigma)") == ["age", "rating", "Intercept"]
    assert names(terms="age", labels={"age": "Age"}) == ["Age", "log(sigma): Age"]
    assert names(terms="age", drop="log(sigma): age") == ["age"]
    numbers = rc.compare(paper["OLS"], fit).tidy().loc[("tobit", "log(sigma): age")]
    np.testing.assert_array_equal(numbers, fit.tidy_scale().loc["age"])


def test_a_variables_label_serves_its_levels_and_products():
    fit = rc.ols("affairs ~ age * gender", rc.datasets.affairs())
    table = rc.compare(fit, labels={"gender": "Sex", "age": rc.Raw("$a$")}, below=None)
    assert list(table.to_frame().index[1:3]) == [
        "Sex: male",
        "$a$ \N{MULTIPLICATION SIGN} Sex: male",
    ]
    assert r"$a$ $\times$ Sex: male & " in table.to_latex()


def test_latex_takes_a_caption_a_label_and_raw_text(fits):
    raw = rc.Raw(r"$\beta_1$ <b>")
    table = rc.compare({raw: fits["ls"]}, labels={"air_flow": raw}, rows={raw: [raw]}, notes=raw)
    table = pickle.loads(pickle.dumps(table))
    latex = table.to_latex(caption="5% of R&D", label="tab:a_b").splitlines()
    assert latex[:4] == [
        r"\begin{table}[htbp]",
        r"\centering",
        r"\caption{5\% of R\&D}",
        r"\label{tab:a_b}",
    ]
    assert "\n".join(latex[4:-1]) == table.to_latex()
    assert table.to_latex(raw).count(raw) == 6
    assert "<b>" not in table.to_html()
    with pytest.raises(rc.DataError, match="needs caption"):
        table.to_latex(label="tab:a")
    with pytest.raises(rc.DataError, match="cannot be a LaTeX label"):
        table.to_latex("A", "a}b")


def test_each_absorbed_factor_has_a_row_that_counts_dummies_too():
    data = rc.datasets.affairs()
    models = ("age", "age + C(occupation)", "age | occupation + rating")
    fits = [rc.ols(f"affairs ~ {terms}", data) for terms in models]
    table = rc.compare(fits, drop="occupation", statistics=[], below=None).to_frame()
    assert list(table.index) == ["age", "Intercept", "occupation effects", "rating effects"]
    assert table[2:].to_numpy().tolist() == [["no", "yes", "yes"], ["no", "no", "yes"]]
    assert "rating" not in str(rc.compare(fits, drop=["rating effects"]))
    assert PluginExtractor().fixef_string(fits[2]) == "occupation+rating"


def test_a_likelihood_with_a_first_stage_is_marked():
    data = rc.datasets.affairs()
    fits = [rc.tobit(f"affairs ~ {x}", data, left=0) for x in ("[yearsmarried ~ age]", "age")]
    cells = rc.compare(fits, statistics=["ll"]).to_frame().loc["Log-likelihood"]
    assert [cell[-1] for cell in cells] == ["a", "b"]


def test_a_fit_on_partitions_has_the_same_closing_rows():
    data = rc.datasets.affairs()
    frames = (data, dask.dataframe.from_pandas(data, npartitions=2))
    fits = [rc.tobit("affairs ~ age", frame, left=0) for frame in frames]
    table = rc.compare(fits, terms=[], statistics=["censored", "mean"]).to_frame()
    assert table.to_numpy().tolist() == [["451"] * 2, ["1.456"] * 2]
    fits += [rc.tobit("affairs ~ age", rows, left=0) for rows in (data[::-1], data[1:])]
    cells = rc.compare(fits, statistics=["ll"]).to_frame().loc["Log-likelihood"]
    assert [cell[-1] for cell in cells] == ["a", "a", "a", "b"]
