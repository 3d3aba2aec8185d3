"""From a formula and the data's columns to the terms of a hierarchy. Nothing is fitted here."""

from pathlib import Path

import ennui
import numpy as np
import pandas as pd
import pytest
from choices import BETA, GAMMA, fit_of, simulated
from ennui.fitting.reading import fit_file, read_fit
from scipy import stats

PEOPLE, TRIALS = 12, 20


@pytest.fixture(scope="module")
def data():
    table = simulated(PEOPLE, TRIALS)
    rng = np.random.default_rng(0)
    person = table.participant.to_numpy()
    return table.assign(
        group=np.array(["control", "patient"])[person % 2],
        dose=np.array(["placebo", "low", "high"])[person % 3],
        code=person % 3 + 1,
        age=rng.uniform(20, 60, PEOPLE)[person],
        cue=np.array(["b", "c", "a", "a"])[table.trial % 4],
        sleepy=rng.normal(size=PEOPLE)[person] + rng.normal(size=len(table)),
    )


def read(data, effects, **fields):
    """The first candidate's terms by name, and the multiplier of each in each row."""
    fit = read_fit(fit_file(fit_of(data, effects=effects, **fields)))
    terms = {term.name: term for term in fit.candidates[0].free.terms}
    matrix = np.vstack([observed.covariates for observed in fit.observed[0]])
    return terms, pd.DataFrame(matrix, columns=list(terms))


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("trial * group", "trial group=patient trial:group=patient"),
        ("~ 1 + trial + trial:group", "trial group=patient trial:group=patient"),
        ("trial:group", "trial group=patient trial:group=patient"),
        (["trial", "group", "trial"], "trial group=patient"),
        (["poly(trial, 3)", "log(age)"], "trial trial^2 trial^3 log(age)"),
        ("dose", "dose=low dose=placebo"),
        ("C(`dose`, levels=['placebo', 'low', 'high'])", "dose=low dose=high"),
        ("C(code)", "code=2 code=3"),
        ("C(code, levels=[3, 1, 2, 4])", "code=1 code=2"),
        ("scale(code)", "code"),
        ("(trial + age):group", "trial age group=patient trial:group=patient age:group=patient"),
        (
            "sleepy * group",
            "sleepy mean(sleepy) group=patient sleepy:group=patient mean(sleepy):group=patient",
        ),
    ],
)
def test_a_formula_names_its_terms(data, formula, names):
    terms, _ = read(data, {"beta": formula})
    assert sorted(terms) == sorted(["beta", *(f"beta:{name}" for name in names.split())])


def test_one_formula_is_for_every_free_parameter(data):
    free = {"beta": BETA, "gamma": GAMMA}
    terms, _ = read(data, "trial", free=free)
    assert list(terms) == ["beta", "gamma", "beta:trial", "gamma:trial"]
    candidate = {"one": {"effects": {"gamma": "1"}}}
    assert list(read(data, "trial", free=free, candidate=candidate)[0])[2:] == ["beta:trial"]


def test_numbers_are_standardised_and_levels_are_centred(data):
    _, x = read(data, "poly(trial, 2) + log(age) + cue")
    np.testing.assert_allclose(x["beta:trial"], stats.zscore(data.trial))
    np.testing.assert_allclose(x["beta:trial^2"], stats.zscore((data.trial - 9.5) ** 2))
    np.testing.assert_allclose(x["beta:log(age)"], stats.zscore(np.log(data.age)))
    np.testing.assert_allclose(x["beta:cue=c"], (data.cue == "c") - 0.25)


def test_an_interaction_with_a_group_shifts_the_slope_and_scales_its_spread(data):
    terms, x = read(data, "trial * group + trial:age + trial:cue")
    assert (
        terms["beta:trial:group=patient"].shifts == terms["beta:trial:age"].shifts == "beta:trial"
    )
    with_ratio = [name for name, term in terms.items() if term.group_indicator]
    assert with_ratio == ["beta:group=patient", "beta:trial:group=patient"]
    assert terms["beta:trial:cue=b"].is_slope
    np.testing.assert_allclose(
        x["beta:trial:cue=b"], stats.zscore(data.trial) * ((data.cue == "b") - 0.25)
    )


def test_a_covariate_that_varies_within_and_between_people_is_split(data):
    terms, x = read(data, "sleepy")
    whole = pd.Series(stats.zscore(data.sleepy))
    own_mean = whole.groupby(data.participant).transform("mean")
    np.testing.assert_allclose(x["beta:mean(sleepy)"], own_mean)
    np.testing.assert_allclose(x["beta:sleepy"], whole - own_mean)
    [within] = terms["beta:sleepy"].covariates
    departures = data.sleepy - data.groupby("participant").sleepy.transform("mean")
    assert within.high - within.low == pytest.approx(np.ptp(departures))
    assert terms["beta:sleepy"].is_slope and not terms["beta:mean(sleepy)"].is_personal
    terms, x = read(data, "sleepy", unsplit=["sleepy"])
    assert list(terms) == ["beta", "beta:sleepy"]
    np.testing.assert_allclose(x["beta:sleepy"], whole)


