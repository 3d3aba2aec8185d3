"""All that a reproduction found, and its text for a terminal."""

import itertools
import textwrap
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from ennui.analysis.tables import aligned
from ennui.papers.accounts import Effects, effect_rows, telling_apart
from ennui.papers.claims import CONCLUSIONS, Finding, Judgement
from ennui.papers.experiments import Experiment
from ennui.papers.robustness import Robustness
from ennui.plots.style import PANEL_INCHES, Panel

CAUTION = (
    "The papers leave settings out, and we had to choose them. A claim that fails under our "
    "settings is not refuted, and one that depends on them is not confirmed."
)
NOT_TRIED = "no setting of it is left open"


def number(value: float) -> str:
    return f"{round(value, 12) + 0.0:.4g}"


@dataclass(frozen=True)
class ReportFigure:
    name: str
    title: str
    caption: str
    panels: list[Panel]
    sources: list[tuple[Experiment, xr.Dataset]]
    inches: tuple[float, float] = PANEL_INCHES

    @property
    def remark(self) -> str:
        counts = {each.name: np.count_nonzero(result["status"]) for each, result in self.sources}
        flagged = ", ".join(f"{count:,} of {name}" for name, count in counts.items() if count)
        return f"Flagged runs are left out: {flagged}." * bool(flagged)


@dataclass
class Report:
    command: str
    judgements: list[Judgement] = field(default_factory=list)
    tried: dict[str, Robustness] = field(default_factory=dict)  # by claim
    effects: Effects = field(default_factory=dict)
    drawings: list[ReportFigure] = field(default_factory=list)

    @property
    def tally(self) -> dict[str, int]:
        counts = Counter(judgement.conclusion for judgement in self.judgements)
        return {standing: counts[standing] for standing in CONCLUSIONS if counts[standing]}

    def by_paper(self) -> list[tuple[str, list[Judgement]]]:
        groups = itertools.groupby(self.judgements, lambda judgement: judgement.claim.paper)
        return [(paper, list(group)) for paper, group in groups]

    def robustness(self, judgement: Judgement) -> str:
        tried = self.tried.get(judgement.claim.id)
        return f"Robustness: {tried.text if tried else NOT_TRIED}." * bool(self.tried)

    def claims_json(self) -> list[dict[str, Any]]:
        tried = {name: {"robustness": each.to_json()} for name, each in self.tried.items()}
        return [each.to_json() | tried.get(each.claim.id, {}) for each in self.judgements]


def _finding_line(label: str, found: Finding) -> str:
    estimate = f"{number(found.estimate)} [{', '.join(map(number, found.interval))}]"
    counts = f"{found.runs:,} runs, {found.flagged:,} flagged"
    return (
        f"{label}: {found.conclusion}, " * bool(label)
        + f"{estimate}, needs {found.claim.margin}; {counts}"
    )


def report_lines(report: Report) -> list[str]:
    lines, indent = list[str](), " " * 11
    for paper, group in report.by_paper():
        lines += ["", paper]
        for judgement in group:
            claim, (verdict, _, how) = judgement.claim, judgement.conclusion.partition(" ")
            lines.append(f"  {verdict:<9}{claim.claim}{f' [{how}]' * bool(how)} ({claim.id})")
            lines += [indent + _finding_line(*each) for each in judgement.findings.items()]
            for text in (report.robustness(judgement), judgement.reason):
                lines += textwrap.wrap(text, 100, initial_indent=indent, subsequent_indent=indent)
    if report.judgements:
        tally = ", ".join(f"{standing} {count}" for standing, count in report.tally.items())
        lines += ["", f"Of {len(report.judgements)} claims: {tally}.", *textwrap.wrap(CAUTION, 100)]
    if report.effects:
        rows = [[*row[:2], *row[3:]] for row in effect_rows(report.effects)]
        lines += [
            "",
            "The accounts, in SDs between runs. The page says how we express each cell.",
            "",
        ]
        lines += [*aligned(rows, left=True), "", "These would tell the accounts apart:"]
        lines += [f"  {sentence}" for sentence in telling_apart(report.effects) or ["None."]]
    return lines
