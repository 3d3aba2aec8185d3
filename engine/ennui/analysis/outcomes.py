"""A result's outcomes, some runs at a time: from a finished file, from parts, or from a dataset."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ennui.analysis.moments import Rows
from ennui.arrays import Array
from ennui.declare.output import (
    BY_PHASE,
    EVENT_COUNT,
    INTEGRATION_ERROR,
    PHASE,
    STATUS,
    outcomes_among,
)
from ennui.errors import BadInput, note
from ennui.store.folder import SUFFIX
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
from ennui.store.study_folder import StudyFolder
from ennui.study.pools import COUNT, POOL_SIZE, RUNS_BY_STATUS, SD, WORST_ERROR, pooled_outputs
from ennui.study.study import RUN_DIMS, Study


class Block(NamedTuple):
    """Some rows of a result, in rising order."""

    numbers: Array
    status: Array  # each run's; or for each pool, how many of its runs have each status
    outcomes: dict[str, Rows]
    worst_of_pools: Array | float = np.nan  # the largest integration error in each

    @property
    def worst_error(self) -> Array | float:
        """The largest integration error in each row."""
        errors = self.outcomes[INTEGRATION_ERROR]
        return errors.values if errors.counts is None else self.worst_of_pools


@dataclass(frozen=True)
class Outcomes:
    """The outputs that are one number for each run, with NaN where one is missing.

    A phase's outcome is named like its parameter, as in `break.total_replays`.
    """

    model: str
    flags: dict[str, str]  # the ways in which a run can end badly, each with advice
    conditions: dict[str, Array]  # the columns that describe each condition
    seeds: dict[str, Array]  # and each seed, participant or pool
    names: list[str]
    phases: list[str]
    blocks: Callable[[], Iterator[Block]]  # reads the rows, a few megabytes at a time
    pool_sizes: Array | None

    @property
    def shape(self) -> tuple[int, int]:
        """The number of conditions, and of the rows in each."""
        return len(self.conditions["condition"]), len(self.seeds["seed"])

    @property
    def is_pooled(self) -> bool:
        return self.pool_sizes is not None

    @property
    def run_count(self) -> int:
        conditions, rows = self.shape
        return conditions * (rows if self.pool_sizes is None else int(self.pool_sizes.sum()))

    def run_tables(self) -> Iterator[dict[str, Array]]:
        """Give the table that has a row for each run, in pieces."""
        if self.is_pooled:
            raise BadInput("--runs lists single runs, and this result has pools.")
        return map(self._run_table, self.blocks())

    def _run_table(self, block: Block) -> dict[str, Array]:
        condition, seed = np.divmod(block.numbers, self.shape[1])
        table = {name: column[condition] for name, column in self.conditions.items()}
        table |= {name: column[seed] for name, column in self.seeds.items()}
        table["status"] = np.array(["good", *self.flags], object)[block.status]
        return table | {name: rows.values for name, rows in block.outcomes.items()}


def read_outcomes(path: Path) -> Outcomes:
    """Read a finished file's outcomes, or else those of the runs that are saved so far.

    The path FILE.parts, which is the folder of those runs, asks for them in any case.
    """
    asks_for_parts = path.suffix == SUFFIX
    folder = StudyFolder(path.with_suffix("") if asks_for_parts else path)
    manifest = folder.manifest()
    if manifest and (asks_for_parts or not folder.result.exists()):
        folder.overwrite = manifest.overwrite
        study = manifest.study
        return _of_study(study, folder.earlier_result(study), folder.parts(study))
    if not folder.result.exists() and folder.has_work():
        raise BadInput(f"{path} is unfinished. It is a fit, or its manifest is lost. Run it again.")
    if manifest:
        look = f"`ennui summary {folder.name}{SUFFIX}` shows it"
        note(
            f"This is the finished file. A later study is unfinished: {look}. {folder.how_to_drop}"
        )
    with open_result(folder.name) as file:
        is_plain = is_original(file) and not additions(file)
    if is_plain:  # this way needs no xarray, which is slow to import
        return _of_study(stored_study(folder.name), folder.name, [])
    from ennui.store.dataset import load

    return of_dataset(load(folder.name))


def _by_name(outputs: Mapping[str, Rows], phases: list[str]) -> dict[str, Rows]:
    """Give each outcome a column, and each outcome by phase a column for each phase."""
    columns = {name: rows for name, rows in outputs.items() if rows.values.ndim == 1}
    by_phase = {name: rows for name, rows in outputs.items() if rows.values.ndim == 2}
    for index, phase in enumerate(phases):
        for name, rows in by_phase.items():
            of_phase = rows.mapped(functools.partial(np.take, indices=index, axis=1))
            columns[f"{phase}.{name.removesuffix(BY_PHASE)}"] = of_phase
    return columns


def _of_study(study: Study, result: Path | None, files: list[Path]) -> Outcomes:
    """Read the outcomes of a study from its result file and from its parts' files."""
    design = study.design
    outputs = outcomes_among(study.outputs)

    def blocks_of_runs() -> Iterator[Block]:
        names = [STATUS.name, *(output.name for output in outputs)]
        for _, part in RunReader(study, result, files, names):
            found = {}
            for output in outputs:
                stored = part.arrays[output.name]
                found[output.name] = Rows(np.where(stored == output.fill, np.nan, stored))
            yield Block(part.numbers, part.arrays[STATUS.name], _by_name(found, design.phases))

    def blocks_of_pools() -> Iterator[Block]:
        names = [output.name for output in pooled_outputs(outputs)]
        for _, part in RunReader(study, result, files, names):
            arrays = part.arrays
            found = {}
            for name in (output.name for output in outputs):
                found[name] = Rows(arrays[name], arrays[name + COUNT], arrays[name + SD])
            by_name = _by_name(found, design.phases)
            worst = arrays.get(WORST_ERROR, np.nan)
            yield Block(part.numbers, arrays[RUNS_BY_STATUS.name], by_name, worst)

    of_no_runs = {output.name: Rows(output.blank(0, study.sizes)) for output in outputs}
    return Outcomes(
        model=study.model_name,
        flags=study.flags,
        conditions={"condition": np.arange(design.condition_count), **design.coordinates},
        seeds={"seed": design.seeds, **design.participants},
        names=list(_by_name(of_no_runs, design.phases)),
        phases=design.phases,
        blocks=blocks_of_pools if design.pool else blocks_of_runs,
        pool_sizes=design.pool_sizes,
    )


