"""The figure of `factor --plot`."""

import math
from collections.abc import Sequence

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.result import RankScore
from nmfimg.imaging.planes import FactoredPlane
from nmfimg.report import drawing
from nmfimg.report.drawing import panel_height, show, thinned
from nmfimg.report.log import LogRow
from nmfimg.report.plain_matplotlib import Axes, MaxNLocator, new_figure

_COMPONENTS_SHOWN = 6


def factor_figure(
    title: str,
    original: Array,
    known: Array | None,
    copy: Array,
    psnr: float,
    plane: FactoredPlane,
    log: Sequence[LogRow],
    scores: Sequence[RankScore],
) -> bytes:
    """The pictures; then W, H and the curves; then the leading components."""
    heights = [panel_height(original, 4.2) + 0.5, 3.6, panel_height(original, 2.2) + 0.7]
    figure = new_figure(14, sum(heights) + 0.4)
    top, middle, bottom = np.ravel(np.asarray(figure.subfigures(3, 1, height_ratios=heights)))
    _draw_pictures(top.subplots(1, 3), thinned(original, known), copy, psnr, original)

    of_W, of_H, *curves = middle.subplots(1, 2 + drawing.convergence_panels(log, scores))
    of_what = " of the brightness" * (original.ndim == 3)
    _draw_factor(of_W, plane.W, f"W{of_what}", "component", "row")
    # The first component would outshine the rest.
    peaks = plane.H.max(axis=1, keepdims=True)
    H = plane.H / np.where(peaks > 0, peaks, 1)
    _draw_factor(of_H, H, f"H{of_what}, each row scaled to 1", "column", "component")
    drawing.draw_convergence(curves, log, scores)

    step = drawing.thinning(original)
    for index, axes in enumerate(bottom.subplots(1, _COMPONENTS_SHOWN)):
        axes.set_axis_off()
        if index < len(plane.H):
            component = np.outer(plane.W[::step, index], plane.H[index, ::step])
            peak = float(component.max())
            show(axes, component, (0, peak), f"component {index}\nwhite is {peak:.4g}")
    figure.suptitle(drawing.drawable(title), parse_math=False)
    return drawing.saved(figure)


def _draw_pictures(
    panels: Sequence[Axes], shown: Array, copy: Array, psnr: float, original: Array
) -> None:
    levels, has_holes = drawing.levels_of(original), bool(np.isnan(shown).any())
    show(panels[0], shown, levels, "original" + " (missing pixels in red)" * has_holes)
    quality = f"PSNR {psnr:.2f} dB" if math.isfinite(psnr) else "exact"
    show(panels[1], thinned(copy), levels, f"reconstruction, {quality}")
    drawing.show_signed(
        panels[2], np.atleast_3d(shown - thinned(copy)).mean(axis=2), "original − reconstruction"
    )


def _draw_factor(axes: Axes, factor: Array, name: str, across: str, down: str) -> None:
    brightest = float(np.percentile(factor, 99.8)) or float(factor.max()) or 1.0
    axes.imshow(factor, cmap="gray", aspect="auto", interpolation="nearest", vmin=0, vmax=brightest)
    axes.set(xlabel=across, ylabel=down)
    axes.set_title(f"{name}\n{len(factor)}×{factor.shape[1]}; black is 0", fontsize="medium")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5], min_n_ticks=1))
