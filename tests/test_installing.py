"""A wheel and a git address each give a working product, and so do the oldest libraries allowed."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from helpers import ROOT, loaded


def call(*command):
    return subprocess.check_output(list(map(str, command)), text=True)


def tracked_files():
    names = call("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard")
    return [name for name in names.splitlines() if (ROOT / name).exists()]


def copy_source():
    for name in tracked_files():
        Path("source", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path("source", name))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_a_bundled_study(source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        copy_source()
        call(sys.executable, "-m", "build", "source", "--outdir", "dist")  # by way of an sdist
        shutil.rmtree("source")
        (requirement,) = Path("dist").glob("*.whl")
    call(sys.executable, "-m", "venv", "fresh")
    call("fresh/bin/pip", "install", "--quiet", requirement)
    assert "20 runs" in call("fresh/bin/ennui", "run", "fatigue", "--seeds", 5)
    assert loaded("fatigue.h5").total_replays.all()
    (installed,) = Path("fresh/lib").glob("*/site-packages")
    for name in tracked_files():
        home, _, inside = name.partition("/")
        if home in ("engine", "kernels"):
            assert (installed / inside).exists()
        elif home == "runs":
            assert (installed / "ennui_bundled" / inside).exists()


AT_THE_FLOORS = "answers csv fitting own_likelihoods reading reports result_file studies workbooks"


@pytest.mark.slow
def test_it_works_with_the_oldest_release_of_each_library_that_it_declares():
    """What those libraries need in turn is the newest, as pip would give a user."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    floors = [re.match(r"([\w-]+)>=([\d.]+)", each) for each in project["dependencies"]]
    pins = [f"{floor[1]}=={floor[2]}" for floor in floors if floor]
    copy_source()
    call(sys.executable, "-m", "venv", "old")
    tools = ["hypothesis", "netCDF4", "openpyxl", "pytest"]
    call("old/bin/pip", "install", "--quiet", "./source", *pins, *tools)
    bare = subprocess.run(["old/bin/ennui", "run"], capture_output=True, text=True)
    assert (bare.returncode, "Missing argument" in bare.stderr) == (2, True)
    tests = [f"source/tests/test_{name}.py" for name in AT_THE_FLOORS.split()]
    subprocess.run(["old/bin/pytest", "--quiet", "--tb=short", *tests], check=True)
