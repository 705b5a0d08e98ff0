"""H for a fixed W: nonnegative least squares for all columns at once.

The block update runs until a duality gap proves a column near its minimum. With U feasible, its
gradient g and a multiplier μ ≥ 0 that is 0 wherever U is not, U's squared error exceeds the least
by at most (g − μ)ᵀG⁻¹(g − μ). SciPy's active-set method takes the few columns that stay in doubt,
and those with weights of their own.
"""

from typing import Any

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.core import block, tuning
from nmfimg.core.linalg import column_norms, gram64, identity, positive_part, reciprocal
from nmfimg.core.losses import poisson
from nmfimg.core.losses.outliers import SIGMAS_PER_MEDIAN
from nmfimg.core.stopping import within

# Added to a unit diagonal, so that parts which repeat each other leave it invertible.
_RIDGE = 1e-13
_WEIGHTS_AT_ONCE = 1 << 14


def project(M: Array, W: Array, weights: Array | None, loss: str) -> Array:
    """Hᵀ, in float64. `weights` are 0 where M is missing, and may be one row or one column."""
    if loss == "poisson":
        return _poisson(M, W, weights)
    return _robust(M, W, weights) if loss == "robust" else _squared(M, W, weights)


def _squared(M: Array, W: Array, weights: Array | None) -> Array:
    if weights is None:
        return _with_shared_weights(M, W, None)
    # A column's fit does not depend on the scale of its weights.
    weights = np.broadcast_to(weights, (len(M), weights.shape[1]))
    weights = weights / np.where(weights.any(axis=0), weights.max(axis=0), 1)
    usual = weights[:, [np.count_nonzero(weights, axis=0).argmax()]]
    Ht = _with_shared_weights(M, W, usual)
    odd = np.flatnonzero(~np.isclose(weights, usual, 1e-6, 0).all(axis=0))
    for column in odd:
        rooted = W * np.sqrt(weights[:, [column]], dtype=float)
        scales = reciprocal(column_norms(rooted))
        G = (rooted.T @ rooted) * scales * scales[:, None]
        F = (M[:, column] * weights[:, column].astype(float)) @ W * scales
        Ht[column] = _exactly(F[None], G)[0] * scales
    return Ht


def _with_shared_weights(M: Array, W: Array, weights: Array | None) -> Array:
    roots = 1.0 if weights is None else np.sqrt(weights, dtype=float)
    scales = reciprocal(column_norms(W := W * roots))
    W = W * scales
    G, Ht = gram64(W), np.empty((M.shape[1], W.shape[1]))
    for columns in row_blocks(Ht.shape, _WEIGHTS_AT_ONCE):
        F, energies = _products(M[:, columns], W, roots)
        Ht[columns] = nonnegative_least_squares(F, G, energies)
    return np.asarray(Ht * scales)


def _products(M: Any, W: Array, roots: Array | float) -> tuple[Array, Array]:
    """MᵀW and the energies of M's columns, in float64, with M's rows scaled by `roots`."""
    if not isinstance(M, np.ndarray):
        return M.T @ W, M.astype(float).power(2).sum(axis=0)
    F, energies = np.zeros((M.shape[1], W.shape[1])), np.zeros(M.shape[1])
    for rows in row_blocks(M.shape):
        some = M[rows].astype(float) if isinstance(roots, float) else M[rows] * roots[rows]
        F += some.T @ W[rows]
        energies += np.einsum("ij,ij->j", some, some)
    return F, energies


