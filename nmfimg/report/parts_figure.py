"""The figure of `parts --plot`."""

from collections.abc import Sequence

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.result import RankScore
from nmfimg.imaging.dataset import Coordinates
from nmfimg.report.drawing import (
    convergence_panels,
    draw_convergence,
    drawable,
    levels_of,
    line_style,
    panel_height,
    saved,
    show,
    thinned,
)
from nmfimg.report.log import LogRow
from nmfimg.report.plain_matplotlib import new_figure

_MOST_TIME_COURSES = 16


def parts_figure(
    samples: Sequence[tuple[str, Array, Array]],
    weights: Array | None,
    coordinates: Coordinates | None,
    log: Sequence[LogRow],
    scores: Sequence[RankScore],
) -> bytes:
    """Sample images over their reconstructions, then the weights against the frame, and the log."""
    images_height = 2 * panel_height(samples[0][1], 1.9) + 0.6
    figure = new_figure(10 + 3 * convergence_panels(log, scores), images_height + 4)
    top, bottom = np.ravel(np.asarray(figure.subfigures(2, 1, height_ratios=[images_height, 4])))
    levels = levels_of(np.array([thinned(original) for _, original, _ in samples]))
    for (upper, lower), (name, original, copy) in zip(
        top.subplots(2, len(samples), squeeze=False).T, samples, strict=True
    ):
        show(upper, thinned(original), levels, drawable(name, 22))
        show(lower, thinned(copy), levels, "reconstruction")

    widths = [2] * (weights is not None) + [1] * convergence_panels(log, scores)
    panels = list(np.ravel(bottom.subplots(1, len(widths), width_ratios=widths)))
    if weights is not None:
        courses = panels.pop(0)
        steps = coordinates.values if coordinates else range(weights.shape[1])
        for index, course in enumerate(weights[:_MOST_TIME_COURSES]):
            courses.plot(steps, course, label=f"part {index + 1}", **line_style(index))
        shown = (
            f" (the first {_MOST_TIME_COURSES} parts)" if len(weights) > _MOST_TIME_COURSES else ""
        )
        courses.set(ylabel="weight", title=f"weights{shown}")
        courses.set_xlabel(
            drawable(coordinates.title) if coordinates else "column", parse_math=False
        )
        courses.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    draw_convergence(panels, log, scores)
    return saved(figure)
