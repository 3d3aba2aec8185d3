"""Pickling a researcher's model by value: its code, and the data that this code reads.

cloudpickle does the work. The other process needs none of the researcher's files.
"""

import contextlib
import dataclasses
import functools
import io
import marshal
import pickle
import sys
import types
from collections.abc import Iterator
from typing import Any

import cloudpickle
import numba
from ennui_kernels.compiler import checked_kernel
from ennui_kernels.numba_internals import declared_signatures, overloads_of, recompile
from numba.experimental import jitclass
from numba.extending import is_jitted, overload

from ennui.declare import toolkit  # noqa: F401 (a worker's Numba must know it too)
from ennui.declare.reads import LOADING, Reads, installation_hash, is_jitclass, is_users
from ennui.errors import BadInput, RunFailed

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """cloudpickle's pickler, with rules for models, compiled functions and the user's modules."""

    def __init__(self, file: io.BytesIO, model_class: type, reads: Reads) -> None:
        super().__init__(file)
        self._model_class = model_class
        self._reads = reads

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, self._model_class) and not vars(value)["rebuild"]:
            return object.__reduce_ex__(value, pickle.HIGHEST_PROTOCOL)
        # Numba's own way copies the data once for each function. It also knows a function by an
        # id, so a worker would keep its old code after a change to a global.
        if is_jitted(value):
            if hasattr(value, "is_checked_kernel"):
                return checked_kernel, (value.py_func,)
            return _compiled, (value.py_func, dict(value.locals), value.targetoptions)
        if is_jitclass(value):
            return jitclass, (value.__base__, value.class_type.struct)
        # Only what the code reads, since a module may also hold such things as a closed file.
        if isinstance(value, types.ModuleType) and value in self._reads.modules:
            return types.ModuleType, (value.__name__,), self._reads.modules[value]
        # cloudpickle would drop the name of the file, which error messages give.
        if isinstance(value, types.CodeType):
            return marshal.loads, (marshal.dumps(value),)
        # cloudpickle cannot take these two by value.
        if isinstance(value, functools._lru_cache_wrapper) and is_users(value.__module__):
            return functools.lru_cache(**value.cache_parameters()), (value.__wrapped__,)
        if isinstance(value, functools.cached_property):
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)


def _compiled(function: Any, local_types: dict[str, Any], options: dict[str, Any]) -> Any:
    return numba.jit(function, locals=local_types, **options)


@contextlib.contextmanager
def _by_value(module_names: set[str]) -> Iterator[None]:
    """Make cloudpickle treat these modules as it does `__main__`."""
    new = module_names.intersection(sys.modules) - cloudpickle.list_registry_pickle_by_value()
    for name in new:
        cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        yield
    finally:
        for name in new:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])


def reduced(model: Any, reads: Reads | None = None) -> tuple[Any, ...]:
    """Pickle a model as it is now, and return a function and arguments that make it again.

    `reads` is a walk through the model's own code, if one was made already.
    """
    with LOADING:
        if reads is None:
            reads = Reads()
            reads.name_of(model)
        overloads = [(each, *found) for each in reads.inlined for found in overloads_of(each)]
        declared = [
            (each, found) for each in reads.compiled if (found := declared_signatures(each))
        ]
        file = io.BytesIO()
        try:
            with _by_value(set(filter(is_users, reads.homes))):
                _Pickler(file, type(model), reads).dump((model, overloads, declared))
        except Exception as error:
            raise BadInput(
                f"{model.name} cannot be sent to another process: {error}. Take what the kernel "
                "needs from that object into plain values or arrays, at the top of the file."
            ) from error
    libraries = sorted({name.partition(".")[0] for name in reads.homes if not is_users(name)})
    hashes = tuple((library, installation_hash(library)) for library in libraries)
    return _received, (file.getvalue(), _PYTHON, hashes)


def _received(pickled: bytes, python: str, libraries: tuple[tuple[str, str], ...]) -> Any:
    with LOADING:  # so that a worker's threads share one copy
        return _unpickled(pickled, python, libraries)


@functools.lru_cache(maxsize=32)
def _unpickled(pickled: bytes, python: str, libraries: tuple[tuple[str, str], ...]) -> Any:
    """Unpickle a model once in each process, although it comes with every batch."""
    if python != _PYTHON:
        raise RunFailed(f"a worker has Python {_PYTHON}, and the model was loaded in {python}")
    for library, expected in libraries:
        if installation_hash(library) != expected:
            raise RunFailed(f"a worker lacks the installation of {library} that the model uses")
    model, overloads, declared = pickle.loads(pickled)
    for function, implementation, options in overloads:
        overload(function, **options)(implementation)
    for dispatcher, signatures in declared:  # only now is all that they call in place
        recompile(dispatcher, signatures)
    if not model.own:  # it is prepared whenever it is used
        return model
    reads = Reads()
    reads.name_of(model.replaced or model)  # which gives each compiled function its cache
    if model.mark:  # the records in a batch have the sender's
        reads.register_rules(model.mark.removeprefix("rules_"), model.rules, model.replaced)
    return dataclasses.replace(model, rebuild=(_received, (pickled, python, libraries)))