def of_dataset(given: Any) -> Outcomes:
    """Read the outcomes of a study's dataset, which a user may have cut, sorted or added to."""
    from ennui.analysis.views import by_run, condition_columns

    header = read_header(given.attrs)
    return of_runs(by_run(given), header["model"], header["flags"], condition_columns(header))


def of_runs(dataset: Any, model: str, flags: dict[str, str], varied: list[str]) -> Outcomes:
    """Read the outcomes of a dataset that lies along `condition` and `seed`.

    `varied` names the coordinates that come first in a table of the conditions.
    """
    from ennui.analysis.pools import read_rows, variables_of, why_uncounted
    from ennui.analysis.views import is_pooled

    variables = {}
    for name, array in variables_of(dataset).items():
        is_outcome = array.dims in (RUN_DIMS, (*RUN_DIMS, PHASE)) and array.dtype.kind in "fib"
        if is_outcome and name != EVENT_COUNT.name:
            variables[name] = array
    status = variables.pop(STATUS.name, None)
    uncounted = {name: why for name in variables if (why := why_uncounted(dataset, name))}
    for name, why in uncounted.items():
        if uncounted.keys() == variables.keys():
            raise BadInput(why)
        note(f"{why} It is left out.")
        del variables[name]
    phases = []
    if PHASE in dataset.dims:
        phases = [str(each) for each in dataset.coords.get(PHASE_NAME, dataset[PHASE]).values]

    pool_sizes = dataset[POOL_SIZE].values if is_pooled(dataset) else None

    def blocks() -> Iterator[Block]:
        bytes_per_row = 8 * len(variables) * (1 + len(phases))
        shape = dataset.sizes["condition"], dataset.sizes["seed"]
        for conditions, seeds, numbers in windows(*shape, bytes_per_row):
            window = conditions, seeds
            found = {name: read_rows(variable, *window) for name, variable in variables.items()}
            by_name = _by_name(found, phases)
            if pool_sizes is None:
                statuses = np.zeros(len(numbers), int)
                if status is not None:
                    statuses[:] = np.nan_to_num(read_rows(status, *window).values)
                yield Block(numbers, statuses, by_name)
                continue
            by_status = np.zeros((len(numbers), 1 + len(flags)), int)
            by_status[:, 0] = pool_sizes[numbers % shape[1]]
            if RUNS_BY_STATUS.name in dataset:
                stored = read_rows(dataset[RUNS_BY_STATUS.name], *window)
                by_status[:] = np.nan_to_num(stored.values)
            worst: Array | float = np.nan
            if WORST_ERROR in dataset:
                worst = read_rows(dataset[WORST_ERROR], *window).values
            yield Block(numbers, by_status, by_name, worst)

    def columns_along(dim: str) -> dict[str, Array]:
        """Collect the dimension's own, then the study's in their order, then any others."""
        names = dict.fromkeys([dim, *varied, *map(str, dataset.coords)])
        present = [name for name in names if name in dataset.coords]
        return {name: dataset[name].values for name in present if dataset[name].dims == (dim,)}

    of_no_runs = {name: Rows(np.zeros((0, *each.shape[2:]))) for name, each in variables.items()}
    return Outcomes(
        model=model,
        flags=flags,
        conditions=columns_along("condition"),
        seeds=columns_along("seed"),
        names=list(_by_name(of_no_runs, phases)),
        phases=phases,
        blocks=blocks,
        pool_sizes=pool_sizes,
    )
