"""Does NNDSVD beat a random start? `nmfimg compare` over the Kodak photographs."""

import numpy as np

from benchmarks import common
from nmfimg.commands import compare
from nmfimg.pipeline.settings import Settings


def run(data, out):
    rows = []
    for solver, rank in [("adm-classic", "50%"), ("adm", "50%"), ("adm", 64)]:
        pairs = []
        for photo in common.kodak(data):
            job = compare.CompareJob(
                photo, Settings(), [rank], [solver], ["nndsvd", "random"], seeds=3, repeats=1
            )
            pairs.append([contender.values for contender in compare.run(job).studies[0].contenders])

        def means(key, pairs=pairs):
            return np.array([[values[key].mean for values in pair] for pair in pairs]).T

        early, final, ssim = (np.subtract(*means(key)) for key in ("psnr_early", "psnr", "ssim"))
        speedups = np.divide(*means("seconds_to_goal")[::-1])
        rows.append(
            [
                f"`{solver}`, rank {rank}",
                f"{early.mean():+.2f} dB",
                f"{final.mean():+.2f} dB ({final.min():+.2f} to {final.max():+.2f})",
                f"{(final > 0).sum()} of {len(pairs)}",
                f"{ssim.mean():+.4f}",
                f"{common.geometric_mean(speedups):.2f}×",
                f"{(speedups > 1).sum()} of {len(pairs)}",
            ]
        )
    header = [
        "NNDSVD against random",
        "PSNR at iteration 5",
        "PSNR at the end",
        "higher on",
        "SSIM",
        "speed to the goal",
        "sooner on",
    ]
    common.table(header, rows)
