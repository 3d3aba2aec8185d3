"""The commands. Each imports what it needs when it runs, so that --help answers at once."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import ennui
from ennui.dispatch.progress import duration, showing_progress
from ennui.errors import counted, printable

FLAGGED = 1
INTERRUPTED = 130
STANDARD_OUTPUT = Path("-")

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
Pool = Annotated[
    int | None, typer.Option(metavar="N", help="Store every N seeds as one row of means and SDs.")
]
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
    int | None, typer.Option(metavar="N", help="By default, the cores that may be used.")
]

Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file that is in the output's way.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on a Dask cluster.")]


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    """Answer an interruption by saying how to go on."""
    try:
        yield
    except KeyboardInterrupt:
        print(
            "Interrupted. Finished runs are kept: run the same command again to resume.",
            file=sys.stderr,
        )
        raise typer.Exit(INTERRUPTED) from None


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


def parsed(given: list[str] | None) -> dict[str, Any]:
    """Read each KEY=VALUE that --set was given."""
    from ennui.study.settings import parse_setting

    return dict(map(parse_setting, given or []))


def _print_summary(path: Path) -> bool:
    """Print a result's summary, and say whether any run was flagged."""
    from ennui.reports import summary_text

    lines, notes = summary_text(path)
    print(*lines, sep="\n", flush=True)
    for note in notes:
        print(printable(note), file=sys.stderr)
    return bool(notes)


def export(tables: Iterable[Any], csv: Path, overwrite: bool) -> None:
    """Write a table, which comes in pieces, to a CSV file or to standard output."""
    from ennui.analysis.tables import write_csv
    from ennui.exports import exporting

    if csv == STANDARD_OUTPUT:
        write_csv(tables, sys.stdout)
        return
    with (
        exporting(csv, overwrite) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as stream,
    ):
        write_csv(tables, stream)


@app.command()
def run(
    study: StudyName,
    out: Out = None,
    seeds: Seeds = None,
    pool: Pool = None,
    settings: Settings = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Do share I of N, from 0.")
    ] = None,
    scheduler: Scheduler = None,
    model: OwnModel = None,
) -> None:
    """Run a study into an HDF5 file, or resume or extend it."""
    with resumable():
        import shlex

        from ennui.running.sources import prepare
        from ennui.running.to_file import run_study

        ready, path = prepare(study, out, seeds, parsed(settings), model, pool)
        with showing_progress(str(path)) as progress:
            run_study(ready, path, progress, workers, overwrite, shard, scheduler)
        if shard:
            print(f"Shard {shard} is done. When all are: ennui merge {shlex.quote(str(path))}")
        elif _print_summary(path):
            raise typer.Exit(FLAGGED)


@app.command()
def plan(
    study: StudyName,
    out: Out = None,
    seeds: Seeds = None,
    pool: Pool = None,
    settings: Settings = None,
    workers: Workers = None,
    model: OwnModel = None,
) -> None:
    """Estimate a study's time, disk and memory from a short trial."""
    import time

    from ennui.limits import in_bytes

    make_plan = ennui.plan  # which imports the engine
    import_seconds = time.thread_time()  # a run will take as long to start
    found = make_plan(
        study, out, seeds=seeds, pool=pool, settings=parsed(settings), model=model, workers=workers
    )
    total_time = duration(import_seconds + found.loading_seconds + found.seconds)
    if found.advice and found.storing_seconds > found.seconds / 3:
        total_time += f", of which storing takes {found.storing_seconds / found.seconds:.0%}"
    pools = f", in {counted(found.pools, 'pool')}" if found.pools else ""
    method = f"Estimated from {found.trial_runs:,} trial runs on this machine."
    if found.is_lower_bound:
        total_time = f"at least {total_time}"
        method += " Others took too long to wait for."
    disk = f"{in_bytes(found.peak_disk_bytes)} while joining; "
    disk += f"{in_bytes(found.free_disk_bytes)} is free"
    if found.peak_disk_bytes > found.free_disk_bytes:
        disk += "; that is too little"
    print(
        f"model       {found.model}",
        f"conditions  {found.conditions:,}",
        f"runs        {found.runs:,}{pools}",
        f"workers     {found.workers}",
        f"time        {total_time}",
        f"file        {in_bytes(found.file_bytes)}",
        f"disk        {disk}",
        f"memory      {in_bytes(found.memory_bytes)}",
        method,
        sep="\n",
    )
    if found.advice:
        print(found.advice)


@app.command()
def merge(file: ResultFile) -> None:
    """Join a study's finished shards into its result file."""
    with resumable():
        if _print_summary(ennui.merge(file)):
            raise typer.Exit(FLAGGED)


@app.command()
def summary(
    file: ResultFile,
    csv: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write CSV; - is standard output.")
    ] = None,
    runs: Annotated[
        bool, typer.Option("--runs", help="A row a run, not a row a condition.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Outcomes by condition, also of a study that is still running; or a fit's estimates."""
    from ennui.analysis.tables import run_lines
    from ennui.exports import check_export
    from ennui.reports import row_tables, summary_table

    if csv is not None:
        if csv != STANDARD_OUTPUT:
            check_export(csv, overwrite, needed=[file])
        tables = row_tables(file) if runs else [summary_table(file)]
        export(tables, csv, overwrite)
    elif runs:
        sys.stdout.writelines(f"{line}\n" for line in run_lines(row_tables(file)))
    else:
        _print_summary(file)


@app.command()
def plot(
    file: ResultFile,
    out: Annotated[
        Path | None,
        typer.Option("-o", "--out", metavar="IMAGE", help="PNG, SVG or PDF; by default FILE.png."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw a result."""
    from ennui.plots.style import check_image_name, save

    image = out or file.with_suffix(".png")
    check_image_name(image, overwrite, needed=[file])
    save(ennui.plot(file), image, overwrite)
    print(image)


@app.command()
def sensitivity(
    file: ResultFile,
    out: Annotated[
        Path | None, typer.Option("-o", "--out", metavar="IMAGE", help="Draw them too.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Sobol indices of each outcome, from a study with a Saltelli sample."""
    from ennui.analysis.answers import sensitivity_lines
    from ennui.plots.style import check_image_name, save

    if out:
        check_image_name(out, overwrite, needed=[file])
    answer = ennui.sensitivity(file)
    print(*sensitivity_lines(answer), sep="\n")
    if out:
        save(ennui.plot(answer), out, overwrite)


@app.command()
def models(
    name: Annotated[str | None, typer.Argument(help="A model, or FILE.py:NAME.")] = None,
    source: Annotated[
        bool, typer.Option("--source", help="Print its declaration; with no NAME, an example.")
    ] = False,
) -> None:
    """List the models, or one model's parameters and outputs."""
    if source:
        from ennui.models import source_of

        print(source_of(name), end="")
    else:
        print(ennui.list_models() if name is None else ennui.describe_model(name))


@app.command()
def studies(
    name: Annotated[str | None, typer.Argument(help="A bundled study or fit.")] = None,
) -> None:
    """List the bundled studies and fits, or print one to start from."""
    print(ennui.list_studies() if name is None else ennui.show_study(name).rstrip("\n"))
