"""The reproduction as a page that needs no other file, and its claims as text."""

import base64
import io
import itertools
import textwrap
from collections import Counter
from collections.abc import Sequence
from html import escape
from importlib import resources
from string import Template

import xarray as xr

import ennui
from ennui.papers.claims import RESAMPLES, VERDICTS, Finding
from ennui.papers.common import FULL_SEEDS, Experiment, Illustration
from ennui.plots.style import Panel, add_letter, compose, write

CAUTION = (
    "The papers leave settings out, and we had to choose them. A claim that fails under our "
    "settings is not refuted. No model was adjusted to turn a verdict."
)
_SIGNS = {"holds": "✓", "fails": "✗", "unclear": "?"}


def _number(value: float) -> str:
    return f"{round(value, 12) + 0.0:.4g}"


def estimate_text(finding: Finding) -> str:
    return f"{_number(finding.estimate)} [{', '.join(map(_number, finding.interval))}]"


def _tally(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.verdict for finding in findings)
    return f"Of {len(findings)} claims: " + ", ".join(
        f"{verdict} {counts[verdict]}" for verdict in VERDICTS
    )


def claim_lines(findings: Sequence[Finding]) -> list[str]:
    lines = []
    for paper, group in itertools.groupby(findings, lambda finding: finding.claim.paper):
        lines += ["", paper]
        for found in group:
            claim, indent = found.claim, " " * 11
            lines.append(
                f"  {found.verdict:<9}{claim.claim}{' [by construction]' * claim.by_construction}"
            )
            counts = f"{found.runs:,} runs, {found.flagged:,} flagged"
            lines.append(f"{indent}{estimate_text(found)}, needs {claim.margin}; {counts}")
            if found.verdict != "holds":
                lines += textwrap.wrap(
                    found.reason, 96, initial_indent=indent, subsequent_indent=indent
                )
    return [*lines, "", f"{_tally(findings)}.", *textwrap.wrap(CAUTION, 96)]


def _claim_row(found: Finding) -> str:
    claim, (low, high) = found.claim, map(_number, found.interval)
    tag = ' <span class="tag">by construction</span>' * claim.by_construction
    reason = f'<p class="reason">{escape(found.reason)}</p>' if found.reason else ""
    return f"""<tr id="{escape(claim.id)}" class="{found.verdict}">
<td class="verdict"><span>{_SIGNS[found.verdict]} {found.verdict}</span></td>
<td class="claim"><strong>{escape(claim.claim)}</strong>{tag}
<p>{escape(claim.statistic)}.</p>{reason}</td>
<td data-name="Estimate">{_number(found.estimate)} <small>{low} to {high}</small></td>
<td data-name="Needs">{escape(claim.margin)}</td>
<td data-name="Runs">{found.runs:,} <small>{found.flagged:,} flagged</small></td></tr>"""


def _claim_tables(findings: Sequence[Finding]) -> str:
    names = "Verdict", "Claim and statistic", "Estimate, 95% CI", "Needs", "Runs"
    head = "".join(f"<th>{name}</th>" for name in names)
    return "\n".join(
        f"<h3>{escape(paper)}</h3><table><thead><tr>{head}</tr></thead>"
        f"<tbody>{''.join(map(_claim_row, group))}</tbody></table>"
        for paper, group in itertools.groupby(findings, lambda finding: finding.claim.paper)
    )


def _panel_html(panel: Panel, index: int | None) -> str:
    """Each panel is its own image, so that panels wrap on a narrow screen and stay legible."""
    figure, image = compose([panel]), io.BytesIO()
    axes = figure.axes[0]
    if index is not None:
        add_letter(axes, index)
    write(figure, image, "svg")
    text = f"{axes.get_title('left')}: {axes.get_ylabel()} against {axes.get_xlabel()}"
    content = base64.b64encode(image.getvalue()).decode()
    return f'<img alt="{escape(text)}" src="data:image/svg+xml;base64,{content}">'


def figure_html(
    figure: Illustration, panels: list[Panel], sources: list[tuple[Experiment, xr.Dataset]]
) -> str:
    images = "".join(
        _panel_html(p, index if len(panels) > 1 else None) for index, p in enumerate(panels)
    )
    made = "".join(
        f'<li><a href="{escape(each.file)}">{escape(each.file)}</a>, {result.sizes["seed"]:,} '
        f"runs a condition: <code>{escape(each.command)}</code></li>"
        for each, result in sources
    )
    files = ", ".join(
        f'<a href="{figure.name}.{kind}">{kind.upper()}</a>' for kind in ("png", "pdf")
    )
    return f"""<figure id="figure_{figure.name}" class="of-{len(panels)}">
<h3>{escape(figure.title)}</h3><div class="panels">{images}</div>
<figcaption><p>{escape(figure.caption)}</p><ul>{made}<li>This figure as {files}</li></ul>
</figcaption></figure>"""


def page_html(findings: Sequence[Finding], figures: Sequence[str], full: bool) -> str:
    page, style = (
        resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css")
    )
    counts = Counter(finding.verdict for finding in findings)
    words = {"holds": "hold", "fails": "fail", "unclear": "unclear"}
    scale = f"a few dozen runs a condition here, and {FULL_SEEDS:,} with <code>--full</code>"
    return Template(page).substitute(
        style=style,
        version=ennui.__version__,
        tally="".join(f'<li class="{v}"><b>{counts[v]}</b> {words[v]}</li>' for v in VERDICTS),
        caution=escape(CAUTION),
        scale=f"{FULL_SEEDS:,} runs a condition here" if full else scale,
        figures="".join(figures),
        resamples=f"{RESAMPLES:,}",
        claims=_claim_tables(findings),
        command="ennui reproduce" + " --full" * full,
    )
