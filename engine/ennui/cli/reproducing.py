"""The command that reproduces the papers."""

from pathlib import Path
from typing import Annotated

import typer

from ennui.cli.commands import Overwrite, Workers, app, resumable
from ennui.dispatch.progress import showing_progress

_DEFAULT_FOLDER = Path("reproduction")


@app.command()
def reproduce(
    out: Annotated[
        Path, typer.Option("-o", "--out", metavar="DIR", help="Where to write.")
    ] = _DEFAULT_FOLDER,
    full: Annotated[
        bool, typer.Option("--full", help="1,000 runs a condition of control.")
    ] = False,
    robustness: Annotated[
        bool, typer.Option("--robustness", help="Try each claim over the settings left open.")
    ] = False,
    only: Annotated[
        list[str] | None, typer.Option(metavar="CLAIM", help='A claim\'s id, or "accounts".')
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Test the claims at this value."),
    ] = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Reproduce both papers, test their claims, and compare the accounts of fatigue."""
    with resumable():
        # These bring in xarray and Matplotlib, which other commands should not wait for.
        from ennui.papers.report import report_lines
        from ennui.papers.reproduce import Reproduction

        reproduction = Reproduction(
            out,
            full=full,
            robust=robustness,
            only=only or (),
            assignments=settings or (),
            overwrite=overwrite,
        )
        report = reproduction.run(workers, showing_progress)
    for line in report_lines(report):
        print(line)
    print(f"\nFigures and reasons: {out / 'index.html'}")
