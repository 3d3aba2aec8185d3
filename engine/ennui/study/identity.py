"""What makes a point of a design itself, and which random streams it gets.

Both are sums of hashes of the values that differ from their defaults. So neither depends on order,
on labels, or on a parameter that is added to the model later. Result files rely on these bits.
"""

import functools
import hashlib
from collections.abc import Callable

import numpy as np

from ennui.arrays import Array
from ennui.declare.parameter import Columns, Parameter
from ennui.study.design import Design, padded_lists


@functools.lru_cache(maxsize=1024)
def _hash_text(text: str) -> Array:
    """Hash a text into two 64-bit words."""
    return np.frombuffer(hashlib.blake2b(text.encode(), digest_size=16).digest(), "<u8")


def _mix(words: Array) -> Array:
    """Scramble 64-bit words one to one, by the finaliser of SplitMix64 (Steele et al., 2014)."""
    words = (words ^ (words >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(words ^ (words >> 31))


def hash_numbers(name: str, numbers: Array) -> Array:
    """Hash each number, together with a name, into two 64-bit words."""
    bits = (numbers.astype(np.float64) + 0.0).view(np.uint64)  # the sum turns -0.0 into 0.0
    return _mix(_mix(bits)[:, None] + _hash_text(name))


def _hash_texts(design: Design, name: str) -> Array:
    """Hash each text that a parameter has in the design."""
    return np.array([_hash_text(f"{name}={text}") for text in design.texts[name]])


def _hash_list(parameter: Parameter, values: Columns) -> Array | None:
    matrix = values[parameter.name]
    count = values[str(parameter.along)]
    is_present = np.arange(matrix.shape[1]) < count[:, None]
    default, default_length = padded_lists([parameter.default], parameter.kind, matrix.shape[1])
    is_changed = ((matrix != default) & is_present).any(axis=1)
    if default_length[0]:
        is_changed |= count != default_length
    if not is_changed.any():
        return None
    hashes = np.zeros((len(matrix), 2), np.uint64)
    for index in range(matrix.shape[1]):
        entries = hash_numbers(f"{parameter.name}[{index}]", matrix[:, index])
        hashes += np.where(is_present[:, index, None], entries, 0)
    return np.where(is_changed[:, None], hashes, 0)


def _hash_parameter(design: Design, parameter: Parameter, values: Columns) -> Array | None:
    """Hash a parameter's value at each point: 0 where it is the default, and None if it all is."""
    if parameter.along:
        return _hash_list(parameter, values)
    name = parameter.name
    column = values[name]
    default = parameter.default
    if parameter.kind is str:
        (default,) = design.text_positions(parameter, [default])
    if len(column) == 1 and column[0] == default:
        return None
    is_changed = column != default
    if parameter.default_means:
        other, offset = parameter.default_means
        is_changed = is_changed & (column != values[other] + offset)
    if parameter.kind is str:
        hashes = _hash_texts(design, name)[column]
    else:
        hashes = hash_numbers(name, column)
        if name in design.texts:  # documents in place of counts
            hashes[column < 0] = _hash_texts(design, name)[~column[column < 0]]
    return np.where(is_changed[:, None], hashes, 0)


def _hash_phase(design: Design, values: Columns) -> tuple[Array, Array]:
    """Sum the hashes of the parameters that choose the random streams, and of all others."""
    seeding = np.zeros((design.point_count, 2), np.uint64)
    numerical = np.zeros_like(seeding)
    for parameter in design.parameters:
        hashes = _hash_parameter(design, parameter, values)
        if hashes is None:
            continue
        if parameter.numerical:
            numerical += hashes
        else:
            seeding += hashes
    return seeding, numerical


def _earlier_repeats(values: Array) -> Array:
    """Count, for each value, how often it has come before."""
    order = np.argsort(values, kind="stable")
    ranked = values[order]
    repeats = np.empty(len(values), np.int64)
    repeats[order] = np.arange(len(values)) - ranked.searchsorted(ranked)
    return repeats


def identify(design: Design, root_seed: int, paired: bool) -> tuple[Array, Array]:
    """Find each point's id, and the key of its random streams."""
    seeding, numerical = _hash_phase(design, design.values[0])
    for index in range(1, len(design.values)):
        own_seeding, own_numerical = _hash_phase(design, design.values[index])
        position = _hash_text(f"phase {index}")  # mixed in, so that the order of phases counts
        seeding += _mix(own_seeding + position)
        numerical += _mix(own_numerical + position) - _mix(position)
    if design.participants:
        numerical += hash_numbers("a participant", np.tile(design.seeds, design.condition_count))
    if design.point_count > 1:  # a condition that is listed twice is a new sample
        repeats = _earlier_repeats(seeding[:, 0] + numerical[:, 0])
        seeding += np.where(repeats[:, None] > 0, hash_numbers("a repeat", repeats), 0)
    ids = seeding[:, 0] + numerical[:, 0]
    if paired:
        seeding[:] = 0
    return ids, _mix(seeding + _hash_text(f"root seed {root_seed}"))


def position_finder(known: Array) -> Callable[[Array], Array]:
    """Make a function that finds where each of some values stands among these, or else -1."""
    is_sorted = (known[1:] > known[:-1]).all()
    order = None if is_sorted else known.argsort()
    return functools.partial(_positions, known if order is None else known[order], order)


def _positions(ranked: Array, order: Array | None, wanted: Array) -> Array:
    rank = ranked.searchsorted(wanted).clip(max=len(ranked) - 1)
    position = rank if order is None else order[rank]
    return np.where(ranked[rank] == wanted, position, -1)
