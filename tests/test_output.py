"""What is written keeps the input's type, units, pixel size and profile, and nothing else."""

import io
import os
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from conftest import factor, pixels
from PIL import Image, ImageCms

from nmfimg.imaging.picture import Metadata
from nmfimg.imaging.write import encode_png

SUFFIXES = [".png", ".tif", ".jpg", ".webp", ".bmp"]
RAMP = np.outer(np.linspace(0, 1, 24), np.linspace(0.5, 1, 40))
NOISE = np.random.default_rng(0).integers(60, 200, (24, 40, 3), np.uint8)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("uint16", 100, 4095),
        ("int16", -1024, 3071),
        ("int8", -128, 127),
        ("int32", -(2**31), 2**31 - 1),
        ("uint32", 0, 2**32 - 1),
        ("uint64", 0, 2**63),
        ("float16", -6e4, 6e4),
        ("float32", 0, 1e-20),
        ("float32", -3, 1e30),
        ("float64", -1e-200, 1e-200),
    ],
)
def test_type_and_units_are_kept(dtype, low, high):
    image = (low + RAMP * (high - low)).astype(dtype)
    tifffile.imwrite("in.tif", image)
    record = factor("in.tif", "--rank", 3)
    written = tifffile.imread(record["output"])
    assert written.dtype == dtype
    np.testing.assert_allclose(written.astype(float), image, rtol=0, atol=(high - low) / 200)
    assert record["offset"] == min(0, float(image.min()))


def test_deep_colour_png():
    image = (RAMP[..., None] * [65535, 30000, 999]).astype(np.uint16)
    Path("in.png").write_bytes(imagecodecs.png_encode(image))
    written = imagecodecs.imread(factor("in.png", "--color", "--rank", 9)["output"])
    np.testing.assert_allclose(written, image.astype(float), atol=200)


def test_narrow_range_is_scaled_and_named():
    Path("in.pgm").write_bytes(b"P2 2 1 1023 0 1023\n")
    record = factor("in.pgm")
    assert pixels(record["output"]).tolist() == [[0, 65535]]
    assert record["conversions"] == ["range 0-1023 scaled to 16 bits"]


