"""The public files that release 0.1.0 got wrong, against their right values."""

import numpy as np
import pytest
import tifffile
from conftest import factor, nmfimg
from PIL import Image
from test_parts import parts, rebuilt, weights, worst_match

from nmfimg import read


@pytest.fixture
def misread(data):
    return data / "misread"


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("spectral28_crop.tif", 28),
        ("rgb_nir_tagged.tif", 4),
        ("rgb_nir_gdal_default.tif", 4),
        ("four_frames.tif", 4),
    ],
)
def test_every_sample_is_a_channel(misread, name, count):
    stored = tifffile.imread(misread / name)
    stored = stored if len(stored) == count else np.moveaxis(stored, -1, 0)
    assert f"has {count} channels" in factor(misread / name, "-o", "x.tif", code=1)["error"]
    for channel in range(count):
        np.testing.assert_array_equal(read(misread / name, channel=channel), stored[channel])
    assert parts(misread / name, "-r", count)["images"] == count
    np.testing.assert_array_equal(rebuilt(), stored)


@pytest.mark.parametrize("name", ["dem_nodata.tif", "internal_mask.tif", "rgb-byte-tenth.tif"])
def test_gdal_sees_the_same_holes_and_place_in_the_output(misread, name, recwarn):
    import rasterio

    factor(misread / name, "-r", 16, "--color", "--save-factors", "-o", "out.tif")
    nmfimg("reconstruct", "out.npz")
    for output in ("out.tif", "out.npz.tif"):
        with rasterio.open(misread / name) as before, rasterio.open(output) as after:
            assert not before.dataset_mask().all()
            np.testing.assert_array_equal(after.dataset_mask(), before.dataset_mask())
            for key in ("crs", "transform", "nodata", "dtypes"):
                assert getattr(after, key) == getattr(before, key)


def test_the_parts_of_a_map_are_bands_in_its_place(misread):
    import rasterio

    parts(source := misread / "rgb_nir_tagged.tif", "-r", 2)
    with rasterio.open(source) as before, rasterio.open("out/parts.tif") as after:
        assert (after.count, after.crs, after.transform) == (2, before.crs, before.transform)


def test_heights_are_fitted_beside_their_holes(misread):
    factor(misread / "dem_nodata.tif", "-r", 16, "-o", "out.tif")
    before, after = read(misread / "dem_nodata.tif"), read("out.tif")
    assert 80 < after.min() < after.max() < 1080
    assert np.sqrt(np.mean((before - after) ** 2.0)) < 1.7


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("ij16_inverted_lut.tif", "cells16.tif"),
        ("ij8_fire_lut.tif", "cells8.tif"),
        ("stack_as_channels.tif", "cells16.tif"),
        ("split", "cells16.tif"),
    ],
)
def test_one_recording_in_several_guises(misread, name, twin):
    assert parts(misread / name, "-r", 40)["images"] == 40
    np.testing.assert_array_equal(rebuilt(), tifffile.imread(misread / twin))


def test_signed_imagej_samples(misread):
    parts(misread / "ij16_signed.tif", "-r", 40)
    assert (rebuilt().min(), rebuilt().max()) == (-20, 1075)


def test_series_are_not_pooled(misread):
    error = parts(misread / "two_positions.ome.tif", code=1)["error"]
    assert "0: Image0 (20×40×40), 1: Image1 (20×40×40)" in error
    record = parts(misread / "two_positions.ome.tif", "--dataset", 1, "-r", 20)
    assert (record["dataset"], record["axis"]) == ("Image1", "T")
    expected = tifffile.imread(misread / "two_positions.ome.tif", series=1)
    np.testing.assert_array_equal(rebuilt(), expected)


def test_files_go_by_value_or_as_listed(misread):
    by_value = [f"t{time}.tif" for time in (0.25, 0.5, 0.75, 1, 1.5)]
    for arguments, order in [
        ([""], by_value),
        (sorted(by_value), by_value),
        (by_value[::-1], by_value[::-1]),
    ]:
        parts(*(misread / "times" / name for name in arguments), "--force")
        assert weights()[0] == order


@pytest.mark.parametrize("name", ["palette_per_page", "page3_compressed", "page3_taller"])
def test_each_page_has_its_own_layout(misread, name):
    with Image.open(path := misread / f"{name}.tif") as image:
        for frame in range(10):
            image.seek(frame)
            found = np.atleast_3d(read(path, frame=frame, color=True))
            assert (found == np.asarray(image.convert("RGB"))).all()


@pytest.mark.parametrize(
    "name",
    [
        *("stale_imagej.tif", "stale_shape.tif", "stale_ome.tif", "named_macro.ome.tif"),
        "blank_comment_line.pgm",
    ],
)
def test_sound_files_read(misread, name):
    np.testing.assert_array_equal(read(misread / name), Image.open(misread / name))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("CT_small.dcm", "is DICOM"),
        ("half_the_rows.png", "cut short"),
        ("half_the_rows.jpg", "cut short"),
        ("cut_single_directory.tif", "cut short"),
        ("vast_header.ome.tif", "promises 300,000,000 planes"),
    ],
)
def test_unsound_files_are_refused(misread, name, cause):
    assert cause in factor(misread / name, "--frame", 0, "-o", "x.tif", code=1)["error"]
    assert cause in parts(misread / name, code=1)["error"]


def test_micrometres_are_escaped_once(misread):
    factor(misread / "micrometres.tif", "-o", "x.tif")
    with tifffile.TiffFile("x.tif") as written:
        assert written.pages.first.description.endswith("\nunit=\\u00B5m")


def test_one_sample_below_zero_does_not_move_the_parts(data):
    import scipy.io

    cube = scipy.io.loadmat(data / "science/Samson.mat")["V"]
    parts(data / "science/Samson.mat", "--shape", "95x95", "-r", 3)
    plain = tifffile.imread("out/parts.tif")
    # MATLAB's pixels run down the columns.
    assert np.corrcoef(rebuilt()[70].ravel(), cube[70].reshape(95, 95).T.ravel())[0, 1] > 0.99
    cube[5, 500] = -0.1
    scipy.io.savemat("in.mat", {"V": cube})
    assert parts("in.mat", "--shape", "95x95", "-r", 3, "--force")["offset"] == 0
    assert worst_match(plain, tifffile.imread("out/parts.tif")) > 0.9999


def test_public_science_files(data):
    from astropy.io import fits

    folder = data / "science"
    np.testing.assert_array_equal(
        read(folder / "simple.fits"), fits.getdata(folder / "simple.fits")
    )
    assert "1: SCI (288×132), 2: SCI" in factor(folder / "multi.fits", code=1)["error"]
    expected = fits.getdata(folder / "multi.fits", 2)
    np.testing.assert_array_equal(read(folder / "multi.fits", dataset=2), expected, strict=True)
    for arguments, size in [
        (["swimmer.mat"], (256, 32, 32)),
        (["jasperRidge2_R198.mat", "--shape", "100x100"], (198, 100, 100)),
        (["realshort.mp4"], (36, 320, 240)),
    ]:
        record = parts(folder / arguments[0], *arguments[1:], "-r", 2, "--force")
        assert (record["images"], record["width"], record["height"]) == size
