"""Bad input gives a short error and the right exit code, and leaves the folder as it was."""

import errno
import json
import os
import re
import resource
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from conftest import COMMAND, ROOT, factor, nmfimg
from test_formats import (
    GENERATED,
    GRAY,
    RGB,
    RGBA,
    STACK,
    apng,
    chunk,
    frame_count,
    read,
    saved,
    tiff,
)

from nmfimg.cli import cli
from nmfimg.errors import InputError

BUG = "this is a bug in nmfimg"


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def refused(*arguments):
    """The one line that `factor` fails with."""
    before = snapshot()
    result = nmfimg("factor", *arguments, code=1)
    assert (result.stdout, snapshot()) == ("", before)
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"nmfimg: {arguments[0]}: ")
    assert BUG not in line
    return line


def run(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([*COMMAND, "factor", *arguments], timeout=120, **options)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "the file is empty"),
        (b"<html>404</html>", "not a JPEG, PNG"),
        (b"BMW,Audi\n1,2\n" * 9, "not a JPEG, PNG"),
        (b"\x89PNG\r\n", "damaged, cut short"),
        (b"II*\0\xff\xff\0\0", "cut short"),
        (saved("JPEG", RGB)[:-60], "cut short"),
        (tiff(GRAY)[:-1], "cut short"),
        (b"P5 0 0 255\n", "has no pixels"),
        (b"P5 2 1 15\n\x01\x10", "above its declared maximum, 15"),
        (b"P5 1 1 255\na" * 2, "several Netpbm images"),
        (tiff(GRAY.astype("complex64")), "not real numbers"),
        (tiff(GRAY, photometric="cfa"), "camera raw data"),
        (tiff(np.where(GRAY == 20, np.inf, GRAY)), "has infinite pixels"),
        (tiff(RGB - np.array([0, np.inf, 0]), photometric="rgb"), "infinite"),
        (tiff(GRAY * np.nan), "has no known pixel"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file(contents, cause):
    Path("in.png").write_bytes(contents)
    assert cause in refused("in.png")


def test_jpeg2000_with_odd_subsampling(capfd):
    contents = saved("JPEG2000", RGB).replace(b"\7\1\1" * 3, b"\7\1\1\7\3\1\7\1\1")
    Path("in.jp2").write_bytes(contents)
    assert "unsupported subsampling" in refused("in.jp2")
    assert not capfd.readouterr().err


def test_corrupt_pngsuite(data, capfd):
    paths = list((data / "formats/pngsuite_corrupt").glob("*.png"))
    assert len(paths) == 14
    for path in paths:
        assert re.search("damaged|not a JPEG, PNG", refused(path, "-o", "out.png"))
    assert not capfd.readouterr().err


def test_bad_paths(camera):
    Path("loop.png").symlink_to("loop.png")
    assert "no such file" in refused("absent.png")
    assert "symbolic links" in refused("loop.png")
    assert "name too long" in refused("x" * 300 + ".png")
    assert "not a folder" in refused(camera, "--out-dir", "camera.png/results")


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read and write anything")
def test_no_permission(camera):
    Path("locked").mkdir(0o500)
    assert "not writable" in refused(camera, "--out-dir", "locked")
    camera.chmod(0)
    assert "permission denied" in factor(camera, code=1)["error"]


def test_damaged_input_leaves_its_earlier_result(camera):
    factor(camera, "--rank", 2)
    camera.write_bytes(camera.read_bytes()[:5000])
    assert "cut short" in refused(camera, "--rank", 2, "--force")


def test_full_disk_leaves_the_earlier_result(camera):
    def limit():  # Writes then fail part of the way, as on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    factor(camera, "--rank", 2, "-o", "out.png")
    before = snapshot()
    result = run(camera, "--rank", "9", "-o", "out.png", "--force", preexec_fn=limit)
    cause = os.strerror(errno.EFBIG).lower()
    assert result.stderr.decode() == f"nmfimg: camera.png: cannot write out.png: {cause}\n"
    assert (result.returncode, snapshot()) == (1, before)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_full_standard_output(camera):
    with open("/dev/full", "wb") as full:
        result = run(camera, "--rank", "2", "-o", "-", stdout=full)
    assert result.returncode == 1
    assert re.fullmatch(b"nmfimg: .*no space left on device\n", result.stderr)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_out_of_memory():
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    Path("in.png").write_bytes(huge("TIFF"))
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    result = run("in.png", "--max-pixels", "9999999999", preexec_fn=limit, env=environment)
    assert (result.returncode, os.listdir()) == (1, ["in.png"])
    assert re.fullmatch(b"nmfimg: in.png: out of memory; .*\n", result.stderr)


@pytest.mark.parametrize("options", [["-o", "-"], ["--json"], []], ids=str)
def test_closed_pipe_is_quiet(camera, options):
    reader, writer = os.pipe()
    os.close(reader)
    result = run(camera, "--rank", "2", *options, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


COUNTS = ["--rank", "--max-iter", "--max-pixels", "--jobs"]
AMOUNTS = ["--psnr", "--max-time", "--data-range", "--alpha", "--beta", "--gamma"]


@pytest.mark.parametrize(
    ("option", "values"),
    [
        *[(option, ["0", "1.5"]) for option in COUNTS],
        *[(option, ["0", "1e-999"]) for option in AMOUNTS],
        *[(option, []) for option in ("--tol", "--seed", "--frame", "--channel", "--init")],
        ("--rank", ["0%", "101%", "nan%", "0.000000001%", "²"]),
        ("--output", ["out.gif", "out", "out.png/"]),
    ],
    ids=str,
)
def test_nonsensical_option(camera, option, values):
    for value in [*values, "-1", "nan", "inf", "many", ""]:
        result = nmfimg("factor", camera, "--solver", "adm-classic", f"{option}={value}", code=2)
        assert option in result.stderr.splitlines()[-1]
    assert os.listdir() == ["camera.png"]


def test_usage_error_is_two_lines(camera):
    result = run(camera, "--tol", "nan")
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 2)


def huge(name, side=60_000):
    """A small file whose header claims a great many pixels."""
    if name == "Netpbm":
        return b"P5 %d %d 255\n" % (side, side)
    data = GENERATED["heic gray"][0] if name == "HEIC" else saved(name, RGB)
    if name == "PNG":
        header = chunk(b"IHDR", struct.pack(">2I", side, side) + data[24:29])
        return data[:8] + header + chunk(b"IDAT", zlib.compress(bytes(99))) + data[-12:]
    if name == "WEBP":  # Only an animation's canvas can be this large.
        data = saved(name, RGB, ~RGB)
        return data[:24] + (side - 1).to_bytes(3, "little") * 2 + data[30:]
    if name == "TIFF":
        for tag, old in (256, 48), (257, 32), (278, 32):
            data = data.replace(*(struct.pack("<HHII", tag, 4, 1, n) for n in (old, side)))
        return data
    layout = {"JPEG": ">2H", "GIF": "<2H", "BMP": "<2I"}.get(name, ">2I")
    for old in (48, 32), (32, 48), (64, 64):
        data = data.replace(struct.pack(layout, *old), struct.pack(layout, side, side))
    return data


@pytest.mark.parametrize(
    "name", ["PNG", "JPEG", "TIFF", "GIF", "BMP", "WEBP", "AVIF", "HEIC", "JPEG2000", "Netpbm"]
)
@pytest.mark.parametrize("side", [23_000, 60_000])
def test_huge_header(name, side):
    Path("in").write_bytes(huge(name, side))
    assert "more than 500,000,000 pixels; raise --max-pixels" in refused("in")


VALID = {
    **{name: saved(name, RGB) for name in ("JPEG", "PNG", "GIF", "BMP", "WEBP", "AVIF", "TIFF")},
    **{name: saved(name[:-1], RGB, ~RGB) for name in ("GIFs", "WEBPs", "TIFFs", "AVIFs")},
    "progressive": saved("JPEG", RGB, progressive=True),
    "16-bit apng": apng(RGBA * np.uint16(257), RGBA[:9] * np.uint16(200), blend=1),
    "fax": saved("TIFF", GRAY, mode="1", compression="group4"),
    "apng": apng(RGBA, RGBA[:9, :20], blend=1),
    "imagej": tiff(STACK[0, :, 0], imagej=True, metadata={"axes": "ZYX"}),
    "imagej large": tiff(STACK[0, :, 0], imagej=True, truncate=True, metadata={"axes": "ZYX"}),
    "ome": tiff(STACK[0, :, 0], ome=True, metadata={"axes": "ZYX"}),
    **{
        name: GENERATED[name][0]
        for name in (
            *("bigtiff", "tiff tiled", "tiff jpeg", "tiff jpeg by libtiff", "tiff palette"),
            *(
                "png late exif",
                "png16 late exif",
                "ppm16",
                "pbm",
                "pbm ascii",
                "pgm ascii",
                "jp2",
                "j2k 12",
            ),
            *("avif 12", "heic alpha"),
        )
    },
}


@pytest.mark.parametrize("name", VALID)
def test_max_pixels_is_exact(name):
    Path("in").write_bytes(VALID[name])
    count = np.prod(read(VALID[name], 0).shape[:2])
    count = 64 * 64 if name == "heic alpha" else count  # It is stored padded.
    options = ["in", "--frame", 0, "--max-iter", 1, "--max-pixels"]
    assert "--max-pixels" in refused(*options, count - 1)
    assert factor(*options, count)["status"] == "ok"


@pytest.mark.parametrize("name", VALID)
def test_truncation_gives_the_picture_or_an_error(name, capfd):
    whole = VALID[name]
    last = frame_count(whole) - 1
    cuts = np.random.default_rng(0).integers(1, len(whole), 60)
    for cut in {*cuts, *range(1, 30), *range(len(whole) - 30, len(whole))}:
        frame = last * (cut % 2)
        try:
            outcome = read(whole[:cut], frame)
        except InputError as error:
            outcome = str(error)
        if isinstance(outcome, str):
            assert re.search("cut short|not a JPEG|has no frame", outcome), cut
        else:
            np.testing.assert_array_equal(outcome, read(whole, frame), f"cut at {cut}")
    assert not capfd.readouterr().err


@pytest.mark.parametrize("name", VALID)
def test_damage_gives_a_result_or_one_line(name, capfd):
    random = np.random.default_rng(1)
    for _ in range(25):
        damaged = np.frombuffer(VALID[name], np.uint8).copy()
        reach = min(len(damaged), random.choice([60, 300, len(damaged)]))  # Headers matter most.
        damaged[random.integers(reach, size=3)] = random.integers(256, size=3)
        options = ["--frame=0", "--max-iter=1", "--rank=1", "--max-pixels=99999", "-q", "-o", "-"]
        result = CliRunner().invoke(
            cli, ["factor", "-", *options], damaged.tobytes(), catch_exceptions=False
        )
        assert BUG not in result.stderr, result.stderr
        assert (result.exit_code, len(result.stderr.splitlines())) in [(0, 0), (1, 1)]
        assert bool(result.stdout_bytes) == (result.exit_code == 0)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        *[
            (name, name)
            for name in ("a b.png", "été.PNG", "写真 صورة.png", "-r.png", "[a]*{b}.png")
        ],
        *[(name, name) for name in ("$\\frac$ $HOME.png", "[red]%s.png", ".png", "plain")],
        ("two\nlines\x1b[2J.png", "two\\nlines\\x1b[2J.png"),
        pytest.param(
            os.fsdecode(b"caf\xe9.png"),
            "caf\\xe9.png",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="names must be UTF-8"),
        ),
    ],
    ids=ascii,
)
def test_odd_file_name(name, shown, recwarn):
    assert nmfimg("factor", "--", name, code=1).stderr.startswith(f"nmfimg: {shown}: no such")
    Path(name).write_bytes(saved("PNG", GRAY))
    result = nmfimg("factor", "--rank", 2, "--plot", "--", name)
    assert result.stdout.startswith(f"{shown}: 48×32")
    shown_warnings = [each for each in recwarn if not issubclass(each.category, DeprecationWarning)]
    assert (result.stderr, shown_warnings) == ("", [])
    assert Path(f"{name}.nmf2.plot.png").exists()
    record = json.loads(Path(f"{name}.nmf2.json").read_text("utf-8"))
    assert (record["input"], record["output"]) == (name, f"{name}.nmf2.png")
    assert factor("--rank", 2, "--", name)["status"] == "unchanged"


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        ("imaging.formats.pillow._resolution", ["factor", "in.png"]),
        ("imaging.formats.tiff_tags._model", ["factor", "in.tif"]),
        ("imaging.colour._upright", ["parts", "in.png", "in.tif", "--out-dir", "out"]),
        ("pipeline.fit.log_rows", ["compare", "in.png"]),
        ("outputs.factor_file._plane", ["reconstruct", ROOT / "tests/fixtures/version1-gray.npz"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("fault", [lambda *_: np.stack([]), lambda: None], ids=["inside", "call"])
def test_a_bug_is_called_a_bug(function, arguments, fault, monkeypatch):
    Path("in.png").write_bytes(saved("PNG", GRAY))
    Path("in.tif").write_bytes(tiff(GRAY))
    monkeypatch.setattr(f"nmfimg.{function}", fault)
    (line,) = nmfimg(*arguments, code=1).stderr.splitlines()
    assert re.search(f"{BUG} .*NMFIMG_TRACEBACK=1", line)
    assert "damaged" not in line
    monkeypatch.setenv("NMFIMG_TRACEBACK", "1")
    assert "Traceback (most recent call last)" in nmfimg(*arguments, code=1).stderr


def test_a_bug_in_a_worker_costs_one_file_and_shows_its_traceback():
    Path("sitecustomize.py").write_text("import nmfimg.imaging.samples as s; s.luma = None")
    Path("gray.tif").write_bytes(tiff(GRAY))
    Path("rgb.tif").write_bytes(tiff(RGB))
    environment = os.environ | {"PYTHONPATH": ".", "NMFIMG_TRACEBACK": "1"}
    result = run("rgb.tif", "gray.tif", env=environment, text=True)
    assert "1 done, 1 failed" in result.stdout
    assert re.search(f"convert.luma.*nmfimg: rgb.tif: {BUG}", result.stderr, re.DOTALL)


def test_the_damage_test_notices_a_bug(monkeypatch, capfd):
    monkeypatch.setattr("nmfimg.imaging.formats.tiff_tags._model", None)
    with pytest.raises(AssertionError, match=BUG):
        test_damage_gives_a_result_or_one_line("TIFF", capfd)
