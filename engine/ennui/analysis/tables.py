"""Tables as text for a terminal, and as CSV."""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

from ennui.analysis.summary import WORST, Summary
from ennui.models.declaration import Array

_SHOWN_CONDITIONS = 60
_CSV_ROWS = 10_000


def printable(text: str) -> str:
    """Users' text on one line, with nothing that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text.strip().replace("\n", "/"))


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


def summary_lines(summary: Summary) -> list[str]:
    study, rows = summary.study, slice(_SHOWN_CONDITIONS)
    cells = _cells(summary.heading_columns(), rows)
    if study.coordinates:
        del cells["condition"]
    for name, moments in summary.moments.items():
        cells[name] = list(map(with_error, moments.mean[rows].tolist(), moments.sem[rows].tolist()))
    if summary.worst is not None:
        del cells[WORST]
        cells[f"worst {WORST}"] = [shown(float(f"{value:.2g}")) for value in summary.worst[rows]]
    done = int(summary.statuses.sum())
    runs = (
        f"{done:,} runs"
        if done == study.run_count
        else f"unfinished, {done:,} of {study.run_count:,} runs"
    )
    lines = [f"{printable(study.model)}: {runs}; mean ± standard error of the good ones", ""]
    lines += aligned([list(cells), *zip(*cells.values(), strict=True)])
    if study.condition_count > _SHOWN_CONDITIONS:
        more = study.condition_count - _SHOWN_CONDITIONS
        lines.append(f"... and {more:,} more conditions; `ennui summary --csv` gives them all.")
    return lines


def run_lines(tables: Iterable[Mapping[str, Array]]) -> Iterator[str]:
    for index, table in enumerate(tables):
        cells = _cells(table, slice(None))
        yield from aligned([list(cells), *zip(*cells.values(), strict=True)])[index > 0 :]


def _csv_cell(value: Any) -> Any:
    if isinstance(value, float):
        return (
            None
            if math.isnan(value)
            else int(value)
            if value.is_integer() and abs(value) < 1e15
            else value
        )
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
        for first in range(0, len(table["condition"]), _CSV_ROWS):
            columns = (
                map(_csv_cell, c[first : first + _CSV_ROWS].tolist()) for c in table.values()
            )
            writer.writerows(zip(*columns, strict=True))
