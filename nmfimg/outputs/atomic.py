"""Writing a set of files so that each appears whole or not at all, by one writer at a time."""

import errno
import os
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from nmfimg.errors import InputError, blaming
from nmfimg.memory import as_text
from nmfimg.outputs.ownership import sha256

# How network and FUSE file systems say that they have no locks.
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)
# There, a marker file stands in for the lock. One left by another machine is believed this long.
_MARKER_SECONDS = 60


class Streamed(NamedTuple):
    """The content of a file that is too large to hold."""

    write: Callable[[BinaryIO], None]
    size: int
    """About how many bytes."""


@contextmanager
def staged_beside(path: Path, content: Streamed, owner: Path) -> Iterator[Path]:
    """A temporary file with this content, for `write_whole`. The caller holds `locked(owner)`."""
    temporary = _temporary(path.parent, owner, f"0-{sha256(os.fsencode(path.name))[:8]}")
    try:
        with blaming(f"cannot write {path}"):
            require_room(path.parent, content.size)
            temporary.unlink(missing_ok=True)
            with temporary.open("xb") as file:
                content.write(file)
                file.flush()
                os.fsync(file.fileno())  # It has no record of its prefixes to mend it by.
        yield temporary
    finally:
        _remove(temporary)


def require_room(folder: Path, size: int) -> None:
    free = shutil.disk_usage(
        next(filter(os.path.exists, (folder.absolute(), *folder.absolute().parents)))
    ).free
    if size > free:
        raise InputError(f"it needs {as_text(size)} of disk space, and {as_text(free)} is free")


def write_whole(
    contents: Iterable[tuple[Path, bytes | Path]], owner: Path, *, sync: bool = False
) -> None:
    """Stage every file, then rename them in order. A full disk therefore changes nothing.

    The caller holds `locked(owner)`. With `sync`, the owner's last version survives a power cut.
    """
    staged: list[tuple[Path, Path]] = []
    try:
        for path, data in contents:
            if isinstance(data, Path):
                staged.append((data, path))
                continue
            with blaming(f"cannot write {path}"):
                path.parent.mkdir(parents=True, exist_ok=True)
                temporary = _temporary(path.parent, owner, len(staged))
                staged.append((temporary, path))
                temporary.unlink(missing_ok=True)
                with temporary.open("xb") as file:
                    file.write(data)
                    if sync and path == owner and len(staged) > 1:
                        file.flush()
                        os.fsync(file.fileno())
        for temporary, path in staged:
            with blaming(f"cannot write {path}"):
                temporary.replace(path)
    except BaseException:
        for temporary, _ in staged:
            _remove(temporary)
        raise


@contextmanager
def locked(owner: Path, other_files: Iterable[Path] = ()) -> Iterator[None]:
    """Be the only writer of the result named `owner`, and clear up after one that was killed."""
    with warnings.catch_warnings(action="ignore"):  # It warns where Python lacks `fcntl`.
        import filelock

    lock, marker = _lock_files(owner)
    with ExitStack() as stack:
        with blaming(f"cannot write in {owner.parent}"):
            owner.parent.mkdir(parents=True, exist_ok=True)
            may_have_strays = _was_left_locked(owner)
            try:
                stack.enter_context(filelock.FileLock(lock, fallback_to_soft=False))
            except OSError as error:
                if error.errno not in _NO_LOCKS:
                    raise
                with warnings.catch_warnings(action="ignore"):  # It warns of any lifetime.
                    stack.enter_context(filelock.SoftFileLock(marker, lifetime=_MARKER_SECONDS))
            # Removed while it is held, so whoever waits on this file starts again with a new one.
            stack.callback(_remove, lock)
        if may_have_strays:
            for folder in {owner.parent, *(path.parent for path in other_files)}:
                for stray in list(folder.glob(_temporary(folder, owner, "[0-9]*").name)):
                    _remove(stray)
        yield


def clear_strays(owner: Path, other_files: Iterable[Path] = ()) -> None:
    """Tidy up after a killed writer, where that is allowed."""
    if _was_left_locked(owner):
        with suppress(InputError), locked(owner, other_files):
            pass


def _was_left_locked(owner: Path) -> bool:
    return any(map(os.path.exists, _lock_files(owner)))


def _lock_files(owner: Path) -> list[Path]:
    return [_temporary(owner.parent, owner, part) for part in ("lock", "marker")]


def _remove(path: Path) -> None:
    with suppress(OSError):  # Windows keeps an open file; there filelock removes its own.
        path.unlink()


def _temporary(folder: Path, owner: Path, part: int | str) -> Path:
    # Owners of one name, each with its own lock, may all have a log in the same other folder.
    key = owner.name if folder == owner.parent else os.path.realpath(owner)
    return folder / f".nmfimg-{sha256(os.fsencode(key))[:16]}-{part}.tmp"
