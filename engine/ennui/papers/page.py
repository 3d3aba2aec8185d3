"""The reproduction as a page that needs no other file."""

import base64
import io
from collections.abc import Sequence
from html import escape
from importlib import resources
from string import Template

import ennui
from ennui.papers.accounts import effect_rows, telling_apart
from ennui.papers.claims import RESAMPLES, Finding, Judgement
from ennui.papers.report import CAUTION, Report, ReportFigure, number
from ennui.plots.style import PANEL_INCHES, add_letter, compose, write

_SIGNS = {"holds": "✓", "fails": "✗", "unclear": "?", "depends": "±"}


def _verdict(standing: str) -> str:
    verdict, _, how = standing.partition(" ")
    return f'<span class="{verdict}">{_SIGNS[verdict]} {verdict}</span><small>{how}</small>'


def _estimate(label: str, found: Finding) -> str:
    low, high = map(number, found.interval)
    under = f"<small>{escape(label)}: {found.conclusion}</small>" * bool(label)
    return f"<div>{under}{number(found.estimate)} <small>{low} to {high}</small></div>"


def _claim_row(report: Report, judgement: Judgement) -> str:
    claim, findings = judgement.claim, judgement.findings
    remarks = filter(None, (judgement.reason, report.robustness(judgement)))
    reasons = "".join(f'<p class="reason">{escape(remark)}</p>' for remark in remarks)
    runs, flagged = (
        sum(getattr(f, name) for f in findings.values()) for name in ("runs", "flagged")
    )
    return f"""<tr id="{escape(claim.id)}"><td class="verdict">{_verdict(judgement.conclusion)}</td>
<td class="claim"><strong>{escape(claim.claim)}</strong> <code>{escape(claim.id)}</code>
<p>{escape(claim.statistic)}.</p>{reasons}</td>
<td data-name="Estimate">{"".join(_estimate(*each) for each in findings.items())}</td>
<td data-name="Needs">{escape(claim.margin)}</td>
<td data-name="Runs">{runs:,} <small>{flagged:,} flagged</small></td></tr>"""


def _table(kind: str, names: Sequence[str], rows: Sequence[str]) -> str:
    head = "".join(f"<th>{name}</th>" for name in names)
    body = f"<tbody>{''.join(rows)}</tbody>"
    return f'<table class="{kind}"><thead><tr>{head}</tr></thead>{body}</table>'


def _claim_tables(report: Report) -> str:
    names = "Verdict", "Claim and statistic", "Estimate, 95% CI", "Needs", "Runs"
    return "\n".join(
        f"<h3>{escape(paper)}</h3>{_table('claims', names, [_claim_row(report, j) for j in group])}"
        for paper, group in report.by_paper()
    )


def _panel_html(drawing: ReportFigure, index: int) -> str:
    """Each panel is its own image, so that panels wrap on a narrow screen and stay legible."""
    figure, image = compose([drawing.panels[index]], inches=drawing.inches), io.BytesIO()
    axes = figure.axes[0]
    if len(drawing.panels) > 1:
        add_letter(axes, index)
    write(figure, image, "svg")
    text = f"{axes.get_title('left')}: {axes.get_ylabel()} against {axes.get_xlabel()}"
    content = base64.b64encode(image.getvalue()).decode()
    return f'<img alt="{escape(text)}" src="data:image/svg+xml;base64,{content}">'


def _figure_html(drawing: ReportFigure) -> str:
    images = "".join(_panel_html(drawing, index) for index in range(len(drawing.panels)))
    made = "".join(
        f'<li><a href="{escape(each.file)}">{escape(each.file)}</a>, {result.sizes["seed"]:,} '
        f"runs a condition: <code>{escape(each.command)}</code></li>"
        for each, result in drawing.sources
    )
    files = ", ".join(
        f'<a href="{drawing.name}.{kind}">{kind.upper()}</a>' for kind in ("png", "pdf")
    )
    layout = f"of-{len(drawing.panels)}" if drawing.inches == PANEL_INCHES else "wide"
    return f"""<figure id="figure_{drawing.name}" class="{layout}">
<h3>{escape(drawing.title)}</h3><div class="panels">{images}</div>
<figcaption><p>{escape(drawing.caption)} {escape(drawing.remark)}</p>
<ul>{made}<li>This figure as {files}</li></ul>
</figcaption></figure>"""


def _accounts_html(report: Report, figure: str) -> str:
    head, *body = effect_rows(report.effects)
    rows = [f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in body]
    apart = "".join(
        f"<li>{escape(text)}</li>" for text in telling_apart(report.effects) or ["None."]
    )
    return f"""{figure}{_table("effects", head, rows)}
<h3>The manipulations that would tell them apart</h3><ul>{apart}</ul>"""


def page_html(report: Report) -> str:
    page, style = (
        resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css")
    )
    figures = {drawing.name: _figure_html(drawing) for drawing in report.drawings}
    accounts = _accounts_html(report, figures.pop("accounts")) if report.effects else ""
    robust = "".join(figures.pop(name) for name in list(figures) if name.startswith("robustness"))
    sections = {
        "Figures": "".join(figures.values()),
        "Claims": _claim_tables(report),
        "Robustness": robust,
        "Accounts": accounts,
    }
    sections = {title: content for title, content in sections.items() if content}
    return Template(page).substitute(
        style=style,
        version=ennui.__version__,
        tally="".join(
            f'<li class="{standing.split()[0]}"><b>{count}</b> {standing}</li>'
            for standing, count in report.tally.items()
        ),
        caution=escape(CAUTION),
        links="".join(f'<a href="#{title.lower()}">{title}</a> ' for title in sections),
        sections="\n".join(f'<h2 id="{t.lower()}">{t}</h2>{text}' for t, text in sections.items()),
        resamples=f"{RESAMPLES:,}",
        command=escape(report.command),
    )
