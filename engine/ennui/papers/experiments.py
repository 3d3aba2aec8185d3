"""The studies that `ennui reproduce` runs, and the files that they go to."""

import contextlib
import dataclasses
import hashlib
import json
import shlex
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ennui.dispatch.progress import Progress
from ennui.errors import BadInput
from ennui.papers.citations import TAU
from ennui.running.sources import prepare
from ennui.running.to_file import run_study
from ennui.store.folder import Folder
from ennui.study.file import bundled_texts, read_toml
from ennui.study.study import Study

FULL_SEEDS = 1000
Showing = Callable[[str], contextlib.AbstractContextManager[Progress]]
_ASCENT = {"optimizer": "ascent", "step_size": 0.3, "iterations": 100}
_TIMES = ["event_kind", "event_time", "event_episode"]


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A bundled study, perhaps with some changes."""

    name: str
    study: str
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def changed(self, settings: Mapping[str, Any]) -> "Experiment":
        return dataclasses.replace(self, settings={**self.settings, **settings})

    @property
    def model(self) -> str:
        return str(read_toml(self.study, bundled_only=True).fields["model"])

    def prepared(self) -> Study:
        return prepare(read_toml(self.study, bundled_only=True), settings=self.settings)[0]

    @property
    def file(self) -> str:
        """Other settings get another file, so that neither is refused or lost."""
        usual = _CHANGED[self.name].settings if self.name in _CHANGED else {}
        key = hashlib.sha256(json.dumps(self.settings, sort_keys=True).encode()).hexdigest()
        return f"{self.name}.h5" if self.settings == usual else f"{self.name}_{key[:8]}.h5"

    @property
    def command(self) -> str:
        words = ["ennui", "run", self.study, "-o", self.file]
        for key, value in self.settings.items():
            text = value if isinstance(value, str) else json.dumps(value)
            words += ["--seeds", text] if key == "seeds" else ["--set", f"{key}={text}"]
        return shlex.join(words)


_CHANGED = {
    each.name: each
    for each in (
        Experiment("raster", "difficulty", {"seeds": 2000, "tau": TAU, "keep": _TIMES}),
        Experiment("convergence", "fatigue", {"seeds": 500, "tau": TAU, "keep": ["q", "replays"]}),
        Experiment("difficulty_myopic", "difficulty", {"gamma": 0.8, "keep": ["outcomes"]}),
        Experiment("similarity_ascent", "similarity", _ASCENT),
    )
}


def experiments(full: bool = False) -> dict[str, Experiment]:
    found = {name: Experiment(name, name) for name in bundled_texts()} | _CHANGED
    return {
        name: each.changed({"seeds": FULL_SEEDS}) if full and each.model == "control" else each
        for name, each in found.items()
    }


def run_experiments(
    planned: Iterable[Experiment],
    folder: Path,
    workers: int | None,
    showing: Showing,
    overwrite: bool = False,
) -> None:
    """Results already in the folder are used again, and unfinished ones are resumed."""
    studies = {folder / each.file: each.prepared() for each in planned}
    others = {path for path, study in studies.items() if Folder(path).is_in_the_way(study)}
    if others and not overwrite:
        raise BadInput(
            f"{min(others)} holds something else, or is damaged. Move it, choose another folder "
            "with -o, or replace it with --overwrite."
        )
    for path, study in studies.items():
        with showing(path.name) as progress:
            run_study(study, path, progress, workers, overwrite=path in others)
