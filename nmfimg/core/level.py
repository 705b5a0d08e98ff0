"""Whether to begin on a coarse level, and on which. The data decide.

Steps on M soon restore the detail that belongs to a level's components, such as sharp edges. They
are slow to find a pattern that averaging hid altogether, such as a dither, a sensor's mosaic or a
hot pixel. So a level is used only if all that it hides is weaker than its weakest component.
"""

import math

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import tuning
from nmfimg.core.coarse import Coarse, Runs
from nmfimg.core.linalg import energy
from nmfimg.core.matrix import Matrix
from nmfimg.core.problem import Problem


def coarsest(problem: Problem) -> Problem:
    """The problem on the coarsest level that shows it well, or else the problem itself."""
    if not problem.may_approximate or problem.has_fine_detail:
        return problem
    M, rank, size = problem.matrix, problem.rank, math.prod(problem.matrix.shape)
    block = smooth_block(M, tuning.RUNS_PER_RANK * rank)
    slight = max(tuning.SLIGHT_SHARE * size, tuning.SLIGHT_ENTRIES)
    most_entries = tuning.LEVEL_MEMORY * rank * sum(M.shape) + slight
    while block != (1, 1) and size <= most_entries * math.prod(block):
        level = problem.on(coarse := Coarse(M, block))
        strengths = np.square(level.svd.s, dtype=float)
        unexplained = M.energy - strengths.sum()
        if unexplained <= tuning.LEVEL_PRECISION * M.eps * M.energy:
            break
        allowed = tuning.HIDDEN_SHARE * strengths[-1] + tuning.HARMLESS_SHARE * unexplained
        level.risk = float(_strongest_hidden(M, coarse, level) / allowed)
        if level.risk <= 1:
            return level
        # What a run hides grows about as its length does.
        down, across = (int(run * min(1 / level.risk, tuning.BLOCK_CUT) + 0.4) for run in block)
        block = max(down, 1), max(across, 1)
        if math.prod(block) < tuning.LEAST_RETRY:
            break
    return problem


def smooth_block(M: Matrix, fewest_runs: int) -> tuple[int, int]:
    """As large as may be, along each axis that looks smooth in a few rows or columns."""
    down, across = (side // tuning.SMOOTHNESS_SAMPLE + 1 for side in M.shape)
    rows = M.rows(slice(down // 2, None, down))
    columns = M.rows(slice(None))[:, across // 2 :: across]
    return _run_length(columns, fewest_runs), _run_length(rows.T, fewest_runs)


def _run_length(lines: Array, fewest_runs: int) -> int:
    length = min(len(lines) // max(fewest_runs, tuning.FEWEST_RUNS), tuning.LONGEST_RUN)
    if length < 2:
        return 1
    lines = lines - lines.mean(axis=0)
    to_keep = tuning.KEPT_VARIANCE * energy(lines)
    while length > 1 and energy(Runs(len(lines), length, lines.dtype).averaged(lines)) < to_keep:
        length //= 2
    return length


def _strongest_hidden(M: Matrix, coarse: Coarse, level: Problem) -> float:
    """‖(I − UUᵀ)(M − PM)(I − VVᵀ)‖₂², for the level's singular vectors, by power iteration."""
    U, _, V = level.svd
    directions = (
        (M.times, coarse.times, coarse.down, U),
        (M.transposed_times, coarse.transposed_times, coarse.across, V),
    )
    x = np.sign(level.rng.random((M.shape[1], 1), M.dtype) - 0.5)
    x_means, strength = coarse.across.averaged(x), 0.0
    for step in range(tuning.HIDDEN_PRODUCTS):
        times, coarse_times, runs, basis = directions[step % 2]
        y, through_means = times(x), coarse_times(x_means)
        y_means = runs.averaged(y) - through_means
        shown = basis @ (basis.T @ y_means)
        y -= runs.repeated(through_means + shown)
        strength = energy(y)
        length = math.sqrt(strength) or 1.0
        x, x_means = y / length, (y_means - shown) / length
    return strength
