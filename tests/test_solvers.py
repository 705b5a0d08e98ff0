"""The solvers against naive transcriptions and known answers."""

from itertools import islice

import numpy as np
import pytest
import scipy.optimize
from conftest import pixels
from matrices import CAMERA, decibels, stars, true_error
from references import accelerated_steps, best_multiple, block_update, classic_steps
from sklearn.decomposition import NMF

import nmfimg
from nmfimg import defaults
from nmfimg.core import block, linalg

M = CAMERA[::8, ::6] / 255
both_solvers = pytest.mark.parametrize("solver", defaults.SOLVERS)


@pytest.mark.parametrize("share_known", [1, 0.6])
def test_classic_follows_the_textbook_iterate_by_iterate(share_known):
    known = np.random.default_rng(0).random(M.shape) < share_known
    unit = M / M[known].max()
    W, H = nmfimg.nndsvd(unit, 6)
    constants = {"alpha": 2, "beta": 3, "gamma": 1.2, "max_iter": 25, "tol": 0}
    result = nmfimg.factorize(unit, 6, (W, H), "adm-classic", mask=known, **constants)
    steps = classic_steps(unit, known, W, H, 2, 3, 1.2)
    for row, (X, Y, U, V) in zip(result.history[1:], steps, strict=False):
        size = np.sqrt((U**2).sum() + (V**2).sum())
        assert row.relative_error == pytest.approx(true_error(unit, U, V, known))
        assert row.primal_residual == pytest.approx(
            np.sqrt(((X - U) ** 2).sum() + ((Y - V) ** 2).sum()) / size
        )
        assert row.factor_change == pytest.approx(
            np.sqrt(((U - W) ** 2).sum() + ((V - H) ** 2).sum()) / size
        )
        W, H = U, V
    np.testing.assert_allclose(result.W @ result.H, W @ H, atol=1e-9)


@pytest.mark.parametrize("share_known", [1, 0.997])
def test_adm_follows_its_formulas_iterate_by_iterate(share_known):
    known = np.random.default_rng(0).random(M.shape) < share_known
    # Scaled to fit what the holes are first filled with, the start needs no further scaling.
    mean = M[known].mean()
    rows, columns = (((M * known).sum(axis) + mean) / (known.sum(axis) + 1) for axis in (1, 0))
    W, H = best_multiple(np.where(known, M, np.outer(rows, columns) / mean), *nmfimg.nndsvd(M, 12))
    result = nmfimg.factorize(M, 12, (W, H), mask=known, max_iter=20, tol=0)

    pairs = list(islice(accelerated_steps(M, W, H, known), 20))
    errors = [true_error(M, *pair, known) for pair in pairs]
    assert share_known < 1 or (np.diff(errors) > 0).any(), "a cut of β should be covered"
    np.testing.assert_allclose([row.relative_error for row in result.history[1:]], errors, 1e-8)
    W, H = pairs[np.argmin(errors)]
    np.testing.assert_allclose(result.W @ result.H, W @ H, atol=1e-8)


def test_classic_constants_are_for_a_matrix_scaled_to_one():
    unit = M / M.max()
    steps = classic_steps(unit, True, *nmfimg.nndsvd(unit, 6), 2.0, 3.0, 1.618)
    expected = [true_error(unit, *next(steps)[2:]) for _ in range(10)]
    result = nmfimg.factorize(
        unit * 255, 6, solver="adm-classic", alpha=2, beta=3, max_iter=10, tol=0
    )
    np.testing.assert_allclose(
        [row.relative_error for row in result.history[1:]], expected, rtol=1e-6
    )


def test_the_block_update_is_adm_and_converges_to_nnls():
    rng = np.random.default_rng(0)
    H = linalg.unit_columns(rng.random((M.shape[1], 5)) ** 4).T
    U = rng.random((len(M), 5))
    ours = block.update(U, M @ H.T, H @ H.T, 0.2, 3)
    np.testing.assert_allclose(ours[:2], block_update(M, H, U, 0 * U, 0.2, 3), atol=1e-10)
    limit = block.update(U, M @ H.T, H @ H.T, 0.2, 500)
    np.testing.assert_allclose(limit.U, [scipy.optimize.nnls(H.T, row)[0] for row in M], atol=1e-8)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("condition", [1, 1e2, 1e4, 1e5, 1e7, 1e12, np.inf])
