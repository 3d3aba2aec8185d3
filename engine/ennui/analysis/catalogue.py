"""A model's declaration as tables, for `ennui models` and for the manual."""

import json

from ennui.models.declaration import Model
from ennui.study.values import allowed


def parameter_rows(model: Model) -> list[list[str]]:
    rows = [[p.name, json.dumps(p.default), allowed(p), p.description] for p in model.parameters]
    return [["Parameter", "Default", "Values", "Meaning"], *rows]


def output_rows(model: Model) -> list[list[str]]:
    rows = [
        [o.name, ", ".join(o.dims) or "(outcome)", o.record or "", o.description]
        for o in model.outputs
    ]
    return [["Output", "Along", "Record", "Meaning"], *rows]
