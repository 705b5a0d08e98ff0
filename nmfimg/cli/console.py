"""Everything that reaches the terminal: results, errors, summaries and progress."""

import io
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nmfimg.errors import UnreadableFiles, advice_on, printable

if TYPE_CHECKING:
    from nmfimg.outputs.record import Record

_OBJECTIVES = {
    "squared": "weighted squared error",
    "poisson": "Kullback-Leibler divergence",
    "robust": "squared error without the outliers",
}
_STOP_REASONS = {
    "converged": "converged",
    "exact": "exact fit",
    "max_iter": "reached --max-iter",
    "max_time": "reached --max-time",
    "stalled": "stalled",
}


def prepare_streams() -> None:
    """Make printing safe for any text, and on a stream that the caller has closed."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            # Or the next file to be opened would get this number, here and in every worker.
            discard(number)
            if number:
                setattr(sys, name, open(number, "w", errors="ignore"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def discard(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    os.set_inheritable(descriptor, True)


def say(line: str, *, err: bool = False) -> None:
    try:
        # Not click.echo: a progress bar redirects `sys.stdout`, to print above itself.
        print(printable(line), file=sys.stderr if err else sys.stdout, flush=True)
    except OSError:
        if not err:
            raise
        discard(sys.stderr.fileno())  # Nobody is listening, which is no reason to stop.


def width() -> int:
    """Of tables and charts."""
    import shutil

    return min(max(shutil.get_terminal_size().columns, 40), 100)


def wrapped(sentence: str, columns: int, hang: int = 2) -> list[str]:
    """Broken between words only, so that a path or an option stays whole."""
    import textwrap

    text = printable(sentence)
    indent = " " * (len(text) - len(text.lstrip()) + hang)
    return textwrap.wrap(
        text, columns, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def tell(sentence: str, *, err: bool = False) -> None:
    """A terminal would break a long line in mid-word. A program gets it as one line."""
    stream, lines = sys.stderr if err else sys.stdout, [sentence]
    with suppress(OSError, ValueError):  # It is no terminal.
        if columns := os.get_terminal_size(stream.fileno()).columns:
            lines = wrapped(sentence, columns)
    for line in lines:
        say(line, err=err)


def error(message: str) -> None:
    tell(f"nmfimg: {message}", err=True)


@contextmanager
def failing_with_one_line(blank: "Record", *, as_json: bool) -> Iterator[None]:
    """Turn any failure into a line naming the input, an error record, and exit code 1."""
    try:
        yield
    except (BrokenPipeError, click.ClickException, click.exceptions.Exit):
        raise
    except Exception as failure:
        record = blank.failed_with(failure)
        if isinstance(failure, UnreadableFiles):
            for path, cause in failure.causes.items():
                error(f"{path}: {cause}")
        else:
            error(f"{record.input}: {record.error}" if record.input else str(record.error))
        if as_json:
            with suppress(OSError):  # Standard output may be what has failed.
                say(record.to_json())
        raise click.exceptions.Exit(1) from failure


def conclude(
    record: "Record", *, as_json: bool, quiet: bool, err: bool = False, remark: str = ""
) -> None:
    """End a run of `factor` or `parts`. With `err`, standard output is taken."""
    if as_json:
        say(record.to_json())
    if record.status == "error":
        logs = [path for path in record.written if path.suffix != ".json"]
        error(f"{record.input}: {record.error}" + "".join(f". Its log is {log}" for log in logs))
        raise click.exceptions.Exit(1)
    if not (as_json or quiet):
        for line in summary(record) + [f"  {remark}"] * bool(remark):
            tell(line, err=err)
        list_written(record.written, err=err)
        for line in _charts(record):
            say(line, err=err)


def _charts(record: "Record") -> list[str]:
    if not (record.log or record.rank_scores):
        return []
    from nmfimg.report.chart import held_out_chart, residual_chart

    return held_out_chart(record.rank_scores, width()) + residual_chart({"": record.log}, width())


def summary(record: "Record") -> list[str]:
    if record.status == "planned":
        return [f"{record.input}: would write {record.output}"]
    if record.status == "unchanged":
        return [f"{record.input}: unchanged (--force computes it again): {record.output}"]
    size, flawless = f"{record.width}×{record.height}", "identical to the input"
    if record.images:
        noun = "band" if (record.settings or {}).get("spectral") else "image"
        # `parts` scores the product, not a picture that could be compared with the input.
        size, flawless = (
            f"{record.images} {noun}{'s' * (record.images > 1)} of {size}",
            "exact to rounding",
        )
    size += f" along axis {record.axis}" if record.axis else ""
    size += f" in {record.dataset}" if record.dataset else ""
    if record.missing_pixels:
        flawless += " where it is known"
    quality = flawless if record.psnr is None else f"PSNR {record.psnr:.2f} dB"
    zeros = "" if record.zero_share is None else f", {record.zero_share:.0%} zeros in the parts"
    work = f"{record.seconds:.2f} s"
    if record.stop_reason:
        work = f"{record.iterations} iterations ({_STOP_REASONS[record.stop_reason]}), {work}"
        work += f", storage ratio {record.storage_ratio:.3g}{zeros}"
    chosen = " (auto)" * bool(record.rank_scores)
    lines = [f"{record.input}: {size}, rank {record.rank}{chosen}, {quality}", f"  {work}"]
    if record.objective is not None and record.settings:
        name = (
            "penalised error"
            if record.settings["sparsity"]
            else _OBJECTIVES[record.settings["loss"]]
        )
        lines.append(f"  {name} {record.objective:.6g}")
    if record.held_out_error is not None:
        lines.append(
            f"  error {record.relative_error:.2%} on the known pixels, "
            f"and {record.held_out_error:.2%} on held-out ones"
        )
    return lines + [f"  note: {note}" for note in notes_on(record)]


def notes_on(record: "Record") -> list[str]:
    """What a user should know of a finished run."""
    notes = list(record.conversions or ())
    if record.stop_reason == "stalled" and record.solver == "adm-classic" and record.settings:
        advice = advice_on("stalled", record.settings)
        notes.append(f"adm-classic stalled before it converged; for a closer fit, {advice}")
    return notes


def list_written(paths: Sequence[Path], *, err: bool = False) -> None:
    for index, path in enumerate(paths):
        say(f"  {'     ' if index else 'wrote'} {path}", err=err)


def passed_over_note(counts: Mapping[str, int]) -> str:
    if not counts:
        return ""
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(counts.items()))
    return f"passed over {sum(counts.values()):,} ({kinds})"


@contextmanager
def progress(*, quiet: bool, total: int | None = None) -> Iterator[Callable[[str], None]]:
    """A function to call after each step. On a terminal, a bar appears if the work takes long."""
    if quiet or not sys.stderr.isatty():
        yield lambda status: None
        return
    from nmfimg.cli.progress import DelayedBar

    bar = DelayedBar(total)
    try:
        yield bar.step
    finally:
        bar.close()
