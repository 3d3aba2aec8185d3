"""A part: one batch's runs in a small, unchanging HDF5 file, whose name ends in its checksum."""

import hashlib
import io
import json
import zlib
from collections.abc import Collection
from pathlib import Path

import h5py
import numpy as np
from h5py import h5d, h5s, h5t

from ennui.files import replacing
from ennui.models.declaration import Array
from ennui.store.block import Block
from ennui.store.layout import LIBVER
from ennui.study.compare import basis
from ennui.study.definition import Study


def family(study: Study) -> str:
    """How the names of all parts that could serve this study begin."""
    return "part-" + hashlib.sha256(json.dumps(basis(study)).encode()).hexdigest()[:12]


# h5py's usual interface would hold the GIL several times as long for each dataset.
def _put(file: h5py.File, name: str, array: Array) -> None:
    kind, space = h5t.py_create(array.dtype), h5s.create_simple(array.shape)
    dataset = h5d.create(file.id, name.encode(), kind, space)
    dataset.write(h5s.ALL, h5s.ALL, np.ascontiguousarray(array), kind)


def _view(file: h5py.File, name: str, content: bytes) -> Array:
    dataset = h5d.open(file.id, name.encode())
    return np.ndarray(dataset.shape, dataset.dtype, content, dataset.get_offset() or 0)


def encode(block: Block) -> memoryview:
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", libver=LIBVER) as file:
        file.attrs["environment"] = json.dumps(block.environment)
        for name, array in {"condition_id": block.ids, "seed": block.seeds, **block.arrays}.items():
            _put(file, name, array)
    return buffer.getbuffer()


def write_part(folder: Path, stem: str, block: Block) -> Path:
    content = encode(block)
    path = folder / f"{stem}-{zlib.crc32(content):08x}.h5"
    with replacing(path) as temporary:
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
    with h5py.File(io.BytesIO(content), "r") as file:
        ids, seeds = (_view(file, name, content) for name in ("condition_id", "seed"))
        arrays = {name: _view(file, name, content) for name in names}
        return Block(ids, seeds, arrays, json.loads(file.attrs["environment"]))
