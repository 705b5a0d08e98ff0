"""`nmfimg factor` over many inputs: the pool, the progress bar and the closing summary."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import click

from nmfimg.batch import loop
from nmfimg.batch.discover import discover
from nmfimg.batch.local import LocalPool
from nmfimg.cli import console
from nmfimg.commands.factor_job import FactorJob
from nmfimg.errors import InputError, blaming

_STATUS_WORDS = {"ok": "done", "planned": "to do", "unchanged": "unchanged", "error": "failed"}
_MOST_NOTES = 8


def run_batch(
    inputs: Sequence[Path],
    template: FactorJob,
    jobs: int | None,
    scheduler: str | None,
    *,
    as_json: bool,
    quiet: bool,
) -> None:
    began = time.perf_counter()
    _ = template.settings.mask_sha256  # A mistyped mask is one error, not one for each image.
    # Counted before the run writes anything, which it would then pass over too.
    passed_over: Counter[str] = Counter()
    total = sum(1 for _ in discover(inputs, passed_over))
    if not total:
        raise InputError("no images among the inputs: all are nmfimg's own results")

    pool: loop.Pool = LocalPool(jobs, total)
    if scheduler:
        from nmfimg.batch.cluster import ClusterPool, with_absolute_paths

        inputs, template = [path.absolute() for path in inputs], with_absolute_paths(template)
        with blaming(f"--scheduler {scheduler}"):
            pool = ClusterPool(scheduler, inputs, template)
    records = loop.run(loop.jobs_for(inputs, template), pool, in_order=template.dry_run)

    counts: Counter[str] = Counter()
    notes: Counter[str] = Counter()
    failures = []
    try:
        with closing(records), console.progress(quiet=quiet, total=total) as step:
            for record in records:
                counts[record.status] += 1
                if record.status == "error":
                    failures.append(f"{record.input}: {record.error}")
                elif record.status == "ok":
                    notes.update(map(_kind_of, console.notes_on(record)))
                if as_json:
                    console.say(record.to_json())
                elif template.dry_run and record.status != "error":
                    console.say(*console.summary(record))
                step(f"{len(failures)} failed" if failures else "")
    finally:
        for failure in failures:
            console.error(failure)

    outcome = ", ".join(
        f"{counts[status]:,} {word}" for status, word in _STATUS_WORDS.items() if counts[status]
    )
    place = f"; results in {template.out_dir}" if template.out_dir and counts["ok"] else ""
    lines = [f"{outcome} in {time.perf_counter() - began:.1f} s{place}"]
    lines += [f"  {console.passed_over_note(passed_over)}"] if passed_over else []
    lines += [f"  note, for {count:,}: {note}" for note, count in notes.most_common(_MOST_NOTES)]
    for line in [] if quiet else lines:
        console.say(line, err=as_json)
    raise click.exceptions.Exit(int(bool(failures)))


def _kind_of(conversion: str) -> str:
    """A conversion without the number that differs from file to file."""
    conversion = re.sub(r"^\S+% of", "some of", conversion)
    return re.sub(r"^[\d,]+ |(?<=^offset) \S+", "", conversion)
