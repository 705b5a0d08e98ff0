"""Imports run one way, and heavy libraries load only where they are needed."""

import ast
import subprocess
import sys

import pytest
from conftest import ROOT, SAMPLES

MAY_IMPORT = {
    "cli": {"jobs", "report", "click", "rich"},
    "jobs": {
        "report",
        "imaging",
        "core",
        "numpy",
        "loky",
        "psutil",
        "threadpoolctl",
        "distributed",
    },
    "report": {"imaging", "core", "numpy", "PIL", "matplotlib"},
    "imaging": {"numpy", "PIL", "tifffile", "imagecodecs", "netpbmfile", "pillow_heif"},
    "core": {"numpy"},
}
SHARED = {"__version__", "arrays", "defaults", "errors"}


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_import_directions(layer):
    names = {
        name for path in (ROOT / "nmfimg" / layer).rglob("*.py") for name in imported_names(path)
    }
    used = {name.removeprefix("nmfimg.").split(".")[0] for name in names}
    assert used - sys.stdlib_module_names - SHARED - {layer} == MAY_IMPORT[layer]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "PIL", "rich"}),
        (
            ["factor", SAMPLES / "text.png", "-o", "out.png"],
            {"scipy", "matplotlib", "rich", "loky"},
        ),
        (["compare", SAMPLES / "text.png", "-r", "4"], {"scipy", "matplotlib"}),
    ],
)
def test_what_stays_unloaded(arguments, unwanted):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "nmfimg", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in run.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & unwanted
