"""`parts`: sparsity, and growth with the number of images."""

import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import common
from benchmarks.common import NMFIMG, record_of


def run(data, out):
    faces = [common.gray(path) for path in sorted((data / "orl").glob("*/*.pgm"))]
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        options = ["--rank", 49, "--out-dir", folder / "out"]
        for sparsity in (0, 0.4, 0.6, 0.8, 1):
            record = record_of("parts", data / "orl", "--sparsity", sparsity, *options)
            rows.append([sparsity, f"{record['zero_share']:.0%}", f"{record['psnr']:.2f} dB"])
        common.table(["ORL, rank 49, `--sparsity`", "zeros in the parts", "PSNR"], rows)

        rows = []
        for count in (400, 4000):
            (folder / str(count)).mkdir()
            for index in range(count):  # Each further round of faces is shifted by a pixel.
                face = np.roll(faces[index % len(faces)], index // len(faces), axis=1)
                Image.fromarray((face * 255).round().astype(np.uint8)).save(
                    folder / f"{count}/{index}.pgm"
                )
            runs = [
                common.seconds_and_peak_bytes(
                    NMFIMG, "parts", folder / str(count), "--force", *options
                )
                for _ in range(3)
            ]
            seconds, peak = np.median(runs, axis=0)
            iterations = json.loads((folder / "out/record.json").read_text())["iterations"]
            allowed = 1.5 * 4 * faces[0].size * count / 1e6 + 200
            rows.append(
                [
                    f"{count:,}",
                    iterations,
                    f"{seconds:.2f} s",
                    f"{peak / 1e6:.0f} MB",
                    f"{allowed:.0f} MB",
                ]
            )
        common.table(
            ["faces", "iterations", "whole command", "peak memory", "1.5 × matrix + 200 MB"], rows
        )
