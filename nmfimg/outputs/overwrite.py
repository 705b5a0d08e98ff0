"""The overwrite rules: nmfimg replaces only what its record proves to be its own.

A record lists each of its files with a SHA-256. It goes to disk as "pending" before any of them is
renamed into place and as "ok" after the last, so a run killed at any moment can be resumed.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from nmfimg import streams
from nmfimg.errors import InputError, OtherSettings
from nmfimg.outputs import atomic, guards
from nmfimg.outputs.atomic import Streamed
from nmfimg.outputs.outdated import may_be_wrong
from nmfimg.outputs.ownership import is_torn, own_files, prefixes, sha256
from nmfimg.outputs.record import Record, is_torn_record, read_record


@dataclass(frozen=True)
class OutputSet:
    """The files that a run is to write, and what they would be the result of."""

    record_path: Path | None
    """None if the image goes to a stream."""
    asked_for: Sequence[Path]
    inputs: Sequence[Path]
    """Never overwritten. The first is the one that the result belongs to."""
    input_sha256: str
    changed_options: Callable[[Record], list[str]]
    force: bool
    optional: Sequence[Path] = ()
    """Written again if an earlier run wrote them, so that they match the rest."""
    byproducts: Sequence[Path] = ()
    """Logs and plots, which are not worth a refusal once the result itself is gone."""
    is_named: bool = True
    """The user chose these names, so --force may hand them over from another input."""
    needs_kkt: bool = False
    """A log without that column is then incomplete."""
    replaces_all: bool = False
    """The files only make sense together, so those left from the result before are removed."""

    @cached_property
    def paths(self) -> list[Path]:
        """All that is to be written, but the record."""
        kept = [path for path in self.optional if self._is_own(path, *self._found)]
        return list(dict.fromkeys([*self.asked_for, *kept]))

    def unchanged(self, *, is_dry_run: bool = False) -> Record | None:
        """The stored record, if all that is asked for is there already."""
        record, own = self._found
        if (
            self.force
            or not (record and self.record_path)
            or (record.status, record.input_sha256) != ("ok", self.input_sha256)
            or self.changed_options(record)
            or (self.needs_kkt and not (record.settings or {}).get("kkt"))
            or {*self.paths} - {*self._files, streams.NULL}
        ):
            return None
        whole = own.items() & (record.files or {}).items()
        if not {*map(self._name, self._files)} <= {name for name, _ in whole}:
            return None
        if may_be_wrong(record, self.paths[0]):
            return None
        if not is_dry_run:
            atomic.clear_strays(self.record_path, self._files)
            self._touch_if_older([*self._files, self.record_path])
        return replace(record, status="unchanged")

    def check(self) -> None:
        """Raise if something is in the way. Changes nothing."""
        found = self._found
        while True:
            try:
                self._replaceable(*found)
                return
            except InputError:
                # A rival run may have been halfway through its renames.
                before, found = found, self._look()
                if found == before:
                    raise

    def write(self, record: Record, contents: Mapping[Path, bytes | Streamed]) -> Record:
        """Write the files and their record, then the streams. Returns the record as written."""
        files = {path: data for path, data in contents.items() if not streams.is_stream(path)}
        record = replace(record, input_sha256=self.input_sha256, written=tuple(files))
        if self.record_path:
            record = self._write_with_record(record, self.record_path, files)
        elif files:
            guards.write_unrecorded(files.items(), min(files), self.inputs, force=self.force)
        for path, data in contents.items():
            if path not in files and isinstance(data, bytes):
                streams.write_stream(path, data)
        return record

    def _write_with_record(
        self, record: Record, path: Path, contents: dict[Path, bytes | Streamed]
    ) -> Record:
        with atomic.locked(path, contents), ExitStack() as staging:
            files = {
                file: data
                if isinstance(data, bytes)
                else staging.enter_context(atomic.staged_beside(file, data, path))
                for file, data in contents.items()
            }
            named = {self._name(file): data for file, data in files.items()}
            record = replace(
                record,
                source=self._source,
                files={name: sha256(data) for name, data in named.items()},
                prefixes={
                    name: prefixes(data) for name, data in named.items() if isinstance(data, bytes)
                },
                written=(*files, path),
            )
            found = self._look()
            earlier = self._replaceable(*found)
            pending = replace(record, status="pending", earlier_files=earlier)
            left = {name: digest for name, digest in earlier.items() if name not in named}
            record = replace(record, earlier_files=left)
            first, last = (f"{each.to_json(indent=2)}\n".encode() for each in (pending, record))
            # Under the user's own names, only the record can prove a file to be ours.
            steps = [(path, first), *files.items(), (path, last)]
            atomic.write_whole(steps, path, sync=self.is_named)
            if self.replaces_all and self.force:
                for name in found[1].keys() - {*named, *map(self._name, self.inputs)}:
                    if name == Path(name).name:
                        (path.parent / name).unlink(missing_ok=True)
        return record

    def _replaceable(self, record: Record | None, own: dict[str, str]) -> dict[str, str]:
        """Those of the `own` files that stay ours. Raises if anything is in the way."""
        records = [self.record_path] if self.record_path else []
        piped = self.input_sha256 if self._source == "-" else None
        guards.check_writable([*self.paths, *records], self.inputs, piped)
        if any(map(streams.is_stream, records)):
            raise InputError(f"cannot write {self.record_path}: it is not a regular file")
        cause, changed = self._conflict(record, own) if record else (None, [])
        if not self.force:
            at_stake = [path for path in (*self._files, *records) if os.path.lexists(path)]
            foreign = [path for path in at_stake if not self._is_own(path, record, own)]
            if refusal := guards.refusal(foreign, cause, at_stake):
                # An edited file must be named, even in a batch, before --force destroys it.
                raise (
                    OtherSettings(refusal, changed)
                    if changed and not foreign
                    else InputError(refusal)
                )
        if cause:  # --force hands over the files that it replaces, and no others.
            return {name: own[name] for name in map(self._name, self._files) if name in own}
        return own

    def _conflict(self, record: Record, own: dict[str, str]) -> tuple[str | None, list[str]]:
        """Why the stored result is not one that this run renews, and the options to blame."""
        if own.keys() <= {*map(self._name, self.byproducts)}:
            return None, []
        if record.input_sha256 != self.input_sha256 and not record.source == self._source != "-":
            cause = f"{self.record_path} is the result of another input, {record.input}"
            if not self.is_named:
                raise InputError(f"{cause}; choose another --out-dir, or name the file with -o")
            return cause, []
        # After a run that failed, the next is meant to have other settings.
        if record.status != "error" and (changed := self.changed_options(record)):
            return (
                f"{self.record_path} was made with other settings ({', '.join(changed)})",
                changed,
            )
        return None, []

    def _is_own(self, path: Path, record: Record | None, own: dict[str, str]) -> bool:
        if record:
            return path == self.record_path or self._name(path) in own
        if not (self.record_path and is_torn_record(self.record_path) and path.is_file()):
            return False
        # The proof is lost, but a name that nmfimg made up is not one that a user would choose.
        is_made_up = not self.is_named and path.name.startswith(self.record_path.stem)
        is_older = path.stat().st_mtime_ns <= self.record_path.stat().st_mtime_ns
        return path == self.record_path or (is_made_up and is_older) or is_torn(path)

    def _touch_if_older(self, paths: Sequence[Path]) -> None:
        """Or `make` would run its rule for ever."""
        with suppress(OSError):  # Someone else's folder can still be up to date.
            sources = [path for path in self.inputs if not streams.is_stream(path)]
            newest = max((path.stat().st_mtime_ns for path in sources), default=0)
            for path in paths:
                if path.stat().st_mtime_ns < newest:
                    os.utime(path)

    @cached_property
    def _found(self) -> tuple[Record | None, dict[str, str]]:
        return self._look()

    def _look(self) -> tuple[Record | None, dict[str, str]]:
        """The stored record, and the hashes of the files that it proves to be ours."""
        if self.record_path and (record := read_record(self.record_path)):
            return record, own_files(record, self.record_path.parent)
        return None, {}

    @cached_property
    def _files(self) -> list[Path]:
        return [path for path in self.paths if not streams.is_stream(path)]

    @cached_property
    def _source(self) -> str:
        return "-" if streams.is_stream(self.inputs[0]) else self._name(self.inputs[0])

    def _name(self, path: Path) -> str:
        """A path as seen from the record, so that a folder can be moved with its results."""
        folder = (self.record_path or path).parent
        if path.parent == folder:
            return path.name
        path = Path(os.path.realpath(path.parent), path.name)
        folder = Path(os.path.realpath(folder))
        is_reachable = path.drive == folder.drive
        return Path(os.path.relpath(path, folder) if is_reachable else path).as_posix()