@pytest.mark.parametrize("shape", [(1, 1), (5, 5), (300, 49), (140, 131), (700, 450)], ids=str)
def test_orthonormal_is_as_good_as_householder(shape, condition, dtype):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(side, shape[1]))).Q for side in shape)
    Y = ((left * condition ** -np.linspace(0, 1, shape[1])) @ right).astype(dtype)
    Q = linalg.orthonormal(Y).astype(float)
    assert abs(Q.T @ Q - np.eye(shape[1])).max() < 1e-5
    # Each leading set of columns has the same span as LAPACK's, so QᵀY is its triangular R.
    np.testing.assert_allclose(abs(Q.T @ Y), abs(np.linalg.qr(Y.astype(float)).R), atol=1e-5)


@both_solvers
@pytest.mark.parametrize("init", defaults.STARTS)
def test_planted_factors_are_recovered(solver, init):
    rng = np.random.default_rng(1)
    W, H = (rng.random(shape) * (rng.random(shape) < 0.4) for shape in ((120, 5), (5, 150)))
    result = nmfimg.factorize(W @ H, 5, init=init, solver=solver)
    assert result.relative_error < 1e-6
    assert ((W / np.linalg.norm(W, axis=0)).T @ result.W).max(axis=1).min() > 0.9999


@both_solvers
def test_kkt_residual_falls_towards_zero(solver):
    runs = [nmfimg.factorize(M, 5, solver=solver, max_iter=count, tol=0) for count in (5, 50, 2000)]
    early, middle, late = (nmfimg.kkt_residual(M, run.W, run.H) for run in runs)
    assert early > middle > late
    assert late < 1e-6


@pytest.mark.parametrize("share_known", [1, 0.5])
def test_kkt_residual_matches_its_formula(share_known):
    rng = np.random.default_rng(0)
    W, H, known = (
        rng.random((len(M), 4)),
        rng.random((4, M.shape[1])),
        rng.random(M.shape) < share_known,
    )
    unit = M * known / (M * known).max()
    balance = np.sqrt(np.linalg.norm(H, axis=1) / np.linalg.norm(W, axis=0))
    U, V = W * balance, H / balance[:, None]
    R = (U @ V - unit) * known
    violation = (np.minimum(U, R @ V.T) ** 2).sum() + (np.minimum(V, U.T @ R) ** 2).sum()
    expected = np.sqrt(violation / (((unit @ V.T) ** 2).sum() + ((U.T @ unit) ** 2).sum()))
    assert nmfimg.kkt_residual(unit * 1e9, W * 1e9, H, known) == pytest.approx(expected)


def scikit_learn_error(matrix, rank):
    model = NMF(rank, random_state=0)
    return true_error(matrix, model.fit_transform(matrix), model.components_)


@pytest.mark.filterwarnings("ignore:Maximum number of iterations")
@pytest.mark.parametrize("rank", [16, 64])
def test_photos_end_level_with_scikit_learn(data, rank):
    photo = (pixels(data / "kodak/kodim07.png") @ [0.299, 0.587, 0.114] / 255).astype(np.float32)
    peer = scikit_learn_error(photo, rank)
    assert decibels(nmfimg.factorize(photo, rank).relative_error, peer) < 0.05
    assert (
        decibels(nmfimg.factorize(photo, rank, solver="adm-classic", tol=0).relative_error, peer)
        < 0.3
    )


@pytest.mark.filterwarnings("ignore:Maximum number of iterations")
def test_star_fields_end_above_scikit_learn():
    gains = [
        decibels(scikit_learn_error(field, 64), nmfimg.factorize(field, 64).relative_error)
        for field in map(stars, range(4))
    ]
    assert np.mean(gains) > 0.03


@both_solvers
def test_sparsity_is_honoured_at_full_rank(solver):
    tall = M[:, :20]
    plain, sparse = (nmfimg.factorize(tall, 20, solver=solver, sparsity=s) for s in (0, 0.6))
    assert (sparse.W == 0).mean() > (plain.W == 0).mean() + 0.3


@both_solvers
def test_sparsity_adds_zeros_at_any_scale(solver):
    shares = [
        [
            (nmfimg.factorize(M * scale, 10, solver=solver, sparsity=s).W == 0).mean()
            for s in (0, 0.3, 0.6)
        ]
        for scale in (1, 1e4)
    ]
    assert shares[0][0] + 0.05 < shares[0][1] < shares[0][2]
    np.testing.assert_allclose(*shares, atol=0.02)
