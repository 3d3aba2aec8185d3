"""Disks that are full, read-only, or without locks."""

import contextlib
import errno
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ennui
import h5py
import pytest
from ennui.files import replacing
from ennui.store.locks import try_claim
from helpers import ENNUI, assert_same, cli, loaded, parts, started, wait_until, walk_study

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the disk is imitated on Linux only")


@on_linux
@pytest.mark.parametrize(
    "room", [1000, 1_000_000, 40_000_000], ids=["for nothing", "for some parts", "for no join"]
)
def test_a_refused_write_is_explained_and_the_run_resumes(room, logged_study):
    import resource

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
    if (
        sys.platform != "linux"
        or subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=8m", "none", disk], capture_output=True
        ).returncode
    ):
        pytest.skip("mounting a small disk needs root, on Linux")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_plan_for_a_disk_that_has_no_room_for_one_run_says_so(small_disk):
    plan = ennui.plan("boredom", small_disk / "out.h5", seeds=2, settings={"trials": 50_000})
    assert plan.peak_disk_bytes > plan.free_disk_bytes
    assert "`pool = " in plan.advice


def test_a_plan_works_in_a_folder_that_is_read_only(small_disk):
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    assert ennui.plan("boredom", small_disk / "out.h5", seeds=2).storing_seconds > 0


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


@pytest.fixture
def without_locks(monkeypatch):
    """Every lock fails, as on a network disk that is mounted without them."""

    def no_lock(self):
        raise OSError(errno.ENOLCK, "No locks available")

    class File(h5py.File):
        def __init__(self, name, *args, locking=None, **options):
            if isinstance(name, Path) and name.exists() and locking is not False:
                raise OSError(errno.ENOLCK, "Unable to open file (unable to lock file, errno = 37)")
            super().__init__(name, *args, locking=locking, **options)

    monkeypatch.setattr("fasteners.InterProcessLock.trylock", no_lock)
    monkeypatch.setattr("h5py.File", File)


def test_without_locks_a_study_is_sharded_merged_and_extended(request):
    expected = loaded(ennui.run("boredom", "expected.h5", seeds=6))
    request.getfixturevalue("without_locks")
    for shard in ("0/2", "1/2"):
        ennui.run("boredom", "out.h5", seeds=4, shard=shard)
    ennui.merge("out.h5")
    assert_same(ennui.run("boredom", "out.h5", seeds=6), expected)
    assert not Path("out.h5.parts").exists()


def test_without_locks_a_live_writer_is_seen_and_a_killed_one_is_not(without_locks, monkeypatch):
    study = walk_study(seeds=10_000)
    monkeypatch.setenv("WALK_SECONDS", "0.05")
    with started(*ENNUI, "run", study):
        wait_until(lambda: parts("study.h5"))
        monkeypatch.delenv("WALK_SECONDS")
        with pytest.raises(ennui.BadInput, match="another process is writing"):
            ennui.run(study)
    assert_same(ennui.run(study), ennui.run(study, "unbroken.h5"))


def test_a_writer_on_another_machine_is_seen_by_its_lock(monkeypatch):
    study = walk_study(seeds=10_000)
    monkeypatch.setenv("WALK_SECONDS", "0.05")
    with started(*ENNUI, "run", study):
        wait_until(lambda: parts("study.h5"))
        monkeypatch.delenv("WALK_SECONDS")
        monkeypatch.setattr("socket.gethostname", lambda: "another-node")
        with pytest.raises(ennui.BadInput, match="another process is writing"):
            ennui.run(study)
    assert loaded(ennui.run(study)).sizes["seed"] == 10_000


def test_of_writers_that_start_together_at_most_one_gets_the_folder():
    start = threading.Barrier(4)
    all_have_tried = threading.Barrier(4)

    def claim(_):
        start.wait()
        with try_claim(Path("out.parts"), "writer", lambda role: True) as is_claimed:
            all_have_tried.wait()
            return is_claimed

    with ThreadPoolExecutor(4) as pool:
        winners = [sum(pool.map(claim, range(4))) for _ in range(10)]
    assert max(winners) == 1
    assert not Path("out.parts").exists()


@pytest.mark.parametrize("last", [b"\x1a", b"\n", b"\r"], ids=["Ctrl-Z", "newline", "return"])
def test_a_file_is_saved_to_its_last_byte(last):
    with replacing(Path("saved")) as temporary:
        temporary.write_bytes(b"numbers" + last)
    assert Path("saved").read_bytes() == b"numbers" + last
