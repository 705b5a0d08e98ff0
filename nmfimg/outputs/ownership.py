"""Which files a record proves to be nmfimg's own, whole or torn."""

import hashlib
import os
import re
import zlib
from pathlib import Path
from typing import BinaryIO

from nmfimg import defaults
from nmfimg.imaging import bundle
from nmfimg.outputs.record import Record

_DISK_BLOCK = 4096
# A larger file without prefixes was streamed, and synced before it got its name.
_LARGEST_BLANK = 1 << 28


def sha256(source: bytes | Path | BinaryIO) -> str:
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    if isinstance(source, Path):
        with source.open("rb", buffering=0) as file:
            return sha256(file)
    position, digest = source.tell(), hashlib.sha256()
    source.seek(0)
    while block := source.read(1 << 18):
        digest.update(block)
    source.seek(position)
    return digest.hexdigest()


def input_sha256(path: Path, file: BinaryIO | None = None) -> str:
    """Of an input, which may be open already, and may consist of several files."""
    members = bundle.files_of(path)
    if members == [path]:
        return sha256(file or path)
    root = path if os.path.isdir(path) else path.parent
    return sha256(
        repr([(each.relative_to(root).as_posix(), sha256(each)) for each in members]).encode()
    )


def prefixes(data: bytes) -> str:
    """What tells a file that was cut short from one that was edited.

    It is the length without trailing zero bytes, then the CRC-32 of the first 1, 2, 4... bytes.
    """
    length, view = len(data.rstrip(b"\0")), memoryview(data)
    ends = (1 << power for power in range(length.bit_length()))
    return f"{length}:" + "".join(f"{zlib.crc32(view[:end]):08x}" for end in ends)


def own_files(record: Record, folder: Path, only: str | None = None) -> dict[str, str]:
    """The SHA-256 of each file that the record lists and that nobody has edited, by its name."""
    listed, earlier = record.files or {}, record.earlier_files or {}
    own = {}
    for name in sorted({*listed, *earlier}):
        if only in (None, name) and os.path.isfile(path := folder / name):
            digest = sha256(path)
            if digest in (listed.get(name), earlier.get(name)) or is_torn(
                path, (record.prefixes or {}).get(name)
            ):
                own[name] = digest
    return own


def is_torn(path: Path, whole_prefixes: str | None = None) -> bool:
    """Whether a file is what a power cut leaves: nothing or its first part, perhaps then zeros."""
    if not whole_prefixes and path.stat().st_size > _LARGEST_BLANK:
        return False
    data = path.read_bytes()
    remains = data.rstrip(b"\0")
    if not remains or not whole_prefixes:
        return not remains
    whole_length, _, whole_checks = whole_prefixes.partition(":")
    return (
        whole_length.isdecimal()
        and len(remains) < int(whole_length)
        and whole_checks.startswith(prefixes(remains).partition(":")[2])
        and not _may_be_edited(path, data, remains, int(whole_length))
    )


def _may_be_edited(path: Path, data: bytes, remains: bytes, whole_length: int) -> bool:
    """Whether a person could have left this ending. The checks stop short of it."""
    if -len(remains) % _DISK_BLOCK < 4:  # It ends where a disk block does, but for some zeros.
        return False
    if path.suffix.lower() in (".tif", ".tiff", ".bmp"):
        return len(data) >= whole_length  # Its last rows may have been painted black.
    is_text = path.suffix.lower() not in (*defaults.OUTPUT_FORMATS, ".npz")
    ends_within_a_row = re.search(rb"(\A[\w,]*|\n[\d.,e+-]+|,[\d.e+-]*)\Z", data[-200:])
    return is_text and data == remains and not ends_within_a_row
