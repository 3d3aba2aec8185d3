"""The largest input that Ennui accepts, and what this machine can hold."""

import os
import shutil
from pathlib import Path

from ennui.errors import BadInput

MAZE_CELLS = 10_000
CONDITIONS = 10_000_000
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


def physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def nearest_folder(path: Path) -> Path:
    return next(folder for folder in path.resolve().parents if folder.is_dir())


def require_disk(path: Path, size: float) -> None:
    free = shutil.disk_usage(nearest_folder(path)).free
    if size > free:
        raise BadInput(
            f"{path} needs {in_bytes(size)} of disk space while it is written, and only "
            f"{in_bytes(free)} is free. Make room, write elsewhere, or store less with `keep`."
        )
