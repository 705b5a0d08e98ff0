"""Figures, through matplotlib. Importing this module takes half a second, so callers do it late."""

import io
import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from nmfimg.arrays import Array
from nmfimg.errors import printable
from nmfimg.imaging.dataset import Coordinates
from nmfimg.report.comparison import Study, is_rank_study
from nmfimg.report.log import LogRow
from nmfimg.report.plain_matplotlib import Axes, Figure, MaxNLocator, Rectangle, glyphs, new_figure

_LARGEST_PANEL = 1200
_MOST_TIME_COURSES = 16

Levels = tuple[float, float]


def factor_figure(
    title: str, original: Array, copy: Array, known: Array | None, log: Sequence[LogRow]
) -> bytes:
    """The original, its reconstruction, their difference and the convergence curve."""
    figure = new_figure(11, 2 * _panel_height(original, 5.2) + 1.2)
    (top_left, top_right), (bottom_left, bottom_right) = figure.subplots(2, 2)
    levels = _levels(original)
    shown = _thinned(original, known)
    _show(
        top_left, shown, levels, "original" if known is None else "original (missing pixels in red)"
    )
    _show(top_right, _thinned(copy), levels, "reconstruction")

    residual = np.atleast_3d(shown - _thinned(copy)).mean(axis=2)
    sizes = abs(residual[np.isfinite(residual)])
    extent = float(np.percentile(sizes, 99.5)) if sizes.any() else 0.0
    image = bottom_left.imshow(residual, cmap="RdBu_r", vmin=-(extent or 1), vmax=extent or 1)
    bottom_left.set(title="original − reconstruction", xticks=[], yticks=[])
    figure.colorbar(image, shrink=0.8)
    _draw_curves(bottom_right, [("", [log])], "iterations")
    bottom_right.set_title("convergence")
    figure.suptitle(_text(title), parse_math=False)
    return _saved(figure)


