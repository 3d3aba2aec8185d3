"""Loading a researcher's model, and giving it a revision that covers all that it reads."""

import contextlib
import dataclasses
import inspect
import types
from collections.abc import Iterable, Mapping
from pathlib import Path

from ennui.declare import toolkit  # noqa: F401 (Numba must know it before it compiles a kernel)
from ennui.declare.importing import Neighbours, run_file
from ennui.declare.model import Model
from ennui.declare.parameter import checked_value
from ennui.declare.pickling import reduced
from ennui.declare.randomness import (
    may_depend_on_seed,
    refuse_other_randomness,
    refuse_random_rules,
)
from ennui.declare.reads import LOADING, Reads, failure_location, file_name
from ennui.declare.rebinding import outputs_to_watch, refuse_rebound_outputs
from ennui.declare.syntax import inner_imports
from ennui.errors import BadInput, suggestion
from ennui.files import read_text

_LOADED: dict[tuple[Path, str], Model] = {}
"""The latest model of each file and name, so that an unchanged one keeps its compiled code."""


def adopt(model: Model, texts: Mapping[Path, str] = {}) -> Model:
    """Check a researcher's model, and set its revision from all that it reads at this moment.

    `texts` are those of its file, if it has one, and then of the modules beside that.
    The model is also pickled now, so that a worker gets the very values that the revision covers.
    """
    for parameter in model.parameters:
        checked_value(parameter, parameter.default)
    with LOADING:
        reads = Reads()
        prepare = _prepare_variant if model.base else _prepare_model
        model = dataclasses.replace(prepare(model, texts, reads), own=True, rebuild=())
        # A model that cannot be pickled still runs on threads. Sending it raises this error again.
        with contextlib.suppress(BadInput):
            model = dataclasses.replace(model, rebuild=reduced(model, reads))
    return model


def _prepare_model(model: Model, texts: Mapping[Path, str], reads: Reads) -> Model:
    """Hash and check a model whose kernels are the researcher's."""
    source = _joined(texts)
    revision = reads.name_of((source, model))
    _refuse_late_imports(reads.functions, texts)
    refuse_other_randomness(reads.functions)
    refuse_rebound_outputs(model, reads.functions)
    return dataclasses.replace(
        model,
        revision=revision,
        source=source,
        random=may_depend_on_seed(reads.functions),
        watched_outputs=outputs_to_watch(model, reads.functions),
    )


def _prepare_variant(model: Model, texts: Mapping[Path, str], reads: Reads) -> Model:
    """Hash and check a variant. Its base counts by name and revision."""
    assert model.base_model
    source = _joined(texts)
    base = model.base, model.base_model.revision
    revision = reads.name_of((source, base, model.replaced, model.added_parameters))
    refuse_random_rules(reads.functions)

    # Code that points to one array cannot serve for another, even of the same content.
    addresses = [(array.ctypes.data, array.strides) for array in reads.arrays_by_address]
    files = [file_name(each) for each in reads.functions]  # which its errors name
    digest = reads.name_of((model.replaced, addresses, files))
    mark = reads.register_rules(digest, model.rules, model.replaced)

    elsewhere = [each for each in reads.functions if Path(each.__code__.co_filename) not in texts]
    source = "\n\n".join(text for text in (source, *_sources_of(elsewhere)) if text)
    return dataclasses.replace(model, revision=revision, source=source, mark=mark)


def _joined(texts: Mapping[Path, str]) -> str:
    """Join the text of a model's file and of each module beside it, under that module's path."""
    if not texts:
        return ""
    file, *others = texts
    by_name = {each.relative_to(file.parent).as_posix(): texts[each] for each in others}
    headed = [f"# ===== {name} =====\n{by_name[name]}" for name in sorted(by_name)]
    return "\n\n".join([texts[file], *headed])


def _sources_of(functions: Iterable[types.FunctionType]) -> list[str]:
    """Find the text of each function. Python keeps none of one that was typed at its prompt."""
    texts = []
    for function in functions:
        text = f"# Python has no source of {function.__name__}.\n"
        with contextlib.suppress(OSError):
            text = inspect.getsource(function)
        texts.append(text)
    return texts


def _refuse_late_imports(
    functions: Iterable[types.FunctionType], texts: Mapping[Path, str]
) -> None:
    """Raise an error if a function imports a module beside the model's file only as it runs."""
    if not texts:
        return
    neighbours = Neighbours(next(iter(texts)).parent)
    for function in functions:
        for module in filter(neighbours.provides, inner_imports(function)):
            raise BadInput(
                f'{function.__name__} imports "{module}" as it runs, which is too late for workers '
                "and for the result to get that module. Import it at the top of the file."
            )


def load_file(path: Path, name: str) -> Model:
    """Run a Python file, and return the model of this name in it. Any error in it is bad input."""
    source = read_text(path)
    try:
        return _load(source, path.resolve(), name)
    except Exception as error:
        where = str(path)
        location = failure_location(error)
        if location and Path(location[0]) == path.resolve():
            where += f", line {location[1]}"
        elif location:
            where += f": {Path(location[0]).name}, line {location[1]}"
        kind = "" if isinstance(error, BadInput) else f"{type(error).__name__}: "
        raise BadInput(f"{where}: {kind}{error}") from error


def _load(source: str, path: Path, name: str) -> Model:
    """Run the text, and adopt its model. It is run each time, since its data may have changed."""
    with LOADING:
        neighbours = Neighbours(path.parent)
        variables = run_file(source, path, neighbours)
        models = {key: each for key, each in variables.items() if isinstance(each, Model)}
        if name not in models:
            raise BadInput(f'it has no ennui.Model named "{name}". {suggestion(name, models)}')
        texts = {path: source} | neighbours.texts()
        model = adopt(dataclasses.replace(models[name], name=name), texts)
        if (path, name) not in _LOADED or _LOADED[path, name].revision != model.revision:
            _LOADED[path, name] = model
        return _LOADED[path, name]
