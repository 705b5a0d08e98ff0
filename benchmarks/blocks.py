"""A recording in blocks: memory and time beside the fit in memory, MiniBatchNMF and a cluster.

It writes 4.6 GB to the temporary folder, and the fit in memory needs 9 GB.
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster
from sklearn.decomposition import MiniBatchNMF

from benchmarks import common, scenes
from benchmarks.common import NMFIMG

RANK, BATCH = 30, 200


def parts(source, *options):
    """Seconds, peak bytes and the record."""
    out = source.with_suffix("")
    command = NMFIMG, "parts", source, "-r", RANK, "--out-dir", out, "--force", *options
    return *common.seconds_and_peak_bytes(*command), json.loads((out / "record.json").read_text())


def mini_batches(source):
    """The seconds for one pass of `partial_fit`, and for the weights; and the relative error."""
    frames, model = (
        np.load(source, mmap_mode="r"),
        MiniBatchNMF(RANK, batch_size=BATCH, random_state=0),
    )

    def batches():
        for first in range(0, len(frames), BATCH):
            yield frames[first : first + BATCH].reshape(BATCH, -1) / np.float32(4096)

    began, squares, scoring = time.perf_counter(), np.zeros(2), 0.0
    for X in batches():
        model.partial_fit(X)
    for X in batches():
        weights, paused = model.transform(X), time.perf_counter()
        squares += [np.vecdot(Y, Y).sum(dtype=float) for Y in (X - weights @ model.components_, X)]
        scoring += time.perf_counter() - paused
    return time.perf_counter() - began - scoring, np.sqrt(squares[0] / squares[1])


def on_a_cluster(source, workers):
    options = {
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
        "memory_limit": 0,
    }
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        seconds, _, record = parts(source, "--scheduler", cluster.scheduler_address)
        moved = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
    return seconds, sum(moved.values()), record


def run(data, out):
    with tempfile.TemporaryDirectory() as folder:
        rows, sources = [], {frames: Path(folder, f"{frames}.npy") for frames in (800, 8000)}
        for frames, source in sources.items():
            scenes.recording(source, frames)
            for label, memory in ("in memory", "20G"), ("`--memory 1G`", "1G"):
                seconds, peak, record = parts(source, "--memory", memory)
                rows.append(
                    [
                        f"{frames:,} frames, {label}",
                        f"{seconds:.1f} s",
                        f"{peak / 1e9:.2f} GB",
                        f"{record['psnr']:.3f} dB",
                    ]
                )
        seconds, error = mini_batches(source)
        psnr = record["psnr"] - common.decibels(error, record["relative_error"])
        rows.append(
            ["8,000 frames, `MiniBatchNMF`, one epoch", f"{seconds:.0f} s", "", f"{psnr:.3f} dB"]
        )
        for workers in 1, 2:
            seconds, moved, record = on_a_cluster(source, workers)
            label = f"8,000 frames, Dask workers: {workers}, sent: {moved / 1e9:.2f} GB"
            rows.append([label, f"{seconds:.1f} s", "", f"{record['psnr']:.3f} dB"])
        common.table([f"512×512 uint16, rank {RANK}", "whole command", "peak memory", "PSNR"], rows)
