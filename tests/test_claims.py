"""The papers' claims: each verdict can turn, the statistics are right, and the page is whole."""

import dataclasses
import html
import json
import re
from pathlib import Path
from typing import NamedTuple

import ennui
import numpy as np
import pytest
import xarray as xr
from ennui.dispatch.progress import showing_progress
from ennui.papers import accounts, robustness
from ennui.papers.account_effects import Cell, Effect, cell_rows, find_cells, telling_apart, to_json
from ennui.papers.claims import Finding, Judgement, judge
from ennui.papers.experiments import experiments
from ennui.papers.page import page_html
from ennui.papers.report import Report, ReportFigure
from ennui.papers.reproduce import CLAIMS, FIGURES, Reproduction
from ennui.papers.results import where
from helpers import ROOT, cli, loaded

pytestmark = pytest.mark.filterwarnings("ignore:.*ended worsened")
CLAIM = {claim.id: claim for claim in CLAIMS}
NOT_REPRODUCED = {
    "rests_at_end",
    "switching_pays",
    "highest_at_start",
    "incentive_falls_then_rises",
    "incentive_change_rises",
}


SEEDS = 200


class Reproduced(NamedTuple):
    reproduction: Reproduction
    report: Report

    def path(self, experiment):
        return self.reproduction.folder / self.reproduction.planned[experiment].file


def few_seeds(experiment):
    """Choose how many seeds to run. The control model is slow, so it gets the fewest."""
    if experiment.model != "control":
        return SEEDS
    return 32 if experiment.name.startswith("forgetting") else 4


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Run the whole reproduction, with few seeds."""
    reproduction = Reproduction(tmp_path_factory.mktemp("reproduction"))
    for name, experiment in reproduction.planned.items():
        reproduction.planned[name] = experiment.changed({"seeds": few_seeds(experiment)})
    return Reproduced(reproduction, reproduction.run(None, showing_progress))


# Three ways to change a result. Each gives a function from the result's path to the changed one.


def rerun(**settings):
    """Run the experiment again, under settings that switch its mechanism off."""
    return lambda path: loaded(ennui.run(path, "changed.h5", settings=settings))


def relabel(name, order):
    """Keep the runs, and swap a parameter's values: its i-th becomes its `order[i]`-th."""

    def change(path):
        result = loaded(path)
        values = result[name].values
        levels = list(dict.fromkeys(values))
        swapped = [levels[order[levels.index(value)]] for value in values]
        return result.assign_coords({name: ("condition", swapped)})

    return change


def imposed(name, values, dim):
    """Replace an output by `values` along `dim`, with a little noise."""

    def change(path):
        result = loaded(path)
        noise = 1 + 0.005 * np.random.default_rng(0).normal(size=result[name].shape)
        output = xr.full_like(result[name], 1.0) * noise * xr.DataArray(values, dims=dim)
        return result.assign({name: output})

    return change


