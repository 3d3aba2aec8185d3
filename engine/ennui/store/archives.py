"""Named arrays in one file that never changes, with a checksum.

The file holds NumPy's .npy arrays one after another: the names, the checksum, and then an array
for each name. Repeated calls of `numpy.load` on the open file read them.
"""

import tokenize
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from zlib_ng.zlib_ng import crc32

from ennui.arrays import Array
from ennui.files import replacing

SUFFIX = ".npy"
# What `numpy.load` raises for a file that is cut short, or whose headers are damaged.
_DAMAGE = EOFError, ValueError, TypeError, SyntaxError, tokenize.TokenError, MemoryError


def _checksum(arrays: Mapping[str, Array]) -> int:
    checksum = 0
    for name, array in arrays.items():
        checksum = crc32(f"{name} {array.dtype.str} {array.shape}".encode(), checksum)
        checksum = crc32(array.ravel().view(np.uint8).data, checksum)
    return checksum


def write_archive(path: Path, arrays: Mapping[str, Array], owner: str = "") -> None:
    """Write arrays to a file, which is whole or absent. `owner` is as for `replacing`."""
    names = np.array([name.encode() for name in arrays])
    contents = [names, np.array(_checksum(arrays)), *arrays.values()]
    with replacing(path, owner=owner) as temporary, temporary.open("wb") as stream:
        for array in contents:
            # `numpy.save` writes the same bytes, but its error for a full disk names no cause.
            header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
            np.lib.format.write_array_header_1_0(stream, header)
            stream.write(array.ravel().view(np.uint8).data)


def read_archive(path: Path) -> dict[str, Array] | None:
    """Read the arrays of a file, or return None if it is damaged or gone."""
    try:
        with path.open("rb") as stream:
            names = [bytes(name).decode() for name in np.load(stream)]
            checksum = int(np.load(stream))
            arrays = {name: np.load(stream) for name in names}
        return arrays if _checksum(arrays) == checksum else None
    except (FileNotFoundError, *_DAMAGE):
        return None
