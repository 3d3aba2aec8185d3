"""The commands. Each imports what it needs when it runs, so that --help answers at once."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import ennui
from ennui.cli.progress import duration, resumable, showing_progress
from ennui.errors import BadInput, suggestion

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

StudyName = Annotated[
    str, typer.Argument(metavar="STUDY", help="A TOML file, a bundled study, or a result file.")
]
ResultFile = Annotated[Path, typer.Argument(metavar="FILE", help="A result file.")]
Out = Annotated[
    Path | None,
    typer.Option("-o", "--out", metavar="FILE", help="The result file; by default STUDY.h5."),
]
Seeds = Annotated[int | None, typer.Option(metavar="N", help="Runs per condition.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Set a parameter or a study's key; a list sweeps it."
    ),
]
OwnModel = Annotated[
    str | None, typer.Option(metavar="FILE.py:NAME", help="The model, in place of the study's own.")
]
Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Threads; by default the cores that may be used.")
]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ennui {ennui.__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Simulate normative models of cognitive fatigue and boredom."""


def _settings(given: list[str] | None) -> dict[str, Any]:
    from ennui.study.request import parse_setting

    return dict(map(parse_setting, given or []))


def _report(path: Path) -> bool:
    """Print a result's summary, and say whether any run was flagged."""
    from ennui.analysis.summary import summarise
    from ennui.analysis.tables import printable, summary_lines

    found = summarise(path)
    print(*summary_lines(found), sep="\n", flush=True)
    for note in found.notes():
        print(printable(note), file=sys.stderr)
    return bool(found.notes())


@app.command()
def run(
    study: StudyName,
    out: Out = None,
    seeds: Seeds = None,
    settings: Settings = None,
    workers: Workers = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace what FILE holds.")
    ] = False,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Do share I of N, from 0.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on a Dask cluster.")
    ] = None,
    model: OwnModel = None,
) -> None:
    """Run a study into an HDF5 file, or resume or extend it."""
    with resumable():
        import shlex

        from ennui.running import run_job
        from ennui.study.resolve import prepare

        job, path = prepare(study, out, seeds, _settings(settings), model)
        with showing_progress(str(path)) as progress:
            run_job(job, path, workers, overwrite, shard, scheduler, progress)
        if shard:
            print(f"Shard {shard} is done. When all are: ennui merge {shlex.quote(str(path))}")
        elif _report(path):
            raise typer.Exit(1)


@app.command()
def plan(
    study: StudyName,
    out: Out = None,
    seeds: Seeds = None,
    settings: Settings = None,
    workers: Workers = None,
    model: OwnModel = None,
) -> None:
    """Estimate a study's time, disk and memory from a short trial."""
    import time

    from ennui.limits import in_bytes

    estimate, starting = ennui.plan, time.process_time()  # what the imports took, and will again
    found = estimate(
        study, out, seeds=seeds, settings=_settings(settings), model=model, workers=workers
    )
    short = "; that is too little" if found.peak_disk_bytes > found.free_disk_bytes else ""
    print(
        f"model       {found.model}",
        f"conditions  {found.conditions:,}",
        f"runs        {found.runs:,}",
        f"workers     {found.workers}",
        f"time        {duration(starting + found.seconds)}",
        f"file        {in_bytes(found.file_bytes)}",
        f"disk        {in_bytes(found.peak_disk_bytes)} while joining; "
        f"{in_bytes(found.free_disk_bytes)} is free{short}",
        f"memory      {in_bytes(found.memory_bytes)}",
        f"Estimated from {found.trial_runs:,} trial runs on this machine.",
        sep="\n",
    )


@app.command()
def merge(file: ResultFile) -> None:
    """Join a study's finished shards into its result file."""
    with resumable():
        if _report(ennui.merge(file)):
            raise typer.Exit(1)


@app.command()
def summary(
    file: ResultFile,
    csv: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write CSV; - is standard output.")
    ] = None,
    runs: Annotated[
        bool, typer.Option("--runs", help="A row a run, not a row a condition.")
    ] = False,
) -> None:
    """Outcomes by condition, also of a study that is still running."""
    from ennui.analysis.summary import Outcomes, summarise
    from ennui.analysis.tables import run_lines, write_csv
    from ennui.files import exporting

    if csv is None and runs:
        sys.stdout.writelines(f"{line}\n" for line in run_lines(Outcomes(file).run_tables()))
    elif csv is None:
        _report(file)
    else:
        tables = Outcomes(file).run_tables() if runs else [summarise(file).table()]
        if str(csv) == "-":
            write_csv(tables, sys.stdout)
            return
        with (
            exporting(csv) as temporary,
            temporary.open("w", encoding="utf-8", newline="") as stream,
        ):
            write_csv(tables, stream)


@app.command()
def plot(
    file: ResultFile,
    out: Annotated[
        Path | None,
        typer.Option("-o", "--out", metavar="IMAGE", help="PNG, SVG or PDF; by default FILE.png."),
    ] = None,
) -> None:
    """Draw a result."""
    from ennui.plots.style import check_image_name, save

    image = out or file.with_suffix(".png")
    check_image_name(image)
    save(ennui.plot(file), image)
    print(image)


@app.command()
def reproduce(
    out: Annotated[Path, typer.Option("-o", "--out", metavar="DIR", help="Where to write.")] = Path(
        "reproduction"
    ),
    full: Annotated[
        bool, typer.Option("--full", help="1,000 runs a condition for Li et al.")
    ] = False,
    workers: Workers = None,
) -> None:
    """Reproduce both papers, and test their claims."""
    with resumable():
        from ennui.papers.page import claim_lines
        from ennui.papers.reproduce import reproduce_papers

        findings = reproduce_papers(out, full, workers, showing_progress)
    print(*claim_lines(findings), f"\nFigures and reasons: {out / 'index.html'}", sep="\n")


@app.command()
def models(
    name: Annotated[str | None, typer.Argument(help="A model, or FILE.py:NAME.")] = None,
) -> None:
    """List the models, or one model's parameters and outputs."""
    from ennui.analysis.catalogue import output_rows, parameter_rows
    from ennui.analysis.tables import aligned
    from ennui.models import BUNDLED, find_model

    if name is None:
        print(
            *aligned([[each, find_model(each).description] for each in BUNDLED], left=True),
            sep="\n",
        )
        return
    model = find_model(name)
    print(f"{model.name}, revision {model.revision}: {model.description}")
    for rows in (parameter_rows(model), output_rows(model)):
        print("", *aligned(rows, left=True), sep="\n")


@app.command()
def studies(name: Annotated[str | None, typer.Argument(help="A bundled study.")] = None) -> None:
    """List the bundled studies, or print one to start from."""
    from ennui.analysis.tables import aligned
    from ennui.study.request import bundled_studies

    texts = bundled_studies()
    if name is None:
        rows = [[each, text.splitlines()[0].lstrip("# ")] for each, text in texts.items()]
        print(*aligned(rows, left=True), sep="\n")
    elif name in texts:
        print(texts[name], end="")
    else:
        raise BadInput(f'"{name}" is not a bundled study. {suggestion(name, texts)}')
