"""Timing several fits against each other, on a machine that may be busy."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nmfimg.pipeline.fit import Fit, fit


class Timed(NamedTuple):
    """A fit takes the same steps each time, so its timings can be compared step by step."""

    first: Fit
    laps: list[list[float]]
    """For each timing, the seconds of each row of the log, and then of the whole."""

    def time_again(self) -> None:
        settings, rank = replace(self.first.settings, kkt=False), len(self.first.planes[0].H)
        self.laps.append(_lap(fit(self.first.matrices, rank, settings)))

    def quickest(self) -> Fit:
        """Other work on the machine can only add time, so each step gets its least."""
        *rows, whole = np.diff(self.laps, prepend=0).min(axis=0).cumsum().tolist()
        log = [row._replace(seconds=at) for row, at in zip(self.first.log, rows, strict=True)]
        return replace(self.first, log=log, solve_seconds=whole - rows[0])


def timed(first: Fit) -> Timed:
    return Timed(first, [_lap(first)])


def _lap(fitted: Fit) -> list[float]:
    return [*(row.seconds for row in fitted.log), fitted.log[0].seconds + fitted.solve_seconds]
