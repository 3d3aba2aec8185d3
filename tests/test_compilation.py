"""The cache, and the kernels' tests again under other ways of compiling."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, cli

X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 processors")
HASWELL = (
    "+64bit,+avx,+avx2,+bmi,+bmi2,+cmov,+cx16,+f16c,+fma,+lzcnt,+movbe,+popcnt,"
    "+sse,+sse2,+sse3,+sse4.1,+sse4.2,+ssse3"
)
DRAW = """
import numba, numpy as np
from ennui_kernels.control.teachers import draw_networks
from ennui_kernels.streams import new_streams
numbers = [(name, "f8") for name in ("student_sd", "teacher_sd", "similarity")]
runs = np.ones(1, [("stream_key", "u8", 2), ("seed", "i8"), *numbers])
w1, w2 = np.zeros((2, 1, 1, 1))
draw_networks(runs, new_streams(), w1, w2, np.zeros((2, 1, 1, 1)))
assert not numba.config.CACHE_DIR
print(w1.item())
"""


def kernel_tests(*selection, **settings):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "tests/kernels",
        *selection,
    ]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:]


def draw(**settings):
    settings |= {"NUMBA_CACHE_DIR": ""}
    done = subprocess.run(
        [sys.executable, "-c", DRAW],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        check=True,
    )
    return float(done.stdout), "Compiling" in done.stderr


def test_editing_a_helper_in_another_file_leaves_no_stale_code(tmp_path):
    shutil.copytree(ROOT / "kernels" / "ennui_kernels", "ennui_kernels")
    settings = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    first, announced = draw(**settings)
    assert announced
    assert draw(**settings) == (first, False)
    helper = Path("ennui_kernels/streams.py")
    helper.write_text(helper.read_text().replace("return radius *", "return 2 * radius *"))
    assert draw(**settings) == (2 * first, True)


def test_a_damaged_cache_costs_a_compilation(tmp_path):
    first, _ = draw(XDG_CACHE_HOME=str(tmp_path))
    (stored,) = tmp_path.rglob("*.nbc")
    content = stored.read_bytes()
    stored.write_bytes(content[:2000] + bytes(500) + content[2500:])
    assert draw(XDG_CACHE_HOME=str(tmp_path)) == (first, True)


def test_work_in_memory_needs_no_fcntl():
    script = "import sys; sys.modules['fcntl'] = None; import ennui; ennui.simulate('bandit', 2)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_it_compiles_where_no_cache_can_be_written(tmp_path):
    Path("a file").touch()
    for _ in range(2):
        assert draw(XDG_CACHE_HOME=str(tmp_path / "a file"))[1]


def test_help_imports_no_numerical_library():
    imported = cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "reproduce" in imported.stdout
    assert "typer" in imported.stderr
    assert "numpy" not in imported.stderr


def test_the_kernels_uncompiled():
    kernel_tests("-k", "one_short_run or published or mattar", NUMBA_DISABLE_JIT="1")


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"NUMBA_BOUNDSCHECK": "1"},
        pytest.param({"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": HASWELL}, marks=X86),
        {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
    ],
    ids=["bounds checks", "haswell", "generic"],
)
def test_every_kernel_test(settings):
    kernel_tests(**settings)


AFTER_VECTORS = """
import numba, numpy as np
from ennui_kernels.simd import vectors
first, second = numba.njit(lambda x: len(x)), numba.njit(lambda x: len(x))
first(vectors(3)), second(np.zeros((3, 8)))
first.typeof_pyval = second.typeof_pyval = None  # the slow way to an argument's type
print(first(vectors(4)), second(np.zeros((5, 8))))
"""


def test_vectors_and_plain_arrays_do_not_slow_each_others_calls():
    found = subprocess.check_output([sys.executable, "-c", AFTER_VECTORS], text=True)
    assert found.split() == ["4", "5"]
