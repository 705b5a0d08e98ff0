"""Accelerated ADM: the splitting of `adm_classic`, arranged so that an iteration does more.

W and H take turns at the update in `block.py`. Each faces the other with unit-length components,
so G has a unit diagonal and one penalty suits every component. Each therefore carries the whole
magnitude of the product.

The factor that is held fixed is first extrapolated along its heading D. That is its last step Δ,
turned further the way that the steps are turning, since the path to a minimum is a long curve:

    Û = max(0, U + βD)        D ← Δ + c(Δ − D)

β grows while the objective falls, and is cut when it rises (Ang and Gillis, "Accelerating
nonnegative matrix factorization algorithms using extrapolation", 2019). The penalty ρ begins high,
which calms the first swings, and soon falls.

Each update is warm-started from U, extrapolated further still, and from its multiplier L. L is a
gradient, so it is out of date once the error has fallen, and would hold entries at zero that should
be free. It therefore decays as the error does, which leaves the fixed points as they are.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import block, tuning
from nmfimg.core.linalg import column_norms, energy, mean_turn, positive_part
from nmfimg.core.loss import Loss
from nmfimg.core.matrix import Products
from nmfimg.core.result import Iterate, Pair
from nmfimg.parallel import inner_products

# Added to a squared length, so that an empty component stays empty instead of becoming NaN.
_TINY = 1e-32


class _Fixed(NamedTuple):
    """A factor as the other's update sees it."""

    unit: Array
    """Û, with unit-length columns."""
    gram: Array
    lengths: Array
    """Those that Û's columns had."""


class _Factor(NamedTuple):
    U: Array
    L: Array
    heading: Array
    infeasibility: float = 0.0
    change: float = 0.0
    """‖Δ‖²."""

    def lengths(self) -> Array:
        return column_norms(self.U) + math.sqrt(_TINY)

    def extrapolated(self, beta: float) -> _Fixed:
        U = beta * self.heading
        U += self.U
        U = positive_part(U)
        G = inner_products(U, U)
        lengths = np.sqrt(G.diagonal() + _TINY)
        scale = 1 / lengths
        U *= scale
        G *= scale * scale[:, None]
        return _Fixed(U, G, lengths)

    def warm_start(self, beta: float, decay: float, excess: Array) -> Array:
        """`excess` is each component's length here, over its length in the other factor."""
        T = tuning.WARM_START_REACH * beta * self.heading
        T += self.U
        T += decay * self.L
        # A spare component can fade in one factor, whose direction is then noise to the other.
        if max(excess.tolist()) > tuning.LARGEST_EXCESS:
            T *= np.minimum(tuning.LARGEST_EXCESS / excess, 1)
        return T

    def after(self, update: block.Update, *, is_leap: bool) -> "_Factor":
        """A leap, as from the start, says nothing of the way ahead."""
        step = update.U - self.U
        heading = self.heading
        if not is_leap:
            heading = step - heading
            heading *= tuning.TURN
            heading += step
        return _Factor(update.U, update.L, heading, update.infeasibility, energy(step))


class _Pace(NamedTuple):
    """The constants of the next step. A β of 0 marks a leap."""

    rho: float
    beta: float = 0.0
    ceiling: float = 0.0
    decay: float = 1.0

    def after(self, ratio: float) -> "_Pace":
        """`ratio` is the objective over the one before."""
        if not self.beta:
            beta, ceiling = tuning.FIRST_BETA, tuning.LARGEST_BETA
        elif ratio > 1:
            beta, ceiling = max(self.beta / tuning.BETA_CUT, tuning.LEAST_BETA), self.beta
        else:
            beta = min(self.beta * tuning.BETA_GROWTH, self.ceiling)
            ceiling = min(self.ceiling * tuning.CEILING_GROWTH, tuning.LARGEST_BETA)
        rho = tuning.RHO + tuning.RHO_DECAY * (self.rho - tuning.RHO)
        return _Pace(rho, beta, ceiling, min(max(ratio, tuning.LEAST_DECAY), 1.0))


