"""Flags, qualifiers and a laboratory's cells decide which rows are censored."""

import numpy as np
import pandas as pd
import pytest

import pyrobcens as rc


def lognormal(data, **options):
    return rc.tobit("c ~ x", data, dist="lognormal", **options).params.to_numpy()


def written(wells, below, seen="{}"):
    cells = [(below if nd else seen).format(c) for c, nd in zip(wells.c, wells.nd, strict=True)]
    return wells.assign(c=cells)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize(
    ("below", "seen"),
    [("U", "J"), (" uj ", "e"), ("U J", "J, B"), ("N.D.", "="), ("<", " "), ("<LOD", "J+")],
)
def test_qualifiers(wells, meant, below, seen, dtype):
    q = wells.q.replace({"U": below, "J": seen}).astype(dtype)
    assert lognormal(wells.assign(q=q), left_censored="q") == meant


def test_one_column_of_qualifiers_marks_both_sides(wells):
    above = wells.c > 8
    data = wells.assign(c=wells.c.clip(upper=8), q=wells.q.mask(above, ">"))
    expected = lognormal(data, left_censored="nd", right_censored=above)
    for options in (["left"], ["right"], ["left", "right"]):
        assert (lognormal(data, **{f"{o}_censored": "q" for o in options}) == expected).all()
    with pytest.raises(rc.DataError, match="Pass it as left_censored"):
        lognormal(wells, right_censored="q")


@pytest.mark.parametrize(
    ("code", "message"), [("R", "rejected"), ("X", "'X'"), ("-", "'-'"), ("N", "'N'"), ("<>", "<>")]
)
def test_an_unknown_qualifier_is_named(wells, code, message):
    wells.loc[7, "q"] = code
    with pytest.raises(rc.DataError, match="row 7") as error:
        lognormal(wells, left_censored="q")
    assert message in str(error.value)


def test_no_row_is_dropped_for_a_missing_flag(wells, meant):
    assert lognormal(wells, left_censored=wells.nd.map({True: "yes"})) == meant
    flags = wells.convert_dtypes().q == "U"
    with pytest.raises(rc.DataError, match=r"missing beside a value.*fillna\(False\)"):
        lognormal(wells, left_censored=flags)
    assert lognormal(wells, left_censored=flags.fillna(False)) == meant
    unusable = wells.assign(x=wells.x.mask(flags.isna()))
    assert rc.tobit("c ~ x", unusable, left_censored=flags).nobs == flags.count()


def test_event_codes_are_not_taken_for_flags(wells):
    with pytest.raises(rc.DataError, match=r"right_censored=df\['status'\] == 1 if, as in R's"):
        lognormal(wells.assign(status=2 - wells.nd), right_censored="status")
    with pytest.raises(rc.DataError, match=r"left_censored=df\['detected'\] == 0"):
        lognormal(wells.assign(detected=~wells.nd), left_censored="detected")


@pytest.mark.parametrize("estimator", [rc.tobit, rc.robust_tobit])
@pytest.mark.parametrize(("side", "sign", "mark"), [("left", 1, "<"), ("right", -1, ">")])
def test_a_limit_beside_marks_censors_no_other_row(wells, estimator, side, sign, mark):
    data = wells.assign(c=sign * wells.c, reporting=sign * 3 * wells.dl)
    flags = {f"{side}_censored": "nd"}
    expected = estimator("c ~ x", data, **flags).params
    assert estimator("c ~ x", data, **flags, **{side: "reporting"}).params.equals(expected)
    cells = written(data, mark + "{}")
    assert estimator("c ~ x", cells, **{side: sign * 2}).params.equals(expected)


def test_the_limit_replaces_what_stands_for_a_flagged_nondetect(wells, meant):
    for code in (0, np.nan, wells.dl / 2, wells.true):
        data = wells.assign(c=wells.c.mask(wells.nd, code))
        assert lognormal(data, left="dl", left_censored="q") == meant


def test_a_limit_censors_a_side_that_has_no_marks(wells):
    expected = lognormal(wells, left_censored="nd", right_censored=wells.c >= 8, right=8)
    assert (lognormal(wells, left_censored="nd", right=8) == expected).all()
    assert (lognormal(written(wells, "<{}"), right=8) == expected).all()
    assert (lognormal(written(wells, "{}"), left="dl", right=8) == expected).all()


@pytest.mark.parametrize("estimator", [rc.tobit, rc.robust_tobit, rc.clad])
def test_blanks_beside_a_limit_are_not_dropped_unasked(wells, estimator):
    data = wells.assign(c=wells.c.mask(wells.nd))
    for limit in ("dl", wells.dl.where(wells.nd), 0.5):
        with pytest.raises(rc.DataError, match=r"left_censored=df\['c'\].isna\(\)"):
            estimator("c ~ x", data, left=limit)


