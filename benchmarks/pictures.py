"""The pictures and the sample table that the docs show."""

import tempfile

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import nmfimg
from benchmarks import scenes
from benchmarks.common import NMFIMG, ROOT, call, gray


def losses(out):
    """One frame of a damaged stack, and its fit with the squared error and with the right loss."""
    rng, picture = np.random.default_rng(0), 255 * gray(ROOT / "sample_images/camera.png")[::5, ::5]
    clean, moving = map(scenes.as_columns, scenes.clip(rng, picture, 30, drift=1))
    sigmas, known = rng.choice([5, 300], clean.shape, p=[0.8, 0.2]), rng.random(clean.shape) < 0.3
    y, x = np.indices(picture.shape).reshape(2, -1, 1)
    glare = 1e7 * np.exp(-((y - 20) ** 2 + (x - 80) ** 2) / 10) * rng.random(30)
    faint = 90 * (np.hypot(y - 65, x - 18) < 12) * (np.arange(30) % 4 == 0)
    still = picture.reshape(-1, 1) + faint
    cases = {
        "--weights": (clean + rng.normal(0, sigmas), 2, {"weights": sigmas**-2.0}),
        "--loss poisson": (rng.poisson((still + glare) / 4) * 4, 3, {"loss": "poisson"}),
        "--loss robust": (moving, 2, {"loss": "robust"}),
        "--mask": (clean * known, 2, {"mask": known}),
    }
    figure = Figure((9, 7.2), layout="constrained")
    for column, (option, (M, rank, options)) in zip(
        figure.subplots(3, 4).T, cases.items(), strict=True
    ):
        fits = (np.matmul(*nmfimg.factorize(M, rank, **each)) for each in ({}, options))
        for axes, title, stack in zip(
            column, ("one frame", "squared error", option), (M, *fits), strict=True
        ):
            axes.imshow(stack[:, 12].reshape(picture.shape), cmap="gray", vmin=0, vmax=255)
            axes.set_title(title)
            axes.set_axis_off()
    figure.savefig(out / "losses.png", dpi=80)


def run(data, out):
    losses(out)
    samples = ROOT / "sample_images"
    with tempfile.TemporaryDirectory() as folder:
        call(
            NMFIMG,
            "factor",
            samples / "coffee.png",
            "--rank",
            64,
            "--color",
            "-o",
            f"{folder}/after.png",
        )
        pair = Image.new("RGB", (1210, 400), "white")
        pair.paste(Image.open(samples / "coffee.png"))
        pair.paste(Image.open(f"{folder}/after.png"), (610, 0))
        pair.save(out / "before-after.jpg", quality=88)
        print(call(NMFIMG, "compare", "camera.png", "--rank", 64, cwd=samples).stdout.decode())
        call(NMFIMG, "unmix", samples / "dyes.tif", "--rank", 3, "--out-dir", f"{folder}/dyes")
        Image.open(f"{folder}/dyes/plot.png").convert("RGB").reduce(2).save(out / "unmix.png")
        report(samples / "text.png", folder, out)


def report(image, folder, out):
    half = [image, "--rank", "50%", "--solver", "adm-classic", "--kkt"]
    race = call(NMFIMG, "compare", *half, "--init", "nndsvd,random", "--out-dir", f"{folder}/a")
    print(race.stdout.decode())
    call(NMFIMG, "factor", *half, "--plot", "-o", f"{folder}/half.png")
    call(NMFIMG, "compare", image, "--rank", "2,4,8,16,32,64,128", "--out-dir", f"{folder}/b")
    for name, source in {
        "curves": "a/curves-iterations",
        "kkt": "a/curves-kkt",
        "factors": "half.plot",
        "ranks": "b/ranks",
    }.items():
        picture = Image.open(f"{folder}/{source}.png").convert("RGB")
        picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(out / f"report-{name}.png")
