"""One input of `factor`: where its results go, and whether they are there already."""

import os
from dataclasses import dataclass
from pathlib import Path

from nmfimg import __version__
from nmfimg.errors import describe
from nmfimg.jobs import files
from nmfimg.jobs.files import STREAM
from nmfimg.jobs.settings import Settings
from nmfimg.jobs.store import Claim, Record

_RECORD_KEYS = [
    "status",
    "input",
    "output",
    "error",
    "width",
    "height",
    "rank",
    "init",
    "solver",
    "seed",
    "iterations",
    "stop_reason",
    "relative_error",
    "psnr",
    "kkt_residual",
    "storage_ratio",
    "seconds",
    "init_seconds",
    "solve_seconds",
    "conversions",
    "input_sha256",
    "settings",
    "version",
]


@dataclass(frozen=True)
class Job:
    source: Path
    settings: Settings
    output: Path | None = None
    out_dir: Path | None = None
    log: Path | None = None
    save_factors: bool = False
    plot: bool = False
    force: bool = False

    def path(self, suffix: str) -> Path:
        """The result file that ends in `suffix`."""
        if self.output:
            return self.output.with_name(self.output.stem + suffix)
        name = "stdin" if self.source == STREAM else self.source.name
        return (self.out_dir or self.source.parent) / f"{name}.{self.settings.tag()}{suffix}"

    def image_path(self, natural_suffix: str) -> Path:
        return self.output or self.path(natural_suffix)

    def log_path(self) -> Path | None:
        return self.log or (None if self.output == STREAM else self.path(".csv"))

    def inputs(self) -> list[Path]:
        return self.settings.inputs(self.source)

    def claim(self, input_sha256: str, natural_suffix: str) -> Claim:
        wanted = [
            self.image_path(natural_suffix),
            self.log_path(),
            self.save_factors and self.path(".npz"),
            self.plot and self.path(".plot.png"),
        ]
        mask_sha256 = mask_hash(self.settings)
        return Claim(
            record_path=self.path(".json"),
            outputs=[path for path in wanted if path and path != STREAM],
            inputs=self.inputs(),
            input_sha256=input_sha256,
            settings=lambda record: self.settings.recorded(
                min(record["width"], record["height"]), mask_sha256
            ),
            force=self.force,
            is_named=self.output is not None,
        )

    def unchanged(self, claim: Claim, *, tidy: bool = True) -> Record | None:
        """The record to report if there is nothing to do."""
        record = None if self.log == STREAM else claim.finished_record(tidy=tidy)
        return record and record | {
            "status": "unchanged",
            "input": str(self.source),
            "output": str(claim.outputs[0]),
        }

    def unchanged_without_decoding(self) -> Record | None:
        if (
            self.force
            or self.output == STREAM
            or not os.path.exists(self.path(".json"))
            or not self._is_a_file()
        ):
            return None
        return self.unchanged(self._claim_from_bytes())

    def clear_strays(self) -> None:
        files.clear_strays(self.path(".json"), [self.log] if self.log else [])

    def dry_run(self) -> Record:
        """What a run would report, with the status "planned" if it would compute."""
        if files.is_stream(self.source):  # Reading it would use it up.
            return self.record("planned", output=str(self.image_path(".png")))
        claim = self._claim_from_bytes()
        if self.output == STREAM:
            return self.record("planned", output=str(STREAM))
        if record := self.unchanged(claim, tidy=False):
            return record
        claim.check()
        return self.record("planned", output=str(claim.outputs[0]))

    def written(self, record: Record) -> list[Path]:
        """The files of a finished run, as the user would name them."""
        if self.output == STREAM:
            return [self.log] if self.log else []
        extras = [
            path for path in map(self.path, (".npz", ".plot.png")) if path.name in record["files"]
        ]
        paths = [Path(record["output"]), self.log_path(), *extras, self.path(".json")]
        return [path for path in paths if path and path != STREAM]

    def record(self, status: str, **values: object) -> Record:
        settings = self.settings
        known = {
            "init": settings.init,
            "solver": settings.solver,
            "seed": settings.seed,
            "version": __version__,
        }
        return (
            dict.fromkeys(_RECORD_KEYS)
            | known
            | {"status": status, "input": str(self.source)}
            | values
        )

    def failure(self, error: BaseException) -> Record:
        return self.record("error", error=describe(error))

    def _is_a_file(self) -> bool:
        return self.source != STREAM and self.source.is_file()

    def _claim_from_bytes(self) -> Claim:
        with self.source.open("rb", buffering=0) as file:
            # Right for all but signed JPEG 2000; `factor` checks again once it has decoded.
            suffix = ".tif" if file.read(2) in (b"II", b"MM") else ".png"
            return self.claim(files.sha256_of_file(file), suffix)


def mask_hash(settings: Settings) -> str | None:
    if settings.mask is None:
        return None
    with files.blaming(f"--mask {settings.mask}"):
        return files.sha256_of_path(settings.mask)
