"""Variants: models that are another model with some of its rules replaced."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from ennui_kernels.compiler import checked_kernel
from numba.extending import is_jitted

from ennui.arrays import Array
from ennui.declare.model import Model
from ennui.declare.parameter import Parameter
from ennui.errors import BadInput, suggestion

_NONFINITE = {"nonfinite": "a rule made an output NaN or infinite, so check what the rules return"}
"""The flag that a variant has after those of its base."""


def flag_nonfinite_runs(status: Array, base_flags: int, output: Array) -> None:
    """Flag each of a variant's good runs in which this output is NaN or infinite.

    `base_flags` is the number of flags that the base model has. `output` has a row for each run.
    """
    is_finite = np.isfinite(output).all(axis=tuple(range(1, output.ndim)))
    status[~is_finite & (status == 0)] = base_flags + 1


def _argument_names(function: Callable[..., Any]) -> list[str]:
    arguments = inspect.signature(getattr(function, "py_func", function)).parameters.values()
    return [str(each.replace(annotation=each.empty, default=each.empty)) for each in arguments]


def signature_of(name: str, function: Callable[..., Any]) -> str:
    """Write a rule as it is called, as in `gain(run, q, action, new_q)`."""
    return f"{name}({', '.join(_argument_names(function))})"


def _fits_signature(function: Callable[..., Any], default: Callable[..., Any]) -> bool:
    """Tell whether a function can stand for a rule.

    Arguments go by position, so they may have other names, but not each other's.
    """
    given = _argument_names(function)
    wanted = _argument_names(default)
    if len(given) != len(wanted) or any(name.startswith("*") for name in given):
        return False
    if inspect.getfullargspec(getattr(function, "py_func", function)).kwonlyargs:
        return False
    return all(name == due or name not in wanted for name, due in zip(given, wanted, strict=True))


def _checked_rule(base: Model, name: str, function: Any) -> Callable[..., Any]:
    """Refuse a replacement that fits none of the base's rules, and compile one that does."""
    if name not in base.rules:
        known = "; ".join(signature_of(*each) for each in base.rules.items())
        hint = suggestion(name, base.rules)
        raise BadInput(f'"{name}" is not a rule of {base.name}. {hint} Its rules are {known}.')
    wanted = signature_of(name, base.rules[name])
    if not (is_jitted(function) or inspect.isfunction(function)):
        raise BadInput(f"the rule {name} must be a function, {wanted}, not {function!r}.")
    if not _fits_signature(function, base.rules[name]):
        raise BadInput(f"the rule must be {wanted}, not {signature_of(name, function)}.")
    checked: Callable[..., Any] = function
    if not hasattr(function, "is_checked_kernel"):
        checked = checked_kernel(getattr(function, "py_func", function))
    return checked


def variant_of(
    base: Model,
    rules: Mapping[str, Callable[..., Any]],
    parameters: Sequence[Parameter],
    description: str,
) -> Model:
    """Declare the model that is `base` with these rules, and these parameters added."""
    if not base.rules:
        raise BadInput(f"{base.name} has no rules that can be replaced.")
    if not isinstance(rules, Mapping) or not rules:
        example = next(iter(base.rules))
        raise BadInput(f'rules must map names to functions, as in {{"{example}": {example}}}.')
    if not (isinstance(parameters, Sequence) and all(isinstance(p, Parameter) for p in parameters)):
        raise BadInput(f"parameters must be a list of ennui.Parameter, not {parameters!r}.")
    for parameter in parameters:
        if parameter.along:
            raise BadInput(f"{parameter.name} is a list, and a rule reads only single values.")
    replaced = dict(base.replaced)
    for name, function in rules.items():
        replaced[name] = _checked_rule(base, name, function)
    likelihood = base.likelihood
    if likelihood and likelihood.unused:  # which values go unused now depends on the rules
        unused = functools.partial(likelihood.unused, replaced=replaced)
        likelihood = dataclasses.replace(likelihood, unused=unused)
    return dataclasses.replace(
        base,
        likelihood=likelihood,
        flags={**base.flags, **_NONFINITE},
        name=f"{base.base or base.name}_variant",
        description=description or f"{base.name}, with its own {' and '.join(rules)}",
        parameters=[*base.parameters, *parameters],
        base=base.base or base.name,
        base_model=base.base_model or base,
        replaced=replaced,
        added_parameters=[*base.added_parameters, *parameters],
        own=False,  # until it is adopted
        source="",
        rebuild=(),
    )
