"""`ennui reproduce`: the bundled studies, their figures, and the verdicts on the papers' claims."""

import contextlib
import functools
import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xarray as xr

from ennui.errors import BadInput, suggestion
from ennui.exports import check_export, exporting
from ennui.models import find_model
from ennui.papers import (
    accounts,
    arbitration,
    boredom,
    breaks,
    direction,
    explore,
    fatigue,
    forgetting,
    incentive,
    robustness,
    similarity,
)
from ennui.papers.claims import Claim, Judgement, judge
from ennui.papers.experiments import Experiment, Showing, experiments, run_experiments
from ennui.papers.page import page_html
from ennui.papers.panels import PaperFigure
from ennui.papers.report import Report, ReportFigure
from ennui.plots.style import check_image_name, compose, save
from ennui.store.dataset import load
from ennui.study.keys import Keys
from ennui.study.settings import parse_setting

_TOPICS = (
    *(fatigue, boredom, explore, arbitration, breaks),
    *(forgetting, incentive, similarity, direction),
)
FIGURES: list[PaperFigure] = [figure for part in _TOPICS for figure in part.FIGURES]
CLAIMS: list[Claim] = [claim for part in _TOPICS for claim in part.CLAIMS]
ACCOUNTS = "accounts"
_OF_ANY_STUDY = "seeds", "root_seed", "paired"
_ROBUSTNESS = (
    f"Each claim at {robustness.SETTINGS} settings of what its paper leaves out, from a Sobol "
    "sample. Beside a bar is the one cut through one setting that goes best with its holding."
)
_DECIDED = "Each point is one setting, coloured by its verdict as above. The line is the margin."
_WIDE_INCHES = 5.8, 5.2


