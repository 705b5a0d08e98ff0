"""The names of results, and how to tell a result from an input."""

import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

from nmfimg import defaults, streams
from nmfimg.outputs.ownership import own_files
from nmfimg.outputs.record import read_record

FOLDER_RECORD = "record.json"
"""The record of `parts` and `compare`, which fill a folder."""
FRAMES_SUFFIX = ".images"
"""Ends the name of the folder that `reconstruct` fills."""
_IMAGE = "|".join(map(re.escape, defaults.OUTPUT_FORMATS))
_CHOICE = r"(-components[\d_-]+)?(-frame\d+)?"
_RESULT_NAME = re.compile(
    r"(?P<stem>(?P<source>.+)\.nmf([\d.]+(dB|pct)?|auto)(-[a-z0-9-]+)?)"
    rf"({_IMAGE}|\.(csv|json|npz|plot\.png|residual\.tif|ranks\.csv|npz{_CHOICE}\.(png|tif)))",
    re.DOTALL,
)
_REBUILT_NAME = re.compile(
    rf"(?P<source>.+\.npz){_CHOICE}((?P<folder>\.images)|\.(png|tif))", re.DOTALL
)


def input_name(source: Path) -> str:
    return "stdin" if source == streams.STANDARD else source.name


def frame_names(labels: list[str], suffix: str) -> list[str]:
    """A label comes from a file. Numbered and flattened, it cannot lead out of the folder."""
    digits = len(str(len(labels)))
    safe = (re.sub(r"[^\w.-]", "_", _without_image_suffix(label))[-50:] for label in labels)
    return [f"{index:0{digits}}-{label}{suffix}" for index, label in enumerate(safe)]


def _without_image_suffix(label: str) -> str:
    stem, suffix = os.path.splitext(label)
    return _without_image_suffix(stem) if suffix.lower() in defaults.INPUT_SUFFIXES else label


def components_tag(runs: Sequence[range]) -> str:
    """Such as "-components0-4_7". A list too long for a name is given by its checksum."""
    text = "_".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"-components{text if len(text) <= 40 else f'_{zlib.crc32(text.encode())}'}"


def has_result_name(path: Path) -> bool:
    """photo.jpg.nmf64.png has. scan.nmf2.png may be the user's, unless more speaks for it."""
    match = _RESULT_NAME.fullmatch(path.name)
    rebuilt = _REBUILT_NAME.fullmatch(path.name)
    if rebuilt and (rebuilt["folder"] or os.path.isfile(path.parent / rebuilt["source"])):
        return True
    return match is not None and (
        os.path.splitext(match["source"])[1].lower() in defaults.INPUT_SUFFIXES
        or os.path.isfile(path.parent / match["source"])
        or read_record(path.parent / f"{match['stem']}.json") is not None
    )


def may_be_named_record(name: str) -> bool:
    """Whether it could be the record of results whose names do not give them away."""
    return name.endswith(".json") and not _RESULT_NAME.fullmatch(name)


def is_listed_result(path: Path) -> bool:
    """Whether a record beside the file proves it to be nmfimg's own."""
    is_extra = path.name.endswith((".plot.png", ".residual.tif", ".ranks.csv"))
    stem = Path(path.stem).stem if is_extra else path.stem
    for name in (f"{stem}.json", FOLDER_RECORD):
        if record := read_record(path.parent / name):
            try:
                if path.name == name or own_files(record, path.parent, only=path.name):
                    return True
            except OSError:
                return False  # As an input, it will be reported.
    return False