NO_REST = rerun(rest="never")
TIME = np.linspace(0, 1, 201)
# For each claim, a change that makes it fail; or hold, if it is not reproduced.
TURNS = {
    "phase_1": rerun(known_map=True, voi_max=1),
    "phase_2": NO_REST,
    "phase_3": rerun(reward_noise=0.5, tau=5),
    "tau_replay": rerun(rest="fixed"),
    "tau_reward_rate": NO_REST,
    "hard_maze_replays": relabel("maze", [1, 0]),
    "hard_maze_fatigue": relabel("maze", [1, 0]),
    "rest_helps": relabel("rest", [1, 0, 2]),
    "rests_at_start": NO_REST,
    "rests_at_end": imposed("rest_map", np.arange(9) ** 2, "column"),
    "voi_grows": rerun(arm_drift=0),
    "voi_overtakes": rerun(gamma=0),
    "horizon": rerun(finite_horizon=False),
    "no_voi_at_extremes": relabel("label", [1, 0, 2]),
    "voi_fades": rerun(alpha=0),
    "switching": rerun(gamma=0),
    "switching_pays": rerun(beta=5),
    "replay_before_reward": rerun(voi_max=0),
    "replay_for_ever": rerun(hazard=0),
    "moderate_hazard": rerun(voi_max=0, paired=True),
    "arbitration_never": relabel("rest", [1, 0, 2]),
    "arbitration_fixed": relabel("rest", [1, 0, 2]),
    "break_restores": rerun(replay_tolerance=9),
    "break_relieves": relabel("label", [1, 0, 2]),
    "filled_break": rerun(replay_tolerance=9),
    "disruption_fatigue": NO_REST,
    "disruption_benefit": NO_REST,
    "fatigue_linear": imposed("fatigue_rate", np.exp(8 * TIME), "time"),
    "highest_at_start": imposed("fatigue_rate", 1 + (np.arange(201) == 5), "time"),
    "levels_off": imposed("fatigue_rate", TIME, "time"),
    "oldest_suffers_most": imposed("task_fatigue_rate", [1, 2, 3], "past_task"),
    "incentive_amount_flat": imposed("control_amount", np.arange(1, 9), "condition"),
    "incentive_falls_then_rises": imposed("fatigue", [9, 7, 5, 3, 4, 5, 6, 7], "condition"),
    "incentive_change_rises": relabel("reward_ratio", range(7, -1, -1)),
    "similarity_peak": rerun(input_similarity=1),
    "forward_before": rerun(bout=0),
    "reverse_after": rerun(bout=0),
}


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.id)
def test_each_verdict_can_turn(claim, small):
    path = small.path(claim.default_experiment)
    before = judge(claim, loaded(path)).verdict
    after = judge(claim, TURNS[claim.id](path)).verdict
    if claim.id in NOT_REPRODUCED:
        assert claim.why_not
        assert after == "holds"
    else:
        assert before != "fails"
        assert after == "fails"


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.id)
def test_a_claim_compares_runs_of_one_length_unless_length_is_its_subject(claim):
    lengths = {"episodes", "trials", "steps", "dt"} - set(claim.compares)
    for name in claim.experiments.values():
        varied = {key.rpartition(".")[2] for key in experiments()[name].varied()}
        assert varied.isdisjoint(lengths)


def test_an_interval_is_that_of_the_paired_difference_and_flagged_runs_are_counted(small):
    result = loaded(small.path("switching"))
    result["status"][0, :3] = 1
    found = judge(CLAIM["switching"], result)

    pairs = SEEDS - 3
    differences = (result.switches[0] - result.switches[1]).values[3:]
    standard_error = differences.std() / np.sqrt(pairs)
    assert found.runs == 2 * pairs
    assert found.flagged == 3
    assert found.estimate == pytest.approx(differences.mean())
    assert np.ptp(found.interval) == pytest.approx(2 * 1.96 * standard_error, rel=0.1)


@pytest.mark.parametrize(
    ("first", "second", "verdict"), [(10, 0, "holds"), (11, 0, "unclear"), (6, 5, "unclear")]
)
def test_a_verdict_is_unclear_once_a_condition_loses_over_5_percent(first, second, verdict, small):
    """The study is paired, so each condition also loses the partners of the other's runs."""
    result = loaded(small.path("switching"))
    result["status"][0, :first] = 1
    result["status"][1, SEEDS - second :] = 1
    found = judge(CLAIM["switching"], result)
    assert found.interval[0] > CLAIM["switching"].above
    assert found.verdict == verdict
    assert ("flags took" in Judgement(found.claim, {"": found}).reason) == (verdict == "unclear")


def test_a_verdict_that_leaving_out_partners_decides_is_unclear(small):
    result = loaded(small.path("switching"))
    result["status"][0, :4] = 1
    result["switches"][1, :4] = 1000  # with these, the second condition switches more
    found = judge(CLAIM["switching"], result)
    assert found.estimate > 10
    assert found.verdict == "unclear"


def test_with_every_run_flagged_a_claim_is_unclear_and_its_json_has_no_nan(small):
    result = loaded(small.path("switching"))
    result["status"][:] = 1
    text = json.dumps(judge(CLAIM["switching"], result).to_json(), allow_nan=False)
    assert json.loads(text)["verdict"] == "unclear"


