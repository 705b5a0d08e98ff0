"""`nmfimg factor` over many inputs: the pool, the progress bar and the closing summary."""

import re
import time
from collections import Counter
from contextlib import closing

import click

from nmfimg import streams
from nmfimg.batch import loop
from nmfimg.batch.discover import Inputs, discover, nothing_left
from nmfimg.batch.local import LocalPool
from nmfimg.cli import console
from nmfimg.commands.factor_job import FactorJob
from nmfimg.errors import blaming
from nmfimg.outputs.record import Record
from nmfimg.outputs.summary import Summary

_STATUS_WORDS = {
    "ok": "done",
    "planned": "to do",
    "unchanged": "unchanged",
    "skipped": "skipped",
    "error": "failed",
}
_MOST_NOTES = 8
_MOST_NAMES = 3


def run_batch(
    inputs: Inputs,
    template: FactorJob,
    jobs: int | None,
    scheduler: str | None,
    summary: Summary | None,
    *,
    as_json: bool,
    quiet: bool,
) -> None:
    began = time.perf_counter()
    _ = template.settings.digests  # A mistyped mask is one error, not one for each image.
    # Counted before the run writes anything, which it would then pass over too.
    passed_over: Counter[str] = Counter()
    total = sum(1 for _ in discover(inputs, passed_over))
    if not total:
        raise nothing_left(passed_over)

    pool: loop.Pool = LocalPool(jobs, total)
    if scheduler:
        from nmfimg.batch.cluster import ClusterPool, with_absolute_paths

        inputs, template = inputs.absolute(), with_absolute_paths(template)
        with blaming(f"--scheduler {scheduler}"):
            pool = ClusterPool(scheduler, inputs, template)
    records = loop.run(loop.jobs_for(inputs, template), pool, in_order=template.dry_run)

    tally = _Tally()
    is_taken = as_json or (summary is not None and summary.path == streams.STANDARD)
    try:
        with closing(records), console.progress(quiet=quiet, total=total) as step:
            for record in records:
                tally.add(record)
                if summary:
                    summary.add(record)
                if as_json:
                    console.say(record.to_json())
                elif template.dry_run and not record.error:
                    console.say(*console.summary(record), err=is_taken)
                step(f"{failed} failed" if (failed := tally.counts["error"]) else "")
    finally:
        for failure in tally.failures():
            console.error(failure)

    place = f"; results in {template.out_dir}" if template.out_dir and tally.counts["ok"] else ""
    lines = [f"{tally.outcome()} in {time.perf_counter() - began:.1f} s{place}"]
    lines += [f"  {console.passed_over_note(passed_over)}"] if passed_over else []
    for line in [] if quiet else lines + tally.remarks():
        console.tell(line, err=is_taken)
    if summary and not template.dry_run:
        summary.write()
    raise click.exceptions.Exit(int(bool(tally.failures())))


class _Tally:
    """What a batch has to say at its end. Many files with one cause get one line."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._notes: Counter[str] = Counter()
        self._errors: list[str] = []
        self._skipped: list[str] = []
        self._with_other_settings: list[str] = []
        self._changed_options: dict[str, None] = {}

    def add(self, record: Record) -> None:
        self.counts[record.status] += 1
        if record.changed_options:
            self._with_other_settings.append(str(record.input))
            self._changed_options |= dict.fromkeys(record.changed_options)
        elif record.status == "error":
            self._errors.append(f"{record.input}: {record.error}")
        elif record.status == "skipped":
            self._skipped.append(str(record.input))
        elif record.status == "ok":
            self._notes.update(map(_kind_of, console.notes_on(record)))

    def outcome(self) -> str:
        counts = ((self.counts[status], word) for status, word in _STATUS_WORDS.items())
        return ", ".join(f"{count:,} {word}" for count, word in counts if count)

    def failures(self) -> list[str]:
        lines = list(self._errors)
        if names := self._with_other_settings:
            lines.append(
                f"{_some_of(names)}: results made with other settings "
                f"({', '.join(self._changed_options)}) are in the way; "
                "--force replaces them, and another --out-dir keeps both"
            )
        return [self._skipped_line()] if self._is_all_skipped() else lines

    def remarks(self) -> list[str]:
        lines = [f"  skipped {self._skipped_line()}"] * bool(self._skipped)
        notes = self._notes.most_common(_MOST_NOTES)
        lines += [f"  note, for {count:,}: {note}" for note, count in notes]
        return [] if self._is_all_skipped() else lines

    def _is_all_skipped(self) -> bool:
        return self.counts.keys() == {"skipped"}

    def _skipped_line(self) -> str:
        advice = "choose with --frame 0 or --channel 0"
        return f"{_some_of(self._skipped)}: several frames or channels; {advice}"


def _some_of(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(sorted(names)[:_MOST_NAMES]) + f" and {more:,} more" * (more > 0)


def _kind_of(conversion: str) -> str:
    """A conversion without the number that differs from file to file."""
    conversion = re.sub(r"^\S+% of", "some of", conversion)
    return re.sub(r"^[\d,]+ |(?<=^offset) \S+", "", conversion)
