"""`nmfimg reconstruct`."""

from pathlib import Path

import click

from nmfimg.cli import console, options, types


@click.command(short_help="Rebuild an image from saved factors.")
@click.argument("source", type=types.PATH, metavar="FILE.npz")
@options.output
@options.out_dir("Write here. [default: beside the input]")
@options.frame
@options.max_pixels(None, "Refuse factors of larger images. [default: as in factor and parts]")
@options.force
@options.as_json
@options.quiet
def reconstruct(
    source: Path,
    output: Path | None,
    out_dir: Path | None,
    frame: int | None,
    max_pixels: int | None,
    force: bool,
    as_json: bool,
    quiet: bool,
) -> None:
    """Rebuild the image that `factor --save-factors` wrote, or the images of `parts`.

    The images of `parts` go into a folder, or into one stack if -o names a TIFF.
    """
    options.check_output(output, out_dir)
    options.refuse(
        output == types.STREAM and as_json, "Only one of -o - and --json can have standard output."
    )
    with console.failing_with_one_line(source, as_json=as_json):
        from nmfimg.jobs.reconstruct import run

        written, streamed = run(source, output, out_dir, frame, max_pixels, force=force)
        if streamed:
            console.stream(streamed)
        elif as_json:
            for path in written:
                console.emit(
                    {"status": "ok", "input": str(source), "output": str(path), "error": None}
                )
        elif not quiet:
            console.say(
                f"wrote {written[0]}"
                if len(written) == 1
                else f"wrote {len(written):,} images in {written[0].parent}"
            )
