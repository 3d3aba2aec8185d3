"""The largest input that Ennui accepts, and what this machine can hold."""

import contextlib
import functools
import shutil
from pathlib import Path

from ennui.errors import BadInput

MAZE_CELLS = 10_000
WORLD_STATES = 10_000
WORLD_OUTCOMES = 1_000_000
WORLD_PAIRS = 1_000_000
CONDITIONS = 10_000_000
PHASES = 1000
DATA_ROWS = 5_000_000
RUNS = 200_000_000
RUN_MEMORY = 4_000_000_000
RUN_OUTPUT = 1_000_000_000
TEXT_FILE = 1_000_000_000
MAGNITUDE = 1e100  # so that the product of any three parameters is finite
WORKERS = 4096


def in_bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"


def _cgroup_limits(root: Path) -> list[int]:
    """Those of this process's control groups and of all above them, in either version."""
    found = []
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (Path(group), *Path(group).parents):
                with contextlib.suppress(OSError, ValueError):  # "max" is no limit
                    path = root / "sys/fs/cgroup" / controllers / folder.relative_to("/") / name
                    found.append(int(path.read_text()))
    return found


@functools.cache
def _machine_memory(root: Path = Path("/")) -> int:
    import psutil

    return min([int(psutil.virtual_memory().total), *_cgroup_limits(root)])


def memory() -> int:
    """What this process may use: the machine's, or less under SLURM, Docker or `ulimit -v`."""
    import psutil

    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (most := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            return min(_machine_memory(), int(most - process.memory_info().vms))
    return _machine_memory()


def nearest_folder(path: Path) -> Path:
    return next(folder for folder in path.resolve().parents if folder.is_dir())


def require_disk(path: Path, size: float) -> None:
    free = shutil.disk_usage(nearest_folder(path)).free
    if size > free:
        raise BadInput(
            f"{path} needs {in_bytes(size)} of disk space while it is written, and only "
            f"{in_bytes(free)} is free. Make room, write elsewhere, or store less with `keep`."
        )
