"""The keys by which a study sets a model's parameters, those of its phases included."""

import dataclasses
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ennui import limits
from ennui.declare.model import Model
from ennui.declare.parameter import Parameter, entry_of, find_parameter
from ennui.errors import BadInput, located, suggestion


@dataclasses.dataclass(frozen=True)
class Keys:
    """All keys that a study with these phases may give: `tau`, `arm_drift_0`, `break.tau`."""

    model: Model
    phases: list[str]

    def find(self, key: object) -> Parameter:
        """Find the parameter that a key sets, under the key's own name, or refuse the key."""
        model = self.model
        phase, dot, name = str(key).rpartition(".")
        if not dot:
            return find_parameter(key, model.parameters, model.name)
        if phase not in self.phases:
            hint = suggestion(phase, self.phases)
            raise BadInput(f'"{key}" names no phase of this study. {hint}')
        parameter = find_parameter(name, model.parameters, model.name)
        if self.whole(name) in model.unchangeable:
            raise BadInput(
                f"{name} cannot change from phase to phase, since it fixes a run's beginning or "
                "its shape. Give it for the whole study."
            )
        if name == model.phase_length:  # a phase may be empty, though a run may not
            parameter = dataclasses.replace(parameter, ge=0, gt=None)
        return dataclasses.replace(parameter, name=str(key))

    def whole(self, key: str) -> str:
        """Give the key of the list that an entry's key belongs to. Any other stays as it is."""
        phase, dot, name = key.rpartition(".")
        entry = entry_of(name, self.model.parameters)
        return phase + dot + entry[0].name if entry else key

    def is_set_by(self, key: str, others: Collection[str]) -> bool:
        """Tell whether one of the other keys sets the same value, alone or with its whole list."""
        return key in others or self.whole(key) in others

    def every(self) -> Iterator[str]:
        """Yield every key but those of single entries."""
        for prefix in ("", *(f"{phase}." for phase in self.phases)):
            for parameter in self.model.parameters:
                yield prefix + parameter.name


def flattened(given: Any, phases: list[str]) -> dict[str, Any]:
    """Give a section's values by key. TOML reads an unquoted `break.tau` as a table in a table."""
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
    """Read the phases' names, and what they set, by key. One with no name goes by its number."""
    if not model.phases_along:
        raise BadInput(
            f"{model.name} takes no phases. A model that does declares phases_along, and its "
            'kernel takes the argument "phases".'
        )
    if not isinstance(given, list | tuple) or not all(isinstance(p, Mapping) for p in given):
        raise BadInput("phases are a list of tables. In TOML, begin each with [[phase]].")
    if not 0 < len(given) <= limits.PHASES:
        raise BadInput(f"has {len(given):,} phases, and may have from 1 to {limits.PHASES:,}.")
    names: list[str] = []
    values: dict[str, Any] = {}
    for number, phase in enumerate(given):
        name = phase.get("name", str(number))
        with located(f"phase {number}:"):
            if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
                raise BadInput(f"{name!r} cannot be a name: use letters, digits, _ and -.")
            if name in names:
                raise BadInput(f'the name "{name}" is taken by an earlier phase.')
        names.append(name)
        values |= {f"{name}.{key}": value for key, value in phase.items() if key != "name"}
    return names, values
