"""`nmfimg parts`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from nmfimg import defaults, streams
from nmfimg.cli import console, options, types


@click.command(
    cls=options.GroupedCommand, short_help="Find the nonnegative parts that many images share."
)
@click.argument("inputs", nargs=-1, type=types.PATH, metavar="INPUT...")
@options.out_dir("Where the results go.", required=True)
@options.rank
@click.option(
    "--axis",
    type=types.AXES,
    metavar="A",
    help="The axis that gives the columns: T, C, Z or a number. [default: the only one]",
)
@click.option("--color", is_flag=True, help="A column holds all three channels.")
@click.option(
    "--sparsity",
    type=types.Number(0, 1),
    default=0.0,
    show_default=True,
    metavar="S",
    help="Higher values make the parts more local.",
)
@click.option(
    "--plot", is_flag=True, help="Also write a figure with sample reconstructions and weights."
)
@options.force
@options.group(
    "Reading",
    options.files_from,
    click.option(
        "--shape",
        type=types.SIZE,
        metavar="WxH",
        help="The picture's size, for a cube saved as a matrix.",
    ),
    click.option(
        "--resize", type=types.SIZE, metavar="WxH", help="Bring every image to this size."
    ),
    *options.reading,
    options.max_pixels(defaults.MAX_STACK_PIXELS, "Refuse more pixels than this in all."),
)
@options.group("Method", options.init, options.solver, *options.tuning)
@options.group("Output", options.kkt, *options.reporting)
def parts(
    inputs: tuple[Path, ...],
    files_from: Path | None,
    out_dir: Path,
    plot: bool,
    force: bool,
    as_json: bool,
    quiet: bool,
    **values: Any,
) -> None:
    """Factor many images together, each as one column, into shared parts and their weights.

    The INPUTs are images and folders, or stacks, cubes and videos. For --rank, the
    shorter side is the number of images, or of pixels if that is smaller.
    """
    from nmfimg.batch.discover import Inputs, stack_files
    from nmfimg.batch.listing import read_list
    from nmfimg.pipeline.settings import Settings

    options.check_inputs(inputs, files_from)
    options.check_settings(values, [values["solver"]])
    options.check_outputs(None, out_dir, as_json=as_json)
    options.refuse(
        any(map(streams.is_stream, inputs)), "parts cannot read standard input or a pipe."
    )
    settings, passed_over = Settings(**values), Counter[str]()
    blank = settings.record(inputs[0] if len(inputs) == 1 else None)
    with console.failing_with_one_line(blank, as_json=as_json):
        with console.progress(quiet=quiet) as watch:
            from nmfimg.commands.parts import PartsJob, run

            listed = read_list(files_from) if files_from else []
            paths = stack_files(Inputs(inputs, listed), passed_over)
            record = run(
                PartsJob((inputs or paths)[0], paths, settings, out_dir, plot, force), watch
            )
        remark = console.passed_over_note(passed_over)
        console.conclude(record, as_json=as_json, quiet=quiet, remark=remark)
