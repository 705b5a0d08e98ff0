"""Accelerated ADM: the splitting of `adm_classic`, arranged so that an iteration does more.

W and H take turns at the update in `block.py`. Each faces the other with unit-length components,
so G has a unit diagonal and one penalty suits every component. Each therefore carries the whole
magnitude of the product.

The factor that is held fixed is first extrapolated along its last step,

    Û = max(0, U + β(U − U_previous))

β grows while the objective falls. When it rises, β is cut and the extrapolation restarts (Ang and
Gillis, "Accelerating nonnegative matrix factorization algorithms using extrapolation", 2019).

Each update is warm-started from U, extrapolated further still, and from its multiplier L. L is a
gradient, so it is out of date once the error has fallen, and would hold entries at zero that should
be free. It therefore decays as the error does, which leaves the fixed points as they are.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import block, tuning
from nmfimg.core.linalg import column_norms, energy, positive_part
from nmfimg.core.loss import Loss
from nmfimg.core.matrix import Products
from nmfimg.core.result import Iterate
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
    step: Array
    """U − U_previous."""
    infeasibility: float = 0.0

    def extrapolated(self, beta: float) -> _Fixed:
        U = beta * self.step
        U += self.U
        U = positive_part(U)
        G = inner_products(U, U)
        lengths = np.sqrt(G.diagonal() + _TINY)
        scale = 1 / lengths
        U *= scale
        return _Fixed(U, G * scale * scale[:, None], lengths)

    def warm_start(self, beta: float, decay: float, excess: Array) -> Array:
        """`excess` is each component's length here, over its length in the other factor."""
        T = tuning.WARM_START_REACH * beta * self.step
        T += self.U
        T += decay * self.L
        # A spare component can fade in one factor, whose direction is then noise to the other.
        if excess.max() > tuning.LARGEST_EXCESS:
            T *= np.minimum(tuning.LARGEST_EXCESS / excess, 1)
        return T

    def updated(self, T: Array, F: Array, G: Array, relaxations: Sequence[float]) -> "_Factor":
        U, L, infeasibility = block.update(T, F, G, relaxations)
        return _Factor(U, L, U - self.U, infeasibility)


class _Extrapolation(NamedTuple):
    beta: float = 0.0
    ceiling: float = 1.0
    is_restarting: bool = True

    def after(self, *, has_risen: bool) -> "_Extrapolation":
        if not self.beta:  # The step from the start says nothing of the way ahead.
            return _Extrapolation(tuning.FIRST_BETA)
        if has_risen:
            return _Extrapolation(max(self.beta / tuning.BETA_CUT, tuning.LEAST_BETA), self.beta)
        beta = min(self.beta * tuning.BETA_GROWTH, self.ceiling)
        return _Extrapolation(beta, min(self.ceiling * tuning.CEILING_GROWTH, 1), False)


class Adm:
    def __init__(self, W: Array, Ht: Array, l1: float = 0.0) -> None:
        """`l1` weights the sum of W's entries, for unit-length rows of H."""
        self._w, self._h = (
            _Factor(U, np.zeros_like(U), np.zeros_like(U)) for U in _each_with_the_magnitude(W, Ht)
        )
        self._W_lengths = self._w.extrapolated(0).lengths
        self._pair, self._objective = (W, Ht), math.inf
        self._extrapolation, self._decay = _Extrapolation(), 1.0
        self._relaxations = relaxations((len(W), len(Ht)), W.shape[1])
        self._l1 = l1

    def step(self, loss: Loss) -> Iterate:
        M = loss.next_matrix(*self._pair)
        beta = self._extrapolation.beta
        # A restart forgets the earlier steps. Only W's, about to be taken, is extrapolated.
        earlier_beta = 0.0 if self._extrapolation.is_restarting else beta

        Ht, HHt, H_lengths = self._h.extrapolated(earlier_beta)
        MHt = M.times(Ht) - self._l1 if self._l1 else M.times(Ht)
        T = self._w.warm_start(earlier_beta, self._decay, self._W_lengths / H_lengths)
        self._w = w = self._w.updated(T, MHt, HHt, self._relaxations)

        W, WtW, self._W_lengths = w.extrapolated(beta)
        MtW = M.transposed_times(W)
        T = self._h.warm_start(earlier_beta, self._decay, H_lengths / self._W_lengths)
        self._h = h = self._h.updated(T, MtW, WtW, self._relaxations)

        objective = loss.objective(W, h.U, Products(MtW, WtW))
        ratio = objective / self._objective if self._objective else 1.0
        self._extrapolation = self._extrapolation.after(has_risen=ratio > 1)
        self._decay = min(max(ratio, tuning.LEAST_DECAY), 1.0)
        self._pair, self._objective = (W, h.U), objective

        size = energy(w.U) + energy(h.U) or 1.0
        primal_residual = math.sqrt((w.infeasibility + h.infeasibility) / size)
        factor_change = math.sqrt((energy(w.step) + energy(h.step)) / size)
        return Iterate(W, h.U, objective, primal_residual, factor_change)

    def replace(self, components: Array, W: Array, Ht: Array) -> None:
        self._w, self._h = (
            _Factor(np.where(components, U, old.U), old.L * ~components, old.step * ~components)
            for old, U in zip((self._w, self._h), _each_with_the_magnitude(W, Ht), strict=True)
        )
        self._W_lengths = self._w.extrapolated(0).lengths
        # The objective may rise now, through no fault of the extrapolation.
        self._pair, self._objective = (W, Ht), math.inf


def relaxations(shape: tuple[int, int], rank: int) -> tuple[float, ...]:
    """One for each inner iteration. At a high rank G is ill-conditioned, and needs more."""
    is_high = rank > tuning.HIGH_RANK_SHARE * min(shape)
    count = tuning.HIGH_RANK_ITERATIONS if is_high else tuning.INNER_ITERATIONS
    return (2.0,) * (count - 1) + (tuning.LAST_RELAXATION,)


def _each_with_the_magnitude(W: Array, Ht: Array) -> tuple[Array, Array]:
    return W * column_norms(Ht), Ht * column_norms(W)
