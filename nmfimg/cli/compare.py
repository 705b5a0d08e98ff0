"""`nmfimg compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from nmfimg import defaults
from nmfimg.cli import console, options, types

if TYPE_CHECKING:
    from nmfimg.report.comparison import Study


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
    help=f"Ranks, or shares of the shorter side. [default: {options.DEFAULT_RANK}]",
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
@options.group(
    "Method",
    click.option(
        "--repeats",
        type=options.COUNT,
        metavar="N",
        help="Timings of each run. [default: 3, or up to 7 to confirm a winner]",
    ),
    *options.tuning,
)
@options.group("Output", options.kkt, *options.reporting)
def compare(
    image: Path,
    ranks: list[int | str] | None,
    inits: list[str] | None,
    solvers: list[str],
    seeds: int,
    repeats: int | None,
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
    options.refuse(repeats and values["max_time"], "Give either --repeats or --max-time.")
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
                image, settings, ranks or [None], solvers, inits, seeds, out_dir, force, repeats
            )
            studies, records, written = run(job, watch)
        if as_json:
            for record in records:
                console.say(record.to_json())
        else:
            console.tell(f"{image}: {records[0].width}×{records[0].height}")
            for conversion in records[0].conversions or ():
                console.tell(f"note: {conversion}")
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


def _print_studies(studies: "Sequence[Study]") -> None:
    from nmfimg.report.chart import chart, psnr_chart, residual_chart
    from nmfimg.report.comparison import by_rank, is_rank_study
    from nmfimg.report.comparison_tables import studies_text
    from nmfimg.report.verdict import verdicts

    width, logs = console.width(), {}
    for study in studies:
        for label, trials, _ in study.contenders:
            words = [label] * (not is_rank_study(studies)) + [f"rank {study.rank}"] * bool(
                studies[1:]
            )
            logs[", ".join(words)] = trials[0].log
    if len(studies) > 1:
        curves = chart("PSNR in dB, against the rank", by_rank(studies, "psnr"), width)
    else:
        curves = psnr_chart(logs, width)
    sections = [studies_text(studies), curves]
    if studies[0].trials[0].log[0].kkt_residual is not None:
        sections.append(residual_chart(logs, width))
    sections += [console.wrapped(verdict, width, hang=0) for verdict in verdicts(studies)]
    for lines in filter(None, sections):
        for line in ("", *lines):
            console.say(line)
