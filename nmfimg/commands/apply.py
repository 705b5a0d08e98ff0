"""`apply`: the weights of new images on parts that were saved."""

import math
from dataclasses import replace

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.commands.stack_job import StackJob, factor_files
from nmfimg.core.api import project
from nmfimg.errors import InputError, blaming
from nmfimg.imaging.planes import FactoredPlane
from nmfimg.outputs import factor_file
from nmfimg.outputs.factor_file import Factors
from nmfimg.outputs.record import Record
from nmfimg.parallel import own_threads
from nmfimg.pipeline.prepare import prepare
from nmfimg.pipeline.settings import Watcher
from nmfimg.pipeline.stack import Stack


@own_threads()
def run(job: StackJob, watch: Watcher | None = None) -> Record:
    assert job.settings.parts
    with blaming(job.settings.parts):
        saved = factor_file.read(job.settings.parts, job.settings.max_pixels)
        if saved.layout is None:
            raise InputError(
                "holds the factors of one picture; apply needs those of `nmfimg parts`"
            )
    job = replace(job, settings=replace(job.settings, color=saved.layout[3] == 3))
    opened = job.open(("factors.npz", "weights.csv"), {"residual.tif": job.residual}, watch)
    if isinstance(opened, Record):
        return opened

    stack, (W, _, offset) = opened.stack, saved.planes[0]
    stack.conversions += _differences(stack, saved)
    matrices = prepare(stack, job.settings, offset)
    if saved.holes is not None:  # Where no image had data, the parts are only interpolated.
        stack.pixels[saved.holes.all(axis=0).repeat(stack.layout[3])[stack.seen]] = np.nan
        if np.isnan(stack.pixels).all():
            raise InputError("it has data only where the parts have none")
    H = project(stack.pixels, W[stack.seen], weights=stack.weights, loss=job.settings.loss)

    error = _relative_error(stack, W[stack.seen], H)
    record = matrices.record(job.source, job.settings, *matrices.score([error]))
    record = replace(record, rank=len(H), init=None, solver=None, seed=None)
    return job.write(opened, record, factor_files(opened, FactoredPlane(W, H, offset)))


def _differences(stack: Stack, saved: Factors) -> list[str]:
    """Notes on those that only change the weights' units. Others are errors."""
    assert saved.layout
    if stack.layout != saved.layout:
        sizes = (
            f"{w}×{h}" + f"×{depth}" * (depth > 1)
            for depth, h, w, _ in (stack.layout, saved.layout)
        )
        advice = f"; use --resize {saved.layout[2]}x{saved.layout[1]} if they show the same field"
        raise InputError(
            "its images are {}, but the parts are {}".format(*sizes)
            + advice * (stack.layout[0] == saved.layout[0])
        )
    notes, offset = [], saved.planes[0].offset
    if stack.dtype != saved.dtype:
        difference = f"its samples are {stack.dtype}, but the parts were made from {saved.dtype}"
        if offset:
            raise InputError(
                f"{difference}, with an offset of {offset:g} in those units; convert it"
            )
        notes.append(f"{difference}, so the weights may be in other units than theirs")
    new, old = (
        metadata.resolution and metadata.resolution.dpi()
        for metadata in (stack.metadata, saved.metadata)
    )
    if new and old and not np.allclose(new, old, rtol=0.01):
        notes.append(f"its pixels are {old[0] / new[0]:.3g} times as wide as the parts'")
    return notes


def _relative_error(stack: Stack, W: Array, H: Array) -> float:
    """Weighted, and over the known entries."""
    misfit = whole = 0.0
    for rows in row_blocks(stack.pixels.shape):
        values, weights = (
            stack.pixels[rows].astype(float),
            1 if stack.weights is None else stack.weights[rows],
        )
        misfit += np.nansum(weights * (values - W[rows] @ H) ** 2)
        whole += np.nansum(weights * values**2)
    return math.sqrt(misfit / (whole or 1.0))
