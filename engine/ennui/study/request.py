"""A study as its author wrote it: a TOML file, a bundled name, a mapping, or a result file."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import h5py

from ennui.errors import BadInput, suggestion
from ennui.files import read_text
from ennui.models import BUNDLED
from ennui.store.layout import read_study
from ennui.study.definition import Axis

Source = str | Path | Mapping[str, Any]


@dataclass
class Request:
    """Nothing in it is checked yet."""

    fields: dict[str, Any]
    place: str = ""  # begins each message about it
    folder: Path = Path()  # what its paths are relative to
    default_output: Path = Path("result.h5")
    axes: list[Axis] = field(default_factory=list)  # these two come from a result file
    documents: dict[str, dict[str, str]] = field(default_factory=dict)


def bundled_studies() -> dict[str, str]:
    files = sorted(resources.files("ennui.runs").iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".toml"): file.read_text(encoding="utf-8")
        for file in files
        if file.name.endswith(".toml")
    }


def _from_result(path: Path, model_given: bool) -> Request:
    study = read_study(path)
    if (study.source or study.model not in BUNDLED) and not model_given:
        raise BadInput(
            f"{path} was made by a model from its own file, and Ennui never runs code from a "
            f"result. Name that file with --model FILE.py:{study.model}. The attribute "
            "model_source holds its text."
        )
    fields = {
        name: getattr(study, name) for name in ("seeds", "root_seed", "paired", "record", "params")
    }
    fields |= {"model": study.model} | ({} if study.keep is None else {"keep": study.keep})
    return Request(fields, f"{path}:", Path(), path, study.axes, study.documents)


def read_request(source: Source, model_given: bool = False) -> Request:
    if isinstance(source, Mapping):
        return Request(dict(source))
    path, bundled = Path(source).expanduser(), bundled_studies()
    if path.is_file():
        if path.suffix != ".toml" and (path.suffix == ".h5" or h5py.is_hdf5(path)):
            return _from_result(path, model_given)
        text = read_text(path)
    elif str(source) in bundled:
        text = bundled[str(source)]
    else:
        raise BadInput(
            f'"{source}" is neither a file nor a bundled study. {suggestion(source, bundled)}'
        )
    try:
        return Request(tomllib.loads(text), f"{source}:", path.parent, Path(f"{path.stem}.h5"))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{source} is not valid TOML: {error}.") from None


def parse_setting(setting: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is written as in TOML, except that text needs no quotes."""
    key, equals, value = (piece.strip() for piece in setting.partition("="))
    if not (key and equals and value):
        raise BadInput(f'--set takes KEY=VALUE, such as tau=0.2, not "{setting}".')
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        pass
    try:
        return key, float(value)  # TOML lacks .5 and 5.
    except ValueError:
        return key, value
