"""Participants, contrasts, power and sensitivity."""

import dataclasses
import re
from pathlib import Path

import ennui
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, assert_same, cli, loaded
from scipy import stats

SAME = {"tau": [0.04, 1]}  # under rest = "never", tau changes no step
A, B = {"tau": 0.04}, {"tau": 1}
PEOPLE = pd.DataFrame({"id": ["ann", "bo", "cy"], "beta": [2.0, 5.0, 5.0]})


def test_a_participant_has_own_values_and_shares_streams_with_nobody_else():
    result = ennui.simulate("replay", participants=PEOPLE, grid=SAME, rest="never", paired=True)
    assert (result.id.dims, result.beta.dims) == (("seed",), ("seed",))
    assert result.steps[0].equals(result.steps[1].assign_coords(result.steps[0].coords))
    assert len(set(result.steps[0, :, 0].values)) == 3
    alone = ennui.simulate("replay", [0], beta=2, rest="never", paired=True)
    np.testing.assert_array_equal(result.steps[0, 0], alone.steps[0, 0])


@pytest.mark.parametrize("drawn", [False, True], ids=["table", "population"])
def test_participants_are_added_to_a_stored_study(drawn):
    def study(count):
        PEOPLE[:count].to_csv("people.csv", index=False)
        people = {"population": {"count": count, "beta": {"mean": 5, "sd": 1}}}
        return {"model": "replay", "grid": SAME} | (
            people if drawn else {"participants": "people.csv"}
        )

    before = loaded(ennui.run(study(2), "out.h5"))
    after = loaded(ennui.run(study(3), "out.h5"))
    assert_same(after.isel(seed=[0, 1]), before)
    assert_same(after, ennui.run(study(3), "fresh.h5"))
    assert_same(after, ennui.run("out.h5", "again.h5"))


def test_a_population_has_its_distributions_within_the_bounds():
    population = {
        "alpha": {"mean": 0.9, "sd": 0.2},
        "beta": {"median": 3, "sd": 0.5},
        "gamma": {"from": 0.2, "to": 0.6},
    }
    result = ennui.simulate("bandit", 3000, population=population, trials=1)
    expected = (
        stats.truncnorm(-4.5, 0.5, 0.9, 0.2),
        stats.lognorm(0.5, scale=3),
        stats.uniform(0.2, 0.4),
    )
    for name, distribution in zip(population, expected, strict=True):
        assert stats.kstest(result[name].values, distribution.cdf).pvalue > 0.001
    assert abs(np.corrcoef(result.alpha, result.gamma)[0, 1]) < 0.07


@pytest.mark.parametrize("paired", [False, True])
def test_a_contrast_is_the_t_test_of_its_design(paired):
    result = ennui.simulate("replay", 30, grid=SAME, paired=paired)
    a, b = result.total_steps.values
    test = stats.ttest_rel(a, b) if paired else stats.ttest_ind(a, b, equal_var=False)
    sd = (a - b).std(ddof=1) if paired else np.sqrt((a.var(ddof=1) + b.var(ddof=1)) / 2)
    found = ennui.contrast(result, "total_steps", A, B)
    np.testing.assert_allclose(
        [found.difference, found.low, found.high, found.effect_size],
        [(a - b).mean(), *test.confidence_interval(), (a - b).mean() / sd],
    )


def test_a_contrast_names_what_is_left_open():
    result = ennui.simulate("replay", 3, grid=SAME | {"beta": [1, 2]})
    with pytest.raises(ennui.BadInput, match="beta still varies"):
        ennui.contrast(result, "total_steps", A, B)
    with pytest.raises(ennui.BadInput, match="no tau 2"):
        ennui.contrast(result, "total_steps", A | {"beta": 1}, {"tau": 2, "beta": 1})


@ennui.kernel
def respond(phases, score, score_by_phase):
    """A person's level, the condition's effect, and noise, of which pairing shares a part."""
    for row in range(len(phases)):
        noise = ennui.stream(phases[row, 0], 0)
        for index, run in enumerate(phases[row]):
            own = ennui.normal(ennui.stream(run, 1 + run.group + 2 * index))
            score_by_phase[row, index] = run.level + run.effect + ennui.normal(noise) + own
        score[row] = score_by_phase[row].sum()


