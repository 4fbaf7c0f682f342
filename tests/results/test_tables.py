"""compare() in each of its forms, and fits inside maketables."""

import pickle
import re
from html.parser import HTMLParser

import maketables
import numpy as np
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
