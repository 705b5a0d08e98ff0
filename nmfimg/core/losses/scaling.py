"""Weights of the form rcᵀ are free: they only scale M's rows by √r and its columns by √c."""

from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import tuning
from nmfimg.core.dense import Dense
from nmfimg.core.linalg import positive_part, reciprocal
from nmfimg.core.loss import Loss
from nmfimg.core.losses import Starter
from nmfimg.core.matrix import Matrix
from nmfimg.core.result import Iterate, Pair

# Relative to the largest. A smaller weight would underflow float32.
_LEAST_WEIGHT = 1e-24


class Scaled(NamedTuple):
    """The weighted error of M is `unit` times that of `values` under `weights`."""

    values: Array
    """Where the weight is 0, they are the guess."""
    weights: Array | None
    """What is left of them, with a mean near 1 along each row and column; None if all are 1."""
    down: Array
    across: Array
    unit: float
    guess: Array | None = None
    """A weighted fit of rank 1."""

    def drawn_in(self) -> Array:
        """The values, drawn towards the guess where their weight is low."""
        if self.weights is None or self.guess is None:
            return self.values
        values: Array = self.values - self.guess
        values *= self.weights.clip(0, 1)
        values += self.guess
        return values

    def of_loss(self) -> tuple[Matrix, Array, Array, float]:
        return Dense(self.values, has_negatives=True), self.down, self.across, self.unit

    def warm_start(self, starter: Starter, steps: int = tuning.WARM_UP_STEPS) -> Pair:
        stand_in = Dense(self.drawn_in(), has_negatives=True)
        return starter.fit(stand_in, (self.down, self.across), steps)


def scaled(M: Array, weights: Array | None, known: Array | None) -> Scaled:
    """`weights` may be a single row or column."""
    unit, left = 1.0, np.ones((1, 1), M.dtype)
    if weights is not None:
        unit = float(weights.max())
        left = (weights / unit).clip(_LEAST_WEIGHT, 1).astype(M.dtype)
    left = np.ascontiguousarray(left if known is None else left * known)
    rows, columns = _line_means(left)
    if weights is not None and (ceiling := _ceiling(left, rows, columns)):
        rows, columns = _line_means(left.clip(0, ceiling))
    left = left / columns
    left /= rows[:, None]
    down, across = (
        np.broadcast_to(np.sqrt(means), side)[:, None]
        for means, side in zip((rows, columns), M.shape, strict=True)
    )
    values = np.multiply(M, down, order="C")
    values *= across.T
    if np.ptp(left) < tuning.EQUAL_WEIGHTS:
        return Scaled(values, None, down, across, unit)
    guess = _rank_one_guess(values, left.clip(0, tuning.HEAVIEST_IN_GUESS), down, across)
    if known is not None:
        np.copyto(values, guess, where=~known)
    return Scaled(values, left, down, across, unit, guess)


def unscaled(M: Array, known: Array) -> Scaled:
    """With the mask itself as the weights."""
    down, across = (np.ones((side, 1), M.dtype) for side in M.shape)
    guess = _rank_one_guess(M, weights := known.astype(M.dtype), down, across)
    return Scaled(np.ascontiguousarray(np.where(known, M, guess)), weights, down, across, 1, guess)


def _line_means(weights: Array) -> tuple[Array, Array]:
    columns = _means(weights.T, 1 / _means(weights, np.ones(weights.shape[1], weights.dtype)))
    columns /= columns.max()
    return _means(weights, 1 / columns), columns


def _ceiling(weights: Array, rows: Array, columns: Array) -> float | None:
    """A cap for the means, if a few heavy weights make them up and would starve the rest."""
    down, across = (side // tuning.WEIGHTS_SAMPLE + 1 for side in weights.shape)
    sample = weights[::down, ::across]
    shares = (sample / rows[::down, None] / columns[::across])[sample > 0]
    if not shares.size or np.quantile(shares, 0.25) > tuning.LIGHT_WEIGHT:
        return None
    return float(tuning.HEAVY_WEIGHT * np.quantile(sample[sample > 0], 0.9))


def _means(weights: Array, scales: Array) -> Array:
    """Of each row. One with no weight gets little, so that its guess bends nothing else."""
    means: Array = weights @ scales / len(scales)
    means[means == 0] = means[means > 0].min() / 100
    return means


def _rank_one_guess(values: Array, weights: Array, down: Array, across: Array) -> Array:
    """Alternating least squares. A line with no weight is like the average line."""
    weighted, w, h = values * weights, down, across
    for _ in range(2):
        w = _fitted(weighted @ h, weights @ h**2, down)
        h = _fitted(weighted.T @ w, weights.T @ w**2, across)
    guess: Array = w * h.T
    return guess


def _fitted(overlaps: Array, energies: Array, scales: Array) -> Array:
    fitted, is_known = positive_part(overlaps * reciprocal(energies)), energies > 0
    typical = (fitted / scales)[is_known].mean() if is_known.any() else 0
    return np.where(is_known, fitted, typical * scales)


class ScaledLoss(Loss):
    """The squared error of the scaled values."""

    def __init__(self, matrix: Matrix, down: Array, across: Array, unit: float) -> None:
        super().__init__(matrix)
        self._down, self._across, self._unit = down, across, unit
        self._energy = self.matrix.energy

    def total(self, iterate: Iterate, penalty: float) -> float:
        """χ²."""
        return (iterate.objective**2 * self._energy + penalty) * self._unit

    def in_own_units(self, W: Array, Ht: Array) -> Pair:
        return W * self._down, Ht * self._across

    def in_data_units(self, W: Array, Ht: Array) -> Pair:
        return W / self._down, Ht / self._across
