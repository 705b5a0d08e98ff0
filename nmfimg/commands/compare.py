"""`compare`: run every start, solver and rank on one image under the same rules."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from nmfimg import defaults
from nmfimg.core.diagnostics import truncated_svd
from nmfimg.imaging import planes
from nmfimg.outputs.names import FOLDER_RECORD
from nmfimg.outputs.overwrite import OutputSet
from nmfimg.outputs.record import Record
from nmfimg.parallel import own_threads
from nmfimg.pipeline.fit import Fit, fit
from nmfimg.pipeline.prepare import Matrices, prepare
from nmfimg.pipeline.scene import Scene, read_image
from nmfimg.pipeline.settings import Rank, Settings, Watcher
from nmfimg.pipeline.timing import Timed, timed
from nmfimg.report import comparison_tables
from nmfimg.report.comparison import EXACT_DB, Limit, Study, Trial
from nmfimg.report.verdict import FEWEST_TIMINGS, speed_winner

_FIGURES = ("curves-iterations", "curves-seconds", "curves-kkt", "ranks")
_FIGURE_FORMATS = ("png", "svg")
_WARM_UP_ITERATIONS = 5
# A winner on speed must last this many timings, or until a rank has taken this long.
_MOST_TIMINGS = 7
_PATIENCE_SECONDS = 10


@dataclass(frozen=True)
class CompareJob:
    source: Path
    settings: Settings
    ranks: Sequence[Rank]
    solvers: Sequence[str]
    inits: Sequence[str]
    seeds: int
    out_dir: Path | None = None
    force: bool = False
    repeats: int | None = None


class Comparison(NamedTuple):
    studies: Sequence[Study]
    """One for each rank."""
    records: list[Record]
    """One for each run."""
    written: Sequence[Path] = ()


@own_threads()
def run(job: CompareJob, watch: Watcher | None = None) -> Comparison:
    scene = read_image(job.source, job.settings)
    matrices = prepare(scene, job.settings)
    ranks = [*dict.fromkeys(matrices.rank(replace(job.settings, rank=rank)) for rank in job.ranks)]
    grid = {"rank": ranks, "solver": list(job.solvers), "init": list(job.inits), "seeds": job.seeds}
    drawn = compress(_FIGURES, (True, True, job.settings.kkt, len(ranks) > 1))
    names = ["table.csv", "table.md", "log.csv", "sheet.png", *_figure_files(drawn)]
    outputs = job.out_dir and OutputSet(
        record_path=job.out_dir / FOLDER_RECORD,
        asked_for=[job.out_dir / name for name in names],
        optional=[job.out_dir / name for name in _figure_files(["curves-kkt"])],
        inputs=job.settings.inputs(job.source),
        input_sha256=scene.sha256,
        changed_options=partial(job.settings.changed_options, lists=grid),
        force=job.force,
    )
    if outputs:
        outputs.check()

    # A stored figure of the residuals is drawn again, so that it matches the rest.
    if outputs and len(outputs.paths) > len(names):
        job = replace(job, settings=replace(job.settings, kkt=True))

    studies, fits = zip(*(_study(job, matrices, rank, watch) for rank in ranks), strict=True)
    records = [
        replace(fitted.record(job.source), ssim=trial.ssim)
        for study, its_fits in zip(studies, fits, strict=True)
        for trial, fitted in zip(study.trials, its_fits, strict=True)
    ]
    if not outputs:
        return Comparison(studies, records)

    record = Record(
        "ok",
        str(job.source),
        str(job.out_dir),
        width=scene.shape[1],
        height=scene.shape[0],
        conversions=matrices.conversions,
        settings=job.settings.recorded(matrices.largest_rank) | grid,
    )
    contents = _results(job.source.name, scene, studies, fits, outputs.paths)
    return Comparison(studies, records, outputs.write(record, contents).written)


def _study(
    job: CompareJob, matrices: Matrices, rank: int, watch: Watcher | None
) -> tuple[Study, list[Fit]]:
    """The runs take turns at being timed, so that they share the machine's ups and downs."""
    began, runs = time.perf_counter(), list(map(timed, _fits(job, matrices, rank, watch)))
    ssims = [matrices.ssim(planes.product(run.first.planes)) for run in runs]
    limit, storage_ratio = _limit(matrices, rank), runs[0].first.storage_ratio
    while True:
        fits = [run.quickest() for run in runs]
        study = Study(rank, list(map(_trial, fits, runs, ssims)), limit, storage_ratio)
        timings = len(runs[0].laps)
        if _is_timed_enough(job, study, timings, time.perf_counter() - began):
            return study, fits
        for run in runs[:: -1 if timings % 2 else 1]:
            if watch:
                watch(f"rank {rank}, {run.first.settings.init}, timing {timings + 1}")
            run.time_again()


