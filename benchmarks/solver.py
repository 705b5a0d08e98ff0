"""`factorize` beside scikit-learn's NMF, and beside the checkout that NMFIMG_BASELINE names."""

import numpy as np

from benchmarks import common, matrices, race
from nmfimg.report.tables import csv_bytes

ROUNDS = 3


def report(groups, peers, rounds, path):
    """A table for each peer, and every case as a row of the CSV at `path`."""
    with race.racing({"nmfimg": race.OURS, **peers}, rounds) as finishes_of:
        cases = [
            (group.label, name, rank, finishes_of(M, rank))
            for group in groups
            for name, M in group.matrices.items()
            for rank in group.ranks
        ]
    rows = [(*case, side, *finish) for *case, sides in cases for side, finish in sides.items()]
    path.write_bytes(csv_bytes(["group", "matrix", "rank", "side", *race.Finish._fields], rows))
    for peer in peers:
        common.table(
            [f"against {peer}", "ranks", "faster by", "worst", "dB gained", "worst dB"],
            [
                _summary(group, [sides for label, *_, sides in cases if label == group.label], peer)
                for group in groups
            ],
        )


def _summary(group, cases, peer):
    ratios = [sides[peer].seconds / sides["nmfimg"].seconds for sides in cases]
    gains = [common.decibels(sides[peer].error, sides["nmfimg"].error) for sides in cases]
    return [
        group.label,
        f"{group.ranks[0]} to {group.ranks[-1]}",
        *(f"{ratio:.3g}×" for ratio in (common.geometric_mean(ratios), min(ratios))),
        *(f"{gain:+.2f}" for gain in (np.mean(gains), min(gains))),
    ]


def run(data, out):
    peers = {"scikit-learn": race.SCIKIT_LEARN}
    if common.BASELINE:
        peers["the baseline"] = race.OURS._replace(source=common.BASELINE)
    report(matrices.groups(data), peers, ROUNDS, out / "solver.csv")
