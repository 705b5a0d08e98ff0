"""Every ordinary file reads as the picture that it holds."""

import io
import json
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from conftest import DATA, factor, nmfimg, pixels
from PIL import Image, PngImagePlugin

from nmfimg.imaging.formats import Source
from nmfimg.imaging.read import ImageFile
from nmfimg.imaging.view import Request

EXPECTED = json.loads((DATA / "formats/expected.json").read_text()) if DATA else {}

Y, X = np.mgrid[:32, :48]
GRAY = (3 * X + 2 * Y + 20).astype(np.uint8)
RGB = np.dstack([GRAY, 255 - GRAY, GRAY[::-1]])
GRAY16, RGB16 = (image.astype(np.uint16) * 256 + 7 for image in (GRAY, RGB))
ALPHA = np.where(X < 16, 0, 255).astype(np.uint8)
ON_WHITE = np.where(ALPHA[..., None], RGB, 255).astype(np.uint8)
INK = (X + Y) % 3 == 0
BILEVEL = np.where(INK, 0, 255).astype(np.uint8)
STACK = np.arange(12, dtype=np.uint16).reshape(2, 3, 2, 1, 1) * 1000 + GRAY
TURNED = Image.Exif()
TURNED[0x0112] = 6


def tiff(*pages, bigtiff=False, imagej=False, ome=False, byteorder=None, **options):
    """Each page is an array, or an array and options of its own."""
    file = io.BytesIO()
    dialect = {"bigtiff": bigtiff, "imagej": imagej, "ome": ome, "byteorder": byteorder}
    with tifffile.TiffWriter(file, **dialect) as writer:
        for page in pages:
            array, own = page if isinstance(page, tuple) else (page, {})
            writer.write(array, **{"metadata": {} if imagej or ome else None} | options | own)
    return file.getvalue()


def saved(name, *arrays, mode=None, **options):
    first, *rest = (Image.fromarray(array).convert(mode) for array in arrays)
    file = io.BytesIO()
    first.save(file, name, **options, **({"save_all": True, "append_images": rest} if rest else {}))
    return file.getvalue()


def heic(mode, *arrays, **options):
    images, file = pillow_heif.HeifFile(), io.BytesIO()
    for array in arrays:
        images.add_frombytes(mode, array.shape[1::-1], array.tobytes())
    images.save(file, quality=-1, chroma=444, **options)
    return file.getvalue()


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def before_end(png, extra):
    return png[:-12] + extra + png[-12:]


def raw_profile():
    exif, info = TURNED.tobytes(), PngImagePlugin.PngInfo()
    info.add_text("Raw profile type exif", f"\nexif\n{len(exif):8}\n{exif.hex()}\n", zip=True)
    return info


def apng(base, patch, *, blend, dispose=0):
    """Two RGBA frames; the second covers only the top left corner."""

    def frame(number, array, dispose, blend):
        control = struct.pack(">5I2H2B", number, *array.shape[1::-1], 0, 0, 1, 10, dispose, blend)
        rows = array.astype(array.dtype.newbyteorder(">"))
        return chunk(b"fcTL", control), zlib.compress(b"".join(b"\0" + r.tobytes() for r in rows))

    first, second = frame(0, base, dispose, 0), frame(1, patch, 0, blend)
    header = struct.pack(">2I5B", *base.shape[1::-1], 8 * base.itemsize, 6, 0, 0, 0)
    return b"".join([
        b"\x89PNG\r\n\x1a\n", chunk(b"IHDR", header), chunk(b"acTL", struct.pack(">2I", 2, 0)),
        first[0], chunk(b"IDAT", first[1]),
        second[0], chunk(b"fdAT", struct.pack(">I", 2) + second[1]), chunk(b"IEND", b""),
    ])  # fmt: skip


def bmp(words, masks=()):
    body, start = words[::-1].tobytes(), 54 + 4 * len(masks)
    size = 40 if len(masks) < 4 else 56
    info = struct.pack("<I2i2HI20x", size, 48, 32, 1, 8 * words.itemsize, 3 if masks else 0)
    head = b"BM" + struct.pack("<I4xI", start + len(body), start)
    return head + info + struct.pack(f"<{len(masks)}I", *masks) + body


