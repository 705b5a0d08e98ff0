"""Each start against a naive transcription of its definition."""

import numpy as np
import pytest
import scipy.linalg
from matrices import CAMERA, awkward, true_error

import nmfimg
from nmfimg import defaults
from nmfimg.core import init, validate
from nmfimg.core.problem import Problem
from nmfimg.core.svd import Sketch

M = CAMERA[::6, ::5].astype(np.float64)


def start(name, matrix, rank, seed=0):
    problem = Problem(validate.as_matrix(matrix)[0], rank, seed, may_sketch=True)
    W, Ht = init.start(name, problem)
    return W, Ht.T


def naive_nndsvd(matrix, rank):
    U, s, Vt = scipy.linalg.svd(matrix)
    W, H = np.zeros((len(matrix), rank)), np.zeros((rank, matrix.shape[1]))
    W[:, 0], H[0] = np.sqrt(s[0]) * abs(U[:, 0]), np.sqrt(s[0]) * abs(Vt[0])
    for j in range(1, rank):
        pairs = [(np.maximum(sign * U[:, j], 0), np.maximum(sign * Vt[j], 0)) for sign in (1, -1)]
        u, v = max(pairs, key=lambda pair: np.linalg.norm(pair[0]) * np.linalg.norm(pair[1]))
        length = np.sqrt(s[j] * np.linalg.norm(u) * np.linalg.norm(v))
        W[:, j], H[j] = length * u / np.linalg.norm(u), length * v / np.linalg.norm(v)
    return W, H


@pytest.mark.parametrize("matrix", [M, M.T, M * 1e-30], ids=["wide", "tall", "tiny"])
@pytest.mark.parametrize("signs", ["as found", "flipped", "mixed"])
def test_nndsvd_matches_the_definition_whatever_the_signs(matrix, signs, monkeypatch):
    flips = {"as found": 1, "flipped": -1, "mixed": np.resize([-1, 1, 1], 12)}[signs]
    triplets = Sketch.triplets

    def flipped(self, count):
        U, s, V = triplets(self, count)
        return U * flips, s, V * flips

    monkeypatch.setattr(Sketch, "triplets", flipped)
    for ours, naive in zip(nmfimg.nndsvd(matrix, 12), naive_nndsvd(matrix, 12), strict=True):
        np.testing.assert_allclose(ours, naive, atol=1e-8 * naive.max())


def test_randomized_nndsvd_is_close_to_the_exact_one():
    W, H = nmfimg.nndsvd(CAMERA, 20)
    exact_W, exact_H = naive_nndsvd(CAMERA.astype(float), 20)
    np.testing.assert_allclose(W[:, :4], exact_W[:, :4], atol=2e-3 * exact_W.max())
    assert true_error(CAMERA, W, H) == pytest.approx(true_error(CAMERA, exact_W, exact_H), rel=0.01)


@pytest.mark.parametrize("name", awkward())
def test_nndsvd_is_finite_on_awkward_matrices(name):
    matrix = awkward()[name]
    for factor in nmfimg.nndsvd(matrix, min(6, *matrix.shape)):
        assert np.isfinite(factor).all()
        assert factor.min() >= 0


def test_nndsvda_fills_zeros_with_the_mean_of_the_unit_scaled_matrix():
    unit = M / M.max()
    for ours, naive in zip(start("nndsvda", M, 8), naive_nndsvd(unit, 8), strict=True):
        np.testing.assert_allclose(
            ours / np.sqrt(M.max()), np.where(naive == 0, unit.mean(), naive), atol=1e-8
        )


def test_nndsvdar_fills_zeros_uniformly_below_a_hundredth_of_the_mean():
    unit = M / M.max()
    for ours, naive in zip(start("nndsvdar", unit, 20), naive_nndsvd(unit, 20), strict=True):
        np.testing.assert_allclose(ours[naive > 0], naive[naive > 0], atol=1e-8)
        draws = ours[naive == 0] / (unit.mean() / 100)
        np.testing.assert_allclose(np.quantile(draws, [0, 0.5, 1]), [0, 0.5, 1], atol=0.05)
        assert draws.max() <= 1


@pytest.mark.parametrize("rank", [7, 8])
def test_nnsvd_lrc_corrects_both_halves_until_the_gain_is_small(rank, monkeypatch):
    seen = {"errors": []}

    class Spy(init.Adm):
        def __init__(self, W, Ht):
            seen["product"] = W @ Ht.T
            super().__init__(W, Ht)

        def step(self, operator):
            iterate = super().step(operator)
            seen["errors"].append(true_error(low_rank, iterate.W, iterate.Ht.T))
            return iterate

    count = rank // 2 + 1
    U, s, Vt = scipy.linalg.svd(M)
    low_rank = U[:, :count] * s[:count] @ Vt[:count]
    monkeypatch.setattr(init, "Adm", Spy)
    W, H = start("nnsvd-lrc", M, rank)

    def half(j, sign):
        return s[j] * np.outer(np.maximum(sign * U[:, j], 0), np.maximum(sign * Vt[j], 0))

    whole = s[0] * np.outer(abs(U[:, 0]), abs(Vt[0])) + sum(
        half(j, 1) + half(j, -1) for j in range(1, (rank + 1) // 2)
    )
    # At an even rank there is room for one half of the last pair, and its sign is arbitrary.
    products = [whole] if rank % 2 else [whole + half(count - 1, sign) for sign in (1, -1)]
    scaled = [
        product * np.vdot(low_rank, product) / np.vdot(product, product) for product in products
    ]
    assert any(np.allclose(seen["product"], product, atol=1e-6) for product in scaled)
    errors = [
        np.linalg.norm(low_rank - seen["product"]) / np.linalg.norm(low_rank),
        *seen["errors"],
    ]
    gains = -np.diff(errors) / errors[0]
    assert (gains[:-1] > 0.05).all()
    assert gains[-1] <= 0.05
    assert true_error(low_rank, W, H) == pytest.approx(min(errors))


def test_spa_matches_pivoted_qr():
    U, s, Vt = scipy.linalg.svd(M)
    U, approximation = U[:, :10], U[:, :10] * s[:10] @ Vt[:10]
    rows = scipy.linalg.qr(U.T, pivoting=True)[2][:10]
    mixing = np.maximum(0, U @ np.linalg.inv(U[rows]))
    W, H = start("spa", M, 10)
    np.testing.assert_allclose(W, mixing / mixing.sum(axis=1, keepdims=True), atol=1e-8)
    np.testing.assert_allclose(H, np.maximum(0, approximation[rows]), atol=1e-6)


def test_random_is_uniform_with_the_mean_of_the_matrix():
    W, H = start("random", M, 20)
    assert (W @ H).mean() == pytest.approx(M.mean())
    np.testing.assert_allclose(
        np.quantile(W / W.max(), [0.25, 0.5, 0.75]), [0.25, 0.5, 0.75], atol=0.04
    )


@pytest.mark.parametrize(("name", "is_random"), defaults.STARTS.items())
def test_the_table_says_which_starts_depend_on_the_seed(name, is_random):
    assert np.array_equal(start(name, M, 6, seed=0)[0], start(name, M, 6, seed=1)[0]) != is_random
