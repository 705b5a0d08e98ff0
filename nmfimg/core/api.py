"""The public functions: they check their arguments, run the parts, and restore M's units."""

from __future__ import annotations  # Or help() would spell out ArrayLike, for lines on end.

import time
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from nmfimg import defaults
from nmfimg.arrays import Array
from nmfimg.core import driver, pairs, starts, tuning, validate
from nmfimg.core import kkt as optimality
from nmfimg.core.data import Data
from nmfimg.core.history import Callback, History
from nmfimg.core.level import coarsest
from nmfimg.core.method import Method
from nmfimg.core.problem import pose
from nmfimg.core.result import Result, StopReason
from nmfimg.core.stages import stages
from nmfimg.core.stopping import Limits


def factorize(
    M: ArrayLike,
    rank: int,
    init: str | tuple[ArrayLike, ArrayLike] = defaults.INIT,
    solver: str = defaults.SOLVER,
    seed: int | None = 0,
    max_iter: int = defaults.MAX_ITER,
    tol: float = defaults.TOL,
    target_error: float | None = None,
    mask: ArrayLike | None = None,
    callback: Callback | None = None,
    *,
    kkt: bool = False,
    max_time: float | None = None,
    sparsity: float = 0.0,
    keep_fill: bool = False,
    alpha: float | None = None,
    beta: float | None = None,
    gamma: float | None = None,
) -> Result:
    """Find nonnegative W (m×rank) and H (rank×n) with M ≈ W @ H. M is never modified.

    Args:
        M: A 2-D array or a pandas frame; `nmfimg.read` makes one from an image file. Entries
            below zero, such as noise, are fitted as they are. float64 is solved in float64, and
            all else in float32 unless that would blur its detail.
        rank: The number of components, from 1 to the shorter side of M.
        init: "nndsvd", "nndsvda", "nndsvdar", "nnsvd-lrc", "spa" or "random"; or your own
            pair (W0, H0), of any scale.
        solver: "adm", the accelerated alternating direction method, or the textbook
            "adm-classic".
        seed: Seeds the randomized SVD and the random starts. None gives another run each time.
        max_iter: The most iterations to run.
        tol: Stop once the last few iterations have changed the error by less than this many dB.
            With 0, all of `max_iter` are run.
        target_error: Stop when the relative error is at most this, and not for slow progress.
        mask: True where M is known. NaN entries are missing too.
        callback: Called with each row of the history. Returning True stops the run.
        kkt: Measure `kkt_residual` for each row of the history. Its time is not counted there.
        max_time: Stop after the iteration that passes this many seconds.
        sparsity: From 0 to 1; higher values put more zeros in W.
        keep_fill: M holds your own estimates where `mask` is false: fit those, do not complete.
        alpha, beta: Fixed penalties of "adm-classic", for M scaled to a maximum of 1.
        gamma: The multiplier step of "adm-classic".

    Returns:
        A `Result`, which unpacks as `W, H`. It also has `relative_error`, `iterations`,
        `stop_reason`, `failed` and `history`.

    Raises:
        ValueError: If an argument is unusable; the message says which and why.

    Example:
        >>> import numpy as np
        >>> import nmfimg
        >>> M = np.random.default_rng(0).random((300, 400))
        >>> W, H = nmfimg.factorize(M, 20)
        >>> W.shape, H.shape
        ((300, 20), (20, 400))
    """
    began = time.perf_counter()
    method = Method(solver, sparsity, alpha, beta, gamma)
    limits = _limits(max_iter, max_time, target_error, tol)
    validate.check_flag("keep_fill", keep_fill)
    validate.check_flag("kkt", kkt)
    if kkt and sparsity:
        raise ValueError("kkt measures the error alone, so it cannot go with sparsity")
    if callback is not None and not callable(callback):
        raise ValueError(f"callback must be a function of one history row, not {callback!r}")
    data = Data(M, mask, keep_fill=keep_fill)
    problem = pose(data, rank, seed, may_approximate=method.is_accelerated)
    given = None
    if isinstance(init, str):
        validate.check_choice("init", init, defaults.STARTS)
    else:
        pair = validate.as_pair(init, data.shape, rank)
        given = pairs.in_solver_units(*pair, data.exponent, problem.matrix.dtype)

    # The exact factors need not be sparse, unless they are all zero.
    exact = None if sparsity and data.peak else problem.matrix.exact_factors(problem.rank)
    # Averaging would spoil a caller's own start, and the zeros of sparse factors are all detail.
    is_short = limits.max_iter <= tuning.FINISHING_STEPS
    level = problem if exact or given or sparsity or is_short else coarsest(problem)
    start = exact or given or starts.start(str(init), level)
    known = None if keep_fill else data.known
    meter = partial(optimality.residual, problem.matrix, known, data.peak) if kkt else None
    history = History(began, callback, limits.target_error, meter, keep_latest=bool(sparsity))
    if exact:
        history.begin(exact, problem.loss)
        reason = StopReason.EXACT
    else:
        plan, stepper = stages(problem, level, method.prepared(start, level), method, limits)
        # A caller's own start may be a solution already, so its error is never an estimate.
        history.begin(start, problem.loss if given else plan[0].loss)
        reason = driver.solve(plan, stepper, history)

    best, error = history.best()
    if reason in (StopReason.EXACT, StopReason.TARGET, StopReason.DIVERGED):
        failed = reason is StopReason.DIVERGED
    elif sparsity and (reason is StopReason.CONVERGED or not method.is_textbook):
        failed = error >= 1  # The penalty may well raise the error above the start's.
    else:
        failed = history.is_no_better_than_start(error)
    if failed and reason is StopReason.CONVERGED:
        reason = StopReason.STALLED
    W, H = pairs.normalised(*best, data.exponent)
    return Result(W, H, error, reason, history.rows, history.seconds(), failed)


