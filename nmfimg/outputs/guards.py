"""Refusals that hold with or without a record, and writing files that have none."""

import filecmp
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from itertools import chain
from pathlib import Path

from nmfimg import streams
from nmfimg.errors import InputError, blaming
from nmfimg.imaging import bundle
from nmfimg.outputs import atomic
from nmfimg.outputs.ownership import sha256

_LARGEST_IN_MEMORY = 1 << 26


def check_writable(
    paths: Sequence[Path], inputs: Sequence[Path], piped_sha256: str | None = None
) -> None:
    """Refuse a place that --force cannot make right.

    `piped_sha256` is of an input that came through a pipe, whose file only its bytes can tell.
    """

    @cache  # Only if something is there, and then once: a stack may have thousands of files.
    def sources() -> list[os.stat_result]:
        return list(filter(None, map(streams.regular_file, chain(*map(bundle.files_of, inputs)))))

    for path in paths:
        _check_place(path, sources, piped_sha256)


def _check_place(
    path: Path, sources: Callable[[], list[os.stat_result]], piped_sha256: str | None
) -> None:
    with blaming(f"cannot write {path}"):
        there = streams.regular_file(path, is_output=True)
        if there and (
            any(os.path.samestat(there, source) for source in sources())
            or (piped_sha256 and not streams.is_stream(path) and sha256(path) == piped_sha256)
        ):
            raise InputError("it is an input; write somewhere else")
        if streams.is_stream(path):
            if path not in (streams.STANDARD, streams.NULL):
                path.stat()  # Fails for a descriptor that is not open.
            return
        if path.exists() and not there:
            raise InputError("it is not a regular file")
        folder = next(filter(os.path.lexists, path.absolute().parents), path)
        if not folder.is_dir():
            raise InputError(f"{folder.name or folder} is not a folder")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise InputError("the folder is not writable; choose another with --out-dir")


def refusal(
    foreign: Sequence[Path], cause: str | None = None, at_stake: Sequence[Path] = ()
) -> str | None:
    """If there is a `cause` or a `foreign` file, a message naming all that --force replaces."""
    causes = [cause] if cause else []
    if foreign:
        verb, pronoun = ("is", "it") if len(foreign) == 1 else ("are", "them")
        causes.append(f"{_listed(foreign)} {verb} in the way (edited, or not on nmfimg's record)")
    if not causes:
        return None
    replaced = _listed(at_stake) if {*at_stake} - {*foreign} else pronoun
    return f"{', and '.join(causes)}; --force replaces {replaced}"


def write_unrecorded(
    contents: Iterable[tuple[Path, bytes | atomic.Streamed]],
    first: Path,
    inputs: Sequence[Path],
    *,
    force: bool,
) -> None:
    """With no record to prove ownership, a file in the way may hold only the same bytes."""

    def checked(staging: ExitStack) -> Iterator[tuple[Path, bytes | Path]]:
        foreign = []
        for path, data in contents:
            check_writable([path], inputs)
            if isinstance(data, atomic.Streamed):
                staged = staging.enter_context(atomic.staged_beside(path, data, first))
                if force or not os.path.lexists(path) or _is_copy_of(path, staged):
                    yield path, staged
                else:
                    foreign.append(path)
            elif force or not os.path.lexists(path) or _is_start_of(path, data):
                yield path, data
            elif _is_same_png(path, data):
                yield path, path.read_bytes()
            else:
                foreign.append(path)
        if message := refusal(foreign):
            raise InputError(message)

    check_writable([first], inputs)
    with atomic.locked(first), ExitStack() as staging:
        atomic.write_whole(checked(staging), first)


def _is_copy_of(path: Path, staged: Path) -> bool:
    if staged.stat().st_size < _LARGEST_IN_MEMORY:
        return _is_start_of(path, staged.read_bytes())
    return filecmp.cmp(path, staged, shallow=False)


def _is_start_of(path: Path, data: bytes) -> bool:
    """True also of what a power cut has left of `data`."""
    is_small = path.is_file() and path.stat().st_size <= len(data)
    return is_small and data.startswith(path.read_bytes().rstrip(b"\0"))


def _is_same_png(path: Path, data: bytes) -> bool:
    """Another release's encoder may have written these pixels."""
    from nmfimg.imaging.write import has_pixels_of

    return (
        path.suffix.lower() == ".png" and path.is_file() and has_pixels_of(path.read_bytes(), data)
    )


def _listed(paths: Sequence[Path]) -> str:
    *others, last = map(str, paths)
    return f"{', '.join(others)} and {last}" if others else last
