"""What each heuristic of the solver earns: the same runs with each switched off in turn."""

import math
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np

import nmfimg
from benchmarks import common
from benchmarks.solver import star_field
from benchmarks.sweep import ROUNDING_PSNR, Case, psnr
from nmfimg.core import linalg, pairs, svd, tuning


def _with(**constants):
    return patch.multiple(tuning, **constants)


def _unchanged(name):
    return patch.object(pairs, name, lambda W, Ht, *_: (W, Ht))


def _householder(Y):
    return np.linalg.qr(Y).Q


SWITCHES = {
    "inner iterations": _with(INNER_ITERATIONS=1, HIGH_RANK_ITERATIONS=1, LONG_FACTOR=math.inf),
    "more of them at high ranks": _with(HIGH_RANK_SHARE=1),
    "fewer for a long factor": _with(LONG_FACTOR=math.inf),
    "extrapolation": _with(FIRST_BETA=0.0),
    "extrapolated warm starts": _with(WARM_START_REACH=0.0),
    "decay of the multipliers": _with(LEAST_DECAY=1.0),
    "cut of spare components": _with(LARGEST_EXCESS=math.inf),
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
    leaf = common.gray(sorted((data / "large").glob("*.jpg"))[1])[900:1300, 1200:1760].copy()
    faces = np.array([common.gray(path).ravel() for path in sorted((data / "orl").glob("*/*.pgm"))])

    def cases(kinds, shape, ranks, start="nndsvd"):
        matrices = [Case(kind, shape, "float32", 0).matrix() for kind in kinds]
        return [(M, rank, start) for M in matrices for rank in ranks]

    small = ["rings", "diagonal waves", "ink", "dithered", "photon counts", "stars on sky"]
    return {
        "photos": [(M, rank, "nndsvd") for M in photos for rank in (8, 32, 96)],
        "high ranks": [(leaf, 200, "nndsvd"), *cases(["photo"], (200, 260), (100, 190))],
        "stacks": [(faces.T, 25, "nndsvd"), (faces[:90].T, 10, "nndsvd")],
        "sparse": [
            *((M, rank, "nndsvd") for M in stars for rank in (16, 64)),
            *cases(["sparse noise", "identity"], (400, 500), (8, 24)),
        ],
        "small": cases(small, (30, 50), (6, 12, 27)),
        "spare rank": cases(["gradient", "planted", "planted sparse"], (150, 200), (14, 40)),
        "odd starts": [
            *((M, 32, "nndsvda") for M in photos),
            *cases(["high pedestal"], (200, 260), (16,), "random"),
        ],
    }


def measure(cases, switch):
    """Seconds and PSNR of each case, with the heuristic and then without."""
    rows = []
    for M, rank, start in cases:
        row = []
        for context in (nullcontext(), switch):
            with context:
                results = [nmfimg.factorize(M, rank, start) for _ in range(2)]
            seconds = min(result.seconds for result in results)
            row += [seconds, min(psnr(M, results[0].W, results[0].H), ROUNDING_PSNR + 20)]
        rows.append(row)
    return np.array(rows).T


def run(data, out):
    all_groups, rows = groups(data), []
    for name, switch in SWITCHES.items():
        rows.append([name])
        for cases in all_groups.values():
            seconds, reached, seconds_without, reached_without = measure(cases, switch)
            ratio = common.geometric_mean(seconds_without / seconds)
            rows[-1].append(f"{ratio:.2f}× {(reached_without - reached).mean():+.2f}")
    common.table(["time and dB without", *all_groups], rows)
