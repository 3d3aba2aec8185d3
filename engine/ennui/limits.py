"""The largest input that Ennui accepts, and the cores, memory and disk space that it may use."""

import contextlib
import functools
import gc
import os
import shutil
import subprocess
from pathlib import Path

from ennui.errors import BadInput

# Counts
MAZE_CELLS = 10_000
WORLD_STATES = 10_000
WORLD_OUTCOMES = 1_000_000
WORLD_PAIRS = 1_000_000  # of a state and an action
TASK_NUMBERS = 2_000_000  # in the moments of a researcher's own tasks for `control`
CONDITIONS = 10_000_000
PHASES = 1000
DATA_ROWS = 5_000_000
EFFECT_LEVELS = 20  # of a factor in a formula
TERMS = 30  # of a hierarchy: its free parameters, and the effects on them
ROWS = 200_000_000  # of a result: runs, or pools
POOL = 1_000_000_000  # runs in one, which a 32-bit number counts
WORKERS = 4096

# Bytes
RUN_MEMORY = 4_000_000_000
RUN_OUTPUT = 1_000_000_000
TEXT_FILE = 1_000_000_000

MAGNITUDE = 1e100  # of any number, so that the product of any three parameters is finite


def in_bytes(size: float) -> str:
    """Write a size for a message, to three digits, as in "1.25 GB"."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5:  # more would round to 1000
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"


def _from_slurm(name: str) -> int:
    """Read what SLURM gave this job, or else 0. Not every cluster also confines a job to it."""
    given = os.environ.get(f"SLURM_{name}", "")
    return int(given) if given.isdecimal() else 0


def _slurm_tasks() -> int:
    """Count the tasks that share this node's cores and memory: one, unless srun started more."""
    return len(os.environ.get("SLURM_GTIDS", "0").split(","))


def _slurm_memory() -> int:
    """Give this task's share of the bytes that SLURM gave the job on this node, or else 0."""
    per_node = _from_slurm("MEM_PER_NODE")
    by_cpus = _from_slurm("MEM_PER_CPU") * _from_slurm("CPUS_ON_NODE")
    # A job has only one of the two. It inherits the other if it was submitted from another job.
    if per_node and by_cpus and _job_has_memory_per_node():
        by_cpus = 0
    return (by_cpus or per_node) * 2**20 // _slurm_tasks()


def _job_has_memory_per_node() -> bool:
    command = ["scontrol", "show", "job", str(_from_slurm("JOB_ID"))]
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        return b"MinMemoryNode=" in subprocess.run(command, capture_output=True, timeout=10).stdout
    return False


def cores() -> int:
    """Count the cores that this process may use."""
    import joblib

    usable = int(joblib.cpu_count())  # which allows for the CPU affinity and for control groups
    on_node = _from_slurm("CPUS_ON_NODE")
    return min(usable, max(1, on_node // _slurm_tasks())) if on_node else usable


def memory() -> int:
    """Give the bytes that this process may use.

    They are the machine's, or fewer under SLURM, Docker or `ulimit -v`.
    """
    import psutil

    if not hasattr(psutil, "RLIMIT_AS"):  # this system has no `ulimit -v`
        return _machine_memory()
    process = psutil.Process()
    address_space, _ = process.rlimit(psutil.RLIMIT_AS)
    if address_space == psutil.RLIM_INFINITY:
        return _machine_memory()
    unused = int(address_space - process.memory_info().vms)
    return min(_machine_memory(), unused)


@functools.cache
def _machine_memory(root: Path = Path("/")) -> int:
    """Give the machine's memory, or the least that SLURM or a control group allows."""
    import psutil

    installed = int(psutil.virtual_memory().total)
    return min([installed, _slurm_memory() or installed, *_cgroup_limits(root)])


def _cgroup_limits(root: Path) -> list[int]:
    """List the memory limits of this process's control groups, and of all the groups above them."""
    found = []
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            # Version 1 of control groups names its controllers, and version 2 does not.
            file_name = "memory.limit_in_bytes" if controllers else "memory.max"
            mount = root / "sys/fs/cgroup" / controllers
            for folder in (Path(group), *Path(group).parents):
                with contextlib.suppress(OSError, ValueError):  # "max" is no limit
                    path = mount / folder.relative_to("/") / file_name
                    found.append(int(path.read_text()))
    return found


def require_disk(path: Path, size: float, how_to_shrink: str = "") -> None:
    """Refuse to begin a file of `size` bytes on a disk that has no room for it."""
    free = shutil.disk_usage(nearest_folder(path)).free
    if size > free:
        raise BadInput(
            f"{path} needs {in_bytes(size)} of disk space while it is written, and only "
            f"{in_bytes(free)} is free. Make room, or write elsewhere. {how_to_shrink}".rstrip()
        )


def nearest_folder(path: Path) -> Path:
    """Find the deepest folder above `path` that exists, and so the disk that it would be on."""
    return next(folder for folder in path.resolve().parents if folder.is_dir())


def collect_garbage_rarely() -> None:
    """Trade a little memory for a quicker start, in a process that is Ennui's own."""
    gc.set_threshold(100_000)  # importing and compiling make many objects, and little garbage