def test_sessions_of_two_lengths_have_one_mean_for_a_whole_curve(data):
    uneven = data[(data.trial < 10) | (data.group == "control")]
    terms, _ = read(uneven, "poly(trial, 2)")
    assert list(terms)[1:] == ["beta:trial", "beta:trial^2", "beta:mean(trial)"]
    with pytest.raises(ennui.BadInput, match=r'collinear.*unsplit = \["trial"\]'):
        read(uneven, "trial + group")


def test_one_dropout_does_not_stop_an_interaction_with_the_group(data):
    terms, _ = read(data[(data.participant != 1) | (data.trial < 5)], "trial * group")
    assert "beta:mean(trial)" in terms and "beta:mean(trial):group=patient" not in terms


def test_a_level_that_is_never_scored_is_not_the_reference(data):
    forced = data.trial < 2
    terms, _ = read(data.assign(forced=forced, cue=data.cue.mask(forced, "A0")), "cue")
    assert list(terms)[1:] == ["beta:cue=b", "beta:cue=c", "beta:cue=A0"]


def test_a_pandas_category_is_a_factor_in_its_own_order(data):
    code = pd.Categorical(data.code, [0, 3, 1, 2])
    dose = pd.Categorical(data.dose, ["placebo", "low", "high"])
    assert list(read(data.assign(code=code), "code")[0])[1:] == ["beta:code=1", "beta:code=2"]
    assert list(read(data.assign(dose=dose), "dose")[0])[1:] == ["beta:dose=low", "beta:dose=high"]


@pytest.mark.parametrize("name", ["RT (ms)", "age + 1", "time-on-task", "exit()", "it's", "a.b"])
def test_any_name_of_a_column_serves_in_a_list_or_in_backticks(data, name):
    renamed = data.rename(columns={"age": name})
    for effects in ([name], f"`{name}`", f"scale(`{name}`)"):
        assert list(read(renamed, effects)[0]) == ["beta", f"beta:{name}"]


@pytest.mark.parametrize(
    "formula",
    [
        "open('ran', 'w')",
        "{open('ran', 'w')}",
        "log(open('ran', 'w'))",
        "poly(trial, open('ran', 'w'))",
        "C(group, levels=[open('ran', 'w')])",
        "scale(trial).tofile('ran')",
        "I(trial**2)",
    ],
)
def test_a_formula_is_never_run_as_python(data, formula):
    with pytest.raises(ennui.BadInput, match=r"not allowed|no formula"):
        read(data, formula)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("column", "gap"), [("sleepy", np.nan), ("sleepy", -999), ("cue", np.nan), ("cue", "timeout")]
)
def test_a_covariate_is_not_read_on_a_missed_trial(data, column, gap):
    is_missed = data.trial == 7
    with_gaps = data.astype({"choice": float})
    with_gaps.loc[is_missed, ["choice", "reward", column]] = np.nan, np.nan, gap
    _, x = read(with_gaps, column)
    _, without_rows = read(data[~is_missed], column)
    np.testing.assert_allclose(x[~is_missed], without_rows, atol=1e-12)
    np.testing.assert_array_equal(x[is_missed], x[data.trial == 6])


def test_a_covariate_may_be_empty_on_a_forced_trial(data):
    forced = data.trial < 2
    _, x = read(data.assign(forced=forced, sleepy=data.sleepy.mask(forced)), "sleepy")
    np.testing.assert_array_equal(x[data.trial == 0], x[data.trial == 2])


def test_priors_have_the_unit_of_their_link_unless_they_are_set(data):
    free = {"beta": BETA, "stickiness": {"from": -5, "to": 15}}
    terms, _ = read(data, "trial + group", free=free, priors={"beta:trial": 0.3})
    assert [term.prior_sd for term in terms.values()][2:] == [0.3, 1, 5, 5]
    terms, _ = read(data, "trial * group", priors={"beta:group=patient:trial": 0.2})
    assert terms["beta:trial:group=patient"].prior_sd == 0.2


