"""A hash of everything that a model's code can read: functions, globals, closures and their data.

It is the model's revision. Numba freezes those values into the code that it compiles, so a compiled
function is also renewed whenever its own hash changes.
"""

import contextlib
import copyreg
import dataclasses
import functools
import hashlib
import importlib
import importlib.metadata
import random
import re
import sys
import threading
import traceback
import types
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ennui_kernels.compiler import renew
from ennui_kernels.numba_internals import (
    DUFunc,
    declared_signatures,
    overloads_of,
    ufunc_definition,
)
from ennui_kernels.rules import Rule, register_replacements
from numba.extending import is_jitted

from ennui.declare.syntax import inner_imports, names_in, outer_values
from ennui.errors import BadInput

_ENNUI = {"ennui", "ennui_kernels"}
FOUNDATIONS = {*_ENNUI, "llvmlite", "numba", "numpy", "scipy", *sys.stdlib_module_names}
"""A result records the versions of these libraries, so what they hold counts by its name alone."""
LOADING = threading.RLock()
"""Held while a model is loaded, hashed or pickled, since each changes the state of the process."""
_ATOMS = bool, int, float, complex, str, bytes, type(None), type(...), range, np.dtype, Path
GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_LARGEST_COPIED_ARRAY = 10**6  # Numba copies a contiguous array of up to so many bytes into code
_COMPILED_WITH: weakref.WeakKeyDictionary[Any, bytes] = weakref.WeakKeyDictionary()
"""The hash that each function had when Numba was last given it."""
_POINTED_TO: dict[int, Any] = {}
"""The arrays that variants' compiled code points to, which Numba would let be freed."""
NOT_REPEATABLE = (
    "Draw random numbers only from ennui.stream(run, substream), and carry nothing over from one "
    "run to the next."
)


def _package(module_name: str) -> str:
    return module_name.partition(".")[0]


def is_users(module_name: str) -> bool:
    """Tell whether a module is neither a foundation nor installed, and so may change any time."""
    if _package(module_name) in FOUNDATIONS:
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
def installation_hash(package: str) -> str:
    """Combine the hashes that the installer recorded for a package's files."""
    if package in FOUNDATIONS:
        return ""
    hashes = []
    for distribution in importlib.metadata.packages_distributions().get(package, []):
        files = importlib.metadata.files(distribution) or []
        hashes += [file.hash.value for file in files if file.hash and package in file.parts[0]]
    return hashlib.sha256(" ".join(sorted(hashes)).encode()).hexdigest()


def _is_definition(name: str, value: Any) -> bool:
    """Tell an attribute that a class defines from one that Python adds, such as its annotations."""
    if name.startswith("__annotate") or name == "_abc_impl":
        return False
    return callable(value) or not name.startswith("__")


def is_jitclass(value: Any) -> bool:
    return isinstance(value, type) and hasattr(value, "class_type")


def _type_names(declared: Any) -> str:
    """Write out Numba's types, without the address that it puts in the name of a jitclass."""
    return re.sub(r"#[0-9a-f]+", "", repr(declared))


