"""Finding random numbers in a researcher's code that do not come from Ennui's streams.

The engine also computes some runs twice. That cannot find a generator that is seeded by
`run.seed`, and it is not done for likelihoods or rules.
"""

import ast
import itertools
import types
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from ennui_kernels.streams import stream

from ennui.declare.reads import GENERATORS, NOT_REPEATABLE
from ennui.declare.syntax import names_in, outer_values, tree_of, value_of
from ennui.errors import BadInput

Functions = Sequence[types.FunctionType]

_BIT_GENERATORS = np.random.PCG64, np.random.MT19937, np.random.Philox, np.random.SFC64
_GENERATOR_MAKERS = *GENERATORS, *_BIT_GENERATORS, np.random.default_rng
_SEEDING_KEYWORDS = "random_state", "rng", "seed"  # from which libraries make a generator
_SIGNS_OF_RANDOMNESS = {"stream", "stream_key", "seed", "random", "rvs"}


def _makes_a_generator(value: Any) -> bool:
    return any(value is maker for maker in _GENERATOR_MAKERS)


def _is_shared_generator(value: Any) -> bool:
    """Tell whether a value is a generator that outlives a run, or a method of one."""
    return value is np.random.seed or isinstance(getattr(value, "__self__", value), GENERATORS)


def _attributes(module: types.ModuleType, names: Collection[str]) -> Iterator[Any]:
    """Yield a module's attributes of these names, and those of its submodules."""
    for name in set(dir(module)).intersection(names):
        value = getattr(module, name)
        yield value
        if isinstance(value, types.ModuleType) and value.__name__ == f"{module.__name__}.{name}":
            yield from _attributes(value, names)


def _named_values(function: types.FunctionType) -> list[Any]:
    """List the outer values that a function names, with the attributes that it takes of modules."""
    outer = outer_values(function)
    if tree := tree_of(function):
        return [value_of(node, outer) for node in ast.walk(tree)]
    # Without source, any name in the code may be an attribute of any module.
    names = names_in(function.__code__)
    modules = [each for each in outer.values() if isinstance(each, types.ModuleType)]
    attributes = [each for module in modules for each in _attributes(module, names)]
    if any(map(_makes_a_generator, [*outer.values(), *attributes])):
        # `normal` may then be a method of the new generator, and not `np.random.normal`.
        attributes = [each for each in attributes if not _is_shared_generator(each)]
    return [*outer.values(), *attributes]


def _draws(functions: Functions) -> bool:
    """Tell whether the code names a stream, a generator, or a way to make one."""
    values = [value for function in functions for value in _named_values(function)]
    return any(v is stream or _makes_a_generator(v) or _is_shared_generator(v) for v in values)


def may_depend_on_seed(functions: Functions) -> bool:
    """Tell whether runs that differ only in their seeds may have different results."""
    has_sign = any(names_in(each.__code__) & _SIGNS_OF_RANDOMNESS for each in functions)
    return has_sign or _draws(functions)


def _seeds_by_run(
    function: types.FunctionType, seed_names: set[str], helpers: Collection[types.FunctionType]
) -> bool:
    """Tell whether a function, or one of the helpers that it calls, seeds a generator by run.seed.

    `seed_names` are the arguments that hold run.seed. Variables computed from it are added.
    """
    tree = tree_of(function)
    outer = outer_values(function)
    others = [each for each in helpers if each is not function]

    def helper_called(node: ast.AST) -> types.FunctionType | None:
        called = value_of(node.func, outer) if isinstance(node, ast.Call) else None
        called = getattr(called, "py_func", called)
        return next((each for each in others if each is called), None)

    def is_seed(node: ast.AST) -> bool:
        match node:
            case ast.Attribute(record, "seed") | ast.Subscript(record, ast.Constant("seed")):
                return value_of(record, outer) is None  # a run's record is never a global
            case ast.Name(name):
                return name in seed_names
        return False

    def rests_on_seed(expression: ast.AST) -> bool:
        nodes = list(ast.walk(expression))
        may_draw = any(helper_called(each) or value_of(each, outer) is stream for each in nodes)
        return any(map(is_seed, nodes)) and not may_draw

    nodes = sorted(ast.walk(tree), key=lambda node: getattr(node, "lineno", 0)) if tree else []
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.For(ast.Name(name), value):
                if rests_on_seed(value):
                    seed_names.add(name)
            case ast.Call(called, arguments, keywords):
                seeded = {each.arg for each in keywords if each.arg and rests_on_seed(each.value)}
                by_position = list(map(rests_on_seed, arguments))
                if helper := helper_called(node):
                    seeded.update(itertools.compress(helper.__code__.co_varnames, by_position))
                    if seeded and _seeds_by_run(helper, seeded, others):
                        return True
                elif seeded.intersection(_SEEDING_KEYWORDS) or (
                    any(by_position) and _makes_a_generator(value_of(called, outer))
                ):
                    return True
    return False


def refuse_other_randomness(functions: Functions) -> None:
    """Raise an error if the code draws from a shared generator, or one seeded by `run.seed`."""
    for function in functions:
        is_shared = any(map(_is_shared_generator, _named_values(function)))
        if is_shared or _seeds_by_run(function, set(), functions):
            raise BadInput(
                f"{function.__name__} draws from np.random, random or SciPy. Unseeded, its runs "
                "cannot be repeated; seeded by run.seed, they ignore root_seed, and all conditions "
                f"share their noise. {NOT_REPEATABLE}"
            )


def refuse_random_rules(functions: Functions) -> None:
    """Raise an error if a variant's rules, or their helpers, draw any random number."""
    if _draws(functions):
        raise BadInput(
            "a rule cannot draw random numbers: it must be a function of its arguments alone. For "
            "an agent with noise of its own, write a whole model."
        )
