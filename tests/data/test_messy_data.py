"""A CSV as people save it gives the clean fit, or a message that names the cause."""

import io
import re
import unicodedata

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pyrobcens as rc

N = 40
FITS = {
    "factor": lambda d: rc.tobit("score ~ depth + site + income + treated", d, left=0),
    "lab text": lambda d: rc.tobit("conc ~ depth + site + income", d, dist="lognormal"),
    "mm": lambda d: rc.mm("y ~ depth + site + income", d),
}
each_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


@pytest.fixture(scope="module")
def clean():
    rng = np.random.default_rng(1)
    d = pd.DataFrame({"id": np.arange(N) + 1, "depth": rng.normal(0, 5, N).round(1)})
    d["site"] = np.resize(["Le Pré", "North field", "Lake"], N)
    d["income"], d["treated"] = rng.lognormal(7.5, 0.8, N).round(2), rng.random(N) < 0.5
    latent = 0.3 * d.depth + (d.site == "Lake") + d.income / 3000 + rng.normal(size=N)
    d["score"], d["y"] = latent.clip(lower=0).round(2), (1000 * latent).round(1)
    d["conc"] = ["<0.5" if c < 0.5 else f"{c:.2f}" for c in np.exp(latent - 0.5)]
    d.loc[5, "depth"], d.loc[8, "site"] = np.nan, None
    return d.assign(note="ok")


