import sys
from pathlib import Path

import ennui
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Windows is tested under Wine, where Dask does not start.
collect_ignore = ["test_cluster.py"] if sys.platform == "win32" else []


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


LOGGED = """
model = "replay"
seeds = 400
record = ["events"]
zip = { maze = ["hard", "easy"], episodes = [5, 9] }
grid = { tau = [0.04, 1] }
"""


@pytest.fixture
def logged_study():
    Path("study.toml").write_text(LOGGED)
    return ennui.run("study.toml", "unbroken.h5")


@pytest.fixture
def pooled_study():
    Path("study.toml").write_text(LOGGED.replace('400\nrecord = ["events"]', "12_345\npool = 500"))
    return ennui.run("study.toml", "unbroken.h5")
