"""`nmfimg parts`."""

from pathlib import Path
from typing import Any

import click

from nmfimg import defaults
from nmfimg.cli import options, types
from nmfimg.cli.stacks import run_on_stack


@click.command(
    cls=options.GroupedCommand, short_help="Find the nonnegative parts that many images share."
)
@click.argument("inputs", nargs=-1, type=types.PATH, metavar="INPUT...")
@options.out_dir("Where the results go.", required=True)
@options.rank("auto")
@options.axis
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
@options.stack_reading
@options.group(
    "Method",
    *options.noise,
    options.init(None, f"{defaults.INIT}; with --sparsity, spa"),
    options.solver,
    *options.tuning,
)
@options.large_stacks
@options.group("Output", options.residual, options.kkt, *options.reporting)
def parts(inputs: tuple[Path, ...], **values: Any) -> None:
    """Factor many images together, each as one column, into shared parts and their weights.

    The INPUTs are images and folders, or stacks, cubes and videos. For --rank, the
    shorter side is the number of images, or of pixels if that is smaller.
    """
    values["init"] = values["init"] or defaults.start_for(values["sparsity"])
    run_on_stack("parts", inputs, values | {"rank": values["rank"] or "auto"})