def read(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def saved(data, **options):
    return data.to_csv(index=False, lineterminator="\n", **options)


def rewritten(data, column, write, rows=slice(None)):
    """The file with some cells of one column written another way."""
    data = data.astype({column: object})
    data.loc[rows, column] = data.loc[rows, column].map(write, na_action="ignore")
    return saved(data)


def european(data):
    return saved(data.assign(conc=data.conc.str.replace(".", ",")), sep=";", decimal=",")


def with_total(data, **cells):
    return saved(pd.concat([data, pd.DataFrame([{**data.sum(numeric_only=True), **cells}])]))


HARMLESS = {
    "padded cells and names": lambda d: saved(d).replace(",", " , "),
    "padded NA": lambda d: saved(d, na_rep="NA").replace(",", ", "),
    "empty rows": lambda d: saved(d).replace("\n7,", "\n,,,,,,,,\n  \n7,") + ",,,,,,,,\n" * 2,
    "empty last column": lambda d: saved(d).replace("\n", ",\n"),
    "typographic minus": lambda d: saved(d).replace("-", "\N{MINUS SIGN}"),
    "no-break space": lambda d: saved(d).replace("North field", "North\xa0field", 3),
    "double space": lambda d: saved(d).replace("North field", "North  field", 3),
    "invisible characters": lambda d: saved(d).replace("Lake", "Lake\u200b", 3),
    "byte-order mark within": lambda d: saved(d).replace("depth", "\ufeffdepth"),
    "accents from two systems": lambda d: rewritten(
        d, "site", lambda cell: unicodedata.normalize("NFD", cell), slice(20)
    ),
    "truth in any case": lambda d: saved(d).replace("True", " TRUE", 5).replace("False", "false"),
    "exponents": lambda d: saved(d, float_format="%.6E"),
    "spaced limits": lambda d: saved(d).replace("<", " < ", 3),
    "a total that is not fitted": lambda d: with_total(d, id="Total", treated=None),
}


@each_fit
@pytest.mark.parametrize("variant", HARMLESS.values(), ids=HARMLESS)
def test_harmless_changes_give_the_clean_fit(clean, fit, variant):
    assert_frame_equal(fit(read(variant(clean))).tidy(), fit(clean).tidy())


REFUSED = {
    "semicolons": (european, r"check the separator, pandas.read_csv\(sep=\)"),
    "tabs": (lambda d: saved(d, sep="\t"), "check the separator"),
    "title": (lambda d: "Results,,,,,,,,\n" + saved(d), "skiprows"),
    "title without separators": (lambda d: "Results\n" + saved(d), "skiprows"),
    "separator line": (lambda d: "sep=,\n" + saved(d), "skiprows"),
    "names in capitals": (lambda d: saved(d.rename(columns=str.upper)), "Did you mean"),
    "header only": (lambda d: saved(d.head(0)), "no rows"),
    "header twice": (lambda d: saved(d) + saved(d), f"row {N}"),
    "thousands": (lambda d: rewritten(d, "income", "{:,}".format), "'income'.*thousands="),
    "currency": (lambda d: rewritten(d, "income", "${}".format), "'income'.*currency"),
    "currency code": (lambda d: rewritten(d, "income", "CHF {:.2f}".format), "'income'.*units"),
    "units": (lambda d: rewritten(d, "depth", "{} m".format), "'depth'.*Remove the units"),
    "limits in a predictor": (
        lambda d: rewritten(d, "depth", "<{}".format, slice(30)),
        "'depth'.*Only the response",
    ),
    "brackets": (
        lambda d: rewritten(d, "depth", lambda v: f"({-v})" if v < 0 else v),
        "'depth'.*minus sign before",
    ),
    "spreadsheet error": (
        lambda d: rewritten(d, "income", lambda _: "#DIV/0!", [3]),
        "'income'.*'#DIV/0!' in row 3",
    ),
    "infinity": (lambda d: rewritten(d, "income", lambda _: "inf", [3]), "infinite in row 3"),
    "levels in two cases": (lambda d: saved(d).replace("Lake", "lake", 3), "'Lake', 'lake'"),
    "empty column": (lambda d: saved(d.assign(site=None)), f"site: {N}"),
    "totals": (
        lambda d: with_total(d, id=None, site="Lake", treated=True, conc="1"),
        f"Row {N} is the sum of the rows above it in .*'income'",
    ),
}


@each_fit
@pytest.mark.parametrize(("variant", "message"), REFUSED.values(), ids=REFUSED)
def test_other_changes_are_refused_by_cause(clean, fit, variant, message):
    with pytest.raises(rc.DataError, match=message):
        fit(read(variant(clean)))


@each_fit
def test_following_the_advice_on_a_european_file_gives_the_clean_fit(clean, fit):
    with pytest.raises(rc.DataError, match="decimal"):
        fit(read(european(clean), sep=";"))
    assert_frame_equal(fit(read(european(clean), sep=";", decimal=",")).tidy(), fit(clean).tidy())


@pytest.mark.parametrize("formula", ["income ~ depth", "depth ~ income"])
@pytest.mark.parametrize("estimator", [rc.ols, rc.tobit])
def test_points_between_thousands_are_not_read_as_decimals(clean, estimator, formula):
    data = clean.assign(income=clean.income.round())
    text = european(data.assign(income=[f"{v:,.0f}".replace(",", ".") for v in data.income]))
    with pytest.raises(rc.DataError, match=r"'income'.*decimals or thousands"):
        estimator(formula, read(text, sep=";", decimal=","))
    mended = read(text, sep=";", decimal=",", thousands=".")
    assert_frame_equal(estimator(formula, mended).tidy(), estimator(formula, data).tidy())


def test_a_total_of_the_response_alone_is_pointed_out(clean):
    data = read(with_total(clean[["income"]]) + "\n\n")
    with pytest.warns(rc.DataWarning, match=f"Row {N} is the sum"):
        rc.mm("income ~ 1", data)


def test_large_last_values_are_no_totals():
    doses = pd.DataFrame({"dose": 2.0 ** np.arange(20), "y": np.append(np.arange(19.0), 999)})
    assert rc.ols("y ~ dose", doses).nobs == 20


@pytest.mark.parametrize("first", ["id", "site"])
def test_rows_that_end_in_a_separator_are_pointed_out(clean, first):
    header, *rows = saved(clean[[first, "y", "income", "depth"]]).splitlines()
    text = "\n".join([header, *(row + "," for row in rows)])
    with pytest.warns(rc.DataWarning, match=re.escape("index_col=False")):
        rc.ols("y ~ income", read(text))
    assert rc.ols("y ~ income", read(text, index_col=False)).nobs == N


def test_a_filtered_frame_with_an_empty_column_draws_no_warning(clean):
    assert rc.ols("y ~ income", clean.assign(note=None).query("depth > 0")).nobs > 10


def test_a_few_doses_with_units_are_groups(clean):
    data = clean.assign(dose=np.resize(["5 mg", "10 mg", "20 mg"], N))
    assert len(rc.ols("y ~ dose", data).params) == 3


def test_names_match_however_their_accents_are_stored(clean):
    data = clean.rename(columns={"income": unicodedata.normalize("NFD", "année")})
    np.testing.assert_array_equal(
        rc.ols("y ~ log(année)", data).params, rc.ols("y ~ log(income)", clean).params
    )


@pytest.mark.parametrize("typed", ["\xb5g", "m\xb2", "`\xb5g/m\xb3`", "NO\u2082"])
def test_units_in_names_work_inside_calls(clean, typed):
    name = typed.strip("`")
    data = clean[["y", "income"]].rename(columns={"income": name})
    fit = rc.ols(f"y ~ {typed} + log({typed})", data)
    assert list(fit.params.index) == ["Intercept", name, f"log({typed})"]
    np.testing.assert_array_equal(fit.params, rc.ols("y ~ income + log(income)", clean).params)
    for response in (typed, f"log({typed})"):
        assert list(rc.ols(f"{response} ~ .", data).params.index) == ["Intercept", "y"]
