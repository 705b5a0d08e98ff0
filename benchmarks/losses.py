"""Weights, Poisson, robust and missing entries, each beside its peer or the truth."""

import io
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec
from itertools import chain

import numpy as np
from sklearn.decomposition import NMF
from threadpoolctl import threadpool_limits

import nmfimg
from benchmarks import common, matrices, scenes


def clean_matrices(data):
    return {
        "planted, 600×500, rank 10": (scenes.planted(np.random.default_rng(0), (600, 500), 10), 10),
        "a Kodak photo, rank 20": (common.gray(common.kodak(data)[3]), 20),
        "100 faces, rank 15": (matrices.faces(data)[::2, ::4], 15),
    }


def at_best(function, repeats=3):
    """The seconds at the better thread count, and the result."""
    with threadpool_limits(1):
        alone = common.timed(function, repeats)
    return min(alone, common.timed(function, repeats), key=lambda timing: timing[0])


def weighted_cases(rng, clean):
    noise = 0.08 * clean.mean() * rng.standard_normal(clean.shape)
    for sigma in 1, 2:
        weights = rng.lognormal(0, sigma, clean.shape)
        yield f"log-normal, σ = {sigma}", clean + noise / np.sqrt(weights), weights
    variances = 1 + 30 * clean / clean.mean()
    yield "shot noise", clean + noise * np.sqrt(variances) / 2.4, 1 / variances
    for share in 0.5, 0.1:
        yield f"{share:.0%} known", clean + noise, 1.0 * (rng.random(clean.shape) < share)


def nonnegmfpy_error(M, weights, rank):
    from NonnegMFPy.nmf import NMF

    np.random.seed(0)
    with redirect_stdout(io.StringIO()):
        model = NMF(M, V=weights, n_components=rank)
        model.SolveNMF()
    return np.sqrt(np.sum(weights * (M - model.W @ model.H) ** 2) / np.sum(weights * M**2))


def weights(data):
    rows, rng = {}, np.random.default_rng(1)
    for clean, rank in clean_matrices(data).values():
        for label, M, trust in weighted_cases(rng, clean):
            M = M.clip(0).astype(np.float32)  # NonnegMFPy takes nothing below zero.
            theirs, error = at_best(partial(nonnegmfpy_error, M, trust, rank), 1)
            fit = partial(nmfimg.factorize, M, rank, weights=trust)
            (sooner, reached), (own, result) = (
                at_best(partial(fit, target_error=error)),
                at_best(fit),
            )
            assert reached.stop_reason == "target"
            rows.setdefault(label, []).append(
                (theirs / sooner, theirs / own, result.relative_error / error)
            )
    common.table(
        ["weights", "sooner to its error", "worst", "defaults: faster by", "error against its"],
        [
            [
                label,
                f"{common.geometric_mean(sooner):.0f}×",
                f"{min(sooner):.0f}×",
                f"{common.geometric_mean(own):.0f}×",
                f"{min(errors):.2f} to {max(errors):.2f}",
            ]
            for label, cases in [*rows.items(), ("all", chain(*rows.values()))]
            for sooner, own, errors in [zip(*cases, strict=True)]
        ],
    )


def kullback_leibler(M, rank):
    model = NMF(rank, beta_loss="kullback-leibler", solver="mu", random_state=0)
    return model.fit_transform(M) @ model.components_


def poisson(data):
    rows, rng = [], np.random.default_rng(2)
    for mean in 0.3, 1, 3, 20, 200:
        cases = []
        for clean, rank in clean_matrices(data).values():
            clean = clean * mean / clean.mean()
            M = rng.poisson(clean).astype(np.float32)
            theirs, product = at_best(partial(kullback_leibler, M, rank), 1)
            goal = scenes.divergence(M, product) * (1.005 if mean < 20 else 1)
            fit = partial(nmfimg.factorize, M, rank, loss="poisson")
            sooner, _ = at_best(
                partial(fit, tol=0, callback=lambda row, goal=goal: row.objective <= goal)
            )
            own, (W, H) = at_best(fit)
            distances = [np.linalg.norm(V - clean) for V in (W @ H, product)]
            excess = scenes.divergence(M, W @ H) / scenes.divergence(M, product)
            cases.append((theirs / sooner, theirs / own, excess - 1, np.divide(*distances) - 1))
        lowest, highest = np.min(cases, axis=0), np.max(cases, axis=0)
        styles = ("{:.0f}×", "{:.0f}×", "{:+.1%}", "{:+.0%}")
        rows.append(
            [
                mean,
                *(
                    f"{s} to {s}".format(*ends)
                    for s, *ends in zip(styles, lowest, highest, strict=True)
                ),
            ]
        )
    header = [
        "counts a pixel",
        "sooner to the goal",
        "defaults: faster by",
        "divergence",
        "distance from the clean data",
    ]
    common.table(header, rows)


def robust(data):
    photos, rows = [255 * common.gray(path) for path in common.kodak(data)[::3]], []
    for label, drift, rank in [
        ("steady", 0, 1),
        ("steady", 0, 2),
        *(("drifting", 1, k) for k in (2, 3, 6)),
    ]:
        scores = []
        for seed, photo in enumerate(photos):
            pair = scenes.clip(np.random.default_rng(seed), photo[::5, ::5], drift=drift)
            truth, M = map(scenes.as_columns, pair)
            fits = (nmfimg.factorize(M, rank, loss=loss) for loss in ("squared", "robust"))
            backgrounds = np.median(M, axis=1, keepdims=True), *(W @ H for W, H in fits)
            scores.append([common.psnr(truth, each, 255) for each in backgrounds])
        rows.append([f"{label} light, rank {rank}", *(f"{x:.1f}" for x in np.mean(scores, axis=0))])
    for rank in 8, 64:
        scores = []
        for photo in photos:
            hot = np.where(np.random.default_rng(0).random(photo.shape) < 0.001, 4095, photo)
            fits = [(photo, "squared"), (hot, "squared"), (hot, "robust")]
            products = (np.matmul(*nmfimg.factorize(M, rank, loss=loss)) for M, loss in fits)
            scores.append([common.psnr(photo, product, 255) for product in products])
        without, *others = (f"{x:.1f}" for x in np.mean(scores, axis=0))
        rows.append([f"photos with hot pixels, rank {rank} ({without} without them)", "", *others])
    common.table(["PSNR against the truth", "per-pixel median", "squared", "robust"], rows)


def missing(data):
    rng, rows = np.random.default_rng(3), []
    for name, (clean, rank) in clean_matrices(data).items():
        M = scenes.with_noise(rng, clean, 26).astype(np.float32)
        y, x = (np.arange(side) / side for side in M.shape)
        patterns = {f"{share:.0%} known": rng.random(M.shape) < share for share in (0.05, 0.5)}
        patterns["one hole of 16%"] = ~np.outer(abs(y - 0.45) < 0.2, abs(x - 0.5) < 0.2)
        for label, known in patterns.items():
            plain, ours = (
                nmfimg.factorize(M, rank, mask=known, regularize=on) for on in (False, True)
            )
            guesses = np.full(M.shape, M[known].mean()), np.matmul(*plain), np.matmul(*ours)
            errors = [np.linalg.norm((V - M)[~known]) / np.linalg.norm(M[~known]) for V in guesses]
            rows.append([f"{name}; {label}", *(f"{x:.1%}" for x in (*errors, ours.held_out_error))])
    common.table(
        ["error where missing", "the mean", "not regularised", "default", "reported"], rows
    )


def run(data, out):
    if find_spec("NonnegMFPy"):
        weights(data)
    for table in poisson, robust, missing:
        table(data)