@dataclass
class Reproduction:
    """What is asked for. With `only` or `assignments`, the papers' figures are left out."""

    folder: Path
    full: bool = False
    robust: bool = False
    only: Sequence[str] = ()
    assignments: Sequence[str] = ()
    overwrite: bool = False
    settings: dict[str, Any] = field(init=False)

    def __post_init__(self) -> None:
        self.settings = dict(map(parse_setting, self.assignments))
        self.only = [name.strip() for given in self.only for name in given.split(",")]
        known = [*(claim.id for claim in CLAIMS), ACCOUNTS]
        if unknown := [name for name in self.only if name not in known]:
            raise BadInput(f'"{unknown[0]}" is not a claim. {suggestion(unknown[0], known)}')
        self.claims = [claim for claim in CLAIMS if not self.only or claim.id in self.only]
        self.compares_accounts = ACCOUNTS in self.only or not (self.only or self.settings)
        self.figures = [] if self.only or self.settings else FIGURES
        usual = experiments(self.full)
        names = [name for claim in self.claims for name in self._experiments_of(claim).values()]
        names += [name for figure in self.figures for name in figure.experiments]
        names += [account.experiment for account in accounts.ACCOUNTS if self.compares_accounts]
        self.planned = {
            n: usual[n].changed(self._settings_of(usual[n])) for n in dict.fromkeys(names)
        }
        self._check_settings()
        firsts = dict.fromkeys(self._first(claim) for claim in self.claims if self.robust)
        each = {n: robustness.sampled(usual[n], self._settings_of(usual[n])) for n in firsts}
        self.sampled = {name: experiment for name, experiment in each.items() if experiment}

    def _first(self, claim: Claim) -> str:
        return next(iter(claim.experiments.values()))

    def _experiments_of(self, claim: Claim) -> dict[str, str]:
        return {"": self._first(claim)} if claim.turns_on in self.settings else claim.experiments

    def _settings_of(self, experiment: Experiment) -> dict[str, Any]:
        """Those that its model has."""
        model = find_model(experiment.model)
        known = {*_OF_ANY_STUDY, *(parameter.name for parameter in model.parameters)}
        return {k: v for k, v in self.settings.items() if Keys(model, []).whole(k) in known}

    def _check_settings(self) -> None:
        models = [find_model(each.model) for each in self.planned.values()]
        for key in self.settings:
            if not any(key in self._settings_of(each) for each in self.planned.values()):
                hint = suggestion(key, (p.name for model in models for p in model.parameters))
                raise BadInput(
                    f'--set: "{key}" is a parameter of no model that is run here. {hint}'
                )
        for claim in self.claims:
            experiment = self.planned[self._first(claim)]
            asked, keys = self._settings_of(experiment), Keys(find_model(experiment.model), [])
            if lost := [key for key in asked if keys.whole(key) in claim.compares]:
                raise BadInput(
                    f"--set: the claim {claim.id} compares values of {lost[0]}, so that cannot be "
                    "set. Choose other claims with --only."
                )
        for name, each in self.planned.items():
            asked, varying = self._settings_of(each), each.prepared().design.coordinates
            if swept := [key for key in asked if key in varying]:
                raise BadInput(f"--set: a claim is tested at one value of {swept[0]}, not several.")
            labelled = "label" in experiments()[name].prepared().design.coordinates
            if name.startswith(ACCOUNTS) and labelled and "label" not in varying:
                raise BadInput(f"--set would undo a manipulation. Copy and change {name} instead.")

    @property
    def command(self) -> str:
        words = ["ennui", "reproduce", *["--full"] * self.full, *["--robustness"] * self.robust]
        words += [word for name in self.only for word in ("--only", name)]
        return shlex.join(words + [word for text in self.assignments for word in ("--set", text)])

    def run(self, workers: int | None, showing: Showing) -> Report:
        images = [figure.name for figure in self.figures] + [ACCOUNTS] * self.compares_accounts
        for name in images + ["robustness", "robustness_settings"] * self.robust:
            for kind in ("png", "pdf"):
                check_image_name(self.folder / f"{name}.{kind}", self.overwrite)
        for name in ["index.html", "claims.json"] + ["accounts.json"] * self.compares_accounts:
            check_export(self.folder / name, self.overwrite)
        planned = [*self.planned.values(), *self.sampled.values()]
        run_experiments(planned, self.folder, workers, showing, self.overwrite)
        with contextlib.ExitStack() as opened:
            report = self._report(
                functools.cache(lambda file: opened.enter_context(load(self.folder / file)))
            )
            self._write(report)
        return report

    def _report(self, read: Callable[[str], xr.Dataset]) -> Report:
        results = {name: read(each.file) for name, each in self.planned.items()}
        report = Report(self.command)
        for claim in self.claims:
            each = {
                k: judge(claim, results[name]) for k, name in self._experiments_of(claim).items()
            }
            report.judgements.append(Judgement(claim, each, as_bundled=not self.settings))
            if sample := self.sampled.get(self._first(claim)):
                report.tried[claim.id] = robustness.try_claim(claim, sample, read(sample.file))

        def sources(names: Sequence[str]) -> list[tuple[Experiment, xr.Dataset]]:
            return [(self.planned[name], results[name]) for name in names]

        for figure in self.figures:
            panels = figure.panels(*(results[name] for name in figure.experiments))
            made = sources(figure.experiments)
            report.drawings.append(
                ReportFigure(figure.name, figure.title, figure.caption, panels, made)
            )
        if self.compares_accounts:
            report.effects = accounts.find_effects(results)
            panels, title = accounts.panels(report.effects), "The accounts side by side"
            made = sources([account.experiment for account in accounts.ACCOUNTS])
            report.drawings.append(
                ReportFigure(ACCOUNTS, title, accounts.CAPTION, panels, made, _WIDE_INCHES)
            )
        if tried := list(report.tried.values()):
            panels, title = robustness.share_panels(tried), "How robust each claim is"
            report.drawings.append(
                ReportFigure("robustness", title, _ROBUSTNESS, panels, [], _WIDE_INCHES)
            )
        if panels := robustness.setting_panels(tried):
            title = "The settings that decide them"
            report.drawings.append(ReportFigure("robustness_settings", title, _DECIDED, panels, []))
        return report

    def _write(self, report: Report) -> None:
        for drawing in report.drawings:
            whole = compose(drawing.panels, len(drawing.panels) > 1, drawing.remark, drawing.inches)
            for kind in ("png", "pdf"):
                save(whole, self.folder / f"{drawing.name}.{kind}", self.overwrite)
        data: Mapping[str, Any] = {
            "claims.json": report.claims_json(),
            **({"accounts.json": accounts.to_json(report.effects)} if report.effects else {}),
        }
        texts = {
            name: json.dumps(each, indent=2, ensure_ascii=False) for name, each in data.items()
        }
        for name, text in (texts | {"index.html": page_html(report)}).items():
            with exporting(self.folder / name, self.overwrite) as temporary:
                temporary.write_text(text + "\n", encoding="utf-8")
