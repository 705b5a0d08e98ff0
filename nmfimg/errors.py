"""Failures that a user can mend, and how any failure is put into words."""

import unicodedata
from collections.abc import Mapping
from typing import Any


class InputError(Exception):
    """A file, or the way it was asked for, cannot be used. The message names the cause."""


def describe(error: BaseException) -> str:
    """One line for a person, whatever went wrong."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; close other programs, or use a smaller image, --rank or --jobs"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return " ".join((str(error) or type(error).__name__).split())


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