SCORES = ennui.Model(
    parameters=[
        ennui.Parameter(*each)
        for each in {"level": 0.0, "effect": 0.0, "group": 0, "trials": 1}.items()
    ],
    dimensions={"trial": "trials"},
    phases_along="trial",
    outputs=[ennui.Output("score", "")],
    kernel=respond,
)
LEVELS = {"population": {"level": {"mean": 0, "sd": 3}}}
DESIGNS = {
    "unpaired": {},
    "paired": {"paired": True},
    "participants": LEVELS,
    "paired participants": LEVELS | {"paired": True},
    "phases": LEVELS,
}


def experiment(design, effect, seeds):
    """A result, and the outcome and the two sides to contrast."""
    if design == "phases":
        result = ennui.simulate(SCORES, seeds, phases=[{"effect": effect}, {}], **DESIGNS[design])
        return result, "score", {"phase": 0}, {"phase": 1}
    groups = {"group": [0, 1], "effect": [effect, 0]}
    result = ennui.simulate(SCORES, seeds, conditions=groups, **DESIGNS[design])
    return result, "score", {"group": 0}, {"group": 1}


def detections(result, *sides, size):
    """In experiments of this size, cut from the result."""
    starts = range(0, result.sizes["seed"], size)
    each = (ennui.contrast(result.isel(seed=slice(i, i + size)), *sides) for i in starts)
    return sum(bool(found.low > 0 or found.high < 0) for found in each)


@pytest.fixture(params=[150, pytest.param(2000, marks=pytest.mark.slow)])
def repeats(request):
    return request.param


@pytest.mark.parametrize("design", DESIGNS)
def test_false_alarms_come_five_times_in_a_hundred(design, repeats):
    alarms = detections(*experiment(design, 0, 12 * repeats), size=12)
    print(design, alarms / repeats)
    assert stats.binomtest(alarms, repeats, 0.05).pvalue > 0.001


@pytest.mark.parametrize("design", ["unpaired", "participants", "phases"])
def test_experiments_of_the_size_found_reach_the_power(design, repeats):
    pilot = experiment(design, 0.8, 30_000)
    size = ennui.power(*pilot)
    found = detections(*experiment(design, 0.8, range(30_000, 30_000 + size * repeats)), size=size)
    print(design, size, found / repeats)
    assert stats.binomtest(found, repeats, 0.81).pvalue > 0.001
    curve = ennui.power_curve(*pilot, participants=[size - 1, size])
    assert curve[0] < 0.8 <= curve[1]
    assert ennui.plot(curve).axes[0].get_ylabel() == "Power"


@pytest.mark.parametrize("people", [{}, {"population": {"beta": {"from": 4, "to": 6}}}], ids=str)
def test_power_goes_by_independent_streams(people):
    unpaired, paired = (
        ennui.power(
            ennui.simulate("replay", 6000, grid=SAME, paired=p, **people), "overall_rate", A, B
        )
        for p in (False, True)
    )
    assert paired == pytest.approx(unpaired, rel=0.3)


def switching(paired):
    people = {"beta": {"from": 0.1, "to": 6}}
    return ennui.simulate(
        "bandit",
        20_000,
        paired=paired,
        population=people,
        grid=GAMMAS,
        trials=30,
        keep=["switches"],
    )


