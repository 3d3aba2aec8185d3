"""The models, found by name."""

import importlib
from pathlib import Path

from ennui.errors import BadInput, suggestion
from ennui.models.declaration import Model

BUNDLED = ("replay", "bandit", "control", "sequences")


def find_model(name: object, folder: Path = Path()) -> Model:
    """A bundled model, or "file.py:NAME" with the file relative to `folder`."""
    if isinstance(name, Model):
        return name
    if name in BUNDLED:
        model: Model = importlib.import_module(f"{__name__}.{name}").MODEL
        return model
    file, _, attribute = str(name).rpartition(":")
    if not file.endswith(".py"):
        own = 'A model of your own is named as "my_model.py:NAME".'
        raise BadInput(f'"{name}" is not a model. {suggestion(name, BUNDLED)} {own}')
    from ennui.models.own import load_file

    return load_file(folder / Path(file).expanduser(), attribute)
