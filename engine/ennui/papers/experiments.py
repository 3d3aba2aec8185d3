"""The studies that `ennui reproduce` runs, and the files that they go to.

Only this module of `papers` reads a study file, prepares a study or runs one.
"""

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
from ennui.models import find_model
from ennui.papers.citations import TAU
from ennui.running.sources import prepare
from ennui.running.to_file import run_study
from ennui.store.study_folder import StudyFolder
from ennui.study.file import bundled_texts, read_toml
from ennui.study.keys import Keys
from ennui.study.study import Study

FULL_SEEDS = 1000
"""The runs a condition that `--full` gives to the control model, whose runs are slow."""

ShowProgress = Callable[[str], contextlib.AbstractContextManager[Progress]]
"""Takes a file's name, and shows the progress of the study that writes it."""


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A bundled study, perhaps with some settings changed."""

    name: str
    study: str
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def changed(self, settings: Mapping[str, Any]) -> "Experiment":
        """Copy the experiment, with these settings on top of its own."""
        return dataclasses.replace(self, settings={**self.settings, **settings})

    def prepared(self) -> Study:
        """Make the study that is to be run. Bad settings are refused here."""
        study, _ = prepare(read_toml(self.study, bundled_only=True), settings=self.settings)
        return study

    def varied(self) -> set[str]:
        """Name all that differs between its conditions: parameters, and perhaps "label"."""
        return set(self.prepared().design.coordinates)

    @property
    def model(self) -> str:
        """The name of its model."""
        return str(read_toml(self.study, bundled_only=True).fields["model"])

    def parameter_names(self) -> list[str]:
        """Name the parameters of its model."""
        return [parameter.name for parameter in find_model(self.model).parameters]

    def parameter_set_by(self, key: str) -> str:
        """Name what a key sets: `arm_mean` for its entry `arm_mean_0`, or else the key itself."""
        return Keys(find_model(self.model), []).whole(key)

    @property
    def file(self) -> str:
        """The name of its result. Other settings get another, so that both results are kept."""
        usual = _DERIVED[self.name].settings if self.name in _DERIVED else {}
        if self.settings == usual:
            return f"{self.name}.h5"
        digest = hashlib.sha256(json.dumps(self.settings, sort_keys=True).encode()).hexdigest()
        return f"{self.name}_{digest[:8]}.h5"

    @property
    def command(self) -> str:
        """The shell command that writes the same result."""
        words = ["ennui", "run", self.study, "-o", self.file]
        for key, value in self.settings.items():
            text = value if isinstance(value, str) else json.dumps(value)
            if key == "seeds":
                words += ["--seeds", text]
            else:
                words += ["--set", f"{key}={text}"]
        return shlex.join(words)


_ASCENT = {"optimizer": "ascent", "step_size": 0.3, "iterations": 100}
_EASY: dict[str, Any] = {"maze": "easy", "episodes": 40}  # as in the paper's Fig. 3
_RASTER = {"seeds": 2000, "tau": TAU, "keep": ["event_kind", "event_time", "event_episode"]}
_ONE_PAST_TASK = {"tasks": 2, "seeds": 64, "keep": ["fatigue_rate"]}

# The experiments that have no study file of their own.
_DERIVED = {
    experiment.name: experiment
    for experiment in (
        Experiment("easy", "difficulty", _EASY),
        Experiment("easy_raster", "difficulty", _EASY | _RASTER),
        Experiment("hard_raster", "difficulty", {"maze": "hard"} | _RASTER),
        Experiment(
            name="convergence",
            study="fatigue",
            settings={"seeds": 500, "tau": TAU, "keep": ["q", "replays"]},
        ),
        Experiment(
            name="difficulty_myopic",
            study="difficulty",
            settings={"gamma": 0.8, "keep": ["outcomes"]},
        ),
        Experiment("one_past_task", "forgetting", _ONE_PAST_TASK),
        Experiment("one_past_task_ascent", "forgetting_ascent", _ONE_PAST_TASK),
        Experiment("similarity_ascent", "similarity", _ASCENT),
        Experiment("joint_similarity_ascent", "joint_similarity", _ASCENT),
        Experiment("accounts_forgetting_ascent", "accounts_forgetting", _ASCENT),
        Experiment("accounts_replay_free", "accounts_replay", {"rest": "rational"}),
        Experiment("accounts_resource_imposed", "accounts_resource", {"duty": "work"}),
    )
}


def experiments(full: bool = False) -> dict[str, Experiment]:
    """List every experiment by name: each bundled study, and those derived from them."""
    found = {name: Experiment(name, study=name) for name in bundled_texts()} | _DERIVED
    for name, experiment in found.items():
        if full and experiment.model == "control":
            found[name] = experiment.changed({"seeds": FULL_SEEDS})
    return found


def run_experiments(
    planned: Iterable[Experiment],
    folder: Path,
    workers: int | None,
    show_progress: ShowProgress,
    overwrite: bool = False,
) -> None:
    """Run each experiment into its file in `folder`.

    A finished result there is used again, and an unfinished one is resumed. If a file holds
    anything else, nothing is run unless `overwrite` allows that file to be replaced.
    """
    studies = {folder / experiment.file: experiment.prepared() for experiment in planned}
    in_the_way = {path for path, study in studies.items() if StudyFolder(path).is_in_the_way(study)}
    if in_the_way and not overwrite:
        raise BadInput(
            f"{min(in_the_way)} holds something else, or is damaged. Move it, choose another "
            "folder with -o, or replace it with --overwrite."
        )
    for path, study in studies.items():
        with show_progress(path.name) as progress:
            run_study(study, path, progress, workers, overwrite=path in in_the_way)
