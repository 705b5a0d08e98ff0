"""`--psnr`: find the smallest rank whose written file reaches a quality, in two or three runs.

The singular values say how the best possible PSNR grows with the rank. NMF follows that curve at
a distance that changes slowly, so each run pins down where the answer must lie.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.diagnostics import svd_errors
from nmfimg.errors import InputError
from nmfimg.pipeline.prepare import Matrices

Outcome = TypeVar("Outcome")

# The rank returned may exceed the smallest by this share, or by 1.
_SLACK = 0.048
# On photographs, NMF falls short of the SVD by about this many dB, times rank / √side.
_TYPICAL_GAP = 0.27
_GUIDED_RUNS = 6
_EXACT_DB = 400.0


def smallest_rank_reaching(
    matrices: Matrices, wanted_psnr: float, attempt: Callable[[int], tuple[float, Outcome]]
) -> Outcome:
    """`attempt(rank)` gives the PSNR of the file that it would write, and that outcome."""
    side = matrices.largest_rank
    limit = _svd_curve(matrices, wanted_psnr)
    measured: dict[int, float] = {}
    failing, passing, outcome = 0, side + 1, None
    while True:
        if len(measured) < _GUIDED_RUNS:
            guess = min(
                max(_first_rank_reaching(wanted_psnr, limit, measured, side), failing + 1), passing
            )
        else:
            guess = failing + 1
        if outcome is not None and passing - guess <= _allowed_excess(
            guess, is_proven=guess == failing + 1
        ):
            return outcome
        if failing == side:
            raise InputError(
                f"even full rank gives only {measured[side]:.1f} dB in this format; lower --psnr"
            )
        # Aim a little high: a pass close above the guess ends the search, and a miss does not.
        rank = (
            guess + int(guess * _SLACK / 2)
            if len(measured) < _GUIDED_RUNS
            else (failing + passing) // 2
        )
        rank = min(rank, passing - 1)
        measured[rank], candidate = attempt(rank)
        if measured[rank] >= wanted_psnr:
            passing, outcome = rank, candidate
        else:
            failing = rank


def _allowed_excess(rank: int, *, is_proven: bool) -> int:
    return max(int(is_proven), int(rank * _SLACK))


def _first_rank_reaching(
    wanted_psnr: float, limit: Array, measured: dict[int, float], side: int
) -> int:
    ranks = np.arange(len(limit))
    runs = sorted(
        (rank, psnr) for rank, psnr in measured.items() if math.isfinite(psnr) and rank < len(limit)
    )
    if runs:
        gap_per_rank = np.interp(
            ranks, [rank for rank, _ in runs], [(limit[rank] - psnr) / rank for rank, psnr in runs]
        )
    else:
        gap_per_rank = np.asarray(_TYPICAL_GAP / math.sqrt(side))
    reaching = np.flatnonzero(limit - gap_per_rank * ranks >= wanted_psnr)
    return (
        int(reaching[0])
        if len(reaching)
        else min(side, max(len(limit), 3 * max(measured, default=0) // 2))
    )


def _svd_curve(matrices: Matrices, wanted_psnr: float) -> Array:
    """The SVD's PSNR at each rank from 0, far enough to pass the wanted PSNR with room to spare."""
    side = matrices.largest_rank
    highest = min(side, 24)
    while True:
        pairs = zip(matrices.planes, matrices.plane_ranks(highest), strict=True)
        curves = [svd_errors(plane.values, rank) for plane, rank in pairs]
        limit = np.empty(highest + 1)
        for rank in range(highest + 1):
            errors = [curve[k] for curve, k in zip(curves, matrices.plane_ranks(rank), strict=True)]
            limit[rank] = min(matrices.score(errors)[1], _EXACT_DB)
        usable = 7 * highest // 8
        shortfall = wanted_psnr + _TYPICAL_GAP * usable / math.sqrt(side) - limit[usable]
        if highest == side or shortfall <= 0:
            return limit
        # Go as much further as the gain of the last doubling suggests, within reason.
        doublings = shortfall / max(limit[usable] - limit[usable // 2], 0.1)
        highest = min(side, int(highest * 2 ** min(max(doublings, 0.7), 2.3)))