def nndsvd(M: ArrayLike, rank: int, seed: int | None = 0) -> tuple[Array, Array]:
    """The start of Boutsidis and Gallopoulos: a nonnegative double singular value decomposition.

    Args:
        M, rank, seed: As for `factorize`.

    Returns:
        W0 (m×rank) and H0 (rank×n), both nonnegative, to pass as `init`.

    Example:
        >>> import nmfimg
        >>> W0, H0 = nmfimg.nndsvd([[1.0, 2.0], [2.0, 4.0]], 1)
        >>> (W0 @ H0).round(6).tolist()
        [[1.0, 2.0], [2.0, 4.0]]
    """
    data = Data(M)
    W, Ht = starts.nndsvd(pose(data, rank, seed, may_approximate=True))
    scale = 2 ** (data.exponent / 2)
    return abs(W) * scale, abs(Ht.T) * scale


def kkt_residual(M: ArrayLike, W: ArrayLike, H: ArrayLike, mask: ArrayLike | None = None) -> float:
    """How far W and H are from meeting the Karush-Kuhn-Tucker conditions of a local minimum.

    Args:
        M, mask: As for `factorize`.
        W, H: Any nonnegative factors.

    Returns:
        ‖(min(W, ∇W), min(H, ∇H))‖ / ‖(MHᵀ, WᵀM)‖, which is 0 at a stationary point. M is first
        scaled to a maximum of 1, and each component's two norms are made equal.

    Example:
        >>> import nmfimg
        >>> nmfimg.kkt_residual([[1, 2], [2, 4]], [[1], [2]], [[1, 2]]) < 1e-6
        True
    """
    data = Data(M, mask)
    left, right = validate.as_pair((W, H), data.shape)
    shift = np.frexp(left.max(axis=0))[1]  # So that no square overflows, whatever M's scale.
    pair = np.ldexp(left, -shift), np.ldexp(right, shift - data.exponent)
    return optimality.residual(data.matrix(), data.known, data.peak, *pair)


def _limits(
    max_iter: int, max_time: float | None, target_error: float | None, tol: float
) -> Limits:
    tol = validate.number("tol", tol)
    return Limits(
        validate.count("max_iter", max_iter),
        validate.number_or_none("max_time", max_time, positive=True),
        validate.number_or_none("target_error", target_error),
        tol if target_error is None else 0.0,
    )