class Reads:
    """A walk through values and all that they reach, which hashes them and notes what it meets."""

    def __init__(self) -> None:
        self.functions: list[types.FunctionType] = []  # those whose code it read
        self.compiled: list[Any] = []  # Numba's dispatchers, each after those that it calls
        self.inlined: list[types.FunctionType] = []  # the plain ones that compiled code calls
        self.modules: dict[types.ModuleType, dict[str, Any]] = {}  # what is read of the user's
        self.homes: set[str] = set()  # the modules of all that it met
        self.arrays_by_address: list[Any] = []  # those that compiled code would point to
        self._digests: dict[int, tuple[Any, bytes]] = {}  # by id; the value is held to keep its id
        self._within_compiled_code = False

    def name_of(self, value: Any) -> str:
        """Hash a value into 16 hexadecimal digits."""
        return self._digest(value).hex()[:16]

    def register_rules(
        self, digest: str, rules: Mapping[str, Rule], replaced: Mapping[str, Rule]
    ) -> str:
        """Register a variant's rules, which this walk has read, and return their mark."""
        _POINTED_TO.update({id(array): array for array in self.arrays_by_address})
        return register_replacements(digest, {rules[name]: own for name, own in replaced.items()})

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
                # Compiled code holds its file's name for its errors. The name of a model's module
                # is a hash of its text, so no edit can leave old code in use.
                home = file_name(value.py_func), value.py_func.__globals__.get("__name__")
                stamp = hashlib.sha256(digest + repr(home).encode())
                renew(value, stamp.hexdigest()[:16])
                _COMPILED_WITH[value] = digest
            return
        is_inlined = isinstance(value, types.FunctionType) and value in self.inlined
        if is_inlined and _COMPILED_WITH.setdefault(value, digest) != digest:
            raise BadInput(
                f"what {value.__name__} reads has changed, and Numba cannot compile it anew. "
                "Define it again, or decorate it with @ennui.kernel."
            )

    def _pieces(self, value: Any) -> Iterator[Any]:
        """Take a value apart into those that its hash is made of."""
        is_container = isinstance(value, np.ndarray | list | tuple | set | frozenset | Mapping)
        if is_container and is_users(type(value).__module__):  # it has methods, or attributes
            yield from (type(value), getattr(value, "__dict__", None))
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
            yield getattr(value, "default_factory", None)
            yield from value.items()
        elif isinstance(value, types.CodeType):
            yield from (value.co_code, value.co_consts, value.co_names, value.co_varnames)
            yield value.co_exceptiontable
            yield [line for *_, line in value.co_lines()]  # compiled code holds them for its errors
        elif isinstance(value, types.ModuleType):
            yield from self._pieces_of_module(value, set(), ())
        else:
            yield from self._pieces_of_object(value)

    def _pieces_of_compiled(self, dispatcher: Any) -> Iterator[Any]:
        if not hasattr(dispatcher, "is_checked_kernel"):  # otherwise the options are Ennui's
            yield repr(sorted(dispatcher.targetoptions.items()))
            yield _type_names([dict(dispatcher.locals), declared_signatures(dispatcher)])
        was_within = self._within_compiled_code
        self._within_compiled_code = True
        yield from self._pieces_of_function(dispatcher.py_func)
        self._within_compiled_code = was_within
        self.compiled.append(dispatcher)

    def _pieces_of_module(
        self, module: types.ModuleType, names: set[str], within: tuple[types.ModuleType, ...]
    ) -> Iterator[Any]:
        """Take apart a module as it is used by code that has these names in it.

        Of a user's module only the attributes so named count. All do if none is named, or if the
        code can compute a name. `within` are the modules through which it was reached.
        """
        self.homes.add(module.__name__)
        yield module.__name__
        if not is_users(module.__name__):
            yield installation_hash(_package(module.__name__))
            if _package(module.__name__) not in FOUNDATIONS:  # the user may have changed a setting
                named = [vars(module).get(name) for name in sorted(names)]
                yield [each for each in named if isinstance(each, int | float | np.ndarray)]
            return
        public = {name: each for name, each in vars(module).items() if not name.startswith("__")}
        read = {name: vars(module)[name] for name in sorted(names & public.keys())}
        if not read or names & {"getattr", "vars", "__dict__"}:
            read = public
        paths = {name: each for name, each in vars(module).items() if name == "__file__"}
        self.modules.setdefault(module, paths).update(read)
        yield from self._pieces_of_variables(read, names, (*within, module))

    def _pieces_of_variables(
        self, variables: Mapping[str, Any], names: set[str], within: tuple[types.ModuleType, ...]
    ) -> Iterator[Any]:
        for name, value in variables.items():
            yield name
            if not isinstance(value, types.ModuleType):
                yield value
            elif value not in within:
                yield from self._pieces_of_module(value, names, within)

    def _pieces_of_function(self, function: types.FunctionType) -> Iterator[Any]:
        self.functions.append(function)
        self.homes.add(function.__module__ or "__main__")
        # Numba imports a function's module to compile it, or to load it from the cache. The module
        # of a model's file, or of one beside it, cannot be imported by name.
        if function.__module__ not in sys.modules:
            function.__module__ = "__main__"
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        variables = outer_values(function)
        for module in inner_imports(function):
            with contextlib.suppress(ImportError):
                variables[f"import {module}"] = importlib.import_module(module)
        yield from self._pieces_of_variables(variables, names_in(function.__code__), ())

    def _pieces_of_object(self, value: Any) -> Iterator[Any]:
        """Take apart a function, a class or an instance. A library's own count by their names."""
        home = getattr(value, "__module__", None) or "builtins"
        package = _package(home)
        self.homes.add(home)
        is_followed = is_users(home) or (self._within_compiled_code and package not in FOUNDATIONS)
        has_a_name = isinstance(
            value, type | types.FunctionType | types.BuiltinFunctionType | np.ufunc
        )
        if isinstance(value, types.FunctionType) and is_followed:
            yield from self._pieces_of_function(value)
            if self._within_compiled_code and is_users(home):
                self.inlined.append(value)
                yield [implementation for implementation, _ in overloads_of(value)]
        elif is_jitclass(value):
            yield from (value.__base__, _type_names(dict(value.class_type.struct)))
        elif isinstance(value, DUFunc):
            yield from ufunc_definition(value)
        elif isinstance(value, type) and is_followed:
            yield [each for each in value.__mro__[1:] if is_users(each.__module__)]
            yield {name: each for name, each in vars(value).items() if _is_definition(name, each)}
        elif hasattr(value, "__wrapped__"):
            yield value.__wrapped__
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, functools.cached_property):
            yield value.func
        elif isinstance(value, types.MethodType):
            yield from (value.__func__, value.__self__)
        elif has_a_name or home.startswith("numba.core"):
            yield home
            yield getattr(value, "__qualname__", None) or getattr(value, "name", "")
            yield installation_hash(package)
        elif package in _ENNUI and dataclasses.is_dataclass(value):
            yield [getattr(value, field.name) for field in dataclasses.fields(value)]
        elif not isinstance(value, GENERATORS):
            yield from _pickled_pieces(value)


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
            f"the model reads a {type(value).__name__}, whose content Ennui cannot follow. Take "
            "what the kernel needs from it into plain values or arrays, at the top of the file."
        ) from None
    for piece in pieces:
        yield list(piece) if isinstance(piece, Iterator) else piece
