"""`prepare`, for a stack that is read in blocks. It takes two passes."""

import math
import time
from dataclasses import replace

import numpy as np

from nmfimg.core import blockwise, in_blocks
from nmfimg.core.descent import Descent
from nmfimg.core.method import Method
from nmfimg.core.stopping import Limits
from nmfimg.core.sweeps import Source
from nmfimg.imaging import metrics, planes
from nmfimg.pipeline.prepare import Matrices, checked_offset, notes
from nmfimg.pipeline.recording import Recording
from nmfimg.pipeline.settings import Settings


def prepare_blocks(
    stack: Recording, source: Source, rank: int, settings: Settings, budget: float
) -> Matrices:
    """A rank of 0 is to be chosen."""
    lowest, highest, _, sample = survey = blockwise.surveyed(source, in_blocks.runs_for(rank))
    stack.offset = checked_offset(
        replace(stack, pixels=sample.T, weights=None), settings, lowest, highest
    )
    limits, rng = (
        Limits(settings.max_iter, None, None, settings.tol),
        np.random.default_rng(settings.seed),
    )
    descent = Descent(rank, settings.init, Method(), limits, rng, time.perf_counter())
    weights = None if stack.weights is None else stack.weights[:, 0].astype(np.float64)
    ready = in_blocks.prepared(
        source, survey, descent, budget, by_columns=True, offset=stack.offset, weights=weights
    )

    count = source.shape[0] * (
        source.shape[1] if weights is None else weights.sum() / weights.max()
    )
    rms = math.ldexp(math.sqrt(ready.matrix.energy / count), ready.matrix.units.exponent)
    peak = settings.data_range or metrics.default_peak(stack.dtype, lowest, highest)
    plane = planes.Plane(stack.pixels, stack.offset)
    return Matrices(
        stack, [plane], [rms], rms, peak, notes(stack, lowest, stack.offset), stack.offset, ready
    )
