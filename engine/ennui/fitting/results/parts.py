"""The parts of an unfinished fit: a file for each finished batch of each stage."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ennui.errors import BadInput
from ennui.fitting.results.differences import fit_difference
from ennui.fitting.results.file import fit_hash
from ennui.store import archives
from ennui.store.folder import PARTS, SUFFIX, Folder
from ennui.store.part import Part

_PREFIX = "part-fit-"
# Beside the outputs in a part's file. No output can have a name with a space.
_NUMBERS = "task numbers"
_ORIGIN = "origin as JSON"


class FitFolder(Folder):
    """The folder of the fit that has this description.

    Each part holds the description, so that the folder needs no manifest.
    """

    def __init__(self, result: Path, description: Mapping[str, Any], overwrite: bool) -> None:
        super().__init__(result, overwrite)
        self.description = description
        self._stem = f"{_PREFIX}{fit_hash(description)}"

    def _stem_of(self, stage: str) -> str:
        return f"{self._stem}-{fit_hash(self.description, stage)}"

    def save(self, stage: str, part: Part) -> None:
        """Write some finished tasks of a stage."""
        origin = json.dumps({"fit": self.description, "provenance": part.provenance})
        arrays = {_NUMBERS: part.numbers, _ORIGIN: np.array(origin.encode()), **part.arrays}
        name = f"{self._stem_of(stage)}-{part.numbers[0]:09d}{archives.SUFFIX}"
        archives.write_archive(self.path / name, arrays)

    def parts(self, stage: str) -> Iterator[Part]:
        """Read the saved parts of a stage. A damaged one is passed over, and so is done again."""
        for path in self.path.glob(f"{self._stem_of(stage)}-*"):
            if arrays := archives.read_archive(path):
                numbers = arrays.pop(_NUMBERS)
                origin = json.loads(arrays.pop(_ORIGIN).item())
                yield Part(numbers, arrays, origin["provenance"])

    def foreign_parts(self) -> list[Path]:
        """List the parts that belong to another fit, or to a study."""
        return [path for path in self.path.glob(PARTS) if not path.name.startswith(self._stem)]

    def take_over(self) -> None:
        """Remove other work from the locked folder. If it has parts, that needs `overwrite`."""
        foreign = self.foreign_parts()
        if foreign and not self.overwrite:
            raise BadInput(
                f"{self.name}{SUFFIX}, which is unfinished, holds {self._describe(foreign[0])}. "
                f"Finish that one, write elsewhere with -o, or use --overwrite. {self.how_to_drop}"
            )
        for path in [*foreign, self.manifest_path]:
            path.unlink(missing_ok=True)

    def _describe(self, foreign: Path) -> str:
        """Say whose work a foreign part is."""
        arrays = archives.read_archive(foreign) if foreign.name.startswith(_PREFIX) else None
        if not arrays:
            return "a study or another fit"
        other = json.loads(arrays[_ORIGIN].item())["fit"]
        return f"another fit: {fit_difference(other, self.description)}"
