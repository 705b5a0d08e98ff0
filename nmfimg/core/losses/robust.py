"""The squared error of M with each outlier replaced by what the other entries predict.

The replacements stay fixed. Treated as missing, they would let a spare component run wild there.
"""

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import tuning
from nmfimg.core.dense import Dense
from nmfimg.core.loss import Loss
from nmfimg.core.losses import Beginning, Starter, outliers, squared


def begin(
    M: Array, known: Array | None, starter: Starter, *, only_spikes: bool | None, regularize: bool
) -> Beginning:
    left_out, stand_in = outliers.find(M, known, starter.rank, starter.rng, only_spikes=only_spikes)
    if known is not None:
        if np.count_nonzero(~known) > tuning.FEW_HOLES * known.size:
            return squared.begin(
                M * ~left_out, None, known & ~left_out, starter, regularize=regularize
            )
        left_out |= ~known
    np.copyto(stand_in, M, where=~left_out)
    return Beginning(Loss(Dense(stand_in, has_negatives=True)))
