"""Extending a result, and going on after failures."""

import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import ennui
import numpy as np
import pytest
import xarray as xr
from ennui import limits
from ennui.dispatch.batch import Batch
from ennui.store import join
from ennui.store.archives import read_archive, write_archive
from ennui.store.shards import Shard, unfinished_shards
from helpers import DATA, assert_same, cli, loaded, parts, study_of, walk_study

SMALL = {
    "model": "replay",
    "seeds": 6,
    "record": ["events", "rest_map"],
    "zip": {"maze": ["easy"], "episodes": [3]},
    "grid": {"tau": [1, 0.04]},
}
LARGE = SMALL | {
    "seeds": [8, *range(7)],
    "zip": {"maze": ["hard", "easy"], "episodes": [5, 3]},
    "grid": {"tau": [0.04, 0.2, 1]},
}


@pytest.fixture
def computed(monkeypatch):
    """The size of each batch that is computed."""
    sizes = []
    call = Batch.__call__

    def counted(batch):
        sizes.append(len(batch.numbers))
        return call(batch)

    monkeypatch.setattr(Batch, "__call__", counted)
    return sizes


def test_a_larger_study_computes_only_what_is_new(computed):
    expected = ennui.run(LARGE, "fresh.h5")
    ennui.run(SMALL, "out.h5")
    computed.clear()
    assert_same(ennui.run(LARGE, "out.h5"), expected)
    assert sum(computed) == 48 - 12
    written = Path("out.h5").stat().st_mtime_ns
    ennui.run(LARGE, "out.h5")
    assert (sum(computed), Path("out.h5").stat().st_mtime_ns) == (36, written)
    assert sorted(path.name for path in Path().iterdir()) == ["fresh.h5", "out.h5"]


def test_the_parts_of_a_smaller_unfinished_study_serve_too(computed):
    ennui.run(SMALL, "out.h5", shard="0/2")
    assert_same(ennui.run(LARGE, "out.h5"), ennui.run(LARGE, "fresh.h5"))
    assert sum(computed) == 2 * 48


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seeds": 5}, "lacks 1 of its 6 seeds"),
        ({"params": {"beta": 4}}, "it has beta = 5.0, and this study has 4.0"),
        ({"params": {"max_steps": 10**6}}, "max_steps"),
        ({"grid": {"tau": [1, 2]}}, "it has tau = 0.04"),
        ({"zip": {"maze": ["hard"], "episodes": [3]}}, "another maze"),
        ({"root_seed": 1}, "root_seed is 0 there, and 1 here"),
        ({"paired": True}, "paired"),
        ({"record": ["events"]}, "differ in rest_map"),
    ],
)
@pytest.mark.parametrize("shard", [None, "0/1"], ids=["finished", "unfinished"])
def test_another_study_is_refused_with_the_difference(change, named, shard):
    ennui.run(SMALL, "out.h5", shard=shard)
    before = {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()}
    with pytest.raises(ennui.BadInput, match=f"{named}.*--overwrite"):
        ennui.run(SMALL | change, "out.h5")
    assert before == {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()}
    assert_same(
        ennui.run(SMALL | change, "out.h5", overwrite=True), ennui.run(SMALL | change, "fresh.h5")
    )


def test_a_file_that_is_no_result_is_left_alone():
    Path("out.h5").write_text("years of data")
    with pytest.raises(ennui.BadInput, match="--overwrite"):
        ennui.run(SMALL, "out.h5")
    assert Path("out.h5").read_text() == "years of data"


def test_the_old_file_stays_until_its_replacement_is_whole():
    old = ennui.run(SMALL, "out.h5").read_bytes()
    ennui.run(SMALL | {"root_seed": 1}, "out.h5", overwrite=True, shard="0/1")
    assert Path("out.h5").read_bytes() == old
    assert loaded(ennui.merge("out.h5")).attrs["root_seed"] == 1


