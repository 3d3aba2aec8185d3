"""`ennui reproduce`: the bundled studies, their figures, and the verdicts on the papers' claims."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path

from ennui.dispatch.backlog import Progress
from ennui.errors import BadInput
from ennui.files import exporting
from ennui.papers import (
    arbitration,
    boredom,
    direction,
    explore,
    fatigue,
    forgetting,
    incentive,
    similarity,
)
from ennui.papers.claims import Claim, Finding, judge
from ennui.papers.common import Illustration, experiments
from ennui.papers.page import figure_html, page_html
from ennui.plots.style import compose, save
from ennui.running import run_job
from ennui.store.dataset import load
from ennui.store.folder import Folder
from ennui.study.resolve import prepare

_PARTS = fatigue, boredom, explore, arbitration, forgetting, incentive, similarity, direction
FIGURES: list[Illustration] = [figure for part in _PARTS for figure in part.FIGURES]
CLAIMS: list[Claim] = [claim for part in _PARTS for claim in part.CLAIMS]


def reproduce_papers(
    folder: Path,
    full: bool,
    workers: int | None,
    showing: Callable[[str], contextlib.AbstractContextManager[Progress]],
) -> list[Finding]:
    """Results already in the folder are used again, and unfinished ones are resumed."""
    planned = experiments(full)
    jobs = [
        prepare(each.study, folder / each.file, settings=each.settings) for each in planned.values()
    ]
    for job, path in jobs:
        try:
            Folder(path).earlier_result(job.identity, overwrite=False)
        except BadInput:
            raise BadInput(
                f"{path} holds something else. Move it, or choose another folder with -o."
            ) from None
    for job, path in jobs:
        with showing(path.name) as progress:
            run_job(job, path, workers, progress=progress)
    return write_report(folder, full)


def write_report(folder: Path, full: bool) -> list[Finding]:
    planned, sections = experiments(full), []
    with contextlib.ExitStack() as opened:
        results = {name: opened.enter_context(load(folder / e.file)) for name, e in planned.items()}
        findings = [judge(claim, results[claim.experiment]) for claim in CLAIMS]
        for figure in FIGURES:
            panels = figure.panels(*(results[name] for name in figure.experiments))
            whole = compose(panels, lettered=len(panels) > 1)
            for kind in ("png", "pdf"):
                save(whole, folder / f"{figure.name}.{kind}")
            sources = [(planned[name], results[name]) for name in figure.experiments]
            sections.append(figure_html(figure, panels, sources))
    claims = json.dumps([finding.to_json() for finding in findings], indent=2, ensure_ascii=False)
    for name, text in {
        "claims.json": claims,
        "index.html": page_html(findings, sections, full),
    }.items():
        with exporting(folder / name) as temporary:
            temporary.write_text(text + "\n", encoding="utf-8")
    return findings
