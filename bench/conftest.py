"""Collects every benchmark's figures, and prints them as one table."""

import json
import operator
import os
import subprocess
from pathlib import Path

import pytest
from ennui.analysis.tables import aligned
from ennui_kernels.numba_internals import CPU_NAME
from ennui_kernels.simd import LANES

_RELATIONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}
_ROWS = []


@pytest.fixture
def note():
    """Adds a row. A goal that is not reached is marked so, and is no failure."""

    def add(what, value, unit, goal="", detail=""):
        if goal:
            relation, bound = goal.split()
            goal += "" if _RELATIONS[relation](value, float(bound)) else " NOT REACHED"
        _ROWS.append([what, f"{float(f'{value:.3g}'):,g} {unit}", goal, detail])

    return add


@pytest.fixture(scope="session")
def yardstick(tmp_path_factory):
    """Runs one of the C programs, and gives what it prints."""
    folder = tmp_path_factory.mktemp("yardsticks")
    for source in Path(__file__).with_name("yardsticks").glob("*.c"):
        compiler = [os.environ.get("CC", "cc"), "-O3", "-march=native"]
        subprocess.run([*compiler, "-o", folder / source.stem, source, "-lm"], check=True)
    return lambda name, *args: json.loads(subprocess.check_output([folder / name, *map(str, args)]))


def _environment_of(commit, folder):
    """The environment under which a command is that of an earlier commit."""
    here = Path(__file__).parent.parent
    archive = subprocess.run(["git", "archive", commit], capture_output=True, cwd=here)
    if archive.returncode:
        pytest.skip("it needs the repository's history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return {"PYTHONPATH": f"{folder}/engine{os.pathsep}{folder}/kernels"}


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """Release 0.2.0."""
    return _environment_of("efcc390", tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """Release 0.1.0."""
    return _environment_of("b354bf5", tmp_path_factory.mktemp("release"))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section(f"{CPU_NAME}, {LANES} lanes, {os.cpu_count()} cores")
    for line in aligned([["Measure", "Figure", "Goal", "From"], *_ROWS], left=True):
        terminalreporter.line(line)
