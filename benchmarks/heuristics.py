"""What each heuristic of the solver earns: the same runs with each switched off in turn."""

import math
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import nmfimg
from benchmarks import common
from benchmarks.matrices import faces, star_field
from benchmarks.ranks import shrunk_leaf
from benchmarks.sweep import Case, psnr
from nmfimg.core import linalg, pairs, svd, tuning

HIGHEST_PSNR = 100


def _with(**constants):
    return patch.multiple(tuning, **constants)


def _unchanged(name):
    return patch.object(pairs, name, lambda W, Ht, *_: (W, Ht))


def _householder(Y):
    return np.linalg.qr(Y).Q


SWITCHES = {
    "inner iterations": _with(INNER_ITERATIONS=1, HIGH_RANKS=(), HIGH_RANK_SHARES=()),
    "more of them at high ranks": _with(HIGH_RANKS=(), HIGH_RANK_SHARES=()),
    "extrapolation": _with(FIRST_BETA=0.0),
    "the turn of the heading": _with(TURN=0.0),
    "a high first penalty": _with(FIRST_RHO=tuning.RHO),
    "extrapolated warm starts": _with(WARM_START_REACH=0.0),
    "decay of the multipliers": _with(LEAST_DECAY=1.0),
    "cut of spare components": _with(LARGEST_EXCESS=math.inf),
    "the coarse level": _with(LONGEST_RUN=1),
    "the sketch": _with(SKETCH_COST_SHARE=0),
    "check of the sketch": _with(SKETCH_DRIFT=math.inf),
    "Cholesky QR": patch.object(svd, linalg.orthonormal.__name__, _householder),
    "exact SVD of small sides": _with(EXACT_SVD_SIDE=0, EXACT_SVD_WIDTHS=1),
    "exchanges on the way": _with(EXCHANGE_WAIT=math.inf),
    "only for local components": _with(LOCAL_SHARE=math.inf, LOCAL_OVERLAP=math.inf),
    "trials at rest": _with(SEARCH_STEPS=0),
    "random trials": _with(RANDOM_TRIALS=0),
    "check of long descents": _with(LONG_DESCENT=math.inf),
    "rescaled starts": _unchanged("rescaled"),
    "a component for the pedestal": _unchanged("on_pedestal"),
}


def groups(data):
    """Each is a list of (matrix, rank, start)."""
    photos = [common.gray(path) for path in common.kodak(data)[::3]]
    stars = [star_field(np.random.default_rng(seed)) for seed in range(3)]
    leaf = shrunk_leaf(data)[300:600, 500:900]
    orl = faces(data)

    def cases(kinds, shape, ranks, start="nndsvd"):
        matrices = [Case(kind, shape, "float32", 0).matrix() for kind in kinds]
        return [(M, rank, start) for M in matrices for rank in ranks]

    small = ["rings", "diagonal waves", "ink", "dithered", "photon counts", "stars on sky"]
    return {
        "photos": [(M, rank, "nndsvd") for M in photos for rank in (8, 32, 96)],
        "high ranks": [(leaf, 150, "nndsvd"), *cases(["photo"], (200, 260), (100, 190))],
        "stacks": [(orl, 25, "nndsvd"), (orl[:, :90], 10, "nndsvd")],
        "sparse": [
            *((M, rank, "nndsvd") for M in stars for rank in (16, 64)),
            *cases(["stars"], (300, 400), (16, 32, 64)),
            *cases(["sparse noise", "identity"], (400, 500), (8, 24)),
        ],
        "small": cases(small, (30, 50), (6, 12, 27)),
        "spare rank": cases(["gradient", "planted", "planted sparse"], (150, 200), (14,)),
        "odd starts": [
            *((M, 32, "nndsvda") for M in photos),
            *((M, 32, [factor * 1e3 for factor in nmfimg.nndsvd(M, 32)]) for M in photos),
            *cases(["high pedestal"], (200, 260), (16,), "random"),
        ],
    }


def measure(cases, switch, repeats):
    """The ratio of times, and the difference in PSNR, without the heuristic against with it."""
    ratios, differences = [], []
    for M, rank, start in cases:
        outcomes = []
        for context in (nullcontext(), switch):
            with context:
                results = [nmfimg.factorize(M, rank, start) for _ in range(repeats)]
            reached = min(psnr(M, results[0].W, results[0].H), HIGHEST_PSNR)
            outcomes.append((min(result.seconds for result in results), reached))
        ratios.append(outcomes[1][0] / outcomes[0][0])
        differences.append(outcomes[1][1] - outcomes[0][1])
    return f"{common.geometric_mean(ratios):.2f}× {np.mean(differences):+.2f}"


def run(data, out):
    all_groups = groups(data)
    with threadpool_limits(1):
        rows = [
            [
                name,
                *(
                    measure(cases, switch, 2 - (group == "high ranks"))
                    for group, cases in all_groups.items()
                ),
            ]
            for name, switch in SWITCHES.items()
        ]
        common.table(["without", *all_groups], rows)
        # Smaller pictures do not show what this one is for.
        leaf = [(shrunk_leaf(data), 600, "nndsvd")]
        print(
            "the decay, on the leaf at rank 600:",
            measure(leaf, SWITCHES["decay of the multipliers"], 1),
        )
