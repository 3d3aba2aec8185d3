"""A result's outcomes, some runs at a time: from a finished file, from parts, or from a dataset."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.output import BY_PHASE, EVENT_COUNT, PHASE, STATUS, outcomes_among
from ennui.errors import BadInput, note
from ennui.store.folder import SUFFIX, Folder
from ennui.store.header import read_header
from ennui.store.inventory import RunReader
from ennui.store.result import (
    PHASE_NAME,
    additions,
    is_original,
    open_result,
    stored_study,
    windows,
)
from ennui.study.study import RUN_DIMS, Study

Blocks = Iterator[tuple[Array, Array, dict[str, Array]]]
"""Some runs at a time: their numbers in rising order, their status, and their outcomes by name."""

_OF_GROUP = "group_log_evidence", "group_log_evidence_se"
_OF_TERM = (
    *("effect", "effect_se", "effect_low", "effect_high", "spread"),
    *("effect_change", "effect_change_low", "effect_change_high"),
)


@dataclass(frozen=True)
class Outcomes:
    """The outputs that are one number for each run, with NaN where one is missing.

    A phase's outcome is named like its parameter, as in `break.total_replays`.
    """

    model: str
    flags: dict[str, str]  # the ways in which a run can end badly, each with advice
    conditions: dict[str, Array]  # the columns that describe each condition
    seeds: dict[str, Array]  # and each seed, or participant
    names: list[str]
    phases: list[str]
    blocks: Callable[[], Blocks]  # reads the runs, a few megabytes at a time
    is_finished_fit: bool = False
    shrunk: Collection[str] = ()  # the names of those that a hierarchy has drawn together
    of_group: Mapping[str, Array] = field(default_factory=dict)  # a hierarchy's, by condition

    @property
    def shape(self) -> tuple[int, int]:
        """The number of conditions, and of seeds."""
        return len(self.conditions["condition"]), len(self.seeds["seed"])

    def run_tables(self) -> Iterator[dict[str, Array]]:
        """Yield the table that has a row for each run, in pieces."""
        meanings = np.array(["good", *self.flags], object)
        for numbers, status, values in self.blocks():
            condition, seed = np.divmod(numbers, self.shape[1])
            table = {name: column[condition] for name, column in self.conditions.items()}
            table |= {name: column[seed] for name, column in self.seeds.items()}
            yield table | {"status": meanings[status]} | values


def read_outcomes(path: Path) -> Outcomes:
    """Read a finished file's outcomes, or else those of the runs that are saved so far.

    The path FILE.parts, which is the folder of those runs, asks for them in any case.
    """
    asks_for_parts = path.suffix == SUFFIX
    folder = Folder(path.with_suffix("") if asks_for_parts else path)
    manifest = folder.manifest()
    if manifest and (asks_for_parts or not folder.result.exists()):
        folder.overwrite = manifest.overwrite
        study = manifest.study
        return _of_study(study, folder.earlier_result(study), folder.parts(study))
    if not folder.result.exists() and folder.has_work():
        raise BadInput(f"{path} is unfinished, and its manifest is lost. Run its study again.")
    if manifest:
        look = f"`ennui summary {folder.name}{SUFFIX}` shows it"
        note(
            f"This is the finished file. A later study is unfinished: {look}. {folder.how_to_drop}"
        )
    with open_result(folder.name) as file:
        is_plain = is_original(file) and not read_header(file.attrs)["fit"] and not additions(file)
    if is_plain:  # this way needs no xarray, which is slow to import
        return _of_study(stored_study(folder.name), folder.name, [])
    from ennui.store.dataset import load

    return of_dataset(load(folder.name))


def _by_name(arrays: Mapping[str, Array], phases: list[str]) -> dict[str, Array]:
    """Give each outcome a column, and each outcome by phase a column for each phase."""
    columns = {name: values for name, values in arrays.items() if values.ndim == 1}
    by_phase = {name: values for name, values in arrays.items() if values.ndim == 2}
    for index, phase in enumerate(phases):
        for name, values in by_phase.items():
            columns[f"{phase}.{name.removesuffix(BY_PHASE)}"] = values[:, index]
    return columns


def _of_study(study: Study, result: Path | None, files: list[Path]) -> Outcomes:
    """Read the outcomes of a study from its result file and from its parts' files."""
    design = study.design
    outputs = outcomes_among(study.outputs)

    def blocks() -> Blocks:
        names = [STATUS.name, *(output.name for output in outputs)]
        for _, part in RunReader(study, result, files, names):
            arrays = {}
            for output in outputs:
                stored = part.arrays[output.name]
                arrays[output.name] = np.where(stored == output.fill, np.nan, stored)
            yield part.numbers, part.arrays[STATUS.name], _by_name(arrays, design.phases)

    of_no_runs = {output.name: output.blank(0, study.sizes) for output in outputs}
    return Outcomes(
        model=study.model_name,
        flags=study.flags,
        conditions={"condition": np.arange(design.condition_count), **design.coordinates},
        seeds={"seed": design.seeds, **design.participants},
        names=list(_by_name(of_no_runs, design.phases)),
        phases=design.phases,
        blocks=blocks,
    )