@pytest.mark.parametrize(
    ("interval", "verdict"), [((1.1, 2), "holds"), ((0.9, 2), "unclear"), ((0, 1), "fails")]
)
def test_the_margin_decides(interval, verdict):
    finding = Finding(CLAIM["switching"], estimate=1, interval=interval, runs=10, flagged=0)
    assert finding.verdict == verdict


def test_an_amount_of_control_on_its_bound_is_flat_only_by_construction(small):
    claim = CLAIM["incentive_amount_flat"]
    findings = [judge(claim, loaded(small.path(name))) for name in claim.experiments.values()]
    assert [finding.conclusion for finding in findings] == ["holds by construction", "fails"]


def test_forgetting_that_is_left_from_pretraining_is_no_early_peak(small):
    falling = imposed("fatigue_rate", 1 + np.exp(-20 * TIME), "time")(small.path("forgetting"))
    assert judge(CLAIM["highest_at_start"], falling).verdict == "fails"


def test_a_setting_drops_the_experiments_that_differ_in_it_and_their_part_of_the_label():
    under = CLAIM["highest_at_start"].experiments_under
    assert len(under(["seeds"])) == 4
    assert under(["optimizer"]) == {"4 tasks": "forgetting", "2 tasks": "one_past_task"}
    assert under(["tasks"]) == {"Adam": "forgetting", "plain ascent": "forgetting_ascent"}
    assert under(["tasks", "optimizer"]) == {"": "forgetting"}


def test_the_json_and_the_tally_hold_every_claim(small):
    entries = json.loads((small.reproduction.folder / "claims.json").read_text("utf-8"))
    for entry, judgement in zip(entries, small.report.judgements, strict=True):
        assert entry["id"] == judgement.claim.id
        assert entry["standing"] == judgement.conclusion
        assert entry.keys() >= {"paper", "claim", "verdict", "estimate", "interval", "runs"}
    ours = {entry["id"] for entry in entries if entry["ours"]}
    assert ours >= {"rests_at_end", "disruption_fatigue", "disruption_benefit"}
    counts = {kind: sum(tally.values()) for kind, tally in small.report.tallies.items()}
    assert counts == {
        "The papers' claims": len(CLAIMS) - len(ours),
        "Our questions": len(ours),
    }


def test_the_page_holds_every_figure_claim_and_note_and_needs_no_other_file(small):
    folder = small.reproduction.folder
    page = (folder / "index.html").read_text("utf-8")
    figure_ids = [f"figure_{figure.name}" for figure in FIGURES]
    for name in [*CLAIM, *figure_ids, "figure_accounts"]:
        assert page.count(f'id="{name}"') == 1
    text = html.unescape(page)
    for claim in CLAIMS:
        assert claim.note in text
    for source in re.findall(r'src="([^"]*)"', page):
        assert source.startswith("data:")
    for link in re.findall(r'href="([^#"]+)"', page):
        assert (folder / link).exists()
    for anchor in re.findall(r'href="#([^"]+)"', page):
        assert f'id="{anchor}"' in page


def test_text_stays_text_on_the_page():
    markup = '<script>"x"</script>'
    claim = dataclasses.replace(CLAIMS[0], text=markup, note=markup)
    finding = Finding(claim, estimate=0, interval=(0, 0), runs=1, flagged=0)
    figure = ReportFigure(markup, markup, markup, panels=[lambda axes: axes.set_xlabel(markup)])
    report = Report(
        command=f"--set maze={markup}",
        judgements=[Judgement(claim, {markup: finding})],
        paper_figures=[figure],
    )
    page = page_html(report)
    assert "<script>" not in page
    assert '"x"' not in page
    assert f"--set maze={markup}" in html.unescape(page)


def standardised(changed, baseline):
    sd = np.sqrt((changed.var(ddof=1) + baseline.var(ddof=1)) / 2)
    return ((changed - baseline).mean() / sd).item()


