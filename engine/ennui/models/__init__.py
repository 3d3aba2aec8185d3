"""The bundled models, a package each; and finding any model by its name."""

import dataclasses
import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ennui.declare.model import Model
from ennui.declare.parameter import Parameter
from ennui.errors import BadInput, RunFailed, suggestion
from ennui.models.control import clocks

BUNDLED = ("replay", "bandit", "control", "sequences", "resource")
CLOCKS = {"control": clocks.CLOCKS}
"""The bundled models' clocks, which the files of earlier releases do not hold."""
EXAMPLE = Path(__file__).parent / "resource" / "effort.py"
"""The `resource` model, which is written and loaded as a researcher's own would be."""


@functools.cache
def bundled_model(name: str, revision: int | str | None = None) -> Model:
    """Load a bundled model. A worker is told which revision it must be."""
    if name == "resource":
        example = find_model(f"{EXAMPLE}:RESOURCE")
        model = dataclasses.replace(example, name=name, revision=1, source="", own=False)
    else:
        model = importlib.import_module(f"{__name__}.{name}.declaration").MODEL
    if revision not in (None, model.revision):
        raise RunFailed(f"a worker has revision {model.revision} of {name}, not {revision}")
    return dataclasses.replace(model, rebuild=(bundled_model, (name, model.revision)))


def find_model(name: object, folder: Path = Path()) -> Model:
    """Find the model that a user means: a bundled one's name, a Model, or "file.py:NAME".

    A file is relative to `folder`.
    """
    if name in BUNDLED:
        return bundled_model(name)
    if isinstance(name, Model) and (name.own or name.rebuild):  # it was found before
        return name
    from ennui.declare import loading

    if isinstance(name, Model):
        return loading.adopt(name)
    file, _, attribute = str(name).rpartition(":")
    if not file.endswith(".py"):
        hint = 'A model of your own is named as "my_model.py:NAME".'
        raise BadInput(f'"{name}" is not a model. {suggestion(name, BUNDLED)} {hint}')
    return loading.load_file(folder / Path(file).expanduser(), attribute)


def variant(
    base: str | Model,
    rules: Mapping[str, Callable[..., Any]],
    parameters: Sequence[Parameter] = (),
    description: str = "",
) -> Model:
    """Make a model that is a bundled one with some of its rules replaced.

    Parameters
    ----------
    base
        "replay", "bandit", or another variant.
    rules
        Functions, by the name of the rule that each replaces. `describe_model` lists the rules.
    parameters
        New parameters, which a rule reads as `run.NAME`.
    description
        What the variant is, for listings.

    Returns
    -------
    A model with its base's parameters, outputs, phases and likelihood.

    Examples
    --------
    >>> @ennui.kernel
    ... def evb_c(run, gain, need, value):
    ...     return gain * need - run.cost
    >>> costly = ennui.variant("replay", {"evb_c": evb_c}, [ennui.Parameter("cost", 0.01)])
    """
    from ennui.declare.variants import variant_of

    return variant_of(find_model(base), rules, parameters, description)


def source_of(name: str | None) -> str:
    """Read the file that declares a model. With no name, that is the example to copy."""
    if name is None or name == "resource":
        return EXAMPLE.read_text(encoding="utf-8")
    bundled = Path(__file__).parent / name / "declaration.py"
    return find_model(name).source or bundled.read_text(encoding="utf-8")
