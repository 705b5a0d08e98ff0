"""Each feature beside its floor: starting Python, decoding, products with M and encoding."""

import io
import itertools
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import tifffile
from PIL import Image

import nmfimg
from benchmarks import common
from benchmarks.common import call, record_of, timed
from nmfimg.core.dense import Dense
from nmfimg.core.svd import LowRank
from nmfimg.imaging import planes, write
from nmfimg.imaging.picture import Picture
from nmfimg.pipeline.prepare import prepare
from nmfimg.pipeline.scene import read_image
from nmfimg.pipeline.settings import Settings


def products_seconds(M, rank, **options):
    """The time that a run spends on products with M, or with what stands in for it."""
    spent = []

    def timing(method):
        def timed_method(*arguments):
            began = time.perf_counter()
            product = method(*arguments)
            spent.append(time.perf_counter() - began)
            return product

        return timed_method

    with ExitStack() as stack:
        for kind, name in itertools.product((Dense, LowRank), ("times", "transposed_times")):
            stack.enter_context(patch.object(kind, name, timing(getattr(kind, name))))
        result = nmfimg.factorize(M, rank, **options)
    return sum(spent), result


def command_floor(source, settings, rank, start_up):
    decoding, scene = timed(lambda: read_image(source, replace(settings, mask=None)))
    matrices = prepare(read_image(source, settings), settings)
    seconds, factored, known = start_up + decoding, [], matrices.scene.known
    for plane, k in zip(matrices.planes, matrices.plane_ranks(rank), strict=True):
        products, result = products_seconds(plane.values, k, mask=known, keep_fill=True)
        seconds += products + timed(partial(np.matmul, result.W, result.H))[0]
        factored.append(planes.FactoredPlane(result.W, result.H, plane.offset))
    picture = Picture(planes.render(factored, scene.dtype), scene.metadata)
    suffix = write.natural_suffix(scene.dtype, scene.metadata)
    return seconds + timed(lambda: write.encode(picture, suffix))[0]


def row(label, seconds, floor):
    return [label, f"{seconds:.4g} s", f"{floor:.4g} s", f"{seconds / floor:.1f}×"]


def library_rows(small, large):
    for label, M, rank in [
        ("128×96, rank 16", small[:96, :128].copy(), 16),
        ("768×512, rank 1", small, 1),
        ("768×512, rank 64", small, 64),
        ("768×512, rank 256", small, 256),
        ("768×512, rank 64, float64", small.astype(float), 64),
        ("12 MP, rank 1", large, 1),
        ("12 MP, rank 64", large, 64),
        ("12 MP, rank 64, float64", large.astype(float), 64),
        ("16320×768, rank 64", np.hstack(np.split(large, 4)), 64),
    ]:
        seconds, _ = timed(partial(nmfimg.factorize, M, rank), 5)
        yield row(label, seconds, products_seconds(M, rank)[0])


def command_rows(data, folder):
    small, large = common.kodak(data)[1], common.twelve_megapixels(data)
    pixels = np.asarray(Image.open(large).convert("L"))
    Image.open(small).resize((128, 85)).save(folder / "thumbnail.jpg")
    Image.fromarray(np.hstack(np.split(pixels, 4))).save(folder / "panorama.jpg")
    Image.fromarray(pixels * np.uint16(257)).save(folder / "deep.png", compress_level=1)
    for dtype in ("uint16", "float32", "float64"):
        tifffile.imwrite(folder / f"{dtype}.tif", pixels.astype(dtype))
    Image.fromarray(np.random.default_rng(0).random(pixels.shape) < 0.5).save(
        mask := folder / "mask.png"
    )
    start_up = timed(lambda: call(sys.executable, "-c", "import click, numpy, PIL.Image"), 9)[0]
    output = ["--out-dir", folder / "out"]

    for label, source, options, settings in [
        ("128×85 JPEG", folder / "thumbnail.jpg", [], Settings()),
        ("768×512", small, [], Settings()),
        ("768×512 `--rank 1`", small, ["-r", 1], Settings()),
        ("768×512 `--rank 50%`", small, ["-r", "50%"], Settings()),
        ("768×512 `--color`", small, ["--color"], Settings(color=True)),
        ("768×512 `--psnr 35`", small, ["--psnr", 35], Settings()),
        ("12 MP JPEG", large, [], Settings()),
        ("12 MP `--rank 1`", large, ["-r", 1], Settings()),
        ("12 MP `--psnr 24`", large, ["--psnr", 24], Settings()),
        ("12 MP `--mask`, half known", large, ["--mask", mask], Settings(mask=mask)),
        ("16320×768 JPEG", folder / "panorama.jpg", [], Settings()),
        ("12 MP 16-bit PNG", folder / "deep.png", [], Settings()),
        *(
            (f"12 MP {dtype} TIFF", folder / f"{dtype}.tif", [], Settings())
            for dtype in ("uint16", "float32", "float64")
        ),
        (
            "12 MP `--color --save-factors`",
            large,
            ["--color", "--save-factors"],
            Settings(color=True),
        ),
    ]:
        seconds, record = timed(partial(record_of, "factor", source, *options, *output))
        yield row(label, seconds, command_floor(source, settings, record["rank"], start_up))

    saved = Path(record["output"]).with_suffix(".npz")
    seconds, record = timed(partial(record_of, "reconstruct", saved))
    picture = Picture(read_image(Path(record["output"]), Settings(color=True)).pixels)
    product = timed(
        partial(np.matmul, np.ones((len(pixels), 96), "f4"), np.ones((96, pixels.shape[1]), "f4"))
    )[0]
    yield row(
        "`reconstruct` of that",
        seconds,
        start_up + product + timed(lambda: write.encode(picture, ".png"))[0],
    )

    faces = sorted((data / "orl").glob("*/*.pgm"))
    decoding, images = timed(
        lambda: [np.asarray(Image.open(io.BytesIO(path.read_bytes()))) for path in faces]
    )
    M = np.array(images, np.float32).reshape(len(faces), -1).T
    seconds, _ = timed(partial(record_of, "parts", data / "orl", "-r", 49, *output))
    yield row(
        "`parts`, 400 faces, rank 49",
        seconds,
        start_up + decoding + products_seconds(M, 49)[0],
    )


def run(data, out):
    small, large = common.gray(common.kodak(data)[1]), common.gray(common.twelve_megapixels(data))
    common.table(
        ["`factorize`", "time", "products alone", "ratio"], list(library_rows(small, large))
    )
    with tempfile.TemporaryDirectory() as folder:
        common.table(["command", "time", "floor", "ratio"], list(command_rows(data, Path(folder))))
