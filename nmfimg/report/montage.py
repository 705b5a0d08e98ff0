"""The labelled montage of parts. Pillow draws it, as it loads far faster than matplotlib."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nmfimg.arrays import Array
from nmfimg.imaging.picture import Metadata
from nmfimg.imaging.write import encode_png

_SMALLEST_TILE, _LARGEST_TILE = 96, 320
_LABEL_WIDTH, _LABEL_HEIGHT, _GAP = 84, 18, 8


def montage(parts: Array, shares: Array) -> bytes:
    """Each part from black at 0 to white at its own maximum, under its number and share."""
    count, height, width = parts.shape[:3]
    longer = max(height, width)
    zoom = min(math.ceil(_SMALLEST_TILE / longer), _LARGEST_TILE / longer)
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    cell = max(size[0], _LABEL_WIDTH) + _GAP, size[1] + _LABEL_HEIGHT + _GAP
    rows = max(1, round(math.sqrt(count * cell[0] / cell[1] / 1.2)))
    columns = math.ceil(count / rows)
    sheet = Image.new(
        "RGB" if parts.ndim == 4 else "L",
        (columns * cell[0] + _GAP, math.ceil(count / columns) * cell[1] + _GAP),
        "white",
    )
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for index, (part, share) in enumerate(zip(parts, shares, strict=True)):
        left, top = _GAP + index % columns * cell[0], _GAP + index // columns * cell[1]
        tile = Image.fromarray(np.rint(part * (255 / (part.max() or 1))).astype(np.uint8))
        sheet.paste(
            tile.resize(size, Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BOX),
            (left, top + _LABEL_HEIGHT),
        )
        draw.text((left, top), f"{index + 1}:  {share:.1%}", font=font, fill="black")
    return encode_png(np.asarray(sheet), Metadata())
