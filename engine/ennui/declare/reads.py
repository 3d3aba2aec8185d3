"""A hash of everything that a model's code can read: functions, globals, closures and their data.

Numba freezes those values into the code that it compiles, so that code is renewed with its hash.
"""

import contextlib
import copyreg
import dis
import functools
import hashlib
import importlib
import importlib.metadata
import random
import sys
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

# A result records these libraries' versions. They are known by name alone.
_FOUNDATIONS = {"ennui", "ennui_kernels", "llvmlite", "numba", "numpy", "scipy"}
_FOUNDATIONS |= sys.stdlib_module_names
_GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_MAKERS = *_GENERATORS, np.random, np.random.default_rng, random
_SEEDING_KEYWORDS = {"random_state", "rng"}  # from which libraries make a generator
_ATOMS = bool, int, float, complex, str, bytes, type(None), type(...), range, np.dtype, Path
_COMPILED_WITH: weakref.WeakKeyDictionary[Any, bytes] = weakref.WeakKeyDictionary()
NOT_REPEATABLE = (
    "Draw random numbers only from ennui.stream(run, substream), and carry nothing over from one "
    "run to the next."
)


def is_users(module_name: str) -> bool:
    """Whether a module is neither a foundation nor installed, so that it may change at any time."""
    if module_name.partition(".")[0] in _FOUNDATIONS:
        return False
    module = sys.modules.get(module_name)
    file = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    if file is None:
        return module is None or module_name == "__main__"
    return not {"site-packages", "dist-packages"} & set(Path(file).parts)


@functools.cache
def _installed_files(package: str) -> list[str]:
    """The hashes that the installer recorded."""
    if package in _FOUNDATIONS:
        return []
    names = importlib.metadata.packages_distributions().get(package, [])
    files = (file for name in names for file in importlib.metadata.files(name) or [])
    return sorted(file.hash.value for file in files if file.hash and package in file.parts[0])


def _references(function: Any, code: types.CodeType) -> Iterator[tuple[Any, list[str]]]:
    """Each outer value that the code names, with the attributes that it then takes in a row."""
    outer = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            outer[name] = cell.cell_contents
    found: list[tuple[Any, list[str]]] = []
    chain: list[str] = []
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        if operation in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(name)
        elif operation != "EXTENDED_ARG":
            chain = []
        if operation in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME") and name in outer:
            found.append((outer[name], chain))
        elif operation == "IMPORT_NAME":
            with contextlib.suppress(ImportError, ValueError):
                found.append((importlib.import_module(name), []))
                if name == "numpy" and "random" in code.co_names:  # its uses are a local's
                    found.append((np.random, []))
    yield from found
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _references(function, inner)


