"""Changes to a pair (W, Hᵀ) on its way into a solver and out of it."""

import math

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import tuning
from nmfimg.core.linalg import (
    column_norms,
    positive_part,
    reciprocal,
    sum_of_products,
    unit_columns,
)
from nmfimg.core.matrix import Matrix
from nmfimg.core.result import Pair
from nmfimg.errors import Overflow

# With factors and products within this power of two of 1, every square fits in float32.
_SAFE_EXPONENT = 30
# With a maximum in this range, M needs no scaled copy.
_SAFE_PEAKS = (2.0**-20, 2.0**20)


def in_solver_units(W: Array, Ht: Array, exponent: int) -> Pair:
    """A caller's start, for M in units of 2**exponent. A wild scale is brought into range."""
    of_W, of_H = (np.frexp(factor.max(axis=0))[1] for factor in (W, Ht))
    sizes = (of_W + of_H - exponent)[W.any(axis=0) & Ht.any(axis=0)]
    if exponent or abs(np.concatenate([of_W, of_H, sizes])).max() > _SAFE_EXPONENT:
        largest = sizes.max() if sizes.size else 0
        excess = largest if abs(largest) > _SAFE_EXPONENT else 0
        shifts = np.where(W.any(axis=0), of_W - exponent - excess, -of_H)
        W, Ht = np.ldexp(W, -of_W), np.ldexp(Ht, shifts)
    return W, Ht


def revived(W: Array, Ht: Array, M: Matrix, rng: np.random.Generator) -> Pair:
    """The same product, with no empty component: a solver could never fill one.

    An empty row of H gets a random direction, and the first update of W finds a use for it.
    """
    W_norms, H_norms = column_norms(W), column_norms(Ht)
    has_no_H = reciprocal(H_norms) == 0
    is_empty = has_no_H | (reciprocal(W_norms) == 0)
    if not is_empty.any():
        return W, Ht
    typical = math.sqrt(math.sqrt(M.energy) / len(is_empty))
    new_W, new_Ht = (unit_columns(rng.random(X.shape, X.dtype)) for X in (W, Ht))
    H_length = typical if has_no_H.all() else float(H_norms[~has_no_H].mean())
    W_length = M.eps * (typical if is_empty.all() else float(W_norms[~is_empty].mean()))
    return np.where(is_empty, W_length * new_W, W), np.where(has_no_H, H_length * new_Ht, Ht)


def balanced(W: Array, Ht: Array) -> Pair:
    """The same product, with each component's two norms made equal."""
    W_norms, H_norms = column_norms(W), column_norms(Ht)
    lengths = np.sqrt(W_norms * H_norms)
    return W * (lengths * reciprocal(W_norms)), Ht * (lengths * reciprocal(H_norms))


def with_unit_W(W: Array, Ht: Array) -> Pair:
    """The same product, with all the magnitude in H."""
    lengths = column_norms(W)
    return W * reciprocal(lengths), Ht * lengths


def rescaled(W: Array, Ht: Array, M: Matrix) -> Pair:
    """The multiple of WH that is nearest to M, balanced."""
    W, Ht = balanced(W, Ht)
    MtW, WtW = M.products(W)
    overlap = sum_of_products(MtW, Ht)
    product_energy = sum_of_products(WtW, Ht.T @ Ht) or 1.0
    # A start that misses M altogether is given M's size, where the nearest multiple would be 0.
    multiple = overlap / product_energy if overlap > 0 else math.sqrt(M.energy / product_energy)
    return W * math.sqrt(multiple), Ht * math.sqrt(multiple)


def on_pedestal(W: Array, Ht: Array, M: Matrix) -> Pair:
    """If M is nearly of rank 1, one component takes that over and the rest shrink to what is left.

    Components that share a pedestal are nearly parallel, and updates can then hardly move them.
    """
    w = unit_columns(positive_part(M.row_sums()))
    h = positive_part(M.transposed_times(w))
    detail = M.error(w, h)
    if detail > tuning.FINE_DETAIL or M.error(W, Ht) < tuning.PEDESTAL_GAIN * detail:
        return W, Ht
    sizes = column_norms(W) * column_norms(Ht)
    largest = [sizes.argmax()]
    rest = float(np.delete(sizes, largest).sum(dtype=np.float64))
    left = max(detail, M.eps) * math.sqrt(M.energy)
    W, Ht = W * min(left / (rest or left), 1), Ht.copy()
    W[:, largest], Ht[:, largest] = w, h
    return balanced(W, Ht)


def normalised(W: Array, Ht: Array, exponent: int) -> tuple[Array, Array]:
    """(W, H) for the caller: W's columns of unit length, H in M's units, the largest first."""
    shifts = np.frexp(W.max(axis=0))[1]  # A scale that has drifted far would underflow a norm.
    W, Ht = with_unit_W(np.ldexp(W, -shifts), np.ldexp(Ht, shifts))
    order = np.argsort(-column_norms(Ht), kind="stable")
    H = np.ascontiguousarray(Ht.T[order])
    if exponent:
        with np.errstate(over="ignore"):
            H = np.ldexp(H, exponent)
        if not np.isfinite(H).all():
            raise Overflow(f"the values are so large that H overflows {H.dtype}; scale them down")
    # Clipping leaves −0 as it is.
    return abs(W).take(order, axis=1), abs(H)


def safe_exponent(peak: float) -> int:
    """The power of 2 that a matrix with this peak is divided by, so that no product overflows."""
    return 0 if not peak or _SAFE_PEAKS[0] <= peak <= _SAFE_PEAKS[1] else int(np.frexp(peak)[1])
