"""`nmfimg unmix`."""

from pathlib import Path
from typing import Any

import click

from nmfimg.cli import options, types
from nmfimg.cli.stacks import run_on_stack


@click.command(cls=options.GroupedCommand, short_help="Find the pure materials in a spectral cube.")
@click.argument("inputs", nargs=-1, type=types.PATH, metavar="CUBE")
@click.option(
    "-r", "--rank", type=options.COUNT, required=True, metavar="K", help="The number of materials."
)
@options.out_dir("Where the results go.", required=True)
@options.axis
@options.density
@options.force
@options.stack_reading
@options.group("Method", options.seed)
@options.group("Output", options.residual, *options.reporting)
def unmix(inputs: tuple[Path, ...], **values: Any) -> None:
    """Find the spectrum of each material in CUBE, and a map of its share of each pixel.

    CUBE is a hyperspectral scene, a lambda stack or a colour picture; or a file for each band.
    """
    run_on_stack("unmix", inputs, values | {"spectral": True})
