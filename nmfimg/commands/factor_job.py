"""One input of `factor` with its options. It loads no NumPy, so that a rerun is quick."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

from nmfimg import streams
from nmfimg.errors import SeveralFrames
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
    format: str | None = None
    """The image's suffix, where `output` has none."""
    log: Path | None = None
    save_factors: bool = False
    plot: bool = False
    residual: bool = False
    force: bool = False
    dry_run: bool = False

    def run(self, watch: Watcher | None = None) -> Record:
        from nmfimg.commands import factor

        return factor.run(self, watch)

    def for_a_still(self) -> "FactorJob":
        """--frame 0 chooses nothing in a still, so it changes neither its name nor its record."""
        return replace(self, settings=replace(self.settings, frame=None))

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
        extras = factors, plot, residual = [*map(self.path, (".npz", ".plot.png", ".residual.tif"))]
        ranks = [self.path(".ranks.csv")] * (
            self.settings.rank == "auto" and not self.streams_image
        )
        asked = compress(extras, (self.save_factors, self.plot, self.residual))
        return OutputSet(
            record_path=None if self.streams_image else self.path(".json"),
            asked_for=[image, self.log_path, *ranks, *asked],
            optional=[factors, plot, residual],
            byproducts=[self.log_path, self.path(".csv"), plot, *ranks],
            inputs=self.settings.inputs(self.source),
            input_sha256=digest,
            changed_options=self.settings.changed_options,
            force=self.force,
            is_named=self.output is not None,
            needs_kkt=self.settings.kkt,
        )

    def unchanged(self, outputs: OutputSet) -> Record | None:
        """The record to report if there is nothing to do."""
        record = outputs.unchanged(is_dry_run=self.dry_run)
        return record and replace(record, input=str(self.source), output=str(outputs.paths[0]))

    def unchanged_without_decoding(self) -> Record | None:
        # With --channel, --frame 0 also says that an unlabelled axis is not the channels'.
        may_be_still = self.settings.frame == 0 and self.settings.channel is None
        return self._stored() or (self.for_a_still()._stored() if may_be_still else None)

    def _stored(self) -> Record | None:
        if self.force or not os.path.exists(self.path(".json")) or streams.is_stream(self.source):
            return None
        digest = input_sha256(self.source)
        suffixes = [self.format] if self.format else [".png", ".tif"]
        images = [self.output] if self.output else map(self.path, suffixes)
        for outputs in (self.outputs(digest, image) for image in images if os.path.exists(image)):
            if record := self.unchanged(outputs):
                return record
            if not self.output:
                outputs.check()  # A batch with a changed option is then refused at once.
        return None

    def failure(self, error: BaseException) -> Record:
        """As one of a batch."""
        record = self.settings.record(self.source).failed_with(error)
        return replace(record, status="skipped") if isinstance(error, SeveralFrames) else record

    def clear_strays(self) -> None:
        if not self.dry_run:
            atomic.clear_strays(self.path(".json"), [self.log_path])
