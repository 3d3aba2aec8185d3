"""Named arrays in one file that never changes, with a checksum.

The file holds NumPy's .npy arrays one after another: the names, and then an array for each name.
Repeated calls of `numpy.load` on the open file read them. The last four bytes are a CRC-32.
"""

import functools
import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from ennui.arrays import Array
from ennui.files import replacing

SUFFIX = ".npy"
_CHECKSUM_BYTES = 4


def write_archive(path: Path, arrays: Mapping[str, Array], owner: str = "") -> None:
    """Write arrays to a file, which is whole or absent. `owner` is as for `replacing`."""
    names = np.array([name.encode() for name in arrays])
    checksum = 0
    with replacing(path, owner=owner) as temporary, temporary.open("wb") as stream:
        for array in (names, *arrays.values()):
            for piece in (_header(array.shape, array.dtype), array.ravel().view(np.uint8).data):
                checksum = crc32(piece, checksum)
                stream.write(piece)
        stream.write(checksum.to_bytes(_CHECKSUM_BYTES))


def read_archive(path: Path) -> dict[str, Array] | None:
    """Read the arrays of a file, or return None if it is damaged or gone."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    checksum = crc32(memoryview(content)[:-_CHECKSUM_BYTES]).to_bytes(_CHECKSUM_BYTES)
    if len(content) <= _CHECKSUM_BYTES or not content.endswith(checksum):
        return None
    names, *arrays = _arrays_in(content)
    return {name.decode(): array for name, array in zip(names, arrays, strict=True)}


def _arrays_in(content: bytes) -> Iterator[Array]:
    """Yield each array as a view of the file's content."""
    start = 0
    while start < len(content) - _CHECKSUM_BYTES:
        end_of_header = content.index(b"\n", start) + 1
        shape, _, dtype = _parsed(content[start:end_of_header])
        array: Array = np.ndarray(shape, dtype, content, end_of_header)
        yield array
        start = end_of_header + array.nbytes


# NumPy's headers cost more than copying a part's numbers does, but most parts have the same ones.
@functools.lru_cache(maxsize=1024)
def _header(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    stream = io.BytesIO()
    fields = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, fields)
    return stream.getvalue()


@functools.lru_cache(maxsize=1024)
def _parsed(header: bytes) -> Any:
    stream = io.BytesIO(header)
    np.lib.format.read_magic(stream)
    return np.lib.format.read_array_header_1_0(stream)
