"""The manual's examples and its generated tables.

As a script it renews the tables; given the folder of `ennui reproduce --full`, the claims' too.
"""

import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from ennui.analysis.catalogue import output_rows, parameter_rows
from ennui.models import find_model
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


def claim_tables(claims):
    def row(claim):
        low, high = claim["interval"]
        flagged = f", {claim['flagged']:,} flagged" * bool(claim["flagged"])
        verdict = claim["verdict"] if claim["verdict"] == "holds" else f"**{claim['verdict']}**"
        return [
            claim["claim"],
            verdict + " by construction" * claim["by_construction"],
            f"{claim['estimate']:.3g} ({low:.3g} to {high:.3g})",
            claim["margin"],
            f"{claim['runs']:,}{flagged}",
        ]

    head = ["Claim", "Verdict", "Estimate (95% interval)", "Needs", "Runs"]
    for paper, group in itertools.groupby(claims, lambda claim: claim["paper"]):
        group = list(group)
        yield f"\n### {paper}\n\n{markdown([head, *map(row, group)])}"
        doubted = [claim for claim in group if claim["verdict"] != "holds"]
        yield from (f"\n*{claim['claim']}.* {claim['reason']}\n" for claim in doubted)


def write_claims(folder):
    page, mark = ROOT / "docs" / "claims.md", "<!-- claims -->\n"
    tables = claim_tables(json.loads(Path(folder, "claims.json").read_text()))
    page.write_text("".join([page.read_text().partition(mark)[0], mark, *tables]))


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(with_current_tables(each.read_text()))
    if sys.argv[1:]:
        write_claims(sys.argv[1])
