"""The standing sweep: every kind of matrix, at every size and rank, with every start and solver.

The tests run a small, seeded part of it.
"""

import itertools
import math
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from sklearn.decomposition import NMF

import nmfimg
from benchmarks import common
from benchmarks.kinds import KINDS
from nmfimg import defaults
from nmfimg.core import tuning

RISE_DB = 0.1
BEHIND_DB = 0.3
LONGER, LONGER_DB, BELOW_PSNR = 5, 1.0, 60
# Fits above this PSNR count as equal: in float32, rounding decides between them.
ROUNDING_PSNR = 80
METHODS = list(itertools.product(defaults.STARTS, defaults.SOLVERS))


class Case(NamedTuple):
    kind: str
    shape: tuple[int, int]
    dtype: str
    seed: int
    highest_rank: int = 10**9

    def matrix(self):
        return KINDS[self.kind](np.random.default_rng(self.seed), *self.shape).astype(self.dtype)

    def ranks(self):
        """Few at the slow end, but with neighbours, between which a rise would show."""
        side = min(self.shape)
        shares = [0.1, 0.25, 0.5, 0.9]
        ranks = {1, 2, 3, 6, 12, side - 1, *(round(side * share) for share in shares)}
        return [
            rank for rank in sorted(ranks) if 1 <= rank < side and rank <= self.highest_rank
        ] + [side]


class Fault(NamedTuple):
    check: str
    case: Case
    rank: int
    method: tuple[str, str]
    size: float
    detail: str


def psnr(M, W, H):
    """Against the range of the values, so that a pedestal does not flatter a fit."""
    scale = float(np.ptp(M)) or float(M.max()) or 1.0
    residual = (M - W.astype(float) @ H.astype(float)) / scale
    return -10 * math.log10(np.mean(residual**2) + 1e-300)


def scikit_learn_psnr(M, rank):
    scale = float(M.max()) or 1.0
    model = NMF(rank, random_state=0)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            W = model.fit_transform(M / scale)
        except ValueError:  # Its own start has NaN on some degenerate matrices.
            return -math.inf
    return psnr(M, W, model.components_.astype(float) * scale)


def run_faults(M, rank, method, seed):
    """The PSNR of one run, and each (check, size, detail) that it fails by itself."""
    options = {"init": method[0], "solver": method[1], "seed": seed}
    result = nmfimg.factorize(M, rank, **options)
    W, H, reached = result.W, result.H, psnr(M, result.W, result.H)
    summary = f"{reached:.2f} dB, {result.stop_reason} after {result.iterations}"
    faults = []
    if not all(np.isfinite(factor).all() and factor.min() >= 0 for factor in (W, H)):
        faults.append(("finite and nonnegative", 0, summary))
    unit = float(M.max()) or 1.0
    true = common.relative_error(M.astype(float) / unit, W.astype(float), H.astype(float) / unit)
    if abs(result.relative_error - true) > 1e-3 * true + 3 * np.finfo(W.dtype).eps:
        faults.append(("true error", 0, f"{result.relative_error:.5g} for {true:.5g}"))
    if result.failed and method[1] == defaults.SOLVER:
        faults.append(("no failure", 0, summary))
    if result.stop_reason == "exact" and reached < ROUNDING_PSNR:
        faults.append(("exact is true", ROUNDING_PSNR - reached, summary))
    if result.stop_reason == "converged" and reached < BELOW_PSNR:
        longer = nmfimg.factorize(M, rank, max_iter=LONGER * result.iterations, tol=0, **options)
        if (gain := psnr(M, longer.W, longer.H) - reached) > LONGER_DB:
            faults.append(("converged is true", gain, summary))
    return reached, summary, faults


def faults_of(case):
    """Every fault of one matrix, and the count of runs. The other methods take turns by rank."""
    M = case.matrix()
    default, classic = (defaults.INIT, "adm"), (defaults.INIT, "adm-classic")
    others = [method for method in METHODS if method not in (default, classic)]
    faults, best_so_far, runs = [], -math.inf, 0
    for index, rank in enumerate(case.ranks()):
        reached = {}
        for method in (default, classic, others[(case.seed + index) % len(others)]):
            value, summary, failed = run_faults(M, rank, method, case.seed)
            reached[method] = min(value, ROUNDING_PSNR), summary
            faults += [Fault(check, case, rank, method, *rest) for check, *rest in failed]
            runs += 1
        ours, summary = reached[default]
        rivals = {
            "no rise with rank": (best_so_far, RISE_DB),
            "level with adm-classic": (reached[classic][0], BEHIND_DB),
        }
        if ours < ROUNDING_PSNR:
            if max(M.shape) >= 2 * tuning.FEWEST_RUNS:  # A given start is never averaged.
                result = nmfimg.factorize(M, rank, nmfimg.nndsvd(M, rank, case.seed))
                fine = min(psnr(M, result.W, result.H), ROUNDING_PSNR)
                rivals["level with a start on M"] = fine, BEHIND_DB
            peer = min(scikit_learn_psnr(M, rank), ROUNDING_PSNR)
            rivals["level with scikit-learn"] = peer, BEHIND_DB
        faults += [
            Fault(check, case, rank, default, rival - ours, summary)
            for check, (rival, allowed) in rivals.items()
            if rival - ours > allowed
        ]
        best_so_far = max(best_so_far, ours)
    return faults, runs


def cases(shapes, seed=0, highest_rank=10**9):
    """Each kind at each of `shapes`, which may be a choice of shapes. The float types alternate."""
    rng = np.random.default_rng(seed)
    for index, (choices, kind) in enumerate(itertools.product(shapes, KINDS)):
        shape = choices[rng.integers(len(choices))]
        dtype = ("float32", "float64")[(index + index // len(KINDS) + seed) % 2]
        yield Case(kind, shape, dtype, int(rng.integers(1000)), highest_rank)


def report(all_cases):
    outcomes = Parallel(n_jobs=-1, return_as="generator_unordered")(
        map(delayed(faults_of), all_cases)
    )
    counts, runs = Counter(), 0
    for faults, count in outcomes:
        runs += count
        for check, case, rank, method, size, detail in faults:
            counts[check] += 1
            print(
                f"{check}, by {size:.2f} dB: {tuple(case[:4])}, rank {rank}, {method}: {detail}",
                flush=True,
            )
    print(f"\n{len(KINDS)} kinds, {len(all_cases)} matrices, {runs} runs")
    common.table(["check", "faults"], counts.items() or [["all", 0]])


def run(data, out):
    report(
        [
            *(Case(kind, (4000, 4000), "float32", 0, 3) for kind in ("photo", "stars")),
            *cases([[(500, 700), (4000, 150), (120, 4000)]], highest_rank=40),
            *cases([[(130, 170), (190, 120)]]),
            *cases([[(24, 31), (40, 17)], [(64, 96), (120, 70)]], seed=5),
            *cases([[(1, 1), (1, 4000), (4000, 1), (2, 3), (5, 4), (3, 4000)]], seed=5),
        ]
    )
