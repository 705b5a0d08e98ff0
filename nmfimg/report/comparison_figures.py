"""The figures of `compare --out-dir`. Their numbers are the table's."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from nmfimg.arrays import Array
from nmfimg.report.comparison import Contender, Study, by_rank, is_rank_study
from nmfimg.report.drawing import (
    RESIDUALS,
    Curves,
    draw_curves,
    drawable,
    levels_of,
    line_style,
    panel_height,
    show,
    thinned,
    thinning,
)
from nmfimg.report.plain_matplotlib import Axes, Figure, Rectangle, new_figure

_MOST_RANK_TICKS = 12


def psnr_figure(name: str, studies: Sequence[Study], x: str) -> Figure:
    """PSNR against "iteration" or "seconds"."""
    panels = _panels(name, studies)
    columns = min(2, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = new_figure(7 * columns, 4.4 * rows)
    for index, (title, curves, limit) in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        draw_curves(axes, curves, x)
        if math.isfinite(limit):
            axes.axhline(limit, color="gray", linestyle=":", label=f"SVD limit: {limit:.2f} dB")
        _leave_out_the_starts(axes, curves, limit)
        axes.legend(loc="lower right", fontsize="small")
        axes.set_title(title, parse_math=False)
    return figure


def residual_figure(name: str, studies: Sequence[Study]) -> Figure:
    panels = _panels(name, studies)
    figure = new_figure(12, 4.4 * len(panels))
    rows = figure.subplots(len(panels), 2, squeeze=False, sharey="row")
    for row, (title, curves, _) in zip(rows, panels, strict=True):
        for axes, key in zip(row, RESIDUALS, strict=True):
            draw_curves(axes, {label.split(":")[0]: logs for label, logs in curves.items()}, y=key)
            axes.legend(fontsize="small")
            axes.set_title(title, parse_math=False)
    return figure


def rank_figure(name: str, studies: Sequence[Study]) -> Figure:
    """Quality against the rank, with the storage ratio along the top."""
    figure = new_figure(12, 4.6)
    ticks = sorted(studies, key=lambda study: study.rank)[:: len(studies) // _MOST_RANK_TICKS + 1]
    ranks = [study.rank for study in ticks]
    for axes, key in zip(figure.subplots(1, 2), ("psnr", "ssim"), strict=True):
        for index, (label, points) in enumerate(by_rank(studies, key).items()):
            style = line_style(index)
            if label == "SVD limit":  # It is no limit to SSIM.
                label, style = label if key == "psnr" else "SVD", {"color": "gray", "ls": ":"}
            axes.plot(*np.transpose(points), marker="o", markersize=4, label=label, **style)
        axes.set(xscale="log", xlabel="rank", ylabel="PSNR, dB" if key == "psnr" else "SSIM")
        axes.set_xticks(ranks, list(map(str, ranks)))
        top = axes.secondary_xaxis("top", xlabel="storage ratio")
        top.set_xticks(ranks, [f"{study.storage_ratio:.3f}" for study in ticks], fontsize="small")
        for each in axes, top:
            each.minorticks_off()
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend(fontsize="small")
    figure.suptitle(drawable(name), parse_math=False)
    return figure


def caption(contender: Contender) -> str:
    seeds = f", mean of {count} seeds" if (count := len(contender.trials)) > 1 else ""
    return f"{contender.values['psnr'].mean:.2f} dB{seeds}"


def _panels(name: str, studies: Sequence[Study]) -> list[tuple[str, Curves, float]]:
    """Title, curves and SVD limit: for each rank, or for all if only the rank varies."""

    def curves(study: Study, name: str = "") -> Curves:
        return {
            f"{name or entry.label}: {caption(entry)}": [trial.log for trial in entry.trials]
            for entry in study.contenders
        }

    if is_rank_study(studies):
        each = (curves(study, f"rank {study.rank}").items() for study in studies)
        return [(drawable(name), dict(chain(*each)), math.inf)]
    return [
        (
            drawable(f"{name}, rank {study.rank}"),
            curves(study),
            study.limit.psnr if study.limit else math.inf,
        )
        for study in studies
    ]


def _leave_out_the_starts(axes: Axes, curves: Curves, limit: float) -> None:
    """A start is far below the rest, and would squeeze the part that tells the runs apart."""
    later = (row.psnr for logs in curves.values() for log in logs for row in log[2:])
    if len(curves) > 1 and (values := list(filter(math.isfinite, later))):
        lowest = min(values)
        highest = max(*values, lowest + 0.1, *filter(math.isfinite, [limit]))
        axes.set_ylim(lowest - 0.05 * (highest - lowest), highest + 0.05 * (highest - lowest))


def sheet(name: str, original: Array, pictures: Iterable[tuple[str, Array]], count: int) -> Figure:
    """Every picture whole, over an enlargement of the original's most detailed spot."""
    rows = math.ceil((count + 1) / 4)
    columns = math.ceil((count + 1) / rows)
    figure = new_figure(3.3 * columns, rows * (2 * panel_height(original, 3.2) + 0.6) + 0.4)
    down, across = _busiest_spot(original)
    levels, step = levels_of(original), thinning(original)
    for index, (label, pixels) in enumerate(chain([("original", original)], pictures)):
        place = 2 * columns * (index // columns) + index % columns + 1
        whole, detail = (
            figure.add_subplot(2 * rows, columns, place + shift) for shift in (0, columns)
        )
        show(whole, thinned(pixels), levels, label)
        size = (across.stop - across.start) / step, (down.stop - down.start) / step
        whole.add_patch(
            Rectangle(
                (across.start / step - 0.5, down.start / step - 0.5),
                *size,
                fill=False,
                edgecolor="orange",
            )
        )
        show(detail, thinned(pixels[down, across]), levels, "")
    figure.suptitle(drawable(name), parse_math=False)
    return figure


def _busiest_spot(pixels: Array) -> tuple[slice, slice]:
    """The cell of a 5×5 grid whose neighbouring pixels differ most."""
    height, width = pixels.shape[:2]
    tall, wide = max(1, height // 5), max(1, width // 5)
    cells = [
        (slice(y, y + tall), slice(x, x + wide))
        for y in range(0, height - tall + 1, tall)
        for x in range(0, width - wide + 1, wide)
    ]
    return max(cells, key=lambda cell: float(abs(np.diff(thinned(pixels[cell]), axis=1)).sum()))
