"""--summary: one table for a batch, with a row for each input."""

from collections.abc import Sequence
from pathlib import Path

from nmfimg import streams
from nmfimg.errors import InputError
from nmfimg.outputs import atomic, guards
from nmfimg.outputs.record import Record
from nmfimg.report.tables import csv_bytes, spreadsheet_text

COLUMNS = (
    *("input", "status", "output", "width", "height", "rank", "psnr", "relative_error"),
    *("storage_ratio", "iterations", "stop_reason", "seconds", "error"),
)


class Summary:
    def __init__(self, path: Path, inputs: Sequence[Path], *, force: bool) -> None:
        """Raises if the table could not be written, so that no work is done first."""
        self.path, self._inputs, self._force = path, inputs, force
        self._rows: list[list[str]] = []
        self._check()

    def add(self, record: Record) -> None:
        values = {key: getattr(record, key) for key in COLUMNS}
        if record.psnr is None and record.status in ("ok", "unchanged"):
            values["psnr"] = float("inf")  # An exact fit; a blank would sort as the worst.
        self._rows.append(list(map(_cell, values.values())))

    def write(self) -> None:
        """Sorted by input, since workers finish in any order."""
        table = csv_bytes(COLUMNS, sorted(self._rows), for_spreadsheet=True)
        if streams.is_stream(self.path):
            streams.write_stream(self.path, table)
            return
        with atomic.locked(self.path):
            self._check()
            atomic.write_whole([(self.path, table)], self.path)

    def _check(self) -> None:
        """Only an earlier summary is replaced. Its header tells it."""
        guards.check_writable([self.path], self._inputs)
        if self._force or streams.is_stream(self.path) or not self.path.is_file():
            return
        with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            header = file.readline(1000)
        if header not in ("", ",".join(COLUMNS) + "\n"):
            raise InputError(
                f"{self.path} is in the way (edited, or not a summary); --force replaces it"
            )


def _cell(value: object) -> str:
    if isinstance(value, str):
        return spreadsheet_text(value)
    return "" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)
