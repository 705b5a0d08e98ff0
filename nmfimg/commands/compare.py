"""`compare`: run every start, solver and rank on one image under the same rules."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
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
from nmfimg.report import comparison
from nmfimg.report.comparison import Limit, Study, Trial

_CURVES = [(axis, suffix) for axis in ("iterations", "seconds") for suffix in ("png", "svg")]
_RESULTS = (
    *("table.csv", "table.md", "log.csv", "sheet.png"),
    *(f"curves-{axis}.{suffix}" for axis, suffix in _CURVES),
)
_WARM_UP_ITERATIONS = 5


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


class Comparison(NamedTuple):
    studies: list[Study]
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
    outputs = job.out_dir and OutputSet(
        record_path=job.out_dir / FOLDER_RECORD,
        asked_for=[job.out_dir / name for name in _RESULTS],
        inputs=job.settings.inputs(job.source),
        input_sha256=scene.sha256,
        changed_options=partial(job.settings.changed_options, lists=grid),
        force=job.force,
    )
    if outputs:
        outputs.check()

    studies, records, shown = [], [], []
    for rank in ranks:
        trials = []
        for fitted in _fits(job, matrices, rank, watch):
            solver, init, seed = fitted.settings.solver, fitted.settings.init, fitted.settings.seed
            ssim = matrices.ssim(planes.product(fitted.planes))
            trials.append(
                Trial(solver, init, seed, fitted.log, fitted.psnr, ssim, fitted.solve_seconds)
            )
            records.append(replace(fitted.record(job.source), ssim=ssim))
            if outputs and seed == job.settings.seed:
                shown.append((f"{init}, {solver}, rank {rank}\n{fitted.psnr:.2f} dB", fitted))
        studies.append(Study(rank, trials, _limit(matrices, rank)))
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
    contents = zip(outputs.paths, _results(job.source.name, scene, studies, shown), strict=True)
    return Comparison(studies, records, outputs.write(record, dict(contents)).written)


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
    psnr = math.inf if rank == matrices.largest_rank else matrices.psnr(product)
    return Limit(psnr, matrices.ssim(product))


def _results(
    name: str, scene: Scene, studies: list[Study], shown: list[tuple[str, Fit]]
) -> list[bytes]:
    """The contents of `_RESULTS`, in order."""
    from nmfimg.report import figures

    pictures = ((label, planes.render(fitted.planes, scene.dtype)) for label, fitted in shown)
    return [
        comparison.studies_csv(studies),
        comparison.studies_markdown(name, studies).encode(),
        comparison.tidy_log_csv(studies),
        figures.sheet(name, scene.pixels, pictures, len(shown)),
        *(figures.curves_figure(name, studies, axis, suffix) for axis, suffix in _CURVES),
    ]