class Adm:
    def __init__(self, W: Array, Ht: Array, l1: float = 0.0) -> None:
        """`l1` is the λ of `sparsity.py`."""
        self._w, self._h = (
            _Factor(U, np.zeros_like(U), np.zeros_like(U)) for U in _each_with_the_magnitude(W, Ht)
        )
        self._W_lengths = self._w.lengths()
        self._pair, self._objective = (W, Ht), math.inf
        self._pace = _Pace(tuning.FIRST_RHO)
        self._iterations = inner_iterations((len(W), len(Ht)), W.shape[1])
        self._l1 = l1

    def step(self, loss: Loss) -> Iterate:
        M = loss.next_matrix(*self._pair)
        rho, beta, _, decay = self._pace
        w, h, count = self._w, self._h, self._iterations

        Ht, HHt, H_lengths = h.extrapolated(beta)
        MHt = M.times(Ht) - self._l1 if self._l1 else M.times(Ht)
        T = w.warm_start(beta, decay, self._W_lengths / H_lengths)
        self._w = w = w.after(
            block.update(T, MHt, _ridged(HHt, loss.ridge, H_lengths), rho, count), is_leap=not beta
        )

        W, WtW, self._W_lengths = w.extrapolated(beta)
        MtW = M.transposed_times(W)
        T = h.warm_start(beta, decay, H_lengths / self._W_lengths)
        G = _ridged(WtW, loss.ridge + (self._l1 and self._l1 * W.sum(axis=0)), self._W_lengths)
        self._h = h = h.after(block.update(T, MtW, G, rho, count), is_leap=not beta)

        objective = loss.objective(W, h.U, Products(MtW, WtW))
        self._pace = self._pace.after(objective / self._objective if self._objective else 1.0)
        turn = mean_turn(W, self._pair[0]) if self._l1 else 0.0
        self._pair, self._objective = (W, h.U), objective

        size = energy(w.U) + energy(h.U) or 1.0
        primal_residual = math.sqrt((w.infeasibility + h.infeasibility) / size)
        factor_change = math.sqrt((w.change + h.change) / size)
        return Iterate(W, h.U, objective, primal_residual, factor_change, turn=turn)

    def replace(self, components: Array, W: Array, Ht: Array) -> None:
        kept = ~components
        self._w, self._h = (
            _Factor(np.where(kept, old.U, U), old.L * kept, old.heading * kept)
            for old, U in zip((self._w, self._h), _each_with_the_magnitude(W, Ht), strict=True)
        )
        self._W_lengths = self._w.lengths()
        # The objective may rise now, through no fault of the extrapolation.
        self._pair, self._objective = (W, Ht), math.inf

    def move_on(self, full_size: Callable[[Array, Array], Pair]) -> None:
        w, h = self._w, self._h
        self._w, self._h = (
            _Factor(U, L, np.zeros_like(U))
            for U, L in zip(full_size(w.U, h.U), full_size(w.L, h.L), strict=True)
        )
        self._pair = full_size(*self._pair)
        self._pace = _Pace(self._pace.rho)  # The next step restores the detail in one leap.
        self._iterations += 1  # Beside a product with M, it costs little.


def _ridged(G: Array, ridge: float | Array, lengths: Array) -> Array:
    """The penalty λ‖u‖ on a component of length l acts as a ridge of λ/l.

    It is capped, so that a component which has faded can grow again.
    """
    if isinstance(ridge, float) and not ridge:
        return G
    return np.asarray(G + np.diag(np.minimum(ridge / lengths, tuning.LARGEST_RIDGE)))


def inner_iterations(shape: tuple[int, int], rank: int) -> int:
    """At a high rank G is ill-conditioned, and needs more."""
    by_rank = sum(rank > high for high in tuning.HIGH_RANKS)
    by_share = sum(rank > share * min(shape) for share in tuning.HIGH_RANK_SHARES)
    return tuning.INNER_ITERATIONS + max(by_rank, by_share)


def _each_with_the_magnitude(W: Array, Ht: Array) -> tuple[Array, Array]:
    return W * column_norms(Ht), Ht * column_norms(W)
