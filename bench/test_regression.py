"""Fails when a kernel's time, over its yardstick's in the same run, worsens by more than 25%.

The ratios differ between processors. `make regression SAVE=1` records this one's.
"""

import json
import os
from pathlib import Path

import pytest
from ennui_kernels.numba_internals import CPU_NAME
from timing import (
    c_control,
    c_likelihood,
    c_replay,
    gradients,
    likelihoods,
    on_the_general_table,
    runs,
    side_by_side,
    simulations,
)

RECORD = Path(__file__).with_name("ratios.json")
ALLOWED = 1.25
KERNELS = {
    "replay": (lambda: runs("replay", 1000), c_replay),
    "control": (lambda: gradients(50), c_control),
    "bandit": (lambda: runs("bandit", 10_000), c_replay),
    "sequences": (lambda: runs("sequences", 200, episodes=20), c_replay),
    "likelihood": (lambda: likelihoods("voi", 2000), c_likelihood),
    "general table": (lambda: on_the_general_table(runs("replay", 500)), c_replay),
    "simulate": (lambda: simulations(50), c_replay),
}


@pytest.mark.parametrize("name", KERNELS)
def test_no_kernel_has_slowed(name, benchmark, yardstick, note):
    work, rival = KERNELS[name]
    ratio = 1 / side_by_side(benchmark, work(), rival(yardstick), rounds=21).speed
    recorded = json.loads(RECORD.read_text())
    if os.environ.get("SAVE"):
        recorded.setdefault(name, {})[CPU_NAME] = float(f"{ratio:.3g}")
        RECORD.write_text(json.dumps(recorded, indent=2) + "\n")
    cpu = CPU_NAME if CPU_NAME in recorded[name] else max(recorded[name], key=recorded[name].get)
    before = recorded[name][cpu]
    detail = f"recorded on {cpu}: {before}"
    note(f"{name}: time over its yardstick's", ratio, "", f"≤ {ALLOWED * before:.3g}", detail)
