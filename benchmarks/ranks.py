"""High ranks: both solvers beside the SVD limit."""

import numpy as np
from PIL import Image

import nmfimg
from benchmarks import common


def leaf_path(data):
    return next((data / "large").glob("leaf*"))


def shrunk_leaf(data):
    with Image.open(leaf_path(data)) as photo:
        return np.asarray(photo.resize((1600, 1200), Image.LANCZOS).convert("L"))


def run(data, out):
    leaf, shrunk = np.asarray(Image.open(leaf_path(data)).convert("L")), shrunk_leaf(data)
    camera = np.asarray(Image.open(common.ROOT / "sample_images/camera.png"))
    rows = []
    for name, M, rank, mark, solvers in [
        ("leaf, 1600×1200", shrunk, 600, 55, ["adm", "adm-classic"]),
        ("leaf, 8 MP", leaf, 512, 51, ["adm"]),
        ("camera, 512×512", camera, 500, 75, ["adm"]),
    ]:
        rms = np.sqrt(np.mean(np.square(M, dtype=float)))
        tail = np.linalg.svd(M.astype(float), compute_uv=False)[rank:]
        limit = common.decibels(255, np.linalg.norm(tail) / np.sqrt(M.size))
        for solver in solvers:
            result = nmfimg.factorize(M, rank, solver=solver)
            reached = common.decibels(255, rms * common.relative_error(M * 1.0, result.W, result.H))
            passed = (
                f"{mark} dB in {row.seconds:.1f} s"
                for row in result.history
                if common.decibels(255, rms * row.relative_error) >= mark
            )
            rows.append(
                [
                    f"{name}, rank {rank}, `{solver}`",
                    f"{reached:.1f}",
                    f"{limit:.1f}",
                    f"{result.iterations}, {result.stop_reason}",
                    f"{result.seconds:.1f} s",
                    next(passed, ""),
                ]
            )
    common.table(["case", "PSNR", "SVD limit", "iterations", "time", "on the way"], rows)
