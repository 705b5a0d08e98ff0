"""`compare`: run every start, solver and rank on one image under the same rules."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nmfimg import __version__, defaults
from nmfimg.arrays import Array
from nmfimg.core.diagnostics import truncated_svd
from nmfimg.imaging import metrics, planes
from nmfimg.jobs.discover import FOLDER_RECORD
from nmfimg.jobs.fit import Fit, Watcher, fit, plane_ranks
from nmfimg.jobs.plan import mask_hash
from nmfimg.jobs.settings import Rank, Settings
from nmfimg.jobs.store import Claim, Record
from nmfimg.jobs.subject import Subject, prepare, read_picture
from nmfimg.report.comparison import (
    Limit,
    Study,
    Trial,
    studies_csv,
    studies_markdown,
    tidy_log_csv,
)

_OUTPUTS = ("table.csv", "table.md", "log.csv", "sheet.png")
_CURVES = [(axis, suffix) for axis in ("iterations", "seconds") for suffix in ("png", "svg")]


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


@dataclass(frozen=True)
class Comparison:
    studies: list[Study]
    """One for each rank."""
    records: list[Record]
    """One for each run."""
    written: list[Path]


def run(job: CompareJob, watch: Watcher | None = None) -> Comparison:
    picture, input_sha256 = read_picture(job.source, job.settings)
    subject = prepare(picture, job.settings)
    ranks = list(
        dict.fromkeys(
            replace(job.settings, rank=rank).checked_rank(subject.shorter_side)
            for rank in job.ranks
        )
    )
    claim = _claim(job, job.out_dir, ranks, input_sha256) if job.out_dir else None
    if claim:
        claim.check()

    studies, records, pictures = [], [], []
    common = {"status": "ok", "input": str(job.source), "conversions": subject.picture.conversions}
    for rank in ranks:
        trials = []
        with subject.threads(rank):
            for settings, fitted in _fits(job, subject, rank, watch):
                solver, init, seed = settings.solver, settings.init, settings.seed
                ssim = _ssim(subject, planes.product(fitted.planes))
                trials.append(
                    Trial(solver, init, seed, fitted.log, fitted.psnr, ssim, fitted.solve_seconds)
                )
                records.append(common | _record(settings, fitted, ssim, input_sha256))
                if claim and seed == job.settings.seed:
                    pictures.append(
                        (f"{init}, {solver}, rank {rank}\n{fitted.psnr:.2f} dB", fitted.planes)
                    )
            studies.append(Study(rank, trials, _limit(subject, rank)))
    if claim is None:
        return Comparison(studies, records, [])
    size = {key: records[0][key] for key in ("width", "height")}
    contents = _contents(job, subject, studies, pictures)
    claim.commit(common | size, dict(zip(claim.outputs, contents, strict=True)))
    return Comparison(studies, records, [*claim.outputs, claim.record_path])


def _fits(
    job: CompareJob, subject: Subject, rank: int, watch: Watcher | None
) -> Iterator[tuple[Settings, Fit]]:
    for solver in job.solvers:
        shared = replace(job.settings, rank=rank, solver=solver)
        # Untimed, so that nobody pays for first touches of memory, BLAS threads or code.
        fit(subject, rank, replace(shared, max_iter=min(5, shared.max_iter)))
        for init in job.inits:
            for seed in range(
                shared.seed, shared.seed + (job.seeds if defaults.STARTS[init] else 1)
            ):
                if watch:
                    watch(f"rank {rank}, {solver}, {init}, seed {seed}")
                settings = replace(shared, init=init, seed=seed)
                yield settings, fit(subject, rank, settings)


def _record(settings: Settings, fitted: Fit, ssim: float | None, input_sha256: str) -> Record:
    return fitted.record() | {
        "init": settings.init,
        "solver": settings.solver,
        "seed": settings.seed,
        "ssim": ssim,
        "seconds": fitted.log[0].seconds + fitted.solve_seconds,
        "input_sha256": input_sha256,
        "settings": settings.recorded(fitted.rank, mask_hash(settings)),
        "version": __version__,
    }


def _claim(job: CompareJob, folder: Path, ranks: list[int], input_sha256: str) -> Claim:
    grid = {"rank": ranks, "solver": list(job.solvers), "init": list(job.inits), "seeds": job.seeds}
    settings = job.settings.recorded(1, mask_hash(job.settings)) | grid
    names = [*_OUTPUTS, *(f"curves-{axis}.{suffix}" for axis, suffix in _CURVES)]
    return Claim(
        folder / FOLDER_RECORD,
        [folder / name for name in names],
        job.settings.inputs(job.source),
        input_sha256,
        lambda _: settings,
        job.force,
        is_named=True,
    )


def _ssim(subject: Subject, product: Array) -> float | None:
    return metrics.ssim(subject.picture.pixels, product, subject.peak, subject.known)


def _limit(subject: Subject, rank: int) -> Limit | None:
    if subject.known is not None:
        return None  # The SVD of a filled picture is no bound on the error over its known pixels.
    pairs = zip(subject.planes, plane_ranks(subject, rank), strict=True)
    product = planes.product(
        [planes.FactoredPlane(*truncated_svd(plane.values, k), plane.offset) for plane, k in pairs]
    )
    return Limit(
        math.inf if rank == subject.shorter_side else subject.psnr(product), _ssim(subject, product)
    )


def _contents(
    job: CompareJob,
    subject: Subject,
    studies: list[Study],
    pictures: list[tuple[str, list[planes.FactoredPlane]]],
) -> list[bytes]:
    from nmfimg.report import figures

    original = subject.picture.pixels
    rendered = ((label, planes.render(factors, original.dtype)) for label, factors in pictures)
    return [
        studies_csv(studies),
        studies_markdown(job.source.name, studies).encode(),
        tidy_log_csv(studies),
        figures.sheet(job.source.name, original, rendered, len(pictures)),
        *(
            figures.curves_figure(job.source.name, studies, axis, suffix)
            for axis, suffix in _CURVES
        ),
    ]