def text(array):
    return "\n".join(" ".join(map(str, row.ravel())) for row in array).encode() + b"\n"


def without_photometric(contents):
    # The tag before it, Compression, is repeated in its place.
    at = contents.index(struct.pack("<HHI", 262, 3, 1))
    return contents[:at] + contents[at - 12 : at] + contents[at + 12 :]


def opened(contents, **request):
    return ImageFile(Source(io.BytesIO(contents), 10**8), Request(**request))


def read(contents, frame=None, channel=None):
    return opened(contents, frame=frame, channel=channel, color=channel is None).read().pixels


def frame_count(contents):
    dataset = opened(contents, frame=0, channel=0).view.dataset
    return dataset.shape[0] if dataset.axes[0] not in "YS" else 1


def assert_same(actual, expected, tolerance=0):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert abs(actual.astype(float) - expected).max() <= tolerance


@pytest.mark.parametrize("name", EXPECTED)
def test_public_file(data, name):
    entry, path = EXPECTED[name], data / "formats" / name
    rank = min(entry["width"], entry["height"], 512 if "1bit" in name else 32)  # Dither is noise.
    options = ["-o", "out.tif", "--rank", rank, "--max-iter", 20]
    if entry["frames"] > 1:
        assert f"has {entry['frames']} frames" in factor(path, *options, code=1)["error"]
        options += ["--frame", 0]
    assert not nmfimg("factor", path, *options).stderr
    image = tifffile.imread("out.tif")
    assert image.shape == (entry["height"], entry["width"])
    assert image.dtype.name in ([entry["dtype"]] if entry["dtype"] else ["uint8", "uint16"])
    scale = np.iinfo(image.dtype).max if image.dtype.kind == "u" else 1
    blocks = [
        [part.mean(dtype=float) / scale for part in np.array_split(band, min(4, band.shape[1]), 1)]
        for band in np.array_split(image, min(4, len(image)))
    ]
    np.testing.assert_allclose(blocks, entry["blocks"], rtol=0, atol=entry["tolerance"])


WORDS = RGB.astype("<u4") @ np.array([1 << 16, 1 << 8, 1], "<u4")
PALETTE = np.arange(256, dtype=np.uint16) * np.array([[257], [0], [257]], np.uint16)
REDUCED = {"subfiletype": 1}
PYRAMID = (RGB, {"subifds": 2}), (RGB[::2, ::2], REDUCED), (RGB[::4, ::4], REDUCED)
RGBA = np.dstack([RGB, ALPHA])
CMYK = np.dstack([255 - RGB, 0 * GRAY])
LOSSLESS = {"level": 0, "reversible": True}

