"""`rank="auto"`, `project`, the estimator and sparse matrices."""

from functools import partial

import numpy as np
import scipy.optimize
import scipy.sparse
from sklearn.decomposition import NMF
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import nmfimg
from benchmarks import common, matrices, scenes
from benchmarks.losses import at_best


def auto_and_its_cost(M):
    seconds, result = common.timed(partial(nmfimg.factorize, M, "auto"), 1)
    return result, seconds / common.timed(partial(nmfimg.factorize, M, result.rank), 1)[0]


def ranks(data):
    rng, rows = np.random.default_rng(0), []
    for decibels in 10, 20, 30:
        hits, costs = [], []
        for rank in range(3, 26):
            shape = [(600, 400), (4096, 150), (300, 1000)][rank % 3]
            M = scenes.with_noise(rng, scenes.planted(rng, shape, rank), decibels)
            result, cost = auto_and_its_cost(M.astype(np.float32))
            hits.append(abs(result.rank - rank) <= 1)
            costs.append(cost)
        rows.append(
            [
                f"planted ranks 3 to 25, at {decibels} dB",
                f"{sum(hits)} of {len(hits)} within 1",
                costs,
            ]
        )
    losses, costs = [], []
    for photo in map(common.gray, common.kodak(data)[::2]):
        M = photo + rng.normal(0, 20 / 255, photo.shape).astype(np.float32)
        result, cost = auto_and_its_cost(M)
        others = (nmfimg.factorize(M, int(rank)) for rank in np.geomspace(12, 160, 14))
        ours, *rest = (common.psnr(photo, W @ H) for W, H in (result, *others))
        losses.append(max(*rest, ours) - ours)
        costs.append(cost)
    rows.append(
        [
            "Kodak, with noise of σ = 20",
            f"{np.mean(losses):.2f} dB under the best rank (worst {max(losses):.2f})",
            costs,
        ]
    )
    common.table(
        ['`rank="auto"`', "result", "time against one fit"],
        [[*row, f"{np.median(costs):.1f}× (worst {max(costs):.1f})"] for *row, costs in rows],
    )


def projections(data):
    faces, rows = matrices.faces(data), []
    spectra = scenes.with_noise(
        rng := np.random.default_rng(0), scenes.planted(rng, (200, 20_000), 6), 30
    )
    for label, M, rank in (
        ("200 faces", faces, 40),
        ("10,000 spectra", spectra.clip(0).astype("f4"), 6),
    ):
        model, new = NMF(rank, random_state=0).fit(M[:, ::2].T), M[:, 1::2].copy()
        W = model.components_.T
        (theirs, _), (ours, H) = (
            at_best(partial(model.transform, new.T)),
            at_best(partial(nmfimg.project, new, W)),
        )
        least = [scipy.optimize.nnls(W, column)[1] for column in new.T]
        excess = max(np.linalg.norm(new - W @ H, axis=0) / least) - 1
        rows.append(
            [
                f"`project`, {label}, rank {rank}",
                f"{theirs / ours:.0f}×",
                f"worst column {excess:.3%} above `nnls`",
            ]
        )
    return rows


def recognition(data):
    paths = sorted(data.glob("orl/*/*.pgm"))
    X, people = matrices.faces(data).T, np.array([path.parent.name for path in paths])
    is_train = np.array([int(path.stem) <= 5 for path in paths])

    def accuracy(model):
        pipeline = make_pipeline(model, KNeighborsClassifier(1)).fit(X[is_train], people[is_train])
        return pipeline.score(X[~is_train], people[~is_train])

    (theirs, their), (ours, our) = (
        at_best(partial(accuracy, kind(40, random_state=0))) for kind in (NMF, nmfimg.NMF)
    )
    return [
        [
            "`NMF`, ORL, rank 40, nearest neighbour",
            f"{theirs / ours:.0f}×",
            f"{our:.1%} right, against {their:.1%}",
        ]
    ]


def sparse():
    rng, rows = np.random.default_rng(0), []
    topics = rng.poisson(0.0102 * scenes.planted(rng, (8000, 3000), 20, power=30))
    cases = {
        "uniform": scipy.sparse.random_array((10_000, 5000), density=0.01, rng=rng),
        "20 topics": topics,
    }
    for label, M in cases.items():
        M = scipy.sparse.csr_array(M, dtype=np.float32)
        model = NMF(20, random_state=0)
        (theirs, _), (ours, result) = (
            at_best(partial(model.fit, M)),
            at_best(partial(nmfimg.factorize, M, 20)),
        )
        gain = common.decibels(
            model.reconstruction_err_ / np.linalg.norm(M.data), result.relative_error
        )
        rows.append(
            [f"sparse, 1% dense, {label}, rank 20", f"{theirs / ours:.1f}×", f"{gain:+.3f} dB"]
        )
    return rows


def run(data, out):
    ranks(data)
    common.table(
        ["against scikit-learn", "faster by", "result"],
        projections(data) + recognition(data) + sparse(),
    )
