"""A part: one batch's runs in a small, unchanging HDF5 file, whose name ends in its checksum.

A last line, past HDF5's own end, says where each array lies, so that reading needs no h5py.
"""

import functools
import hashlib
import json
import math
import mmap
import os
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5s, h5t

from ennui.arrays import Array
from ennui.files import replacing
from ennui.store.block import Block
from ennui.store.layout import FORMAT_VERSION, LIBVER, unwritten
from ennui.study.compare import basis
from ennui.study.study import Study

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


@functools.lru_cache(maxsize=64)
def _lay_out(kinds: tuple[tuple[str, tuple[int, ...], str], ...]) -> list[tuple[bytes, str, int]]:
    """For arrays of these names, shapes and types: HDF5's own bytes, then an array and its start.

    h5py holds the GIL, and most parts are alike, so this is kept.
    """
    sizes = {name: math.prod(shape) * np.dtype(dtype).itemsize for name, shape, dtype in kinds}
    content, starts = _Memory(-1, sum(sizes.values()) + _HEADER_ROOM, mmap.MAP_PRIVATE), {}
    with h5py.File(content, "w", libver=LIBVER) as file:
        for name, shape, dtype in kinds:
            kind, space = h5t.py_create(np.dtype(dtype)), h5s.create_simple(shape)
            starts[name] = h5d.create(file.id, name.encode(), kind, space, unwritten()).get_offset()
    layout, end = [], 0
    for name in sorted(starts, key=lambda name: starts[name] or 0):
        start = starts[name] or 0  # an empty array lies nowhere
        layout.append((content[end:start], name, start))
        end = start + sizes[name]
    return [*layout, (content[end : content.length], "", content.length)]


def encode(block: Block) -> list[Any]:
    """The part's content, in pieces."""
    arrays = {"condition_id": block.ids, "seed": block.seeds, **block.arrays}
    kinds = tuple((name, array.shape, array.dtype.str) for name, array in arrays.items())
    pieces, places = list[Any](), {}
    for before, name, start in _lay_out(kinds):
        pieces.append(before)
        if name:
            pieces.append(np.ascontiguousarray(arrays[name]).reshape(-1).view(np.uint8))
            places[name] = arrays[name].shape, arrays[name].dtype.str, start
    return [*pieces, b"\n" + json.dumps([places, block.environment]).encode()]


def write_part(folder: Path, stem: str, block: Block, owner: str) -> Path:
    pieces, checksum = encode(block), 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    path = folder / f"{stem}-{checksum:08x}.h5"
    with replacing(path, owner=owner) as temporary, temporary.open("wb") as stream:
        stream.writelines(pieces)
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
