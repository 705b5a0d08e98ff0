"""What the driver needs of a solver."""

from collections.abc import Callable
from typing import Protocol

from nmfimg.arrays import Array
from nmfimg.core.loss import Loss
from nmfimg.core.result import Iterate, Pair


class Solver(Protocol):
    def step(self, loss: Loss) -> Iterate: ...

    def replace(self, components: Array, W: Array, Ht: Array) -> None:
        """Go on from this pair, which differs from the last where `components` is true."""


class StagedSolver(Solver, Protocol):
    """One that may begin on a stand-in for M."""

    def move_on(self, full_size: Callable[[Array, Array], Pair]) -> None:
        """Get ready for the next stage, whose factors have the size that `full_size` gives."""
