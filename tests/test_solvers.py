"""The solvers against naive transcriptions and known answers."""

import numpy as np
import pytest
from conftest import pixels
from matrices import CAMERA, decibels, stars, true_error
from sklearn.decomposition import NMF

import nmfimg
from nmfimg import defaults
from nmfimg.core import adm, linalg, validate
from nmfimg.core.adm_classic import ClassicAdm

M = CAMERA[::8, ::6] / 255
both_solvers = pytest.mark.parametrize("solver", defaults.SOLVERS)


def naive_classic(Z, known, U, V, alpha, beta, gamma):
    X, Y, Lambda, Pi, identity = U, V, 0 * U, 0 * V, np.eye(len(V))
    while True:
        Z = np.where(known, Z, X @ Y)
        X = (Z @ Y.T + alpha * U - Lambda) @ np.linalg.inv(Y @ Y.T + alpha * identity)
        Y = np.linalg.inv(X.T @ X + beta * identity) @ (X.T @ Z + beta * V - Pi)
        U, V = np.maximum(0, X + Lambda / alpha), np.maximum(0, Y + Pi / beta)
        Lambda, Pi = Lambda + gamma * alpha * (X - U), Pi + gamma * beta * (Y - V)
        yield X, Y, U, V


@pytest.mark.parametrize("share_known", [1, 0.6])
def test_classic_follows_the_textbook_iterate_by_iterate(share_known):
    known = np.random.default_rng(0).random(M.shape) < share_known
    W, H = nmfimg.nndsvd(M, 6)
    matrix = validate.as_matrix(M, known)[0]
    solver = ClassicAdm(W, H.T, alpha=2.0, beta=3.0, gamma=1.2)
    for _, (X, Y, U, V) in zip(
        range(25), naive_classic(M, known, W, H, 2.0, 3.0, 1.2), strict=False
    ):
        iterate = solver.step(matrix)
        np.testing.assert_allclose(iterate.W, U, atol=1e-9)
        np.testing.assert_allclose(iterate.Ht.T, V, atol=1e-9)
        size = np.sqrt((U**2).sum() + (V**2).sum())
        assert iterate.error == pytest.approx(true_error(M, U, V, known))
        assert iterate.primal_residual == pytest.approx(
            np.sqrt(((X - U) ** 2).sum() + ((Y - V) ** 2).sum()) / size
        )
        assert iterate.factor_change == pytest.approx(
            np.sqrt(((U - W) ** 2).sum() + ((V - H) ** 2).sum()) / size
        )
        W, H = U, V


def test_classic_constants_are_for_a_matrix_scaled_to_one():
    unit = M / M.max()
    steps = naive_classic(unit, True, *nmfimg.nndsvd(unit, 6), 2.0, 3.0, 1.618)
    expected = [true_error(unit, *next(steps)[2:]) for _ in range(10)]
    result = nmfimg.factorize(
        unit * 255, 6, solver="adm-classic", alpha=2, beta=3, max_iter=10, tol=0
    )
    np.testing.assert_allclose(
        [row.relative_error for row in result.history[1:]], expected, rtol=1e-6
    )


def test_packed_repeats_are_over_relaxed_adm_updates():
    rng = np.random.default_rng(0)
    H = rng.random((5, M.shape[1]))
    H /= np.linalg.norm(H, axis=1, keepdims=True)
    F, G, U = M @ H.T, H @ H.T, rng.random((len(M), 5))
    block, L = adm._Block(U), 0 * U
    for _ in range(3):
        block.update(F, G, push=0.0)
        for relaxation in [2] * (adm.REPEATS - 1) + [adm.LAST_RELAXATION]:
            X = (F + adm.RHO * (U - L)) @ np.linalg.inv(G + adm.RHO * np.eye(5))
            T = relaxation * X + (1 - relaxation) * U + L
            U, L = np.maximum(T, 0), np.minimum(T, 0)
        np.testing.assert_allclose(block.U / adm.RHO, U, atol=1e-10)


@pytest.mark.parametrize("k", [5, 49, 131])
def test_block_inverses(k):
    A = np.random.default_rng(k).random((2 * k, k))
    G = A.T @ A + np.eye(k)
    np.testing.assert_allclose(linalg.inverse(G) @ G, np.eye(k), atol=1e-9)
    R = linalg.whitener(G)
    np.testing.assert_allclose(R.T @ G @ R, np.eye(k), atol=1e-9)
    assert not np.tril(R, -1).any()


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


def test_exchanges_free_a_star_field_from_local_minima(monkeypatch):
    fields = [stars(seed) for seed in range(4)]
    with_exchanges = [nmfimg.factorize(field, 64).relative_error for field in fields]
    monkeypatch.setattr(adm.Exchanger, "propose", lambda *_: None)
    without = [nmfimg.factorize(field, 64).relative_error for field in fields]
    assert decibels(np.array(without), np.array(with_exchanges)).mean() > 0.03


@both_solvers
def test_sparsity_adds_zeros_at_any_scale(solver):
    shares = [
        [
            (nmfimg.factorize(M * scale, 10, solver=solver, sparsity=s).W == 0).mean()
            for s in (0, 0.5, 1)
        ]
        for scale in (1, 1e4)
    ]
    assert shares[0][0] + 0.05 < shares[0][1] < shares[0][2]
    np.testing.assert_allclose(*shares, atol=0.02)
