"""What --set, or `settings`, does to a study: it replaces all that the study says of a key."""

import ast
import contextlib
import dataclasses
import tomllib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from ennui.arrays import Array
from ennui.declare.parameter import Parameter, plain
from ennui.errors import BadInput, note
from ennui.sheets import ROW_NAME
from ennui.study.design import LABEL, Axis, Design
from ennui.study.keys import Keys, flattened
from ennui.study.sections import SECTIONS, refuse_repeated_keys, refuse_unused_keys, with_section

_LONGEST_FILE_NAME = 255


def parse_setting(setting: str) -> tuple[str, Any]:
    """Read KEY=VALUE. The value is as in TOML or Python, though text and lists need no marks."""
    key, equals, value = (piece.strip() for piece in setting.partition("="))
    if not (key and equals and value):
        raise BadInput(f'--set takes KEY=VALUE, such as tau=0.2, not "{setting}".')
    return key, _parse_value(value)


def _parse_value(text: str) -> Any:
    with contextlib.suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {text}")["value"]
    with contextlib.suppress(ValueError, SyntaxError):  # TOML lacks .5 and True
        value = ast.literal_eval(text)
        return list(value) if isinstance(value, tuple) else value
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text.startswith("{") and text.endswith("}"):
        return dict(map(parse_setting, text[1:-1].split(",")))
    if text.startswith("[") and text.endswith("]"):
        return _parse_list(text[1:-1])
    if "," in text and not Path(text[:_LONGEST_FILE_NAME]).exists():
        return _parse_list(text)
    return text


def _parse_list(text: str) -> list[Any]:
    return [_parse_value(item.strip()) for item in text.split(",")]


def with_settings(
    design: Design, settings: Mapping[str, Any], keys: Keys, root_seed: int, carry: Sequence[str]
) -> Design:
    """Apply settings to a design. A list or a range is a sweep, and a section replaces its like."""
    new = Design(parameters=design.parameters)
    axes = design.axes
    for key, given in flattened(settings, keys.phases).items():
        if key in SECTIONS:
            new = with_section(new, key, given, keys, root_seed=root_seed, carry=carry)
            axes = [axis for axis in axes if axis.kind != key]
        else:
            value = plain(given)
            section = "grid" if _is_sweep(keys.find(key), value) else "params"
            new = with_section(new, section, {key: value}, keys)

    def without_replaced(columns: dict[str, Array]) -> dict[str, Array]:
        return _without_keys(columns, new.set_keys, design.carried, keys)

    params = {k: value for k, value in design.params.items() if not keys.is_set_by(k, new.set_keys)}
    axes = [Axis(axis.kind, without_replaced(axis.columns)) for axis in axes]
    design_with_settings = dataclasses.replace(
        design,
        params=params | new.params,
        axes=[axis for axis in axes if axis.columns] + new.axes,
        participants=new.participants or without_replaced(design.participants),
    )
    present = dict(design_with_settings.sections())
    carried = [name for name in dict.fromkeys(design.carried + new.carried) if name in present]
    design_with_settings = dataclasses.replace(design_with_settings, carried=carried)
    refuse_repeated_keys(design_with_settings)
    refuse_unused_keys(design_with_settings, new.set_keys, keys)
    return design_with_settings


def _is_sweep(parameter: Parameter, value: Any) -> bool:
    """Tell whether a setting gives several values. A list parameter's list is only one."""
    if isinstance(value, list) and parameter.along:
        return any(isinstance(item, list) for item in value)
    return isinstance(value, list | Mapping)


def _without_keys(
    columns: dict[str, Array], replaced: Collection[str], carried: Collection[str], keys: Keys
) -> dict[str, Array]:
    """Drop the columns that settings replace, and labels that described their old values."""

    def parameter_of(key: str) -> str:
        return keys.whole(key).rpartition(".")[2]

    describing = [name for name in columns if name == LABEL or name in carried]
    setting = [name for name in columns if name not in describing]
    dropped = [key for key in setting if keys.is_set_by(key, replaced)]
    changed_parameters = {parameter_of(key) for key in replaced}
    touched = [key for key in setting if parameter_of(key) in changed_parameters]
    users_columns = [name for name in describing if name not in (LABEL, ROW_NAME)]
    if touched and users_columns:
        note(
            f"The table's {', '.join(users_columns)} will be kept, though its values of "
            f"{touched[0]} are replaced."
        )
    if touched and LABEL in columns:
        note(f"The labels are left out, since they described other values of {touched[0]}.")
        dropped.append(LABEL)
    return {name: column for name, column in columns.items() if name not in dropped}
