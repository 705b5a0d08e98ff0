"""The whole process beside the script that a user would write: time and memory."""

import sys
import tempfile
from functools import partial

import numpy as np
from PIL import Image

from benchmarks import common
from benchmarks.common import NMFIMG, PEER, call, side_by_side


def beside_baseline(sources, folder):
    def factor(source, checkout):
        command = [sys.executable, "-m", "nmfimg", "factor", source, "--force", "--out-dir"]
        return partial(call, *command, f"{folder}/{checkout.name}", cwd=checkout)

    rows = []
    for source in sources:
        sides = factor(source, common.ROOT), factor(source, common.BASELINE)
        ours, theirs = side_by_side(*sides, repeats=11)
        rows.append([source.name, f"{ours:.3f} s", f"{theirs:.3f} s", f"{theirs / ours:.2f}×"])
    common.table(["`factor`", "nmfimg", "the baseline", "faster by"], rows)


def run(data, out):
    small, large = common.kodak(data)[1], common.twelve_megapixels(data)
    with tempfile.TemporaryDirectory() as folder:

        def factor(source):
            return [NMFIMG, "factor", source, "--rank", 64, "--force", "--out-dir", folder]

        rows = []
        for label, ours, theirs, repeats in [
            ("`factor`, 768×512 PNG", factor(small), [*PEER, folder, small], 7),
            ("`factor`, 12 MP JPEG", factor(large), [*PEER, folder, large], 3),
            (
                "`compare`, 768×512 PNG",
                [NMFIMG, "compare", small, "--rank", 64],
                [*PEER, folder, small],
                5,
            ),
            (
                "`--help`, beside `import click`",
                [NMFIMG, "--help"],
                [sys.executable, "-c", "import click"],
                21,
            ),
        ]:
            runs = [
                partial(call, *command, env=environment)
                for command in (ours, theirs)
                for environment in (None, common.with_threads(1))
            ]
            seconds = side_by_side(*runs, repeats=repeats).reshape(2, 2).min(axis=1)
            ratio = seconds[1] / seconds[0]
            verdict = f"{ratio:.1f}× faster" if ratio > 1 else f"{1 / ratio:.2f}× its time"
            rows.append([label, *(f"{value:.3f} s" for value in seconds), verdict])
        common.table(["command", "nmfimg", "peer", "ratio"], rows)
        if common.BASELINE:
            beside_baseline([small, *sorted(data.glob("large/*.jpg"))], folder)

        # Tiled, not enlarged, so that a pixel is as hard to decode as before.
        tiles = np.tile(np.asarray(Image.open(large)), (3, 4, 1))[:, :13_056]
        Image.fromarray(tiles).save(huge := f"{folder}/huge.jpg", quality=92)
        rows = []
        for source, pixels in ((large, np.prod(Image.open(large).size)), (huge, tiles.size // 3)):
            seconds, peak = np.median(
                [common.seconds_and_peak_bytes(*factor(source)) for _ in range(3)], axis=0
            )
            allowed = 150 + 10 * pixels / 1e6
            rows.append(
                [
                    f"{pixels / 1e6:.1f} MP",
                    f"{seconds:.2f} s",
                    f"{seconds / pixels * 1e9:.0f} ns",
                    f"{peak / 1e6:.0f} MB",
                    f"{allowed:.0f} MB",
                ]
            )
        common.table(["JPEG", "time", "per pixel", "peak memory", "150 MB + 10 B a pixel"], rows)
