"""`nmfimg parts`."""

from pathlib import Path
from typing import Any

import click

from nmfimg import defaults
from nmfimg.cli import console, options, types


@click.command(short_help="Find the nonnegative parts that many images share.")
@click.argument("inputs", nargs=-1, required=True, type=types.PATH, metavar="INPUT...")
@options.out_dir("Where the results go.", required=True)
@options.method
@click.option(
    "--sparsity",
    type=types.Number(0, 1),
    default=0.0,
    show_default=True,
    metavar="S",
    help="Higher values make the parts more local.",
)
@click.option("--resize", type=types.SIZE, metavar="WxH", help="Bring every image to this size.")
@options.tuning
@options.reading
@options.max_pixels(defaults.MAX_STACK_PIXELS, "Refuse more pixels than this in all.")
@click.option(
    "--plot", is_flag=True, help="Also write a figure with sample reconstructions and weights."
)
@options.force
@options.as_json
@options.quiet
def parts(
    inputs: tuple[Path, ...],
    out_dir: Path,
    resize: tuple[int, int] | None,
    plot: bool,
    force: bool,
    as_json: bool,
    quiet: bool,
    **values: Any,
) -> None:
    """Factor many images together, each as one column, into shared parts and their weights.

    The INPUTs are images and folders, or one multi-page TIFF or animation. For --rank, the
    shorter side is the number of images, or of pixels if that is smaller.
    """
    from collections import Counter

    options.check_settings(values, [values["solver"]])
    options.refuse(types.STREAM in inputs, "parts cannot read standard input.")
    passed_over: Counter[str] = Counter()
    with console.failing_with_one_line(inputs[0] if len(inputs) == 1 else None, as_json=as_json):
        with console.progress(quiet=quiet) as watch:
            from nmfimg.jobs.discover import FOLDER_RECORD
            from nmfimg.jobs.parts import PartsJob, run
            from nmfimg.jobs.settings import Settings

            record = run(
                PartsJob(inputs, Settings(**values), out_dir, resize, plot, force),
                passed_over,
                watch,
            )
        if as_json:
            console.emit(record)
        if record["status"] == "error":
            console.report_failure(record, out_dir / "log.csv")
            raise click.exceptions.Exit(1)
        if not (as_json or quiet):
            console.summarise(record)
            if passed_over:
                console.say(f"  {console.passed_over_note(passed_over)}")
            if record["status"] == "ok":
                console.list_written([out_dir / name for name in (*record["files"], FOLDER_RECORD)])