@pytest.mark.parametrize(
    ("dtype", "shape", "suffix", "advice"),
    [
        ("uint16", (4, 5), ".jpg", ".png"),
        ("uint16", (4, 5), ".webp", ".png"),
        ("uint16", (4, 5), ".bmp", ".png"),
        ("int16", (4, 5), ".png", ".tif"),
        ("float32", (4, 5), ".JPG", ".tif"),
        ("uint8", (1, 16384), ".webp", ".png"),
        ("uint8", (65501, 1), ".jpg", ".png"),
    ],
)
def test_too_narrow_a_format_is_refused_before_computing(dtype, shape, suffix, advice, monkeypatch):
    monkeypatch.setattr("nmfimg.commands.factor.fit", None)
    tifffile.imwrite("in.tif", np.ones(shape, dtype))
    error = factor("in.tif", "-o", f"out{suffix}", code=1)["error"]
    assert "cannot hold" in error
    assert error.endswith(advice)
    assert os.listdir() == ["in.tif"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("color", [False, True])
def test_psnr_is_of_the_file_as_written(suffix, color):
    image = Image.fromarray(NOISE if color else NOISE[..., 0])
    image.save("in.png")
    record = factor("in.png", "--color", "--rank", 20, "-o", f"out{suffix}")
    with Image.open(f"out{suffix}") as written:
        errors = np.asarray(written.convert(image.mode), float) - image
    assert record["psnr"] == pytest.approx(10 * np.log10(255**2 / np.mean(errors**2)), abs=1e-3)


@pytest.mark.parametrize("source", ["in.jpg", "in.png", "in.tif"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_pixel_size_and_profile_but_no_exif(source, suffix):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "SecretCam"})
    exif.get_ifd(0x8825)[0x12] = "SecretPlace"
    Image.fromarray(NOISE).save(source, dpi=(300, 150), icc_profile=PROFILE, exif=exif.tobytes())
    assert b"SecretPlace" in Path(source).read_bytes()
    for name, options in [(f"rgb{suffix}", ["--color"]), (f"gray{suffix}", [])]:
        factor(source, "--max-iter", 2, "-o", name, *options)
        assert b"Secret" not in Path(name).read_bytes()
        with Image.open(name) as image:
            assert image.size == (24, 40)
            assert not {0x0112, 0x8825} & set(image.getexif())
            has_profile = options and suffix != ".bmp"
            assert image.info.get("icc_profile") == (PROFILE if has_profile else None)
            if suffix != ".webp":  # WebP has only EXIF to say it in.
                assert image.info["dpi"] == pytest.approx((150, 300), abs=0.1)


@pytest.mark.parametrize("source", ["in.jpg", "in.png", "in.tif", "in.bmp"])
def test_no_pixel_size_is_invented(source):
    exif = Image.Exif()
    exif[0x010F] = "Camera"
    Image.fromarray(NOISE).save(
        source, **{"in.jpg": {"exif": exif}, "in.bmp": {"dpi": (0, 0)}}.get(source, {})
    )
    factor(source, "--max-iter", 2, "-o", "out.png")
    assert b"pHYs" not in Path("out.png").read_bytes()


@pytest.mark.parametrize(
    ("unit", "per_inch"), [("micron", 25400), ("\\u00B5m", 25400), ("nm", 254e5), ("parsec", None)]
)
def test_imagej_unit(unit, per_inch):
    metadata = {"unit": unit}
    tifffile.imwrite("in.tif", NOISE[..., 0], imagej=True, resolution=(0.5, 2), metadata=metadata)
    with tifffile.TiffFile(factor("in.tif")["output"]) as written:
        assert written.pages.first.description.endswith(f"\nunit={unit}")
        assert written.pages.first.resolution == (0.5, 2)
    factor("in.tif", "-o", "out.png")
    with Image.open("out.png") as image:
        assert image.info.get("dpi") == (per_inch and pytest.approx((per_inch / 2, per_inch * 2)))


def test_micro_sign_gets_imagejs_spelling():
    description = "ImageJ=1.53\nunit=µm\n".encode()
    tifffile.imwrite("in.tif", NOISE, description=description, resolution=(2, 2), metadata=None)
    with tifffile.TiffFile(factor("in.tif")["output"]) as written:
        assert written.pages.first.description.endswith("\nunit=\\u00B5m")


def test_ome_pixel_size():
    metadata = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 500, "PhysicalSizeYUnit": "nm"}
    tifffile.imwrite("in.ome.tif", NOISE[..., 0], metadata=metadata)
    with tifffile.TiffFile(factor("in.ome.tif")["output"]) as written:
        assert written.imagej_metadata["unit"] == "um"
        assert written.pages.first.resolution == pytest.approx((4, 2))


@pytest.mark.parametrize("unit", ["centimeter", "micrometer"])
@pytest.mark.parametrize("per_unit", [2.5, 4e9])
@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_metric_pixel_size(unit, per_unit, dtype):
    tifffile.imwrite("in.tif", RAMP.astype(dtype), resolution=(per_unit,) * 2, resolutionunit=unit)
    with tifffile.TiffFile(factor("in.tif")["output"]) as written:
        page = written.pages.first
        if written.is_imagej:
            assert (written.imagej_metadata["unit"], page.resolution[0]) == ("um", per_unit)
        elif unit == "centimeter" or per_unit < 1000:
            assert page.get_resolution(unit)[0] == pytest.approx(per_unit)
        else:  # Too fine for a TIFF to state in inches.
            assert page.resolutionunit == tifffile.RESUNIT.NONE


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 1, 3), (9, 1), (1, 9, 3), (700, 801), (300, 401, 3), (3, 300_000)]
)
def test_png_encoder_against_libpng_and_pillow(dtype, shape):
    image = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    image[len(image) // 2 :] %= 3  # Ties between the filter's predictors.
    contents = encode_png(image[::-1], Metadata())
    np.testing.assert_array_equal(imagecodecs.png_decode(contents), image[::-1], strict=True)
    Image.open(io.BytesIO(contents)).verify()
    narrowed = image >> 8 if dtype == np.uint16 and image.ndim == 3 else image
    np.testing.assert_array_equal(pixels(io.BytesIO(contents)), narrowed[::-1])
