"""Sparse parts: minimise ½‖M − WH‖² + λΣ‖wⱼ‖₁‖hⱼ‖₂.

Weighted by ‖hⱼ‖₂, the penalty cannot be escaped by rescaling. For W it is a threshold, and for H a
ridge. λ follows the singular values after the first, so a background does not count as signal.
"""

import math

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.core import tuning
from nmfimg.core.exchange import Candidates
from nmfimg.core.linalg import column_norms, energy, gram64, shifted_inverse, unit_columns
from nmfimg.core.loss import Loss
from nmfimg.core.pairs import with_unit_W
from nmfimg.core.problem import Problem
from nmfimg.core.projection import nonnegative_least_squares
from nmfimg.core.result import Pair


def weight(problem: Problem, sparsity: float) -> float:
    """λ: a share of the typical entry of a part, when H's rows have unit length."""
    M = problem.matrix
    s = problem.svd.s if problem.rank > 1 else problem.triplets(min(2, *M.shape)).s
    signal = s[1:].astype(float) if len(s) > 1 else np.zeros(1)
    return tuning.STRONGEST_L1 * sparsity**2 * math.sqrt(np.mean(signal**2) / M.shape[0])


def penalty(W: Array, Ht: Array) -> float:
    return float(W.sum(axis=0, dtype=float) @ column_norms(Ht))


def with_lost_parts(problem: Problem, W: Array, Ht: Array) -> Pair | None:
    """If a source is missing, the pair with it in place of a part that explains far less.

    The residual alone cannot tell, as it also holds what the threshold took off the other parts.
    But then H lacks a singular vector that stands above the noise.
    """
    rank, (_, s, V) = problem.rank, problem.svd
    beyond = problem.triplets(min(rank + tuning.NOISE_DIRECTIONS, *problem.matrix.shape)).s[rank:]
    is_signal = s > max(tuning.PLAIN_NOISE * beyond[-1:].sum(), tuning.LEAST_SIGNAL * s[0])
    rows = unit_columns(Ht * W.any(axis=0)).astype(float)
    unexplained = V - rows @ np.linalg.lstsq(rows, V, tuning.LEAST_SIGNAL)[0]
    if not (is_signal & (column_norms(unexplained) > tuning.LOST_SHARE)).any():
        return None
    move = Candidates(problem.loss, *with_unit_W(W, Ht)).profitable_exchange(tuning.LOST_MARGIN)
    return move and (move.W, move.Ht)


def with_a_background(W: Array, Ht: Array) -> Pair | None:
    """If a part is spare, the pair with what every column shows in its place.

    Other parts may have taken that up between them, and no small step would give it back.
    """
    W, Ht = with_unit_W(W, Ht)
    inverse = shifted_inverse(gram64(W), tuning.GRAM_RIDGE)
    own = column_norms(Ht) / np.sqrt(inverse.diagonal())
    if own.min() > tuning.SPARE_PART * np.median(own):
        return None
    floors = [(W[rows] @ Ht.T).min(axis=1) for rows in row_blocks((len(W), len(Ht)))]
    W[:, own.argmin()], Ht[:, own.argmin()] = np.concatenate(floors), 1
    return W, Ht


def tidied(loss: Loss, W: Array, Ht: Array) -> Pair:
    """Join the halves of a source, which cost no more penalty, and give empty parts new work."""
    W, Ht = with_unit_W(W, Ht)
    courses = unit_columns(Ht - Ht.mean(axis=0))
    for first, second in np.argwhere(np.triu(courses.T @ courses > tuning.SAME_COURSE, 1)):
        scale = float(Ht[:, first] @ Ht[:, second]) / (energy(Ht[:, first]) or 1.0)
        rest = energy(Ht[:, second] - scale * Ht[:, first])
        if W[:, first].any() and rest < (1 - tuning.SAME_COURSE**2) * energy(Ht[:, second]):
            W[:, first] += scale * W[:, second]
            W[:, second] = 0
    W, Ht = refitted(loss, W, Ht)
    if (is_empty := column_norms(W) * column_norms(Ht) == 0).any():
        W, Ht = refitted(loss, *Candidates(loss, W, Ht).in_place_of(is_empty)[1:])
    return W, Ht


def refitted(loss: Loss, W: Array, Ht: Array) -> Pair:
    """The best H for these parts. The penalty has chosen them, but would shrink their weights."""
    W, Ht = unit_columns(W), Ht * column_norms(W)
    for _ in range(1 if loss.has_fixed_matrix else tuning.REFITS):
        M = loss.next_matrix(W, Ht)
        F, G = M.transposed_times(W).astype(float), gram64(W)
        Ht = nonnegative_least_squares(F, G, M.energy).astype(W.dtype)
    return W, Ht
