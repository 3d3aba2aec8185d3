import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import ennui
import matplotlib
import numpy as np
import pytest
from helpers import ROOT, assert_same, numpy_stream
from manual import PAGES, follow, with_current_tables, write_files

WITH_EXAMPLES = [page for page in PAGES if re.search("```(python|sh)\n", page.read_text("utf-8"))]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_its_examples_run(page):
    if page.name == "clusters.md" and sys.platform == "win32":
        pytest.skip("its job scripts need a POSIX shell")
    matplotlib.use("agg")
    assert follow(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_tables_are_current_and_its_links_lead_somewhere(page):
    text = page.read_text("utf-8")
    assert text == with_current_tables(text), "run `python tests/manual.py`"
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


FIRST_PAGES = """bandit clusters commands control long-studies own-models randomness reading
replay sequences studies tutorial"""
SECOND_PAGES = "../README answers claims experiments fitting fitting-tutorial resource"
THIRD_PAGES = "data effects pools tasks variants"
RELEASED_PAGES = {
    "b354bf5": FIRST_PAGES,
    "efcc390": f"{FIRST_PAGES} {SECOND_PAGES}",
    "e539d3a": f"{FIRST_PAGES} {SECOND_PAGES} {THIRD_PAGES}",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "name"),
    [(release, name) for release, names in RELEASED_PAGES.items() for name in names.split()],
)
def test_the_released_manuals_examples_still_run(release, name, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    page = os.path.normpath(f"docs/{name}.md")
    Path("page.md").write_bytes(
        subprocess.check_output(["git", "-C", ROOT, "show", f"{release}:{page}"])
    )
    assert follow(Path("page.md"))


def test_every_equation_that_it_names_is_a_function_of_the_kernels():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    named = re.findall(r"\| `(\w+(?:/\w+)?)\.py` \| `(\w+)`", text)
    assert len(named) > 20
    for module, function in named:
        assert f"def {function}(" in (ROOT / "kernels/ennui_kernels" / f"{module}.py").read_text(
            "utf-8"
        )


def test_the_worked_example_is_the_bundled_model_and_follows_its_equations():
    write_files(ROOT / "docs" / "own-models.md")
    assert_same(ennui.simulate("effort.py:RESOURCE", 3), ennui.simulate("resource", 3))
    model, (a, u, d, k, beta) = "effort.py:RESOURCE", (0.3, 0.02, 0.8, 0.3, 2)
    run = ennui.simulate(model, [3]).squeeze()
    efforts, rewards = (numpy_stream(model, {}, 3, 0).random((200, 2)) * [2, 8] + [1, 2]).T
    worked, recoverable = run.worked.values == 1, [0.0]
    for effort, works in zip(efforts, worked, strict=True):
        recoverable.append(recoverable[-1] + a * effort if works else max(0, recoverable[-1] - d))
    fatigue = (recoverable + u * np.cumsum([0, *(efforts * worked)]))[:-1]
    np.testing.assert_allclose(run.fatigue, fatigue)
    weights = np.exp(beta * (rewards - fatigue * k * efforts**2))
    chance = weights / (weights + np.exp(beta))
    np.testing.assert_array_equal(worked, numpy_stream(model, {}, 3, 1).random(200) < chance)
    assert 40 < run.work == worked.sum() < 160


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "command"),
    [("r", ["Rscript", "-e"]), ("matlab", ["octave", "--quiet", "--eval"])],
)
def test_r_and_octave_read_the_means_and_sds_of_runs_and_of_pools(language, command):
    if not shutil.which(command[0]):
        pytest.skip(f"it needs {command[0]}, with its netCDF package")
    page = ROOT / "docs" / "reading.md"
    follow(page)
    third = ennui.load("fatigue.h5").replays.sel(episode=2)
    of_runs = np.column_stack([third.tau, third.mean("seed")])
    of_pools = np.column_stack([third.mean("seed"), third.std("seed", ddof=1)])
    scripts = re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for script, expected in zip(scripts, (of_runs, of_pools), strict=True):
        start = "pkg load netcdf; format long g\n" if language == "matlab" else ""
        lines = subprocess.check_output([*command, start + script], text=True).splitlines()
        printed = [[float(word) for word in line.split()[-2:]] for line in lines[-4:]]
        np.testing.assert_allclose(printed, expected, rtol=1e-6)
