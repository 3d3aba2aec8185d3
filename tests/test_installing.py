"""A wheel and a git address each give a working product, with no source tree in sight."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, loaded


def call(*command):
    return subprocess.check_output(list(map(str, command)), text=True)


def tracked_files():
    names = call("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard")
    return [name for name in names.splitlines() if (ROOT / name).exists()]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_a_bundled_study(source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        for name in tracked_files():
            Path("source", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, Path("source", name))
        call(sys.executable, "-m", "build", "source", "--outdir", "dist")  # by way of an sdist
        shutil.rmtree("source")
        (requirement,) = Path("dist").glob("*.whl")
    call(sys.executable, "-m", "venv", "fresh")
    call("fresh/bin/pip", "install", "--quiet", requirement)
    assert "20 runs" in call("fresh/bin/ennui", "run", "fatigue", "--seeds", 5)
    assert loaded("fatigue.h5").total_replays.all()
    (installed,) = Path("fresh/lib").glob("*/site-packages")
    homes = {"engine/": "", "kernels/": "", "runs/": "ennui/runs/"}
    for name in tracked_files():
        for home in (home for home in homes if name.startswith(home)):
            assert (installed / name.replace(home, homes[home], 1)).exists()
