"""Each start against a naive transcription of its definition."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from matrices import CAMERA, awkward, true_error
from references import accelerated_steps, best_multiple

import nmfimg
from nmfimg import defaults
from nmfimg.core import starts
from nmfimg.core.data import Data
from nmfimg.core.problem import pose

M = CAMERA[::6, ::5].astype(np.float64)


def start(name, matrix, rank, seed=0):
    W, Ht = starts.start(
        name, pose(Data(matrix), rank, np.random.default_rng(seed), may_approximate=True)
    )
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
def test_nndsvd_matches_the_definition(matrix):
    for ours, naive in zip(nmfimg.nndsvd(matrix, 12), naive_nndsvd(matrix, 12), strict=True):
        np.testing.assert_allclose(ours, naive, atol=1e-8 * naive.max())


@pytest.mark.parametrize(
    "signs", [1, -1, np.resize([-1, 1, 1], 12)], ids=["same", "other", "mixed"]
)
def test_nndsvd_ignores_the_signs_of_the_singular_vectors(signs):
    U, s, Vt = scipy.linalg.svd(M)
    W, Ht = starts.nndsvd(SimpleNamespace(svd=(U[:, :12] * signs, s[:12], Vt[:12].T * signs)))
    for ours, naive in zip((W, Ht.T), naive_nndsvd(M, 12), strict=True):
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
def test_nnsvd_lrc_corrects_both_halves_until_the_gain_is_small(rank):
    count = rank // 2 + 1
    U, s, Vt = scipy.linalg.svd(M)
    low_rank = U[:, :count] * s[:count] @ Vt[:count]

    def naive(last_sign):
        # At an even rank there is room for one half of the last pair, and its sign is arbitrary.
        halves = [(j, sign * last_sign) for j in range(1, count) for sign in (1, -1)][: rank - 1]
        W, Ht = (
            np.column_stack([abs(X[:, 0])] + [np.maximum(sign * X[:, j], 0) for j, sign in halves])
            for X in (U * np.sqrt(s[0]), Vt.T * np.sqrt(s[0]))
        )
        W[:, 1:] *= [s[j] / s[0] for j, _ in halves]
        pairs = [best_multiple(low_rank, W, Ht.T)]
        errors = [true_error(low_rank, *pairs[0])]
        for pair in accelerated_steps(low_rank, *pairs[0]):
            pairs.append(pair)
            errors.append(true_error(low_rank, *pair))
            if errors[-2] - errors[-1] <= 0.05 * errors[0]:
                return np.matmul(*pairs[np.argmin(errors)])

    product = np.matmul(*start("nnsvd-lrc", M, rank))
    assert any(np.allclose(product, naive(sign), atol=1e-6) for sign in (1, -1))


def test_spa_matches_pivoted_qr():
    U, s, Vt = scipy.linalg.svd(M)
    U, approximation = U[:, :10], U[:, :10] * s[:10] @ Vt[:10]
    rows = scipy.linalg.qr(U.T, pivoting=True)[2][:10]
    mixing = np.maximum(0, U @ np.linalg.inv(U[rows]))
    W, H = start("spa", M, 10)
    mixtures = mixing @ H
    scales = (mixtures * approximation).sum(axis=1) / (mixtures**2).sum(axis=1)
    np.testing.assert_allclose(W, mixing * scales[:, None], atol=1e-8)
    np.testing.assert_allclose(H, np.maximum(0, approximation[rows]), atol=1e-6)


def test_spa_is_exact_on_a_separable_matrix_whose_weights_sum_to_less_than_one():
    rng = np.random.default_rng(0)
    weights = np.vstack([np.eye(5), rng.dirichlet(np.ones(5), 80) * rng.random((80, 1))])
    separable = rng.permutation(weights) @ rng.random((5, 40))
    np.testing.assert_allclose(np.matmul(*start("spa", separable, 5)), separable, atol=1e-9)


def test_random_is_uniform_with_the_mean_of_the_matrix():
    W, H = start("random", M, 20)
    assert (W @ H).mean() == pytest.approx(M.mean())
    np.testing.assert_allclose(
        np.quantile(W / W.max(), [0.25, 0.5, 0.75]), [0.25, 0.5, 0.75], atol=0.04
    )


@pytest.mark.parametrize(("name", "is_random"), defaults.STARTS.items())
def test_the_table_says_which_starts_depend_on_the_seed(name, is_random):
    assert np.array_equal(start(name, M, 6, seed=0)[0], start(name, M, 6, seed=1)[0]) != is_random
