"""Accelerated ADM: the splitting of `adm_classic`, arranged so that an iteration does more.

Shown for W; H is the same code on the transpose. The other factor arrives with unit-length
components, so G = HHᵀ has a unit diagonal and one penalty ρ suits every component. With F = MHᵀ,
and U ≥ 0 and its scaled multiplier L ≤ 0 packed into T = ρ(U + L), so that ρ(U − L) = |T|:

    X = (F + |T|)(G + ρI)⁻¹
    T ← 2ρX − |T| = (F + |T|)B + F,   with B = 2ρ(G + ρI)⁻¹ − I

That is one ADM update, over-relaxed by 2, for one k×k product. It is repeated a few times per
product with M (Huang, Sidiropoulos and Liavas), and the last repeat is damped. Each factor is
then pushed on along its last step before the other sees it, for as long as the error keeps
falling (Ang and Gillis).
"""

import math
from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.exchange import Exchanger
from nmfimg.core.linalg import column_norms, inverse
from nmfimg.core.matrix import Operator
from nmfimg.core.result import Iterate

RHO = 0.32
REPEATS = 3
LAST_RELAXATION = 1.35
# A factor's own repeats start further out, because the other factor has been pushed on as well.
OWN_PUSH = 1.6
FIRST_MOMENTUM = 0.42


def repeats(length: int, other_length: int) -> int:
    """A factor far longer than the other is nearly all of the work, and does with one fewer."""
    return REPEATS - (length > 8 * other_length)


class _Squares(NamedTuple):
    multiplier_step: float
    factor_step: float
    factor: float


def _squared(A: Array) -> float:
    return float(np.vdot(A, A))


class _Block:
    """One factor's T, its positive part U (both scaled by ρ), and their last steps."""

    def __init__(self, start: Array, repeats: int = REPEATS) -> None:
        self._repeats = repeats
        self.T, self.U, self.T_step, self.U_step, self._zeros, *self._spare = np.zeros(
            (8, *start.shape), start.dtype
        )
        self._identity = np.eye(start.shape[1])
        self._penalty = RHO * self._identity
        self.restart(slice(None), start)

    def restart(self, components: slice | list[int], values: Array) -> None:
        self.T[:, components] = self.U[:, components] = RHO * values
        self.T_step[:, components] = self.U_step[:, components] = 0

    def update(self, F: Array, G: Array, push: float) -> _Squares:
        B = (2 * RHO * inverse(G + self._penalty) - self._identity).astype(F.dtype)
        T, before, scratch = self._spare
        np.multiply(self.T_step, OWN_PUSH * push, out=T)
        T += self.T
        for _ in range(self._repeats):
            T, before = before, T
            np.abs(before, out=scratch)
            scratch += F
            np.matmul(scratch, B, out=T)
            T += F
        T -= before
        T *= LAST_RELAXATION / 2
        T += before

        # NumPy compares with an array of zeros several times faster than with the number 0.
        L_step = np.minimum(T, self._zeros, out=scratch)
        L_step -= np.minimum(before, self._zeros, out=before)
        U = np.maximum(T, self._zeros, out=before)
        np.subtract(T, self.T, out=self.T_step)
        np.subtract(U, self.U, out=self.U_step)
        self._spare, self.T, self.U = [self.T, self.U, scratch], T, U
        return _Squares(_squared(L_step), _squared(self.U_step), _squared(U))

    def offer(self, push: float) -> tuple[Array, Array]:
        """What the other factor sees: U pushed on, clipped and normalised; and its Gram matrix."""
        X = self.U_step * push
        X += self.U
        np.maximum(X, self._zeros, out=X)
        G = X.T @ X
        scale = (G.diagonal() + 1e-32) ** -0.5  # An empty component stays empty.
        X *= scale
        G *= scale
        G *= scale[:, None]
        return X, G


class _Momentum:
    """Grows while the error falls. When the error rises it is cut, and one push is skipped."""

    def __init__(self) -> None:
        self.size = 0.0
        self.push = 0.0
        self._ceiling = 1.0
        self._error = math.inf

    def observe(self, error: float) -> None:
        if not self.size:
            self.size = FIRST_MOMENTUM
        elif error > self._error:
            self._ceiling, self.size, self.push = self.size, max(self.size / 1.55, 0.05), 0.0
        else:
            self.push = self.size
            self.size = min(self._ceiling, self.size * 1.05)
            self._ceiling = min(1.0, self._ceiling * 1.02)
        self._error = error

    def forgive(self) -> None:
        """The next rise in the error will not be the momentum's fault."""
        self._error = math.inf


class Adm:
    def __init__(self, W: Array, Ht: Array, l1: float = 0.0) -> None:
        # Each block faces unit-length components, so each carries the whole magnitude.
        self._w, self._h = (
            _Block(own * column_norms(other), repeats(len(own), len(other)))
            for own, other in ((W, Ht), (Ht, W))
        )
        self._momentum = _Momentum()
        self._exchanger = Exchanger()
        self._l1 = l1

    def step(self, M: Operator) -> Iterate:
        push = self._momentum.push
        Ht, HHt = self._h.offer(push)
        MHt = M.times(Ht)
        if self._l1:
            # The same iterates as projecting with max(0, T − l1), with T shifted by a constant.
            MHt -= self._l1
        w = self._w.update(MHt, HHt, push)

        W, WtW = self._w.offer(self._momentum.size)
        MtW = M.transposed_times(W)
        h = self._h.update(MtW, WtW, push)

        Ht = self._h.U * (1 / RHO)
        error = M.error(W, Ht, MtW, WtW)
        self._momentum.observe(error)
        M.impute(W, Ht)
        # An exchange judges by the plain error, so it would undo sparsity.
        if not self._l1 and (exchange := self._exchanger.propose(M, W, Ht, error)):
            self._w.restart(exchange.components, exchange.W)
            self._h.restart(exchange.components, exchange.Ht)
            self._momentum.forgive()
        size = w.factor + h.factor or 1.0
        return Iterate(
            W,
            Ht,
            error,
            primal_residual=math.sqrt((w.multiplier_step + h.multiplier_step) / size),
            factor_change=math.sqrt((w.factor_step + h.factor_step) / size),
        )

    def shake(self) -> None:
        self._exchanger.force()
