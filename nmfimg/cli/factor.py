"""`nmfimg factor`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nmfimg import defaults, streams
from nmfimg.cli import console, options, types
from nmfimg.cli.options import refuse
from nmfimg.errors import InputError, describe

if TYPE_CHECKING:
    from nmfimg.commands.factor_job import FactorJob
    from nmfimg.outputs.record import Record
    from nmfimg.outputs.summary import Summary

_JOB_OPTIONS = (
    "output",
    "out_dir",
    "format",
    "log",
    "save_factors",
    "plot",
    "residual",
    "force",
    "dry_run",
)


@click.command(
    cls=options.GroupedCommand,
    short_help="Factor images or folders, and write the reconstructions.",
)
@click.argument("inputs", nargs=-1, type=types.PATH, metavar="INPUT...")
@options.rank(options.DEFAULT_RANK)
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
    "--plot", is_flag=True, help="Also write a figure: the residual, the convergence, W and H."
)
@options.force
@options.group("Reading", *options.reading, options.max_pixels(defaults.MAX_PIXELS))
@options.group(
    "Method",
    *options.noise,
    options.init(defaults.INIT, defaults.INIT),
    options.solver,
    *options.tuning,
)
@options.group(
    "Output",
    click.option(
        "--log",
        type=types.OUTPUT,
        metavar="FILE",
        help="Where the convergence log goes; - is standard output.",
    ),
    click.option("--save-factors", is_flag=True, help="Also write W and H as a .npz file."),
    options.residual,
    options.kkt,
    *options.reporting,
)
@options.group(
    "Batches",
    options.files_from,
    click.option(
        "--format",
        type=types.FORMAT,
        metavar="EXT",
        help="Write png, tif, jpg, webp or bmp. [default: png, or tif where the input needs it]",
    ),
    click.option(
        "--summary",
        type=types.OUTPUT,
        metavar="FILE.csv",
        help="Also write one table, with a row for each input.",
    ),
    click.option("--dry-run", is_flag=True, help="Read and check everything, but fit nothing."),
    click.option(
        "-j",
        "--jobs",
        type=options.COUNT,
        metavar="N",
        help="Workers. [default: as CPUs and memory allow]",
    ),
    options.scheduler,
)
def factor(
    inputs: tuple[Path, ...],
    files_from: Path | None,
    summary: Path | None,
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
    from nmfimg.batch.discover import Inputs, is_folder
    from nmfimg.batch.listing import read_list
    from nmfimg.commands.factor_job import FactorJob
    from nmfimg.outputs.summary import Summary
    from nmfimg.pipeline.settings import Settings

    options.check_inputs(inputs, files_from)
    places = {name: values.pop(name) for name in _JOB_OPTIONS}
    first = inputs[0] if inputs else Path()
    job = FactorJob(first, Settings(**values), **places)
    is_batch = bool(files_from or inputs[1:]) or (first != streams.STANDARD and is_folder(first))
    options.check_settings(values, [values["solver"]])
    options.check_outputs(job.output, job.out_dir, job.log, summary, as_json=as_json)
    refuse(values["rank"] and values["psnr"], "Give either --rank or --psnr.")
    refuse(
        values["color"] and values["loss"] == "poisson",
        "--color mixes the channels, which are then no counts; use --channel with --loss poisson.",
    )
    refuse(jobs and scheduler, "Give either --jobs or --scheduler.")
    _check_places(job, inputs, summary, is_batch=is_batch, is_remote=bool(scheduler))

    with console.failing_with_one_line(job.settings.record(None), as_json=False):
        listed = read_list(files_from) if files_from else []
        read = job.settings.inputs(*inputs, *listed, *[files_from] if files_from else [])
        table = Summary(summary, read, force=job.force) if summary else None
        if is_batch or scheduler:
            from nmfimg.cli.batch import run_batch

            found = Inputs(inputs, listed)
            run_batch(found, job, jobs, scheduler, table, as_json=as_json, quiet=quiet)
        else:
            _run_one(job, table, as_json=as_json, quiet=quiet)


def _run_one(job: "FactorJob", summary: "Summary | None", *, as_json: bool, quiet: bool) -> None:
    def tabulate(record: "Record") -> None:
        if summary and not job.dry_run:
            summary.add(record)
            summary.write()

    blank = job.settings.record(job.source)
    with console.failing_with_one_line(blank, as_json=as_json):
        try:
            with console.progress(quiet=quiet) as watch:
                record = job.unchanged_without_decoding() or job.run(watch)
        except (InputError, OSError) as error:
            tabulate(replace(blank, status="error", error=describe(error)))
            raise
        tabulate(record)
        is_taken = streams.STANDARD in (job.output, job.log, summary and summary.path)
        console.conclude(record, as_json=as_json, quiet=quiet, err=is_taken)


def _check_places(
    job: "FactorJob",
    inputs: tuple[Path, ...],
    summary: Path | None,
    *,
    is_batch: bool,
    is_remote: bool,
) -> None:
    from nmfimg.outputs.names import has_result_name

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
        job.streams_image and (job.save_factors or job.plot or job.residual),
        "--save-factors, --plot and --residual need a file name for -o.",
    )
    refuse(job.format and job.output and job.output.suffix, "Give either --format or -o.")
    if summary and not streams.is_stream(summary):
        is_table = summary.suffix.lower() == ".csv" and not has_result_name(summary)
        refuse(not is_table, "--summary needs a name of its own that ends in .csv.")
        refuse(
            _clashes(summary, [job.log_path, job.path(".ranks.csv")]),
            "--summary needs a name of its own.",
        )
    if job.log and not job.streams_image:
        others = map(
            job.path,
            (
                job.format or ".png",
                ".tif",
                ".json",
                ".npz",
                ".plot.png",
                ".residual.tif",
                ".ranks.csv",
            ),
        )
        taken = [*filter(None, [job.output]), *others]
        refuse(_clashes(job.log, taken), "--log needs a name of its own.")


def _clashes(path: Path, others: list[Path]) -> bool:
    real, *taken = (Path(os.path.realpath(each)) for each in (path, *others))
    return any(real.is_relative_to(other) or other.is_relative_to(real) for other in taken)
