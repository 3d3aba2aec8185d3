"""A hash of everything that a model's code can read: functions, globals, closures and their data.

It is the model's revision. Numba freezes those values into the code that it compiles, so a compiled
function is also renewed whenever its own hash changes.
"""

import contextlib
import copyreg
import dataclasses
import dis
import functools
import hashlib
import importlib
import importlib.metadata
import os
import random
import sys
import traceback
import types
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ennui_kernels.compiler import renew
from ennui_kernels.streams import stream
from numba.extending import is_jitted

from ennui.errors import BadInput

_ENNUI = {"ennui", "ennui_kernels"}
_FOUNDATIONS = {*_ENNUI, "llvmlite", "numba", "numpy", "scipy", *sys.stdlib_module_names}
"""A result records the versions of these libraries, so what they hold counts by its name alone."""
_ATOMS = bool, int, float, complex, str, bytes, type(None), type(...), range, np.dtype, Path
_GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_GENERATOR_MAKERS = *_GENERATORS, np.random, np.random.default_rng, random
_SEEDING_KEYWORDS = {"random_state", "rng"}  # from which libraries make a generator
_LARGEST_COPIED_ARRAY = 10**6  # Numba copies a contiguous array of up to so many bytes into code
_COMPILED_WITH: weakref.WeakKeyDictionary[Any, bytes] = weakref.WeakKeyDictionary()
"""The hash that each function had when Numba was last given it."""
NOT_REPEATABLE = (
    "Draw random numbers only from ennui.stream(run, substream), and carry nothing over from one "
    "run to the next."
)


def _package(module_name: str) -> str:
    return module_name.partition(".")[0]


def is_users(module_name: str) -> bool:
    """Tell whether a module is neither a foundation nor installed, and so may change any time."""
    if _package(module_name) in _FOUNDATIONS:
        return False
    module = sys.modules.get(module_name)
    file = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    if file is None:
        return module is None or module_name == "__main__"
    return not {"site-packages", "dist-packages"} & set(Path(file).parts)


def failure_location(error: BaseException) -> tuple[str, int] | None:
    """Find the file and line of the user's own Python that an error last passed through."""
    location = None
    for frame, line in traceback.walk_tb(error.__traceback__):
        if is_users(frame.f_globals.get("__name__", "")):
            location = frame.f_code.co_filename, line
    return location


def file_name(function: types.FunctionType) -> str:
    """Give the name of the file that defines a function, without its folder."""
    return Path(function.__code__.co_filename).name


@functools.cache
def _installed_files(package: str) -> list[str]:
    """List the hashes that the installer recorded for a package's files."""
    if package in _FOUNDATIONS:
        return []
    hashes = []
    for distribution in importlib.metadata.packages_distributions().get(package, []):
        files = importlib.metadata.files(distribution) or []
        hashes += [file.hash.value for file in files if file.hash and package in file.parts[0]]
    return sorted(hashes)


def _outer_names(function: Any) -> dict[str, Any]:
    """Collect a function's globals, and the variables that it closes over."""
    outer = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is not yet assigned
            outer[name] = cell.cell_contents
    return outer


def _references(code: types.CodeType, outer: Mapping[str, Any]) -> list[tuple[Any, list[str]]]:
    """List each outer value that the code names, with the attributes that it then takes.

    So `np.random.seed` is the module `np`, with "random" and "seed".
    """
    found: list[tuple[Any, list[str]]] = []
    attributes: list[str] = []  # of the value that was loaded last; later instructions add to it
    for instruction in dis.get_instructions(code):
        operation = instruction.opname
        name = instruction.argval
        if operation in ("LOAD_ATTR", "LOAD_METHOD"):
            attributes.append(name)
        elif operation != "EXTENDED_ARG":
            attributes = []
        if operation in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME") and name in outer:
            found.append((outer[name], attributes))
        elif operation == "IMPORT_NAME":
            with contextlib.suppress(ImportError, ValueError):
                found.append((importlib.import_module(name), []))
            # The module becomes a local variable, whose attributes are not followed.
            if name == "numpy" and "random" in code.co_names:
                found.append((np.random, []))
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            found += _references(inner, outer)
    return found


