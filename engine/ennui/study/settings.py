"""A design as it is put together from a study's sections, and changed by a command's settings."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ennui.arrays import Array
from ennui.declare.parameter import checked_value, plain
from ennui.errors import BadInput, note
from ennui.sheets import ROW_NAME
from ennui.study.axes import read_axes
from ennui.study.design import LABEL, Axis
from ennui.study.keys import Keys, flattened
from ennui.study.table import PARTICIPANT_LABEL, read_table

SECTIONS = ("params", "grid", "zip", "sample", "conditions", "participants")


@dataclass
class Draft:
    keys: Keys
    params: dict[str, Any] = field(default_factory=dict)
    axes: list[Axis] = field(default_factory=list)
    participants: dict[str, Array] = field(default_factory=dict)
    carried: list[str] = field(default_factory=list)
    carry: Sequence[str] = ()  # the columns of a table of participants that the study asks for

    def places(self) -> Iterator[tuple[str, str]]:
        """Each key or other column, with the section that gives it."""
        yield from ((key, "params") for key in self.params)
        yield from ((key, axis.kind) for axis in self.axes for key in axis.columns)
        yield from ((key, "participants") for key in self.participants)

    def set_keys(self) -> list[str]:
        return [key for key, _ in self.places() if key != LABEL and key not in self.carried]

    def add(self, section: str, given: Any, folder: Path, root_seed: int) -> None:
        if section in ("conditions", "participants") and not _has_ranges(given):
            # Results get shared, and a table of people may hold their names and addresses.
            carry = self.carry if section == "participants" else None
            columns, carried, _ = read_table(given, self.keys, folder, carry)
            if section == "conditions":
                self.axes.append(Axis(section, columns))
            else:
                carried += [PARTICIPANT_LABEL] * (LABEL in columns)
                self.participants = {
                    PARTICIPANT_LABEL if k == LABEL else k: c for k, c in columns.items()
                }
            self.carried += carried
            return
        given = flattened(given, self.keys.phases)
        if section != "params":
            self.axes += read_axes(section, given, self.keys, root_seed)
            return
        for key, value in given.items():
            if key in self.params:
                raise BadInput(f"{key} is given in both params and its phase. Keep one.")
            self.params[key] = checked_value(self.keys.find(key), value)

    def check(self) -> None:
        seen: dict[str, str] = {}
        for key, section in self.places():
            if key in seen:
                raise BadInput(f"{key} is given in both {seen[key]} and {section}. Keep one.")
            seen[key] = section

    def refuse_idle(self, asked: Collection[str]) -> None:
        """A value that no phase uses would stand in the result as if it had."""
        given, phases = self.set_keys(), self.keys.phases
        for key in asked:
            if phases and all(
                {f"{p}.{key}", f"{p}.{self.keys.whole(key)}"} & {*given} for p in phases
            ):
                raise BadInput(
                    f"every phase sets its own {key}, so the study's would go unused. Name the "
                    f'phase, as in "{phases[-1]}.{key}".'
                )

    def _without(self, columns: dict[str, Array], new: Collection[str]) -> dict[str, Array]:
        """These columns, less those that the new keys replace and any label of those."""

        def parameter(key: str) -> str:
            return self.keys.whole(key).rpartition(".")[2]

        names = [key for key in columns if key == LABEL or key in self.carried]
        kept = {
            k: c for k, c in columns.items() if k in names or not {k, self.keys.whole(k)} & {*new}
        }
        touched = [k for k in columns if k not in names and parameter(k) in map(parameter, new)]
        described = [name for name in names if name not in (LABEL, ROW_NAME)]
        if touched and described:
            raise BadInput(
                f"{touched[0]} is a column of a table, whose {', '.join(described)} may describe "
                "its values there. Change the table itself."
            )
        if touched and LABEL in kept:
            note(f"The labels are left out, since they described other values of {touched[0]}.")
            del kept[LABEL]
        return kept

    def override(self, settings: Mapping[str, Any], root_seed: int) -> None:
        """A setting replaces what the study says of its key. A list or range is a sweep."""
        new = Draft(self.keys, carry=self.carry)
        for key, given in flattened(settings, self.keys.phases).items():
            if key in SECTIONS:
                new.add(key, given, Path(), root_seed)
                self.axes = [axis for axis in self.axes if axis.kind != key]
                self.participants = {} if key == "participants" else self.participants
                continue
            value, along = plain(given), self.keys.find(key).along
            listed = isinstance(value, list) and (
                not along or any(isinstance(v, list) for v in value)
            )
            new.add(
                "grid" if listed or isinstance(value, Mapping) else "params",
                {key: value},
                Path(),
                0,
            )
        replaced = new.set_keys()
        params = {k: v for k, v in self.params.items() if not {k, self.keys.whole(k)} & {*replaced}}
        axes = [
            dataclasses.replace(a, columns=self._without(a.columns, replaced)) for a in self.axes
        ]
        self.params, self.axes = params | new.params, [a for a in axes if a.columns] + new.axes
        self.participants = new.participants or self._without(self.participants, replaced)
        present = {key for key, _ in self.places()}
        self.carried = [
            name for name in dict.fromkeys(self.carried + new.carried) if name in present
        ]
        self.check()
        self.refuse_idle(replaced)


def _has_ranges(given: Any) -> bool:
    """Conditions from Python may give a range for a column, as lists in step may."""
    return isinstance(given, Mapping) and any(isinstance(each, Mapping) for each in given.values())
