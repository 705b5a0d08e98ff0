"""`nmfimg export`."""

from pathlib import Path

import click

from nmfimg.cli import console, options, types


@click.command(
    cls=options.GroupedCommand, short_help="Write saved factors for MATLAB or a spreadsheet."
)
@click.argument("source", type=types.PATH, metavar="FILE.npz")
@click.option(
    "-o",
    "--output",
    type=types.PATH,
    required=True,
    metavar="OUT",
    help="x.mat for MATLAB or Octave; x.csv gives x.W.csv and x.H.csv.",
)
@options.force
@options.group("Reading", options.max_factor_pixels)
@options.group("Output", *options.reporting)
def export(
    source: Path, output: Path, max_pixels: int | None, force: bool, as_json: bool, quiet: bool
) -> None:
    """Write the W and H that `factor --save-factors` or `parts` saved, for other programs.

    The image is W * H + offset. As CSV, an offset other than 0 is a file of its own.
    """
    from nmfimg.outputs.record import Record

    options.refuse(output.suffix.lower() not in (".mat", ".csv"), "-o must end in .mat or .csv.")
    options.check_outputs(output, None, as_json=as_json)
    with console.failing_with_one_line(Record("error", str(source)), as_json=as_json):
        from nmfimg.commands.export import run

        written = run(options.factor_file(source), output, max_pixels, force=force)
        for path in [] if quiet and not as_json else written:
            line = Record("ok", str(source), str(path)).to_json() if as_json else f"wrote {path}"
            console.say(line)
