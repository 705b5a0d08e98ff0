"""Options that several commands share, their checks, and a help page that shows them in groups."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from nmfimg import defaults, streams
from nmfimg.cli import types

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

COUNT = click.IntRange(min=1)
_INDEX = click.IntRange(min=0)
DEFAULT_RANK = f"{defaults.RANK} or 50%, whichever is smaller"


class GroupedCommand(click.Command):
    """Its help lists the everyday options first, then each `group`."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {"Options": []}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                groups.setdefault(getattr(option, "group", "Options"), []).append(row)
        for title, rows in groups.items():
            with formatter.section(title):
                formatter.write_dl(rows)


def group(title: str, *options: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for option in reversed(options):
            option(command).__click_params__[-1].group = title  # type: ignore[attr-defined]
        return command

    return apply


def _valued(name: str, kind: Any, metavar: str, help_text: str, default: Any = None) -> Decorator:
    return click.option(
        name, type=kind, metavar=metavar, help=help_text, default=default, show_default=True
    )


def rank(default: str) -> Decorator:
    return click.option(
        "-r",
        "--rank",
        type=types.RANK_OR_AUTO,
        metavar="K|P%|auto",
        help="The rank, a share of the shorter side, or the rank that best predicts held-out "
        f"pixels. [default: {default}]",
    )


noise = (
    click.option(
        "--loss",
        type=click.Choice(defaults.LOSSES),
        default=defaults.LOSS,
        show_default=True,
        help="poisson is for photon counts; robust leaves out hot pixels and moving things.",
    ),
    _valued("--weights", types.PATH, "FILE", "Inverse variances, with 0 for a missing pixel."),
)
density = click.option(
    "--density", is_flag=True, help="It is transmitted light: unmix its optical density."
)
residual = click.option("--residual", is_flag=True, help="Also write input - WH, as a float TIFF.")
axis = click.option(
    "--axis",
    type=types.AXES,
    metavar="A",
    help="The axis that gives the columns: T, C, Z or a number. [default: the only one]",
)


def init(default: str | None, shown: str) -> Decorator:
    help_text = f"How W and H begin. [default: {shown}]"
    return click.option("--init", type=types.INIT, default=default, help=help_text)


solver = click.option(
    "--solver",
    type=types.SOLVER,
    default=defaults.SOLVER,
    show_default=True,
    help="The alternating direction method (ADM), accelerated or as in the textbook.",
)
seed = _valued("--seed", _INDEX, "N", "Seed of every random draw.", 0)
tuning = (
    seed,
    _valued("--max-iter", COUNT, "N", "Most iterations.", defaults.MAX_ITER),
    _valued(
        "--tol",
        types.Number(0),
        "DB",
        "Stop when the last few iterations changed the PSNR by less than this. With 0, all of "
        "--max-iter are run.",
        defaults.TOL,
    ),
    _valued("--max-time", types.POSITIVE, "SECONDS", "Most time for one factorization."),
    _valued(
        "--alpha",
        types.POSITIVE,
        "X",
        "adm-classic: a fixed penalty for W, for pixels scaled to a maximum of 1.",
    ),
    _valued("--beta", types.POSITIVE, "X", "adm-classic: the same for H. [default: both adapt]"),
    _valued(
        "--gamma",
        types.Number(0, defaults.GAMMA, min_open=True),
        "X",
        f"adm-classic: the multipliers' step, a pure number. [default: {defaults.GAMMA}]",
    ),
)
color = click.option("--color", is_flag=True, help="Factor in colour instead of gray.")
frame = _valued("--frame", _INDEX, "N", "Which page or frame, from 0.")
reading = (
    _valued(
        "--mask", types.PATH, "FILE", "An image of the same size, black where pixels are missing."
    ),
    _valued(
        "--holes",
        types.PATH,
        "FILE",
        "The opposite: white, or opaque on a transparent layer, is missing.",
    ),
    click.option(
        "--nodata",
        type=types.SAMPLE_VALUE,
        multiple=True,
        metavar="X",
        help="This value is missing, beside any that the file declares. May be repeated.",
    ),
    _valued(
        "--dataset", str, "NAME", "Which variable, dataset, extension or series, by name or number."
    ),
    frame,
    _valued("--channel", _INDEX, "N", "Which channel, from 0."),
    _valued(
        "--data-range",
        types.POSITIVE,
        "X",
        "PSNR's peak. [default: 255 for 8 bits, else max - min]",
    ),
)
output = click.option(
    "-o",
    "--output",
    type=types.OUTPUT_IMAGE,
    metavar="FILE",
    help="The image to write; - is standard output.",
)
force = click.option("--force", is_flag=True, help="Do it again, and replace what is there.")
kkt = click.option(
    "--kkt",
    is_flag=True,
    help="Log and draw each iteration's distance from the optimality (KKT) conditions.",
)
files_from = _valued(
    "--files-from",
    types.PATH,
    "FILE",
    "More inputs: a path on each line, or as from find -print0. - is standard input.",
)
reporting = (
    click.option("--json", "as_json", is_flag=True, help="Print each record as a line of JSON."),
    click.option("-q", "--quiet", is_flag=True, help="No progress or summary."),
)


def out_dir(help_text: str, *, required: bool = False) -> Decorator:
    return click.option(
        "--out-dir", type=types.PATH, metavar="DIR", required=required, help=help_text
    )


def max_pixels(default: int | None, help_text: str = "Refuse larger inputs.") -> Decorator:
    return _valued("--max-pixels", COUNT, "N", help_text, default)


max_factor_pixels = max_pixels(
    None, "Refuse factors of larger images. [default: as in factor and parts]"
)


scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, such as tcp://HOST:8786."
)
large_stacks = group(
    "Large stacks",
    _valued(
        "--memory",
        types.BYTES,
        "SIZE",
        "Such as 800M or 4G. A larger stack is read in blocks. [default: what is free]",
    ),
    scheduler,
)
stack_reading = group(
    "Reading",
    files_from,
    _valued("--shape", types.SIZE, "WxH", "The picture's size, for a cube saved as a matrix."),
    _valued("--resize", types.SIZE, "WxH", "Bring every image to this size."),
    *reading,
    max_pixels(defaults.MAX_STACK_PIXELS, "Refuse more pixels than this in all."),
)


