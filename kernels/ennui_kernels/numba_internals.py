"""Every use of a name that Numba keeps private. pyproject.toml bounds Numba at the newest release
that this file is tested with."""

import contextlib
import hashlib
import itertools
import operator
import os
import pickle
import secrets
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import config, types
from numba.core import bytecode, caching, callconv, cgutils, codegen, compiler, lowering, serialize
from numba.core import ir as numba_ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import register_pass
from numba.core.errors import NumbaError, TypingError
from numba.core.imputils import RefType, iternext_impl
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typed_passes import NativeLowering
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.np.ufunc.dufunc import DUFunc

__all__ = [
    "AttributeTemplate",
    "DUFunc",
    "NumbaError",
    "RefType",
    "cgutils",
    "global_compiler_lock",
    "infer_getattr",
    "iternext_impl",
]

CPU_NAME: str = config.CPU_NAME or llvmlite.binding.get_host_cpu_name()
CPU_FEATURES: str = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)


def _number_functions_at_random() -> None:
    """Give the functions that this process compiles symbols that no other process gives.

    Numba counts them from 1, and names a record type by a count too. Two variants that were cached
    by different processes could then share a symbol, and one would run the other's rule.
    """
    bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))


_number_functions_at_random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_number_functions_at_random)


def load_implementations() -> None:
    """Import all that Numba can compile, as it does before it first compiles."""
    with global_compiler_lock:
        cpu_target.target_context.refresh()


def declared_signatures(dispatcher: Any) -> list[Any]:
    """List the signatures given to `jit`. A function has none if it is compiled on demand."""
    return [] if dispatcher._can_compile else list(dispatcher.nopython_signatures)


def recompile(dispatcher: Any, signatures: list[Any]) -> None:
    """Drop a function's code. Compile it again for just these signatures, or else on demand.

    Numba's own `recompile` forgets a declared type of the result.
    """
    dispatcher._make_finalizer()()
    dispatcher._reset_overloads()
    dispatcher._cache.flush()
    dispatcher.disable_compile(False)
    for signature in signatures:
        dispatcher.compile(signature)
    dispatcher.disable_compile(bool(signatures))


def ufunc_definition(ufunc: Any) -> tuple[Callable[..., Any], list[str]]:
    """Give the function that `vectorize` decorated, and any types that were declared for it."""
    return ufunc._dispatcher.py_func, list(ufunc.types) if ufunc._frozen else []


def overloads_of(function: Callable[..., Any]) -> list[tuple[Any, dict[str, Any]]]:
    """List the implementations that Numba has for a plain function, with their options.

    `overload(function, **options)(implementation)` registers one again. `register_jitable` is
    built on `overload`, so it is covered too.
    """
    load_implementations()
    try:
        templates = cpu_target.typing_context.resolve_value_type(function).templates
    except ValueError:
        return []
    return [
        (each._overload_func, {"jit_options": each._jit_options, "strict": each._strict})
        for each in templates
        if hasattr(each, "_overload_func")
    ]


def _has_users_class(kind: Any) -> bool:
    """Tell whether a Numba type is or holds a researcher's own NamedTuple or Enum."""
    python_class = getattr(kind, "instance_class", None)
    if python_class and not python_class.__module__.startswith(__package__):
        return True
    if isinstance(kind, types.List):
        return _has_users_class(kind.dtype)
    return isinstance(kind, types.BaseTuple) and any(map(_has_users_class, kind.types))


def _can_be_cached(compiled: Any) -> bool:
    """Tell whether some compiled code would still work in another process."""
    if compiled.lifted or compiled.library.has_dynamic_globals:
        return False
    # Such a class would be loaded as a copy, which Numba takes for another type.
    if any(map(_has_users_class, (*compiled.signature.args, compiled.signature.return_type))):
        return False
    # A recursive call may go through a pointer that Numba does not set on loading. So neither the
    # recursive function nor any code with such a pointer is kept.
    if any(isinstance(each, types.RecursiveCall) for each in compiled.fndesc.typemap.values()):
        return False
    variables = compiled.library._final_module.global_variables
    return not any(each.name.startswith(codegen.RuntimeLinker.PREFIX) for each in variables)