GAMMAS = {"gamma": [0.1, 0.9]}
EDITS = {
    "none": lambda x, rng: x,
    "other units": lambda x, rng: 5 - x / 30,
    "a little noise": lambda x, rng: x + rng.normal(0, 3, x.shape),
    "much noise": lambda x, rng: x + rng.normal(0, 15, x.shape),
    "a smaller effect": lambda x, rng: x - 0.8 * x.mean("seed"),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_power_answers_from_the_result_that_it_is_given(edit):
    found = []
    for paired in (False, True):
        result = switching(paired)
        result["switches"] = edit(result.switches, np.random.default_rng(0))
        found.append(ennui.power(result, "switches", {"gamma": 0.1}, {"gamma": 0.9}))
    assert found[1] == pytest.approx(found[0], rel=0.15, abs=1)


def test_power_says_when_it_cannot_see_through_an_edit():
    result, places = switching(True), ({"gamma": 0.1}, {"gamma": 0.9})
    with pytest.raises(ennui.BadInput, match="paired = false"):
        ennui.power(result.assign(mine=result.switches), "mine", *places)
    switches = result.switches
    trait = np.random.default_rng(0).normal(0, 20, result.sizes["seed"])
    for changed in (
        switches - switches.mean("condition"),
        switches + trait,
        switches - result.beta,
    ):
        with pytest.raises(ennui.BadInput, match="more than its units and noise"):
            ennui.power(result.assign(switches=changed), "switches", *places)
    with pytest.raises(ennui.BadInput, match="paired = false"):
        ennui.power(result.drop_vars("beta"), "switches", *places)


@ennui.kernel
def ishigami(runs, y):
    for row, run in enumerate(runs):
        y[row] = np.sin(run.x1) * (1 + 0.1 * run.x3**4) + 7 * np.sin(run.x2) ** 2
        y[row] += run.noise * ennui.normal(ennui.stream(run, 0))


ISHIGAMI = ennui.Model(
    parameters=[ennui.Parameter(name, 0.0) for name in ("x1", "x2", "x3", "noise")],
    outputs=[ennui.Output("y", "")],
    kernel=ishigami,
)


@pytest.mark.parametrize(("noise", "paired"), [(0, False), (4, False), (4, True)])
def test_the_indices_are_the_ishigami_functions(noise, paired):
    """Its variance is 13.845, and its indices are known in closed form."""
    sample = {name: {"from": -np.pi, "to": np.pi} for name in ("x1", "x2", "x3")}
    sample |= {"method": "saltelli", "count": 4096}
    seeds = 40 if paired else 4
    found = ennui.sensitivity(
        ennui.simulate(ISHIGAMI, seeds, sample=sample, noise=noise, paired=paired)
    )
    print(found.to_dataframe())
    for name, exact in {
        "first_order": [0.3139, 0.4424, 0],
        "total_order": [0.5576, 0.4424, 0.2437],
    }.items():
        np.testing.assert_allclose(found[name][0], exact, atol=0.05 if noise else 0.01)
        assert (found[f"{name}_low"] <= found[name]).all() and (
            found[name] <= found[f"{name}_high"]
        ).all()
    assert found.seed_share.item() == pytest.approx(
        noise**2 / (noise**2 + 13.845), abs=0.1 if paired else 0.02
    )


SALTELLI = """
model = "replay"
seeds = 2
keep = ["outcomes"]
[sample]
method = "saltelli"
count = 32
tau = { from = 0.01, to = 1 }
rest = ["never", "rational"]
"""


@pytest.mark.filterwarnings("ignore:.*ended capped")
def test_a_single_sampled_parameter_explains_all():
    sample = {"x2": {"from": -np.pi, "to": np.pi}, "method": "saltelli", "count": 256}
    found = ennui.sensitivity(ennui.simulate(ISHIGAMI, 2, sample=sample, noise=0))
    np.testing.assert_allclose([found.first_order, found.total_order], 1, atol=0.05)


def test_the_command_gives_indices_and_refuses_flagged_runs():
    Path("study.toml").write_text(SALTELLI)
    ennui.run("study.toml")
    assert "total_order" in cli("sensitivity", "study.h5", "-o", "indices.png").stdout
    assert Path("indices.png").exists()
    with pytest.raises(ennui.BadInput, match="would bias"):
        ennui.sensitivity(ennui.run("study.toml", "capped.h5", settings={"max_steps": 2000}))


@ennui.kernel
def interacting(runs, y):
    """A seed changes the slope of x1. On average the two parameters matter alike."""
    for row, run in enumerate(runs):
        y[row] = run.x1 * (1 + run.noise * ennui.normal(ennui.stream(run, 0))) + run.x2


@pytest.mark.parametrize("studies", [20, pytest.param(200, marks=pytest.mark.slow)])
def test_intervals_cover_the_indices_when_all_points_share_their_seeds(studies):
    model = dataclasses.replace(ISHIGAMI, kernel=interacting)
    sample = {"method": "saltelli", "count": 256} | {x: {"from": -1, "to": 1} for x in ("x1", "x2")}
    covered, widths = 0, []
    for root_seed in range(studies):
        result = ennui.simulate(model, 16, sample=sample, noise=1, paired=True, root_seed=root_seed)
        found = ennui.sensitivity(result).sel(parameter="x1").squeeze()
        covered += bool(found.total_order_low <= 0.5 <= found.total_order_high)
        widths.append(found.total_order_high - found.total_order_low)
    print(covered / studies)
    assert stats.binomtest(covered, studies, 0.95).pvalue > 0.001
    assert np.median(widths) < 0.7


ROSTER = pd.DataFrame(
    {
        "name": ["Ann Example", "Bo Example"],
        "workerId": ["A1B2", "C3D4"],
        "subject": ["3.1", "3.10"],
        "email": ["ann@example.org", "bo@example.org"],
        "group": ["tired", "fresh"],
        "pain": [3, 7],
        "beta": [2.0, 5.0],
    }
)


def test_a_result_keeps_of_its_participants_only_the_id_and_what_the_study_names(caplog):
    ROSTER.to_csv("people.csv", index=False)
    study = {"model": "replay", "participants": "people.csv"}
    result = loaded(ennui.run(study, "out.h5"))
    assert {name for name in ROSTER if name in result} == {"subject", "beta"}
    assert result.subject.values.tolist() == ["3.1", "3.10"]
    assert not re.search(rb"xample|A1B2|email", Path("out.h5").read_bytes())
    assert "under carry: name, workerId, email, group, pain." in caplog.text

    named = loaded(ennui.run(study, "out.h5", settings={"carry": "group"}))
    assert named.group.values.tolist() == ["tired", "fresh"]
    assert_same(named.drop_vars("group"), result)
    assert_same(
        ennui.simulate(
            "replay", participants=ROSTER.rename(columns={"group": "Group"}), carry=["group"]
        ),
        named,
    )
    assert_same(ennui.run("out.h5", "again.h5"), named)
    assert_same(ennui.run(study, "out.h5"), result)
    assert b"tired" not in Path("out.h5").read_bytes()


@pytest.mark.parametrize(
    ("columns", "kept"),
    [
        ({"person": ROSTER.name, "subject_id": [4, 7]}, ["subject_id"]),
        ({"PID": ROSTER.workerId, "subject": [4, 7]}, ["subject"]),
        ({"participant": ROSTER.email, "subj": [4, 7]}, ["subj"]),
        ({"subject": [4, 7], "pp": ["ab", "cd"]}, []),
    ],
)
def test_the_id_is_not_one_that_identifies(columns, kept):
    result = ennui.simulate("bandit", participants=columns | {"beta": ROSTER.beta})
    assert [name for name in columns if name in result] == kept


def test_a_result_that_holds_every_column_does_not_hand_them_on():
    """That file has columns like those of ROSTER, from a release that carried all."""
    for carry in ([], ["group"]):
        result = loaded(
            ennui.run(
                DATA / "format_2_people.h5", "new.h5", settings={"carry": carry} if carry else {}
            )
        )
        assert {name for name in ROSTER if name in result} == {"subject", "beta", *carry}
        assert b"xample" not in Path("new.h5").read_bytes()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"participants": ROSTER, "carry": ["grop"]}, 'Did you mean "group"'),
        ({"participants": ROSTER.assign(pain="policy")}, 'Did you mean "gain"'),
        ({"participants": ROSTER, "carry": [1]}, "carry must be a list of names"),
    ],
)
def test_a_slip_in_a_table_of_participants_is_named(fields, message):
    with pytest.raises(ennui.BadInput, match=message):
        ennui.simulate("replay", **fields)
