"""The public functions: they check their arguments, run the parts, and restore M's units."""

import time

from numpy.typing import ArrayLike

from nmfimg import defaults
from nmfimg.arrays import Array
from nmfimg.core import driver, pairs, starts, tuning, validate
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
    seed: int = 0,
    max_iter: int = defaults.MAX_ITER,
    tol: float = defaults.TOL,
    target_error: float | None = None,
    mask: ArrayLike | None = None,
    callback: Callback | None = None,
    *,
    max_time: float | None = None,
    sparsity: float = 0.0,
    keep_fill: bool = False,
    alpha: float | None = None,
    beta: float | None = None,
    gamma: float | None = None,
) -> Result:
    """Find nonnegative W (m×rank) and H (rank×n) with M ≈ W @ H. M is never modified.

    Args:
        M: Any 2-D array; entries below zero, such as noise, are fitted as they are. float64 is
            solved in float64, and all else in float32 unless that would blur its detail.
        rank: The number of components, from 1 to the shorter side of M.
        init: The name of a start, or a pair (W0, H0) of any scale.
        solver: "adm" or "adm-classic".
        seed: Seeds the randomized SVD and the random starts.
        max_iter: The most iterations to run.
        tol: Stop when the error has settled to within this many dB; 0 never does.
        target_error: Stop when the relative error is at most this, and not for slow progress.
        mask: True where M is known. NaN entries are missing too.
        callback: Called with each row of the history. Returning True stops the run.
        max_time: Stop after the iteration that passes this many seconds.
        sparsity: From 0 to 1; higher values put more zeros in W.
        keep_fill: M holds your own estimates where `mask` is false: fit those, do not complete.
        alpha, beta: Fixed penalties of "adm-classic", for M scaled to a maximum of 1.
        gamma: The multiplier step of "adm-classic".

    Returns:
        The best pair seen, with its error, the history, why the run stopped, and whether it failed.

    Raises:
        ValueError: If an argument is unusable; the message says which and why.
    """
    began = time.perf_counter()
    method = Method(solver, sparsity, alpha, beta, gamma)
    limits = _limits(max_iter, max_time, target_error, tol)
    validate.check_flag("keep_fill", keep_fill)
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
    history = History(began, callback, limits.target_error, keep_latest=bool(sparsity))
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
    return Result(W, H, error, reason, history.rows, time.perf_counter() - began, failed)


def nndsvd(M: ArrayLike, rank: int, seed: int = 0) -> tuple[Array, Array]:
    """The NNDSVD start (W0, H0) of a nonnegative matrix."""
    data = Data(M)
    W, Ht = starts.nndsvd(pose(data, rank, seed, may_approximate=True))
    scale = 2 ** (data.exponent / 2)
    return abs(W) * scale, abs(Ht.T) * scale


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
