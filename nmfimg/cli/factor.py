"""`nmfimg factor`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nmfimg import defaults, streams
from nmfimg.cli import console, options, types
from nmfimg.cli.options import refuse

if TYPE_CHECKING:
    from nmfimg.commands.factor_job import FactorJob

_JOB_OPTIONS = ("output", "out_dir", "log", "save_factors", "plot", "force", "dry_run")


@click.command(
    cls=options.GroupedCommand,
    short_help="Factor images or folders, and write the reconstructions.",
)
@click.argument("inputs", nargs=-1, required=True, type=types.PATH, metavar="INPUT...")
@options.rank
@click.option(
    "--psnr",
    type=types.POSITIVE,
    metavar="DB",
    help="Instead of a rank: the smallest that reaches this quality.",
)
@options.color
@options.output
@options.out_dir("Write here, mirroring input folders. [default: beside each input]")
@click.option(
    "--plot", is_flag=True, help="Also write a figure with the residual and the convergence."
)
@options.force
@options.group("Reading", *options.reading, options.max_pixels(defaults.MAX_PIXELS))
@options.group("Method", options.init, options.solver, *options.tuning)
@options.group(
    "Output",
    click.option(
        "--log",
        type=types.OUTPUT,
        metavar="FILE",
        help="Where the convergence log goes; - is standard output.",
    ),
    click.option("--save-factors", is_flag=True, help="Also write W and H as a .npz file."),
    *options.reporting,
)
@options.group(
    "Batches",
    click.option("--dry-run", is_flag=True, help="Read and check everything, but fit nothing."),
    click.option(
        "-j",
        "--jobs",
        type=options.COUNT,
        metavar="N",
        help="Workers. [default: as CPUs and memory allow]",
    ),
    click.option(
        "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, such as tcp://HOST:8786."
    ),
)
def factor(
    inputs: tuple[Path, ...],
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    quiet: bool,
    **values: Any,
) -> None:
    """Factor each image as M ≈ WH, and write the reconstruction, a convergence log and a record.

    An INPUT is an image, a folder of images, or - for standard input. Running the same command
    again does only what is missing or has changed.
    """
    from nmfimg.batch.discover import is_folder
    from nmfimg.commands.factor_job import FactorJob
    from nmfimg.pipeline.settings import Settings

    places = {name: values.pop(name) for name in _JOB_OPTIONS}
    job = FactorJob(inputs[0], Settings(**values), **places)
    is_batch = len(inputs) > 1 or (inputs[0] != streams.STANDARD and is_folder(inputs[0]))
    options.check_settings(values, [values["solver"]])
    options.check_outputs(job.output, job.out_dir, job.log, as_json=as_json)
    refuse(values["rank"] and values["psnr"], "Give either --rank or --psnr.")
    refuse(jobs and scheduler, "Give either --jobs or --scheduler.")
    _check_places(job, inputs, is_batch=is_batch, is_remote=bool(scheduler))

    if is_batch or scheduler:
        from nmfimg.cli.batch import run_batch

        with console.failing_with_one_line(job.settings.record(None), as_json=False):
            run_batch(inputs, job, jobs, scheduler, as_json=as_json, quiet=quiet)
        return
    with console.failing_with_one_line(job.settings.record(job.source), as_json=as_json):
        with console.progress(quiet=quiet) as watch:
            record = job.unchanged_without_decoding() or job.run(watch)
        is_taken = streams.STANDARD in (job.output, job.log)
        console.conclude(record, as_json=as_json, quiet=quiet, err=is_taken)


def _check_places(
    job: "FactorJob", inputs: tuple[Path, ...], *, is_batch: bool, is_remote: bool
) -> None:
    refuse(
        is_batch and (job.output or job.log not in (None, streams.NULL)),
        "-o and --log take a single image; for several, use --out-dir.",
    )
    refuse(is_batch and streams.STANDARD in inputs, "Standard input must be the only input.")
    refuse(
        streams.is_descriptor(job.source) and not (job.output or job.out_dir),
        "Standard input or a pipe needs -o or --out-dir.",
    )
    refuse(
        is_remote and streams.STANDARD in (job.source, job.output, job.log),
        "--scheduler cannot use standard input or output.",
    )
    refuse(
        job.streams_image and (job.save_factors or job.plot),
        "--save-factors and --plot need a file name for -o.",
    )
    if job.log and not job.streams_image:
        others = [
            job.output or job.path(".png"),
            *map(job.path, (".tif", ".json", ".npz", ".plot.png")),
        ]
        log, *taken = (Path(os.path.realpath(path)) for path in (job.log, *others))
        is_clash = any(log.is_relative_to(path) or path.is_relative_to(log) for path in taken)
        refuse(is_clash, "--log needs a name of its own.")
