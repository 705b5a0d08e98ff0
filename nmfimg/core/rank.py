"""`rank="auto"`: the rank that best predicts entries which the fit has not seen.

One SVD scores every rank at once. The held-out entries are filled with its best prediction, and the
SVD is refined, until the score settles. Nonnegative factors may need more components than the
SVD, and take in less noise with each. So they are then fitted at its rank and, unless that settles
the matter, above it for as long as they predict better.
"""

import math
from collections.abc import Callable

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import entries, tuning
from nmfimg.core.dense import Dense
from nmfimg.core.linalg import energy, gram64, orthonormal, sum_of_products
from nmfimg.core.losses.holdout import scattered
from nmfimg.core.losses.outliers import SIGMAS_PER_MEDIAN
from nmfimg.core.losses.scaling import Scaled
from nmfimg.core.result import Pair, RankScore


class _HeldOut:
    """A copy of the data in which the held-out entries are only ever guesses."""

    def __init__(self, data: Scaled, known: Array | None, rng: np.random.Generator) -> None:
        M, self._data = data.values, data
        if known is None:
            known = np.broadcast_to(True, M.shape)
        most = max(tuning.RANK_HELD_OUT, int(tuning.RANK_LEAST_SHARE * M.size))
        self.where = scattered(known, rng, most)
        self._values = M[self.where]
        self._weights = (
            np.ones_like(self._values) if data.weights is None else data.weights[self.where]
        )
        self._energy = float(self._weights @ np.square(self._values, dtype=float)) or 1.0
        self.filled = data.drawn_in() if data.weights is not None else M.copy(order="K")
        self.filled[self.where] = 0
        rows, columns = (self.filled.mean(axis=axis) for axis in (1, 0))
        self.filled[self.where] = rows[self.where[0]] * columns[self.where[1]] / (rows.mean() or 1)

    def errors_by_rank(self, A: Array, B: Array) -> Array:
        """Of the first 1, 2, ... components."""
        squared = np.zeros(A.shape[1])
        for some, misfits, right in entries.terms(A, B, self.where):
            misfits *= right
            misfits[:, 0] -= self._values[some]
            squared += self._weights[some] @ np.square(misfits.cumsum(axis=1))
        return np.sqrt(squared / self._energy)

    def error(self, W: Array, Ht: Array) -> float:
        return float(self.errors_by_rank(W, Ht)[-1])

    def fill(self, A: Array, B: Array) -> None:
        if (weights := self._data.weights) is not None:
            np.matmul(A, B.T, out=self.filled)
            self.filled += weights.clip(0, 1) * (self._data.values - self.filled)
        self.filled[self.where] = entries.of_product(A, B, self.where)


class _HeldOutNoise:
    """For a picture, whose detail has no rank: a fit can keep a pixel that it could not predict.

    With Z like the noise, M + aZ and M − Z/a are copies with independent noise. So a fit of the one
    is scored on all the entries of the other, less the energy of Z/a.
    """

    def __init__(self, M: Array, sigma: float, rng: np.random.Generator) -> None:
        added = rng.standard_normal(M.shape, M.dtype)
        added *= tuning.ADDED_NOISE * sigma
        self.filled, self._M, self._added = M + added, Dense(M), Dense(added)
        self._overlap = sum_of_products(M, added)

    def error(self, W: Array, Ht: Array) -> float:
        taken_in = sum_of_products(self._added.times(Ht), W) - self._overlap
        optimism = 2 * taken_in / tuning.ADDED_NOISE**2 / self._M.energy
        return math.sqrt(max(self._M.error(W, Ht) ** 2 + optimism, 0))


def _noise_of_picture(data: Scaled, held_out_error: float) -> float | None:
    """σ, from the checkerboard in each 2×2 block; None unless M is a picture with more detail."""
    M = data.values
    if data.weights is not None or max(M.shape) > tuning.WIDEST_PICTURE * min(M.shape):
        return None
    across = M[:, 1::2] - M[:, :-1:2]
    checkerboard = (across[1::2] - across[:-1:2]) / 2
    rms = math.sqrt(energy(checkerboard) / checkerboard.size)
    if rms >= tuning.NOISE_OF_PICTURE * held_out_error * math.sqrt(energy(M.ravel("K")) / M.size):
        return None
    # The median ignores edges, but is too low for noise that is uneven.
    return max(
        SIGMAS_PER_MEDIAN * float(np.median(abs(checkerboard))), tuning.NOISE_IN_CHECKERBOARD * rms
    )


