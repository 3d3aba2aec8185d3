"""Whole studies through the command line."""

import re
import signal
import statistics
import subprocess
import sys
import time
import timeit
from pathlib import Path

import commands
import ennui
import h5py
import numpy as np
import pytest
from ennui.models import BUNDLED
from helpers import ENNUI, parts, started, wait_until
from studies import CLOCKED, SLEEPING, write_study
from timing import runs

# The command, and then the CPU seconds of its main thread and of all.
BY_THREAD = """
import time
from ennui.cli import main

main()
print("seconds", time.thread_time(), time.process_time())
"""
LIBRARIES = "import h5py, joblib, numba, numpy, scipy, typer"
SHORT_LOGGED = 'record = ["events"]\nparams = { maze = "S..G", episodes = 2 }'
SAMPLED = "[sample]\ncount = 100_000\ntau = { from = 0.0399, to = 0.0401 }"
MILLION_CONDITIONS = """keep = ["outcomes"]
params.trials = 3
grid.beta = { from = 1, to = 9, count = 1000 }
grid.gamma = { from = 0.1, to = 0.9, count = 1000 }"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ennui.simulate("replay")
    yield
    Path("study.h5").unlink(missing_ok=True)


def run(seeds, text="", workers=2, count=None):
    """The command's cost, and the CPU seconds that it spent in the kernel."""
    study = write_study(seeds, text)
    cost = commands.python("-c", CLOCKED, "run", study, "--workers", workers, "replay")
    assert f"{count or seeds:,} runs" in cost.output
    return cost, float(cost.output.split()[-1])


def test_workers(note):
    seeds = 300_000
    rounds = [[run(seeds, workers=workers)[0].seconds for workers in (1, 2)] for _ in range(3)]
    for workers, seconds in enumerate(zip(*rounds, strict=True), start=1):
        rate = seeds / statistics.median(seconds)
        note(f"ennui run, {workers} worker{'s' * (workers > 1)}", rate, "runs/s")
    note("2 workers against 1", statistics.median(a / b for a, b in rounds), "×", "≥ 1.9")


def test_seeds(note):
    (small, in_kernel), (large, long_in_kernel) = run(100_000), run(1_000_000)
    allowed = 1.15 * in_kernel / 2 + 2
    note("100,000 runs", small.seconds, "s", f"≤ {allowed:.3g}", "1.15 × half the kernel's + 2 s")
    note("10 × the seeds", large.seconds / small.seconds, "×", detail=f"{large.seconds:.3g} s")
    outside = 100 * (1 - long_in_kernel / large.cpu_seconds)
    note("1,000,000 runs: CPU outside kernels", outside, "%", "< 10")
    note("100,000 runs: memory", small.megabytes, "MB", "< 400")
    note_memory(note, "", small, large)


def test_serial_share(note):
    """The main thread starts, joins and summarises. The others are serial with the GIL."""
    rate, spy = 200, Path(sys.executable).with_name("py-spy")
    options = f"record --gil --nonblocking --rate {rate} --format raw --output stacks".split()
    study = [sys.executable, "-c", BY_THREAD, "run", write_study(1_000_000), "--workers", "2"]
    output = subprocess.run([spy, *options, "--", *study], capture_output=True, text=True).stdout
    main, whole = map(float, re.search(r"^seconds (.+) (.+)", output, re.MULTILINE).groups())
    stacks = [
        line
        for line in Path("stacks").read_text().splitlines()
        if "threading.py" in line.split(";")[0]
    ]
    unread = int(re.search(r"Errors: (\d+)", output)[1])
    others = (sum(int(line.split()[-1]) for line in stacks) + unread) / rate
    assert stacks
    detail = f"main thread {main:.2g} s, others with the GIL {others:.2g} s, of {whole:.3g} s"
    note("1,000,000 runs: serial", 100 * (main + others) / whole, "%", "< 1.5", detail)
    start = commands.ennui("run", write_study(1)).cpu_seconds
    note("... leaving out the start", 100 * (main + others - start) / (whole - start), "%")