def test_an_unfinished_attempt_leaves_the_finished_file_answering(caplog):
    ennui.run(SMALL, "out.h5")
    ennui.run(SMALL, "out.h5", seeds=600, shard="0/9")
    assert ennui.summary("out.h5").runs.tolist() == [6, 6]
    assert "rm -r out.h5.parts" in caplog.text
    assert ennui.summary("out.h5.parts").runs.sum() > 12
    assert loaded(ennui.run(SMALL, "out.h5")).sizes["seed"] == 6


def test_parts_outlive_their_manifest(computed):
    ennui.run(LARGE, "out.h5", shard="0/1")
    Path("out.h5.parts/study.h5").unlink()
    with pytest.raises(ennui.BadInput, match="manifest is lost"):
        ennui.run(SMALL, "out.h5")
    ennui.run(LARGE, "out.h5")
    assert sum(computed) == 48


@pytest.mark.parametrize("left", [[], ["+@1@gone@0.lock", ".abc.tmp"], ["door.lock"]])
@pytest.mark.parametrize("again", [ennui.merge, lambda path: ennui.run(SMALL, path)])
def test_what_a_kill_during_the_clean_up_left_is_removed(again, left):
    before = loaded(ennui.run(SMALL, "out.h5"))
    Path("out.h5.parts").mkdir()
    for name in left:
        Path("out.h5.parts", name).touch()
    assert ennui.summary("out.h5").runs.sum() == 12
    assert_same(again("out.h5"), before)
    assert not Path("out.h5.parts").exists()


def test_a_result_that_is_open_can_be_extended():
    expected = loaded(ennui.run(SMALL, "out.h5"))
    opened = ennui.load("out.h5")
    opened.steps.load()
    assert_same(ennui.run(LARGE, "out.h5"), ennui.run(LARGE, "fresh.h5"))
    xr.testing.assert_equal(opened.steps, expected.steps)
    if sys.platform == "win32":
        with pytest.raises(ennui.BadInput, match="Load it again"):
            opened.load()
    else:
        assert_same(opened, expected)


def test_a_result_that_appears_during_the_join_is_not_replaced(monkeypatch):
    """Another machine can write it meanwhile, if the file system has no locks."""
    other = ennui.run(SMALL | {"root_seed": 1}, "other.h5")
    complete = join._complete
    monkeypatch.setattr(join, "_complete", lambda *a: (complete(*a), shutil.copy(other, "out.h5")))
    with pytest.raises(ennui.BadInput, match="holds another study"):
        ennui.run(SMALL, "out.h5")
    assert_same("out.h5", other)


def test_a_shard_leaves_its_fellows_files_alone():
    ennui.run(SMALL, "out.h5", shard="0/2")
    (flying := Path("out.h5.parts/.shard0-abc.tmp")).touch()
    ennui.run(SMALL, "out.h5", shard="1/2")
    assert flying.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such permissions")
def test_an_extension_keeps_the_files_permissions():
    ennui.run(SMALL, "out.h5").chmod(0o640)
    assert ennui.run(LARGE, "out.h5").stat().st_mode & 0o777 == 0o640


def test_many_small_batches_leave_few_parts(monkeypatch):
    monkeypatch.setattr("ennui.dispatch.backlog.BATCH_BYTES", 1)
    monkeypatch.setattr("ennui.store.inventory.WAIT_SECONDS", 0)
    ennui.run(SMALL, "out.h5", seeds=150, shard="0/1")
    assert len(parts("out.h5")) < 25
    assert_same(ennui.merge("out.h5"), ennui.run(SMALL, "fresh.h5", seeds=150))


def test_a_batch_that_turns_out_long_hands_in_what_it_has(monkeypatch, computed):
    expected = ennui.run(LARGE, "fresh.h5", seeds=300)
    monkeypatch.setattr("ennui.dispatch.batch.PAUSE_SECONDS", 0.001)
    computed.clear()
    assert_same(ennui.run(LARGE, "out.h5", seeds=300), expected)
    assert sum(computed) > 6 * 300  # some were given back, and handed out again


