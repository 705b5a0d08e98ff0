"""Imports run one way, and heavy libraries load only where they are needed."""

import ast
import subprocess
import sys

import pytest
from conftest import ROOT, SAMPLES

LAYERS = ["cli", "batch", "commands", "pipeline", "outputs", "report", "imaging", "core"]
LIBRARIES = {
    "cli": {"click", "rich"},
    "batch": {"loky", "psutil", "distributed", "numpy"},
    "commands": {"numpy"},
    "pipeline": {"numpy", "PIL"},
    "outputs": {"numpy", "filelock"},
    "report": {"numpy", "PIL", "matplotlib"},
    "imaging": {
        "numpy",
        "PIL",
        "tifffile",
        "imagecodecs",
        "netpbmfile",
        "pillow_heif",
        "scipy",
        "h5py",
        "astropy",
        "spectral",
        "zarr",
        "av",
    },
    "core": {"numpy", "scipy"},
}


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_import_directions(layer):
    names = {
        name for path in (ROOT / "nmfimg" / layer).rglob("*.py") for name in imported_names(path)
    }
    ours = {name.split(".")[1] for name in names if name.startswith("nmfimg.")}
    forbidden = {*LAYERS[: LAYERS.index(layer)], *["core"] * (layer == "imaging")}
    assert not ours & forbidden
    libraries = {name.split(".")[0] for name in names} - sys.stdlib_module_names - {"nmfimg"}
    assert libraries == LIBRARIES[layer]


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
