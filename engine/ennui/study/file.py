"""A study as its author wrote it, and the settings that a command adds."""

import ast
import contextlib
import tomllib
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

from ennui.errors import BadInput, suggestion
from ennui.files import read_text
from ennui.study.design import Design


@dataclass
class StudyFile:
    """Nothing in it is checked yet."""

    fields: dict[str, Any]
    place: str = ""  # begins each message about it
    folder: Path = Path()  # what its paths are relative to
    default_output: Path = Path("result.h5")
    stored: Design | None = None  # from a result file
    inherited: dict[str, Any] = field(default_factory=dict)  # in place of the model's defaults


def bundled_texts(folder: str = "") -> dict[str, str]:
    files = sorted(resources.files("ennui.runs").joinpath(folder).iterdir(), key=lambda f: f.name)
    return {
        file.name.removesuffix(".toml"): file.read_text(encoding="utf-8")
        for file in files
        if file.name.endswith(".toml")
    }


def read_toml(source: str | Path, bundled_in: str = "", bundled_only: bool = False) -> StudyFile:
    """A file, or the name of a bundled one."""
    path = Path(source).expanduser()
    if path.is_file() and not bundled_only:
        text, folder = read_text(path), path.parent
    elif str(source) in (bundled := bundled_texts(bundled_in)):
        text, folder = bundled[str(source)], Path(str(resources.files("ennui.runs")), bundled_in)
    else:
        hint = suggestion(source, bundled)
        raise BadInput(
            f'"{source}" is neither a file nor a bundled {bundled_in[:-1] or "study"}. {hint}'
        )
    try:
        return StudyFile(tomllib.loads(text), f"{source}:", folder, Path(f"{path.stem}.h5"))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{source} is not valid TOML: {error}.") from None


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
    listed = text.startswith("[") and text.endswith("]")
    if listed or ("," in text and not Path(text[:255]).exists()):
        return [_parse_value(item.strip()) for item in (text[1:-1] if listed else text).split(",")]
    return text


def parse_setting(setting: str) -> tuple[str, Any]:
    """KEY=VALUE. The value is as in TOML or Python, though text and lists need no marks around."""
    key, equals, value = (piece.strip() for piece in setting.partition("="))
    if not (key and equals and value):
        raise BadInput(f'--set takes KEY=VALUE, such as tau=0.2, not "{setting}".')
    return key, _parse_value(value)
