"""A result's outcomes, a block of runs at a time: of a finished file, of parts, or of a dataset."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ennui.arrays import Array
from ennui.declare.output import BY_PHASE, EVENT_COUNT, PHASE, STATUS, outcomes_among
from ennui.errors import BadInput, note
from ennui.store.folder import SUFFIX, Folder
from ennui.store.header import read_header
from ennui.store.layout import PHASE_NAME
from ennui.store.reading import UniqueRuns, windows
from ennui.store.result import additions, is_original, open_result, stored_study
from ennui.study.study import RUN_DIMS, Study

Columns = dict[str, Array]


@dataclass(frozen=True)
class Outcomes:
    """A phase's outcome is named like its parameter, as in `break.total_replays`."""

    model: str
    flags: dict[str, str]
    conditions: Columns
    seeds: Columns
    names: list[str]
    phases: list[str]
    blocks: Callable[[], Iterator[tuple[Array, Array, Columns]]]
    """Runs' numbers, in rising order within a block; their status; and outcomes, NaN if missing."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.conditions["condition"]), len(self.seeds["seed"])

    def run_tables(self) -> Iterator[Columns]:
        meanings = np.array(["good", *self.flags], object)
        for numbers, status, values in self.blocks():
            condition, seed = np.divmod(numbers, self.shape[1])
            table = {name: column[condition] for name, column in self.conditions.items()}
            table |= {name: column[seed] for name, column in self.seeds.items()}
            yield table | {"status": meanings[status]} | values


def _by_name(arrays: Columns, phases: list[str]) -> Columns:
    found = {name: values for name, values in arrays.items() if values.ndim == 1}
    for index, phase in enumerate(phases):
        by_phase = (name for name, values in arrays.items() if values.ndim == 2)
        found |= {
            f"{phase}.{name.removesuffix(BY_PHASE)}": arrays[name][:, index] for name in by_phase
        }
    return found


def _of_study(study: Study, result: Path | None, parts: list[Path]) -> Outcomes:
    design, outputs = study.design, outcomes_among(study.outputs)

    def blocks() -> Iterator[tuple[Array, Array, Columns]]:
        names = [STATUS.name, *(output.name for output in outputs)]
        for _, numbers, block in UniqueRuns(study, result, parts, names):
            stored = block.arrays
            values = {
                o.name: np.where(stored[o.name] == o.fill, np.nan, stored[o.name]) for o in outputs
            }
            yield numbers, stored[STATUS.name], _by_name(values, design.phases)

    empty = {o.name: np.zeros((0, *(study.sizes[dim] for dim in o.dims))) for o in outputs}
    conditions = {"condition": np.arange(design.condition_count), **design.coordinates}
    seeds, names = {"seed": design.seeds, **design.participants}, [*_by_name(empty, design.phases)]
    return Outcomes(study.model_name, study.flags, conditions, seeds, names, design.phases, blocks)


def of_dataset(given: Any) -> Outcomes:
    from ennui.analysis.views import by_run

    header, dataset = read_header(given.attrs), by_run(given)
    variables = {
        str(name): each.variable
        for name, each in dataset.data_vars.items()
        if each.dims in (RUN_DIMS, (*RUN_DIMS, PHASE))
        and each.dtype.kind in "fib"
        and name != EVENT_COUNT.name
    }
    status = variables.pop(STATUS.name, None)
    labels = dataset.coords.get(PHASE_NAME, dataset.coords.get(PHASE))
    phases = [str(each) for each in labels.values] if PHASE in dataset.dims else []
    count = dataset.sizes["condition"], dataset.sizes["seed"]

    def blocks() -> Iterator[tuple[Array, Array, Columns]]:
        for rows, columns, numbers in windows(*count, 8 * len(variables) * (1 + len(phases))):
            values = {
                n: v[rows, columns].values.reshape(len(numbers), *v.shape[2:])
                for n, v in variables.items()
            }
            flags = (
                np.zeros(len(numbers)) if status is None else status[rows, columns].values.ravel()
            )
            yield (
                numbers,
                np.nan_to_num(flags).astype(int),
                _by_name({n: v * 1.0 for n, v in values.items()}, phases),
            )

    order = [
        *RUN_DIMS,
        *(name for axis in header["axes"] for name in axis["columns"]),
        *dataset.coords,
    ]
    along = [
        [n for n in dict.fromkeys(order) if n in dataset.coords and dataset[n].dims == (dim,)]
        for dim in RUN_DIMS
    ]
    conditions, seeds = ({name: dataset[name].values for name in names} for names in along)
    names = [
        *_by_name({name: np.zeros((0, *v.shape[2:])) for name, v in variables.items()}, phases)
    ]
    return Outcomes(header["model"], header["flags"], conditions, seeds, names, phases, blocks)


def read_outcomes(path: Path) -> Outcomes:
    """Those of the finished file, if there is one. FILE.parts stands for the unfinished study."""
    asks_parts = path.suffix == SUFFIX
    folder = Folder(path.with_suffix("") if asks_parts else path)
    attempt = folder.manifest()
    if attempt and (asks_parts or not folder.result.exists()):
        earlier = folder.earlier_result(attempt.study, attempt.overwrite)
        return _of_study(attempt.study, earlier, folder.parts(attempt.study))
    if not folder.result.exists() and folder.has_work():
        raise BadInput(f"{path} is unfinished, and its manifest is lost. Run its study again.")
    if attempt:
        look = f"`ennui summary {folder.name}{SUFFIX}` shows it"
        note(
            f"This is the finished file. A later study is unfinished: {look}. {folder.how_to_drop}"
        )
    with open_result(folder.name) as file:
        plain = is_original(file) and not (read_header(file.attrs)["fit"] or additions(file))
    if plain:
        return _of_study(stored_study(folder.name), folder.name, [])
    from ennui.store.dataset import load

    return of_dataset(load(folder.name))
