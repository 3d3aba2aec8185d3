"""The models and the bundled studies as tables: for a terminal, a notebook, and the manual."""

import inspect
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ennui.analysis.tables import aligned
from ennui.declare.likelihood import Column
from ennui.declare.model import Model
from ennui.declare.parameter import allowed
from ennui.errors import BadInput, suggestion
from ennui.models import BUNDLED, find_model
from ennui.study.file import bundled_texts

Rows = list[list[str]]
"""A table of texts. Its first row holds the headings."""

_HTML = """\
<p>{{ title }}</p>
{% for rows in tables %}
<table>
  <tr>{% for text in rows[0] %}<th style="text-align:left">{{ text }}</th>{% endfor %}</tr>
  {% for row in rows[1:] %}
  <tr>{% for text in row %}<td style="text-align:left">{{ text }}</td>{% endfor %}</tr>
  {% endfor %}
</table>
{% endfor %}
"""


@dataclass(frozen=True, repr=False)
class Listing:
    """Tables under a title, which print as text and show as HTML in a notebook."""

    title: str
    tables: Sequence[Rows]

    @property
    def names(self) -> list[str]:
        """The names of what the first table lists."""
        return [row[0] for row in self.tables[0][1:]]

    def __repr__(self) -> str:
        paragraphs = [self.title] if self.title else []
        for rows in self.tables:
            paragraphs.append("\n".join(aligned(rows, left=True)))
        return "\n\n".join(paragraphs)

    def _repr_html_(self) -> str:
        import jinja2  # only a notebook needs it

        template: jinja2.Template = jinja2.Template(_HTML, autoescape=True)
        return template.render(title=self.title, tables=self.tables)


class Text(str):
    """A string that a notebook shows as it is, without quotation marks."""

    __repr__ = str.__str__


def parameter_rows(model: Model) -> Rows:
    """Tabulate a model's parameters."""
    rows = [["Parameter", "Default", "Values", "Meaning"]]
    for parameter in model.parameters:
        default = json.dumps(parameter.default)
        rows.append([parameter.name, default, allowed(parameter), parameter.description])
    return rows


def output_rows(model: Model) -> Rows:
    """Tabulate a model's outputs."""
    rows = [["Output", "Along", "Record", "Meaning"]]
    for output in model.outputs:
        along = ", ".join(output.dims) or "(outcome)"
        rows.append([output.name, along, output.record or "", output.description])
    return rows


def rule_rows(model: Model) -> Rows:
    """Tabulate the rules that a variant may replace and, for a variant, those that it has."""
    from ennui.declare.variants import signature_of  # it needs Numba, which is slow to import

    rows = [["Rule", "Meaning"]]
    if model.replaced:
        rows[0].append("Replaced")
    for name, function in model.rules.items():
        docstring = inspect.getdoc(function) or ""
        row = [signature_of(name, function), docstring.partition("\n")[0]]
        if model.replaced:
            row.append("yes" if name in model.replaced else "no")
        rows.append(row)
    return rows


def _data_column_rows(columns: Sequence[Column]) -> Rows:
    """Tabulate the columns of data that a model is fitted to."""
    rows = [["Data column", "Meaning"]]
    for column in columns:
        rows.append([column.name, column.description])
    return rows


def _study_rows(heading: str, texts: Mapping[str, str]) -> Rows:
    """Tabulate study files by the comment that each opens with."""
    rows = [[heading, "Question"]]
    for name, text in texts.items():
        question = text.splitlines()[0].lstrip("# ")
        rows.append([name, question])
    return rows


def list_models() -> Listing:
    """List the bundled models.

    Returns
    -------
    A table to show. Its `names` lists the models.

    Examples
    --------
    >>> ennui.list_models().names[0]
    'replay'
    """
    rows = [["Model", "Account"]]
    for name in BUNDLED:
        rows.append([name, find_model(name).description])
    return Listing("", [rows])


def describe_model(model: str | Model) -> Listing:
    """List a model's parameters, outputs and replaceable rules, and the data that it is fitted to.

    Parameters
    ----------
    model
        A bundled model's name, "file.py:NAME", or a `Model`.

    Returns
    -------
    Tables to show. Their `names` lists the parameters.

    Examples
    --------
    >>> "tau" in ennui.describe_model("replay").names
    True
    """
    found = find_model(model)
    tables = [parameter_rows(found), output_rows(found)]
    if found.rules:
        tables.append(rule_rows(found))
    if found.likelihood and found.likelihood.columns:
        tables.append(_data_column_rows(found.likelihood.columns))
    return Listing(f"{found.name}, revision {found.revision}: {found.description}", tables)


def list_studies() -> Listing:
    """List the bundled studies, and the bundled fits.

    Returns
    -------
    Tables to show. Their `names` lists the studies.

    Examples
    --------
    >>> "fatigue" in ennui.list_studies().names
    True
    """
    studies = _study_rows("Study", bundled_texts())
    fits = _study_rows("Fit", bundled_texts("fits"))
    return Listing("", [studies, fits])


def show_study(name: str) -> Text:
    """Give the text of a bundled study or fit, to start your own from.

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
