"""Starting points. Each takes the problem and returns a nonnegative (W, Hᵀ)."""

import math
from collections.abc import Callable

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import tuning
from nmfimg.core.adm import Adm
from nmfimg.core.linalg import column_norms, positive_part, reciprocal
from nmfimg.core.loss import Loss
from nmfimg.core.pairs import rescaled
from nmfimg.core.problem import Problem
from nmfimg.core.result import Pair
from nmfimg.core.svd import LowRank


def nndsvd(problem: Problem) -> Pair:
    """Boutsidis and Gallopoulos: the larger nonnegative half of each singular pair."""
    U, s, V = problem.svd
    (U_plus, U_minus), (V_plus, V_minus) = _halves(U), _halves(V)
    plus = column_norms(U_plus) * column_norms(V_plus)
    minus = column_norms(U_minus) * column_norms(V_minus)
    W, Ht = np.where(plus >= minus, U_plus, U_minus), np.where(plus >= minus, V_plus, V_minus)
    lengths = np.sqrt(s * np.maximum(plus, minus))
    W *= lengths * reciprocal(column_norms(W))
    Ht *= lengths * reciprocal(column_norms(Ht))
    W[:, 0], Ht[:, 0] = np.sqrt(s[0]) * abs(U[:, 0]), np.sqrt(s[0]) * abs(V[:, 0])
    return W, Ht


def nndsvda(problem: Problem) -> Pair:
    """NNDSVD with its zeros set to the mean of M."""
    return _with_zeros_filled(problem, lambda count: 1.0)


def nndsvdar(problem: Problem) -> Pair:
    """NNDSVD with its zeros drawn from [0, mean of M / 100]."""
    return _with_zeros_filled(problem, lambda count: problem.rng.random(count) / 100)


def nnsvd_lrc(problem: Problem) -> Pair:
    """Atif, Qazi and Gillis: both halves of half as many pairs, fitted to their low-rank sum."""
    count = problem.rank // 2 + 1
    U, s, V = problem.triplets(count)
    scaled = U * s
    loss = Loss(LowRank(scaled, V, np.vecdot(scaled, scaled)))
    W, Ht = (_both_halves(vectors * np.sqrt(s), problem.rank) for vectors in (U, V))
    W, Ht = rescaled(W, Ht, loss.matrix)

    solver = Adm(W, Ht)
    error = first_error = loss.objective(W, Ht)
    for _ in range(tuning.LRC_STEPS):
        iterate = solver.step(loss)
        gain, error = error - iterate.objective, iterate.objective
        if gain > 0:
            W, Ht = iterate.W, iterate.Ht
        if gain <= tuning.LRC_LEAST_GAIN * first_error:
            break
    return W, Ht


def spa(problem: Problem) -> Pair:
    """Successive projection: H is k telling rows of the rank-k approximation, and W mixes them."""
    U, s, V = problem.svd
    rows = _pivot_rows(U)
    found = len(rows)
    W, Ht = np.zeros_like(U), np.zeros_like(V)
    chosen = U[rows].astype(np.float64)
    mixing = np.linalg.inv(chosen) if found == problem.rank else np.linalg.pinv(chosen)
    W[:, :found] = np.maximum(0, U @ mixing.astype(U.dtype))
    Ht[:, :found] = np.maximum(0, V @ (U[rows] * s).T)
    # Clipping has made each mixture too bright, unless it is exact.
    overlaps, energies = np.vecdot(W, (U * s) @ (V.T @ Ht)), np.vecdot(W, W @ (Ht.T @ Ht))
    W *= positive_part(overlaps * reciprocal(energies))[:, None]
    return W, Ht


def random(problem: Problem) -> Pair:
    """Uniform draws, scaled so that WH has the mean of M."""
    M = problem.matrix
    W, Ht = (1 - problem.rng.random((side, problem.rank), dtype=M.dtype) for side in M.shape)
    scale = math.sqrt(M.mean() / float(W.mean(axis=0) @ Ht.mean(axis=0)))
    return W * scale, Ht * scale


def start(name: str, problem: Problem) -> Pair:
    """Run the start that `defaults.STARTS` lists under this name."""
    function: Callable[[Problem], Pair] = globals()[name.replace("-", "_")]
    return function(problem)


def _halves(vectors: Array) -> Pair:
    positive = positive_part(vectors)
    return positive, positive - vectors


def _both_halves(vectors: Array, rank: int) -> Array:
    """Columns |v₁|, v₂⁺, v₂⁻, v₃⁺, v₃⁻, …"""
    interleaved = np.stack(_halves(vectors), axis=2).reshape(len(vectors), -1)
    interleaved[:, 1] = abs(vectors[:, 0])
    return interleaved[:, 1 : rank + 1]


def _with_zeros_filled(problem: Problem, shares_of_mean: Callable[[int], float | Array]) -> Pair:
    # The mean of M / max M, in the units of a factor: 0–255 and 0–1 copies start alike.
    mean = problem.matrix.mean() / math.sqrt(problem.peak)
    W, Ht = nndsvd(problem)
    for factor in (W, Ht):
        zeros = factor == 0
        factor[zeros] = mean * shares_of_mean(int(np.count_nonzero(zeros)))
    return W, Ht


def _pivot_rows(U: Array) -> list[int]:
    """The pivots of a pivoted QR of Uᵀ: each is the row that the earlier ones explain least."""
    k = U.shape[1]
    unexplained = np.vecdot(U, U)
    negligible = tuning.SPA_NEGLIGIBLE * unexplained.max()
    directions = np.zeros((k, k), U.dtype)
    rows: list[int] = []
    while len(rows) < k and unexplained[row := int(unexplained.argmax())] > negligible:
        direction = U[row] - (directions @ U[row]) @ directions
        directions[len(rows)] = direction = direction / np.linalg.norm(direction)
        unexplained -= (U @ direction) ** 2
        rows.append(row)
    return rows
