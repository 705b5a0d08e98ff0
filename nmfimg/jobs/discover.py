"""From the paths on a command line to the image files that they mean."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nmfimg import defaults
from nmfimg.errors import InputError
from nmfimg.jobs import store

_RESULT_NAME = re.compile(
    r"(?P<stem>(?P<source>.+)\.nmf[\d.]+(dB|pct)?(-[a-z0-9-]+)?)"
    r"\.(png|tif|csv|json|npz|plot\.png|npz\.png|npz\.tif)",
    re.DOTALL,
)
FOLDER_RECORD = "record.json"
"""The record of `parts` and `compare`, which fill a folder."""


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
        elif len(arguments) > 1 and os.path.isfile(path) and _is_result(path.parent, path.name):
            passed_over["nmfimg's own"] += 1  # As when `*.png` is run for a second time.
        else:
            yield Found(path)


def natural_order(path: Path) -> list[list[str | int]]:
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
    has_records = any(name.endswith(".json") and not _RESULT_NAME.fullmatch(name) for name in names)
    for name in names:
        if name.startswith("."):
            passed_over["hidden"] += 1
        elif _has_result_name(folder, name) or name.endswith(".npz.images"):
            passed_over["nmfimg's own"] += 1
        elif os.path.isdir(path := folder / name):
            if any(ancestor.is_relative_to(path.resolve()) for ancestor in ancestors):
                passed_over["link loops"] += 1
            else:
                yield from _walk(path, subfolder / name, ancestors, passed_over)
        elif path.suffix.lower() not in defaults.INPUT_SUFFIXES or (
            not os.path.isfile(path) and os.path.exists(path)
        ):
            passed_over["not images"] += 1
        elif has_records and _is_result(folder, name):
            passed_over["nmfimg's own"] += 1
        else:
            yield Found(path, subfolder)


def _is_result(folder: Path, name: str) -> bool:
    """Whether it has a result's name, or is listed by a record beside it."""
    if _has_result_name(folder, name):
        return True
    stem = (
        name.removesuffix(".plot.png") if name.endswith(".plot.png") else os.path.splitext(name)[0]
    )
    try:
        return any(store.lists(folder / record, name) for record in (f"{stem}.json", FOLDER_RECORD))
    except OSError:
        return False  # As an input, it will be reported.


def _has_result_name(folder: Path, name: str) -> bool:
    """photo.jpg.nmf64.png has. scan.nmf2.png may be the user's, unless more speaks for it."""
    match = _RESULT_NAME.fullmatch(name)
    return match is not None and (
        os.path.splitext(match["source"])[1].lower() in defaults.INPUT_SUFFIXES
        or os.path.isfile(folder / match["source"])
        or store.read_record(folder / f"{match['stem']}.json") is not None
    )