def _given_fields(declaration: Any) -> dict[str, Any]:
    """Collect the fields of one of Ennui's declarations that differ from their defaults.

    A field that a later release adds therefore moves no revision.
    """
    given = {}
    for field in dataclasses.fields(declaration):
        value = getattr(declaration, field.name)
        default = field.default
        if callable(field.default_factory):
            default = field.default_factory()
        if type(value) is not type(default) or value != default:
            given[field.name] = value
    return dict(sorted(given.items()))


class Reads:
    """A walk through values and all that they reach, which hashes them and notes what it meets."""

    def __init__(self) -> None:
        self.functions: list[types.FunctionType] = []  # those whose code it read
        self.arrays_by_address: list[Any] = []  # those that compiled code would point to
        self.draws_at_random = False
        self.shares_a_generator = False
        self._digests: dict[int, tuple[Any, bytes]] = {}  # by id; the value is held to keep its id
        self._within_compiled_code = False
        self._makes_a_generator = False
        self._reads_the_seed = False
        self._keywords: set[Any] = set()  # with which the code calls any function

    def name_of(self, value: Any) -> str:
        """Hash a value into 16 hexadecimal digits."""
        return self._digest(value).hex()[:16]

    def refuse_other_randomness(self) -> None:
        """Refuse code that draws from a shared generator, or from one seeded by `run.seed`."""
        own_names = {name for function in self.functions for name in function.__code__.co_varnames}
        seeds_a_library = (self._keywords - own_names) & _SEEDING_KEYWORDS
        makes_one = self._makes_a_generator or seeds_a_library
        if self.shares_a_generator or (makes_one and self._reads_the_seed):
            raise BadInput(
                "it draws from np.random, random or SciPy. Unseeded, its runs cannot be repeated; "
                "seeded by run.seed, they ignore root_seed, and all conditions share their noise. "
                f"{NOT_REPEATABLE}"
            )

    def _digest(self, value: Any) -> bytes:
        if isinstance(value, _ATOMS):
            return hashlib.sha256(repr(value).encode()).digest()
        if id(value) not in self._digests:
            self._digests[id(value)] = value, b"itself"  # for a value that reaches itself
            digest = hashlib.sha256(type(value).__name__.encode())
            for piece in self._pieces(value):
                digest.update(piece if isinstance(piece, memoryview) else self._digest(piece))
            self._digests[id(value)] = value, digest.digest()
            self._renew_if_changed(value, digest.digest())
        return self._digests[id(value)][1]

    def _renew_if_changed(self, value: Any, digest: bytes) -> None:
        """Drop the compiled code of a function that now reads other values."""
        if is_jitted(value):
            if _COMPILED_WITH.get(value) != digest:
                # Compiled code holds its file's name for its errors. A revision does not cover it.
                stamp = hashlib.sha256(digest + os.fsencode(file_name(value.py_func)))
                renew(value, stamp.hexdigest()[:16])
                _COMPILED_WITH[value] = digest
            return
        is_inlined = self._within_compiled_code and isinstance(value, types.FunctionType)
        if is_inlined and _COMPILED_WITH.setdefault(value, digest) != digest:
            raise BadInput(
                f"what {value.__name__} reads has changed, and Numba cannot compile it anew. "
                "Define it again, or decorate it with @ennui.kernel."
            )

    def _pieces(self, value: Any) -> Iterator[Any]:
        """Take a value apart into those that its hash is made of."""
        self._note_randomness(value)
        if is_jitted(value):
            yield from self._pieces_of_compiled(value)
        elif isinstance(value, np.ndarray | np.generic):
            array = np.asarray(value)
            if array.nbytes > _LARGEST_COPIED_ARRAY or not array.flags.forc:
                self.arrays_by_address.append(array)
            yield from (array.dtype, array.shape, np.ma.getmask(value).tolist())
            yield array.tolist() if array.dtype.hasobject else memoryview(array.tobytes())
        elif isinstance(value, list | tuple):
            yield getattr(value, "_fields", None)
            yield from value
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self._digest, value))
        elif isinstance(value, Mapping):
            yield from value.items()
        elif isinstance(value, types.CodeType):
            self._note_seeding(value)
            yield from (value.co_code, value.co_consts, value.co_names, value.co_varnames)
            yield [line for *_, line in value.co_lines()]  # compiled code holds them for its errors
        elif isinstance(value, types.ModuleType):
            yield from self._pieces_of_module(value)
        else:
            yield from self._pieces_of_object(value)

    def _pieces_of_compiled(self, dispatcher: Any) -> Iterator[Any]:
        if not hasattr(dispatcher, "is_checked_kernel"):  # otherwise the options are Ennui's
            yield repr(sorted(dispatcher.targetoptions.items()))
        was_within = self._within_compiled_code
        self._within_compiled_code = True
        yield from self._pieces_of_function(dispatcher.py_func)
        self._within_compiled_code = was_within

    def _pieces_of_module(self, module: types.ModuleType) -> Iterator[Any]:
        yield module.__name__
        if is_users(module.__name__):
            yield {name: each for name, each in vars(module).items() if not name.startswith("__")}
        else:
            yield _installed_files(_package(module.__name__))

    def _pieces_of_function(self, function: types.FunctionType) -> Iterator[Any]:
        self.functions.append(function)
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        for value, attributes in _references(function.__code__, _outer_names(function)):
            # Of a module, only the attribute that is taken counts.
            home = ""
            for attribute in attributes:
                if not isinstance(value, types.ModuleType) or not hasattr(value, attribute):
                    break
                home = value.__name__
                value = getattr(value, attribute)
            if _package(home) in _FOUNDATIONS:  # its name is in the code, which is hashed
                self._note_randomness(value)
            else:
                yield value

    def _pieces_of_object(self, value: Any) -> Iterator[Any]:
        """Take apart a function, a class or an instance. A library's own count by their names."""
        home = getattr(value, "__module__", None) or "builtins"
        package = _package(home)
        is_followed = is_users(home) or (self._within_compiled_code and package not in _FOUNDATIONS)
        has_a_name = isinstance(
            value, type | types.FunctionType | types.BuiltinFunctionType | np.ufunc
        )
        if isinstance(value, types.FunctionType) and is_followed:
            yield from self._pieces_of_function(value)
        elif isinstance(value, type) and is_followed:
            yield [each for each in value.__mro__[1:] if is_users(each.__module__)]
            yield {k: each for k, each in vars(value).items() if callable(each) or k[:1] != "_"}
        elif hasattr(value, "__wrapped__"):
            yield value.__wrapped__
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, types.MethodType):
            yield from (value.__func__, value.__self__)
        elif has_a_name or home.startswith("numba.core"):
            yield "ennui" if package in _ENNUI else home  # Ennui's own modules may move
            yield getattr(value, "__qualname__", None) or getattr(value, "name", "")
            yield _installed_files(package)
        elif package in _ENNUI and dataclasses.is_dataclass(value):
            yield _given_fields(value)
        elif not isinstance(value, _GENERATORS):
            yield from _pickled_pieces(value)

    def _note_randomness(self, value: Any) -> None:
        """Note whether the value is a random generator, a method of one, or a way to make one."""
        if value is np.random.seed or isinstance(getattr(value, "__self__", value), _GENERATORS):
            self.shares_a_generator = True
        if any(value is maker for maker in _GENERATOR_MAKERS):
            self._makes_a_generator = True
        if value is stream or self._makes_a_generator:
            self.draws_at_random = True

    def _note_seeding(self, code: types.CodeType) -> None:
        """Note whether the code reads a run's seed, and how it may hand that to a library."""
        texts = {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}
        # Python keeps the keywords of a call as a constant tuple.
        keywords = {word for each in code.co_consts if isinstance(each, tuple) for word in each}
        self._keywords |= keywords
        if "seed" in texts:
            self._reads_the_seed = True
        seeds_gymnasium = "reset" in texts and "seed" in keywords
        if "rvs" in texts or seeds_gymnasium:
            self._makes_a_generator = True


def mentions(function: Any, attribute: str) -> bool:
    """Tell whether a researcher's function, or any helper that it calls, names an attribute."""
    reads = Reads()
    reads.name_of(function)
    return any(attribute in each.__code__.co_names for each in reads.functions)


def _pickled_pieces(value: Any) -> Iterator[Any]:
    """Take any other object apart as pickle would."""
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        pieces = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:
        raise BadInput(
            f"it reads a {type(value).__name__}, whose content Ennui cannot follow. Take what "
            "the kernel needs from it into plain values or arrays, at the top of the file."
        ) from None
    for piece in pieces:
        yield list(piece) if isinstance(piece, Iterator) else piece