def test_a_few_blanks_among_censored_rows_are_missing(wells):
    assert rc.tobit("c ~ x", wells.assign(c=wells.c.mask(wells.index < 3)), left="dl").nobs == 77


@pytest.mark.parametrize(
    ("below", "seen"),
    [
        ("{} U", "{} J"),
        ("{}UJ", "{}E"),
        ("U {}", "E{}"),
        ("ND ({})", "{}"),
        ("ND<{}", "={}"),
        ("n.d. (< {})", "{}"),
        ("<LOD ({})", "{} (J)"),
        ("less than {}", "{:.6e}"),
        ("< {}*", "{}*"),
        ("<{} mg/L", "{} mg/l"),
        ("<{}µg/L", "{} ug/L J"),
        ("{} U/L U", "{} U/L"),
        ("<{} MPN/100 mL", "{}"),
        ("<{}", "{}%"),
    ],
)
def test_cells_as_laboratories_write_them(wells, meant, below, seen):
    assert lognormal(written(wells, below, seen)) == meant


@pytest.mark.parametrize("word", ["BDL", "n.d.", "N/D", "Not detected", "<LOQ", "< CRQL", "<", "U"])
def test_words_take_their_limit_from_the_option(wells, meant, word):
    assert lognormal(written(wells, word), left="dl") == meant


def test_counts_too_high_to_read(wells):
    expected = lognormal(wells, right=8)
    for cell in (">8", "TNTC", "> ULOQ"):
        data = wells.assign(c=wells.c.astype(str).mask(wells.c > 8, cell))
        assert (lognormal(data, right=8) == expected).all()


@pytest.mark.parametrize(
    "cell",
    ["1.2 R", "(0.5)", "5+", "0.3 <LOQ", "ND-0.5", "0.5-1", "<0.5-1", "1 200", "J", "-", "1.2.3"],
)
def test_ambiguous_cells_are_refused(wells, cell):
    data = written(wells, "<{}")
    data.loc[7, "c"] = cell
    with pytest.raises(rc.DataError, match=r"neither numbers nor limits.* row 7"):
        lognormal(data, left=0.5)


def test_a_star_that_is_the_only_mark_is_refused(wells):
    with pytest.raises(rc.DataError, match="neither numbers nor limits"):
        lognormal(written(wells, "{}*"))


def test_mixed_units_are_refused(wells):
    with pytest.raises(rc.DataError, match="mixes the units 'mg/l', 'ug/l'"):
        lognormal(written(wells, "<{} ug/L", "{} mg/L"))


@pytest.mark.parametrize(("low", "high"), [("<LOD", "<LOQ"), ("ND", "BQL"), ("< MDL", "<RL")])
def test_two_words_need_two_limits(wells, meant, low, high):
    words = pd.Series(np.where(wells.dl == 0.5, low, high)).where(wells.nd)
    data = wells.assign(c=words.fillna(wells.c.astype(str)))
    for limit in (0.5, np.full(80, 0.5)):
        with pytest.raises(rc.DataError, match="different limits"):
            lognormal(data, left=limit)
    with pytest.raises(rc.DataError, match="different limits"):
        lognormal(wells.assign(c=wells.c.mask(wells.nd)), left=0.5, left_censored=words)
    assert lognormal(data, left=data.c.map({low: 0.5, high: 1.0})) == meant


def test_synonyms_share_a_limit(wells):
    data = written(wells, "ND")
    mixed = data.assign(c=data.c.mask(wells.nd & (wells.x > 7), "<LOD"))
    assert (lognormal(mixed, left=0.5) == lognormal(data, left=0.5)).all()


def test_a_comma_beside_a_point_groups_thousands():
    cells = ["<1 MPN/100mL", "U", "1,553 MPN/100mL", "9.5 MPN/100mL", ">2,419.6 MPN/100mL"]
    assert rc.tobit("c ~ 1", {"c": cells}, left=1).design.y.tolist() == [1, 1, 1553, 9.5, 2419.6]


def test_censoring_on_the_other_side_does_not_excuse_many_blanks(wells):
    data = wells.assign(c=wells.c.mask(wells.nd))
    for options in ({"right": 8}, {"right_censored": wells.c > 8}):
        with pytest.raises(rc.DataError, match="'c' is blank"):
            lognormal(data, left=0.5, **options)
    one_blank = wells.assign(c=wells.true.mask(wells.index == 0))
    assert rc.tobit("c ~ x", one_blank, left=0, right=8).nobs == 79


def test_qualifiers_that_were_lost_do_not_pass_for_detects(wells):
    with pytest.raises(rc.DataError, match="No row is censored"):
        lognormal(wells.assign(q=np.nan), left_censored="q")
