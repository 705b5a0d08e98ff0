"""From the paths on a command line to the image files that they mean."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

from nmfimg import defaults
from nmfimg.batch.listing import mirrored_folder
from nmfimg.errors import InputError, UnreadableFiles, describe
from nmfimg.imaging.bundle import is_zarr
from nmfimg.outputs.names import has_result_name, is_listed_result, may_be_named_record

_EMPTY = "no images in this folder"
_UNNAMED = "; videos and data files are read only if they are named"


class Found(NamedTuple):
    path: Path
    subfolder: Path = Path()
    """Where it lies under the folder that was named."""
    error: Exception | None = None
    """Set if `path` is a folder that cannot be used."""
    argument: Path | None = None
    """What was named: it, or a folder above it."""


def is_folder(path: Path) -> bool:
    """A Zarr folder is one input."""
    return os.path.isdir(path) and not is_zarr(path)


class Inputs(NamedTuple):
    arguments: Sequence[Path]
    listed: Sequence[Path] = ()
    """By --files-from."""

    def absolute(self) -> "Inputs":
        return Inputs(*([path.absolute() for path in paths] for paths in self))


def discover(inputs: Inputs, passed_over: Counter[str]) -> Iterator[Found]:
    """Files in the order given, and folders in sorted order. Counts what it leaves out."""
    for path in dict.fromkeys(inputs.arguments):
        if is_folder(path):
            is_empty = True
            for found in _walk(path, Path(), (), passed_over):
                is_empty = False
                yield found._replace(argument=path)
            if is_empty:
                yield Found(
                    path, error=InputError(_EMPTY + _UNNAMED * bool(passed_over["not images"]))
                )
        elif len(inputs.arguments) > 1 and _is_result(path):
            passed_over["nmfimg's own"] += 1  # As when `*.png` is run for a second time.
        else:
            yield Found(path, argument=path)
    if repeats := len(inputs.listed) - len(set(inputs.listed)):
        passed_over["listed twice"] += repeats
    for path in dict.fromkeys(inputs.listed):
        if is_folder(path):  # `find` lists a folder even if none of its files is wanted.
            passed_over["listed folders"] += 1
        elif _is_result(path):
            passed_over["nmfimg's own"] += 1
        else:
            yield Found(path, mirrored_folder(path), argument=path)


def nothing_left(passed_over: Counter[str]) -> InputError:
    kinds = ["nmfimg's own results"] * bool(passed_over["nmfimg's own"])
    kinds += ["folders, which a list does not open"] * bool(passed_over["listed folders"])
    return InputError(f"no images among the inputs: all are {' or '.join(kinds)}")


def _is_result(path: Path) -> bool:
    return os.path.isfile(path) and (has_result_name(path) or is_listed_result(path))


def stack_files(inputs: Inputs, passed_over: Counter[str]) -> list[Path]:
    """The files of `parts`, each once: in the order given, and within a folder in natural order."""
    names = list(map(str, inputs.arguments))
    # Arguments in alphabetical order are a shell's, which puts 10.pgm before 2.pgm.
    if names in (sorted(names), sorted(names, key=lambda name: re.sub(r"[\W_]", "", name).lower())):
        inputs = inputs._replace(arguments=_in_natural_order(inputs.arguments))
    if not (found := list(discover(inputs, passed_over))):
        raise nothing_left(passed_over)
    if unusable := {item.path: describe(item.error) for item in found if item.error}:
        raise UnreadableFiles(unusable)
    groups = groupby(found, key=lambda item: item.argument)
    paths = (_in_natural_order([item.path for item in group]) for _, group in groups)
    return list(dict.fromkeys(chain(*paths)))


def _in_natural_order(paths: Sequence[Path]) -> list[Path]:
    """2 before 10, and 0.25 before 0.5; but 1.9 before 1.10 if there is a 1.1 as well."""

    def key(path: Path, number: str) -> tuple[tuple[str | Decimal, ...], ...]:
        pieces = (enumerate(re.split(f"({number})", part)) for part in path.parts)
        return tuple(tuple(Decimal(x) if index % 2 else x for index, x in part) for part in pieces)

    decimal, whole = r"[0-9]+(?:\.[0-9]+)?", "[0-9]+"
    is_decimal = len({key(path, decimal) for path in paths}) == len(set(paths))
    return sorted(paths, key=lambda path: key(path, decimal if is_decimal else whole))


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
        elif is_folder(path):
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
