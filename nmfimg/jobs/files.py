"""Reading inputs, and writing a set of files so that each appears whole or not at all."""

import fcntl
import hashlib
import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from nmfimg.errors import InputError, describe

STREAM = Path("-")
"""Standard input or output."""


@contextmanager
def open_input(path: Path) -> Iterator[BinaryIO]:
    """A seekable file. A pipe is read into memory."""
    if path == STREAM:
        yield io.BytesIO(sys.stdin.buffer.read())
        return
    with path.open("rb") as file:
        yield file if file.seekable() else io.BytesIO(file.read())


def is_stream(path: Path) -> bool:
    """Whether the name says nothing of where the bytes come from, as with /dev/stdin or a pipe."""
    return path == STREAM or _is_in_dev(path) or path.is_fifo()


def sha256_of_file(file: BinaryIO) -> str:
    position = file.tell()
    file.seek(0)
    digest = hashlib.sha256()
    while block := file.read(1 << 18):
        digest.update(block)
    file.seek(position)
    return digest.hexdigest()


def sha256_of_path(path: Path) -> str:
    with path.open("rb", buffering=0) as file:
        return sha256_of_file(file)


@contextmanager
def blaming(subject: object) -> Iterator[None]:
    """Name the file that a failure inside is about."""
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"{subject}: {describe(error)}") from error


def check_writable(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any computing, a place that no option can make right."""
    with blaming(f"cannot write {path}"):
        if path.exists():
            if any(
                source != STREAM and source.exists() and path.samefile(source) for source in inputs
            ):
                raise InputError("it is an input; choose another name with -o")
            if not path.is_file():
                raise InputError("it is not a regular file")
        if _is_in_dev(path):
            raise InputError("it is not a regular file; name one with -o")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir():
            raise InputError(f"{folder.name} is not a folder")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise InputError("the folder is not writable; choose another with --out-dir")


def write_whole(contents: Sequence[tuple[Path, bytes]], owner: Path) -> None:
    """Stage every file, then rename them in order. A full disk therefore changes nothing.

    The caller holds `locked(owner)`.
    """
    staged: list[Path] = []
    try:
        for path, data in contents:
            with blaming(f"cannot write {path}"):
                path.parent.mkdir(parents=True, exist_ok=True)
                staged.append(_temporary(path.parent, owner, len(staged)))
                staged[-1].unlink(missing_ok=True)
                with staged[-1].open("xb") as file:
                    file.write(data)
        for temporary, (path, _) in zip(staged, contents, strict=True):
            with blaming(f"cannot write {path}"):
                temporary.replace(path)
    except BaseException:
        for temporary in staged:
            with suppress(OSError):
                temporary.unlink()
        raise


@contextmanager
def locked(owner: Path, other_files: Iterable[Path] = ()) -> Iterator[None]:
    """Be the only writer of the result named `owner`, and clear up after one that was killed.

    The lock is a file that exists only while it is held, or if its holder died. A holder gives it
    a length, by which the next one knows of the death.
    """
    lock = _temporary(owner.parent, owner, "lock")
    with blaming(f"cannot write in {owner.parent}"):
        owner.parent.mkdir(parents=True, exist_ok=True)
        descriptor = _acquire(lock)
    try:
        if os.fstat(descriptor).st_size:
            for folder in {owner.parent, *(path.parent for path in other_files)}:
                for stray in set(folder.glob(_temporary(folder, owner, "[0-9]*").name)):
                    stray.unlink()
        os.ftruncate(descriptor, 1)
        yield
    finally:
        lock.unlink(missing_ok=True)
        os.close(descriptor)


def clear_strays(owner: Path, other_files: Iterable[Path] = ()) -> None:
    """Tidy up after a killed writer, where that is allowed."""
    if os.path.exists(_temporary(owner.parent, owner, "lock")):
        with suppress(InputError, OSError), locked(owner, other_files):
            pass


def _acquire(lock: Path) -> int:
    while True:
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        # The holder before us may have removed the file that we were waiting on.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), lock.stat()):
                return descriptor
        os.close(descriptor)


def _is_in_dev(path: Path) -> bool:
    return os.path.dirname(os.path.abspath(path)) in ("/dev", "/dev/fd", "/proc/self/fd")


def _temporary(folder: Path, owner: Path, part: int | str) -> Path:
    # Owners of one name, each with its own lock, may all have a log in the same other folder.
    key = owner.name if folder == owner.parent else os.path.realpath(owner)
    return folder / f".nmfimg-{hashlib.sha256(os.fsencode(key)).hexdigest()[:16]}-{part}.tmp"
