"""Options that several commands share."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from nmfimg import defaults
from nmfimg.cli import types

Command = TypeVar("Command", bound=Callable[..., Any])

_COUNT = click.IntRange(min=1)
_INDEX = click.IntRange(min=0)


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


RANK_HELP = (
    f"The rank, or a share of the shorter side. [default: {defaults.RANK} or 50%, "
    "whichever is smaller]"
)

method = _together(
    click.option("-r", "--rank", type=types.RANK, metavar="K|P%", help=RANK_HELP),
    click.option(
        "--init", type=types.INIT, default=defaults.INIT, show_default=True, help="The start."
    ),
    click.option(
        "--solver",
        type=types.SOLVER,
        default=defaults.SOLVER,
        show_default=True,
        help="Accelerated or textbook ADM.",
    ),
)
tuning = _together(
    click.option(
        "--seed",
        type=_INDEX,
        default=0,
        show_default=True,
        metavar="N",
        help="Seed of every random draw.",
    ),
    click.option(
        "--max-iter",
        type=_COUNT,
        default=defaults.MAX_ITER,
        show_default=True,
        metavar="N",
        help="Most iterations.",
    ),
    click.option(
        "--tol",
        type=types.Number(0),
        default=defaults.TOL,
        show_default=True,
        metavar="DB",
        help="Stop once the PSNR has settled to within this; 0 runs all of --max-iter.",
    ),
    click.option(
        "--max-time",
        type=types.POSITIVE,
        metavar="SECONDS",
        help="Most time for one factorization.",
    ),
    click.option(
        "--alpha",
        type=types.POSITIVE,
        metavar="X",
        help="adm-classic: a fixed penalty for W, for pixels scaled to a maximum of 1.",
    ),
    click.option(
        "--beta",
        type=types.POSITIVE,
        metavar="X",
        help="adm-classic: the same for H. [default: both adapt]",
    ),
    click.option(
        "--gamma",
        type=types.Number(0, defaults.GAMMA, min_open=True),
        metavar="X",
        help=f"adm-classic: the multipliers' step, a pure number. [default: {defaults.GAMMA}]",
    ),
)
color = click.option("--color", is_flag=True, help="Factor in colour instead of gray.")
frame = click.option("--frame", type=_INDEX, metavar="N", help="Which page or frame, from 0.")
reading = _together(
    click.option(
        "--mask",
        type=types.PATH,
        metavar="FILE",
        help="An image of the same size, black where pixels are missing.",
    ),
    frame,
    click.option("--channel", type=_INDEX, metavar="N", help="Which channel, from 0."),
    click.option(
        "--data-range",
        type=types.POSITIVE,
        metavar="X",
        help="PSNR's peak. [default: 255 for 8 bits, else max - min]",
    ),
)
output = click.option(
    "-o",
    "--output",
    type=types.OUTPUT_IMAGE,
    metavar="FILE",
    help="The image to write; - is standard output.",
)
force = click.option("--force", is_flag=True, help="Compute again, and replace what is there.")
quiet = click.option("-q", "--quiet", is_flag=True, help="No progress or summary.")
as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print each record as a line of JSON."
)


def out_dir(help_text: str, *, required: bool = False) -> Callable[[Command], Command]:
    return click.option(
        "--out-dir", type=types.PATH, metavar="DIR", required=required, help=help_text
    )


def max_pixels(
    default: int | None, help_text: str = "Refuse larger inputs."
) -> Callable[[Command], Command]:
    return click.option(
        "--max-pixels", type=_COUNT, default=default, show_default=True, metavar="N", help=help_text
    )


def refuse(condition: object, message: str) -> None:
    if condition:
        raise click.UsageError(message)


def check_settings(values: dict[str, Any], solvers: Sequence[str]) -> None:
    has_constants = any(values[name] for name in ("alpha", "beta", "gamma"))
    refuse(
        has_constants and "adm-classic" not in solvers,
        "--alpha, --beta and --gamma need --solver adm-classic.",
    )
    refuse(values["mask"] == types.STREAM, "--mask needs a file.")


def check_output(path: Path | None, folder: Path | None) -> None:
    refuse(path and folder, "Give either -o or --out-dir.")
    refuse(
        path == types.STREAM and sys.stdout.isatty(),
        "-o - would print an image on the terminal; redirect it.",
    )
