"""Real processes: kills, signals, rival writers and shards."""

import contextlib
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import ennui
import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import ENNUI, assert_same, cli, parts, sends_signals, started, wait_until, walk_study


def joining():
    """Only the joined file is larger than any part."""
    with contextlib.suppress(FileNotFoundError):
        return any(path.stat().st_size > 40e6 for path in Path("study.h5.parts").glob(".*.tmp"))
    return False


@pytest.mark.parametrize("kills", [4, pytest.param(20, marks=pytest.mark.slow)])
def test_a_killed_run_resumes_to_the_same_arrays(kills, logged_study):
    moments, landed = random.Random(0), []
    for _ in range(5 * kills):
        mid_join = len(landed) % 2 == 1
        with started(*ENNUI, "run", "study.toml") as process:
            reached = joining if mid_join else Path("study.h5.parts").exists
            wait_until(lambda: reached() or process.poll() is not None)  # noqa: B023
            time.sleep(moments.uniform(0, 0.03 if mid_join else 0.8))
        if process.returncode:
            landed.append(mid_join)
        assert_same(ennui.run("study.toml"), logged_study)
        assert not Path("study.h5.parts").exists()
        Path("study.h5").unlink()
        if len(landed) == kills:
            return
    pytest.fail(f"only {len(landed)} kills landed")


def test_a_killed_study_of_pools_resumes_to_the_same_arrays(pooled_study):
    with started(*ENNUI, "run", "study.toml", "--workers", 1):
        wait_until(lambda: len(parts("study.h5")) > 1)
    assert 0 < ennui.summary("study.h5").runs.sum() < 4 * 12_345
    assert_same(ennui.run("study.toml"), pooled_study)


@sends_signals
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("workers", [1, 2])
def test_a_signal_keeps_finished_work_and_says_how_to_go_on(number, workers, monkeypatch):
    study = walk_study(seeds=2000)
    monkeypatch.setenv("WALK_SECONDS", "0.05")
    with started(*ENNUI, "run", study, "--workers", workers) as process:
        wait_until(lambda: parts("study.h5"))
        kept = parts("study.h5")
        process.send_signal(number)
        errors = process.communicate(timeout=20)[1]
    assert process.returncode == 130
    assert "same command" in errors
    assert "Traceback" not in errors
    assert set(kept) <= set(parts("study.h5"))
    monkeypatch.delenv("WALK_SECONDS")
    assert_same(ennui.run(study), ennui.run(study, "unbroken.h5"))


ENDLESS = {
    "replay": {"maze": "S.A\nA = -1000", "beta": 1000, "max_steps": 2**53},
    "sequences": {"bout": 2**53},
    "control": {"iterations": 10**6},
}


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("model", ENDLESS)
def test_an_interrupt_ends_a_kernel_in_the_middle_of_a_run(model, workers):
    script = f"""
import signal, threading, ennui
ennui.simulate({model!r})
threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    ennui.simulate({model!r}, seeds=2, workers={workers}, **{ENDLESS[model]!r})
except KeyboardInterrupt:
    for thread in set(threading.enumerate()) - {{threading.current_thread()}}:
        thread.join()
    print("all threads ended")
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120)
        == "all threads ended\n"
    )


def test_an_interrupt_ends_the_processes_of_a_backend():
    script = f"""
import multiprocessing, signal, threading, ennui, joblib
signal.signal(signal.SIGINT, signal.default_int_handler)
with joblib.parallel_config("loky", n_jobs=2):
    ennui.simulate("sequences", seeds=2)
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    try:
        ennui.simulate("sequences", seeds=2, **{ENDLESS["sequences"]!r})
    except KeyboardInterrupt:
        print(len(multiprocessing.active_children()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120) == "0\n"


@contextlib.contextmanager
def fit_on_processes():
    """Start a long fit. Give its process and that one's children, once they are at work."""
    random = np.random.default_rng(0)
    people = np.arange(5000).repeat(50)
    choices = {"choice": random.integers(1, 4, len(people)), "reward": random.random(len(people))}
    pd.DataFrame({"participant": people, **choices}).to_csv("two_rules.csv", index=False)
    Path("fit.toml").write_text(cli("studies", "two_rules").stdout)
    with started(*ENNUI, "fit", "fit.toml", "--workers", 2) as process:
        family = psutil.Process(process.pid)

        def busy_seconds():
            return [child.cpu_times().user for child in family.children(recursive=True)]

        wait_until(lambda: max(busy_seconds(), default=0) > 3)
        yield process, family.children(recursive=True)


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_the_workers_of_a_killed_fit_end():
    with fit_on_processes() as (process, children):
        process.kill()
        process.wait()
        wait_until(lambda: all(map(has_ended, children)), seconds=20)


@sends_signals
def test_an_interrupted_fit_says_how_to_go_on_and_leaks_nothing():
    with fit_on_processes() as (process, _):
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=20)[1]
    assert process.returncode == 130
    assert errors.endswith("run the same command again to resume.\n")


def test_a_second_writer_is_refused_and_a_reader_is_not(monkeypatch):
    study = walk_study(seeds=10_000)
    monkeypatch.setenv("WALK_SECONDS", "0.05")
    with started(*ENNUI, "run", study):
        wait_until(lambda: parts("study.h5"))
        for rival in (
            ["run", study],
            ["run", study, "--overwrite"],
            ["run", study, "--shard", "0/2"],
            ["merge", "study.h5"],
        ):
            refused = cli(*rival)
            assert refused.returncode == 2
            assert "another process is writing" in refused.stderr
        assert "of 10,000 runs" in cli("summary", "study.h5").stdout
        assert parts("study.h5")


def test_a_shard_refuses_its_double_and_strangers_but_not_its_fellows(monkeypatch):
    study = walk_study(seeds=10_000)
    monkeypatch.setenv("WALK_SECONDS", "0.05")
    with started(*ENNUI, "run", study, "--shard", "0/2"):
        wait_until(lambda: parts("study.h5"))
        monkeypatch.delenv("WALK_SECONDS")
        for rival in (
            {"shard": "0/2"},
            {},
            {"shard": "1/3"},
            {"shard": "1/2", "seeds": 5, "overwrite": True},
        ):
            with pytest.raises(ennui.BadInput, match="writing study"):
                ennui.run(study, **rival)
        ennui.run(study, shard="1/2")
    with pytest.raises(ennui.BadInput, match=r"missing or unfinished: 0/2\."):
        ennui.merge("study.h5")


def test_three_shards_side_by_side_merge_to_the_same_arrays(logged_study):
    with contextlib.ExitStack() as stack:
        shards = [
            stack.enter_context(started(*ENNUI, "run", "study.toml", "--shard", f"{i}/3"))
            for i in range(3)
        ]
        assert [shard.wait(120) for shard in shards] == [0, 0, 0]
    assert cli("merge", "study.h5").returncode == 0
    assert_same("study.h5", logged_study)
    assert not Path("study.h5.parts").exists()