class Reads:
    def __init__(self) -> None:
        self.functions: list[types.FunctionType] = []
        self.draws_at_random = False
        self._compiled = False
        self._shares_a_generator = self._makes_a_generator = self._reads_the_seed = False
        self._keywords: set[Any] = set()
        self._known: dict[int, tuple[Any, bytes]] = {}

    def refuse_other_randomness(self) -> None:
        own = {name for function in self.functions for name in function.__code__.co_varnames}
        makes_one = self._makes_a_generator or (self._keywords - own) & _SEEDING_KEYWORDS
        if self._shares_a_generator or (makes_one and self._reads_the_seed):
            raise BadInput(
                "it draws from np.random, random or SciPy. Unseeded, its runs cannot be repeated; "
                "seeded by run.seed, they ignore root_seed, and all conditions share their noise. "
                f"{NOT_REPEATABLE}"
            )

    def digest(self, value: Any) -> bytes:
        if isinstance(value, _ATOMS):
            return hashlib.sha256(repr(value).encode()).digest()
        if id(value) not in self._known:
            self._known[id(value)] = value, b"itself"
            digest = hashlib.sha256(type(value).__name__.encode())
            for piece in self._pieces(value):
                digest.update(piece if isinstance(piece, memoryview) else self.digest(piece))
            self._known[id(value)] = value, digest.digest()
            self._renew(value, digest.digest())
        return self._known[id(value)][1]

    def _renew(self, value: Any, digest: bytes) -> None:
        if is_jitted(value):
            if _COMPILED_WITH.get(value) != digest:
                renew(value, digest.hex()[:16])
                _COMPILED_WITH[value] = digest
            return
        inlined = self._compiled and isinstance(value, types.FunctionType)
        if inlined and _COMPILED_WITH.setdefault(value, digest) != digest:
            raise BadInput(
                f"what {value.__name__} reads has changed, and Numba cannot compile it anew. "
                "Define it again, or decorate it with @ennui.kernel."
            )

    def _pieces(self, value: Any) -> Iterator[Any]:
        self._note_randomness(value)
        if is_jitted(value):
            outer, self._compiled = self._compiled, True
            yield from (repr(sorted(value.targetoptions.items())), *self._function(value.py_func))
            self._compiled = outer
        elif isinstance(value, np.ndarray | np.generic):
            array = np.asarray(value)
            yield from (array.dtype, array.shape, np.ma.getmask(value).tolist())
            yield array.tolist() if array.dtype.hasobject else memoryview(array.tobytes())
        elif isinstance(value, list | tuple):
            yield from (getattr(value, "_fields", None), *value)
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self.digest, value))
        elif isinstance(value, Mapping):
            yield from value.items()
        elif isinstance(value, types.CodeType):
            self._note_seeding(value)
            yield from (value.co_code, value.co_consts, value.co_names, value.co_varnames)
            yield from (Path(value.co_filename).name, [line for *_, line in value.co_lines()])
        elif isinstance(value, types.ModuleType):
            yield from self._module(value)
        else:
            yield from self._object(value)

    def _note_randomness(self, value: Any) -> None:
        self._shares_a_generator |= isinstance(getattr(value, "__self__", value), _GENERATORS)
        self._shares_a_generator |= value is np.random.seed
        self._makes_a_generator |= any(value is maker for maker in _MAKERS)
        self.draws_at_random |= value is stream or self._makes_a_generator

    def _note_seeding(self, code: types.CodeType) -> None:
        """Note whether the code reads a run's seed, and how it may hand that to a library."""
        texts = {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}
        keywords = {word for each in code.co_consts if isinstance(each, tuple) for word in each}
        self._reads_the_seed |= "seed" in texts
        self._keywords |= keywords
        self._makes_a_generator |= "rvs" in texts
        self._makes_a_generator |= "reset" in texts and "seed" in keywords  # as in Gymnasium

    def _module(self, module: types.ModuleType) -> Iterator[Any]:
        yield module.__name__
        if is_users(module.__name__):
            yield {name: each for name, each in vars(module).items() if not name.startswith("__")}
        else:
            yield _installed_files(module.__name__.partition(".")[0])

    def _function(self, function: types.FunctionType) -> Iterator[Any]:
        self.functions.append(function)
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        for value, attributes in _references(function, function.__code__):
            home = None
            for attribute in attributes:
                if not isinstance(value, types.ModuleType) or not hasattr(value, attribute):
                    break
                home, value = value.__name__, getattr(value, attribute)
            if home and home.partition(".")[0] in _FOUNDATIONS:  # its name is in the code
                self._note_randomness(value)
            else:
                yield value

    def _object(self, value: Any) -> Iterator[Any]:
        home = getattr(value, "__module__", None) or "builtins"
        named = isinstance(value, type | types.FunctionType | types.BuiltinFunctionType | np.ufunc)
        followed = is_users(home) or (self._compiled and home.partition(".")[0] not in _FOUNDATIONS)
        if isinstance(value, types.FunctionType) and followed:
            yield from self._function(value)
        elif isinstance(value, type) and followed:
            yield [each for each in value.__mro__[1:] if is_users(each.__module__)]
            yield {k: each for k, each in vars(value).items() if callable(each) or k[:1] != "_"}
        elif hasattr(value, "__wrapped__"):
            yield value.__wrapped__
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, types.MethodType):
            yield from (value.__func__, value.__self__)
        elif named or home.startswith("numba.core"):
            yield from (home, getattr(value, "__qualname__", None) or getattr(value, "name", ""))
            yield _installed_files(home.partition(".")[0])
        elif not isinstance(value, _GENERATORS):
            yield from self._state(value)

    def _state(self, value: Any) -> Iterator[Any]:
        """As pickle would take it apart."""
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            pieces = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:
            raise BadInput(
                f"it reads a {type(value).__name__}, whose content Ennui cannot follow. Take what "
                "the kernel needs from it into plain values or arrays, at the top of the file."
            ) from None
        yield from (list(piece) if isinstance(piece, Iterator) else piece for piece in pieces)
