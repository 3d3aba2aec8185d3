"""`ennui reproduce`: the bundled studies, their figures, and the verdicts on the papers' claims."""

import contextlib
import dataclasses
import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import xarray as xr

from ennui.errors import BadInput, note, suggestion
from ennui.exports import check_export, exporting
from ennui.papers import (
    account_effects,
    account_figure,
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
from ennui.papers.experiments import Experiment, ShowProgress, experiments, run_experiments
from ennui.papers.page import page_html
from ennui.papers.panels import PaperFigure
from ennui.papers.report import IMAGE_KINDS, Report, ReportFigure
from ennui.plots.style import PANEL_FONT_POINTS, check_image_name, compose, save
from ennui.store.dataset import load
from ennui.study.settings import parse_setting

# In the order of the report.
_TOPICS = (
    fatigue,
    boredom,
    explore,
    arbitration,
    breaks,
    forgetting,
    incentive,
    similarity,
    direction,
)
FIGURES: list[PaperFigure] = [figure for topic in _TOPICS for figure in topic.FIGURES]
CLAIMS: list[Claim] = [claim for topic in _TOPICS for claim in topic.CLAIMS]

_ACCOUNTS = "accounts"  # a choice of --only, and the name of their figure
_SHARES_FIGURE = "robustness"
_SETTINGS_FIGURE = "robustness_settings"
_KEYS_OF_ANY_STUDY = "seeds", "root_seed", "paired"
_WIDE_INCHES = 5.8, 5.2

_Results = Mapping[str, xr.Dataset]  # by the name of the file


class Reproduction:
    """One use of `ennui reproduce`. Making it checks what is asked for, and `run` does the work.

    `only` names claims, or "accounts". `assignments` are the KEY=VALUE texts of `--set`. With
    either, the papers' figures are left out.
    """

    def __init__(
        self,
        folder: Path,
        *,
        full: bool = False,
        robust: bool = False,
        only: Sequence[str] = (),
        assignments: Sequence[str] = (),
        overwrite: bool = False,
    ) -> None:
        self.folder = folder
        self.full = full
        self.robust = robust
        self.overwrite = overwrite
        self.assignments = assignments
        self.settings = dict(parse_setting(text) for text in assignments)
        self.only = _chosen_names(only)

        everything = not self.only and not self.settings
        self.figures = FIGURES if everything else []
        self.compares_accounts = everything or _ACCOUNTS in self.only
        chosen = [claim for claim in CLAIMS if claim.id in self.only] if self.only else CLAIMS

        usual = experiments(full)
        self.claims = chosen
        if self.settings:
            self.claims = [self._under_settings(claim, usual) for claim in chosen]
        self.planned = self._plan(usual)
        self._refuse_unknown_settings()
        self._refuse_settings_that_claims_compare()
        self._refuse_settings_that_change_a_design()
        self.sampled = self._plan_robustness(usual) if robust else {}

    @property
    def command(self) -> str:
        """The shell command that asks for the same."""
        words = ["ennui", "reproduce"]
        if self.full:
            words.append("--full")
        if self.robust:
            words.append("--robustness")
        for name in self.only:
            words += ["--only", name]
        for text in self.assignments:
            words += ["--set", text]
        return shlex.join(words)

    def run(self, workers: int | None, show_progress: ShowProgress) -> Report:
        """Run the experiments, judge the claims, and write the figures and the page."""
        self._check_outputs()
        to_run = [*self.planned.values(), *self.sampled.values()]
        run_experiments(to_run, self.folder, workers, show_progress, self.overwrite)
        # Results are read lazily, so they stay open until the figures are drawn.
        with contextlib.ExitStack() as opened:
            results = {}
            for experiment in to_run:
                results[experiment.file] = opened.enter_context(load(self.folder / experiment.file))
            report = self._report(results)
            self._write(report)
        return report

    # Planning

    def _under_settings(self, claim: Claim, usual: Mapping[str, Experiment]) -> Claim:
        """Keep those of a claim's experiments that the user's settings leave distinct and possible.

        If none is possible, they are kept, and refused later.
        """
        distinct = claim.experiments_under(self.settings)
        possible = {}
        reasons = {}
        for label, name in distinct.items():
            try:
                usual[name].changed(self._settings_for(usual[name])).prepared()
                possible[label] = name
            except BadInput as error:
                reasons[label] = error
        if possible:
            for label, reason in reasons.items():
                note(f'{claim.id} is not tested under "{label}". {reason}')
        return dataclasses.replace(claim, experiment=possible or distinct, experiments_differ_in=())

    def _plan(self, usual: Mapping[str, Experiment]) -> dict[str, Experiment]:
        """Gather by name the experiments that are needed, each with the user's settings."""
        names: list[str] = []
        for claim in self.claims:
            names += claim.experiments.values()
        for figure in self.figures:
            names += figure.experiments
        if self.compares_accounts:
            names += accounts.EXPERIMENTS
        return {name: usual[name].changed(self._settings_for(usual[name])) for name in names}

    def _plan_robustness(self, usual: Mapping[str, Experiment]) -> dict[str, Experiment]:
        """Cross each claim's default experiment with a sample of what is left open, if any is."""
        sampled = {}
        for name in dict.fromkeys(claim.default_experiment for claim in self.claims):
            experiment = robustness.with_sobol_sample(usual[name], self._settings_for(usual[name]))
            if experiment is not None:
                sampled[name] = experiment
        return sampled

    def _settings_for(self, experiment: Experiment) -> dict[str, Any]:
        """Pick those of the user's settings that an experiment can take."""
        settings = {}
        for key, value in self.settings.items():
            known = [*_KEYS_OF_ANY_STUDY, *experiment.parameter_names()]
            if experiment.parameter_set_by(key) in known:
                settings[key] = value
        return settings

    # Checking, before anything is run

    def _refuse_unknown_settings(self) -> None:
        """Refuse a setting that no planned experiment takes."""
        taken: set[str] = set()
        parameters: list[str] = []
        for experiment in self.planned.values():
            taken.update(self._settings_for(experiment))
            parameters += experiment.parameter_names()
        for key in self.settings:
            if key not in taken:
                hint = suggestion(key, parameters)
                raise BadInput(
                    f'--set: "{key}" is a parameter of no model that is run here. {hint}'
                )

    def _refuse_settings_that_claims_compare(self) -> None:
        """Refuse to fix a parameter whose values a claim compares."""
        for claim in self.claims:
            experiment = self.planned[claim.default_experiment]
            for key in self._settings_for(experiment):
                if experiment.parameter_set_by(key) in claim.compares:
                    raise BadInput(
                        f"--set: the claim {claim.id} compares values of {key}, so that cannot be "
                        "set. Choose other claims with --only."
                    )

    def _refuse_settings_that_change_a_design(self) -> None:
        """Refuse a setting that adds a sweep, or that undoes what the accounts compare."""
        for name, experiment in self.planned.items():
            varied = experiment.varied()
            for key in self._settings_for(experiment):
                if key in varied:
                    raise BadInput(f"--set: a claim is tested at one value of {key}, not several.")
            account = accounts.EXPERIMENTS.get(name)
            if account is None:
                continue
            # Setting a parameter that a manipulation varies drops the conditions' labels.
            if "label" not in varied or self.settings.keys() & {*account.rests_on, account.window}:
                raise BadInput(
                    "--set would undo a manipulation or a mapping of the accounts. Copy and change "
                    f"{experiment.study} instead."
                )

    def _check_outputs(self) -> None:
        """Refuse now, and not after minutes of work, to write over a file of the user's."""
        images = [figure.name for figure in self.figures]
        texts = ["index.html", "claims.json"]
        if self.compares_accounts:
            images.append(_ACCOUNTS)
            texts.append("accounts.json")
        if self.robust:
            images += [_SHARES_FIGURE, _SETTINGS_FIGURE]
        for name in images:
            for kind in IMAGE_KINDS:
                check_image_name(self.folder / f"{name}.{kind}", self.overwrite)
        for name in texts:
            check_export(self.folder / name, self.overwrite)

    # Reporting

    def _report(self, results: _Results) -> Report:
        """Judge the claims and lay out the figures."""
        report = Report(self.command)
        for claim in self.claims:
            report.judgements.append(self._judge(claim, results))
            sample = self.sampled.get(claim.default_experiment)
            if sample is not None:
                tried = robustness.judge_across_sample(claim, sample, results[sample.file])
                report.robustness[claim.id] = tried
        report.paper_figures = [self._paper_figure(figure, results) for figure in self.figures]
        report.robustness_figures = _robustness_figures(list(report.robustness.values()))
        if self.compares_accounts:
            sources = self._sources(list(accounts.EXPERIMENTS), results)
            by_name = {experiment.name: result for experiment, result in sources}
            report.cells = account_effects.find_cells(by_name)
            report.accounts_figure = ReportFigure(
                name=_ACCOUNTS,
                title="The accounts side by side",
                caption=account_figure.caption(),
                panels=account_figure.panels(report.cells),
                sources=sources,
                inches=_WIDE_INCHES,
            )
        return report

    def _judge(self, claim: Claim, results: _Results) -> Judgement:
        """Judge a claim in each of its experiments."""
        findings = {}
        for label, name in claim.experiments.items():
            findings[label] = judge(claim, results[self.planned[name].file])
        return Judgement(claim, findings, as_bundled=not self.settings)

    def _sources(
        self, names: Sequence[str], results: _Results
    ) -> list[tuple[Experiment, xr.Dataset]]:
        """Pair each named experiment with its result."""
        named = [self.planned[name] for name in names]
        return [(experiment, results[experiment.file]) for experiment in named]

    def _paper_figure(self, figure: PaperFigure, results: _Results) -> ReportFigure:
        """Make a figure's panels from the results of its experiments."""
        sources = self._sources(figure.experiments, results)
        panels = figure.panels(*(result for _, result in sources))
        return ReportFigure(figure.name, figure.title, figure.caption, panels, sources)

    @mpl.rc_context({"font.size": PANEL_FONT_POINTS})  # which the report's panels are laid out for
    def _write(self, report: Report) -> None:
        """Write the images, the JSON files and the page."""
        for figure in report.figures:
            lettered = len(figure.panels) > 1
            image = compose(figure.panels, lettered, figure.remark, figure.inches)
            for kind in IMAGE_KINDS:
                save(image, self.folder / f"{figure.name}.{kind}", self.overwrite)

        texts = {"claims.json": _json_text(report.claims_json())}
        if report.cells:
            texts["accounts.json"] = _json_text(account_effects.to_json(report.cells))
        texts["index.html"] = page_html(report)
        for name, text in texts.items():
            with exporting(self.folder / name, self.overwrite) as temporary:
                temporary.write_text(text + "\n", encoding="utf-8")


def _chosen_names(options: Sequence[str]) -> list[str]:
    """Split the values of `--only` at commas, and refuse a name that is not known."""
    names = []
    for option in options:
        names += [name.strip() for name in option.split(",")]
    known = [claim.id for claim in CLAIMS] + [_ACCOUNTS]
    for name in names:
        if name not in known:
            raise BadInput(f'"{name}" is not a claim. {suggestion(name, known)}')
    return names


def _robustness_figures(tried: Sequence[robustness.Robustness]) -> list[ReportFigure]:
    """Lay out the two figures of robustness, leaving out one that has nothing to show."""
    shares = ReportFigure(
        name=_SHARES_FIGURE,
        title="How robust each claim is",
        caption=robustness.SHARES_CAPTION,
        panels=robustness.share_panels(tried),
        inches=_WIDE_INCHES,
    )
    settings = ReportFigure(
        name=_SETTINGS_FIGURE,
        title="The settings that decide them",
        caption=robustness.SETTINGS_CAPTION,
        panels=robustness.setting_panels(tried),
    )
    return [figure for figure in (shares, settings) if figure.panels]


def _json_text(data: Any) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False)
