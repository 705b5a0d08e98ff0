"""`nmfimg factor`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nmfimg import defaults
from nmfimg.cli import console, options, types
from nmfimg.cli.options import refuse
from nmfimg.cli.types import STREAM

if TYPE_CHECKING:
    from nmfimg.jobs.plan import Job


@click.command(short_help="Factor images or folders, and write the reconstructions.")
@click.argument("inputs", nargs=-1, required=True, type=types.PATH, metavar="INPUT...")
@options.method
@click.option(
    "--psnr",
    type=types.POSITIVE,
    metavar="DB",
    help="Instead of a rank: the smallest that reaches this quality.",
)
@options.tuning
@options.color
@options.reading
@options.max_pixels(defaults.MAX_PIXELS)
@options.output
@options.out_dir("Write here, mirroring input folders. [default: beside each input]")
@click.option(
    "--log",
    type=types.PATH,
    metavar="FILE",
    help="Where the convergence log goes; - is standard output.",
)
@click.option("--save-factors", is_flag=True, help="Also write W and H as a .npz file.")
@click.option(
    "--plot", is_flag=True, help="Also write a figure with the residual and the convergence."
)
@options.force
@click.option("--dry-run", is_flag=True, help="List what would be done.")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Workers. [default: as CPUs and memory allow]",
)
@click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, such as tcp://HOST:8786."
)
@options.as_json
@options.quiet
def factor(
    inputs: tuple[Path, ...],
    jobs: int | None,
    scheduler: str | None,
    dry_run: bool,
    as_json: bool,
    quiet: bool,
    **values: Any,
) -> None:
    """Factor each image as M ≈ WH, and write the reconstruction, a convergence log and a record.

    An INPUT is an image, a folder of images, or - for standard input. Running the same command
    again does only what is missing or has changed.
    """
    from nmfimg.jobs.plan import Job
    from nmfimg.jobs.settings import Settings

    places = {
        name: values.pop(name)
        for name in ("output", "out_dir", "log", "save_factors", "plot", "force")
    }
    options.check_settings(values, [values["solver"]])
    refuse(values["rank"] and values["psnr"], "Give either --rank or --psnr.")
    refuse(jobs and scheduler, "Give either --jobs or --scheduler.")
    job = Job(inputs[0], Settings(**values), **places)
    is_batch = len(inputs) > 1 or (inputs[0] != STREAM and os.path.isdir(inputs[0]))
    _check_places(job, inputs, is_batch=is_batch, as_json=as_json)
    refuse(
        scheduler and STREAM in (job.source, job.output, job.log),
        "--scheduler cannot use standard input or output.",
    )

    if is_batch or scheduler or dry_run:
        from nmfimg.cli.batch import run_batch

        with console.failing_with_one_line():
            has_failed = run_batch(
                inputs, job, jobs, scheduler, dry_run=dry_run, as_json=as_json, quiet=quiet
            )
    else:
        with console.failing_with_one_line(job.source):
            has_failed = _run_one(job, as_json=as_json, quiet=quiet)
    raise click.exceptions.Exit(int(has_failed))


def _check_places(job: "Job", inputs: tuple[Path, ...], *, is_batch: bool, as_json: bool) -> None:
    options.check_output(job.output, job.out_dir)
    refuse(
        is_batch and (job.output or job.log),
        "-o and --log take a single image; for several, use --out-dir.",
    )
    refuse(is_batch and STREAM in inputs, "Standard input must be the only input.")
    refuse(
        job.source == STREAM and not (job.output or job.out_dir),
        "Standard input needs -o or --out-dir.",
    )
    refuse(
        [job.output == STREAM, job.log == STREAM, as_json].count(True) > 1,
        "Only one of -o -, --log - and --json can have standard output.",
    )
    refuse(
        job.output == STREAM and (job.save_factors or job.plot),
        "--save-factors and --plot need a file name for -o.",
    )
    if job.log and job.output != STREAM:
        others = [job.image_path(".png"), *map(job.path, (".tif", ".json", ".npz", ".plot.png"))]
        refuse(
            os.path.realpath(job.log) in map(os.path.realpath, others),
            "--log needs a name of its own.",
        )


def _run_one(job: "Job", *, as_json: bool, quiet: bool) -> bool:
    streamed = None
    try:
        record = job.unchanged_without_decoding()
        if record is None:
            with console.progress(quiet=quiet) as watch:
                from nmfimg.jobs.factor import run

                record, streamed = run(job, watch)
    except Exception as error:
        record = job.failure(error)
    if record["status"] == "error":
        console.report_failure(record, job.log_path())
    if streamed:
        console.stream(streamed)
    if as_json:
        console.emit(record)
    elif not quiet and record["status"] != "error":
        console.summarise(record, err=bool(streamed))
        if record["status"] == "ok":
            console.list_written(job.written(record), err=bool(streamed))
    return bool(record["status"] == "error")