def nonnegative_least_squares(F: Array, G: Array, energies: Array | float) -> Array:
    """Hᵀ from F = MᵀW and G = WᵀW, for unit-length parts, and the energy of each column or of M."""
    eigenvalues, vectors = np.linalg.eigh(G)
    whitening = vectors / np.sqrt(eigenvalues.clip(_RIDGE))
    rho = float(np.exp(np.log(eigenvalues.clip(tuning.PROJECTION_LEAST_RHO)).mean()))
    if not isinstance(energies, np.ndarray):  # Each column is given an equal share of the residual.
        explained = np.square(F @ whitening).sum(axis=1)
        residual = max(energies - explained.sum(), tuning.PROJECTION_LEAST_RESIDUAL * energies)
        energies = np.asarray(explained + residual / len(F))
    Ht, open_rows = np.empty_like(F), np.arange(len(F))
    T = positive_part(F @ vectors / (eigenvalues.clip(0) + rho / 100) @ vectors.T)
    for _ in range(tuning.PROJECTION_ROUNDS):
        U, L, _ = block.update(T, F, G, rho, tuning.PROJECTION_ITERATIONS)
        Ht[open_rows], gradient = U, U @ G - F
        gaps = np.square((gradient + rho * L) @ whitening).sum(axis=1)
        is_open = gaps > tuning.PROJECTION_GAP * (energies + np.vecdot(U, gradient - F))
        T, F, energies, open_rows = (X[is_open] for X in (U + L, F, energies, open_rows))
        if not len(open_rows):
            return Ht
    Ht[open_rows] = _exactly(F, G)
    return Ht


def _exactly(F: Array, G: Array) -> Array:
    from scipy.optimize import nnls

    eigenvalues, vectors = np.linalg.eigh(G + _RIDGE * identity(len(G)))
    roots = np.sqrt(eigenvalues.clip(_RIDGE))
    R, targets = (vectors * roots).T, F @ vectors / roots
    # Its tolerances are absolute.
    sizes = np.linalg.norm(targets, axis=1, keepdims=True).clip(np.finfo(float).tiny)
    return np.asarray([nnls(R, row, maxiter=50 * len(G))[0] for row in targets / sizes] * sizes)


def _robust(M: Array, W: Array, weights: Array | None) -> Array:
    """Huber's loss first, which is convex, and then the squared error without the outliers."""
    known = np.broadcast_to(True if weights is None else weights > 0, M.shape)
    Ht, middle = _squared(M, W, weights), (known.sum(axis=0, keepdims=True) - 1) // 2
    for is_final in False, True:
        before: Array | float = np.inf
        for _ in range(tuning.PROJECTION_ROBUST_STEPS):
            residual = M - W @ Ht.T
            sizes = np.where(known, abs(residual), np.inf)
            medians = np.take_along_axis(np.sort(sizes, axis=0), middle, axis=0)
            sigmas = SIGMAS_PER_MEDIAN * np.where(known.any(axis=0), medians, 0)
            if np.all(sigmas >= tuning.PROJECTION_SETTLED * before):
                break
            limits, before = (tuning.OUTLIER_SIGMAS if is_final else tuning.HUBER) * sigmas, sigmas
            kept = residual * (sizes <= limits) if is_final else residual.clip(-limits, limits)
            Ht = _squared(M - residual + kept, W, weights)
    return Ht


def _poisson(M: Any, W: Array, weights: Array | None) -> Array:
    # No weights can explain a count where every part is 0.
    is_dense, is_lit = isinstance(M, np.ndarray), W.any(axis=1)
    if not is_lit.any():
        return np.zeros((M.shape[1], W.shape[1]))
    if weights is not None:
        weights = np.ascontiguousarray(np.broadcast_to(weights, M.shape)[is_lit].T, float)
    M, W = M[is_lit].T.astype(float), W[is_lit]
    Ht = _squared(M.T, W, None if weights is None else weights.T)
    if not M.sum():
        return Ht
    loss = poisson.Poisson(np.ascontiguousarray(M) if is_dense else M.tocsr(), weights)
    Ht = np.maximum(Ht, tuning.POISSON_LIFT * Ht.mean(axis=1, keepdims=True))
    solver, objectives = poisson.Multiplicative(loss, (Ht, W), holds_H=True), []
    for _ in range(tuning.PROJECTION_POISSON_STEPS):
        objectives.append((iterate := solver.step(loss)).objective)
        recent = objectives[-tuning.WINDOW :]
        if len(recent) == tuning.WINDOW and within(max(recent), min(recent), tuning.PROJECTION_TOL):
            break
    return iterate.W
