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

_KEY, _COUNTER, _BLOCK, _USED, STREAM_WORDS = 0, 2, 6, 10, 11
_MULTIPLIERS = np.uint64(0xD2E7470EE14C6C93), np.uint64(0xCA5A826395121157)
_KEY_STEPS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBB67AE8584CAA73B)
_ONE, _SPARE_BITS = np.uint64(1), np.uint64(11)


def _emit_wide_product(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    wide, word = ir.IntType(128), ir.IntType(64)
    product = builder.mul(*(builder.zext(factor, wide) for factor in args))
    halves = builder.trunc(builder.lshr(product, wide(64)), word), builder.trunc(product, word)
    return context.make_tuple(builder, signature.return_type, halves)


@primitive(lambda a, b: types.UniTuple(types.uint64, 2), _emit_wide_product)
def _wide_product(a: np.uint64, b: np.uint64) -> tuple[np.uint64, np.uint64]:
    high, low = divmod(int(a) * int(b), 1 << 64)
    return np.uint64(high), np.uint64(low)


@subroutine
def philox(stream: Stream) -> None:
    """Encrypt the stream's counter under its key, into its block of four words."""
    key0, key1 = stream[_KEY], stream[_KEY + 1]
    a, b, c, d = stream[_COUNTER], stream[_COUNTER + 1], stream[_COUNTER + 2], stream[_COUNTER + 3]
    for _ in range(10):
        high0, low0 = _wide_product(_MULTIPLIERS[0], a)
        high1, low1 = _wide_product(_MULTIPLIERS[1], c)
        a, b, c, d = high1 ^ b ^ key0, low1, high0 ^ d ^ key1, low0
        key0, key1 = key0 + _KEY_STEPS[0], key1 + _KEY_STEPS[1]
    stream[_BLOCK], stream[_BLOCK + 1], stream[_BLOCK + 2], stream[_BLOCK + 3] = a, b, c, d


@subroutine
def rewind(stream: Stream, run: Run, substream: int) -> None:
    """Make `stream` the start of one of the run's substreams."""
    stream[_KEY], stream[_KEY + 1] = run.stream_key[0], run.stream_key[1]
    stream[_COUNTER], stream[_COUNTER + 1] = 0, substream
    stream[_COUNTER + 2], stream[_COUNTER + 3] = run.seed, 0
    stream[_USED] = 4


@helper
def rewind_all(streams: Stream, run: Run) -> None:
    for substream in range(len(streams)):
        rewind(streams[substream], run, substream)


def new_streams(*count: int) -> Stream:
    return np.zeros((*count, STREAM_WORDS), np.uint64)


def stream(run: Run, substream: int) -> Stream:
    """One of a run's random streams, for `uniform` and `normal`.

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
    """The next draw from [0, 1) of a `stream`."""
    if stream[_USED] == 4:
        stream[_COUNTER] += _ONE
        philox(stream)
        stream[_USED] = 0
    word = stream[_BLOCK + (np.int64(stream[_USED]) & 3)]
    stream[_USED] += _ONE
    return float(np.int64(word >> _SPARE_BITS)) * 2.0**-53


@subroutine
def normal(stream: Stream) -> float:
    """The next standard normal draw (Box & Muller, 1958) of a `stream`: two uniform draws."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(stream)))
    return radius * math.cos(2.0 * math.pi * uniform(stream))


@subroutine
def integer_below(stream: Stream, count: int) -> int:
    return int(uniform(stream) * count)