def effect_under(small, key, **levels):
    effects = small.report.cells[key].effects
    (effect,) = [each for each in effects if levels.items() <= each.mapping.items()]
    return effect


@pytest.mark.parametrize(("window", "length"), [("short", 30), ("long", 90)])
def test_an_accounts_effect_is_the_standardised_difference_in_its_window(window, length, small):
    result = where(loaded(small.path("accounts_resource")), **{"test.trials": length})
    # The test follows 30 trials, and in condition 2 a break of 15.
    rested = result.fatigue[2, :, 45 : 45 + length].mean("trial")
    straight = result.fatigue[0, :, 30 : 30 + length].mean("trial")
    key = "A break", "resource", "fatigue"
    found = effect_under(small, key, work="free", window=window, measure="rate")
    assert found.size == pytest.approx(standardised(rested, straight))
    assert found.low < found.size


def test_the_rate_of_replays_fatigue_is_for_each_decision(small):
    result = loaded(small.path("accounts_replay_free"))
    rates = []
    for condition, first in (1, 6), (0, 3):  # the test follows six episodes, or three
        in_test = result[["fatigue", "steps", "replays"]].isel(episode=slice(first, first + 3))
        totals = in_test.isel(condition=condition).sum("episode")
        rates.append(totals.fatigue / (totals.steps + totals.replays))
    key = "Time on task", "replay", "fatigue"
    found = effect_under(small, key, work="free", window="short", measure="rate")
    assert found.size == pytest.approx(standardised(*rates))


FLIPS = {  # cells of fatigue, each with a factor that changes its sign
    ("Time on task", "replay"): "measure",
    ("A harder task", "resource"): "work",
    ("An incentive raised midway", "replay"): "work",
    ("A harder task", "forgetting"): "controller",  # which needs more seeds than `small` has
}


@pytest.mark.parametrize("key", list(FLIPS)[:3], ids=str)
def test_a_cell_that_one_factor_flips_depends_on_it(key, small):
    cell = small.report.cells[*key, "fatigue"]
    assert cell.sign == "depends"
    assert FLIPS[key] in cell.depends_on


def test_only_the_two_switches_of_the_resource_account_have_no_prediction(small):
    rows = cell_rows(small.report.cells)
    assert sum(row.count("no prediction") for row in rows) == 2 * len(accounts.OUTCOMES)


def cell_of(signs, works=("imposed", "free")):
    """A sign for each work, in a short window and then a long one."""
    intervals = {"+": (0.5, 1.5), "-": (-1.5, -0.5), "0": (-0.1, 0.1), "?": (-2, 0)}
    mappings = [{"work": work, "window": each} for work in works for each in ("short", "long")]
    pairs = zip(mappings, signs, strict=True)
    return Cell([Effect(mapping, 0, *intervals[sign]) for mapping, sign in pairs])


@pytest.mark.parametrize(
    ("signs", "conclusion"),
    [
        ("++++", "rises"),
        ("0000", "no change"),
        ("---?", "unclear"),
        ("++00", "depends on work"),
        ("+-+?", "depends on window"),
        ("+++-", "depends on work and window"),
        ("+??-", "depends on work and window"),
    ],
)
def test_a_cell_has_a_sign_only_if_every_mapping_gives_it(signs, conclusion):
    assert cell_of(signs).conclusion == conclusion


def test_an_effect_is_unclear_once_a_condition_loses_over_5_percent(small):
    results = {name: loaded(small.path(name)) for name in accounts.EXPERIMENTS}
    results["accounts_resource"]["status"][2, :11] = 1
    results["accounts_replay"]["status"][2] = 1
    cells = find_cells(results)
    assert small.report.cells["Filling the break", "resource", "performance"].has_sign
    assert cells["Filling the break", "resource", "performance"].sign == "unclear"
    assert cells["A harder task", "resource", "performance"].has_sign
    json.dumps(to_json(cells), allow_nan=False)


