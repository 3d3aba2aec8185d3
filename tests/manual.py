"""The manual's examples and its generated tables.

As a script it renews the tables. Given the folder of `ennui reproduce --full --robustness`, it
renews those of the claims and the accounts too.
"""

import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from ennui.analysis.catalogue import output_rows, parameter_rows
from ennui.models import EXAMPLE, find_model
from ennui.papers.account_effects import NOTHING_TELLS_APART
from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_FENCE = re.compile(r"^```(\w+) ?([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_EXAMPLE = re.compile(r"(```python file=effort.py\n).*?```", re.DOTALL)
_TABLE = re.compile(r"(<!-- (parameters|outputs) of (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def write_files(page):
    """Those that the page tells its reader to save."""
    for _, remark, text in _FENCE.findall(page.read_text("utf-8")):
        if remark.startswith("file="):
            Path(remark.removeprefix("file=")).write_text(text, "utf-8")


def follow(page):
    """Do as the page says, in the current folder. Gives the number of examples that ran."""
    write_files(page)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    examples = [
        (language, text)
        for language, remark, text in _FENCE.findall(page.read_text("utf-8"))
        if language in ("python", "sh") and not remark
    ]
    names = {}
    for language, text in examples:
        if language == "python":
            exec(text, names)
        elif sys.platform == "win32":
            for line in text.splitlines():
                command, _, _ = line.partition("  #")
                subprocess.run(command, shell=True, env=os.environ | {"PATH": path}, check=True)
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

    text = _EXAMPLE.sub(lambda match: f"{match[1]}{EXAMPLE.read_text('utf-8')}```", text)
    return _TABLE.sub(table, text)


def claim_tables(claims):
    def estimate(label, found):
        low, high = found["interval"]
        flagged = f"; {found['flagged']:,} flagged" * bool(found["flagged"])
        numbers = f"{found['estimate']:.3g} ({low:.3g} to {high:.3g}{flagged})"
        return f"{label}: {found['verdict']}, {numbers}" if label else numbers

    def row(claim):
        standing, tried = claim["standing"], claim.get("robustness")
        decided = f", by `{tried['holds_where']}`" if tried and tried["holds_where"] else ""
        return [
            f"{claim['claim']} (`{claim['id']}`)",
            standing if standing.startswith("holds") else f"**{standing}**",
            "<br>".join(estimate(*each) for each in (claim["under"] or {"": claim}).items()),
            claim["margin"],
            f"{tried['share']:.0%}{decided}" if tried else "nothing is open",
        ]

    head = ["Claim", "Verdict", "Estimate (95% interval)", "Needs", "Robustness"]
    ours_last = sorted(claims, key=lambda claim: claim["ours"])
    for (ours, paper), group in itertools.groupby(ours_last, lambda c: (c["ours"], c["paper"])):
        group = list(group)
        heading = f"Our questions about the model of {paper}" if ours else paper
        yield f"\n### {heading}\n\n{markdown([head, *map(row, group)])}"
        notes = {}
        for claim in filter(lambda claim: claim["reason"], group):
            notes.setdefault(claim["reason"], []).append(f"`{claim['id']}`")
        yield "\n" * bool(notes)
        yield from (f"- {', '.join(names)}: {text}\n" for text, names in notes.items())


def account_tables(found):
    yield f"\n{markdown(found['rows'])}\n## What would tell them apart\n\n"
    yield from (f"- {sentence}\n" for sentence in found["tell_apart"] or [NOTHING_TELLS_APART])


def write_findings(folder):
    for name, tables in {"claims": claim_tables, "accounts": account_tables}.items():
        page, mark = ROOT / "docs" / f"{name}.md", f"<!-- {name} -->\n"
        found = json.loads(Path(folder, f"{name}.json").read_text("utf-8"))
        before = page.read_text("utf-8").partition(mark)[0]
        page.write_text("".join([before, mark, *tables(found)]), "utf-8")


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(with_current_tables(each.read_text("utf-8")), "utf-8")
    if sys.argv[1:]:
        write_findings(sys.argv[1])
