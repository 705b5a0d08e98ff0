"""The figure of `unmix`: the spectra, over a map of each material."""

import math

import numpy as np

from nmfimg.arrays import Array
from nmfimg.imaging.dataset import Coordinates
from nmfimg.report.drawing import drawable, line_style, panel_height, thinned
from nmfimg.report.plain_matplotlib import Figure, MaxNLocator, new_figure

_WIDTH = 7.2
_MOST_ACROSS = 4
_MOST_MATERIALS = 24
# A pixel with less than this share of a pure one's signal fades, as its abundances are noise.
_FULL_SIGNAL = 0.25


def unmix_figure(
    spectra: Array, bands: Coordinates | None, unit: str, maps: Array, brightness: Array
) -> Figure:
    count = min(len(spectra), _MOST_MATERIALS)
    rows = math.ceil(count / _MOST_ACROSS)
    across = math.ceil(count / rows)
    height = rows * (panel_height(brightness, min((_WIDTH - 0.8) / across, 3)) + 0.35)
    figure = new_figure(_WIDTH, 2.8 + height)
    top, bottom = np.ravel(np.asarray(figure.subfigures(2, 1, height_ratios=[2.8, height])))

    axes, steps = top.subplots(), bands.values if bands else range(spectra.shape[1])
    for index, spectrum in enumerate(spectra[:count]):
        marker = "o" if len(spectrum) < 12 else None
        axes.plot(
            steps, spectrum, label=f"material {index + 1}", marker=marker, **line_style(index)
        )
    if not bands:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.set_xlabel(drawable(bands.title) if bands else "band", parse_math=False)
    axes.set(ylabel=unit, ylim=(0, None))
    axes.legend(
        fontsize="small",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=math.ceil(count / 12),
        frameon=False,
    )

    panels = bottom.subplots(rows, across, squeeze=False).ravel()
    fading = np.clip(np.nan_to_num(thinned(brightness)) / _FULL_SIGNAL, 0, 1)
    for index, panel in enumerate(panels):
        panel.set_axis_off()
        if index < count:
            image = panel.imshow(thinned(maps[index]), vmin=0, vmax=1, alpha=fading)
            panel.set_title(
                f"material {index + 1}", fontsize="medium", color=line_style(index)["color"]
            )
    bottom.colorbar(image, ax=panels, label="abundance", shrink=0.85)
    return figure
