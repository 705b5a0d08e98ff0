"""`nmfimg compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from nmfimg import defaults
from nmfimg.cli import console, options, types

if TYPE_CHECKING:
    from nmfimg.report.comparison import Study

_COLOURS = ("cyan", "yellow", "green", "magenta", "blue", "red")


@click.command(
    cls=options.GroupedCommand, short_help="Compare starts, solvers and ranks on one image."
)
@click.argument("image", type=types.PATH)
@click.option(
    "-r",
    "--rank",
    "ranks",
    type=types.ListOf(types.RANK),
    metavar="K|P%,...",
    help=options.RANK_HELP,
)
@click.option(
    "--init",
    "inits",
    type=types.ListOf(types.INIT),
    metavar="NAME,...",
    help=f"Starts, from {', '.join(defaults.STARTS)}. [default: all; "
    f"{defaults.INIT} if ranks or solvers are compared]",
)
@click.option(
    "--solver",
    "solvers",
    type=types.ListOf(types.SOLVER),
    default=defaults.SOLVER,
    show_default=True,
    metavar="NAME,...",
    help=f"Solvers, from {', '.join(defaults.SOLVERS)}.",
)
@click.option(
    "--seeds",
    type=options.COUNT,
    default=3,
    show_default=True,
    metavar="N",
    help="Runs of each random start.",
)
@options.color
@options.out_dir("Also write tables, logs, curves and a sheet of the pictures here.")
@options.force
@options.group("Reading", *options.reading, options.max_pixels(defaults.MAX_PIXELS))
@options.group("Method", *options.tuning)
@options.group("Output", *options.reporting)
def compare(
    image: Path,
    ranks: list[int | str] | None,
    inits: list[str] | None,
    solvers: list[str],
    seeds: int,
    out_dir: Path | None,
    force: bool,
    as_json: bool,
    quiet: bool,
    **values: Any,
) -> None:
    """Factor IMAGE with each start, solver and rank, and print a table, curves and a verdict.

    Lists are separated by commas and make a grid. Nothing is written without --out-dir.
    """
    from nmfimg.outputs.record import Record
    from nmfimg.pipeline.settings import Settings

    is_study = len(ranks or []) > 1 or len(solvers) > 1
    inits = inits or ([defaults.INIT] if is_study else list(defaults.STARTS))
    options.check_settings(values, solvers)
    options.check_outputs(None, out_dir, as_json=as_json)
    options.refuse(force and not out_dir, "--force needs --out-dir.")
    options.refuse(
        click.get_current_context().get_parameter_source("seeds") is ParameterSource.COMMANDLINE
        and seeds > 1
        and not any(defaults.STARTS[init] for init in inits),
        "--seeds needs a random start in --init: nndsvdar or random.",
    )
    with console.failing_with_one_line(Record("error", str(image)), as_json=as_json):
        with console.progress(quiet=quiet) as watch:
            from nmfimg.commands.compare import CompareJob, run

            settings = Settings(**values)
            job = CompareJob(
                image, settings, ranks or [None], solvers, inits, seeds, out_dir, force
            )
            studies, records, written = run(job, watch)
        if as_json:
            for record in records:
                console.say(record.to_json())
        else:
            console.say(f"{image}: {records[0].width}×{records[0].height}")
            for conversion in records[0].conversions or ():
                console.say(f"note: {conversion}")
            _print_studies(studies)
            console.list_written(() if quiet else written)
    failures = dict.fromkeys(
        f"{image}: from {record.init} at rank {record.rank}, {record.error}"
        for record in records
        if record.error
    )
    for failure in failures:
        console.error(failure)
    raise click.exceptions.Exit(int(bool(failures)))


def _print_studies(studies: "list[Study]") -> None:
    import shutil
    import textwrap

    from nmfimg.report.chart import chart
    from nmfimg.report.comparison import is_rank_study, rank_verdict, studies_text

    def paint(mark: str, index: int) -> str:
        return (
            click.style(mark, fg=_COLOURS[index % len(_COLOURS)]) if console.has_colour() else mark
        )

    if is_rank_study(studies):
        panels = [
            (
                {f"rank {study.rank}": study.trials[0].log for study in studies},
                rank_verdict(studies),
            )
        ]
    else:
        panels = [
            (
                {label: trials[0].log for label, trials, _ in study.contenders},
                (f"At rank {study.rank}, " if len(studies) > 1 else "") + study.verdict(),
            )
            for study in studies
        ]
    width = min(max(shutil.get_terminal_size().columns, 40), 100)
    lines = ["", *studies_text(studies)]
    for curves, verdict in panels:
        lines += [
            "",
            *chart(curves, width, paint),
            "",
            *textwrap.wrap(verdict, width, break_on_hyphens=False),
        ]
    click.echo("\n".join(lines))
