"""Each verdict can turn, and the page is whole."""

import dataclasses
import html
import json
import re
from pathlib import Path

import ennui
import numpy as np
import pytest
import xarray as xr
from ennui.dispatch.progress import showing_progress
from ennui.papers import accounts, robustness
from ennui.papers.claims import Finding, Judgement, judge
from ennui.papers.experiments import experiments
from ennui.papers.page import page_html
from ennui.papers.report import Report
from ennui.papers.reproduce import CLAIMS, FIGURES, Reproduction
from helpers import ROOT, cli, loaded

pytestmark = pytest.mark.filterwarnings("ignore:.*ended worsened")
CLAIM = {claim.id: claim for claim in CLAIMS}
NOT_REPRODUCED = {
    "rests_at_end",
    "switching_pays",
    "incentive_falls_then_rises",
    "incentive_change_rises",
    "similarity_peak",
}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """The whole reproduction, with few seeds."""
    asked = Reproduction(tmp_path_factory.mktemp("reproduction"))
    for name, each in asked.planned.items():
        few = 32 if name.startswith("forgetting") else 4
        asked.planned[name] = each.changed({"seeds": few if each.model == "control" else 200})
    return asked, asked.run(None, showing_progress)


def path_of(small, experiment):
    return small[0].folder / small[0].planned[experiment].file


def rerun(**settings):
    """The experiment again, with its mechanism switched off."""
    return lambda path: loaded(ennui.run(path, "changed.h5", settings=settings))


def relabel(name, order):
    """The same runs, with a parameter's values swapped among the conditions."""

    def change(path):
        result = loaded(path)
        levels = list(dict.fromkeys(result[name].values))
        return result.assign_coords(
            {name: ("condition", [levels[order[levels.index(v)]] for v in result[name].values])}
        )

    return change


def imposed(name, values, dims):
    """An output with this shape, and a little of its own noise."""

    def change(path):
        result = loaded(path)
        noise = 1 + 0.005 * np.random.default_rng(0).normal(size=result[name].shape)
        return result.assign(
            {name: xr.full_like(result[name], 1.0) * noise * xr.DataArray(values, dims=dims)}
        )

    return change


NO_REST, TIME = rerun(rest="never"), np.linspace(0, 1, 201)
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
    "highest_at_start": relabel("iterations", [1, 0]),
    "levels_off": imposed("fatigue_rate", TIME, "time"),
    "oldest_suffers_most": imposed("task_fatigue_rate", [1, 2, 3], "past_task"),
    "incentive_amount_flat": imposed("control_amount", np.arange(1, 9), "condition"),
    "incentive_falls_then_rises": imposed("fatigue", [9, 7, 5, 3, 4, 5, 6, 7], "condition"),
    "incentive_change_rises": relabel("reward_ratio", range(7, -1, -1)),
    "similarity_peak": relabel("similarity", [2, 1, 0, 3, 4]),
    "forward_before": rerun(bout=0),
    "reverse_after": rerun(bout=0),
}


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.id)
def test_each_verdict_can_turn(claim, small):
    path = path_of(small, next(iter(claim.experiments.values())))
    before, after = judge(claim, loaded(path)).verdict, judge(claim, TURNS[claim.id](path)).verdict
    if claim.id in NOT_REPRODUCED:
        assert claim.why_not
        assert after == "holds"
    else:
        assert (before != "fails", after) == (True, "fails")


def test_an_interval_is_that_of_the_paired_difference_and_flagged_runs_are_counted(small):
    result = loaded(path_of(small, "switching"))
    result["status"][0, :3] = 1
    found = judge(CLAIM["switching"], result)
    differences = (result.switches[0] - result.switches[1]).values[3:]
    assert (found.runs, found.flagged) == (2 * 197, 3)
    assert found.estimate == pytest.approx(differences.mean())
    assert np.ptp(found.interval) == pytest.approx(
        2 * 1.96 * differences.std() / np.sqrt(197), rel=0.1
    )
    result["status"][:] = 1
    assert (
        json.dumps(judge(CLAIM["switching"], result).to_json(), allow_nan=False).count('"unclear"')
        == 1
    )


@pytest.mark.parametrize(
    ("interval", "verdict"), [((1.1, 2), "holds"), ((0.9, 2), "unclear"), ((0, 1), "fails")]
)
def test_the_margin_decides(interval, verdict):
    assert Finding(CLAIM["switching"], 1, interval, 10, 0).verdict == verdict


def test_an_amount_of_control_on_its_bound_is_flat_only_by_construction(small):
    claim = CLAIM["incentive_amount_flat"]
    found = [judge(claim, loaded(path_of(small, name))) for name in claim.experiments.values()]
    assert [each.conclusion for each in found] == ["holds by construction", "fails"]


