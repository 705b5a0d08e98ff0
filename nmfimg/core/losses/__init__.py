"""The losses that weigh each entry by itself.

Each has a function `begin`, which sets the loss up, and usually makes a start by the
ordinary, fast fit of a matrix that stands in for the loss.

    squared.py    chooses among the next four
    scaling.py    weights that only scale rows and columns
    weighted.py   inverse variances, and missing entries as weights of 0
    holdout.py    how strongly to regularise those, from held-out entries
    holes.py      a few missing entries, at nearly the cost of none
    robust.py     the fit without outliers, which `outliers.py` finds
    poisson.py    counts
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from nmfimg.core.loss import Loss
from nmfimg.core.matrix import Matrix
from nmfimg.core.result import Pair
from nmfimg.core.solver import Solver


class Starter(Protocol):
    rank: int
    rng: np.random.Generator

    def fit(self, stand_in: Matrix, scales: Pair, steps: int | None = None) -> Pair:
        """The start that was asked for, after up to that many steps on a stand-in for M.

        `scales` are those of its rows and columns.
        """

    def is_out_of_time(self) -> bool: ...


class Beginning(NamedTuple):
    loss: Loss
    start: Pair | None = None
    """None if the loss can be approached through a level and a sketch, from any start."""
    held_out_error: float | None = None
    solver: Callable[[Pair], Solver] | None = None
    """One that the loss needs in place of ADM."""
    outlier_share: float | None = None
