"""The keys by which a study sets a model's parameters, those of its phases included."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ennui import limits
from ennui.declare.model import Model
from ennui.declare.parameter import Parameter, entry_of, find_parameter
from ennui.errors import BadInput, located, suggestion


@dataclasses.dataclass(frozen=True)
class Keys:
    model: Model
    phases: list[str]

    def find(self, key: object) -> Parameter:
        model, (phase, dot, name) = self.model, str(key).rpartition(".")
        if not dot:
            return find_parameter(key, model.parameters, model.name)
        if phase not in self.phases:
            raise BadInput(
                f'"{key}" names no phase of this study. {suggestion(phase, self.phases)}'
            )
        parameter = find_parameter(name, model.parameters, model.name)
        if self.whole(name) in model.unchangeable:
            raise BadInput(
                f"{name} cannot change from phase to phase, since it fixes a run's beginning or "
                "its shape. Give it for the whole study."
            )
        length: dict[str, Any] = {"ge": 0, "gt": None} if name == model.phase_length else {}
        return dataclasses.replace(parameter, name=str(key), **length)

    def whole(self, key: str) -> str:
        """The key of the list that an entry's key belongs to. Any other key stays as it is."""
        phase, dot, name = key.rpartition(".")
        entry = entry_of(name, self.model.parameters)
        return phase + dot + entry[0].name if entry else key

    def every(self) -> Iterator[str]:
        for prefix in ("", *(f"{phase}." for phase in self.phases)):
            yield from (prefix + parameter.name for parameter in self.model.parameters)


def flattened(given: Any, phases: list[str]) -> dict[str, Any]:
    """TOML reads an unquoted `break.tau` as a table within a table."""
    if not hasattr(given, "keys"):
        raise BadInput("must map parameters to their values.")
    found: dict[str, Any] = {}
    for key in given.keys():  # noqa: SIM118 (a DataFrame, perhaps)
        if key in phases and isinstance(given[key], Mapping):
            found |= {f"{key}.{name}": value for name, value in given[key].items()}
        else:
            found[key] = given[key]
    return found


def read_phases(given: Any, model: Model) -> tuple[list[str], dict[str, Any]]:
    """The phases' names, and what they set, by key. A phase with no name is known by its number."""
    if not model.phases_along:
        raise BadInput(
            f"{model.name} takes no phases. A model that does declares phases_along, and its "
            'kernel takes the argument "phases".'
        )
    if not isinstance(given, list | tuple) or not all(isinstance(p, Mapping) for p in given):
        raise BadInput("phases are a list of tables. In TOML, begin each with [[phase]].")
    if not 0 < len(given) <= limits.PHASES:
        raise BadInput(f"has {len(given):,} phases, and may have from 1 to {limits.PHASES:,}.")
    names, settings = list[str](), dict[str, Any]()
    for number, phase in enumerate(given):
        name = phase.get("name", str(number))
        with located(f"phase {number}:"):
            if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
                raise BadInput(f"{name!r} cannot be a name: use letters, digits, _ and -.")
            if name in names:
                raise BadInput(f'the name "{name}" is taken by an earlier phase.')
        names.append(name)
        settings |= {f"{name}.{key}": value for key, value in phase.items() if key != "name"}
    return names, settings
