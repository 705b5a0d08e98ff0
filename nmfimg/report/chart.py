"""Convergence curves drawn in characters. Each has its own mark, so colour is optional."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from nmfimg.report.log import LogRow

_MARKS = "o+x*#@abcdefghijk"
_HEIGHT = 13
_MARGIN = 9


def chart(
    curves: Mapping[str, Sequence[LogRow]], width: int, paint: Callable[[str, int], str]
) -> list[str]:
    """PSNR against the iteration, on a log scale. `paint(mark, n)` may colour the nth curve."""
    series = [[row.psnr for row in log[1:]] for log in curves.values()]
    values = [value for points in series for value in points if math.isfinite(value)]
    last = max(map(len, series))
    if last < 2 or not values:
        return []
    lowest, span = min(values), max(values) - min(values) or 1.0
    columns = width - _MARGIN - 1
    marks = [
        paint(mark, index)
        for index, mark in zip(range(len(series)), itertools.cycle(_MARKS), strict=False)
    ]

    grid = [[" "] * columns for _ in range(_HEIGHT)]
    for column, iteration in enumerate(np.geomspace(1, last, columns)):
        # Curves that coincide take turns on top.
        for index in np.roll(range(len(series)), column):
            if iteration <= len(points := series[index]):
                psnr = np.interp(
                    iteration, range(1, len(points) + 1), np.minimum(points, lowest + span)
                )
                grid[round((psnr - lowest) / span * (_HEIGHT - 1))][column] = marks[index]

    lines = ["PSNR, dB"]
    for level in reversed(range(_HEIGHT)):
        label = (
            f"{lowest + span * level / (_HEIGHT - 1):7.2f} ┤" if level % 3 == 0 else " " * 8 + "│"
        )
        lines.append((label + "".join(grid[level])).rstrip())
    lines += [" " * 8 + "└" + "─" * columns, _tick_labels(last, columns)]
    legend = [f"{mark} {label}" for mark, label in zip(marks, curves, strict=True)]
    per_line = max(1, (width + 2) // (max(map(len, curves)) + 4))
    return lines + [
        "  ".join(legend[first : first + per_line]) for first in range(0, len(legend), per_line)
    ]


def _tick_labels(last: int, columns: int) -> str:
    line = "iter".ljust(_MARGIN)
    for tick in (step * 10**power for power in range(7) for step in (1, 2, 5)):
        position = _MARGIN + round(math.log(tick) / math.log(last) * (columns - 1))
        if tick <= last and len(line) <= position <= _MARGIN + columns - len(str(tick)):
            line = f"{line.ljust(position)}{tick} "
    return line.rstrip()
