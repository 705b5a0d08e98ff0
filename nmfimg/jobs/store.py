"""The overwrite rules. nmfimg replaces only what its record proves to be its own.

A record lists each of its files with a SHA-256. It goes to disk as "pending" before any of them is
renamed into place and as "ok" after the last, so a run killed at any moment can be resumed.
"""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nmfimg import __version__
from nmfimg.errors import InputError
from nmfimg.jobs import files

Record = dict[str, Any]

RECORD_VERSION = 1
_LARGEST_RECORD = 1 << 20


@dataclass(frozen=True)
class Claim:
    """The files that a run wants to write, and what they would be the result of."""

    record_path: Path
    outputs: Sequence[Path]
    inputs: Sequence[Path]
    """Never overwritten. The first is the one that the result belongs to."""
    input_sha256: str
    settings: Callable[[Record], Record]
    """The settings to record. The default rank depends on the size given in the record."""
    force: bool
    is_named: bool
    """The user chose these names, so --force may hand them over from another input."""

    def finished_record(self, *, tidy: bool = True) -> Record | None:
        """The record, if all that is asked for is there already."""
        record = read_record(self.record_path)
        if (
            self.force
            or not record
            or record["status"] != "ok"
            or record["input_sha256"] != self.input_sha256
        ):
            return None
        if record["settings"] != self.settings(record):
            return None
        listed = record["files"]
        if not all(_has_hash(path, listed.get(self._name(path))) for path in self.outputs):
            return None
        if tidy:  # Its writer may have been killed after the last rename.
            files.clear_strays(self.record_path, self.outputs)
        return record

    def check(self) -> None:
        """Raise if something is in the way."""
        try:
            self._own_files()
        except InputError:
            if not os.access(self.record_path.parent, os.W_OK):
                raise
            # A rival run may have been halfway through its renames; look again once it is done.
            with files.locked(self.record_path, self.outputs):
                self._own_files()

    def owns(self, path: Path) -> bool:
        record = read_record(self.record_path)
        return record is not None and self._own_hash(record, self._name(path)) is not None

    def commit(self, record: Record, contents: Mapping[Path, bytes]) -> Record:
        """Write the files and their record, and return the record as written."""
        hashes = {
            self._name(path): hashlib.sha256(data).hexdigest() for path, data in contents.items()
        }
        record = record | {
            "input_sha256": self.input_sha256,
            "settings": self.settings(record),
            "version": __version__,
            "record_version": RECORD_VERSION,
            "source": self._source(),
            "files": hashes,
        }
        with files.locked(self.record_path, self.outputs):
            earlier = self._own_files()
            pending = record | {"status": "pending", "earlier_files": earlier}
            record["earlier_files"] = {
                name: digest for name, digest in earlier.items() if name not in hashes
            }
            steps = [
                (self.record_path, _encoded(pending)),
                *contents.items(),
                (self.record_path, _encoded(record)),
            ]
            files.write_whole(steps, self.record_path)
        return record

    def _own_files(self) -> dict[str, str]:
        """The hashes of the earlier run's intact files. Raises if anything else is in the way."""
        for path in (*self.outputs, self.record_path):
            files.check_writable(path, self.inputs)
        record = read_record(self.record_path)
        own: dict[str, str] = {}
        if record:
            names = {*record["files"], *record["earlier_files"]}
            if not self._check_is_same_job(record):
                # --force hands over the files that it replaces, and no others.
                names &= set(map(self._name, self.outputs))
            own = {
                name: digest for name in sorted(names) if (digest := self._own_hash(record, name))
            }
        for path in self.outputs if record else (*self.outputs, self.record_path):
            if not self.force and os.path.lexists(path) and self._name(path) not in own:
                raise InputError(
                    f"{path} is in the way, and nmfimg did not write it as it is; "
                    "--force replaces it"
                )
        return own

    def _check_is_same_job(self, record: Record) -> bool:
        """False for the record of another job that --force may replace. Raises for any other."""
        is_same_input = (
            record["source"] == self._source() != "-" or record["input_sha256"] == self.input_sha256
        )
        if not is_same_input and not (self.force and self.is_named):
            advice = (
                "--force replaces it"
                if self.is_named
                else "choose another --out-dir, or name the file with -o"
            )
            raise InputError(
                f"{self.record_path} is the result of another input, {record['input']}; {advice}"
            )
        settings = self.settings(record)
        # A run that failed has left only its log, and the next is meant to have other settings.
        is_alike = record["settings"] == settings or record["status"] == "error"
        if not self.force and not is_alike:
            changed = [
                f"--{key.removesuffix('_sha256').replace('_', '-')}"
                for key in settings
                if record["settings"].get(key) != settings[key]
            ]
            raise InputError(
                f"{self.record_path} was made with other settings ({', '.join(changed)}); "
                "--force replaces it"
            )
        return bool(is_same_input and is_alike)

    def _own_hash(self, record: Record, name: str) -> str | None:
        return _listed_hash(record, self.record_path.parent.resolve(), name)

    def _source(self) -> str:
        return "-" if files.is_stream(self.inputs[0]) else self._name(self.inputs[0])

    def _name(self, path: Path) -> str:
        """A path as seen from the record, so that a folder can be moved with its results."""
        folder = self.record_path.parent
        if path.parent == folder:
            return path.name
        return os.path.relpath(path.parent.resolve() / path.name, folder.resolve())


def read_record(path: Path) -> Record | None:
    """The record at this path; None if nothing is there, or something else is."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            record = json.loads(file.read(_LARGEST_RECORD))
    except (OSError, ValueError, RecursionError):
        return None
    is_record = isinstance(record, dict) and all(
        isinstance(record.get(key), kind) for key, kind in _SHAPE.items()
    )
    return record if is_record else None


def write_without_record(
    contents: Mapping[Path, bytes], inputs: Sequence[Path], *, force: bool
) -> None:
    """With no record to prove ownership, only a file that already has these bytes may be there."""
    for path in contents:
        files.check_writable(path, inputs)
    owner = next(iter(contents))
    with files.locked(owner):
        for path, data in contents.items():
            if (
                not force
                and os.path.lexists(path)
                and not _has_hash(path, hashlib.sha256(data).hexdigest())
            ):
                raise InputError(f"{path} is in the way; --force replaces it")
        files.write_whole(list(contents.items()), owner)


def lists(record_path: Path, name: str) -> bool:
    """Whether the file of this name beside a record is still the one that the record lists."""
    record = read_record(record_path)
    return record is not None and (
        name == record_path.name or _listed_hash(record, record_path.parent, name) is not None
    )


_SHAPE = {
    "record_version": int,
    "status": str,
    "input": str,
    "source": str,
    "input_sha256": str,
    "width": int,
    "height": int,
    "settings": dict,
    "files": dict,
    "earlier_files": dict,
}


def _listed_hash(record: Record, folder: Path, name: str) -> str | None:
    hashes = record["files"].get(name), record["earlier_files"].get(name)
    return next((digest for digest in hashes if _has_hash(folder / name, digest)), None)


def _has_hash(path: Path, digest: str | None) -> bool:
    return digest is not None and path.is_file() and files.sha256_of_path(path) == digest


def _encoded(record: Record) -> bytes:
    return json.dumps(record, indent=2, allow_nan=False).encode() + b"\n"