def test_the_page_holds_every_figure_claim_and_note_and_needs_no_other_file(small):
    folder, report = small[0].folder, small[1]
    page = (folder / "index.html").read_text()
    claims = json.loads((folder / "claims.json").read_text())
    assert [(c["id"], c["standing"]) for c in claims] == [
        (j.claim.id, j.conclusion) for j in report.judgements
    ]
    assert sum(report.tally.values()) == len(CLAIMS)
    assert all(
        {"paper", "claim", "verdict", "estimate", "interval", "runs"} <= c.keys() for c in claims
    )
    names = [*CLAIM, "figure_accounts", *(f"figure_{figure.name}" for figure in FIGURES)]
    assert all(page.count(f'id="{name}"') == 1 for name in names)
    assert all(html.escape(claim.note) in page for claim in CLAIMS)
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)"', page))
    assert all((folder / link).exists() for link in re.findall(r'href="([^#"]+)"', page))


def test_a_claims_text_stays_text():
    claim = dataclasses.replace(CLAIMS[0], claim='<script>"x"</script>')
    report = Report(
        "--set maze=<script>", [Judgement(claim, {"": Finding(claim, 0, (0, 0), 1, 0)})]
    )
    assert "<script>" not in page_html(report)


def test_an_accounts_effect_is_the_standardised_difference_in_its_last_phase(small):
    result, effects = loaded(path_of(small, "accounts_resource")), small[1].effects
    rested = result.fatigue[2, :, 45:75].mean("trial")
    straight = result.fatigue[0, :, 30:60].mean("trial")
    size = (rested - straight).mean() / np.sqrt((rested.var(ddof=1) + straight.var(ddof=1)) / 2)
    found = effects["A break", "resource", "fatigue"]
    assert found.low < found.size == pytest.approx(size.item())
    assert sum(row.count("no prediction") for row in accounts.effect_rows(effects)) == 4


def test_only_clear_differences_tell_accounts_apart():
    sizes = {"replay": (1, 0.5, 1.5), "forgetting": (-1, -2, 0), "resource": (0, -0.1, 0.1)}
    effects = {("A break", name, "fatigue"): accounts.Effect(*each) for name, each in sizes.items()}
    assert accounts.telling_apart(effects) == [
        "A break: fatigue rises under replay, and stays under resource."
    ]
    del effects["A break", "resource", "fatigue"]
    assert accounts.telling_apart(effects) == []


def test_one_claim_is_tested_under_a_researchers_own_settings():
    verdicts = []
    for gamma in (0.95, 0.8):
        cli(
            "reproduce",
            "--only",
            "hard_maze_fatigue",
            "--set",
            f"gamma={gamma}",
            "--set",
            "seeds=400",
        )
        (claim,) = json.loads(Path("reproduction/claims.json").read_text())
        verdicts.append(claim["standing"])
    assert verdicts == ["holds", "fails"]


def test_robustness_finds_the_setting_that_decides(monkeypatch):
    monkeypatch.setattr(robustness, "SETTINGS", 16)
    asked = Reproduction(
        Path("out"), robust=True, only=["hard_maze_fatigue", "horizon"], assignments=["seeds=200"]
    )
    (tried,) = asked.run(None, showing_progress).tried.values()
    gamma = tried.settings["gamma"]
    assert tried.holds[gamma > 0.92].all() and not tried.holds[gamma < 0.8].any()
    assert tried.deciding.parameter == "gamma"
    assert Path("out/robustness.png").exists()


def test_robustness_leaves_a_studys_own_sweep_and_what_the_paper_states():
    usual = experiments()
    assert robustness.sampled(usual["boredom"], {}) is None
    assert [*robustness.sampled(usual["temperature"], {}).settings["sample"]] == ["count", "gamma"]
    for name in {next(iter(claim.experiments.values())) for claim in CLAIMS} - {
        "boredom",
        "horizon",
        "direction",
    }:
        assert robustness.sampled(usual[name], {}).prepared().design.axes[-1].kind == "sample"


@pytest.mark.slow
def test_reproduce_gives_the_manuals_verdicts():
    done = cli("reproduce", "-o", "out")
    assert done.returncode == 0
    claims = json.loads(Path("out/claims.json").read_text())
    assert {claim["id"] for claim in claims if claim["verdict"] != "holds"} == NOT_REPRODUCED
    assert all(claim["claim"] in done.stdout for claim in claims)
    manual = (ROOT / "docs" / "claims.md").read_text().replace("**", "")
    for claim in claims:
        assert f"(`{claim['id']}`) | {claim['standing']} |" in manual
