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
    left_out, stand_in, _ = outliers.find(
        M, known, starter.rank, starter.rng, only_spikes=only_spikes
    )
    share = np.count_nonzero(left_out) / left_out.size
    if known is not None and np.count_nonzero(~known) > tuning.FEW_HOLES * known.size:
        kept = known & ~left_out
        beginning = squared.begin(M * kept, None, kept, starter, regularize=regularize)
    else:
        np.copyto(stand_in, M, where=~left_out if known is None else known & ~left_out)
        beginning = Beginning(Loss(Dense(stand_in, has_negatives=True)))
    return beginning._replace(outlier_share=share)