def test_memory_is_that_of_the_control_group():
    for name, text in {
        "proc/self/cgroup": "0::/job/step",
        "sys/fs/cgroup/job/memory.max": "5000",
    }.items():
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(text)
    assert limits._machine_memory(Path.cwd()) == 5000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the address space")
def test_a_study_too_large_for_ulimit_is_refused():
    import resource

    done = cli(
        "run",
        "fatigue",
        "--set",
        f"maze=SG{'.' * 9998}",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9)),
        env={"OPENBLAS_NUM_THREADS": "1"},
    )
    assert done.returncode == 2
    assert "this process may use" in done.stderr


def test_numpy_alone_can_salvage_a_part():
    ennui.run(SMALL, "out.h5", shard="0/1")
    stored = []
    for path in parts("out.h5"):
        with path.open("rb") as stream:
            names = np.load(stream)
            stored.append({name.decode(): np.load(stream) for name in names})
    whole = loaded(ennui.merge("out.h5"))
    for name in ("steps", "event_next"):
        assert sum(each[name].sum() for each in stored) == whole[name].sum()


def test_any_damage_to_a_part_is_noticed():
    arrays = {"a": np.arange(12).reshape(3, 4).T, "τ": np.array(b"text"), "c": np.zeros((0, 2))}
    path = Path("part.npy")
    write_archive(path, arrays)
    np.testing.assert_equal(read_archive(path), arrays)
    content = path.read_bytes()
    for place in range(len(content)):
        flipped = content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
        for damaged in (flipped, content[:place], bytes(place)):
            path.write_bytes(damaged)
            assert read_archive(path) is None


UNFINISHED = {"model": "bandit", "seeds": 6, "params": {"trials": 5}, "grid": {"beta": [1, 2]}}


def test_the_hdf5_parts_of_an_earlier_release_are_read(computed):
    """Ennui 0.3.0 ran shard 0/2 of this study."""
    shutil.copytree(DATA / "format_2_unfinished.h5.parts", "out.h5.parts")
    assert ennui.summary("out.h5").runs.tolist() == [6, 0]
    ennui.run(UNFINISHED, "out.h5")
    assert sum(computed) == 6
    assert not Path("out.h5.parts").exists()
    xr.testing.assert_allclose(loaded("out.h5"), loaded(ennui.run(UNFINISHED, "fresh.h5")))


def flip_a_bit(content):
    return content[:-40] + bytes([content[-40] ^ 1]) + content[-39:]


@pytest.mark.parametrize("damage", [flip_a_bit, lambda content: content[:500], lambda content: b""])
def test_a_damaged_part_is_recomputed(damage, computed):
    expected = ennui.run(LARGE, "fresh.h5")
    ennui.run(LARGE, "out.h5", shard="0/1")
    part = parts("out.h5")[0]
    part.write_bytes(damage(part.read_bytes()))
    with pytest.raises(ennui.BadInput, match="0/1"):
        ennui.merge("out.h5")
    computed.clear()
    assert_same(ennui.run(LARGE, "out.h5"), expected)
    assert sum(computed) == 1


def test_a_part_damaged_just_before_the_join_is_recomputed(monkeypatch):
    expected = ennui.run(LARGE, "fresh.h5")
    joins = []

    def spoil_once(*args):
        joins.append(args)
        if len(joins) == 1:
            parts("out.h5")[-1].write_bytes(b"")
        join.join(*args)

    monkeypatch.setattr(ennui.running.to_file, "join", spoil_once)
    assert_same(ennui.run(LARGE, "out.h5"), expected)
    assert len(joins) == 2


