"""The progress bar. It appears, and rich is imported, only once the work has taken a while."""

import sys
import threading
import time
from typing import Any

from nmfimg.errors import printable

_DELAY_SECONDS = 0.7


class DelayedBar:
    def __init__(self, total: int | None) -> None:
        self._total, self._done, self._status = total, 0, "reading"
        self._began = time.monotonic()
        self._display: Any = None
        self._timer = threading.Timer(_DELAY_SECONDS, self._appear)
        self._timer.daemon = True
        self._timer.start()

    def step(self, status: str) -> None:
        self._done += 1
        self._status = status
        if self._display:
            self._update(self._display)

    def close(self) -> None:
        self._timer.cancel()
        self._timer.join()
        if self._display:
            self._display.stop()

    def _appear(self) -> None:
        from rich import progress
        from rich.console import Console

        counts: list[Any] = (
            [progress.MofNCompleteColumn(), progress.TimeRemainingColumn(), "left,"]
            if self._total
            else []
        )
        display = progress.Progress(
            progress.BarColumn(24),
            *counts,
            progress.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True, soft_wrap=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        display.add_task("", total=self._total, completed=self._done)
        self._update(display)
        display.start()
        self._display = display

    def _update(self, display: Any) -> None:
        rate = f"{self._done / (time.monotonic() - self._began):.1f}/s " if self._total else ""
        display.update(
            display.task_ids[0],
            completed=self._done,
            description=rate + printable(self._status)[-50:],
        )
