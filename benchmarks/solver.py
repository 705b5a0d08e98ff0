"""`factorize` beside scikit-learn's NMF, on photographs, text, line art and stars."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import nmfimg
from benchmarks import common
from benchmarks.common import decibels, geometric_mean, relative_error, table, timed
from nmfimg.core import adm
from nmfimg.core.diagnostics import truncated_svd
from nmfimg.core.problem import sketch_width
from nmfimg.report.tables import csv_bytes

RANKS = (8, 16, 32, 64, 128, 256)


class Case(NamedTuple):
    group: str
    name: str
    rank: int
    peer_seconds: float
    speedup_to_same_error: float
    speedup_with_defaults: float
    gain_db: float
    below_svd_db: float
    gemm_share: float


def text_page(rng):
    page = Image.new("L", (800, 1000), "white")
    letters = list("etaoinshrdlucmfwyp    ")
    lines = ("".join(rng.choice(letters, 85)) for _ in range(40))
    ImageDraw.Draw(page).text(
        (30, 30), "\n".join(lines), font=ImageFont.load_default(18), spacing=6
    )
    return np.asarray(page, np.float32) / 255


def line_art(rng):
    page = Image.new("L", (900, 700), "white")
    draw = ImageDraw.Draw(page)
    for shape in [draw.ellipse, draw.rectangle] * 12:
        shape(
            np.sort(rng.integers(0, page.size, (2, 2)), axis=0).ravel().tolist(), outline=0, width=2
        )
        draw.line(rng.integers(0, page.size, (2, 2)).ravel().tolist(), fill=0, width=2)
    return np.asarray(page, np.float32) / 255


def star_field(rng, count=500):
    widths = rng.uniform(0.7, 2, count)
    down, across = (
        np.exp(-(((np.arange(side)[:, None] - rng.uniform(0, side, count)) / widths) ** 2) / 2)
        for side in (768, 1024)
    )
    sky = (down * rng.uniform(0.1, 1, count)) @ across.T
    return (np.clip(sky, 0, 1) * 255).round().astype(np.float32) / 255


def matrices(data):
    for group in ("kodak", "large"):
        for path in sorted((data / group).iterdir()):
            yield group, path.name, common.gray(path)
    for make in (text_page, line_art, star_field):
        name = make.__name__.replace("_", " ")
        yield name, name, make(np.random.default_rng(2027))


def loop_flops_per_second(shape, rank, history):
    """Products only: two with M or its sketch, the inner iterations, and three Gram matrices."""
    m, n = shape
    inner = (m + n) * len(adm.relaxations(shape, rank))
    small = rank**2 * (2 * inner + m + 2 * n)
    sizes = [(m + n) * sketch_width(rank) if row.estimated else m * n for row in history[2:]]
    return sum(4 * rank * size + small for size in sizes) / (
        history[-1].seconds - history[1].seconds
    )


def measure(group, name, M, rank):
    peer_seconds, peer_error = common.scikit_learn(M, rank)
    reach_seconds = common.seconds_to_reach(M, rank, peer_error)
    seconds, result = timed(lambda: nmfimg.factorize(M, rank))
    error = relative_error(M, result.W, result.H)
    square = np.ones((1500, 1500), np.float32)
    gemm_rate = 2 * 1500**3 / timed(lambda: square @ square)[0]
    return Case(
        group,
        name,
        rank,
        peer_seconds,
        peer_seconds / reach_seconds,
        peer_seconds / seconds,
        decibels(peer_error, error),
        decibels(error, relative_error(M, *truncated_svd(M, rank))),
        loop_flops_per_second(M.shape, rank, result.history) / gemm_rate,
    )


def summary(label, cases):
    columns = Case(*map(np.array, zip(*cases, strict=True)))
    reached = columns.speedup_to_same_error[columns.speedup_to_same_error > 0]
    never = f" ({len(cases) - len(reached)} never)" if len(reached) < len(cases) else ""
    return [
        label,
        f"{geometric_mean(reached):.1f}×",
        f"{reached.min():.1f}×{never}",
        f"{geometric_mean(columns.speedup_with_defaults):.1f}×",
        f"{columns.gain_db.mean():+.2f}",
        f"{columns.gain_db.min():+.2f}",
        f"{np.median(columns.below_svd_db):.2f}",
        f"{columns.gemm_share.mean():.0%}",
    ]


def run(data, out):
    cases = [measure(group, name, M, rank) for group, name, M in matrices(data) for rank in RANKS]
    (out / "solver.csv").write_bytes(csv_bytes(Case._fields, cases))
    groups = {f"**all {len(cases)}**": cases}
    for case in cases:
        groups.setdefault(case.group, []).append(case)
    groups |= {f"rank {rank}": [case for case in cases if case.rank == rank] for rank in RANKS}
    header = [
        "cases",
        "to the same error",
        "worst",
        "defaults",
        "dB gained",
        "worst dB",
        "dB below SVD",
        "GEMM rate",
    ]
    table(header, [summary(*group) for group in groups.items()])
