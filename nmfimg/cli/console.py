"""Everything that reaches the terminal: results, errors, summaries and progress."""

import io
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click

from nmfimg.errors import advice_on, describe, printable

_STOP_REASONS = {
    "converged": "converged",
    "exact": "exact fit",
    "max_iter": "reached --max-iter",
    "max_time": "reached --max-time",
    "stalled": "stalled",
}


def prepare_streams() -> None:
    """Make printing safe for any text, and on a stream that the caller has closed."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def has_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def say(line: str, *, err: bool = False) -> None:
    # Not click.echo: a progress bar redirects `sys.stdout`, to print above itself.
    print(printable(line), file=sys.stderr if err else sys.stdout, flush=True)


def error(message: str) -> None:
    say(f"nmfimg: {message}", err=True)


def report_failure(record: Mapping[str, Any], log: object) -> None:
    has_log = log and record["stop_reason"] and str(log) != "-"
    error(f"{record['input']}: {record['error']}" + (f". Its log is {log}" if has_log else ""))


def emit(record: Mapping[str, Any]) -> None:
    import json

    say(json.dumps(record, allow_nan=False))


def stream(data: bytes) -> None:
    # One write may be cut short without an error when the reader has gone.
    view = memoryview(data)
    while view:
        view = view[sys.stdout.buffer.write(view) :]
    sys.stdout.buffer.flush()


@contextmanager
def failing_with_one_line(subject: object = None, *, as_json: bool = False) -> Iterator[None]:
    """Turn any failure into a line naming `subject`, and exit code 1."""
    try:
        yield
    except (BrokenPipeError, click.ClickException, click.exceptions.Exit):
        raise
    except Exception as failure:
        if as_json:
            emit(
                {
                    "status": "error",
                    "input": subject and str(subject),
                    "output": None,
                    "error": describe(failure),
                }
            )
        for name, cause in getattr(failure, "faults", {subject: describe(failure)}).items():
            error(f"{name}: {cause}" if name else cause)
        raise click.exceptions.Exit(1) from failure


def summarise(record: Mapping[str, Any], *, err: bool = False) -> None:
    """The few lines that end a run of `factor` or `parts`."""
    if record["status"] != "ok":
        state = (
            "would write"
            if record["status"] == "planned"
            else "unchanged (--force computes it again):"
        )
        say(f"{record['input']}: {state} {record['output']}", err=err)
        return
    size = f"{record['width']}×{record['height']}"
    if "images" in record:
        size = f"{record['images']} images of {size}"
    # `parts` scores the product, not a picture that could be compared with the input.
    flawless = "exact to rounding" if "images" in record else "identical to the input"
    if any(note.endswith("missing pixels filled") for note in record["conversions"]):
        flawless += " where it is known"
    quality = flawless if record["psnr"] is None else f"PSNR {record['psnr']:.2f} dB"
    lines = [
        f"{record['input']}: {size}, rank {record['rank']}, {quality}",
        f"  {record['iterations']} iterations ({_STOP_REASONS[record['stop_reason']]}), "
        f"{record['seconds']:.2f} s, "
        f"storage ratio {record['storage_ratio']:.3g}",
    ]
    if "zero_share" in record:
        lines[-1] += f", {record['zero_share']:.0%} zeros in the parts"
    lines += [f"  note: {note}" for note in notes_on(record)]
    for line in lines:
        say(line, err=err)


def notes_on(record: Mapping[str, Any]) -> list[str]:
    """What a user should know of a finished run."""
    notes = list(record["conversions"])
    if record["stop_reason"] == "stalled" and record["solver"] == "adm-classic":
        advice = advice_on("stalled", record["settings"])
        notes.append(f"adm-classic stalled before it converged; for a closer fit, {advice}")
    return notes


def list_written(paths: list[Any], *, err: bool = False) -> None:
    for index, path in enumerate(paths):
        say(f"  {'     ' if index else 'wrote'} {path}", err=err)


def passed_over_note(counts: Mapping[str, int]) -> str:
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
