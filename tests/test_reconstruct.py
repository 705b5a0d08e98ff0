"""The factor file, and `nmfimg reconstruct`."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from conftest import ROOT, SAMPLES, factor, nmfimg, pixels

from nmfimg.cli import cli

FIXTURES = ROOT / "tests/fixtures"
COFFEE = pixels(SAMPLES / "coffee.png")[::5, ::5]


@pytest.fixture
def saved():
    with np.load(FIXTURES / "version1-gray.npz", allow_pickle=False) as archive:
        return dict(archive)


@pytest.mark.parametrize("options", [[], ["--color"]], ids=["gray", "colour"])
@pytest.mark.parametrize(
    "dtype", ["uint8", "uint16", "int16", "int32", "float16", "float32", "float64"]
)
def test_reconstruct_gives_the_file_that_factor_wrote(dtype, options):
    shift = 0 if dtype.startswith("u") else 100
    tifffile.imwrite(
        "in.tif",
        (COFFEE.astype(float) - shift).astype(dtype),
        photometric="rgb",
        resolution=(300, 200),
    )
    factor("in.tif", "-r", 12, "--save-factors", "-o", "first.tif", *options)
    nmfimg("reconstruct", "first.npz")
    assert Path("first.npz.tif").read_bytes() == Path("first.tif").read_bytes()
    assert tifffile.imread("first.npz.tif").dtype == dtype


@pytest.mark.parametrize("name", ["gray", "colour", "parts"])
def test_version_1_files_open(name):
    nmfimg("reconstruct", FIXTURES / f"version1-{name}.npz", "-o", "out.tif")
    expected = tifffile.imread(FIXTURES / f"version1-{name}.tif")
    np.testing.assert_allclose(tifffile.imread("out.tif"), expected, atol=1)
    assert tifffile.imread("out.tif").dtype == expected.dtype


def test_plain_numpy_rebuilds_a_gray_image(saved):
    image = saved["W"] @ saved["H"] + saved["offset"]
    np.testing.assert_allclose(image, tifffile.imread(FIXTURES / "version1-gray.tif"), atol=0.51)


def test_pipes():
    result = nmfimg(
        "reconstruct", "-", "-o", "-", stdin=(FIXTURES / "version1-colour.npz").read_bytes()
    )
    np.testing.assert_allclose(
        pixels(io.BytesIO(result.stdout_bytes)),
        tifffile.imread(FIXTURES / "version1-colour.tif"),
        atol=1,
    )


def test_another_file_is_not_replaced():
    Path("out.tif").write_text("mine")
    assert (
        "--force"
        in nmfimg("reconstruct", FIXTURES / "version1-gray.npz", "-o", "out.tif", code=1).stderr
    )
    assert Path("out.tif").read_text() == "mine"
    nmfimg("reconstruct", FIXTURES / "version1-gray.npz", "-o", "out.tif", "--force")
    nmfimg("reconstruct", FIXTURES / "version1-gray.npz", "-o", "out.tif")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "upgrade nmfimg"),
        ({"format_version": None}, "not an nmfimg factor file"),
        ({"W": np.ones((3, 99))}, "do not fit"),
        ({"W": np.full((9, 1), np.nan), "H": np.ones((1, 9))}, "non-finite"),
        ({"W": np.ones((10**5, 1)), "H": np.ones((1, 10**5))}, "--max-pixels"),
        ({"W": np.full((9, 1), None), "H": np.ones((1, 9))}, "not floats"),
        ({"dtype": "O"}, "not a sample type"),
        ({"W_1": np.ones((9, 1))}, "damaged"),
    ],
)
def test_bad_factor_files_are_named(saved, change, message):
    np.savez(
        "bad.npz", **{name: value for name, value in (saved | change).items() if value is not None}
    )
    assert message in nmfimg("reconstruct", "bad.npz", code=1).stderr
    assert [path.name for path in Path().iterdir()] == ["bad.npz"]


def test_a_header_that_promises_too_much_is_refused_unread(saved):
    np.savez("bad.npz", **{name: value for name, value in saved.items() if name != "W"})
    with zipfile.ZipFile("bad.npz", "a") as archive, archive.open("W.npy", "w") as member:
        shape = (10**12, len(saved["H"]))
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f4", "fortran_order": False, "shape": shape}
        )
    assert "--max-pixels" in nmfimg("reconstruct", "bad.npz", code=1).stderr


@pytest.mark.parametrize("seed", range(30))
def test_damage_gives_the_right_image_or_an_error(seed):
    rng = np.random.default_rng(seed)
    data = bytearray((FIXTURES / "version1-gray.npz").read_bytes())
    place = int(rng.integers(len(data)))
    data[place:] = b"" if seed % 2 else bytes([data[place] ^ 0x55]) + data[place + 1 :]
    Path("bad.npz").write_bytes(data)
    result = CliRunner().invoke(
        cli, ["reconstruct", "bad.npz", "-o", "out.tif"], catch_exceptions=False
    )
    if result.exit_code:
        assert "factor file" in result.stderr
    else:
        np.testing.assert_allclose(
            tifffile.imread("out.tif"), tifffile.imread(FIXTURES / "version1-gray.tif"), atol=1
        )
