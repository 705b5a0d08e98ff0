"""Counts: the Kullback-Leibler divergence Σ M log(M/V) − M + V of V = WH.

Dividing rows and columns by the roots of their means makes shot noise nearly even (Keenan and
Kotula), so the ordinary fit of that matrix is a close start. Lee and Seung's multiplicative updates
finish it:

    W ← W ⊙ ((M/V)Hᵀ) / (1Hᵀ)        H ← H ⊙ (Wᵀ(M/V)) / (Wᵀ1)

Each is extrapolated along the step since the update before.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.core import entries, pairs, tuning
from nmfimg.core.dense import Dense
from nmfimg.core.linalg import energy, reciprocal
from nmfimg.core.loss import Loss
from nmfimg.core.losses import Beginning, Starter, squared
from nmfimg.core.matrix import Matrix, Products
from nmfimg.core.result import Iterate, Pair
from nmfimg.core.sparse import Sparse

_ENTRIES_AT_ONCE = 1 << 16
# Added under a logarithm or a fraction, so that a count of 0 needs no branch.
_TINY = 1e-20
# Entries on their way to 0 would otherwise pass through the slow subnormal numbers.
_LEAST_ENTRY = 1e-15


class Poisson(Loss):
    """Its objective is √(2·divergence/ΣM), which is near the relative error of even noise."""

    has_fixed_matrix = logs_objective = False
    degree = 1

    def __init__(self, counts: Any, weights: Array | None = None) -> None:
        """`counts` is an array in row order, or a CSR array."""
        is_dense = isinstance(counts, np.ndarray)
        super().__init__(Dense(counts) if is_dense else Sparse(counts))
        self._counts = counts if weights is None else counts * weights
        self._weights, self._sum = weights, float(self._counts.sum(dtype=np.float64))
        self._stored = None if is_dense else counts.tocoo().coords
        self._last: tuple[Array, Array, Array] | None = None
        """The pair that was last measured, and its (M/V)Hᵀ."""
        mean = self._sum / math.prod(counts.shape)
        self.weigh = lambda rows, misfit: (
            (mean if weights is None else mean * weights[rows])
            / np.maximum(misfit + self.matrix.rows(rows), _LEAST_ENTRY**2)
        )

    def objective(self, W: Array, Ht: Array, products: Products | None = None) -> float:
        divergence = np.vdot(W.sum(axis=0, dtype=float), Ht.sum(axis=0, dtype=float))
        if self._weights is not None:
            divergence = (W * (self._weights @ Ht)).sum(dtype=float)
        numerator, divergence = np.empty_like(W), divergence - self._sum
        for rows, ratios in self._ratios(W, Ht):
            numerator[rows] = ratios @ Ht
            counts, logs = self._counts[rows], ratios
            if self._stored:
                counts, logs = counts.data, ratios.data
            if self._weights is not None:
                logs = logs / self._weights[rows].clip(_TINY)
            divergence += float(np.vdot(counts, np.log(logs + _TINY)))
        self._last = W, Ht, numerator
        # Below this, the terms above differ only by their rounding.
        return math.sqrt(max(2 * divergence / (self._sum or 1.0), self.matrix.eps))

    def total(self, iterate: Iterate, penalty: float) -> float:
        return iterate.objective**2 * self._sum / 2

    def updated_W(self, W: Array, Ht: Array) -> Array:
        if not (self._last and self._last[0] is W and self._last[1] is Ht):
            self.objective(W, Ht)
        assert self._last
        sums = Ht.sum(axis=0) if self._weights is None else self._weights @ Ht
        return np.asarray(W * self._last[2] * reciprocal(sums))

    def updated_Ht(self, W: Array, Ht: Array) -> Array:
        numerator = sum(ratios.T @ W[rows] for rows, ratios in self._ratios(W, Ht))
        sums = W.sum(axis=0) if self._weights is None else self._weights.T @ W
        return np.asarray(Ht * numerator * reciprocal(sums))

    def _ratios(self, W: Array, Ht: Array) -> Iterator[tuple[slice, Any]]:
        """M/V, some rows at a time."""
        if self._stored:
            ratios = self._counts.copy()
            ratios.data /= entries.of_product(W, Ht, self._stored) + _TINY
            yield slice(None), ratios
            return
        H = np.ascontiguousarray(Ht.T)
        for rows in row_blocks(self.matrix.shape, _ENTRIES_AT_ONCE):
            product = W[rows] @ H
            product += _TINY
            yield rows, np.divide(self._counts[rows], product, out=product)


class Multiplicative:
    def __init__(self, loss: Poisson, start: Pair, *, holds_H: bool = False) -> None:
        self._loss, self._pair, self._updates, self._holds_H = loss, start, start, holds_H
        self._steps, self._objective = 0, math.inf

    def step(self, loss: Loss) -> Iterate:
        (W, Ht), before = self._pair, self._pair
        beta = min(self._steps / (self._steps + 3), tuning.POISSON_LARGEST_BETA)
        W = _extrapolated(new_W := self._loss.updated_W(W, Ht), self._updates[0], beta)
        new_Ht = Ht if self._holds_H else self._loss.updated_Ht(W, Ht)
        Ht = _extrapolated(new_Ht, self._updates[1], beta)
        objective = loss.objective(W, Ht)
        self._steps = self._steps + 1 if objective <= self._objective else 0
        self._pair, self._updates, self._objective = (W, Ht), (new_W, new_Ht), objective
        change = energy(W - before[0]) + energy(Ht - before[1])
        return Iterate(W, Ht, objective, 0.0, math.sqrt(change / (energy(W) + energy(Ht) or 1.0)))

    def replace(self, components: Array, W: Array, Ht: Array) -> None:
        self._pair = self._updates = W, Ht


def _extrapolated(update: Array, update_before: Array, beta: float) -> Array:
    """Never under half of the update, since an entry at 0 could not come back."""
    return np.asarray(
        np.maximum(update + beta * (update - update_before), update / 2) + _LEAST_ENTRY
    )


def lifted(factor: Array) -> Array:
    """With no zeros, which a multiplicative update would keep."""
    return np.asarray(np.maximum(factor, tuning.POISSON_LIFT * factor.mean(axis=0)))


def even_weights(M: Any, known: Array | None) -> Pair:
    """For each row and each column, about one over its mean count."""

    def of_lines(axis: int) -> Array:
        sums = np.asarray(M.sum(axis=axis, dtype=np.float64))
        means = sums / (M.shape[axis] if known is None else known.sum(axis=axis).clip(1))
        typical = means.mean() or 1.0
        return np.asarray(typical / (means + tuning.POISSON_FLOOR * typical), M.dtype)[:, None]

    return of_lines(1), of_lines(0)


def begin(M: Any, known: Array | None, starter: Starter, *, regularize: bool) -> Beginning:
    of_rows, of_columns = even_weights(M, known)
    weights = held_out_error = None
    if known is None:
        down, across = np.sqrt(of_rows), np.sqrt(of_columns)
        even = M * down * across.T
        stand_in: Matrix = Dense(even) if isinstance(M, np.ndarray) else Sparse(even.tocsr())
        W, Ht = starter.fit(stand_in, (down, across))
        W, Ht = W / down, Ht / across
    else:
        pilot = squared.begin(M, of_rows * of_columns.T, known, starter, regularize=regularize)
        assert pilot.start
        W, Ht = pilot.loss.in_data_units(*pilot.start)
        # Where the pilot needed regularising, its guesses keep a say in the missing entries.
        say = tuning.POISSON_ANCHOR * known.mean() * (not pilot.loss.logs_objective)
        M, weights = np.where(known, M, W @ Ht.T), np.where(known, 1, say).astype(M.dtype)
        held_out_error = pilot.held_out_error
    loss = Poisson(np.ascontiguousarray(M) if isinstance(M, np.ndarray) else M, weights)
    start = pairs.balanced(lifted(W), lifted(Ht))
    return Beginning(loss, start, held_out_error, lambda pair: Multiplicative(loss, pair))
