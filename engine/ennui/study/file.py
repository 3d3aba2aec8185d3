"""A study or a fit as its author wrote it, before anything is checked."""

import tomllib
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

from ennui.errors import BadInput, suggestion
from ennui.files import read_text
from ennui.study.design import Design

_BUNDLED = Path(str(resources.files("ennui_bundled")))


@dataclass
class StudyFile:
    """The keys of a TOML file, or the same keys as they were given in Python."""

    fields: dict[str, Any]
    location: str = ""  # begins each message about it
    folder: Path = Path()  # what its paths are relative to
    default_output: Path = Path("result.h5")
    stored: Design | None = None  # the conditions, where the study comes from a result file
    # A fit's values, in place of defaults. One that the fit took from a column is None.
    inherited: dict[str, Any] = field(default_factory=dict)


def bundled_texts(folder: str = "") -> dict[str, str]:
    """Read the bundled studies, by name; or, from the folder "fits", the bundled fits."""
    files = sorted((_BUNDLED / folder).glob("*.toml"))
    return {file.stem: file.read_text(encoding="utf-8") for file in files}


def read_toml(source: str | Path, bundled_in: str = "", bundled_only: bool = False) -> StudyFile:
    """Read a file or, if there is none of this name, the bundled study or fit that has it."""
    path = Path(source).expanduser()
    if path.is_file() and not bundled_only:
        text = read_text(path)
        folder = path.parent
    else:
        bundled = bundled_texts(bundled_in)
        if str(source) not in bundled:
            kind = "fit" if bundled_in else "study"
            hint = suggestion(source, bundled)
            raise BadInput(f'"{source}" is neither a file nor a bundled {kind}. {hint}')
        text = bundled[str(source)]
        folder = _BUNDLED / bundled_in
    try:
        fields = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{source} is not valid TOML: {error}.") from None
    return StudyFile(fields, f"{source}:", folder, Path(f"{path.stem}.h5"))
