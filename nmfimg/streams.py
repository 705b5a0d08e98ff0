"""Files that may be streams: standard input and output, pipes and devices."""

import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from nmfimg.errors import InputError, blaming

STANDARD = Path("-")
"""Standard input or output."""
NULL = Path(os.devnull)


def is_stream(path: Path) -> bool:
    """Whether the name says nothing of where the bytes come from, or go to."""
    return path == NULL or is_descriptor(path) or _kind(path) in (stat.S_IFIFO, stat.S_IFCHR)


def is_descriptor(path: Path) -> bool:
    """Whether it stands for a file that the shell has opened."""
    is_standard = str(path) in ("-", "/dev/stdin", "/dev/stdout", "/dev/stderr")
    return is_standard or os.path.dirname(path) in ("/dev/fd", "/proc/self/fd")


@contextmanager
def open_input(path: Path) -> Iterator[BinaryIO]:
    """A seekable file. A pipe is read into memory."""
    if path == STANDARD:
        if sys.stdin is None:
            raise InputError("standard input is closed")
        yield io.BytesIO(sys.stdin.buffer.read())
        return
    with path.open("rb") as file:
        yield file if file.seekable() else io.BytesIO(file.read())


def write_stream(path: Path, data: bytes) -> None:
    if path != STANDARD:
        # Appending, because /dev/stderr may stand for a file that holds earlier output.
        with blaming(f"cannot write {path}"), path.open("ab") as file:
            file.write(data)
        return
    # One write may be cut short without an error when the reader has gone.
    view = memoryview(data)
    while view:
        view = view[sys.stdout.buffer.write(view) :]
    sys.stdout.buffer.flush()


def regular_file(path: Path, *, is_output: bool = False) -> os.stat_result | None:
    """The regular file behind a name, be it through a link or a shell's redirection."""
    standard = sys.stdout if is_output else sys.stdin
    with suppress(OSError, AttributeError):  # Absent, closed, or not a real file.
        status = os.stat(standard.fileno() if path == STANDARD else path)
        return status if stat.S_ISREG(status.st_mode) else None
    return None


def _kind(path: Path) -> int | None:
    try:
        return stat.S_IFMT(path.stat().st_mode)
    except OSError:
        return None
