"""Each verdict can turn, and the page is whole."""

import dataclasses
import json
import re
from pathlib import Path

import ennui
import numpy as np
import pytest
import xarray as xr
from ennui.papers.claims import Finding, judge
from ennui.papers.common import experiments
from ennui.papers.page import page_html
from ennui.papers.reproduce import CLAIMS, FIGURES, write_report
from helpers import ROOT, cli, loaded

CLAIM = {claim.id: claim for claim in CLAIMS}
NOT_REPRODUCED = {
    "rests_at_end",
    "incentive_lowers_fatigue",
    "incentive_falls_then_rises",
    "incentive_change_rises",
    "incentive_ascent_amount_flat",
    "incentive_ascent_falls_then_rises",
    "similarity_peak",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Every experiment, small."""
    folder = tmp_path_factory.mktemp("reproduction")
    for name, each in experiments(full=False).items():
        seeds = {
            "forgetting": 16,
            "incentive": 4,
            "incentive_ascent": 4,
            "similarity": 4,
            "raster": 10,
        }.get(name, 200)
        ennui.run(each.study, folder / each.file, settings={**each.settings, "seeds": seeds})
    return folder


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
    "phase_3": rerun(rest="fixed"),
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
    "switching_pays": rerun(gamma=0),
    "replay_before_reward": rerun(voi_max=0),
    "replay_for_ever": NO_REST,
    "moderate_hazard": rerun(voi_max=0, paired=True),
    "arbitration_never": relabel("rest", [1, 0, 2]),
    "arbitration_fixed": relabel("rest", [1, 0, 2]),
    "fatigue_linear": imposed("fatigue_rate", np.exp(8 * TIME), "time"),
    "highest_at_start": relabel("label", [1, 0]),
    "levels_off": imposed("fatigue_rate", TIME, "time"),
    "oldest_suffers_most": imposed("task_fatigue_rate", [1, 2, 3], "past_task"),
    "incentive_amount_flat": imposed("control_amount", np.arange(1, 9), "condition"),
    "incentive_lowers_fatigue": relabel("reward_ratio", range(7, -1, -1)),
    "incentive_falls_then_rises": imposed("fatigue", [9, 7, 5, 3, 4, 5, 6, 7], "condition"),
    "incentive_change_rises": relabel("reward_ratio", range(7, -1, -1)),
    "incentive_ascent_amount_flat": imposed("control_amount", np.ones(5), "condition"),
    "incentive_ascent_lowers_fatigue": rerun(iterations=0),
    "incentive_ascent_falls_then_rises": imposed("fatigue", [9, 5, 3, 5, 7], "condition"),
    "incentive_ascent_change_rises": rerun(iterations=0),
    "similarity_peak": relabel("similarity", [2, 1, 0, 3, 4]),
    "forward_before": rerun(bout=0),
    "reverse_after": rerun(bout=0),
}


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.id)
def test_each_verdict_can_turn(claim, folder):
    path = folder / experiments(full=False)[claim.experiment].file
    before, after = judge(claim, loaded(path)).verdict, judge(claim, TURNS[claim.id](path)).verdict
    if claim.id in NOT_REPRODUCED:
        assert claim.why_not
        assert after == "holds"
    else:
        assert (before != "fails", after) == (True, "fails")


def test_an_interval_is_that_of_the_paired_difference_and_flagged_runs_are_counted(folder):
    result = loaded(folder / "switching.h5")
    result["status"][0, :3] = 1
    found, differences = (
        judge(CLAIM["switching"], result),
        (result.switches[0] - result.switches[1]).values[3:],
    )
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


def test_the_page_holds_every_figure_and_claim_and_needs_no_other_file(folder):
    findings = write_report(folder, full=False)
    page, claims = (
        (folder / "index.html").read_text(),
        json.loads((folder / "claims.json").read_text()),
    )
    assert [(claim["id"], claim["verdict"]) for claim in claims] == [
        (f.claim.id, f.verdict) for f in findings
    ]
    assert all(
        {"paper", "claim", "estimate", "interval", "runs"} <= claim.keys() for claim in claims
    )
    assert all(
        page.count(f'id="{name}"') == 1
        for name in [*CLAIM, *(f"figure_{figure.name}" for figure in FIGURES)]
    )
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)"', page))
    assert all((folder / link).exists() for link in re.findall(r'href="([^#"]+)"', page))


def test_a_claims_text_stays_text():
    claim = dataclasses.replace(CLAIMS[0], claim='<script>"x"</script>')
    assert "<script>" not in page_html([Finding(claim, 0, (0, 0), 1, 0)], [], full=False)


@pytest.mark.slow
def test_reproduce_gives_the_manuals_verdicts():
    done = cli("reproduce", "-o", "out")
    assert done.returncode == 0
    claims = json.loads(Path("out/claims.json").read_text())
    assert {claim["id"] for claim in claims if claim["verdict"] != "holds"} == NOT_REPRODUCED
    assert all(claim["claim"] in done.stdout for claim in claims)
    manual = (ROOT / "docs" / "claims.md").read_text()
    for claim in claims:
        assert (f"| {claim['claim']} | holds" in manual) == (claim["verdict"] == "holds")
