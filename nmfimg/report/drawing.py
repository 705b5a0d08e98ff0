"""What the figures share. Loading matplotlib takes half a second, so callers import them late."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.result import RankScore
from nmfimg.errors import printable
from nmfimg.report.log import LogRow, held_out_curves
from nmfimg.report.plain_matplotlib import Axes, Figure, MaxNLocator, glyphs

_LARGEST_PANEL = 1200
RESIDUALS = {"kkt_residual": "KKT residual", "primal_residual": "primal residual"}

Levels = tuple[float, float]
Curves = Mapping[str, Sequence[Sequence[LogRow]]]
"""For each label, a log for each seed."""


def draw_curves(axes: Axes, curves: Curves, x: str = "iteration", y: str = "psnr") -> None:
    """`x` and `y` are columns of the log. Seeds after the first are paler."""
    for index, (label, logs) in enumerate(curves.items()):
        for seed, log in enumerate(logs):
            # A log scale has no place for a residual of 0.
            rows = [row for row in log if y not in RESIDUALS or getattr(row, y)]
            axes.plot(
                *([getattr(row, key) for row in rows] for key in (x, y)),
                label=None if seed else label,
                alpha=0.4 if seed else 1,
                marker="o" if len(rows) == 1 else None,
                **line_style(index),
            )
    if x == "iteration":
        axes.xaxis.set_major_locator(
            MaxNLocator("auto", integer=True, steps=[1, 2, 5], min_n_ticks=1)
        )
    if y in RESIDUALS and any(np.size(line.get_xydata()) for line in axes.lines):
        axes.set_yscale("log")
    if y == "objective":
        axes.yaxis.set_major_formatter("{x:.6g}")
    x_title = "seconds, start included" if x == "seconds" else x
    axes.set(xlabel=x_title, ylabel="PSNR, dB" if y == "psnr" else RESIDUALS.get(y, y))
    axes.grid(alpha=0.3)


def convergence_panels(log: Sequence[LogRow], scores: Sequence[RankScore]) -> int:
    return 1 + (log[0].kkt_residual is not None) + bool(scores)


def draw_convergence(
    panels: Sequence[Axes], log: Sequence[LogRow], scores: Sequence[RankScore]
) -> None:
    """One run's progress and, where it has them, its residuals and its choice of rank."""
    if log[0].objective is None:
        draw_curves(panels[0], {"WH, neither rounded nor clipped": [log]})
    else:
        draw_curves(panels[0], {"the loss": [log]}, y="objective")
    panels[0].set_title("convergence")
    if log[0].kkt_residual is not None:
        for index, (key, title) in enumerate(RESIDUALS.items()):
            draw_curves(panels[1], {title: [log]}, y=key)
            panels[1].lines[-1].set(**line_style(index))
        panels[1].set(title="distance from a solution", ylabel="residual")
    if scores:
        for label, curve in held_out_curves(scores).items():
            panels[-1].plot(*np.transpose(curve), ".-" if label == "SVD" else "o", label=label)
        panels[-1].set(title="choice of rank", xlabel="rank", ylabel="held-out relative error")
        panels[-1].xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    for axes in panels:
        axes.legend(fontsize="small")


def line_style(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "linestyle": ("-", "--", "-.")[index // 10 % 3]}


def show(axes: Axes, pixels: Array, levels: Levels, title: str) -> None:
    shades = np.clip((pixels - levels[0]) / (levels[1] - levels[0] or 1), 0, 1)
    rgb = np.array(np.broadcast_to(np.atleast_3d(shades), (*pixels.shape[:2], 3)))
    rgb[np.isnan(rgb).any(axis=2)] = (0.8, 0.1, 0.1)
    axes.imshow(rgb)
    axes.set_title(title, fontsize="medium", parse_math=False)
    axes.set_axis_off()


def show_signed(axes: Axes, values: Array, title: str) -> None:
    sizes = abs(values[np.isfinite(values)])
    extent = (float(np.percentile(sizes, 99.5)) if sizes.any() else 0.0) or 1.0
    image = axes.imshow(values, cmap="RdBu_r", vmin=-extent, vmax=extent)
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize="medium")
    axes.figure.colorbar(image, shrink=0.8)


def levels_of(pixels: Array) -> Levels:
    return (
        (0, 255)
        if pixels.dtype == np.uint8
        else (float(np.nanmin(pixels)), float(np.nanmax(pixels)))
    )


def thinning(pixels: Array) -> int:
    return math.ceil(int(max(pixels.shape[:2])) / _LARGEST_PANEL)


def thinned(pixels: Array, known: Array | None = None) -> Array:
    """No more pixels than a panel can show, as floats, with NaN where they are missing."""
    step = thinning(pixels)
    thinned = pixels[::step, ::step].astype(np.float64)
    if known is not None:
        thinned[~known[::step, ::step]] = np.nan
    return thinned


def panel_height(pixels: Array, width: float) -> float:
    return width * min(max(float(pixels.shape[0] / pixels.shape[1]), 0.45), 1.3)


def drawable(text: str, longest: int = 70) -> str:
    """A file name in characters that the font has; the others are written as escapes."""
    text = "".join(c if ord(c) in glyphs() else ascii(c)[1:-1] for c in printable(text))
    return text if len(text) <= longest else "…" + text[1 - longest :]


def saved(figure: Figure, suffix: str = "png", dpi: int = 110) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=suffix, dpi=dpi, metadata={"Date": None})
    return buffer.getvalue()
