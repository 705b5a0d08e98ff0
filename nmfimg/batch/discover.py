"""From the paths on a command line to the image files that they mean."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nmfimg import defaults
from nmfimg.errors import InputError, UnreadableFiles, describe
from nmfimg.outputs.names import has_result_name, is_listed_result, may_be_named_record


class Found(NamedTuple):
    path: Path
    subfolder: Path = Path()
    """Where it lies under the folder that was named."""
    error: Exception | None = None
    """Set if `path` is a folder that cannot be used."""


def discover(arguments: Sequence[Path], passed_over: Counter[str]) -> Iterator[Found]:
    """Files in the order given, and folders in sorted order. Counts what it leaves out."""
    for path in dict.fromkeys(arguments):
        if os.path.isdir(path):
            is_empty = True
            for found in _walk(path, Path(), (), passed_over):
                is_empty = False
                yield found
            if is_empty:
                yield Found(path, error=InputError("no images in this folder"))
        elif (
            len(arguments) > 1
            and os.path.isfile(path)
            and (has_result_name(path) or is_listed_result(path))
        ):
            passed_over["nmfimg's own"] += 1  # As when `*.png` is run for a second time.
        else:
            yield Found(path)


def stack_files(arguments: Sequence[Path], passed_over: Counter[str]) -> list[Path]:
    """The images of `parts`, each once and in natural order."""
    found = list(discover(arguments, passed_over))
    if unusable := {path: describe(error) for path, _, error in found if error}:
        raise UnreadableFiles(unusable)
    return sorted(dict.fromkeys(path for path, _, _ in found), key=_natural_order)


def _natural_order(path: Path) -> list[list[str | int]]:
    """A sort key that puts 2.pgm before 10.pgm."""
    return [
        [
            int(piece) if index % 2 else piece
            for index, piece in enumerate(re.split(r"([0-9]+)", part))
        ]
        for part in path.parts
    ]


def _walk(
    folder: Path, subfolder: Path, ancestors: tuple[Path, ...], passed_over: Counter[str]
) -> Iterator[Found]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        yield Found(folder, error=error)
        return
    ancestors = (*ancestors, folder.resolve())
    has_records = any(map(may_be_named_record, names))
    for name in names:
        if name.startswith("."):
            passed_over["hidden"] += 1
        elif has_result_name(path := folder / name):
            passed_over["nmfimg's own"] += 1
        elif os.path.isdir(path):
            if any(ancestor.is_relative_to(path.resolve()) for ancestor in ancestors):
                passed_over["link loops"] += 1
            else:
                yield from _walk(path, subfolder / name, ancestors, passed_over)
        elif path.suffix.lower() not in defaults.INPUT_SUFFIXES or (
            not os.path.isfile(path) and os.path.exists(path)
        ):
            passed_over["not images"] += 1
        elif has_records and is_listed_result(path):
            passed_over["nmfimg's own"] += 1
        else:
            yield Found(path, subfolder)
