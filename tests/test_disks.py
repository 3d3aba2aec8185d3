"""Disks that are full, read-only, or without locks."""

import contextlib
import errno
import os
import resource
import subprocess

import ennui
import pytest
from helpers import ENNUI, assert_same, cli, parts, started, wait_until, walk_study


@pytest.mark.parametrize(
    "room", [1000, 1_000_000, 40_000_000], ids=["for nothing", "for some parts", "for no join"]
)
def test_a_refused_write_is_explained_and_the_run_resumes(room, logged_study):
    done = cli(
        "run",
        "study.toml",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(
        f"error: cannot write study.h5: {os.strerror(errno.EFBIG)}"
    )
    assert "Traceback" not in done.stderr
    assert bool(parts("study.h5")) == (room > 1000)
    assert_same(ennui.run("study.toml"), logged_study)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=8m", "none", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs root, on Linux")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_plan_for_a_disk_that_has_no_room_for_one_run_says_so(small_disk):
    plan = ennui.plan("boredom", small_disk / "out.h5", seeds=2, settings={"trials": 50_000})
    assert plan.peak_disk_bytes > plan.free_disk_bytes
    assert "`pool = " in plan.advice


def test_a_disk_that_fills_is_explained_and_the_run_resumes(small_disk, monkeypatch):
    study, out, ballast = walk_study(seeds=3000), small_disk / "out.h5", small_disk / "ballast"
    monkeypatch.setenv("WALK_SECONDS", "0.01")
    with started(*ENNUI, "run", study, "-o", out) as process:
        wait_until(lambda: parts(out))
        with contextlib.suppress(OSError):
            ballast.write_bytes(bytes(9_000_000))
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert os.strerror(errno.ENOSPC) in errors
    assert "Traceback" not in errors
    monkeypatch.delenv("WALK_SECONDS")
    with pytest.raises(ennui.BadInput, match="disk space"):
        ennui.run(study, out)
    assert parts(out)
    ballast.unlink()
    assert_same(ennui.run(study, out), ennui.run(study, "unbroken.h5"))