def test_only_cells_with_a_sign_and_the_same_kind_of_work_tell_accounts_apart():
    cells = {
        ("A break", "replay", "performance"): cell_of("+++0"),
        ("A break", "forgetting", "performance"): cell_of("--", ["imposed"]),
        ("A break", "resource", "performance"): cell_of("00", ["free"]),
    }
    assert telling_apart(cells) == []
    cells["A break", "replay", "performance"] = cell_of("++++")
    assert telling_apart(cells) == [
        "A break, with imposed work: performance rises under replay, and falls under forgetting.",
        "A break, with free choice: performance rises under replay, and stays under resource.",
    ]


def test_one_claim_is_tested_under_a_researchers_own_settings():
    # Both go to one folder, where the second must not take the first one's result.
    for gamma, conclusion in [(0.95, "holds"), (0.8, "fails")]:
        settings = ["--set", f"gamma={gamma}", "--set", "seeds=400"]
        cli("reproduce", "--only", "hard_maze_fatigue", *settings)
        (entry,) = json.loads(Path("reproduction/claims.json").read_text("utf-8"))
        assert entry["standing"] == conclusion


def test_a_setting_may_not_undo_a_manipulation_of_the_accounts():
    for setting in "teacher_sd=0.4", "rest=never", "tasks=3":
        with pytest.raises(ennui.BadInput, match="would undo a manipulation or a mapping"):
            Reproduction(Path("out"), only=["accounts"], assignments=[setting])


@pytest.mark.parametrize("setting", ["input_correlation=0.5", "inputs=6"])
def test_a_setting_that_rules_out_structured_inputs_leaves_the_test_of_the_teachers(setting):
    planned = Reproduction(Path("out"), assignments=[setting], robust=True).planned
    assert "similarity" in planned
    assert "joint_similarity" not in planned


def test_robustness_finds_the_setting_that_decides(monkeypatch):
    monkeypatch.setattr(robustness, "SAMPLE_SIZE", 16)
    reproduction = Reproduction(
        Path("out"), robust=True, only=["hard_maze_fatigue", "horizon"], assignments=["seeds=200"]
    )
    report = reproduction.run(None, showing_progress)

    (tried,) = report.robustness.values()  # the paper leaves nothing of `horizon` open
    gamma = tried.settings["gamma"]
    assert tried.holds[gamma > 0.92].all()
    assert not tried.holds[gamma < 0.8].any()
    assert tried.deciding.parameter == "gamma"
    assert Path("out/robustness.png").exists()


def test_robustness_leaves_a_studys_own_sweep_and_what_the_paper_states():
    usual = experiments()
    assert robustness.with_sobol_sample(usual["boredom"], {}) is None
    sample = robustness.with_sobol_sample(usual["temperature"], {}).settings["sample"]
    assert list(sample) == ["count", "gamma"]


def test_the_sample_of_settings_is_each_studys_last_axis():
    """`robustness.judge_across_sample` relies on this to find a setting's conditions."""
    usual = experiments()
    nothing_open = {"boredom", "horizon", "direction"}
    for name in {claim.default_experiment for claim in CLAIMS} - nothing_open:
        study = robustness.with_sobol_sample(usual[name], {}).prepared()
        assert study.design.axes[-1].kind == "sample"


@pytest.mark.slow
def test_reproduce_gives_the_manuals_verdicts():
    done = cli("reproduce", "-o", "out")
    assert done.returncode == 0
    entries = json.loads(Path("out/claims.json").read_text("utf-8"))
    assert {entry["id"] for entry in entries if entry["verdict"] != "holds"} == NOT_REPRODUCED
    manual = (ROOT / "docs" / "claims.md").read_text("utf-8").replace("**", "")
    for entry in entries:
        assert entry["claim"] in done.stdout
        assert f"(`{entry['id']}`) | {entry['standing']} |" in manual
    cells = json.loads(Path("out/accounts.json").read_text("utf-8"))["effects"]
    of_fatigue = {(c["manipulation"], c["account"]): c for c in cells if c["measure"] == "fatigue"}
    for key, factor in FLIPS.items():
        assert factor in of_fatigue[key]["depends_on"]