@pytest.mark.parametrize(
    ("x", "formula", "message"),
    [
        ("trial**2", ["trial", "x"], r'x is the square of trial.*"poly\(trial, 2\)"'),
        ("((trial - 9.5) / 7)**2", "x + trial * group", r"write .*poly\(trial, 2\):group"),
        ("trial**3", "poly(trial, 2) + x", r'"poly\(trial, 3\)"'),
        (
            "trial * age",
            "trial + age + x",
            r'product of trial and age.*"trial \+ age \+ trial:age"',
        ),
        ("trial * (group == 'patient')", "trial + group + x", "the product of trial and group"),
        ("2 * age + 1", "trial + age + x", "age and x are collinear.*Leave out x"),
        ("group", "group + x", "group=patient and x=patient are collinear"),
        ("trial + age", "x + cue + trial + age", "are collinear"),
        ("code", "x", r"values 1, 2, 3 .*C\(x\).*scale\(x\)"),
        ("1", "x", "x is the same in every row"),
        ("age", "participant", "identifies the participant"),
        ("age", "C(x)", "identifies the participant"),
        ("age", "trail", 'no column "trail". Did you mean "trial"'),
        ("age", "trial + Trial", "collinear"),
        ("age", "trial + poly(trial, 2)", "trial enters twice"),
        ("trial**2", "trial + x * group", r'"poly\(trial, 2\) \+ group \+ poly\(trial, 2\):group"'),
        ("age", "trial +", "is no formula"),
        ("age", "-trial", "has no meaning"),
        ("age", "reward", "the trial's own reward"),
        ("age", "trial:Choice", "the trial's own choice"),
        ("age", "log(trial)", "row 0: trial is 0, which has no log"),
        ("age", "poly(code, 3)", "3 different values"),
        ("age", "poly(group, 2)", "group must be a number"),
        ("age", "C(dose, levels=['placebo', 'low'])", 'dose is "high", which is not among'),
        ("age", "trial - 1", '"-" has no meaning'),
        ("age", "trial^2", r"poly\(column, 2\)"),
        ("age", "trial + (1 | participant)", "own intercept and slopes already"),
        ("age", "trial age", "is no formula"),
        ("age", "poly(trial, 9) * cue * dose", "limit of a hierarchy is 30"),
        ("age", "*".join("abcdefghijklmnopqrstuvwxyz"), "limit of 30 terms"),
        ("sleepy", "C(x)", "x has 240 levels"),
        ("age", [1], "must list columns"),
        ("age", {"gamma": "trial"}, '"gamma" is not a free parameter'),
    ],
)
def test_a_faulty_formula_is_refused_before_any_fitting(data, x, formula, message):
    with pytest.raises(ennui.BadInput, match=message):
        ennui.fit(fit_of(data.assign(x=data.eval(x)), effects=formula), "fit.h5")
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("last", "others", "message"),
    [
        (np.nan, [1.0, 2.5], "row 239: x has no value"),
        (None, ["a", "b"], "row 239: x has no value"),
        ("2x", ["1", "2"], "row 239: x must be a number, not '2x'.* write C\\(x\\)"),
        ("#REF!", ["a", "b"], "a spreadsheet's error"),
        ("a", ["a", "a"], "the same in every row"),
        ("a", ["A", "a"], r"""levels "A" and "a".*C\(x, levels=\['A', 'a'\]\)"""),
    ],
)
def test_a_faulty_column_is_refused(data, last, others, message):
    with pytest.raises(ennui.BadInput, match=message):
        read(data.assign(x=[*others * 119, others[0], last]), "x")


@pytest.mark.parametrize("row", [3, 23])
def test_a_stray_label_among_groups_is_refused_at_its_row(data, row):
    with pytest.raises(ennui.BadInput, match=f'row {row}: group is "patinet", unlike'):
        read(data.assign(group=data.group.mask(data.index == row, "patinet")), "group")


def test_levels_that_differ_in_case_may_be_stated(data):
    terms, _ = read(data.assign(x=["AA", "Aa", "aa"] * 80), "C(x, levels=['aa', 'Aa', 'AA'])")
    assert list(terms)[1:3] == ["beta:x=Aa", "beta:x=AA"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"priors": {"beta:trail": 1}}, 'no effect. Did you mean "beta:trial"'),
        ({"priors": {"beta": 1}}, "whose prior is its range"),
        ({"priors": {"beta:trial": 0}}, r'"beta:trial": the SD must be'),
        ({"candidate": {"a": {"priors": {"beta:age": 1}}, "b": {"effects": "age"}}}, "no effect"),
        ({"unsplit": ["sleepy"]}, 'no effect has "sleepy"'),
        ({"hierarchical": False}, "Leave out hierarchical = false"),
    ],
)
def test_settings_that_would_do_nothing_are_refused(data, fields, message):
    with pytest.raises(ennui.BadInput, match=message):
        read(data, "trial", **fields)
