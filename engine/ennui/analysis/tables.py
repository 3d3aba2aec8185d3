"""Tables as text for a terminal, and as CSV."""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

from ennui.analysis.summaries import WORST, Summary
from ennui.arrays import Array
from ennui.errors import printable

_SHOWN_CONDITIONS = 60
_CSV_ROWS = 10_000


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.6g}"
    return printable(str(value))


def with_error(mean: float, sem: float) -> str:
    """To the error's second digit."""
    if not 0 < sem < math.inf:
        return shown(mean)
    decimals = 1 - math.floor(math.log10(sem))
    if decimals > 9 or abs(mean) >= 1e9:
        digits = decimals + 1 + math.floor(math.log10(abs(mean) or sem))
        return f"{mean:.{min(max(digits, 1), 12)}g} ± {sem:.2g}"
    return f"{mean:.{max(decimals, 0)}f} ± {sem:.{max(decimals, 0)}f}"


def aligned(rows: Sequence[Sequence[str]], left: bool = False) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pad = str.ljust if left else str.rjust
    return ["  ".join(map(pad, row, widths)).rstrip() for row in rows]


def _cells(columns: Mapping[str, Array], rows: slice) -> dict[str, list[str]]:
    return {
        name: [shown(value) for value in column[rows].tolist()] for name, column in columns.items()
    }


def text_table(columns: Mapping[str, Sequence[str]]) -> list[str]:
    return aligned([[*map(printable, columns)], *zip(*columns.values(), strict=True)])


def _means(summary: Summary, name: str, rows: slice) -> list[str]:
    moments = summary.moments[name]
    texts = map(with_error, moments.mean[rows].tolist(), moments.sem[rows].tolist())
    counts = summary.missing(name)[rows] * (moments.count[rows] > 0)  # or the mean is itself "-"
    return [text + f" ({n:,} missing)" * bool(n) for text, n in zip(texts, counts, strict=True)]


def _phase_lines(summary: Summary, labels: dict[str, list[str]], rows: slice) -> list[str]:
    phases = summary.outcomes.phases
    names = dict.fromkeys(name.rpartition(".")[2] for name in summary.moments if "." in name)
    cells = {name: [cell for cell in column for _ in phases] for name, column in labels.items()}
    cells["phase"] = phases * len(summary.statuses[rows])
    for name in names:
        by_phase = (_means(summary, f"{phase}.{name}", rows) for phase in phases)
        cells[name] = [cell for each in zip(*by_phase, strict=True) for cell in each]
    return ["", *text_table(cells)] if names else []


def summary_lines(summary: Summary) -> list[str]:
    outcomes, rows = summary.outcomes, slice(_SHOWN_CONDITIONS)
    (conditions, seeds), done = outcomes.shape, int(summary.statuses.sum())
    cells = _cells(summary.heading_columns(), rows)
    if len(outcomes.conditions) > 1:
        del cells["condition"]
    labels = {name: cells[name] for name in cells if name in outcomes.conditions}
    cells |= {name: _means(summary, name, rows) for name in summary.moments if "." not in name}
    if summary.worst is not None:
        del cells[WORST]
        cells[f"worst {WORST}"] = [shown(float(f"{value:.2g}")) for value in summary.worst[rows]]
    runs = (
        f"{done:,}"
        if done == conditions * seeds
        else f"unfinished, {done:,} of {conditions * seeds:,}"
    )
    lines = [
        f"{printable(outcomes.model)}: {runs} runs; mean ± standard error of the good ones",
        "",
    ]
    lines += text_table(cells) + _phase_lines(summary, labels, rows)
    if (more := conditions - _SHOWN_CONDITIONS) > 0:
        lines.append(f"... and {more:,} more conditions; `ennui summary --csv` gives them all.")
    return lines


def run_lines(tables: Iterable[Mapping[str, Array]]) -> Iterator[str]:
    for index, table in enumerate(tables):
        yield from text_table(_cells(table, slice(None)))[index > 0 :]


def _csv_cell(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    # A spreadsheet would run text that begins like a formula.
    if isinstance(value, str) and (
        value.lstrip()[:1] in tuple("=+-@") or value[:1] in ("\t", "\r")
    ):
        return f"'{value}"
    return value


def write_csv(tables: Iterable[Mapping[str, Array]], stream: IO[str]) -> None:
    writer = csv.writer(stream)
    for index, table in enumerate(tables):
        if index == 0:
            writer.writerow(map(_csv_cell, table))
        for first in range(0, len(next(iter(table.values()))), _CSV_ROWS):
            columns = (
                map(_csv_cell, c[first : first + _CSV_ROWS].tolist()) for c in table.values()
            )
            writer.writerows(zip(*columns, strict=True))
