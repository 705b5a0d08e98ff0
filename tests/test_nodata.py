"""No-data, values below zero, and masks as people make them."""

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from astropy.io import fits
from conftest import factor, nmfimg
from matrices import CAMERA, true_error
from PIL import Image, ImageDraw
from planted import blobs
from spectral.io import envi
from test_axes import exactly
from test_parts import parts, rebuilt, worst_match, write_stack

from nmfimg import defaults, factorize, read

Y, X = np.mgrid[:64, :80]
HEIGHTS = np.rint(500 + 300 * np.sin(X / 9) * np.cos(Y / 13) + Y).astype(np.int16)
HOLES = np.hypot(X - 30, Y - 20) < 9


def holed(value, dtype):
    return np.where(HOLES, value, HEIGHTS.astype(dtype))


def gdal(array, value, **options):
    tifffile.imwrite("in.tif", array, extratags=[(42113, "s", 0, str(value), True)], **options)
    return ["in.tif"]


def blank(array, value):
    hdu = fits.PrimaryHDU(array)
    hdu.header["BLANK"] = value - 32768 * (array.dtype == np.uint16)
    hdu.writeto("in.fits")
    return ["in.fits"]


def ignored(array, value):
    envi.save_image("in.hdr", array, metadata={"data ignore value": value})
    return ["in.hdr"]


def option(array, value):
    np.save("in.npy", array)
    return ["in.npy", f"--nodata={value:.3g}" if abs(value) > 1e30 else f"--nodata={value}"]


@pytest.mark.parametrize(
    ("declare", "value", "dtype"),
    [
        *((gdal, -9999, "i2"), (gdal, -3.4028234663852886e38, "f4"), (gdal, np.nan, "f4")),
        *((blank, -32768, "i2"), (blank, 65535, "u2"), (ignored, -9999, "f4"), (ignored, 0, "u2")),
        *((option, 9.96921e36, "f4"), (option, -3.4028234e38, "f4"), (option, -np.inf, "f8")),
        (option, 2**64 - 1, "u8"),
    ],
)
def test_declared_holes_are_missing_and_come_back(declare, value, dtype):
    array = HEIGHTS.astype(dtype)
    array[HOLES] = value
    record = factor(*declare(array, value), "-r", 4, "--save-factors", "--plot")
    assert record["missing_pixels"] == HOLES.sum()
    output = read(record["output"])
    np.testing.assert_array_equal(output.mask, HOLES)
    assert abs(output.astype(float) - HEIGHTS).max() < 30
    nmfimg("reconstruct", record["output"].removesuffix("tif") + "npz", "-o", "again.tif")
    np.testing.assert_array_equal(tifffile.imread("again.tif"), output.data)


def test_several_values_are_missing():
    array = holed(-9999, "f4")
    array[0] = -32768
    np.save("in.npy", array)
    with h5py.File("in.nc", "w") as file:
        file["a"] = array
        file["a"].attrs.update(_FillValue=-9999, missing_value=-32768)
    stated = {"_ARRAY_DIMENSIONS": ["y", "x"], "missing_value": -32768}
    zarr.create_array("in.zarr", data=array, fill_value=-9999, zarr_format=2, attributes=stated)
    for arguments in ("in.npy --nodata -9999 --nodata -32768", "in.nc", "in.zarr"):
        assert factor(*arguments.split())["missing_pixels"] == HOLES.sum() + 80


def test_a_negative_source_in_noise_is_signal():
    _, shapes, courses = blobs()
    clean = np.einsum("kt,kyx->tyx", courses * [[1], [1], [1], [-1]], shapes)
    stack = clean + np.random.default_rng(0).normal(0, 0.15 * clean.max(), clean.shape)
    assert parts(write_stack(stack), "-r", 4)["offset"] < 0


def test_no_known_pixel_becomes_no_data():
    image = np.maximum(CAMERA[::4, ::4], 1)
    image[:5] = 0
    output = read(factor(*gdal(image, 0), "-r", 5)["output"])
    assert output.min() == 1
    np.testing.assert_array_equal(output.mask, image == 0)


def test_holes_in_a_stack_come_back():
    stack = np.stack([holed(-9999, "i2"), holed(-9999, "i2")[::-1], holed(-9999, "i2")])
    stack[:, :2] = -9999
    np.testing.assert_array_equal(exactly(*gdal(stack, -9999, photometric="minisblack")), stack)
    assert (np.isnan(tifffile.imread("out/parts.tif")) == (stack == -9999).all(axis=0)).all()


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (9.96921e36, "f4"),
        (-3.4e38, "f4"),
        (-9999, "i2"),
        (-32768, "i2"),
        (1e20, "f8"),
        (65535, "f4"),
        (-5e4, "f4"),
    ],
)
def test_an_undeclared_fill_is_refused_with_advice_that_works(value, dtype):
    np.save("in.npy", holed(value, dtype))
    np.save("stack.npy", [holed(value, dtype), HEIGHTS.astype(dtype)])
    error = factor("in.npy", code=1)["error"]
    assert error == parts("stack.npy", code=1)["error"]
    advice = error.split("add ")[1].split(",")[0]
    assert factor("in.npy", advice)["missing_pixels"] == HOLES.sum()
    assert factor("in.npy", "--nodata=nan", "--force", "--dry-run")["status"] == "planned"


