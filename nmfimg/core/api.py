"""The public functions: they check their arguments, run the parts, and restore M's units."""

import math
import time

import numpy as np
from numpy.typing import ArrayLike

from nmfimg import defaults
from nmfimg.arrays import Array
from nmfimg.core import validate
from nmfimg.core.adm import Adm
from nmfimg.core.adm_classic import ClassicAdm
from nmfimg.core.init import Pair, start
from nmfimg.core.linalg import column_norms, reciprocal
from nmfimg.core.matrix import Matrix
from nmfimg.core.problem import Problem
from nmfimg.core.result import Iterate, Result, StopReason
from nmfimg.core.solve import Callback, Run, Solver
from nmfimg.core.stopping import Limits

# The L1 weight at sparsity 1, in typical entries of W. Much more would empty whole components.
_STRONGEST_L1 = 0.8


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
        M: Any 2-D nonnegative array. float64 is solved in float64, all else in float32.
        rank: The number of components, from 1 to the shorter side of M.
        init: The name of a start, or a pair (W0, H0).
        solver: "adm" or "adm-classic".
        seed: Seeds the randomized SVD and the random starts.
        max_iter: The most iterations to run.
        tol: Stop when the last 9 errors differ by less than this many dB; 0 never does.
        target_error: Stop when the relative error is at most this, and not for slow progress.
        mask: True where M is known. NaN entries are missing too.
        callback: Called with each row of the history. Returning True stops the run.
        max_time: Stop after the iteration that passes this many seconds.
        sparsity: From 0 to 1; higher values put more zeros in W.
        keep_fill: M holds your own estimates where `mask` is false: fit those, do not complete.
        alpha, beta: Fixed penalties of "adm-classic", for M scaled to a maximum of 1.
        gamma: The multiplier step of "adm-classic".

    Raises:
        ValueError: If an argument is unusable; the message says which and why.
    """
    began = time.perf_counter()
    validate.check_count("seed", seed)
    validate.check_count("max_iter", max_iter)
    validate.check_number("tol", tol)
    validate.check_number("target_error", target_error)
    validate.check_number("max_time", max_time, positive=True)
    validate.check_number("sparsity", sparsity, highest=1)
    validate.check_number("alpha", alpha, positive=True)
    validate.check_number("beta", beta, positive=True)
    validate.check_number("gamma", gamma, positive=True, highest=defaults.GAMMA)
    if solver not in defaults.SOLVERS:
        raise ValueError(f"solver must be one of {', '.join(defaults.SOLVERS)}, not {solver!r}")
    if solver == "adm" and (alpha or beta or gamma):
        raise ValueError("alpha, beta and gamma belong to solver='adm-classic'")
    if isinstance(init, str) and init not in defaults.STARTS:
        raise ValueError(f"init must be one of {', '.join(defaults.STARTS)}, not {init!r}")
    matrix, exponent = validate.as_matrix(
        M, mask, fill=validate.Fill.GIVEN if keep_fill else validate.Fill.COMPLETE
    )
    validate.check_rank(rank, matrix.values.shape)
    given = None if isinstance(init, str) else validate.as_factors(init, matrix, exponent, rank)

    # The typical entry of W, when H's rows have unit length, sets the scale of the L1 term.
    l1 = _STRONGEST_L1 * float(sparsity) ** 2 * math.sqrt(matrix.energy / len(matrix.values) / rank)
    run = Run(
        matrix, Limits(max_iter, tol, max_time, target_error), callback, began, keep_latest=l1 > 0
    )
    if exact := _exact_factors(matrix, rank):
        run.record(Iterate(*exact, matrix.measured_error(*exact)))
        reason = StopReason.EXACT
    else:
        problem = Problem(matrix.fitted(), int(rank), seed, may_sketch=solver == "adm")
        W, Ht = given or start(str(init), problem)
        alpha, beta = (penalty and float(penalty) * matrix.peak for penalty in (alpha, beta))
        stepper: Solver = (
            Adm(W, Ht, l1)
            if solver == "adm"
            else ClassicAdm(W, Ht, l1, alpha, beta, gamma and float(gamma))
        )
        # Overflow, from constants that diverge, is noticed by the driver and ends the run.
        with np.errstate(all="ignore"):
            reason = run.solve(problem, stepper, W, Ht)
    best = run.best()
    W, H = _normalised(best.W, best.Ht, exponent)
    return Result(W, H, best.error, reason, run.history, time.perf_counter() - began)


def nndsvd(M: ArrayLike, rank: int, seed: int = 0) -> tuple[Array, Array]:
    """The NNDSVD start (W0, H0) of a nonnegative matrix."""
    matrix, exponent = validate.as_matrix(M)
    validate.check_rank(rank, matrix.values.shape)
    W, Ht = start("nndsvd", Problem(matrix, int(rank), seed, may_sketch=True))
    scale = 2 ** (exponent / 2)
    return W * scale, Ht.T * scale


def _exact_factors(matrix: Matrix, rank: int) -> Pair | None:
    """If no more than `rank` rows or columns are nonzero, they are the components."""
    M = matrix.values
    rows = np.flatnonzero(matrix.row_energies)
    if len(rows) <= rank:
        return _line_factors(M, rows, rank)
    if np.count_nonzero(M[matrix.row_energies.argmax()]) > rank:
        return None  # One row shows too many columns, which spares a pass over M.
    columns = np.flatnonzero(M.any(axis=0))
    return _line_factors(M.T, columns, rank)[::-1] if len(columns) <= rank else None


def _line_factors(M: Array, rows: Array, rank: int) -> Pair:
    W, Ht = (np.zeros((side, rank), M.dtype) for side in M.shape)
    W[rows, np.arange(len(rows))] = 1
    Ht[:, : len(rows)] = np.maximum(M[rows].T, 0)
    return W, Ht


def _normalised(W: Array, Ht: Array, exponent: int) -> tuple[Array, Array]:
    """W with unit-length columns and H in M's units, the largest component first."""
    lengths = column_norms(W)
    order = np.argsort(-lengths * column_norms(Ht), kind="stable")
    H = np.ascontiguousarray((Ht * lengths).T[order])
    if exponent:
        with np.errstate(over="ignore"):
            H = np.ldexp(H, exponent)
        if not np.isfinite(H).all():
            raise ValueError(f"the values are so large that H overflows {H.dtype}; scale them down")
    return (W * reciprocal(lengths)).take(order, axis=1), H
