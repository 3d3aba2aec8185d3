"""A real Dask cluster, on this machine."""

import contextlib
import signal
import socket
import subprocess
import sys
from pathlib import Path

import ennui
import joblib
import numpy as np
import pytest
from choices import fit_of, simulated
from distributed import Client
from helpers import (
    ENNUI,
    ROOT,
    assert_same,
    cli,
    parts,
    sends_signals,
    started,
    wait_until,
    walk_study,
)
from manual import write_files


@contextlib.contextmanager
def cluster():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            # Dask's log would fill a pipe that nobody reads, and so block its process.
            process = started(*dask, *arguments, *quiet, output=subprocess.DEVNULL)
            return stack.enter_context(process)

        scheduler = start("scheduler", "--port", port)
        workers = [start("worker", address, "--nthreads", 1, "--no-nanny") for _ in range(2)]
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


def test_joblibs_dask_backend_is_honoured_even_with_one_thread(logged_study):
    with cluster() as (address, _, workers), Client(address) as client:
        workers[0].kill()
        wait_until(lambda: len(client.nthreads()) == 1)
        with joblib.parallel_config("dask"):
            assert_same(ennui.run("study.toml"), logged_study)
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(done.values()) > 1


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


@sends_signals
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


@pytest.mark.parametrize("end", [subprocess.Popen.kill, subprocess.Popen.terminate])
def test_a_lost_scheduler_is_reported_and_an_own_models_parts_are_kept(end, monkeypatch):
    study = walk_study(seeds=10_000)
    monkeypatch.setenv("WALK_SECONDS", "0.01")
    with (
        cluster() as (address, scheduler, _),
        started(*ENNUI, "run", study, "--scheduler", address) as process,
    ):
        wait_until(lambda: parts("study.h5"))
        end(scheduler)
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert "connection to the Dask scheduler was lost" in errors
    assert "Traceback" not in errors
    monkeypatch.delenv("WALK_SECONDS")
    assert_same(ennui.run(study), ennui.run(study, "unbroken.h5"))