# The file, the picture, and for a lossy file the tolerance.
GENERATED = {
    "bigtiff": (tiff(RGB16, bigtiff=True), RGB16),
    "tiff tiled": (tiff(RGB, tile=(16, 32), compression="zstd"), RGB),
    "tiff tile larger than image": (tiff(GRAY, tile=(256, 256), compression="lzw"), GRAY),
    "tiff jpeg": (tiff(RGB, compression="jpeg"), RGB, 9),
    "tiff jpeg by libtiff": (saved("TIFF", RGB, compression="jpeg"), RGB, 6),
    "tiff jpeg gray": (tiff(GRAY, compression="jpeg"), GRAY, 3),
    "tiff jpeg cmyk": (saved("TIFF", RGB, mode="CMYK", compression="jpeg"), RGB, 6),
    "tiff ycbcr": (saved("TIFF", RGB, mode="YCbCr"), RGB, 3),
    "tiff jpeg planar ycbcr": (
        tiff(np.stack(Image.fromarray(RGB).convert("YCbCr").split()), photometric="ycbcr",
             planarconfig="separate", compression="jpeg", subsampling=(1, 1)), RGB, 5),
    "tiff palette 16": (tiff(GRAY16, colormap=~np.tile(np.arange(65536, dtype="u2"), (3, 1))),
                        ~GRAY16),
    "tiff webp": (tiff(RGB, compression="webp"), RGB),
    "tiff subifds": (tiff(*PYRAMID, tile=(16, 16)), RGB),
    "ome pyramid": (tiff(*PYRAMID, ome=True), RGB),
    "tiff pyramid of pages": (tiff(RGB, (RGB[::2, ::2], REDUCED)), RGB),
    "tiff unmarked pyramid": (tiff(RGB, RGB[::2, ::2], RGB[::4, ::4], tile=(16, 16)), RGB),
    "tiff thumbnail first": (tiff((RGB[::5, ::5], REDUCED), GRAY16), GRAY16),
    "tiff thumbnail first, picture in subifd": (
        tiff((RGB[::5, ::5], {"subifds": 1, **REDUCED}), GRAY16), GRAY16),
    "tiff mask page": (tiff(GRAY, (X >= 0, {"subfiletype": 4, "photometric": "mask"})), GRAY),
    "tiff rgba": (tiff(RGBA, extrasamples=["unassalpha"]), ON_WHITE),
    "tiff associated alpha": (
        tiff(np.dstack([GRAY // 2, 0 * GRAY + 128]), extrasamples=["assocalpha"]), GRAY // 2 + 127),
    "tiff float rgba": (tiff(RGBA / 255, photometric="rgb"), ON_WHITE / 255),
    "tiff float rgba to 255": (tiff(RGBA.astype("f"), photometric="rgb"), ON_WHITE.astype("f")),
    "tiff cmyk": (tiff(CMYK, photometric="separated"), RGB),
    "tiff palette": (tiff(GRAY, colormap=PALETTE), np.dstack([GRAY, 0 * GRAY, GRAY])),
    "tiff gray palette": (tiff(GRAY, colormap=PALETTE[[0, 0, 0], ::-1]), ~GRAY),
    "imagej lut": (tiff(GRAY, imagej=True, colormap=PALETTE), GRAY),
    "tiff int8": (tiff(GRAY.view("i1")), GRAY.view("i1")),
    "tiff int32": (tiff(X.astype("i4") * -70001, byteorder=">"), X.astype("i4") * -70001),
    "tiff uint32": (tiff(GRAY16.astype("u4") * 65537), GRAY16.astype("u4") * 65537),
    "tiff float16": (tiff(GRAY.astype("e") / 8), GRAY.astype("e") / 8),
    "tiff no photometric": (without_photometric(tiff(GRAY16)), GRAY16),
    "tiff rgb no photometric": (without_photometric(tiff(RGB)), RGB),
    "png late exif": (
        before_end(saved("PNG", GRAY), chunk(b"eXIf", TURNED.tobytes()[6:])), np.rot90(GRAY, -1)),
    "png16 late exif": (
        before_end(saved("PNG", GRAY16), chunk(b"eXIf", TURNED.tobytes()[6:])),
        np.rot90(GRAY16, -1)),
    "png raw profile": (saved("PNG", GRAY, pnginfo=raw_profile()), np.rot90(GRAY, -1)),
    "png16 raw profile": (saved("PNG", GRAY16, pnginfo=raw_profile()), np.rot90(GRAY16, -1)),
    "png broken exif": (saved("PNG", GRAY, exif=b"Exif\0\0nonsense"), GRAY),
    "png long text": (
        before_end(saved("PNG", GRAY), chunk(b"zTXt", b"a\0\0" + zlib.compress(b"x" * 2**21))),
        GRAY),
    "png gray palette": (saved("PNG", GRAY, mode="P"), GRAY),
    "gif gray": (saved("GIF", GRAY), GRAY),
    "jpeg broken exif": (saved("JPEG", GRAY, exif=b"Exif\0\0nonsense", dpi=(9, 9)), GRAY, 3),
    "jpeg rgb": (saved("JPEG", RGB, keep_rgb=True), RGB, 4),
    "bmp32": (bmp(WORDS), RGB),
    "bmp32 alpha": (
        bmp(WORDS | ALPHA.astype("<u4") << 24, (0xFF0000, 0xFF00, 0xFF, 0xFF000000)), ON_WHITE),
    "bmp555": (bmp((RGB >> 3) @ np.array([1024, 32, 1], "<u2")), RGB, 7),
    "bmp565": (
        bmp(((RGB >> [3, 2, 3]) @ [2048, 32, 1]).astype("<u2"), (0xF800, 0x7E0, 0x1F)), RGB, 7),
    "ppm16": (b"P6\n48 32\n65535\n" + RGB16.astype(">u2").tobytes(), RGB16),
    "pgm comments": (b"P5\n# a\n# b\n48 32\n# c\n255\n" + GRAY.tobytes() + b"\n", GRAY),
    "pgm starting with blanks": (b"P5 2 2 255\n\n #\t", np.uint8([[10, 32], [35, 9]])),
    "pgm maxval 1": (b"P5 48 32 1\n" + (~INK).tobytes(), BILEVEL),
    "pgm ascii": (b"P2\n48 32\n65535\n" + text(GRAY16), GRAY16),
    "pgm ascii crlf": ((b"P2\n48 32\n255\n" + text(GRAY)).replace(b"\n", b"\r\n"), GRAY),
    "ppm ascii": (b"P3\n# a\n48 32\n255\n" + text(RGB), RGB),
    "pbm": (b"P4\n45 32\n" + np.packbits(INK[:, :45], axis=1).tobytes(), BILEVEL[:, :45]),
    "pbm ascii": (b"P1\n48 32\n" + text(1 * INK), BILEVEL),
    "pbm ascii dense": (b"P1\n48 32\n" + text(1 * INK).replace(b" ", b""), BILEVEL),
    "jp2": (saved("JPEG2000", RGB), RGB),
    "jp2 alpha": (saved("JPEG2000", RGBA), ON_WHITE),
    "jp2 cmyk": (saved("JPEG2000", RGB, mode="CMYK"), RGB),
    "jp2 ycbcr": (saved("JPEG2000", RGB, mode="YCbCr"), RGB, 3),
    "jp2 16": (imagecodecs.jpeg2k_encode(RGB16, **LOSSLESS), RGB16),
    "j2k 12": (
        imagecodecs.jpeg2k_encode(GRAY16 >> 4, bitspersample=12, codecformat="j2k", **LOSSLESS),
        GRAY16, 16),
    "j2k signed": (imagecodecs.jpeg2k_encode(-X.astype("i2"), **LOSSLESS), -X.astype("i2")),
    "avif gray": (saved("AVIF", GRAY, quality=100), GRAY, 1),
    "avif 12": (imagecodecs.avif_encode(RGB16 >> 4, level=100, bitspersample=12), RGB16, 64),
    "heic gray": (heic("L", GRAY), GRAY, 1),
    "heic gray deep": (heic("I;16", GRAY16), GRAY16, 64),
    "heic gray alpha": (heic("LA", RGBA[..., [0, 3]]), ON_WHITE[..., 0], 1),
    "heic alpha": (heic("RGBA", RGBA), ON_WHITE, 2),
    "heic thumbnail": (heic("RGB", RGB, thumbnails=[16]), RGB, 2),
}  # fmt: skip


@pytest.mark.parametrize("name", GENERATED)
def test_generated_file(name, capfd):
    contents, expected, *tolerance = GENERATED[name]
    assert_same(read(contents), expected, *tolerance)
    Path("misnamed.gif").write_bytes(contents)
    assert not nmfimg("factor", "misnamed.gif", "--max-iter", 2, "-o", "out.tif").stderr
    written = tifffile.imread("out.tif")
    assert (written.shape, written.dtype) == (expected.shape[:2], expected.dtype)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("name", ["PNG", "TIFF", "JPEG", "GIF", "BMP", "WEBP", "PPM", "JPEG2000"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (4, 1), (1, 40)])
def test_thin_image(name, shape):
    Path("in").write_bytes(saved(name, np.full(shape, 77, np.uint8), lossless=True))
    assert factor("in", "-o", "out.png")["psnr"] is None
    assert_same(pixels("out.png"), np.full(shape, 77, np.uint8), 1)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"ome": True, "compression": "zlib"},
        {},
    ],
    ids=str,
)
def test_hyperstack(options):
    contents = tiff(STACK, metadata={"axes": "TZCYX"}, **options)
    Path("in.tif").write_bytes(contents)
    assert "has 6 frames; choose one with --frame 0 to 5" in factor("in.tif", code=1)["error"]
    assert "has 2 channels" in factor("in.tif", "--frame", 4, code=1)["error"]
    assert "has no channel 2" in factor("in.tif", "--frame", 4, "--channel", 2, code=1)["error"]
    for frame, channel in np.ndindex(6, 2):
        assert_same(read(contents, frame, channel), STACK[frame // 3, frame % 3, channel])


@pytest.mark.parametrize(
    "contents",
    [
        tiff(RGB16, photometric="minisblack", planarconfig="contig"),
        tiff(np.moveaxis(RGB16, 2, 0), photometric="minisblack", planarconfig="separate"),
        tiff(np.moveaxis(RGB16, 2, 0), imagej=True, metadata={"axes": "CYX"}),
    ],
    ids=["interleaved", "planar", "imagej"],
)
def test_three_channels_are_not_colours(contents):
    Path("in.tif").write_bytes(contents)
    assert "has 3 channels; choose one with --channel" in factor("in.tif", code=1)["error"]
    assert_same(read(contents, channel=1), RGB16[..., 1])


def test_stack_with_axes_of_length_one():
    stack = STACK[0, :, 0]
    assert_same(read(tiff(stack[None, :, None, ..., None], metadata={}), 2), stack[2])


def test_rows_are_not_taken_for_frames():
    Path("in.tif").write_bytes(tiff(np.dstack([GRAY] * 5), metadata={"axes": "YXC"}))
    assert "has 5 channels" in factor("in.tif", code=1)["error"]
    assert_same(read(Path("in.tif").read_bytes(), channel=3), GRAY)


def test_channels_may_differ_between_frames():
    contents = tiff(GRAY, (RGB16, {"photometric": "minisblack", "planarconfig": "contig"}))
    assert_same(read(contents, 0), GRAY)
    assert_same(read(contents, 1, 2), RGB16[..., 2])


PATCHED = np.where((X < 9) & (Y < 5), 0, GRAY).astype(np.uint8)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GIF", {}),
        ("PNG", {}),
        ("TIFF", {}),
        ("WEBP", {"lossless": True}),
        ("AVIF", {"quality": 100}),
    ],
)
def test_frames(name, options):
    frames = [GRAY, PATCHED, ~GRAY]
    contents = saved(name, *frames, **options)
    Path("in").write_bytes(contents)
    assert "has 3 frames" in factor("in", code=1)["error"]
    assert "has no frame 3" in factor("in", "--frame", 3, code=1)["error"]
    for index in (1, 2, 0):
        assert_same(opened(contents, frame=index).read().pixels, frames[index])


def test_deep_avif_animation_is_narrowed_and_says_so():
    contents = imagecodecs.avif_encode(np.stack([RGB16, ~RGB16]) >> 6, level=100, bitspersample=10)
    picture = opened(contents, frame=1, color=True).read()
    assert_same(picture.pixels, ~RGB, 1)
    assert picture.conversions == ["10 bits narrowed to 8"]


def test_pages_count_in_file_order_whatever_their_size():
    pages = [GRAY, GRAY[::2, ::2], ~GRAY]
    for index, page in enumerate(pages):
        assert_same(read(tiff(*pages), index), page)


def test_gray_is_the_luma():
    for contents, tolerance in [(saved("PNG", RGB), 1), (tiff(RGB), 1), (saved("JPEG", RGB), 3)]:
        picture = opened(contents).read()
        assert_same(picture.pixels, np.rint(RGB @ [0.299, 0.587, 0.114]).astype("u1"), tolerance)
        assert picture.conversions == ["colour to gray"]


def test_common_files_load_no_heavy_decoder():
    Path("a.jpg").write_bytes(saved("JPEG", RGB))
    Path("a.png").write_bytes(saved("PNG", RGBA))
    script = """
import sys
from nmfimg.cli import cli
for name in "a.jpg", "a.png":
    assert not cli.main(["factor", "-q", name], standalone_mode=False)
print({"tifffile", "imagecodecs._jpeg8", "pillow_heif"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_heic_without_the_extra(monkeypatch):
    Path("a.heic").write_bytes(GENERATED["heic gray"][0])
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert "pip install pillow-heif" in factor("a.heic", code=1)["error"]
