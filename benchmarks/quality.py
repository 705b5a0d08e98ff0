"""The classic solver, colour and `--psnr`, over the Kodak photographs."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import nmfimg
from benchmarks import common
from benchmarks.ranks import leaf_path
from nmfimg.commands.factor_job import FactorJob
from nmfimg.pipeline.settings import Settings


def classic(photos):
    rows = []
    for rank in (16, 64, 256):
        gaps = []
        for M in map(common.gray, photos):
            error = common.scikit_learn_error(M, rank)
            runs = (
                nmfimg.factorize(M, rank, solver="adm-classic", **options)
                for options in ({"tol": 0}, {})
            )
            gaps.append([common.decibels(error, run.relative_error) for run in runs])
        rows.append(
            [
                rank,
                *(
                    f"{column.mean():+.2f} (worst {column.min():+.2f})"
                    for column in np.transpose(gaps)
                ),
            ]
        )
    common.table(
        ["`adm-classic`, dB above scikit-learn, rank", "500 iterations", "default `--tol`"], rows
    )


def colour(photos, run_job):
    rows = []
    for rank in (16, 64, 128):
        gains, ratios = [], []
        for photo in photos:
            rgb = np.asarray(Image.open(photo))
            # Three planes of half the rank store as many numbers as k + k/4 + k/4.
            channels = [nmfimg.factorize(rgb[..., index], rank // 2) for index in range(3)]
            separate = np.clip(np.dstack([run.W @ run.H for run in channels]), 0, 255).round()
            seconds, record = run_job(photo, rank=rank, color=True)
            gains.append(record.psnr - common.psnr(rgb, separate, 255))
            ratios.append(seconds / run_job(photo, rank=rank)[0])
        rows.append(
            [
                rank,
                f"{np.mean(gains):+.2f} dB (worst {min(gains):+.2f})",
                f"{np.mean(ratios):.2f}× (worst {max(ratios):.2f})",
            ]
        )
    common.table(["`--color`, rank", "gain over separate R, G, B", "time against gray"], rows)


def target(label, photos, psnrs, run_job, folder):
    def command(photo, *options):
        arguments = "factor", photo, *options, "--force", "--out-dir", folder
        return partial(common.call, common.NMFIMG, *arguments)

    for psnr in psnrs:
        excesses, ratios = [], []
        for photo in photos:
            record = run_job(photo, repeats=1, psnr=psnr)[1]
            assert record.psnr >= psnr
            smallest = record.rank
            while smallest > 1 and run_job(photo, repeats=1, rank=smallest - 1)[1].psnr >= psnr:
                smallest -= 1
            excesses.append((record.rank - smallest) / max(smallest, 20))
            sides = command(photo, "--psnr", psnr), command(photo, "--rank", record.rank)
            ratios.append(np.divide(*common.side_by_side(*sides, repeats=1)))
        yield [
            f"{label}, {psnr}",
            f"{max(excesses):.1%}",
            f"{common.geometric_mean(ratios):.2f}× (worst {max(ratios):.1f})",
        ]


def run(data, out):
    photos = common.kodak(data)
    with tempfile.TemporaryDirectory() as folder:

        def run_job(source, repeats=3, **settings):
            """Seconds from reading to writing, without starting Python, and the record."""
            job = FactorJob(source, Settings(**settings), out_dir=Path(folder), force=True)
            return common.timed(job.run, repeats)

        colour(photos, run_job)
        rows = [
            *target("Kodak", photos, (24, 28, 32), run_job, folder),
            *target("8 to 16 MP", sorted(data.glob("large/*.jpg")), (22, 24), run_job, folder),
            *target("8 MP leaf", [leaf_path(data)], (30, 34, 38), run_job, folder),
        ]
    common.table(["`--psnr`", "largest excess rank (of at least 20)", "time against one run"], rows)
    classic(photos)