def curves_figure(name: str, studies: Sequence[Study], axis: str, suffix: str) -> bytes:
    """PSNR against "iterations" or "seconds": a panel for each rank, or one for a rank study."""
    panels = [list(studies)] if is_rank_study(studies) else [[study] for study in studies]
    columns = min(2, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = new_figure(7 * columns, 4.4 * rows)
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        curves = [
            (f"rank {study.rank}" if len(panel) > 1 else label, [trial.log for trial in trials])
            for study in panel
            for label, trials, _ in study.contenders
        ]
        limits = [
            study.limit.psnr for study in panel if study.limit and math.isfinite(study.limit.psnr)
        ]
        _draw_curves(axes, curves, axis, limits)
        axes.set_title(
            _text(name if len(panel) > 1 else f"{name}, rank {panel[0].rank}"), parse_math=False
        )
    return _saved(figure, suffix)


def sheet(name: str, original: Array, pictures: Iterable[tuple[str, Array]], count: int) -> bytes:
    """Every picture whole, over an enlargement of the original's most detailed spot."""
    rows = math.ceil((count + 1) / 4)
    columns = math.ceil((count + 1) / rows)
    figure = new_figure(3.3 * columns, rows * (2 * _panel_height(original, 3.2) + 0.6) + 0.4)
    down, across = _busiest_spot(original)
    levels, step = _levels(original), _step(original)
    for index, (label, pixels) in enumerate(chain([("original", original)], pictures)):
        place = 2 * columns * (index // columns) + index % columns + 1
        whole, detail = (
            figure.add_subplot(2 * rows, columns, place + shift) for shift in (0, columns)
        )
        _show(whole, _thinned(pixels), levels, label)
        size = (across.stop - across.start) / step, (down.stop - down.start) / step
        whole.add_patch(
            Rectangle(
                (across.start / step - 0.5, down.start / step - 0.5),
                *size,
                fill=False,
                edgecolor="orange",
            )
        )
        _show(detail, _thinned(pixels[down, across]), levels, "")
    figure.suptitle(_text(name), parse_math=False)
    return _saved(figure)


def parts_figure(
    samples: Sequence[tuple[str, Array, Array]],
    weights: Array | None,
    coordinates: Coordinates | None,
    log: Sequence[LogRow],
) -> bytes:
    """Sample images over their reconstructions, then the weights against the frame, and the log."""
    images_height = 2 * _panel_height(samples[0][1], 1.9) + 0.6
    figure = new_figure(12, images_height + 4)
    top, bottom = np.ravel(np.asarray(figure.subfigures(2, 1, height_ratios=[images_height, 4])))
    levels = _levels(np.array([_thinned(original) for _, original, _ in samples]))
    for (upper, lower), (name, original, copy) in zip(
        top.subplots(2, len(samples), squeeze=False).T, samples, strict=True
    ):
        _show(upper, _thinned(original), levels, _text(name, 22))
        _show(lower, _thinned(copy), levels, "reconstruction")

    if weights is None:
        convergence = bottom.subplots()
    else:
        courses, convergence = bottom.subplots(1, 2, width_ratios=[2, 1])
        steps = coordinates.values if coordinates else range(weights.shape[1])
        for index, course in enumerate(weights[:_MOST_TIME_COURSES]):
            courses.plot(steps, course, label=f"part {index + 1}", **_line_style(index))
        shown = (
            f" (the first {_MOST_TIME_COURSES} parts)" if len(weights) > _MOST_TIME_COURSES else ""
        )
        courses.set(ylabel="weight", title=f"weights{shown}")
        courses.set_xlabel(_text(coordinates.title) if coordinates else "column", parse_math=False)
        courses.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    _draw_curves(convergence, [("", [log])], "iterations")
    convergence.set_title("convergence")
    return _saved(figure)


def _draw_curves(
    axes: Axes,
    curves: Sequence[tuple[str, Sequence[Sequence[LogRow]]]],
    axis: str,
    limits: Sequence[float] = (),
) -> None:
    """Each labelled curve may have several logs, one for each seed."""
    for index, (label, logs) in enumerate(curves):
        for seed, log in enumerate(logs):
            x = [row.seconds if axis == "seconds" else row.iteration for row in log]
            axes.plot(
                x,
                [row.psnr for row in log],
                label=None if seed else label,
                alpha=0.4 if seed else 1,
                **_line_style(index),
            )
    for index, limit in enumerate(limits):
        axes.axhline(limit, color="gray", linestyle=":", label=None if index else "SVD limit")
    # A start is far below the rest, and would squeeze the part that tells the runs apart.
    later = [
        row.psnr for _, logs in curves for log in logs for row in log[2:] if math.isfinite(row.psnr)
    ]
    if len(curves) > 1 and later and (top := max(*later, *limits, min(later) + 0.1)):
        margin = 0.05 * (top - min(later))
        axes.set_ylim(min(later) - margin, top + margin)
    if axis != "seconds":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(
        xlabel="seconds, start included" if axis == "seconds" else "iteration", ylabel="PSNR, dB"
    )
    axes.grid(alpha=0.3)
    if curves[0][0]:
        axes.legend(loc="lower right", fontsize="small")


def _line_style(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "linestyle": ("-", "--", "-.")[index // 10 % 3]}


def _show(axes: Axes, pixels: Array, levels: Levels, title: str) -> None:
    shades = np.clip((pixels - levels[0]) / (levels[1] - levels[0] or 1), 0, 1)
    rgb = np.array(np.broadcast_to(np.atleast_3d(shades), (*pixels.shape[:2], 3)))
    rgb[np.isnan(rgb).any(axis=2)] = (0.8, 0.1, 0.1)
    axes.imshow(rgb)
    axes.set_title(title, fontsize="medium", parse_math=False)
    axes.set_axis_off()


def _levels(pixels: Array) -> Levels:
    return (
        (0, 255)
        if pixels.dtype == np.uint8
        else (float(np.nanmin(pixels)), float(np.nanmax(pixels)))
    )


def _step(pixels: Array) -> int:
    return math.ceil(int(max(pixels.shape[:2])) / _LARGEST_PANEL)


def _thinned(pixels: Array, known: Array | None = None) -> Array:
    """No more pixels than a panel can show, as floats, with NaN where they are missing."""
    step = _step(pixels)
    thinned = pixels[::step, ::step].astype(np.float64)
    if known is not None:
        thinned[~known[::step, ::step]] = np.nan
    return thinned


def _panel_height(pixels: Array, width: float) -> float:
    return width * min(max(float(pixels.shape[0] / pixels.shape[1]), 0.45), 1.3)


def _busiest_spot(pixels: Array) -> tuple[slice, slice]:
    """The cell of a 5×5 grid whose neighbouring pixels differ most."""
    height, width = pixels.shape[:2]
    tall, wide = max(1, height // 5), max(1, width // 5)
    cells = [
        (slice(y, y + tall), slice(x, x + wide))
        for y in range(0, height - tall + 1, tall)
        for x in range(0, width - wide + 1, wide)
    ]
    return max(cells, key=lambda cell: float(abs(np.diff(_thinned(pixels[cell]), axis=1)).sum()))


def _text(text: str, longest: int = 70) -> str:
    """A file name in characters that the font has; the others are written as escapes."""
    text = "".join(c if ord(c) in glyphs() else ascii(c)[1:-1] for c in printable(text))
    return text if len(text) <= longest else "…" + text[1 - longest :]


def _saved(figure: Figure, suffix: str = "png") -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=suffix, dpi=110, metadata={"Date": None})
    return buffer.getvalue()
