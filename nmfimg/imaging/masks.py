"""Masks as people make them: drawn, saved as JPEG, or on a transparent layer."""

import numpy as np

from nmfimg.arrays import Array
from nmfimg.errors import InputError
from nmfimg.imaging.picture import Picture

# Levels between these shares of the brightest are neither black nor white.
_GRAYS = (0.15, 0.85)
# Soft edges and JPEG's ringing are gray too, but never over an area or most of the picture.
_MOST_FLAT_GRAY, _MOST_GRAY = 0.01, 0.4
_FEWEST_LEVELS = 64
_FLAT_CELL, _FLAT_RANGE = 4, 0.1
# Strokes cover little, hang together, and are thinner than a cell of this grid.
_MOST_STROKES, _LEAST_JOINED, _MOST_SOLID = 0.3, 0.85, 0.1
_CELLS_A_SIDE = 24
# Perimeter squared over area: about 20 for a disc, and 50 for a stroke ten times as long as wide.
_ELONGATED = 45


def known_pixels(picture: Picture, *, marks_holes: bool) -> Array:
    """Black is missing; or with `marks_holes`, what is bright, or opaque on a transparent layer."""
    other = "--mask" if marks_holes else "--holes"
    alpha = picture.alpha
    if alpha is not None and alpha.min() > alpha.max() / 2:
        alpha = None  # Nothing is nearly clear, so it is no layer.
    levels = alpha if marks_holes and alpha is not None else _brightness(picture.pixels)
    top = float(levels.max())
    _refuse_weights(levels, top)
    known = np.asarray((levels > top / 2) != marks_holes)
    if known.all():
        hint = f"; for strokes on a transparent layer, use {other}" * (alpha is not None)
        raise InputError(f"hides nothing, as it has no {'white' if marks_holes else 'black'}{hint}")
    if not known.any():
        raise InputError(f"is all {'white' if marks_holes else 'black'}, so no pixel is known")
    if _is_strokes(known):
        raise InputError(
            f"leaves only thin strokes known ({known.mean():.1%} of the picture); "
            f"if they mark what is missing, use {other} instead"
        )
    return known


def _brightness(pixels: Array) -> Array:
    if pixels.dtype.kind != "u":
        pixels = np.nan_to_num(abs(pixels.astype(np.float64)), posinf=0)
    return np.asarray(
        np.maximum.reduce([*np.moveaxis(pixels, 2, 0)]) if pixels.ndim == 3 else pixels
    )


def _refuse_weights(levels: Array, top: float) -> None:
    is_gray = (levels > _GRAYS[0] * top) & (levels < _GRAYS[1] * top)
    share = np.count_nonzero(is_gray) / levels.size
    if levels.dtype.kind == "u" and top < _FEWEST_LEVELS and ((levels > 0) & (levels < top)).any():
        raise InputError(
            "holds several small numbers, like labels or weights; make it black and white"
        )
    if share > _MOST_FLAT_GRAY:
        cells = _cells(levels, _FLAT_CELL)
        is_flat = np.ptp(cells, axis=(1, 3)) < _FLAT_RANGE * top
        is_flat &= _cells(is_gray, _FLAT_CELL).all(axis=(1, 3))
        if share > _MOST_GRAY or is_flat.mean() > _MOST_FLAT_GRAY:
            raise InputError(
                f"{share:.0%} of it is gray, so it looks like weights or a picture; "
                "threshold it to black and white first"
            )


def _is_strokes(known: Array) -> bool:
    """Scattered samples, regions and evenly spread scan lines are not."""
    count = np.count_nonzero(known)
    if count > _MOST_STROKES * known.size:
        return False
    corner = known[:-1, :-1]
    joined = np.count_nonzero(
        corner & (known[1:, :-1] | known[:-1, 1:] | known[1:, 1:] | np.roll(known[1:, :-1], 1, 1))
    )
    is_joined = joined > _LEAST_JOINED * count
    cells = _cells(known, max(4, min(known.shape) // _CELLS_A_SIDE))
    solid = np.count_nonzero(cells.all(axis=(1, 3))) * cells.shape[1] * cells.shape[3]
    is_lines = np.array_equal(known, known.all(axis=0) | known.all(axis=1, keepdims=True))
    is_spread = cells.any(axis=(1, 3)).mean() > 0.9
    is_thin = is_joined and solid < _MOST_SOLID * count and not (is_lines and is_spread)
    return bool(is_thin and _elongated_share(known) > 0.5)


def _elongated_share(known: Array) -> float:
    """Of the known pixels, those in shapes that are long, and not round like cells or stars."""
    from scipy import ndimage

    shapes, _ = ndimage.label(known, np.ones((3, 3)))
    padded = np.pad(~known, 1, constant_values=True).astype(np.uint8)
    edges = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
    areas, perimeters = np.bincount(shapes[known]), np.bincount(shapes[known], edges[known])
    return float(areas[perimeters**2 > _ELONGATED * areas].sum() / areas.sum())


def _cells(image: Array, side: int) -> Array:
    """Squares, as rows × side × columns × side. What is left over at the edges is dropped."""
    tall, wide = (min(side, size) for size in image.shape)
    rows, columns = len(image) // tall, image.shape[1] // wide
    return image[: rows * tall, : columns * wide].reshape(rows, tall, columns, wide)