def test_failed_runs_leave_the_others_and_are_the_only_ones_tried_again(monkeypatch, computed):
    study = walk_study("[grid]\ndrift = [1, 13, 2]")
    monkeypatch.setenv("WALK_TROUBLE", "trouble")
    Path("trouble").write_text("raise")
    with pytest.raises(ennui.RunFailed, match=r"50 of 150 runs.*drift = 13.*an unlucky drift"):
        ennui.run(study, "out.h5")
    assert "unfinished, 100 of 150 runs" in cli("summary", "out.h5").stdout
    failed = cli("run", study, "-o", "out.h5")
    assert failed.returncode == 1
    assert "Traceback" not in failed.stderr
    Path("trouble").unlink()
    computed.clear()
    ennui.run(study, "out.h5")
    assert sum(computed) == 50
    assert_same("out.h5", ennui.run(study, "fresh.h5"))


def test_flagged_runs_are_counted_and_the_command_exits_1():
    done = cli("run", "fatigue", "--seeds", 5, "--set", "tau=1", "--set", "max_steps=[3, 1e7]")
    assert done.returncode == 1
    assert "5 of 10 runs ended capped" in done.stderr
    assert "max_steps" in done.stderr
    assert loaded("fatigue.h5").status.values.tolist() == [[1] * 5, [0] * 5]


@pytest.mark.parametrize("shards", [1, 2, 3, 7, 64])
@pytest.mark.parametrize("rows", [1, 5, 100, 1000, 99_991])
@pytest.mark.parametrize("pool", [None, 3, 1000])
def test_shards_share_out_every_row_once_and_evenly(shards, rows, pool):
    design = study_of("bandit", seeds=rows * (pool or 1), pool=pool).design
    masks = np.array([Shard(number, shards).mask(design) for number in range(shards)])
    assert (masks.sum(axis=0) == 1).all()
    assert masks.sum(axis=1).max() <= 1.25 * rows / shards + 1
    assert unfinished_shards(design, ~masks[0], shards) == [0]


def test_a_shard_has_pools_of_every_condition():
    design = study_of("bandit", seeds=4000, pool=1000, grid={"trials": [1, 10, 100]}).design
    assert Shard(1, 4).mask(design).reshape(3, 4).sum(axis=1).tolist() == [1, 1, 1]


# What SLURM 22.05 sets in each case, with the cores and megabytes that the process then has.
SLURM_JOBS = {
    "-c 4 --mem 600": ("CPUS_ON_NODE=4 CPUS_PER_TASK=4 GTIDS=0 MEM_PER_NODE=600", 4, 600),
    "-n 4 -c 1": ("CPUS_ON_NODE=4 CPUS_PER_TASK=1 GTIDS=0 MEM_PER_CPU=100", 4, 400),
    "srun -n 4": ("CPUS_ON_NODE=4 GTIDS=0,1,2,3 MEM_PER_CPU=100", 1, 100),
    "srun -n 2 -c 2": ("CPUS_ON_NODE=4 CPUS_PER_TASK=2 GTIDS=2,3 MEM_PER_NODE=600", 2, 300),
    "--mem-per-cpu, in a job": ("CPUS_ON_NODE=2 MEM_PER_CPU=100 MEM_PER_NODE=900", 2, 200),
    "--mem, in a job": ("CPUS_ON_NODE=2 MEM_PER_CPU=100 MEM_PER_NODE=900", 2, 900),
}


@pytest.mark.parametrize("job", SLURM_JOBS)
def test_a_job_keeps_to_what_slurm_gave_it(job, monkeypatch):
    variables, cores, megabytes = SLURM_JOBS[job]
    for variable in variables.split():
        monkeypatch.setenv(*f"SLURM_{variable}".split("="))
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    shown = b"MinMemoryCPU=100M" if "per-cpu" in job else b"MinMemoryNode=900M"
    monkeypatch.setattr("subprocess.run", lambda *_, **__: SimpleNamespace(stdout=shown))
    assert limits.cores() == cores
    assert limits._machine_memory(Path.cwd()) == megabytes * 2**20
