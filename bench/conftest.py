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
    """Adds a row. A missed target fails the benchmark, once all its rows are in."""
    first = len(_ROWS)

    def add(what, value, unit, target="", detail=""):
        if target:
            relation, bound = target.split()
            target += "" if _RELATIONS[relation](value, float(bound)) else " MISSED"
        _ROWS.append([what, f"{float(f'{value:.3g}'):,g} {unit}", target, detail])

    yield add
    missed = [
        f"{what}: {figure}" for what, figure, target, _ in _ROWS[first:] if "MISSED" in target
    ]
    assert not missed, f"missed its target: {'; '.join(missed)}"


@pytest.fixture(scope="session")
def yardstick(tmp_path_factory):
    """Runs one of the C programs, and gives what it prints."""
    folder = tmp_path_factory.mktemp("yardsticks")
    for source in Path(__file__).with_name("yardsticks").glob("*.c"):
        compiler = [os.environ.get("CC", "cc"), "-O3", "-march=native"]
        subprocess.run([*compiler, "-o", folder / source.stem, source, "-lm"], check=True)
    return lambda name, *args: json.loads(subprocess.check_output([folder / name, *map(str, args)]))


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The environment under which a command is release 0.2.0's."""
    folder = tmp_path_factory.mktemp("release")
    here = Path(__file__).parent.parent
    archive = subprocess.run(["git", "archive", "efcc390"], capture_output=True, cwd=here)
    if archive.returncode:
        pytest.skip("it needs the repository's history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return {"PYTHONPATH": f"{folder}/engine{os.pathsep}{folder}/kernels"}


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section(f"{CPU_NAME}, {LANES} lanes, {os.cpu_count()} cores")
    for line in aligned([["Measure", "Figure", "Target", "From"], *_ROWS], left=True):
        terminalreporter.line(line)
