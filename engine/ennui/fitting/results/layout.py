"""Laying out a fit's summary in lines that fit a terminal."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence

from ennui.analysis.tables import aligned, text_table

WIDTH = 80


def paragraph(text: str, indent: int = 0, hanging: int = 0) -> list[str]:
    """Wrap a text between its words."""
    return textwrap.wrap(
        text,
        WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hanging),
        break_long_words=False,
        break_on_hyphens=False,
    )


def joined(blocks: Iterable[Sequence[str]]) -> list[str]:
    """Join blocks of lines, with an empty line between any two that have some."""
    return [line for block in blocks if block for line in ("", *block)][1:]


def as_columns(rows: Sequence[Mapping[str, str]]) -> dict[str, list[str]]:
    """Turn rows that have the same headings into columns."""
    return {heading: [row[heading] for row in rows] for heading in rows[0]}


def folded_table(columns: Mapping[str, Sequence[str]], key_count: int = 1) -> list[str]:
    """Lay out a table, in several parts if it is too wide. Each repeats the first columns."""
    keys = dict(list(columns.items())[:key_count])
    parts = [dict(keys)]
    for heading in list(columns)[key_count:]:
        wider = parts[-1] | {heading: columns[heading]}
        if len(parts[-1]) > key_count and max(map(len, text_table(wider))) > WIDTH:
            parts.append(dict(keys))
        parts[-1][heading] = columns[heading]
    return joined(map(text_table, parts))


def listing(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay out indented rows that each begin with a name. A long name has a line of its own."""
    if not rows:
        return []
    table = [headings, *rows]
    room = WIDTH - 4 - max(map(len, aligned([row[1:] for row in table], left=True)))
    fitting = [[row[0] if len(row[0]) <= room else "", *row[1:]] for row in table]
    lines = []
    for row, shown, line in zip(table, fitting, aligned(fitting, left=True), strict=True):
        if shown[0] != row[0]:
            lines += paragraph(row[0], 2, 2)
        lines.append(f"  {line}")
    return lines
