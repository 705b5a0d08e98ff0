"""The record: what every command reports, and stores beside its results. See docs/files.md."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, get_args, get_origin

from nmfimg import __version__
from nmfimg.errors import OtherSettings, describe, show_traceback_if_asked

RECORD_VERSION = 1
_LARGEST_RECORD = 1 << 20
_OPENING = b'{\n  "status": "'
_ALWAYS_STORED = (
    *("record_version", "input", "source", "input_sha256", "width", "height"),
    *("settings", "files", "earlier_files"),
)


@dataclass(frozen=True)
class Record:
    """A key that does not apply is None, as is one that an earlier release did not store."""

    status: str
    """ok, unchanged, skipped, error, planned or pending."""
    input: str | None = None
    output: str | None = None
    error: str | None = None
    width: int | None = None
    height: int | None = None
    images: int | None = None
    dataset: str | None = None
    axis: str | None = None
    rank: int | None = None
    largest_rank: int | None = None
    init: str | None = None
    solver: str | None = None
    seed: int | None = None
    iterations: int | None = None
    stop_reason: str | None = None
    relative_error: float | None = None
    psnr: float | None = None
    objective: float | None = None
    held_out_error: float | None = None
    ssim: float | None = None
    kkt_residual: float | None = None
    storage_ratio: float | None = None
    zero_share: float | None = None
    seconds: float | None = None
    init_seconds: float | None = None
    solve_seconds: float | None = None
    conversions: list[str] | None = None
    missing_pixels: int | None = None
    offset: float | None = None
    input_sha256: str | None = None
    settings: dict[str, Any] | None = None
    version: str = __version__
    record_version: int = RECORD_VERSION
    source: str | None = None
    files: dict[str, str] | None = None
    earlier_files: dict[str, str] | None = None
    prefixes: dict[str, str] | None = None
    # The rest is for the terminal, and is not part of the JSON.
    written: tuple[Path, ...] = field(default=(), compare=False)
    """The files that this run wrote, as the user would name them."""
    log: Sequence[Any] = field(default=(), compare=False)
    """With --kkt, the rows of the log."""
    rank_scores: Sequence[Any] = field(default=(), compare=False)
    changed_options: tuple[str, ...] = field(default=(), compare=False)
    """Those that differ from a stored result's, if that is the whole of the error."""

    def to_json(self, indent: int | None = None) -> str:
        return json.dumps({key: getattr(self, key) for key in KEYS}, indent=indent, allow_nan=False)

    def failed_with(self, error: BaseException) -> Self:
        show_traceback_if_asked(error)
        changed = error.options if isinstance(error, OtherSettings) else ()
        return replace(self, status="error", error=describe(error), changed_options=changed)


def _json_types(annotation: Any) -> tuple[type, ...]:
    kinds = [get_origin(kind) or kind for kind in get_args(annotation) or [annotation]]
    return (*kinds, int) if float in kinds else tuple(kinds)


KEYS = {key.name: _json_types(key.type) for key in fields(Record) if key.compare}


def read_record(path: Path) -> Record | None:
    """The record at this path; None if nothing is there, or something else is."""
    try:
        stored = json.loads(_contents(path))
    except (OSError, ValueError, RecursionError):
        return None
    is_record = (
        isinstance(stored, dict)
        and all(isinstance(stored.get(key), kinds) for key, kinds in KEYS.items())
        and all(stored.get(key) is not None for key in _ALWAYS_STORED)
    )
    return Record(**{key: stored.get(key) for key in KEYS}) if is_record else None


def is_torn_record(path: Path) -> bool:
    """Whether the file is what a power cut leaves of a record: blank, or its first part."""
    remains = _contents(path).rstrip(b"\0")
    is_ours = _OPENING.startswith(remains[: len(_OPENING)])
    return (
        os.path.isfile(path) and is_ours and b"\n}" not in remains and not remains.endswith(b"}\n")
    )


def _contents(path: Path) -> bytes:
    if not os.path.isfile(path):
        return b""
    with path.open("rb") as file:
        return file.read(_LARGEST_RECORD)
