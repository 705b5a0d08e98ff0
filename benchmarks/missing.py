"""Missing pixels: the experiments of Xu, Yin, Wen and Zhang (arXiv:1103.1168), and our default."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import nmfimg
from benchmarks import common
from nmfimg.imaging.inpaint import interpolate
from nmfimg.jobs import factor
from nmfimg.jobs.plan import Job
from nmfimg.jobs.settings import Settings

RANK = 40
PUBLISHED = {
    ("kittens", 10): 18.11,
    ("kittens", 20): 23.18,
    ("kittens", 30): 24.48,
    ("panda", 10): 23.54,
    ("panda", 20): 26.56,
}


def papers_method(M, known, rng):
    """The classic solver with the paper's scaling, constants, start and stopping rule."""
    m, n = M.shape
    scale = 2.5e5 / np.linalg.norm(M[known])
    alpha = 50 * max(m, n) / RANK / (scale * M[known].max())
    errors = []

    def has_settled(row):
        errors.append(row.relative_error)
        return len(errors) > 1 and abs(errors[-1] - errors[-2]) <= 1e-5

    start = np.zeros((m, RANK)), rng.random((RANK, n))
    constants = {"alpha": alpha, "beta": alpha * n / m, "max_iter": 2000, "tol": 0}
    result = nmfimg.factorize(
        M * scale, RANK, start, "adm-classic", mask=known, callback=has_settled, **constants
    )
    return result.W @ result.H / scale


def our_command(source, known, folder):
    """Seconds from reading to writing, and the picture."""
    Image.fromarray(known).save(folder / "mask.png")
    job = Job(
        source, Settings(rank=RANK, mask=folder / "mask.png"), output=folder / "out.png", force=True
    )
    return common.timed(partial(factor.run, job))[0], common.gray(folder / "out.png")


def interpolated(M, known):
    filled = M.copy()
    interpolate(filled, known)
    return filled


def repair_figure(folder, out):
    source = common.ROOT / "sample_images/camera.png"
    M = common.gray(source)
    known = np.random.default_rng(0).random(M.shape) < 0.2
    panels = {
        "20% of the pixels": M * known,
        "interpolation alone": interpolated(M, known),
        f"nmfimg, rank {RANK}": our_command(source, known, folder)[1],
    }
    figure = Figure((9, 3.3), layout="constrained")
    for index, (axes, (label, image)) in enumerate(
        zip(figure.subplots(1, 3), panels.items(), strict=True)
    ):
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set_title(label + f": {common.psnr(M, image):.1f} dB" * bool(index))
        axes.set_axis_off()
    figure.savefig(out / "repair.jpg", dpi=100)


def run(data, out):
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        for (picture, percent), published in PUBLISHED.items():
            source = data / f"paper/{picture}.jpg"
            M, measures = common.gray(source), []
            for rng in map(np.random.default_rng, range(3)):
                known = rng.random(M.shape) < percent / 100
                slow, theirs = common.timed(partial(papers_method, M, known, rng), 1)
                quick, ours = our_command(source, known, folder)
                measures.append(
                    [
                        *(
                            common.psnr(M, image)
                            for image in (theirs, ours, interpolated(M, known))
                        ),
                        slow / quick,
                    ]
                )
            *psnrs, ratio = np.mean(measures, axis=0)
            rows.append(
                [
                    f"{picture}, {percent}%",
                    published,
                    *(f"{value:.2f}" for value in psnrs),
                    f"{ratio:.0f}×",
                ]
            )
        common.table(
            [
                "known pixels",
                "paper",
                "its method here",
                "`--mask`",
                "interpolation alone",
                "`--mask` is faster by",
            ],
            rows,
        )
        repair_figure(folder, out)

    rows = []
    for rank in (20, 30, 40, 50):
        rng = np.random.default_rng(rank)
        M = rng.random((500, rank)) * np.arange(1, rank + 1) @ rng.random((rank, 500))
        result = nmfimg.factorize(M, rank, mask=rng.random(M.shape) < 0.5)
        rows.append(
            [rank, f"{common.relative_error(M, result.W, result.H):.2%}", f"{result.seconds:.2f} s"]
        )
    common.table(["synthetic 500×500, half known, rank", "error over all entries", "time"], rows)
