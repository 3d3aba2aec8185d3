"""The models and the bundled studies as tables: for a terminal, a notebook, and the manual."""

import html
import json
from collections.abc import Sequence
from dataclasses import dataclass

from ennui.analysis.tables import aligned
from ennui.declare.model import Model
from ennui.declare.parameter import allowed
from ennui.errors import BadInput, suggestion
from ennui.models import BUNDLED, find_model
from ennui.study.file import bundled_texts

Rows = list[list[str]]


@dataclass(frozen=True, repr=False)
class Listing:
    """It prints as text, and shows as tables in a notebook. Each table's first row is its head."""

    title: str
    tables: Sequence[Rows]

    @property
    def names(self) -> list[str]:
        return [row[0] for row in self.tables[0][1:]]

    def __repr__(self) -> str:
        blocks = ["\n".join(aligned(rows, left=True)) for rows in self.tables]
        return "\n\n".join(filter(None, [self.title, *blocks]))

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return (
                "<tr>"
                + "".join(f'<{tag} style="text-align:left">{html.escape(c)}</{tag}>' for c in cells)
                + "</tr>"
            )

        tables = (
            row(head, "th") + "".join(row(each, "td") for each in body)
            for head, *body in self.tables
        )
        return f"<p>{html.escape(self.title)}</p>" + "".join(
            f"<table>{each}</table>" for each in tables
        )


class Text(str):
    """Shown as it is in a notebook, and not in quotation marks."""

    __repr__ = str.__str__


def parameter_rows(model: Model) -> Rows:
    rows = [[p.name, json.dumps(p.default), allowed(p), p.description] for p in model.parameters]
    return [["Parameter", "Default", "Values", "Meaning"], *rows]


def output_rows(model: Model) -> Rows:
    rows = [
        [o.name, ", ".join(o.dims) or "(outcome)", o.record or "", o.description]
        for o in model.outputs
    ]
    return [["Output", "Along", "Record", "Meaning"], *rows]


def list_models() -> Listing:
    """The bundled models.

    Returns
    -------
    A table to show. Its `names` are the models'.

    Examples
    --------
    >>> ennui.list_models().names[0]
    'replay'
    """
    return Listing("", [[["Model", "Account"], *([n, find_model(n).description] for n in BUNDLED)]])


def describe_model(model: str | Model) -> Listing:
    """A model's parameters and outputs, and the data that it can be fitted to.

    Parameters
    ----------
    model
        A bundled model's name, "file.py:NAME", or a `Model`.

    Returns
    -------
    Tables to show. Their `names` are the parameters'.

    Examples
    --------
    >>> "tau" in ennui.describe_model("replay").names
    True
    """
    found = find_model(model)
    tables = [parameter_rows(found), output_rows(found)]
    if found.likelihood and found.likelihood.columns:
        tables.append(
            [
                ["Data column", "Meaning"],
                *([c.name, c.description] for c in found.likelihood.columns),
            ]
        )
    return Listing(f"{found.name}, revision {found.revision}: {found.description}", tables)


def list_studies() -> Listing:
    """The bundled studies, and the bundled fits.

    Returns
    -------
    Tables to show. Their `names` are the studies'.

    Examples
    --------
    >>> "fatigue" in ennui.list_studies().names
    True
    """

    def table(kind: str, folder: str) -> Rows:
        texts = bundled_texts(folder).items()
        return [
            [kind, "Question"],
            *([name, text.splitlines()[0].lstrip("# ")] for name, text in texts),
        ]

    return Listing("", [table("Study", ""), table("Fit", "fits")])


def show_study(name: str) -> Text:
    """The text of a bundled study or fit, to start your own from.

    Parameters
    ----------
    name
        One that `list_studies` gives.

    Returns
    -------
    Its TOML.

    Examples
    --------
    >>> 'model = "replay"' in ennui.show_study("fatigue")
    True
    """
    texts = bundled_texts() | bundled_texts("fits")
    if name not in texts:
        raise BadInput(f'"{name}" is not a bundled study. {suggestion(name, texts)}')
    return Text(texts[name])
