"""The commands that fit data."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ennui.cli.commands import (
    STANDARD_OUTPUT,
    Overwrite,
    Scheduler,
    Workers,
    app,
    export,
    resumable,
)
from ennui.dispatch.progress import showing_progress

FitName = Annotated[str, typer.Argument(metavar="FIT", help="A fit file, or a bundled fit.")]
FitOut = Annotated[
    Path | None, typer.Option("-o", "--out", metavar="FILE", help="The result file.")
]


def _spare_blas_its_threads() -> None:
    """Keep BLAS to one thread from its import on. A fit uses no more, and they spin at first."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@app.command()
def fit(
    fit: FitName,
    out: FitOut = None,
    trials: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Write each trial's values at the estimates.")
    ] = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Fit candidates to each participant's choices, and compare them; by default into FIT.h5."""
    _spare_blas_its_threads()
    with resumable():
        from ennui.exports import check_export
        from ennui.fitting.fits import run_fit, trial_tables
        from ennui.fitting.procedure import Where
        from ennui.fitting.reading import fit_file, read_fit
        from ennui.fitting.results.text import fit_lines
        from ennui.running.sources import result_path

        file = fit_file(fit)
        path = result_path(out, file)
        ready = read_fit(file)
        if trials and trials != STANDARD_OUTPUT:
            check_export(trials, overwrite, needed=[path, Path(fit), *ready.data.table.files])
        with showing_progress(str(path)) as progress:
            result = run_fit(ready, Where(path, progress, workers, overwrite, scheduler))
        if trials:
            export(trial_tables(ready, result), trials, overwrite)
        if trials != STANDARD_OUTPUT:
            print(*fit_lines(result), sep="\n")


@app.command()
def recover(
    fit: FitName,
    out: FitOut = None,
    at_estimates: Annotated[
        bool,
        typer.Option("--at-estimates", help="Simulate at the fitted values, not over the ranges."),
    ] = False,
    workers: Workers = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Fit all candidates to participants simulated from each; by default into FIT_recovery.h5."""
    _spare_blas_its_threads()
    with resumable():
        from ennui.fitting.procedure import Where
        from ennui.fitting.reading import fit_file, read_fit
        from ennui.fitting.recovery import run_recovery
        from ennui.fitting.results.text import fit_lines
        from ennui.running.sources import result_path

        file = fit_file(fit)
        path = result_path(out or f"{file.default_output.stem}_recovery.h5", file)
        ready = read_fit(file)
        with showing_progress(str(path)) as progress:
            where = Where(path, progress, workers, overwrite, scheduler)
            result = run_recovery(ready, where, at_estimates)
        print(*fit_lines(result), sep="\n")