def is_shrunk(fit: Mapping[str, Any], name: str) -> bool:
    """Tell whether a variable of a fit, as its header describes it, is shrunk toward the group."""
    if not fit or not fit.get("hierarchical"):
        return False
    free = [each for candidate in fit["candidates"].values() for each in candidate["free"]]
    suffixes = "", "_se", "_low", "_high", "_draws"
    return name in {stem + suffix for stem in (*free, "person_effect") for suffix in suffixes}


def _group_columns(dataset: Any) -> dict[str, Array]:
    """Give what a hierarchical fit says of each candidate's group, as in "beta:trial.effect"."""
    columns = {}
    for name in _OF_GROUP:
        if name in dataset and dataset[name].dims == ("condition",):
            columns[name] = dataset[name].values
    names = [name for name in _OF_TERM if name in dataset and "term" in dataset[name].dims]
    for term in dataset["term"].values if names else ():
        for name in names:
            values = np.atleast_1d(dataset[name].sel(term=term).values)
            if not np.isnan(values).all():
                columns[f"{term}.{name}"] = values
    return columns


def of_dataset(given: Any) -> Outcomes:
    """Read the outcomes of a dataset, which a user may have cut, sorted or added to."""
    from ennui.analysis.views import by_run

    header = read_header(given.attrs)
    dataset = by_run(given)
    variables = {}
    for name, array in dataset.data_vars.items():
        is_outcome = array.dims in (RUN_DIMS, (*RUN_DIMS, PHASE)) and array.dtype.kind in "fib"
        if is_outcome and name != EVENT_COUNT.name:
            variables[str(name)] = array.variable
    status = variables.pop(STATUS.name, None)
    phases = []
    if PHASE in dataset.dims:
        phases = [str(each) for each in dataset.coords.get(PHASE_NAME, dataset[PHASE]).values]

    def blocks() -> Blocks:
        bytes_per_run = 8 * len(variables) * (1 + len(phases))
        shape = dataset.sizes["condition"], dataset.sizes["seed"]
        for conditions, seeds, numbers in windows(*shape, bytes_per_run):
            arrays = {}
            for name, variable in variables.items():
                window = variable[conditions, seeds].values
                arrays[name] = window.reshape(len(numbers), *variable.shape[2:]) * 1.0
            statuses = np.zeros(len(numbers), int)
            if status is not None:
                statuses[:] = np.nan_to_num(status[conditions, seeds].values.ravel())
            yield numbers, statuses, _by_name(arrays, phases)

    def columns_along(dim: str) -> dict[str, Array]:
        """Collect the dimension's own, then the study's in their order, then any others."""
        of_study = [name for axis in header["axes"] for name in axis["columns"]]
        names = dict.fromkeys([dim, *of_study, *map(str, dataset.coords)])
        present = [name for name in names if name in dataset.coords]
        return {name: dataset[name].values for name in present if dataset[name].dims == (dim,)}

    of_no_runs = {name: np.zeros((0, *each.shape[2:])) for name, each in variables.items()}
    return Outcomes(
        model=header["model"],
        flags=header["flags"],
        conditions=columns_along("condition"),
        seeds=columns_along("seed"),
        names=list(_by_name(of_no_runs, phases)),
        phases=phases,
        blocks=blocks,
        is_finished_fit=bool(header["fit"]) and "participant" in dataset.coords,
        shrunk=[name for name in variables if is_shrunk(header["fit"], name)],
        of_group=_group_columns(dataset) if header["fit"] else {},
    )
