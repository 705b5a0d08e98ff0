"""One input of `factor` with its options. It loads no NumPy, so that a rerun is quick."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from nmfimg import streams
from nmfimg.outputs import atomic
from nmfimg.outputs.names import input_name
from nmfimg.outputs.overwrite import OutputSet
from nmfimg.outputs.ownership import input_sha256
from nmfimg.outputs.record import Record
from nmfimg.pipeline.settings import Settings, Watcher


@dataclass(frozen=True)
class FactorJob:
    source: Path
    settings: Settings
    output: Path | None = None
    out_dir: Path | None = None
    log: Path | None = None
    save_factors: bool = False
    plot: bool = False
    force: bool = False
    dry_run: bool = False

    def run(self, watch: Watcher | None = None) -> Record:
        from nmfimg.commands import factor

        return factor.run(self, watch)

    def path(self, suffix: str) -> Path:
        """The result file that ends in `suffix`."""
        if self.output:
            return self.output.parent / (self.output.stem + suffix)
        folder = self.out_dir or self.source.parent
        return folder / f"{input_name(self.source)}.{self.settings.tag()}{suffix}"

    @cached_property
    def streams_image(self) -> bool:
        """Then there is no record, and no file but one that --log names."""
        return self.output is not None and streams.is_stream(self.output)

    @property
    def log_path(self) -> Path:
        return self.log or (streams.NULL if self.streams_image else self.path(".csv"))

    def outputs(self, digest: str, image: Path) -> OutputSet:
        factors, plot = self.path(".npz"), self.path(".plot.png")
        return OutputSet(
            record_path=None if self.streams_image else self.path(".json"),
            asked_for=[image, self.log_path, *[factors] * self.save_factors, *[plot] * self.plot],
            optional=[factors, plot],
            byproducts=[self.log_path, self.path(".csv"), plot],
            inputs=self.settings.inputs(self.source),
            input_sha256=digest,
            changed_options=self.settings.changed_options,
            force=self.force,
            is_named=self.output is not None,
        )

    def unchanged(self, outputs: OutputSet) -> Record | None:
        """The record to report if there is nothing to do."""
        record = outputs.unchanged(is_dry_run=self.dry_run)
        return record and replace(record, input=str(self.source), output=str(outputs.paths[0]))

    def unchanged_without_decoding(self) -> Record | None:
        if self.force or not os.path.exists(self.path(".json")) or streams.is_stream(self.source):
            return None
        digest = input_sha256(self.source)
        images = [self.output] if self.output else map(self.path, (".png", ".tif"))
        candidates = (self.outputs(digest, image) for image in images if os.path.exists(image))
        return next(filter(None, map(self.unchanged, candidates)), None)

    def failure(self, error: BaseException) -> Record:
        return self.settings.record(self.source).failed_with(error)

    def clear_strays(self) -> None:
        if not self.dry_run:
            atomic.clear_strays(self.path(".json"), [self.log_path])