def refuse(condition: object, message: str) -> None:
    if condition:
        raise click.UsageError(message)


def check_inputs(inputs: Sequence[Path], files_from: Path | None) -> None:
    refuse(not (inputs or files_from), "Missing argument 'INPUT...', or --files-from.")


def check_settings(values: dict[str, Any], solvers: Sequence[str]) -> None:
    has_constants = any(values.get(name) for name in ("alpha", "beta", "gamma"))
    refuse(
        has_constants and "adm-classic" not in solvers,
        "--alpha, --beta and --gamma need --solver adm-classic.",
    )
    refuse(values.get("kkt") and values.get("sparsity"), "Give either --kkt or --sparsity.")
    refuse(values["mask"] and values["holes"], "Give either --mask or --holes.")
    for name in "mask", "holes", "weights":
        refuse(values.get(name) and streams.is_stream(values[name]), f"--{name} needs a file.")
    loss = values.get("loss", defaults.LOSS)
    refuse(values.get("weights") and loss != "squared", f"Give either --weights or --loss {loss}.")
    refuse(values.get("weights") and values.get("resize"), "Give either --weights or --resize.")
    if loss == "poisson":
        refuse(values.get("density"), "Give either --density or --loss poisson.")
        refuse("adm-classic" in solvers, "--solver adm-classic has no --loss poisson.")
        refuse(values.get("sparsity"), "Give either --sparsity or --loss poisson.")
    refuse(
        values.get("color") and values["channel"] is not None, "Give either --color or --channel."
    )


def check_outputs(
    output: Path | None,
    out_dir: Path | None,
    log: Path | None = None,
    summary: Path | None = None,
    *,
    as_json: bool,
) -> None:
    refuse(output and out_dir, "Give either -o or --out-dir.")
    places = {"-o -": output, "--log -": log, "--summary -": summary}
    names = [name for name, place in places.items() if place == streams.STANDARD]
    names += ["--json"] * as_json
    refuse(len(names) > 1, f"Only one of {' and '.join(names)} can have standard output.")
    refuse(
        names and sys.__stdout__ is None,
        f"{''.join(names)} needs standard output, which is closed.",
    )
    refuse(
        output == streams.STANDARD and sys.stdout.isatty(),
        "-o - would print an image on the terminal; redirect it.",
    )


def factor_file(path: Path) -> Path:
    """A folder of results stands for its factors."""
    return path / "factors.npz" if os.path.isdir(path) else path
