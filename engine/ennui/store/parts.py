"""A part: one batch's runs in a small, unchanging HDF5 file, whose name ends in its checksum.

A last line, past HDF5's own end, says where each array lies, so that reading needs no h5py.
"""

import hashlib
import json
import mmap
import os
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5s, h5t

from ennui.files import replacing
from ennui.models.declaration import Array
from ennui.store.block import Block
from ennui.store.layout import FORMAT_VERSION, LIBVER, unwritten
from ennui.study.compare import basis
from ennui.study.definition import Study

_HEADER_ROOM = 1 << 24


class _Memory(mmap.mmap):
    """A file in memory. Unlike BytesIO, it spends nothing on a stretch that is skipped."""

    length = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> Any:
        return super().seek(offset + self.length * (whence == os.SEEK_END))

    def truncate(self, size: int) -> None:
        self.length = size


def family(study: Study) -> str:
    """How the names of all parts that could serve this study begin."""
    shared = json.dumps([FORMAT_VERSION, basis(study)])
    return "part-" + hashlib.sha256(shared.encode()).hexdigest()[:12]


# h5py's usual interface would hold the GIL several times as long for each dataset.
def _reserve(file: h5py.File, name: str, array: Array) -> int:
    kind, space = h5t.py_create(array.dtype), h5s.create_simple(array.shape)
    return h5d.create(file.id, name.encode(), kind, space, unwritten()).get_offset() or 0


def encode(block: Block) -> memoryview:
    """HDF5 lays the part out, and NumPy copies the numbers in, which it does without the GIL."""
    arrays = {"condition_id": block.ids, "seed": block.seeds, **block.arrays}
    size = sum(array.nbytes for array in arrays.values())
    content = _Memory(-1, size + _HEADER_ROOM, mmap.MAP_PRIVATE)
    with h5py.File(content, "w", libver=LIBVER) as file:
        starts = [_reserve(file, name, array) for name, array in arrays.items()]
    places = {}
    for start, (name, array) in zip(starts, arrays.items(), strict=True):
        np.ndarray(array.shape, array.dtype, content, start)[...] = array
        places[name] = array.shape, array.dtype.str, start
    content.seek(0, os.SEEK_END)
    content.write(b"\n" + json.dumps([places, block.environment]).encode())
    return memoryview(content)[: content.tell()]


def write_part(folder: Path, stem: str, block: Block, owner: str) -> Path:
    content = encode(block)
    path = folder / f"{stem}-{zlib.crc32(content):08x}.h5"
    with replacing(path, owner=owner) as temporary:
        temporary.write_bytes(content)
    return path


def read_part(path: Path, names: Collection[str]) -> Block | None:
    """None if the part is damaged or gone."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    if not path.stem.endswith(f"-{zlib.crc32(content):08x}"):
        return None
    places, environment = json.loads(content[content.rindex(b"\n") :])

    def view(name: str) -> Array:
        shape, dtype, start = places[name]
        return np.ndarray(shape, dtype, content, start)

    return Block(view("condition_id"), view("seed"), {n: view(n) for n in names}, environment)
