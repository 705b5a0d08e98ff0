"""Reading --weights: one picture for all the columns, or a file of the input's shape."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nmfimg.arrays import Array
from nmfimg.errors import InputError, blaming
from nmfimg.imaging.read import ImageFile, opened
from nmfimg.imaging.view import Request, Role
from nmfimg.pipeline.settings import Settings


def read_weights(settings: Settings, request: Request, shape: tuple[int, ...]) -> Array | None:
    """For an input of columns × depth × height × width. One picture has 1 for the first two."""
    if settings.weights is None:
        return None
    with blaming(f"--weights {settings.weights}"):
        weights = _first_that_fits(settings, request, shape)
        if not 0 <= weights.min() <= weights.max() < np.inf:
            kind = "negative" if weights.min() < 0 else "infinite or NaN"
            raise InputError(f"has {kind} values; give a missing pixel the weight 0")
        if not weights.any():
            raise InputError("all its values are 0, so nothing is known")
    return weights


def _first_that_fits(settings: Settings, request: Request, shape: tuple[int, ...]) -> Array:
    assert settings.weights
    fault = None
    for attempt, role in _ways_to_read(request, is_stack=shape[:2] != (1, 1)):
        try:
            with opened(settings.weights, settings.max_pixels) as source:
                pictures = ImageFile(source, attempt, role).pictures()
                weights = np.concatenate(
                    [
                        p.pixels if p.holes is None else np.where(p.holes, 0, p.pixels)
                        for p in pictures
                    ]
                )
        except InputError as error:
            fault = fault or error
            continue
        if weights.shape in (shape, (1, *shape[1:]), (1, 1, *shape[2:])):
            return weights
        fault = InputError(f"is {_size(weights.shape)}, but the input is {_size(shape)}")
    raise fault or InputError("cannot be read")


def _ways_to_read(request: Request, *, is_stack: bool) -> Iterator[tuple[Request, Role]]:
    """The options that choose within the input may not apply to its weights."""
    yield Request(), "picture"
    if is_stack:
        yield Request(axis=request.axis, shape=request.shape, spectral=request.spectral), "stack"
    if request.frame is not None or request.channel is not None:
        yield (
            replace(request, dataset=None, nodata=(), color=False),
            "stack" if is_stack else "picture",
        )


def _size(shape: tuple[int, ...]) -> str:
    count, depth, height, width = shape[:4]
    return f"{count} images of " * (count > 1) + f"{width}×{height}" + f"×{depth}" * (depth > 1)
