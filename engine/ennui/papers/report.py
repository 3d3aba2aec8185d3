"""All that a reproduction found, and its text for a terminal."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from ennui.analysis.tables import aligned
from ennui.papers.account_effects import NOTHING_TELLS_APART, Cells, cell_rows, telling_apart
from ennui.papers.claims import CONCLUSIONS, Finding, Judgement
from ennui.papers.experiments import Experiment
from ennui.papers.robustness import Robustness
from ennui.plots.style import PANEL_INCHES, Panel

CAUTION = (
    "The papers leave settings out, and we had to choose them. A claim that fails under our "
    "settings is not refuted, and one that depends on them is not confirmed."
)
IMAGE_KINDS = "png", "pdf"
_WIDTH = 100
_INDENT = " " * 11  # to where a claim's text begins


@dataclass(frozen=True)
class ReportFigure:
    """A figure that is ready to be drawn."""

    name: str
    """The stem of its files."""
    title: str
    caption: str
    panels: list[Panel]
    sources: Sequence[tuple[Experiment, xr.Dataset]] = ()
    """The experiments that it shows, each with its result."""
    inches: tuple[float, float] = PANEL_INCHES
    """The size of one panel."""

    @property
    def remark(self) -> str:
        """A sentence that counts the flagged runs of its sources. It is empty if none is."""
        counts = []
        for experiment, result in self.sources:
            flagged = np.count_nonzero(result["status"])
            if flagged:
                counts.append(f"{flagged:,} of {experiment.name}")
        if not counts:
            return ""
        return f"Flagged runs are left out: {', '.join(counts)}."


@dataclass
class Report:
    """What a reproduction found. Whatever was not asked for stays empty."""

    command: str
    judgements: list[Judgement] = field(default_factory=list)
    robustness: dict[str, Robustness] = field(default_factory=dict)
    """By the claim's id. A claim with no open setting is absent."""
    cells: Cells = field(default_factory=dict)
    paper_figures: list[ReportFigure] = field(default_factory=list)
    accounts_figure: ReportFigure | None = None
    robustness_figures: list[ReportFigure] = field(default_factory=list)

    @property
    def figures(self) -> list[ReportFigure]:
        """The figures of every kind."""
        figures = self.paper_figures + self.robustness_figures
        if self.accounts_figure is not None:
            figures.append(self.accounts_figure)
        return figures

    @property
    def tallies(self) -> dict[str, dict[str, int]]:
        """For the papers' own claims, and apart for ours: how many came to each conclusion."""
        tallies = {}
        for kind, ours in ("The papers' claims", False), ("Our questions", True):
            counts = Counter(each.conclusion for each in self.judgements if each.claim.ours == ours)
            if counts:
                tallies[kind] = {name: counts[name] for name in CONCLUSIONS if name in counts}
        return tallies

    def groups(self) -> list[tuple[str, list[Judgement]]]:
        """Group the judgements under headings: each paper's own claims, and then our questions."""
        groups: dict[str, list[Judgement]] = {}
        for judgement in sorted(self.judgements, key=lambda each: each.claim.ours):
            groups.setdefault(judgement.claim.heading, []).append(judgement)
        return list(groups.items())

    def robustness_sentence(self, judgement: Judgement) -> str:
        """Say how robust a claim is, or nothing if no claim's robustness was tried."""
        if not self.robustness:
            return ""
        tried = self.robustness.get(judgement.claim.id)
        if tried is None:
            return "Robustness: no setting of it is left open."
        return f"Robustness: {tried.text}."

    def claims_json(self) -> list[dict[str, Any]]:
        """Make the contents of claims.json."""
        entries = []
        for judgement in self.judgements:
            entry = judgement.to_json()
            if judgement.claim.id in self.robustness:
                entry["robustness"] = self.robustness[judgement.claim.id].to_json()
            entries.append(entry)
        return entries


def number_text(value: float) -> str:
    """Show four digits. What is zero but for rounding error is shown as 0."""
    rounded = round(value, 12) + 0.0  # adding zero turns -0.0 into 0.0
    return f"{rounded:.4g}"


def report_lines(report: Report) -> list[str]:
    """Write the report for a terminal: the claims by paper, their tallies, and the accounts."""
    lines = []
    for heading, judgements in report.groups():
        lines += ["", heading]
        for judgement in judgements:
            lines += _claim_lines(report, judgement)
    if report.judgements:
        lines.append("")
        for kind, tally in report.tallies.items():
            counts = ", ".join(f"{conclusion} {count}" for conclusion, count in tally.items())
            lines.append(f"{kind}, {sum(tally.values())} in all: {counts}.")
        lines += textwrap.wrap(CAUTION, _WIDTH)
    if report.cells:
        lines += _account_lines(report.cells)
    return lines


def _claim_lines(report: Report, judgement: Judgement) -> list[str]:
    """Write a claim with its conclusion, and under it the findings and the reasons."""
    claim = judgement.claim
    word, _, qualifier = judgement.conclusion.partition(" ")  # "holds", "by construction"
    text = f"{claim.text} [{qualifier}]" if qualifier else claim.text
    lines = [f"  {word:<9}{text} ({claim.id})"]
    for label, finding in judgement.findings.items():
        lines.append(_INDENT + _finding_line(label, finding))
    for remark in (report.robustness_sentence(judgement), judgement.reason):
        lines += textwrap.wrap(remark, _WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT)
    return lines


def _finding_line(label: str, finding: Finding) -> str:
    """Write a finding's numbers. One of several has a label, and its own conclusion."""
    low, high = finding.interval
    estimate = f"{number_text(finding.estimate)} [{number_text(low)}, {number_text(high)}]"
    counts = f"{finding.runs:,} runs, {finding.flagged:,} flagged"
    line = f"{estimate}, needs {finding.claim.margin}; {counts}"
    if label:
        return f"{label}: {finding.conclusion}, {line}"
    return line


def _account_lines(cells: Cells) -> list[str]:
    """Write each cell's conclusion, and what follows from them."""
    sentences = telling_apart(cells) or [NOTHING_TELLS_APART]
    return [
        "",
        "The accounts. A cell has a sign only if all our mappings give it; the page has each one.",
        "",
        *aligned(cell_rows(cells, in_full=False), left=True),
        "",
        "These would tell the accounts apart:",
        *(f"  {sentence}" for sentence in sentences),
    ]
