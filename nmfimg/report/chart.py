"""Curves for the terminal, in braille dots.

Curves that nearly coincide cannot be told apart in characters, so each has a panel of its own, and
the panels share their axes.
"""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from nmfimg.arrays import Array
from nmfimg.core.result import RankScore
from nmfimg.report.log import LogRow, held_out_curves

Curve = Sequence[tuple[float, float]]

_HEIGHT = 7
_MARGIN = 8
_NARROWEST = 20
_BLANK_BRAILLE = 0x2800
_DOT_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


def psnr_chart(logs: Mapping[str, Sequence[LogRow]], width: int) -> list[str]:
    curves = {name: [(row.iteration, row.psnr) for row in log[1:]] for name, log in logs.items()}
    return chart("PSNR in dB, against the iteration", curves, width)


def residual_chart(logs: Mapping[str, Sequence[LogRow]], width: int) -> list[str]:
    curves = {
        f"{title} {name}".strip(): [
            (row.iteration, math.log10(value)) for row in log[1:] if (value := getattr(row, key))
        ]
        for name, log in logs.items()
        for title, key in (("KKT", "kkt_residual"), ("primal", "primal_residual"))
    }
    title = "Residuals on a log scale, against the iteration"
    return chart(title, curves, width, _from_log, most_across=2)


def held_out_chart(scores: Sequence[RankScore], width: int) -> list[str]:
    curves = {
        name: [(rank, math.log10(error)) for rank, error in curve if error]
        for name, curve in held_out_curves(scores).items()
    }
    title = "Relative error on held-out data, against the rank"
    return chart(title, curves, width, _from_log)


def chart(
    title: str,
    curves: Mapping[str, Curve],
    width: int,
    y_label: Callable[[float], str] = "{:.2f}".format,
    most_across: int = 3,
) -> list[str]:
    """The x axis has a log scale. Points that are not finite are left out."""
    finite = {name: [p for p in curve if math.isfinite(p[1])] for name, curve in curves.items()}
    xs, ys = np.reshape([point for curve in finite.values() for point in curve], (-1, 2)).T
    if len(set(xs)) < 2:
        return []
    x_range, y_range = (xs.min(), xs.max()), (ys.min(), max(ys.max(), ys.min() + 0.03))
    narrowest = max(_NARROWEST, *map(len, curves)) + 2
    across = max(1, min(most_across, len(curves), (width - _MARGIN) // narrowest))
    across = math.ceil(len(curves) / math.ceil(len(curves) / across))
    columns = (width - _MARGIN) // across - 2
    panels = [
        [f" {name}", *_frame(_dots(curve, x_range, y_range, columns)), _ticks(x_range, columns)]
        for name, curve in finite.items()
    ]
    levels = np.linspace(y_range[1], y_range[0], _HEIGHT)
    margin = ["", *("" if row % 2 else y_label(y) for row, y in enumerate(levels)), "", ""]
    lines = [title]
    for first in range(0, len(panels), across):
        for label, *pieces in zip(margin, *panels[first : first + across], strict=True):
            body = "".join(piece.ljust(columns + 2) for piece in pieces)
            lines.append(f"{label:>{_MARGIN - 1}} {body}".rstrip())
    return lines


def _from_log(power: float) -> str:
    return f"{10**power:.4f}" if power > -2 else f"{10**power:.1e}"


def _dots(
    curve: Curve, x_range: tuple[float, float], y_range: tuple[float, float], columns: int
) -> Array:
    """Four dots down and two across make a character. The range ends in the middle of one."""
    dots = np.zeros((4 * _HEIGHT, 2 * columns), bool)
    if curve:
        xs, ys = np.transpose(curve)
        across, down = _places(xs, x_range, 2 * columns), np.interp(ys, y_range, [len(dots) - 2, 1])
        # Enough points between neighbours that a steep line has no gaps.
        steps = np.linspace(0, len(xs) - 1, len(xs) * sum(dots.shape))
        line = (np.interp(steps, range(len(xs)), values) for values in (down, across))
        dots[tuple(np.rint(values).astype(int) for values in line)] = True
    return dots


def _frame(dots: Array) -> list[str]:
    codes = np.einsum("aibj,ij->ab", dots.reshape(_HEIGHT, 4, -1, 2), _DOT_BITS)
    rows = ("".join(chr(_BLANK_BRAILLE + code) if code else " " for code in row) for row in codes)
    return [*("┤│"[index % 2] + row for index, row in enumerate(rows)), "└" + "─" * len(codes.T)]


def _ticks(x_range: tuple[float, float], columns: int) -> str:
    line, last = "", f"{x_range[1]:g}"
    for tick in (x_range[0], *(step * 10**power for power in range(7) for step in (1, 2, 5))):
        place, text = 1 + round(float(_places(tick, x_range, columns))), f"{tick:g}"
        if tick >= x_range[0] and len(line) < place < columns - len(text) - len(last):
            line = line.ljust(place) + text
    return line.ljust(columns + 1 - len(last)) + last


def _places(xs: ArrayLike, x_range: tuple[float, float], count: int) -> Array:
    return np.asarray(np.interp(np.log(xs), np.log(x_range), [0, count - 1]))