def _checksum(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=16).digest()


class Cache(caching.NullCache):  # type: ignore[misc]
    """A file for each signature. One that is damaged, or cannot be written, costs a compilation."""

    def __init__(self, folder: Path, name: str, on_miss: Callable[[], bool], lean: bool) -> None:
        """`on_miss` says whether what is compiled may be kept. `lean` code calls no library."""
        self._folder = folder
        self._name = name
        self._on_miss = on_miss
        self._lean = lean

    def _path(self, signature: Any) -> Path:
        key = _checksum(f"{self._name} {signature}".encode())
        return self._folder / f"{key.hex()}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError, ImportError, AttributeError):
            stored = self._path(signature).read_bytes()
            if stored[:16] == _checksum(stored[16:]):
                # A refresh imports all that Numba can compile, which outlasts a small study.
                if self._lean:
                    rtsys.initialize(context)
                else:
                    context.refresh()
                return compiler.CompileResult._rebuild(context, *pickle.loads(stored[16:]))
        self._may_keep = self._on_miss()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not (self._may_keep and _can_be_cached(compiled)):
            return
        content = serialize.dumps(compiled._reduce())
        temporary = self._folder / f"{uuid.uuid4().hex}.tmp"
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            temporary.write_bytes(_checksum(content) + content)
            temporary.replace(self._path(signature))


def use_cache(dispatcher: Any, cache: Cache) -> None:
    """Drop what the dispatcher has compiled, and keep what it compiles next in `cache`."""
    if dispatcher.overloads:
        dispatcher._make_finalizer()()
        dispatcher._reset_overloads()
    dispatcher._cache = cache


class _LinkedLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """The code of a function that only compiled code calls, and that is linked into each caller.

    Numba would also optimise it, with all that it calls, and turn it into machine code by itself.
    That takes a third of a compilation, and the kernel that it ends up in does both again. Here
    only the global variable that Numba sets for each function is made.
    """

    _final_module: Any

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        code = self._final_module
        stand_in = self._codegen._create_empty_module(self.name)
        for variable in code.global_variables:
            if "NumbaEnv" in variable.name:
                environment = ir.GlobalVariable(stand_in, cgutils.intp_t, variable.name)
                environment.linkage = "common"
                environment.initializer = cgutils.intp_t(0)
        self._final_module = llvmlite.binding.parse_assembly(str(stand_in))
        super()._finalize_final_module()
        self._final_module = code


