"""A matrix in blocks, and the sketch of it that the solver mostly works on.

With X the matrix of lines, every product is one pass.

1. The survey finds the range, and averages runs of lines into a small matrix. Its leading singular
   vectors Q are near X's.
2. Each block gives its rows of B = XQ, and at once its share of Y = XᵀB. X projected on B's columns
   is B(BᵀB)⁻¹Yᵀ, which is the sketch.
3. The last steps are on X itself, at two passes each.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.core import tuning
from nmfimg.core.dense import Dense
from nmfimg.core.linalg import column_norms, gram64, reciprocal, sum_of_products
from nmfimg.core.matrix import Matrix
from nmfimg.core.problem import sketch_width
from nmfimg.core.svd import Decomposed, Sketch, Triplets
from nmfimg.core.sweeps import Source
from nmfimg.errors import NotInBlocks
from nmfimg.parallel import in_bands, product


def solver_bytes(shape: tuple[int, int], rank: int, itemsize: int) -> float:
    """What a run holds beside the data."""
    return (
        (tuning.FACTOR_COPIES * rank + tuning.SKETCH_COPIES * sketch_width(rank))
        * sum(shape)
        * itemsize
    )


class Survey(NamedTuple):
    lowest: float
    highest: float
    means: Array
    """Of each run of lines."""
    sample: Array
    """Some entries of every line."""


def surveyed(source: Source, runs: int) -> Survey:
    lines, length = source.shape
    owners = np.arange(lines) * min(runs, lines) // lines
    counts = np.bincount(owners)
    step = length // max(2, min(tuning.SURVEY_SAMPLE // lines, length // 16, 512)) + 1
    task = partial(_survey, owners, (1 / counts).astype(source.dtype), step)
    rows, means = source.sweep(task, (len(counts), length))
    return Survey(float(rows[:, 0].min()), float(rows[:, 1].max()), means, rows[:, 2:])


def _survey(
    owners: Array, shares: Array, step: int, lines: slice, block: Array, means: Array
) -> Array:
    rows = np.column_stack([block.min(axis=1), block.max(axis=1), block[:, step // 2 :: step]])
    if np.isnan(rows[:, 0]).any():
        raise NotInBlocks("it has scattered NaN, which cannot be completed in blocks")
    if np.isinf(rows[:, :2]).any():
        raise NotInBlocks("it has infinite values")
    for run in np.unique(owners[lines]):
        inside = np.flatnonzero(owners[lines] == run)
        means[run] += np.full(len(inside), shares[run]) @ block[inside[0] : inside[-1] + 1]
    return rows


class Units(NamedTuple):
    """The solver fits (line − offset)·scales / 2 to this power."""

    offset: float = 0.0
    scales: Array | None = None
    exponent: int = 0

    def convert(self, block: Array) -> Array:
        if self.offset:
            block -= self.offset
        if self.scales is not None:
            block *= self.scales
        return np.ldexp(block, -self.exponent, out=block) if self.exponent else block


class Blockwise(Matrix):
    is_dense = is_in_memory = False

    def __init__(
        self,
        source: Source,
        units: Units,
        means: Array,
        rank: int,
        rng: np.random.Generator,
        *,
        by_columns: bool,
    ) -> None:
        """`means` are the survey's, in these units. The lines are M's columns or its rows."""
        self._source, self.units, self._by_columns = source, units, by_columns
        width = min(sketch_width(rank), len(means), source.shape[1])
        Q = Sketch(Dense(means), width, rng).triplets(width).V
        rows, Y = source.sweep(partial(_both_ways, units, Q), (len(Q), width + 1))
        energies = (Y if by_columns else rows)[:, -1].copy()
        lines, length = source.shape
        super().__init__((length, lines) if by_columns else (lines, length), energies)
        self.energy = float(rows[:, -1].sum(dtype=np.float64))
        self.sketch = BlockSketch(self, rows[:, :-1], Y[:, :-1], by_columns=by_columns)

    def times(self, Ht: Array) -> Array:
        return self._summed(Ht) if self._by_columns else self._for_each_line(Ht)

    def transposed_times(self, W: Array) -> Array:
        return self._for_each_line(W) if self._by_columns else self._summed(W)

    def rows(self, which: slice | Array) -> Array:
        raise NotImplementedError("a matrix in blocks gives only products")

    def measured_error(self, W: Array, Ht: Array) -> float:
        pair = (Ht, W) if self._by_columns else (W, Ht)
        squares, _ = self._source.sweep(partial(_misfits, self.units, *pair), (0,))
        return math.sqrt(squares.sum(dtype=np.float64) / (self.energy or 1.0))

    def _for_each_line(self, factor: Array) -> Array:
        return self._source.sweep(partial(_times, self.units, factor), (0,))[0]

    def _summed(self, factor: Array) -> Array:
        shape = self._source.shape[1], factor.shape[1]
        return self._source.sweep(partial(_transposed_times, self.units, factor), shape)[1]


def _times(units: Units, factor: Array, _: slice, block: Array, __: Array) -> Array:
    block = units.convert(block)
    parts = in_bands(
        lambda some: block[:, some] @ factor[some], len(factor), len(block) * factor.size
    )
    return np.asarray(sum(parts))


def _transposed_times(
    units: Units, factor: Array, lines: slice, block: Array, total: Array
) -> Array:
    total += product(units.convert(block).T, factor[lines])
    return np.empty((len(block), 0))


def _both_ways(units: Units, Q: Array, lines: slice, block: Array, total: Array) -> Array:
    """The last column of each product holds the energies."""
    B = _times(units, Q, lines, block, total)
    total[:, :-1] += product(block.T, B)
    total[:, -1] += np.einsum("ij,ij->j", block, block)
    return np.column_stack([B, [sum_of_products(line, line) for line in block]]).astype(block.dtype)


def _misfits(
    units: Units, left: Array, right: Array, lines: slice, block: Array, _: Array
) -> Array:
    block = units.convert(block)
    for some in row_blocks(block.shape[::-1]):
        block[:, some] -= left[lines] @ right[some].T
    return np.asarray(np.vecdot(block, block))


class BlockSketch(Decomposed):
    """In the form of its own SVD. Nothing that it is asked takes a pass."""

    is_approximate, is_dense = True, False

    def __init__(self, M: Matrix, B: Array, Y: Array, *, by_columns: bool) -> None:
        scales = reciprocal(column_norms(B.astype(np.float64)))
        strengths, rotation = np.linalg.eigh(gram64(B * scales))
        whitening = scales[:, None] * rotation * reciprocal(np.sqrt(strengths * (strengths > 1e-8)))
        _, rotation = np.linalg.eigh(whitening.T @ gram64(Y) @ whitening)
        mixing = whitening @ rotation[:, ::-1]
        self._of_lines, self._along = (_mixed(X, mixing) for X in (B, Y))
        self._by_columns = by_columns
        pair = (self._along, self._of_lines) if by_columns else (self._of_lines, self._along)
        super().__init__(*pair, M.row_energies)
        self.energy = M.energy

    def triplets(self, count: int) -> Triplets:
        s = column_norms(self._along[:, :count])
        along, of_lines = self._along[:, :count] * reciprocal(s), self._of_lines[:, :count]
        return Triplets(along, s, of_lines) if self._by_columns else Triplets(of_lines, s, along)

    def measured_error(self, W: Array, Ht: Array) -> float:
        """The distance within the sketch, in float64, and what the sketch itself misses."""
        left, right = gram64(np.hstack([self.A, -W])), gram64(np.hstack([self.B, Ht]))
        width = self.A.shape[1]
        kept = float(np.vdot(left[:width, :width], right[:width, :width]))
        missed = max(self.energy - kept, 0)
        return math.sqrt((max(float(np.vdot(left, right)), 0) + missed) / (self.energy or 1.0))


def _mixed(X: Array, mixing: Array) -> Array:
    """In float64, a few rows at a time."""
    result = np.empty(X.shape, X.dtype)
    for rows in row_blocks(X.shape):
        result[rows] = X[rows] @ mixing
    return result
