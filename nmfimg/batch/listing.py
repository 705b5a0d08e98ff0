"""--files-from: a list of paths, and where each one's results lie under --out-dir."""

import codecs
import os
import re
from pathlib import Path

from nmfimg import streams
from nmfimg.errors import InputError, blaming


def read_list(source: Path) -> list[Path]:
    """A path on each line, or before each NUL as `find -print0` writes them."""
    with blaming(f"--files-from {source}"):
        with streams.open_input(source) as file:
            data = file.read()
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise InputError("the list is UTF-16; save it as UTF-8")
        data = data.removeprefix(codecs.BOM_UTF8)
        if len(re.findall(rb"[\x01-\x08\x0e-\x1f]", data)) > 2 + len(data) // 100:
            raise InputError("it is not text; an image goes on the command line itself")
        names = data.split(b"\0") if b"\0" in data else data.splitlines()
        paths = [Path(os.fsdecode(name)) for name in names if name.strip()]
        if not paths:
            raise InputError("the list is empty")
    return [path.absolute() if path == streams.STANDARD else path for path in paths]


def mirrored_folder(path: Path) -> Path:
    """Its folder as seen from the current one, or else from the root: never with a `..`."""
    folder = Path(os.path.abspath(path)).parent
    return folder.relative_to(Path.cwd() if folder.is_relative_to(Path.cwd()) else folder.anchor)
