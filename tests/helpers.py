import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import ennui
import numpy as np
import pytest
import xarray as xr
from ennui.running.batch import make_steps
from ennui.store.part import gathered
from ennui.study.file import StudyFile
from ennui.study.reading import read_study

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
ENNUI = [sys.executable, "-m", "ennui"]
sends_signals = pytest.mark.skipif(
    sys.platform == "win32", reason="on Windows only a console can interrupt another process"
)


def cli(*args, env=None, **options):
    command = [*ENNUI, *map(str, args)]
    return subprocess.run(
        command,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=os.environ | (env or {}),
        timeout=300,
        **options,
    )


@contextlib.contextmanager
def started(*command, output=subprocess.PIPE):
    arguments = list(map(str, command))
    with subprocess.Popen(arguments, stdout=output, stderr=output, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def make_symlink(link, target):
    with contextlib.suppress(OSError):
        link.symlink_to(target)
    if sys.platform == "win32" and not link.is_symlink():
        pytest.skip("Windows lets only some users make symbolic links")
    assert link.is_symlink()


def wait_until(happened, seconds=120):
    deadline = time.monotonic() + seconds
    while not happened():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def parts(result):
    return sorted(Path(f"{result}.parts").glob("part-*"))


def loaded(result):
    if isinstance(result, xr.Dataset):
        return result
    with ennui.load(result) as dataset:
        return dataset.load()


def assert_same(first, second):
    xr.testing.assert_equal(loaded(first), loaded(second))


def study_of(model, **fields):
    return read_study(StudyFile({"model": model, **fields}))


def computed_part(study, numbers, is_paused=False):
    """Some rows of a study, computed on this thread as the steps of one batch."""
    stop = np.zeros(1, np.uint8)
    pause = np.array([is_paused, 0], np.int64)
    failures = {}
    done = [step(stop, pause, failures) for step in make_steps(study, numbers)]
    assert not failures
    return gathered(done, study.stored_outputs)


def numpy_stream(model, params, seed, substream, **fields):
    """A run's random stream, from NumPy's own Philox."""
    key = study_of(model, params=params, **fields).stream_keys[0]
    return np.random.Generator(np.random.Philox(key=key, counter=[0, substream, seed, 0]))


def assert_agrees(values, mean, sd, runs):
    """Within four combined standard errors of a reference mean."""
    values = np.asarray(values).ravel()
    error = np.sqrt(values.var(ddof=1) / len(values) + sd**2 / runs)
    assert abs(values.mean() - mean) <= 4 * error, (values.mean(), mean, error)


def walk_study(text="", seeds=50):
    """Writes study.toml, which uses a copy of the tests' own model."""
    Path("walk.py").write_text((DATA / "walk.py").read_text())
    Path("study.toml").write_text(f'model = "walk.py:WALK"\nseeds = {seeds}\n{text}')
    return "study.toml"