def test_many_workers(note):
    """An estimate: all but the sleeping still shares this machine's few cores."""
    each = min(runs("replay", 2000).seconds() for _ in range(3))
    for workers in (8, 16, 32, 64):
        cost = commands.python(
            "-c", SLEEPING, "run", write_study(1_000_000), "--workers", workers, each
        )
        assert "1,000,000 runs" in cost.output
        busy = f"busy {1e6 * each / workers / cost.seconds:.0%} of the time"
        note(f"1,000,000 runs, {workers} sleeping workers", cost.seconds, "s", detail=busy)


def note_memory(note, remark, small, large):
    note(f"1,000,000 runs{remark}: memory", large.megabytes, "MB", "< 500")
    note("... against 100,000", large.megabytes / small.megabytes, "×", "≤ 1.2")


def test_memory_with_events(note):
    small, large = (run(seeds, SHORT_LOGGED)[0] for seeds in (100_000, 1_000_000))
    note_memory(
        note, f" with events ({Path('study.h5').stat().st_size / 1e9:.2g} GB)", small, large
    )


def test_control_memory(note):
    ennui.simulate("control", iterations=0)
    sizes = [(32, 10), (320, 10), (32, 100)]
    studies = (write_study(n, f"params.iterations = {i}", "control") for n, i in sizes)
    base, *grown = (commands.ennui("run", study) for study in studies)
    assert "320 runs" in grown[0].output
    for name, cost in zip(("seeds", "iterations"), grown, strict=True):
        note(f"control: memory at 10 × the {name}", cost.megabytes / base.megabytes, "×")


def test_conditions(note):
    pairs = [(run(1, SAMPLED, count=100_000)[0], run(100_000)[0]) for _ in range(3)]
    ratio = statistics.median(many.seconds / one.seconds for many, one in pairs)
    note("100,000 conditions against 100,000 seeds", ratio, "×", "≤ 1.3")


def plan_errors(study, pause):
    time.sleep(pause)
    plan, real = commands.ennui("plan", study).output, commands.ennui("run", study)
    seconds = float(re.search(r"time +([\d.]+) s", plan)[1])

    def size(of):
        number, unit = re.search(rf"{of} +([\d.]+) (.)B", plan).groups()
        return float(number) * 1000 ** " kMG".index(unit)

    planned = np.array([seconds, size("file"), size("memory")])
    return planned / [real.seconds, Path("study.h5").stat().st_size, 1e6 * real.megabytes] - 1


PLANNED = {
    "replay": ("replay", 20_000, "grid.tau = [0.01, 0.04, 0.2, 1]"),
    "replay with events": ("replay", 10_000, 'record = ["events"]'),
    "control": ("control", 96, ""),
    "one run": ("bandit", 1, ""),
    "bandit, 1.4 GB": ("bandit", 200_000, ""),
    "bandit, 6.8 GB": ("bandit", 1_000_000, ""),
    "1,000,000 conditions": ("bandit", 1, MILLION_CONDITIONS),
    "pools of 5": ("bandit", 300_000, "pool = 5"),
    "pools of 1,000": ("replay", 20_000, "pool = 1000\ngrid.tau = [0.01, 0.04, 0.2, 1]"),
    "three pools": ("bandit", 900_000, "pool = 300_000"),
}


@pytest.mark.parametrize("name", PLANNED)
def test_plan(name, note):
    model, seeds, text = PLANNED[name]
    ennui.simulate(model, pool=1)
    is_storing_the_cost = "GB" in name
    # A virtual machine may write faster for a while after the last round's file was deleted.
    pause = 20 if is_storing_the_cost else 0
    rounds = [plan_errors(write_study(seeds, text, model), pause) for _ in range(3)]
    errors = np.median(rounds, axis=0)
    detail = "time {:+.0%}, size {:+.0%}, memory {:+.0%}".format(*errors)
    goal = "≤ 50" if is_storing_the_cost else "≤ 30"  # the manual promises a factor of two there
    note(f"ennui plan, {name}: error", 100 * max(map(abs, errors)), "%", goal, detail)


