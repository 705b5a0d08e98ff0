"""Missing pixels: the experiments of Xu, Yin, Wen and Zhang (arXiv:1103.1168), and our default."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

import nmfimg
from benchmarks import common
from nmfimg.imaging.inpaint import interpolate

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


def our_method(M, known):
    """What `factor --mask` does between reading and writing."""
    result = nmfimg.factorize(interpolated(M, known), RANK, mask=known, keep_fill=True)
    return result.W @ result.H


def interpolated(M, known):
    filled = M.copy()
    interpolate(filled, known)
    return filled


def repair_figure(out):
    source = common.ROOT / "sample_images/camera.png"
    M = common.gray(source)
    known = np.random.default_rng(0).random(M.shape) < 0.2
    panels = {
        "20% of the pixels": M * known,
        "interpolation alone": interpolated(M, known),
        f"nmfimg, rank {RANK}": our_method(M, known),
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
    rows = []
    for (picture, percent), published in PUBLISHED.items():
        M, measures = common.gray(data / f"paper/{picture}.jpg"), []
        for rng in map(np.random.default_rng, range(5)):
            known = rng.random(M.shape) < percent / 100
            slow, theirs = common.timed(partial(papers_method, M, known, rng), 1)
            quick, ours = common.timed(partial(our_method, M, known))
            psnrs = [common.psnr(M, image) for image in (theirs, ours, interpolated(M, known))]
            measures.append([*psnrs, slow / quick])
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
    repair_figure(out)

    rows = []
    for rank in (20, 30, 40, 50):
        rng = np.random.default_rng(rank)
        M = rng.random((500, rank)) * np.arange(1, rank + 1) @ rng.random((rank, 500))
        result = nmfimg.factorize(M, rank, mask=rng.random(M.shape) < 0.5)
        rows.append(
            [rank, f"{common.relative_error(M, result.W, result.H):.2%}", f"{result.seconds:.2f} s"]
        )
    common.table(["synthetic 500×500, half known, rank", "error over all entries", "time"], rows)