class HelperCompiler(compiler.Compiler):  # type: ignore[misc]
    """Numba's usual compiler, for a function that Python never calls in its compiled form."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class UnknownField(TypingError):  # type: ignore[misc]
    """A kernel reads a field that its records lack."""

    field = ""


class _IntegersRaise(callconv.NumpyErrorModel):  # type: ignore[misc]
    """A float may become infinite, as in NumPy. A whole number has no such value to take."""

    def fp_zero_division(self, builder: Any, exc_args: Any = None, loc: Any = None) -> bool:
        if "integer" not in exc_args[0]:
            return False
        self.call_conv.return_user_exc(builder, ZeroDivisionError, exc_args)
        return True


def _is_text(kind: Any) -> bool:
    """Tell whether a type is text, or a tuple or a list of texts."""
    if isinstance(kind, types.BaseTuple):
        return any(map(_is_text, kind.types))
    if isinstance(kind, types.List):
        return _is_text(kind.dtype)
    return isinstance(kind, types.UnicodeType | types.StringLiteral)


class _CheckedLower(lowering.Lower):  # type: ignore[misc]
    """Checks what Numba's bounds checks miss, and tells `note_failure` where an error arose."""

    def init(self) -> None:
        super().init()
        self.context.error_model = _IntegersRaise(self.call_conv)

    def _check_flat(self, container: Any, index: Any) -> None:
        """Check the bounds of an index into `array.flat`."""
        kind = self.typeof(container.name)
        if isinstance(kind, types.NumpyFlatType):
            length = self.context.get_function(len, types.intp(kind))
            size = length(self.builder, [self.loadvar(container.name)])
            given = self.loadvar(index.name)
            position = self.context.cast(self.builder, given, self.typeof(index.name), types.intp)
            cgutils.do_boundscheck(self.context, self.builder, position, size)

    def lower_getitem(self, kind: Any, expression: Any, value: Any, index: Any, sig: Any) -> Any:
        self._check_flat(value, index)
        return super().lower_getitem(kind, expression, value, index, sig)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        self._check_flat(target, index)
        return super().lower_setitem(target, index, value, signature)

    def lower_binop(self, kind: Any, expression: Any, operation: Any) -> Any:
        """Catch two operations that Numba answers, unlike Python, with a silent False or 0."""
        left = self.typeof(expression.lhs.name)
        right = self.typeof(expression.rhs.name)
        if operation in (operator.eq, operator.ne, operator.contains):
            sides = types.Number, types.Boolean
            if any(isinstance(a, sides) and _is_text(b) for a, b in [(left, right), (right, left)]):
                raise TypingError(
                    f"Line {expression.loc.line} compares a number with text. A parameter with "
                    "choices is the position of the one chosen, counted from 0."
                )
        are_whole = isinstance(left, types.Integer) and isinstance(right, types.Integer)
        if operation in (operator.pow, operator.ipow) and are_whole:
            given = self.loadvar(expression.rhs.name)
            power = self.context.cast(self.builder, given, right, types.intp)
            with cgutils.if_unlikely(self.builder, cgutils.is_neg_int(self.builder, power)):
                advice = "a whole number has no negative power here. Use float() on it."
                self.call_conv.return_user_exc(self.builder, ValueError, (advice,))
        return super().lower_binop(kind, expression, operation)

    def _reporter(self) -> Any:
        """Give the compiled function that takes the GIL and calls `note_failure` with a line."""
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.intp_t])
        function = cgutils.get_or_insert_function(self.module, prototype, "note_failure")
        if function.is_declaration:
            function.linkage = "internal"
            function.attributes.add("noinline")
            builder = ir.IRBuilder(function.append_basic_block())
            python = self.context.get_python_api(builder)
            state = python.gil_ensure()
            with python.err_push():
                file = python.unserialize(python.serialize_object(self.func_ir.loc.filename))
                note = python.unserialize(python.serialize_object(note_failure))
                line = python.long_from_ssize_t(function.args[0])
                for made in (python.call_function_objargs(note, [file, line]), file, note, line):
                    python.decref(made)
            python.gil_release(state)
            builder.ret_void()
        return function

    def lower_inst(self, statement: Any) -> None:
        """Compile a statement, and make each of its ways to raise an error report its line."""
        first = self.builder.block
        known = len(self.function.blocks)
        super().lower_inst(statement)
        if isinstance(statement, numba_ir.Return) or self.generator_info:
            return
        for block in (first, *self.function.blocks[known:]):
            if isinstance(block.terminator, ir.Ret):  # any other return is an error's
                builder = ir.IRBuilder()
                builder.position_before(block.terminator)
                builder.call(self._reporter(), [cgutils.intp_t(statement.loc.line)])


FAILURE_LISTENERS: list[Callable[[str, int], None]] = []


def note_failure(file: str, line: int) -> None:
    """Tell the listeners where compiled code has raised an error."""
    for listener in FAILURE_LISTENERS:
        listener(file, line)


@register_pass(mutates_CFG=True, analysis_only=False)
class _CheckedLowering(NativeLowering):  # type: ignore[misc]
    _name = "ennui_checked_lowering"
    lowering_class = _CheckedLower


class CheckedCompiler(compiler.CompilerBase):  # type: ignore[misc]
    """Numba's usual compiler, with `_CheckedLower` to write the machine code."""

    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.passes = [
            (_CheckedLowering if step is NativeLowering else step, title)
            for step, title in passes.passes
        ]
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Any) -> Any:
        try:
            return super().compile_extra(function)
        except KeyError as error:  # this is how Numba reports that a record lacks a field
            unknown = UnknownField(f"no record has the field {error}")
            unknown.field = str(error.args[0])
            raise unknown from None