@pytest.mark.parametrize(
    "name", ["replay", "replay with events", "one run", "bandit, 1.4 GB", "1,000,000 conditions"]
)
def test_a_study_without_pools_against_the_release_before_them(name, release, note, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # an installed copy has bytecode
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(Path("bytecode").absolute()))
    model, seeds, text = PLANNED[name]

    def seconds(**settings):
        return commands.ennui("run", write_study(seeds, text, model), **settings).seconds

    seconds(), seconds(**release)  # each compiles
    ratio = statistics.median(seconds() / seconds(**release) for _ in range(5))
    note(f"ennui run, {name}: time against 0.2.0", ratio, "×", "≤ 1.1")  # level, but for noise


def quickest(call):
    return min(timeit.repeat(call, number=1, repeat=5))


def test_unstacking_a_file(note):
    path = ennui.run(write_study(1, MILLION_CONDITIONS, "bandit"))
    lazy = quickest(lambda: ennui.unstack(ennui.load(path)))
    loaded = quickest(lambda: ennui.unstack(ennui.load(path).load()))
    note("unstack of 1,000,000 conditions against loading first", lazy / loaded, "×", "≤ 1.5")


def test_plotting_a_file(note):
    path = ennui.run(write_study(1_000_000))

    def average():
        return [each.values.mean(axis=1) for each in ennui.load(path).data_vars.values()]

    def average_unchecked():
        with h5py.File(path) as file:
            return [each[:].mean(axis=1) for each in file.values() if each.ndim > 1]

    seconds = quickest(lambda: ennui.plot(path))
    what = "plot of 1,000,000 runs against reading and averaging them"
    note(what, seconds / quickest(average), "×", "≤ 2", f"{seconds:.2g} s")
    note("... with h5py, unchecked", seconds / quickest(average_unchecked), "×")


def test_start(note):
    rounds = [
        (commands.ennui("--help"), commands.python("-c", LIBRARIES), commands.ennui("run", study))
        for study in (write_study(1) for _ in range(7))
    ]
    assert all("1 runs" in warm.output for *_, warm in rounds)
    helps, imports, warms = ([cost.seconds for cost in each] for each in zip(*rounds, strict=True))
    note("ennui --help", statistics.median(helps), "s", "< 0.5")
    extra = statistics.median(warm - bare for warm, bare in zip(warms, imports, strict=True))
    detail = f"{statistics.median(warms):.2f} s in all"
    note("warm start, beyond importing libraries", extra, "s", "≤ 0.5", detail)


@pytest.mark.parametrize("model", BUNDLED)
def test_first_start(model, note, tmp_path):
    cost = commands.ennui("run", write_study(1, model=model), NUMBA_CACHE_DIR=str(tmp_path))
    assert list(tmp_path.rglob("*.nbc"))
    note(f"cold start, {model}", cost.seconds, "s", "< 10")


@pytest.mark.parametrize("option", ["bumps = false", "trace = 0.3", "tuned = false"])
def test_an_option_after_the_first_start(option, note, tmp_path):
    first, second = (
        commands.ennui("run", write_study(1, text), NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        for text in ("", f"params.{option}")
    )
    ratio = second.seconds / first.seconds
    note(f"replay's first start with {option}, after one without", ratio, "×", "< 1")


@pytest.mark.parametrize(
    ("model", "data"),
    [("bandit", {"choice": [0], "reward": [1]}), ("replay", {"episode": [1, 1], "cell": [18, 19]})],
)
def test_first_likelihood(model, data, note, tmp_path):
    script = f"import ennui; print(ennui.follow({model!r}, {data!r}).log_likelihood[0] < 0)"
    cost = commands.python("-c", script, NUMBA_CACHE_DIR=str(tmp_path))
    assert cost.output == "True\n"
    note(f"cold start, {model}'s likelihood", cost.seconds, "s", "< 10")


def test_first_fit(note, tmp_path):
    cost = commands.ennui("fit", "two_rules", NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    note("cold start, ennui fit two_rules", cost.seconds, "s", "< 10")


def test_interrupt(note):
    with started(*ENNUI, "run", write_study(1_000_000)) as process:
        wait_until(lambda: len(parts("study.h5")) > 8)
        began = time.perf_counter()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    note("Ctrl-C", time.perf_counter() - began, "s", "< 1")
