"""Failures that a user can mend, bugs of ours, and how either is put into words."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

TRACEBACK_VARIABLE = "NMFIMG_TRACEBACK"


class InputError(Exception):
    """A file, or the way it was asked for, cannot be used. The message names the cause."""


class Overflow(InputError, ValueError):
    """Values too large for their float type, which only a finished fit shows."""


class NotInBlocks(InputError, ValueError):
    """What is asked for needs the whole matrix at once, or more memory even in blocks."""


class SeveralFrames(InputError):
    """An animation or a stack, where one picture is needed. A batch skips it."""


class OtherSettings(InputError):
    """A stored result differs only in these options. A batch says so once for all its files."""

    def __init__(self, message: str, options: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.options = tuple(options)


class UnreadableFiles(InputError):
    def __init__(self, causes: Mapping[Path, str]) -> None:
        super().__init__("; ".join(f"{path}: {cause}" for path, cause in causes.items()))
        self.causes = causes


def describe(error: BaseException) -> str:
    """One line for a person. Whatever nmfimg did not foresee is a bug, and is called one."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; close other programs, or use a smaller image or rank"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    detail = " ".join(f"{type(error).__name__}: {error}".split())[:200]
    return (
        f"this is a bug in nmfimg ({detail}); please report it, "
        f"with the traceback that {TRACEBACK_VARIABLE}=1 shows"
    )


def show_traceback_if_asked(error: BaseException) -> None:
    if os.environ.get(TRACEBACK_VARIABLE, "0") not in ("", "0"):
        import traceback

        lines = "".join(traceback.format_exception(error)).split("\n")
        sys.stderr.write("\n".join(map(printable, lines)))


def was_raised_in(error: BaseException, libraries: tuple[str, ...]) -> bool:
    """Whether the last call that nmfimg made went into one of these libraries, and failed there."""
    depth, step = 0, error.__traceback__
    while step:
        # A frame of compiled Cython has only its file's name.
        module = step.tb_frame.f_globals.get("__name__") or step.tb_frame.f_code.co_filename
        depth = 0 if module.startswith("nmfimg.") else depth + module.startswith(libraries)
        step = step.tb_next
    # Compiled code reports a wrong call from within.
    is_wrong_call = isinstance(error, TypeError) and re.search(
        "(keyword|positional) arg", str(error)
    )
    return depth > bool(is_wrong_call)


@contextmanager
def blaming(culprit: object) -> Iterator[None]:
    """Name the file that a failure inside is about."""
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"{culprit}: {describe(error)}") from error


def advice_on(stop_reason: str, settings: Mapping[str, Any]) -> str:
    """Which option to change after a run that did not converge."""
    is_classic = settings["solver"] == "adm-classic"
    if is_classic and (fixed := [name for name in ("alpha", "beta", "gamma") if settings[name]]):
        return f"leave out {' and '.join(f'--{name}' for name in fixed)}, or try other values"
    if stop_reason in ("max_iter", "max_time"):
        return f"raise --{stop_reason.replace('_', '-')}"
    return "use --solver adm" if is_classic else "try another --init or --seed"


def printable(text: str) -> str:
    """Text with escapes for whatever could move the cursor, reorder a line or fail to encode."""
    return text if text.isprintable() else "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # A byte of a file name that is not UTF-8.
        return f"\\x{ord(character) - 0xDC00:02x}"
    # Wide spaces and joiners are ordinary spelling in many scripts.
    if (
        character.isprintable()
        or unicodedata.category(character) == "Zs"
        or character in "\u200c\u200d"
    ):
        return character
    return ascii(character)[1:-1]