@pytest.mark.parametrize(
    "image",
    [
        holed(-2000, "i2") - 1000,
        holed(65535, "u2"),
        holed(0, "u2"),
        np.where(HOLES, -1000, HEIGHTS // 20),
        np.where(X + Y < 2, 65535.0, HEIGHTS),
        HOLES * np.float32(-9999),
        np.where(HOLES, 0, HEIGHTS / 100 + 1000),
    ],
    ids=[
        "CT padding",
        "saturated",
        "black border",
        "CT phantom",
        "hot pixels",
        "two levels",
        "a bright object",
    ],
)
def test_ordinary_extremes_are_no_fill(image):
    np.save("in.npy", image)
    assert factor("in.npy")["missing_pixels"] == 0


@pytest.mark.parametrize("noise", [2, 20])
def test_noise_below_zero_is_fitted_as_it_is(noise):
    _, shapes, courses = blobs()
    clean = np.einsum("kt,kyx->tyx", courses, shapes)
    clean *= 200 / clean.max()
    stack = clean + np.random.default_rng(0).normal(0, noise, clean.shape)
    assert parts(write_stack(stack.astype("f4")), "-r", 4)["offset"] == 0
    assert worst_match(shapes, tifffile.imread("out/parts.tif")) > 0.95
    assert np.std(rebuilt() - clean) < 0.3 * noise


@pytest.mark.parametrize("rank", [3, 8, 20])
@pytest.mark.parametrize("kind", ["CT", "waves"])
def test_signed_data_still_reconstruct(kind, rank):
    times = np.linspace(0, 12, 20)[:, None, None]
    stack = np.sin(times) * (HEIGHTS - 500)
    if kind == "CT":
        stack = np.where(HOLES, -1000, HEIGHTS * (1 + times / 12))
    assert parts(write_stack(stack.astype("f4")), "-r", rank)["offset"] < 0
    assert np.std(rebuilt() - stack) < 0.1 * np.std(stack)


@pytest.mark.parametrize("init", defaults.STARTS)
@pytest.mark.parametrize("solver", defaults.SOLVERS)
@pytest.mark.parametrize("shift", [0, 1, 3])
@pytest.mark.parametrize("share_known", [1, 0.8])
def test_factorize_fits_entries_below_zero(init, solver, shift, share_known):
    rng = np.random.default_rng(0)
    signal = 4 * (rng.random((60, 2)) ** 4) @ (rng.random((2, 50)) ** 4) * (1 + shift)
    M, known = (
        signal + rng.normal(-shift / 3, 0.3, signal.shape),
        rng.random((60, 50)) < share_known,
    )
    result = factorize(M, 2, init, solver, mask=known)
    assert min(result.W.min(), result.H.min()) >= 0
    assert result.relative_error == pytest.approx(
        true_error(M, result.W, result.H, known), rel=1e-3
    )
    assert result.relative_error < true_error(M, signal, np.eye(50), known)


def strokes(width=5):
    layer = Image.new("L", (512, 512))
    for line in [(30, 40, 480, 300), (100, 500, 200, 20), (300, 0, 300, 511)]:
        ImageDraw.Draw(layer).line(line, 255, width)
    return np.asarray(layer)


def on_layer(colour):
    return np.dstack([np.full((512, 512, 3), colour, np.uint8), strokes()])


@pytest.mark.parametrize(
    ("option", "name", "mask"),
    [
        ("--mask", "m.png", ~strokes()),
        ("--mask", "m.jpg", ~strokes()),
        ("--mask", "m.png", (~strokes() > 0).astype("u1")),
        ("--mask", "m.png", on_layer(0)),
        ("--holes", "m.png", strokes()),
        ("--holes", "m.jpg", strokes()),
        ("--holes", "m.png", np.dstack([strokes(), 0 * strokes(), 0 * strokes()])),
        *(("--holes", "m.png", on_layer(colour)) for colour in (0, 255, (255, 0, 0))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_strokes_are_hidden_however_they_were_saved(camera, option, name, mask):
    Image.fromarray(mask).save(name)
    record = factor(camera, option, name, "-r", 2)
    assert record["missing_pixels"] == np.count_nonzero(strokes())
    assert f"{100 * np.mean(strokes() > 0):.3g}% of the pixels are missing" in record["conversions"]


@pytest.mark.parametrize(
    ("option", "mask", "advice"),
    [
        *(("--mask", strokes(width), "use --holes") for width in (1, 5, 15)),
        ("--holes", ~strokes(), "use --mask"),
        ("--mask", on_layer((255, 0, 0)), "use --holes"),
        ("--mask", np.full((512, 512), 255, "u1"), "hides nothing"),
        ("--holes", np.zeros((512, 512), "u1"), "hides nothing"),
        ("--mask", CAMERA, "weights"),
        ("--holes", strokes() // 255 * np.arange(512, dtype="u2").astype("u1") // 32, "labels"),
        ("--mask", np.random.default_rng(0).integers(0, 256, (512, 512), "u1"), "weights"),
        ("--mask", np.repeat(np.uint8([255] * 6 + [128, 0]), 64 * 512).reshape(512, -1), "weights"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistaken_mask_is_refused(camera, option, mask, advice):
    Image.fromarray(mask).save("m.png")
    assert advice in factor(camera, option, "m.png", code=1)["error"]


ROWS, COLUMNS = np.mgrid[:512, :512]


@pytest.mark.parametrize(
    "known",
    [
        *(np.random.default_rng(0).random((512, 512)) < share for share in (0.01, 0.1, 0.29)),
        ROWS % 8 == 0,
        np.hypot(ROWS - 200, COLUMNS - 300) < 50,
        np.hypot(ROWS % 70 - 30, COLUMNS % 90 - 30) < 6,
    ],
    ids=["1%", "10%", "29%", "scan lines", "a region", "cells"],
)
def test_sparse_masks_that_are_meant_are_accepted(camera, known):
    Image.fromarray(known).save("m.png")
    assert factor(camera, "--mask", "m.png", "-r", 2)["missing_pixels"] == np.sum(~known)