def _is_timed_enough(job: CompareJob, study: Study, timings: int, seconds: float) -> bool:
    if job.repeats:
        return timings == job.repeats
    if job.settings.max_time or len(study.contenders) == 1:
        return True  # Under a time limit, another timing would be another run.
    is_spent = timings == _MOST_TIMINGS or seconds > _PATIENCE_SECONDS
    return timings >= FEWEST_TIMINGS and (is_spent or not speed_winner(study))


def _trial(fitted: Fit, run: Timed, ssim: float | None) -> Trial:
    solver, init, seed = fitted.settings.solver, fitted.settings.init, fitted.settings.seed
    laps = tuple(run.laps)
    return Trial(solver, init, seed, fitted.log, fitted.psnr, ssim, fitted.solve_seconds, laps)


def _fits(job: CompareJob, matrices: Matrices, rank: int, watch: Watcher | None) -> Iterator[Fit]:
    for solver in job.solvers:
        shared = replace(job.settings, rank=rank, solver=solver)
        # Untimed, so that nobody pays for first touches of memory, threads or code.
        fit(matrices, rank, replace(shared, max_iter=min(_WARM_UP_ITERATIONS, shared.max_iter)))
        for init in job.inits:
            count = job.seeds if defaults.STARTS[init] else 1
            for seed in range(shared.seed, shared.seed + count):
                if watch:
                    watch(f"rank {rank}, {solver}, {init}, seed {seed}")
                yield fit(matrices, rank, replace(shared, init=init, seed=seed))


def _limit(matrices: Matrices, rank: int) -> Limit | None:
    if matrices.scene.known is not None:
        return None  # The SVD of a filled picture is no bound on the error over its known pixels.
    pairs = zip(matrices.planes, matrices.plane_ranks(rank), strict=True)
    product = planes.product(
        [planes.FactoredPlane(*truncated_svd(plane.values, k), plane.offset) for plane, k in pairs]
    )
    psnr = matrices.psnr(product)
    return Limit(math.inf if psnr > EXACT_DB else psnr, matrices.ssim(product))


def _figure_files(figures: Iterable[str]) -> list[str]:
    return [f"{figure}.{suffix}" for figure in figures for suffix in _FIGURE_FORMATS]


def _results(
    name: str,
    scene: Scene,
    studies: Sequence[Study],
    fits: Sequence[list[Fit]],
    paths: Sequence[Path],
) -> dict[Path, bytes]:
    from nmfimg.report import comparison_figures as figures
    from nmfimg.report.drawing import saved

    shown = [
        (
            f"{entry.label}, rank {study.rank}\n{figures.caption(entry)}",
            its_fits[study.trials.index(entry.trials[0])].planes,
        )
        for study, its_fits in zip(studies, fits, strict=True)
        for entry in study.contenders
    ]
    pictures = ((label, planes.render(factors, scene.dtype)) for label, factors in shown)
    tables = {
        "table.csv": comparison_tables.studies_csv(studies),
        "table.md": comparison_tables.studies_markdown(name, studies).encode(),
        "log.csv": comparison_tables.tidy_log_csv(studies),
    }
    draw = {
        "sheet": partial(figures.sheet, name, scene.pixels, pictures, len(shown)),
        "curves-iterations": partial(figures.psnr_figure, name, studies, "iteration"),
        "curves-seconds": partial(figures.psnr_figure, name, studies, "seconds"),
        "curves-kkt": partial(figures.residual_figure, name, studies),
        "ranks": partial(figures.rank_figure, name, studies),
    }
    return {
        path: tables.get(path.name) or saved(draw[path.stem](), path.suffix[1:]) for path in paths
    }
