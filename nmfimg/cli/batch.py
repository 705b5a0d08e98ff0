"""`nmfimg factor` over many inputs: the pool, the progress bar and the closing summary."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from nmfimg.cli import console
from nmfimg.jobs import batch, files
from nmfimg.jobs.discover import discover
from nmfimg.jobs.plan import Job, mask_hash
from nmfimg.jobs.workers import LocalPool

_STATUS_WORDS = {"ok": "done", "planned": "to do", "unchanged": "unchanged", "error": "failed"}


def run_batch(
    inputs: Sequence[Path],
    template: Job,
    jobs: int | None,
    scheduler: str | None,
    *,
    dry_run: bool,
    as_json: bool,
    quiet: bool,
) -> bool:
    """Returns whether any input failed."""
    began = time.perf_counter()
    mask_hash(template.settings)  # A mistyped mask is one error, not one for each image.
    # Counted before the run writes anything, which it would then pass over too.
    passed_over: Counter[str] = Counter()
    total = sum(1 for _ in discover(inputs, passed_over))
    if not total:
        console.error("no images among the inputs: all are nmfimg's own results")
        return True

    if dry_run:
        records = batch.dry_run(batch.plan(inputs, template))
    elif scheduler:
        from nmfimg.jobs.cluster import ClusterPool

        inputs, template = [path.absolute() for path in inputs], _absolute(template)
        with files.blaming(f"--scheduler {scheduler}"):
            pool = ClusterPool(scheduler, _shared_paths(inputs, template))
        records = batch.run(batch.plan(inputs, template), pool)
    else:
        records = batch.run(batch.plan(inputs, template), LocalPool(jobs, total))

    counts: Counter[str] = Counter()
    notes: Counter[str] = Counter()
    failures = []
    try:
        with closing(records), console.progress(quiet=quiet or dry_run, total=total) as step:
            for record in records:
                counts[record["status"]] += 1
                if record["status"] == "error":
                    failures.append(f"{record['input']}: {record['error']}")
                elif record["status"] == "ok":
                    notes.update(map(_kind_of, console.notes_on(record)))
                if as_json:
                    console.emit(record)
                elif dry_run and record["status"] != "error":
                    console.summarise(record)
                step(f"{len(failures)} failed" if failures else "")
    finally:
        for failure in failures:
            console.error(failure)

    if not quiet:
        outcome = ", ".join(
            f"{counts[status]:,} {word}" for status, word in _STATUS_WORDS.items() if counts[status]
        )
        lines = [
            f"{outcome} in {time.perf_counter() - began:.1f} s"
            + (f"; results in {template.out_dir}" if template.out_dir and counts["ok"] else "")
        ]
        lines += [f"  {console.passed_over_note(passed_over)}"] if passed_over else []
        lines += [f"  note, for {count:,}: {note}" for note, count in notes.most_common(8)]
        for line in lines:
            console.say(line, err=as_json)
    return bool(failures)


def _kind_of(conversion: str) -> str:
    """A conversion without the number that differs from file to file."""
    return re.sub(r"^[\d,]+ |(?<=^offset) \S+", "", conversion)


def _absolute(job: Job) -> Job:
    """A cluster's workers have working folders of their own."""
    paths = {
        name: path.absolute()
        for name in ("output", "out_dir", "log")
        if (path := getattr(job, name))
    }
    return replace(
        job,
        settings=replace(job.settings, mask=job.settings.mask and job.settings.mask.absolute()),
        **paths,
    )


def _shared_paths(inputs: Sequence[Path], job: Job) -> Iterator[Path]:
    """What workers must see. Images, because an empty mount point would pass for their folder."""
    for argument in {inputs[0], inputs[-1]}:
        images = (found.path for found in discover([argument], Counter()))
        yield from islice(filter(os.path.exists, images), 1)
    if job.settings.mask:
        yield job.settings.mask
    for folder in (job.out_dir, job.output and job.output.parent, job.log and job.log.parent):
        if folder:
            # Left to the workers, it could be made on a disk of their own.
            with files.blaming(f"cannot write in {folder}"):
                folder.mkdir(parents=True, exist_ok=True)
            yield folder
