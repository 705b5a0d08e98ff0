"""The public functions: they check their arguments, run the parts, and restore M's units."""

from __future__ import annotations  # Or help() would spell out ArrayLike, for lines on end.

import math
import time
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from nmfimg import defaults
from nmfimg.arrays import Array
from nmfimg.core import blockwise, in_blocks, pairs, projection, run, starts, sweeps, validate
from nmfimg.core import kkt as optimality
from nmfimg.core.data import Data
from nmfimg.core.descent import Descent
from nmfimg.core.history import Callback
from nmfimg.core.loss import Loss
from nmfimg.core.method import Method
from nmfimg.core.problem import pose
from nmfimg.core.result import Pair, Result
from nmfimg.core.stopping import Limits
from nmfimg.memory import budget, in_bytes


def factorize(
    M: ArrayLike,
    rank: int | Literal["auto"],
    init: str | tuple[ArrayLike, ArrayLike] | None = None,
    solver: str = defaults.SOLVER,
    seed: int | None = 0,
    max_iter: int = defaults.MAX_ITER,
    tol: float = defaults.TOL,
    target_error: float | None = None,
    mask: ArrayLike | None = None,
    callback: Callback | None = None,
    *,
    loss: str = defaults.LOSS,
    weights: ArrayLike | None = None,
    kkt: bool | Literal["end"] = False,
    max_time: float | None = None,
    sparsity: float = 0.0,
    regularize: bool = True,
    only_spikes: bool | None = None,
    keep_fill: bool = False,
    in_place: bool = False,
    memory: str | float | None = None,
    alpha: float | None = None,
    beta: float | None = None,
    gamma: float | None = None,
) -> Result:
    """Find nonnegative W (m×rank) and H (rank×n) with M ≈ W @ H. M is left as it was.

    Args:
        M: A 2-D array, a pandas frame or a SciPy sparse matrix; `nmfimg.read` makes one from an
            image file. Entries below zero, such as noise, are fitted as they are. float64 is
            solved in float64, and all else in float32 unless that would blur its detail.
        rank: The number of components, from 1 to the shorter side of M; or "auto", for the
            one that best predicts held-out entries.
        init: "nndsvd", "nndsvda", "nndsvdar", "nnsvd-lrc", "spa" or "random"; or your own
            pair (W0, H0), of any scale. None is "nndsvd", or "spa" with sparsity.
        solver: "adm", the accelerated alternating direction method, or the textbook
            "adm-classic".
        seed: Seeds the randomized SVD and the random starts. None takes a fresh seed.
        max_iter: The most iterations to run.
        tol: Stop once the last few iterations have changed the error by less than this many dB.
            With 0, all of `max_iter` are run.
        target_error: Stop when the relative error is at most this, and not for slow progress.
        mask: True where M is known. NaN entries are missing too.
        callback: Called with each row of the history. Returning True stops the run.
        loss: "squared"; "poisson", for counts; or "robust", which leaves outliers out.
        weights: Inverse variances, of M's shape or one row or column of it. 0 is missing.
        kkt: Measure `kkt_residual` for each row of the history. Its time is not counted there.
            With "end", only for the result.
        max_time: Stop after the iteration that passes this many seconds.
        sparsity: From 0 to 1; higher values put more zeros in W.
        regularize: With missing entries, penalise the factors as far as held-out ones show a need.
        only_spikes: With the robust loss, True for one picture, whose outliers are single
            pixels; False for a stack, which may have a foreground. None judges from M.
        in_place: A few NaN in M may be overwritten until the run ends, which saves a copy.
        memory: Bytes, or text such as "4G". A memory map or an HDF5, Zarr or Dask array that
            does not fit in this is read in blocks. The default is most of what is free.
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
    init = defaults.start_for(method.sparsity) if init is None else init
    limits = _limits(max_iter, max_time, target_error, tol)
    flags = {"kkt": kkt == "end" or kkt, "keep_fill": keep_fill, "in_place": in_place}
    for name, flag in (
        flags | {"regularize": regularize, "only_spikes": only_spikes or False}
    ).items():
        validate.check_flag(name, flag)
    if callback is not None and not callable(callback):
        raise ValueError(f"callback must be a function of one history row, not {callback!r}")
    is_auto, is_sparse = isinstance(rank, str) and rank == "auto", validate.is_sparse(M)
    validate.check_loss(loss, weights)
    validate.refuse_together(
        ("kkt", kkt, "sparsity", sparsity),
        ("weights", weights is not None, "keep_fill", keep_fill),
        ("loss='poisson'", loss == "poisson", "solver='adm-classic'", not method.is_accelerated),
        ("loss='poisson'", loss == "poisson", "sparsity", sparsity),
        ("only_spikes", only_spikes, f"loss={loss!r}", loss != "robust"),
        ("rank='auto'", is_auto, "a start of your own", not isinstance(init, str)),
        ("rank='auto'", is_auto, "a sparse M", is_sparse),
        ("loss='robust'", loss == "robust", "a sparse M", is_sparse),
    )
    rng = validate.generator(seed)
    if isinstance(M, in_blocks.Prepared) or (allowed := _budget_if_too_large(M, memory)):
        validate.refuse_together(
            *(
                (name, is_used, "a matrix in blocks", True)
                for name, is_used in {
                    "mask": mask is not None,
                    "weights": weights is not None,
                    f"loss={loss!r}": loss != "squared",
                    "kkt": kkt,
                    f"solver={solver!r}": not method.is_accelerated,
                    "a start of your own": not isinstance(init, str),
                }.items()
            )
        )
        validate.check_choice("init", init, defaults.STARTS)
        descent = Descent(0, str(init), method, limits, rng, began)
        ready = M if isinstance(M, in_blocks.Prepared) else _prepared(M, rank, descent, allowed)
        return in_blocks.solve(ready, descent, callback)
    data = Data(M, mask, weights, keep_fill=keep_fill, in_place=in_place)
    try:
        validate.check_counts(loss, has_negatives=data.has_negatives)
        count = 0 if is_auto else validate.rank(rank, data.shape)
        descent = Descent(count, _start(init, data, count), method, limits, rng, began)
        # A target is for the known entries, which a penalty could keep the fit from reaching.
        objective = run.Objective(loss, only_spikes, regularize and target_error is None)
        return run.solve(data, descent, objective, callback, kkt)
    finally:
        data.restore()


def _budget_if_too_large(M: Any, memory: str | float | None) -> float:
    """0 if M can be loaded."""
    given = None if memory is None else in_bytes(memory)
    if not sweeps.is_lazy(M):
        return 0
    wanted = math.prod(M.shape) * (M.dtype.itemsize + max(M.dtype.itemsize, 4))
    allowed = budget(given, wanted)
    return allowed if wanted > allowed else 0


def _prepared(M: Any, rank: object, descent: Descent, budget: float) -> in_blocks.Prepared:
    descent.rank = 0 if isinstance(rank, str) and rank == "auto" else validate.rank(rank, M.shape)
    itemsize = 8 if M.dtype == np.float64 else 4
    source = sweeps.Sliced(M, in_blocks.spare_bytes(M.shape, descent.rank, itemsize, budget))
    survey = blockwise.surveyed(source, in_blocks.runs_for(descent.rank))
    validate.check_entries(survey.lowest, survey.highest, may_be_negative=False)
    return in_blocks.prepared(source, survey, descent, budget, by_columns=source.by_columns)


def _start(init: object, data: Data, rank: int) -> str | Pair:
    if isinstance(init, str):
        validate.check_choice("init", init, defaults.STARTS)
        return init
    return pairs.in_solver_units(*validate.as_pair(init, data.shape, rank), data.exponent)


def project(
    M: ArrayLike,
    W: ArrayLike,
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    loss: str = defaults.LOSS,
    *,
    memory: str | float | None = None,
) -> Array:
    """The nonnegative H that best fits M ≈ W @ H, with W as it is.

    Args:
        M: New data, with a row for each row of W; a 1-D array is one column.
        W: Nonnegative parts, as columns.
        mask, weights, loss, memory: As for `factorize`.

    Returns:
        H in float64, with a column for each column of M. One with nothing known gets zeros.

    Raises:
        ValueError: If an argument is unusable; the message says which and why.

    Example:
        >>> import nmfimg
        >>> nmfimg.project([[3.0], [4.0]], [[1.0, 0.0], [0.0, 2.0]]).round(6).tolist()
        [[3.0], [2.0]]
    """
    if allowed := _budget_if_too_large(M, memory):
        return _project_in_blocks(M, W, mask, weights, loss, allowed)
    if not validate.is_sparse(M) and np.ndim(M) == 1:
        mask, weights = (X if X is None else np.reshape(X, (-1, 1)) for X in (mask, weights))
        return project(np.asanyarray(M)[:, None], W, mask, weights, loss)[:, 0]
    validate.check_loss(loss, weights)
    validate.refuse_together(
        ("loss='robust'", loss == "robust", "a sparse M", validate.is_sparse(M))
    )
    data = Data(M, mask, weights, may_be_negative=True)
    validate.check_counts(loss, has_negatives=data.has_negatives)
    parts = validate.as_parts(W, data.shape[0])
    shifts = np.frexp(parts.max(axis=0))[1]  # So that no square overflows.
    trust = data.weights
    if data.known is not None:
        trust = data.known if trust is None else trust * data.known
    values = data.values(in_float64=data.dtype.itemsize > 2 and data.dtype.kind != "f")
    Ht = projection.project(values, np.ldexp(parts, -shifts), trust, loss)
    return np.ascontiguousarray(abs(np.ldexp(Ht, data.exponent - shifts)).T)


def _project_in_blocks(
    M: Any, W: ArrayLike, mask: Any, weights: Any, loss: str, allowed: float
) -> Array:
    def project_block(columns: slice, block: Array, _: Array) -> Array:
        known, trust = (
            X if X is None or np.shape(X)[1] == 1 else X[:, columns] for X in (mask, weights)
        )
        is_blank = np.isnan(block).all() or (known is not None and not np.any(known))
        return (
            np.zeros((len(block), np.shape(W)[1]))
            if is_blank
            else project(block.T, W, known, trust, loss).T
        )

    return sweeps.Sliced(M, allowed / 4, by_columns=True).sweep(project_block, (0,))[0].T.copy()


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
    W, Ht = starts.nndsvd(
        pose(data, validate.rank(rank, data.shape), validate.generator(seed), may_approximate=True)
    )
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
    loss = Loss(data.matrix())
    if (known := data.known) is not None:
        loss.weigh = lambda rows, _: known[rows]
    return optimality.residual(loss, data.peak, *pair)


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
