"""Random streams: Philox4x64-10 (Salmon et al., 2011).

A stream is the one that `numpy.random.Philox(key=key, counter=[0, substream, seed, 0])` gives.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import register_jitable
from numpy.typing import NDArray

from ennui_kernels.arrays import Run
from ennui_kernels.compiler import helper, primitive, subroutine

Stream: TypeAlias = NDArray[np.uint64]

# Where the parts of a stream's state begin.
_KEY = 0  # two words
_COUNTER = 2  # four words: the block's number, the substream, the seed and 0
_BLOCK = 6  # four random words
_USED = 10  # how many of those have been drawn
STREAM_WORDS = 11

_MULTIPLIERS = np.uint64(0xD2E7470EE14C6C93), np.uint64(0xCA5A826395121157)
_KEY_STEPS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBB67AE8584CAA73B)
_ONE = np.uint64(1)  # a plain 1 would change the type of a sum
_SPARE_BITS = np.uint64(11)  # of a word's 64, beyond the 53 that a double holds


def _emit_wide_product(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    wide = ir.IntType(128)
    word = ir.IntType(64)
    a, b = args
    product = builder.mul(builder.zext(a, wide), builder.zext(b, wide))
    high = builder.trunc(builder.lshr(product, wide(64)), word)
    low = builder.trunc(product, word)
    return context.make_tuple(builder, signature.return_type, (high, low))


@primitive(lambda a, b: types.UniTuple(types.uint64, 2), _emit_wide_product)
def _wide_product(a: np.uint64, b: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Give the high and the low word of a 128-bit product."""
    high, low = divmod(int(a) * int(b), 1 << 64)
    return np.uint64(high), np.uint64(low)


@subroutine
def philox(stream: Stream) -> None:
    """Encrypt the stream's counter under its key, into its block of four words."""
    key0 = stream[_KEY]
    key1 = stream[_KEY + 1]
    a = stream[_COUNTER]
    b = stream[_COUNTER + 1]
    c = stream[_COUNTER + 2]
    d = stream[_COUNTER + 3]
    for _ in range(10):
        high0, low0 = _wide_product(_MULTIPLIERS[0], a)
        high1, low1 = _wide_product(_MULTIPLIERS[1], c)
        a = high1 ^ b ^ key0
        b = low1
        c = high0 ^ d ^ key1
        d = low0
        key0 = key0 + _KEY_STEPS[0]
        key1 = key1 + _KEY_STEPS[1]
    stream[_BLOCK] = a
    stream[_BLOCK + 1] = b
    stream[_BLOCK + 2] = c
    stream[_BLOCK + 3] = d


@subroutine
def rewind(stream: Stream, run: Run, substream: int) -> None:
    """Make `stream` the start of one of the run's substreams."""
    stream[_KEY] = run.stream_key[0]
    stream[_KEY + 1] = run.stream_key[1]
    stream[_COUNTER] = 0
    stream[_COUNTER + 1] = substream
    stream[_COUNTER + 2] = run.seed
    stream[_COUNTER + 3] = 0
    stream[_USED] = 4  # so that the first draw makes a block


@helper
def rewind_all(streams: Stream, run: Run) -> None:
    """Make each row of `streams` the start of the run's substream of that number."""
    for substream in range(len(streams)):
        rewind(streams[substream], run, substream)


def new_streams(*count: int) -> Stream:
    """Make room for one stream, or for an array of them, to `rewind` in a kernel."""
    return np.zeros((*count, STREAM_WORDS), np.uint64)


def stream(run: Run, substream: int) -> Stream:
    """Open one of a run's random streams, for `uniform` and `normal`.

    Parameters
    ----------
    run
        One of the kernel's `runs`.
    substream
        Any number from 0. Give the world and the agent different ones.
    """
    state = np.empty(STREAM_WORDS, np.uint64)
    rewind(state, run, substream)
    return state


register_jitable(stream)


@helper
def uniform(stream: Stream) -> float:
    """Draw the next number in [0, 1) from a `stream`."""
    if stream[_USED] == 4:
        stream[_COUNTER] += _ONE
        philox(stream)
        stream[_USED] = 0
    word = stream[_BLOCK + (np.int64(stream[_USED]) & 3)]
    stream[_USED] += _ONE
    return float(np.int64(word >> _SPARE_BITS)) * 2.0**-53


@subroutine
def normal(stream: Stream) -> float:
    """Draw a standard normal number from a `stream`, by two uniform draws (Box & Muller, 1958)."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(stream)))
    return radius * math.cos(2.0 * math.pi * uniform(stream))


@subroutine
def integer_below(stream: Stream, count: int) -> int:
    """Draw one of 0, 1, … count - 1, each as likely as the others."""
    return int(uniform(stream) * count)
