"""`nmfimg reconstruct`."""

from pathlib import Path
from typing import Any

import click

from nmfimg import streams
from nmfimg.cli import console, options, types


@click.command(cls=options.GroupedCommand, short_help="Rebuild an image from saved factors.")
@click.argument("source", type=types.PATH, metavar="FILE.npz")
@options.output
@options.out_dir("Write here. [default: beside the input]")
@options.frame
@click.option(
    "--components",
    type=types.COMPONENTS,
    metavar="LIST",
    help="Only these, counted from 0, largest first: 0-4,7.",
)
@options.force
@options.group("Reading", options.max_factor_pixels)
@options.group("Output", *options.reporting)
def reconstruct(source: Path, as_json: bool, quiet: bool, **values: Any) -> None:
    """Rebuild the image that `factor --save-factors` wrote, or the images of `parts`.

    The images of `parts` go into a folder, or into one stack if -o names a TIFF.
    """
    from nmfimg.outputs.record import Record

    options.check_outputs(values["output"], values["out_dir"], as_json=as_json)
    with console.failing_with_one_line(Record("error", str(source)), as_json=as_json):
        from nmfimg.commands.reconstruct import ReconstructJob, run

        source = options.factor_file(source)
        first, *others = written = run(ReconstructJob(source, **values))
        if as_json:
            for path in written:
                console.say(Record("ok", str(source), str(path)).to_json())
        elif not (quiet or streams.is_stream(first)):
            what = f"{len(written):,} images in {first.parent}" if others else first
            console.say(f"wrote {what}")
