"""joblib runs the batches, on whichever backend it is set to use."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import ennui
import joblib
import numpy as np
import psutil
import pytest
from choices import fit_of, simulated
from ennui.dispatch import workers
from ennui.dispatch.backlog import Tasks
from ennui.dispatch.batch import Batch, Sender
from ennui.store.part import Part
from helpers import assert_same, loaded, wait_until, walk_study
from joblib.parallel import ThreadingBackend

STUDY = {"model": "replay", "seeds": 40, "record": ["events"], "grid": {"episodes": [2, 3]}}


class CountingBackend(ThreadingBackend):
    submitted = 0

    def submit(self, func, callback=None):
        self.submitted += 1
        return super().submit(func, callback)


class ListBackend(CountingBackend):
    supports_return_generator = False


@pytest.mark.parametrize("backend", ["sequential", "threading", "loky", ListBackend()])
def test_every_backend_gives_the_same_bits(backend):
    fit = fit_of(simulated(3, 20), starts=1)
    expected = ennui.run(STUDY, "one.h5", workers=1)
    expected_fit = ennui.fit(fit, workers=1)
    with joblib.parallel_config(backend, n_jobs=2):
        assert_same(ennui.run(STUDY, "out.h5"), expected)
        assert_same(ennui.simulate(**STUDY), expected)
        assert_same(ennui.fit(fit), expected_fit)


@pytest.mark.parametrize("n_jobs", [3, 5])
def test_the_configured_backend_gets_the_batches_and_the_number_of_jobs(n_jobs):
    backend = CountingBackend()
    with joblib.parallel_config(backend, n_jobs=n_jobs):
        ennui.simulate(**STUDY)
    assert backend.submitted > n_jobs
    assert backend.parallel.n_jobs == n_jobs


def test_a_run_that_kills_its_process_costs_only_itself(monkeypatch):
    study = walk_study("[grid]\ndrift = [1, 13, 2, 3]", seeds=1)
    Path("trouble").write_text("die")
    monkeypatch.setenv("WALK_TROUBLE", str(Path("trouble").resolve()))
    joblib.externals.loky.get_reusable_executor().shutdown()  # so that new workers see it
    with (
        joblib.parallel_config("loky", n_jobs=2),
        pytest.raises(ennui.RunFailed, match=r"1 of 4 runs failed.*drift = 13.*worker died"),
    ):
        ennui.run(study, "out.h5")
    assert ennui.summary("out.h5").runs.tolist() == [1, 0, 1, 1]


def tasks_of(count, make_step, on_products):
    return Tasks(
        np.ones(count, bool),
        make_steps=lambda numbers: [make_step(numbers)],
        on_products=on_products,
        describe=str,
        progress=lambda done, total: None,
        costs=np.ones(1),
        task_bytes=10**9,  # so that each batch is one task
    )


def noting_the_process(numbers):
    def step(stop, pause, failures):
        time.sleep(0.01)
        return Part(numbers, {"pid": np.array(os.getpid())}, {})

    return step


def test_products_do_not_pile_up_while_saving_is_slow():
    made = []
    saved = []
    most_unsaved = 0

    def make_step(numbers):
        made.append(numbers)
        return noting_the_process(numbers)

    def save(products):
        nonlocal most_unsaved
        most_unsaved = max(most_unsaved, len(made) - len(saved))
        time.sleep(0.03)
        saved.extend(products[0].numbers)

    with joblib.parallel_config("loky"), workers.Workers(2) as started:
        started.run(tasks_of(60, make_step, save))
    assert sorted(saved) == list(range(60))
    assert most_unsaved <= 12


def test_work_that_holds_the_gil_begins_here_and_moves_to_processes(monkeypatch):
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    pids = []

    def note_process(parts):
        pids.append(int(parts[0].arrays["pid"]))

    def has_moved():
        started.run(tasks_of(20, noting_the_process, note_process))
        return pids[-1] != os.getpid()

    with workers.Workers(2, preload=Part) as started:
        wait_until(has_moved)
    assert pids[0] == os.getpid()
    assert len(pids) % 20 == 0
    assert not psutil.pid_exists(pids[-1])


def test_processes_leave_the_callers_own_parallel_loop_alone(monkeypatch):
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    monkeypatch.setattr(workers, "_WORTH_PROCESSES_SECONDS", 0)
    pids = []

    def has_moved():
        started.run(tasks_of(2, noting_the_process, pids.extend))
        return pids[-1].arrays["pid"] != os.getpid()

    naps = (joblib.delayed(time.sleep)(0.3) for _ in range(20))
    own_loop = joblib.Parallel(2, return_as="generator", timeout=60)(naps)
    with workers.Workers(3, preload=Part) as started:
        wait_until(has_moved)
    assert len(list(own_loop)) == 20


class FailsToUnpickle:
    def __reduce__(self):
        return int, ("no number",)


@pytest.mark.parametrize("preload", [FailsToUnpickle(), threading.Lock()], ids=["load", "dump"])
def test_what_no_process_can_load_is_done_on_threads(preload, monkeypatch):
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    monkeypatch.setattr(workers, "_WORTH_PROCESSES_SECONDS", 0)
    notes = []
    monkeypatch.setattr(workers, "note", notes.append)
    parts = []
    with workers.Workers(2, preload=preload) as started:
        wait_until(lambda: notes)
        started.run(tasks_of(20, noting_the_process, parts.extend))
    assert [part.arrays["pid"] for part in parts] == [os.getpid()] * 20
    assert "on threads" in notes[0]


def test_shared_memory_may_be_required():
    with joblib.parallel_config(require="sharedmem", n_jobs=2):
        shared = ennui.simulate("bandit", seeds=50)
    assert_same(shared, ennui.simulate("bandit", seeds=50))


def test_no_process_is_started_until_the_compiler_is_done(monkeypatch):
    compiled = threading.Event()
    calls = []
    monkeypatch.setattr(workers, "_WORTH_PROCESSES_SECONDS", 0)
    monkeypatch.setattr(workers, "wait_for_compiler", compiled.wait)
    monkeypatch.setattr(workers.ProcessBackend, "preload", calls.append)
    with workers.Workers(2, preload=Part):
        time.sleep(0.3)
        assert not calls
        compiled.set()
        wait_until(lambda: calls)


@pytest.mark.parametrize("error", [None, IndexError, ennui.BadInput])
def test_a_step_that_is_stopped_midway_is_given_back_whatever_came_of_it(error):
    def finishes(stop, pause, failures):
        return Part(np.array([3]), {}, {})

    def is_stopped(stop, pause, failures):
        stop[0] = 1
        failures[4] = "it returned early"
        if error:
            raise error
        return Part(np.array([5]), {}, {})

    reports = []
    Batch(np.arange(3, 7), [finishes, is_stopped, finishes], Sender(reports.append))()
    assert [part.numbers.tolist() for part in reports[0].products] == [[3]]
    assert reports[0].failures == {}


IN_CHILDREN = """
import multiprocessing, sys
import ennui
from ennui.dispatch import workers

def fit(path):
    workers._WORTH_PROCESSES_SECONDS = 0
    ennui.fit("two_rules", path, workers=2)
    assert not multiprocessing.active_children()  # the child would wait for them as it exits

if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        pool.map(fit, ["in_pool.h5"])
    child = multiprocessing.Process(target=fit, args=["in_process.h5"])
    child.start()
    child.join()
    sys.exit(child.exitcode)
"""


def test_a_fit_works_in_the_children_of_multiprocessing():
    expected = ennui.fit("two_rules", workers=1)
    Path("script.py").write_text(IN_CHILDREN)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    for path in ("in_pool.h5", "in_process.h5"):
        assert_same(loaded(path), expected)
