"""Which files a record proves to be nmfimg's own, whole or torn."""

import hashlib
import os
import zlib
from pathlib import Path
from typing import BinaryIO

from nmfimg.outputs.record import Record

_DISK_BLOCK = 4096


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
    data = path.read_bytes()
    remains = data.rstrip(b"\0")
    if not remains or not whole_prefixes:
        return not remains
    whole_length, _, whole_checks = whole_prefixes.partition(":")
    # A person who shortens a table leaves whole lines.
    has_whole_lines = data.endswith(b"\n") and b"\0" not in data and len(data) % _DISK_BLOCK
    return (
        not has_whole_lines
        and whole_length.isdecimal()
        and len(remains) < int(whole_length)
        and whole_checks.startswith(prefixes(remains).partition(":")[2])
    )
