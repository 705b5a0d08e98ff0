"""The one place that gives stored samples a meaning: no-data, colour, alpha and orientation."""

from dataclasses import replace

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.errors import InputError
from nmfimg.imaging import nodata
from nmfimg.imaging import samples as convert
from nmfimg.imaging.dataset import COLOURS_OF_MODEL, Dataset, Page
from nmfimg.imaging.picture import Metadata, Picture
from nmfimg.imaging.view import Request, View, checked

COLOUR_TO_GRAY = "colour to gray"
# In a palette or YCbCr picture, a channel is red, green or blue.
_AS_STORED = COLOURS_OF_MODEL.keys() - {"palette", "ycbcr"}


def interpret(page: Page, stored: Array, view: View, request: Request) -> Picture:
    """`stored` is columns × depth × Y × X × samples, and the picture keeps the first four."""
    if stored.dtype.kind not in "buif":
        raise InputError(f"has {stored.dtype} samples, which are not real numbers")
    front, notes = stored.shape[:4], list(page.conversions)
    # One tall picture, so that the conversions need not know of stacks. That may take a copy.
    is_plain = stored.shape[4] == 1 and page.model == "gray"
    samples = stored if is_plain else stored.reshape(-1, *stored.shape[3:])
    if request.color and stored.shape[4] == 3 and page.model == "gray":
        page = replace(page, model="rgb", alpha=None)
    if view.has_samples_as_columns or (view.sample is not None and page.model in _AS_STORED):
        samples = samples[..., checked(view.sample, samples.shape[-1], "channel"), None]
        page = replace(page, model="inverted" if page.model == "inverted" else "gray", alpha=None)
    elif view.sample is None:
        _require_one_picture(page, samples.shape[-1], view.dataset, request, notes)

    colours = samples[..., : COLOURS_OF_MODEL[page.model]]
    holes, value = nodata.declared(colours, [*page.nodata, *request.nodata])
    if page.valid is not None:
        holes = nodata.either(
            holes, np.broadcast_to(~page.valid, front).reshape(samples.shape[:-1])
        )
    pixels = _gray_or_rgb(colours, page, notes)
    if pixels.dtype != colours.dtype or page.model not in ("gray", "rgb") or _is_stretched(page):
        value = None  # The stored value no longer tells a hole.

    alpha = None
    if view.sample is not None and page.model not in _AS_STORED:
        pixels = pixels[..., checked(view.sample, pixels.shape[2], "channel"), None]
    elif page.alpha in ("straight", "premultiplied"):
        alpha = _in_full_range(samples[..., colours.shape[2]], page, [])
        if (alpha < convert.opaque(alpha)).any():
            pixels, holes = _without_alpha(pixels, alpha, holes, page, request, notes)
        else:
            alpha = None
    is_colour_stack = request.color and view.role != "picture"
    if pixels.shape[-1] == 1 or (not is_colour_stack and convert.is_gray(pixels)):
        pixels = pixels[..., 0]
    elif not request.color:
        pixels = convert.luma(pixels)
        notes.append(COLOUR_TO_GRAY)

    return Picture(
        _upright(pixels.reshape(*front, *pixels.shape[samples.ndim - 1 :]), page.orientation),
        replace(_kept_metadata(page, is_rgb=pixels.ndim == samples.ndim), nodata=value),
        notes,
        *(
            None if x is None else _upright(x.reshape(front), page.orientation)
            for x in (holes, alpha)
        ),
    )


def _require_one_picture(
    page: Page, count: int, dataset: Dataset | None, request: Request, notes: list[str]
) -> None:
    colours = COLOURS_OF_MODEL[page.model]
    if count > colours + (page.alpha is not None):
        if request.color and colours > 1:
            notes.append(f"the first {colours} of {count} channels taken as colours")
        else:
            checked(None, count, "channel", dataset)
    elif page.alpha == "unknown":
        notes.append("a sample of unknown kind left out (--channel reads it)")


