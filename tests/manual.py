"""The manual's examples and its generated tables."""

import os
import re
import subprocess
import sys
from pathlib import Path

from ennui.models import find_model
from ennui.report.catalogue import output_rows, parameter_rows
from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_FENCE = re.compile(r"^```(\w+) ?([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_TABLE = re.compile(r"(<!-- (parameters|outputs) of (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def write_files(page):
    """Those that the page tells its reader to save."""
    for _, remark, text in _FENCE.findall(page.read_text()):
        if remark.startswith("file="):
            Path(remark.removeprefix("file=")).write_text(text)


def follow(page):
    """Do as the page says, in the current folder. Gives the number of examples that ran."""
    write_files(page)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    examples = [
        (language, text)
        for language, remark, text in _FENCE.findall(page.read_text())
        if language in ("python", "sh") and not remark
    ]
    names = {}
    for language, text in examples:
        if language == "python":
            exec(text, names)
        else:
            subprocess.run(["sh", "-ec", text], env=os.environ | {"PATH": path}, check=True)
    return len(examples)


def markdown(rows):
    head, *body = (f"| {' | '.join(row)} |\n" for row in rows)
    return "".join([head, "|---" * len(rows[0]) + "|\n", *body])


def with_current_tables(text):
    def table(match):
        make = parameter_rows if match[2] == "parameters" else output_rows
        head, *rows = make(find_model(match[3]))
        return match[1] + markdown([head, *([f"`{r[0]}`", *r[1:]] for r in rows)]) + match[4]

    return _TABLE.sub(table, text)


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(with_current_tables(each.read_text()))
