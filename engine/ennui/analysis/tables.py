"""Tables as text for a terminal, and as CSV.

A table is a mapping from each column's heading to its values.
"""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

from ennui.analysis.summaries import Summary
from ennui.arrays import Array
from ennui.declare.output import INTEGRATION_ERROR
from ennui.errors import printable

_MOST_CONDITIONS = 60  # that a summary prints
_CSV_ROWS_AT_ONCE = 10_000


def format_value(value: Any) -> str:
    """Write one value as a table shows it: a float to six digits, and NaN as a dash."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.6g}"
    return printable(str(value))


def with_error(mean: float, sem: float) -> str:
    """Write "mean ± standard error", rounded to the error's second significant digit."""
    if not 0 < sem < math.inf:
        return format_value(mean)
    decimals = 1 - math.floor(math.log10(sem))
    needs_exponent = decimals > 9 or abs(mean) >= 1e9
    if needs_exponent:
        exponent = math.floor(math.log10(abs(mean) or sem))
        digits = min(max(decimals + 1 + exponent, 1), 12)
        return f"{mean:.{digits}g} ± {sem:.2g}"
    decimals = max(decimals, 0)
    return f"{mean:.{decimals}f} ± {sem:.{decimals}f}"


def aligned(rows: Sequence[Sequence[str]], left: bool = False) -> list[str]:
    """Join each row of texts into a line, padded so that the columns line up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pad = str.ljust if left else str.rjust
    return ["  ".join(map(pad, row, widths)).rstrip() for row in rows]


def text_table(columns: Mapping[str, Sequence[str]]) -> list[str]:
    """Lay out columns of text as lines, of which the first holds the headings."""
    headings = [printable(heading) for heading in columns]
    rows = zip(*columns.values(), strict=True)
    return aligned([headings, *rows])


def _format_columns(
    table: Mapping[str, Array], most_rows: int | None = None
) -> dict[str, list[str]]:
    """Turn a table's values into text."""
    columns = {}
    for heading, values in table.items():
        columns[heading] = [format_value(value) for value in values[:most_rows].tolist()]
    return columns


def summary_lines(summary: Summary) -> list[str]:
    """Write a summary as `ennui run` prints it: a table by condition, then one by phase."""
    labels = _format_columns(summary.outcomes.conditions, _MOST_CONDITIONS)
    if len(labels) > 1:
        del labels["condition"]  # its number, which says less than its values do

    lines = [_summary_title(summary), ""]
    lines += _condition_lines(summary, labels)
    lines += _phase_lines(summary, labels)
    left_out = summary.outcomes.shape[0] - _MOST_CONDITIONS
    if left_out > 0:
        lines.append(f"... and {left_out:,} more conditions; `ennui summary --csv` gives them all.")
    return lines


def _summary_title(summary: Summary) -> str:
    """Name the model, and say how many of its runs are done."""
    planned = summary.outcomes.run_count
    done = int(summary.status_counts.sum())
    runs = f"{done:,}" if done == planned else f"unfinished, {done:,} of {planned:,}"
    model = printable(summary.outcomes.model)
    return f"{model}: {runs} runs; mean ± standard error of the good ones"


def _condition_lines(summary: Summary, labels: dict[str, list[str]]) -> list[str]:
    """Lay out the outcomes of whole runs, with a row for each condition."""
    columns = labels | _format_columns(summary.run_counts(), _MOST_CONDITIONS)
    for name in summary.moments:
        is_of_a_phase = "." in name
        if not is_of_a_phase and name != INTEGRATION_ERROR:
            columns[name] = _mean_texts(summary, name)
    if summary.worst_error is not None:
        rounded = [float(f"{error:.2g}") for error in summary.worst_error[:_MOST_CONDITIONS]]
        columns[f"worst {INTEGRATION_ERROR}"] = [format_value(error) for error in rounded]
    return text_table(columns)


def _phase_lines(summary: Summary, labels: dict[str, list[str]]) -> list[str]:
    """Lay out the outcomes named `PHASE.OUTCOME`, with a row for each condition and phase."""
    names = [name.rpartition(".")[2] for name in summary.moments if "." in name]
    if not names:
        return []
    phases = summary.outcomes.phases
    condition_count = min(summary.outcomes.shape[0], _MOST_CONDITIONS)
    rows = [(condition, phase) for condition in range(condition_count) for phase in phases]

    columns = {}
    for heading, texts in labels.items():
        columns[heading] = [texts[condition] for condition, _ in rows]
    columns["phase"] = [phase for _, phase in rows]
    for name in dict.fromkeys(names):
        by_phase = {phase: _mean_texts(summary, f"{phase}.{name}") for phase in phases}
        columns[name] = [by_phase[phase][condition] for condition, phase in rows]
    return ["", *text_table(columns)]


def _mean_texts(summary: Summary, name: str) -> list[str]:
    """Write an outcome's mean in each condition, and how many good runs it leaves out."""
    moments = summary.moments[name]
    means = moments.mean[:_MOST_CONDITIONS].tolist()
    sems = moments.sem[:_MOST_CONDITIONS].tolist()
    missing = summary.missing(name)
    texts = []
    for condition, mean in enumerate(means):
        text = with_error(mean, sems[condition])
        if missing[condition] and moments.count[condition]:  # if all are missing, the dash says so
            text += f" ({missing[condition]:,} missing)"
        texts.append(text)
    return texts


def run_lines(tables: Iterable[Mapping[str, Array]]) -> Iterator[str]:
    """Lay out tables of runs one after another, under the headings of the first."""
    for index, table in enumerate(tables):
        headings, *rows = text_table(_format_columns(table))
        if index == 0:
            yield headings
        yield from rows


def _for_csv(value: Any) -> Any:
    """Prepare one value for a spreadsheet: NaN is left empty, and a whole number has no ".0"."""
    if isinstance(value, float):
        if math.isnan(value):
            return None
        if value.is_integer() and abs(value) < 1e15:
            return int(value)
    elif isinstance(value, str):
        is_like_a_formula = value.lstrip().startswith(("=", "+", "-", "@"))
        if is_like_a_formula or value.startswith(("\t", "\r")):
            return f"'{value}"  # or a spreadsheet would run it
    return value


def write_csv(tables: Iterable[Mapping[str, Array]], stream: IO[str]) -> None:
    """Write tables one after another as CSV, under the headings of the first."""
    writer = csv.writer(stream)
    for index, table in enumerate(tables):
        if index == 0:
            writer.writerow(map(_for_csv, table))
        columns = list(table.values())
        for start in range(0, len(columns[0]), _CSV_ROWS_AT_ONCE):
            rows = slice(start, start + _CSV_ROWS_AT_ONCE)
            prepared = [map(_for_csv, column[rows].tolist()) for column in columns]
            writer.writerows(zip(*prepared, strict=True))
