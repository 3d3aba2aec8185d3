"""Real processes: signals, rival writers, shards, a Dask cluster, and full disks."""

import contextlib
import errno
import os
import random
import resource
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import ennui
import numpy as np
import pytest
from choices import fit_of, simulated
from distributed import Client
from helpers import ENNUI, ROOT, assert_same, cli, parts, started, wait_until, walk_study
from manual import write_files

LOGGED = """
model = "replay"
seeds = 400
record = ["events"]
zip = { maze = ["hard", "easy"], episodes = [5, 9] }
grid = { tau = [0.04, 1] }
"""


@pytest.fixture
def logged_study():
    Path("study.toml").write_text(LOGGED)
    return ennui.run("study.toml", "unbroken.h5")


@pytest.fixture
def pooled_study():
    Path("study.toml").write_text(LOGGED.replace('400\nrecord = ["events"]', "12_345\npool = 500"))
    return ennui.run("study.toml", "unbroken.h5")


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
        if process.returncode == -signal.SIGKILL:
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


@pytest.mark.parametrize("model", ENDLESS)
def test_an_interrupt_ends_a_kernel_in_the_middle_of_a_run(model):
    script = f"""
import os, signal, threading, ennui
ennui.simulate({model!r})
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    ennui.simulate({model!r}, **{ENDLESS[model]!r})
except KeyboardInterrupt:
    for thread in set(threading.enumerate()) - {{threading.current_thread()}}:
        thread.join()
    print("all threads ended")
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120)
        == "all threads ended\n"
    )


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


@contextlib.contextmanager
def cluster():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with contextlib.ExitStack() as stack:
        scheduler = stack.enter_context(started(*dask, "scheduler", "--port", port, *quiet))
        workers = [
            stack.enter_context(
                started(*dask, "worker", address, "--nthreads", 1, "--no-nanny", *quiet)
            )
            for _ in range(2)
        ]
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, scheduler, workers


@pytest.mark.parametrize("study", ["logged_study", "pooled_study"])
def test_a_cluster_that_loses_a_worker_gives_the_same_arrays(study, request):
    unbroken = request.getfixturevalue(study)
    with (
        cluster() as (address, _, workers),
        started(*ENNUI, "run", "study.toml", "--scheduler", address) as process,
    ):
        wait_until(lambda: len(parts("study.h5")) > 2 or process.poll() is not None)
        workers[0].kill()
        assert not Path("study.h5").exists()
        assert process.wait(120) == 0, process.stderr.read()
    assert_same("study.h5", unbroken)


def test_own_tasks_reach_a_clusters_workers_without_their_file():
    np.savez("own.npz", sigma_x=[[[1]], [[2]]], sigma_xy=[[[2]], [[-2]]], sigma_y=[[[4]], [[3]]])
    Path("own.toml").write_text(
        'model = "control"\nseeds = 40\n[params]\ntasks = "own.npz"\niterations = 3'
    )
    ennui.run("own.toml", "here.h5")
    Path("own.npz").unlink()
    with cluster() as (address, _, _):
        done = cli("run", "here.h5", "-o", "there.h5", "--scheduler", address)
    assert done.returncode == 0, done.stderr
    assert_same("there.h5", "here.h5")


def test_an_interrupt_frees_a_clusters_workers():
    Path("study.toml").write_text('model = "sequences"\nseeds = 2\nparams.bout = 1e15')
    ennui.simulate("sequences")
    with cluster() as (address, _, _), Client(address) as client:
        with started(*ENNUI, "run", "study.toml", "--scheduler", address) as process:
            wait_until(lambda: all(client.processing().values()))
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        wait_until(
            lambda: (
                not any(client.run(lambda dask_worker: len(dask_worker.active_threads)).values())
            ),
            60,
        )


def test_a_fit_gives_the_same_numbers_on_a_cluster():
    with_effects = fit_of(simulated(6), effects={"beta": ["trial"]}, holdout=0.2, draws=100)
    with cluster() as (address, _, _):
        for number, fit in enumerate(["two_rules", with_effects]):
            spread = ennui.fit(fit, f"fit{number}.h5", scheduler=address)
            assert_same(spread, ennui.fit(fit, workers=1))


def test_a_variant_gives_the_same_numbers_on_a_cluster():
    write_files(ROOT / "docs" / "variants.md")
    expected = ennui.run("costly.toml", "here.h5")
    with cluster() as (address, _, _):
        assert_same(ennui.run("costly.toml", scheduler=address), expected)


def test_a_task_that_kills_workers_is_reported_and_nothing_hangs(monkeypatch):
    study = walk_study("[grid]\ndrift = [13]", seeds=1)
    Path("trouble").write_text("die")
    monkeypatch.setenv("WALK_TROUBLE", "trouble")
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    with cluster() as (address, _, _):
        done = cli("run", study, "--scheduler", address)
    assert done.returncode == 1
    assert "KilledWorker" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_lost_scheduler_is_reported_and_an_own_models_parts_are_kept(number, monkeypatch):
    study = walk_study(seeds=10_000)
    monkeypatch.setenv("WALK_SECONDS", "0.01")
    with (
        cluster() as (address, scheduler, _),
        started(*ENNUI, "run", study, "--scheduler", address) as process,
    ):
        wait_until(lambda: parts("study.h5"))
        scheduler.send_signal(number)
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert "connection to the Dask scheduler was lost" in errors
    assert "Traceback" not in errors
    monkeypatch.delenv("WALK_SECONDS")
    assert_same(ennui.run(study), ennui.run(study, "unbroken.h5"))


@pytest.mark.parametrize(
    "room", [1000, 1_000_000, 40_000_000], ids=["for nothing", "for some parts", "for no join"]
)
def test_a_refused_write_is_explained_and_the_run_resumes(room, logged_study):
    done = cli(
        "run",
        "study.toml",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(
        f"error: cannot write study.h5: {os.strerror(errno.EFBIG)}"
    )
    assert "Traceback" not in done.stderr
    assert bool(parts("study.h5")) == (room > 1000)
    assert_same(ennui.run("study.toml"), logged_study)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=8m", "none", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs root, on Linux")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_plan_for_a_disk_that_has_no_room_for_one_run_says_so(small_disk):
    plan = ennui.plan("boredom", small_disk / "out.h5", seeds=2, settings={"trials": 50_000})
    assert plan.peak_disk_bytes > plan.free_disk_bytes
    assert "`pool = " in plan.advice


def test_a_disk_that_fills_is_explained_and_the_run_resumes(small_disk, monkeypatch):
    study, out, ballast = walk_study(seeds=3000), small_disk / "out.h5", small_disk / "ballast"
    monkeypatch.setenv("WALK_SECONDS", "0.01")
    with started(*ENNUI, "run", study, "-o", out) as process:
        wait_until(lambda: parts(out))
        with contextlib.suppress(OSError):
            ballast.write_bytes(bytes(9_000_000))
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert os.strerror(errno.ENOSPC) in errors
    assert "Traceback" not in errors
    monkeypatch.delenv("WALK_SECONDS")
    with pytest.raises(ennui.BadInput, match="disk space"):
        ennui.run(study, out)
    assert parts(out)
    ballast.unlink()
    assert_same(ennui.run(study, out), ennui.run(study, "unbroken.h5"))