def _evident_rank(data: Scaled) -> int | None:
    """Of a few columns, even the rank that explains them may predict an entry badly."""
    if data.weights is not None or min(data.values.shape) > tuning.FEW_LINES:
        return None
    s = np.sqrt(np.linalg.eigvalsh(Dense(data.values).gram())[::-1].clip(0))
    gaps = np.flatnonzero(
        s[:-1] > tuning.SHARP_GAP * np.maximum(s[1:], tuning.RANK_EXACT / 100 * s[0])
    )
    return int(gaps[-1]) + 1 if len(gaps) else None


def choose(
    data: Scaled, known: Array | None, rng: np.random.Generator, fit: Callable[[Dense, int], Pair]
) -> tuple[int, list[RankScore]]:
    held_out = _HeldOut(data, known, rng)
    side = min(data.values.shape)
    if side == 1 or not len(held_out.where[0]):
        return 1, []
    of_svd = _svd_errors(held_out, rng)
    rank = max(_best(of_svd, side), _evident_rank(data) or 1)
    of_nmf: dict[int, float] = {}
    judge: _HeldOut | _HeldOutNoise = held_out
    if sigma := _noise_of_picture(data, of_svd.min()):
        judge = _HeldOutNoise(data.values, sigma, rng)
    matrix = Dense(judge.filled, has_negatives=True)

    def error(rank: int) -> float:
        if rank not in of_nmf:
            of_nmf[rank] = judge.error(*fit(matrix, rank))
        return max(of_nmf[rank], tuning.RANK_EXACT)

    falls_short = error(rank) > tuning.RANK_SHORTFALL * max(of_svd.min(), tuning.RANK_EXACT)
    lower = rank
    while (falls_short or sigma) and rank < side:
        higher = min(side, math.ceil(rank * tuning.RANK_STEP))
        if error(higher) > tuning.RANK_GAIN * error(rank):
            break
        lower, rank = rank, higher
    # After a steep fall, the rank that is enough lies somewhere within the last step.
    enough = tuning.RANK_SHORTFALL * error(rank)
    while falls_short and rank - lower > 1 + rank // 30 and error(lower) > enough:
        middle = (lower + rank) // 2
        lower, rank = (middle, rank) if error(middle) > enough else (lower, middle)
    svd = dict(enumerate(of_svd.tolist(), 1))
    return rank, [RankScore(k, svd.get(k), of_nmf.get(k)) for k in sorted({*svd, *of_nmf})]


def _svd_errors(held_out: _HeldOut, rng: np.random.Generator) -> Array:
    """For each rank from 1 to well beyond the best."""
    is_tall = held_out.filled.shape[0] >= held_out.filled.shape[1]
    Z = held_out.filled if is_tall else held_out.filled.T
    side, width, best_error = Z.shape[1], tuning.FIRST_RANK_WIDTH, math.inf
    long, fill_rank = np.empty((len(Z), 0), Z.dtype), 1
    for _ in range(tuning.MOST_RANK_ROUNDS):
        more = min(width, side) - long.shape[1]
        for _ in range(2 if more else 1):
            probes = rng.random((len(Z), min(width, side) - long.shape[1]), Z.dtype) - 0.5
            short = orthonormal(Z.T @ np.hstack([long, probes]))
            long = Z @ short
            rotation = np.linalg.eigh(gram64(long)).eigenvectors[:, ::-1].astype(Z.dtype)
            short, long = short @ rotation, long @ rotation
        A, B = (long, short) if is_tall else (short, long)
        errors = held_out.errors_by_rank(A, B)[: side - 1]
        fill_rank = _best(errors, side)
        held_out.fill(A[:, :fill_rank].copy(), B[:, :fill_rank].copy())
        if width < side and fill_rank > tuning.RANK_HEADROOM * width:
            width *= 2
        elif (
            errors.min() > tuning.RANK_SETTLED * best_error or errors.min() < tuning.RANK_EXACT / 10
        ):
            break
        best_error = errors.min()
    return errors


def _best(errors: Array, side: int) -> int:
    """Each component has a price, or refilling would creep up a level curve to full rank."""
    errors = errors * (1 + tuning.RANK_PRICE * np.arange(len(errors)) / side)
    enough = max(errors.min() * tuning.RANK_TIE, tuning.RANK_EXACT / 10)
    return int(np.argmax(errors <= enough)) + 1