def _is_stretched(page: Page) -> bool:
    return page.highest not in (None, 2**8 - 1, 2**16 - 1, 2**32 - 1, 2**64 - 1)


def _in_full_range(samples: Array, page: Page, notes: list[str]) -> Array:
    if samples.dtype.kind == "b" or (samples.dtype.kind == "u" and page.highest is not None):
        return convert.fill_range(samples, 1 if page.highest is None else page.highest, notes)
    return samples


def _gray_or_rgb(samples: Array, page: Page, notes: list[str]) -> Array:
    if page.palette is not None and page.model == "palette":
        if not 0 <= samples.min() <= samples.max() < len(page.palette):
            raise InputError("is damaged: its palette lacks colours that it uses")
        return page.palette[samples[..., 0].astype(np.intp)]
    samples = _in_full_range(samples, page, notes)
    # Signed and float samples are measurements, with no white to count down from.
    if page.model == "inverted" and samples.dtype.kind == "u":
        return ~samples
    if page.model == "cmyk":
        return convert.cmyk_to_rgb(samples, notes)
    if page.model.endswith("lab"):
        return convert.lab_to_rgb(samples, notes, signed_ab=page.model == "signed lab")
    return convert.ycbcr_to_rgb(samples) if page.model == "ycbcr" else samples


def _without_alpha(
    pixels: Array, alpha: Array, holes: Array | None, page: Page, request: Request, notes: list[str]
) -> tuple[Array, Array | None]:
    if not page.metadata.georeference:
        notes.append("transparency laid over white")
        is_premultiplied = page.alpha == "premultiplied"
        return convert.over_white(pixels, alpha, is_premultiplied=is_premultiplied), holes
    # On a map, alpha is a mask; but GDAL also gives that name to any fourth band.
    if (alpha[alpha < convert.opaque(alpha)] > 0).mean() <= 0.5:
        return pixels, nodata.either(holes, alpha == 0)
    count = COLOURS_OF_MODEL[page.model] + 1
    _require_one_picture(replace(page, alpha=None), count, None, request, notes)
    return pixels, holes


def _kept_metadata(page: Page, *, is_rgb: bool) -> Metadata:
    metadata = page.metadata
    if not is_rgb or (metadata.profile or b"")[16:20] != b"RGB ":
        metadata = replace(metadata, profile=None)
    if 2 <= page.orientation <= 8:
        metadata = replace(metadata, georeference=None)
    if 5 <= page.orientation <= 8 and (resolution := metadata.resolution):
        metadata = replace(metadata, resolution=resolution._replace(x=resolution.y, y=resolution.x))
    return metadata


def _upright(pixels: Array, orientation: int) -> Array:
    """Apply an EXIF or TIFF orientation to axes 2 and 3."""
    if orientation in (2, 3, 7, 8):
        pixels = pixels[:, :, :, ::-1]
    if orientation in (3, 4, 6, 7):
        pixels = pixels[:, :, ::-1]
    return pixels.swapaxes(2, 3) if 5 <= orientation <= 8 else pixels


def laid_out(pixels: Array) -> Array:
    """One picture in memory, row by row and in native byte order."""
    if pixels.flags.c_contiguous and pixels.dtype.isnative and not _is_mapped(pixels):
        return pixels
    copy, width = np.empty(pixels.shape, pixels.dtype.newbyteorder("=")), pixels.shape[1]
    # Narrow strips keep a transposing copy in cache.
    is_turned = abs(pixels.strides[0]) < abs(pixels.strides[1])
    for columns in row_blocks((width, 1), 256 if is_turned else width):
        copy[:, columns] = pixels[:, columns]
    return copy


def _is_mapped(array: object) -> bool:
    return isinstance(array, np.memmap) or (
        isinstance(array, np.ndarray) and _is_mapped(array.base)
    )
