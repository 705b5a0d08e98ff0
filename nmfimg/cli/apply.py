"""`nmfimg apply`."""

from pathlib import Path
from typing import Any

import click

from nmfimg.cli import options, types
from nmfimg.cli.stacks import run_on_stack


@click.command(
    cls=options.GroupedCommand, short_help="Find the weights of new data on saved parts or spectra."
)
@click.argument("parts", type=types.PATH)
@click.argument("inputs", nargs=-1, type=types.PATH, metavar="INPUT...")
@options.out_dir("Where the results go.", required=True)
@options.axis
@options.residual
@options.density
@options.force
@options.stack_reading
@options.group("Method", *options.noise)
@options.large_stacks
@options.group("Output", *options.reporting)
def apply(parts: Path, inputs: tuple[Path, ...], **values: Any) -> None:
    """Fit each new image with the parts that `nmfimg parts` saved, which stay as they are.

    PARTS is that command's factors.npz, or its folder. The INPUTs are read as it reads them.

    If PARTS is a result of `nmfimg unmix`, or a CSV like its spectra.csv, the INPUT is a cube, and
    its abundances are written.
    """
    saved = options.factor_file(parts)
    run_on_stack("apply", inputs, values | {"parts": saved})
