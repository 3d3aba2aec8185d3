"""Studies with pools through the command line, with all default outputs."""

import signal
import time
from pathlib import Path

import commands
import ennui
import psutil
import pytest
from helpers import ENNUI, started
from studies import CLOCKED, SLEEPING, write_study
from timing import runs

STUDY_SECONDS = 60


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for model in ("replay", "bandit"):
        ennui.simulate(model, pool=1)


def seconds_of_a_run(model):
    return min(runs(model, 2000).seconds() for _ in range(3))


def test_many_workers(note):
    """An estimate: all but the sleeping still shares this machine's few cores."""
    workers, each = 64, seconds_of_a_run("replay")
    seeds = round(STUDY_SECONDS * workers / each)
    study = write_study(seeds, "pool = 1000")
    cost = commands.python("-c", SLEEPING, "run", study, "--workers", workers, each)
    assert f"{seeds:,} runs" in cost.output
    busy = 100 * seeds * each / workers / cost.seconds
    detail = f"{seeds:,} runs in {cost.seconds:.3g} s"
    note("pools of 1,000: 64 sleeping workers are busy", busy, "%", "≥ 90", detail)


@pytest.mark.parametrize(("model", "target"), [("replay", "< 3"), ("bandit", "< 10")])
@pytest.mark.parametrize("pool", [1000, 10_000])
def test_outside_the_kernel(model, target, pool, note):
    seeds = round(STUDY_SECONDS * 2 / seconds_of_a_run(model))
    study = write_study(seeds, f"pool = {pool}", model)
    cost = commands.python("-c", CLOCKED, "run", study, "--workers", 2, model)
    outside = 100 * (1 - float(cost.output.split()[-1]) / cost.cpu_seconds)
    detail = f"{seeds:,} runs in {cost.seconds:.3g} s"
    note(f"{model} in pools of {pool:,}: CPU outside the kernel", outside, "%", target, detail)


def test_a_hundred_million_runs_with_a_kill(note):
    study = write_study(100_000_000, "pool = 10_000", "bandit")
    megabytes = 0
    with started(*ENNUI, "run", study) as process:
        for _ in range(10 * STUDY_SECONDS):
            time.sleep(0.1)
            megabytes = max(megabytes, psutil.Process(process.pid).memory_info().rss / 1e6)
    assert process.returncode == -signal.SIGKILL
    kept = ennui.summary("study.h5").runs.item()
    resumed = commands.ennui("run", study)
    assert ennui.summary("study.h5").runs.item() == 100_000_000

    what = "100,000,000 bandit runs in pools of 10,000"
    note(what, STUDY_SECONDS + resumed.seconds, "s", detail=f"killed with {kept:,} done")
    note("... memory", max(megabytes, resumed.megabytes), "MB", "< 300")
    note("... file", Path("study.h5").stat().st_size / 1e6, "MB", "< 200")
