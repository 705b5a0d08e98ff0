"""Datasets and axes, in every format that has them."""

import cProfile
import csv
import json
import os
import pickle
import pstats
import sys
from fractions import Fraction
from pathlib import Path

import av
import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
import zarr
from astropy.io import fits
from conftest import ROOT, factor, nmfimg, pixels
from PIL import Image
from spectral.io import envi
from test_bad_input import BUG
from test_parts import parts, rebuilt

from nmfimg import read

RNG = np.random.default_rng(0)
CUBE = RNG.integers(1, 4000, (5, 6, 7), np.uint16)
"""Bands or frames, rows, columns."""
LAST = np.moveaxis(CUBE, 0, -1)
HYPER = RNG.integers(1, 4000, (4, 2, 3, 6, 7), np.uint16)


def hdf5(name, array, **options):
    with h5py.File(name, "w") as file:
        file.create_dataset("group/data", data=array, **options)
        file["times"] = np.arange(5)


def mat73(name, array):
    with h5py.File(name, "w", userblock_size=512) as file:
        file["cube"] = array.T
        file["cube"].attrs["MATLAB_class"] = np.bytes_("uint16")
    with open(name, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def hspy(name, array):
    with h5py.File(name, "w") as file:
        file.attrs["file_format"] = "HyperSpy"
        file["Experiments/a/data"] = array
        file["Experiments/a/learning_results/factors"] = np.ones((5, 5))
        for place, (label, unit) in enumerate([("y", "nm"), ("x", "nm"), ("Energy", "eV")]):
            axis = file.create_group(f"Experiments/a/axis-{place}")
            axis.attrs.update(name=label, units=unit, offset=400, scale=10, navigate=place < 2)


def envi_cube(interleave, **metadata):
    return lambda name: envi.save_image(
        "in.hdr", LAST, interleave=interleave, byteorder=int(interleave == "bil"), metadata=metadata
    )


def video(name, frames, codec="ffv1", pixel_format="gray16le", source="gray16le", **options):
    with av.open(name, "w", options=options) as container:
        stream = container.add_stream(codec, rate=Fraction(4))
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *frames.shape[1:3], pixel_format
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, source)))
        container.mux(stream.encode())


def zarr_array(name, array, **options):
    zarr.create_array(name, data=array, chunks=(2,) * array.ndim, **options)


WRITERS = {
    "in.npy": lambda name: np.save(name, CUBE),
    "by columns.npy": lambda name: np.save(name, np.asfortranarray(CUBE).astype(">u2")),
    "in.npz": lambda name: np.savez_compressed(name, cube=CUBE, times=np.arange(5), note="a"),
    "in.mat": lambda name: scipy.io.savemat(name, {"n": 5, "cube": LAST, "note": "a"}),
    "packed.mat": lambda name: scipy.io.savemat(name, {"cube": LAST}, do_compression=True),
    "new.mat": lambda name: mat73(name, LAST),
    "in.h5": lambda name: hdf5(name, CUBE),
    "packed.h5": lambda name: hdf5(name, CUBE, compression="gzip", fletcher32=True),
    "in.hspy": lambda name: hspy(name, LAST),
    "in.fits": lambda name: fits.writeto(name, CUBE),
    "packed.fits": lambda name: fits.CompImageHDU(CUBE).writeto(name),
    "in.hdr": envi_cube("bsq"),
    "in.img": envi_cube("bil"),
    "./in.hdr": envi_cube("bip"),
    "in.zarr": lambda name: zarr_array(name, CUBE),
    "named.zarr": lambda name: zarr_array(name, LAST, dimension_names=["y", "x", "band"]),
    "old.zarr": lambda name: zarr_array(name, CUBE, zarr_format=2),
    "in.mkv": lambda name: video(name, CUBE),
    "in.avi": lambda name: video(name, CUBE),
    "in.tif": lambda name: tifffile.imwrite(name, CUBE),
    "imagej.tif": lambda name: tifffile.imwrite(name, CUBE, imagej=True, truncate=True),
    "in.ome.tif": lambda name: tifffile.imwrite(name, CUBE, metadata={"axes": "ZYX"}),
    "bands.tif": lambda name: tifffile.imwrite(name, LAST, planarconfig="contig", metadata=None),
    "appended.tif": lambda name: [tifffile.imwrite(name, page, append=True) for page in CUBE],
}


def exactly(*arguments):
    """The stack that `parts` read, from a fit at full rank."""
    Path("rebuilt.tif").unlink(missing_ok=True)
    parts(*arguments, "-r", "100%", "--force")
    return rebuilt()


def first_column():
    with open("out/weights.csv", encoding="utf-8-sig") as file:
        return [row[0] for row in csv.reader(file)]


@pytest.mark.parametrize("name", WRITERS)
def test_a_cube_reads_alike_in_every_format(name, capfd):
    WRITERS[name](name)
    np.testing.assert_array_equal(exactly(name), CUBE, strict=True)
    assert parts(name, "-r", "100%")["status"] == "unchanged"
    error = factor(name, code=1)["error"]
    option = "channel" if "has 5 channels" in error else "frame"
    assert f"choose one with --{option} 0 to 4 (its axes are " in error
    np.testing.assert_array_equal(read(name, **{option: 3}), CUBE[3], strict=True)
    for status in ("ok", "unchanged"):
        record = factor(name, f"--{option}", 3, "-r", 6)
        assert (record["status"], record["psnr"]) == (status, None)
    assert not capfd.readouterr().err


def largest_file(name):
    members = Path(name).rglob("*") if os.path.isdir(name) else [Path(name)]
    files = [Path("in.img")] if name.endswith(".hdr") else filter(Path.is_file, members)
    return max(files, key=os.path.getsize)


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_file_is_refused(name):
    WRITERS[name](name)
    path = largest_file(name)
    whole = path.read_bytes()
    padded = len(whole.rstrip(b"\0")) if "fits" in name else len(whole)
    for share in (0.3, 0.6, 0.8):
        path.write_bytes(whole[: int(share * padded)])
        result = nmfimg("parts", name, "--out-dir", "out", "-r", 5, "--force", code=None)
        if result.exit_code:
            assert "cut short" in result.stderr
        else:  # All that is lost is an index, or whole pages that nothing promised.
            assert name in ("in.avi", "appended.tif")


@pytest.mark.parametrize("name", WRITERS)
def test_damage_gives_a_result_or_one_line(name, capfd):
    WRITERS[name](name)
    rng = np.random.default_rng(int(os.environ.get("NMFIMG_MUTATION_SEED", 0)))
    path = Path(name) if name.endswith(".hdr") else largest_file(name)
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(int(os.environ.get("NMFIMG_MUTATIONS", 15))):
        damaged = whole.copy()
        places = rng.integers(min(len(whole), rng.choice([200, 1000, len(whole)])), size=2)
        damaged[places] = rng.choice([0, 1, 255, *b"0159 -", *rng.integers(256, size=6)], 2)
        path.write_bytes(damaged)
        options = ("--out-dir", "out", "-r", 1, "--max-iter", 4, "--max-pixels", 99_999, "--force")
        result = nmfimg("parts", name, *options, code=None)
        assert BUG not in result.stderr
        assert len(result.stderr.splitlines()) == result.exit_code
    assert not capfd.readouterr().err


def test_oversized_headers_are_refused():
    shape = (10**6, 10**6)
    with open("in.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    hdf5("in.h5", None, shape=shape, dtype="f4", chunks=(10, 10))
    zarr.create_array("in.zarr", shape=shape, dtype="f4", chunks=(10, 10))
    scipy.io.savemat("in.mat", {"a": np.ones((7, 9))})
    small, large = np.int32([7, 9]).tobytes(), np.int32(shape).tobytes()
    Path("in.mat").write_bytes(Path("in.mat").read_bytes().replace(small, large))
    for name in ("in.h5", "in.zarr", "in.mat"):
        assert "more than 500,000,000 pixels" in factor(name, code=1)["error"]
    video("in.mkv", CUBE)
    assert "--max-pixels" in factor("in.mkv", "--frame", 0, "--max-pixels", 41, code=1)["error"]
    assert "promises more than it holds" in factor("in.npy", code=1)["error"]


class Trap:
    def __reduce__(self):
        return open, ("unpickled", "w")


def test_nothing_is_unpickled():
    array = np.full((2, 2), Trap())
    np.save("in.npy", array)
    np.savez("in.npz", array)
    zarr.create_array("in.zarr", shape=(2, 2), dtype="u1", zarr_format=2, compressors=None)
    header = json.loads(Path("in.zarr/.zarray").read_text()) | {"compressor": {"id": "pickle"}}
    Path("in.zarr/.zarray").write_text(json.dumps(header))
    Path("in.zarr/0.0").write_bytes(pickle.dumps(Trap()))
    for name in ("in.npy", "in.npz", "in.zarr"):
        assert BUG not in factor(name, code=1)["error"]
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("name", "library", "extra"),
    [
        *(("in.fits", "astropy", "science"), ("new.mat", "h5py", "science")),
        *(("in.hdr", "spectral", "science"), ("in.zarr", "zarr", "science")),
        ("in.mkv", "av", "video"),
    ],
)
def test_a_missing_extra_is_named(name, library, extra, monkeypatch):
    WRITERS[name](name)
    monkeypatch.setitem(sys.modules, library, None)
    assert f"needs the extra '{extra}'" in parts(name, code=1)["error"]


def test_a_folder_run_passes_over_data_files():
    for name in ("in.npy", "in.zarr", "in.mkv", "in.fits"):
        WRITERS[name](name)
    assert "only if they are named" in factor(".", code=1)["error"]
    Image.new("L", (4, 4)).save("a.png")
    assert "passed over 4 (4 not images)" in nmfimg("factor", ".").stdout


@pytest.mark.parametrize("name", ["in.hdr", "in.zarr"])
def test_every_file_of_a_bundle_is_an_input(name):
    WRITERS[name](name)
    member = Path("in.img") if name == "in.hdr" else Path("in.zarr/c/0/0/0")
    factor(name, "--channel", 0, "-o", "x.tif")
    assert (
        "is an input" in factor(name, "--channel", 0, "--log", member, "--force", code=1)["error"]
    )
    member.write_bytes(
        member.read_bytes()[::-1] if name == "in.hdr" else Path("in.zarr/c/0/0/1").read_bytes()
    )
    assert factor(name, "--channel", 0, "-o", "x.tif")["status"] == "ok"


def test_a_dataset_is_chosen_by_name_or_number():
    np.savez("in.npz", first=CUBE[0], second=CUBE[1, :3], scale=2.0)
    assert "0: first (6×7), 1: second (3×7)" in factor("in.npz", code=1)["error"]
    assert "no dataset called x" in factor("in.npz", "--dataset", "x", code=1)["error"]
    for dataset in ("second", 1):
        np.testing.assert_array_equal(read("in.npz", dataset=dataset), CUBE[1, :3])
    outputs = {factor("in.npz", "--dataset", name)["output"] for name in ("first", "second")}
    assert len(outputs) == 2


@pytest.mark.parametrize("name", ["in.npy", "in.mat", "in.tif"])
@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_any_axis_of_an_unlabelled_cube(name, axis):
    save = {"in.npy": np.save, "in.tif": tifffile.imwrite}
    save.get(name, lambda name, array: scipy.io.savemat(name, {"a": array}))(name, CUBE)
    np.testing.assert_array_equal(exactly(name, "--axis", axis), np.moveaxis(CUBE, axis, 0))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_cube_saved_as_a_matrix(is_transposed):
    by_rows, by_columns = CUBE.reshape(5, -1), CUBE.swapaxes(1, 2).reshape(5, -1)
    np.save("in.npy", by_rows.T if is_transposed else by_rows)
    scipy.io.savemat("in.mat", {"a": by_columns.T if is_transposed else by_columns})
    mat73("new.mat", by_columns.T if is_transposed else by_columns)
    for name in ("in.npy", "in.mat", "new.mat"):
        np.testing.assert_array_equal(exactly(name, "--shape", "7x6"), CUBE)
        assert "--shape" in parts(name, "--force", code=1)["error"]
        assert "is 49 pixels" in parts(name, "--shape", "7x7", code=1)["error"]


@pytest.mark.parametrize("dialect", [{"imagej": True}, {"ome": True, "compression": "zlib"}])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--axis T --channel 1", HYPER[:, :, 1]),
        ("--axis t --channel 1 --frame 1", HYPER[:, 1, 1]),
        ("--axis T,Z --channel 2", HYPER[:, :, 2].reshape(8, 6, 7)),
        ("--axis Z --frame 3 --channel 0", HYPER[3, :, 0]),
        ("--frame 5", HYPER[2, 1]),
        ("--axis C --frame 5", HYPER[2, 1]),
        ("--axis T --color", HYPER),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_hyperstack_gives_what_is_asked(dialect, options, expected):
    tifffile.imwrite(
        "in.tif", HYPER, metadata={"axes": "TZCYX"}, photometric="minisblack", **dialect
    )
    np.testing.assert_array_equal(exactly("in.tif", *options.split(), "--plot"), expected)
    assert tifffile.imread("out/parts.tif").shape == expected.shape
    nmfimg("reconstruct", "out/factors.npz", "--out-dir", "each")
    assert len(os.listdir("each")) == len(expected)


@pytest.mark.parametrize("options", ["", "--channel 0", "--axis T", "--axis Z --channel 0"])
def test_nothing_is_pooled_unasked(options):
    tifffile.imwrite("in.tif", HYPER, imagej=True, metadata={"axes": "TZCYX"})
    error = parts("in.tif", *options.split(), code=1)["error"]
    assert "its axes are T=4, Z=2, C=3, Y=6, X=7" in error


def test_volumes_in_files_of_their_own():
    for time, volume in enumerate(HYPER[:, :, 0]):
        tifffile.imwrite(f"t{time}.tif", volume, imagej=True, metadata={"axes": "ZYX"})
    names = sorted(Path().glob("t?.tif"))
    assert "--axis T" in parts(*names, code=1)["error"]
    np.testing.assert_array_equal(exactly(*names, "--axis", "T"), HYPER[:, :, 0])
    np.testing.assert_array_equal(exactly(*names, "--axis", "Z"), HYPER[:, :, 0].reshape(8, 6, 7))


def test_colour_columns():
    frames = RNG.integers(0, 256, (4, 6, 8, 3), np.uint8)
    frames[2] = frames[2, ..., :1]
    os.mkdir("in")
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(f"in/{index}.png")
    np.save("in.npy", frames)
    video("in.mkv", frames, pixel_format="bgr0", source="rgb24")
    for name in ("in", "in.npy", "in.mkv"):
        np.testing.assert_array_equal(exactly(name, "--color"), frames)
    assert pixels("out/parts.png").ndim == 3
    assert parts("in", "--color", "--resize", "4x3", "--force")["width"] == 4


def test_times_and_wavelengths_label_the_weights():
    header = fits.Header(
        {"CTYPE3": "WAVE", "CRVAL3": 420, "CDELT3": 10, "CRPIX3": 3, "CUNIT3": "nm"}
    )
    fits.writeto("in.fits", CUBE, header)
    bands = [400, 410, 420, 430, 440]
    envi_cube("bip", wavelength=bands, **{"wavelength units": "Nanometers"})("")
    hspy("in.hspy", LAST)
    video("in.mkv", CUBE)
    for name, part in [("a.tif", CUBE[:3]), ("b.tif", CUBE[3:])]:
        tifffile.imwrite(name, part, imagej=True, metadata={"axes": "TYX", "finterval": 0.25})
    channels = {"axes": "CYX", "Channel": {"EmissionWavelength": bands}}
    tifffile.imwrite("in.ome.tif", CUBE, metadata=channels)
    with h5py.File("in.nc", "w") as file:
        file["cube"], file["time"] = CUBE, np.arange(5) / 4
        file["time"].attrs["units"] = "s"
        file["time"].make_scale("time")
        file["cube"].dims[0].attach_scale(file["time"])
    times = ["time (s)", "0", "0.25", "0.5", "0.75", "1"]
    for names, labels in [
        ("in.fits", ["wave (nm)", *bands]),
        ("in.hdr", ["wavelength (nm)", *bands]),
        ("in.ome.tif", ["wavelength (nm)", *bands]),
        ("in.hspy", ["Energy (eV)", *bands]),
        *((names, times) for names in ("in.mkv", "a.tif b.tif", "in.nc")),
    ]:
        parts(*names.split(), "--force")
        assert first_column() == list(map(str, labels))


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_time_is_linear_in_the_pages(compression):
    """Counted in calls, since a timing would be noise."""
    counts = []
    for pages in (50, 400):
        with tifffile.TiffWriter("in.tif") as writer:
            for _ in range(pages):
                writer.write(CUBE[0], compression=compression)
        profile = cProfile.Profile()
        profile.runcall(read, "in.tif", frame=pages - 1)
        counts.append(pstats.Stats(profile).total_calls)
    assert counts[1] - counts[0] < 350 * 40


@pytest.mark.parametrize("name", ["volume", "map"])
def test_version_2_factor_files_open(name):
    nmfimg("reconstruct", ROOT / f"tests/fixtures/version2-{name}.npz", "-o", "out.tif")
    expected = tifffile.imread(ROOT / f"tests/fixtures/version2-{name}.tif")
    np.testing.assert_allclose(tifffile.imread("out.tif"), expected, atol=1)


@pytest.mark.parametrize("unit", ["&#181;m", "Å", "&#197;"])
def test_ome_units_survive(unit):
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeXUnit": "nm"}
    sizes |= {"PhysicalSizeY": 0.5, "PhysicalSizeYUnit": "nm"}
    tifffile.imwrite("in.ome.tif", CUBE[0], metadata=sizes)
    xml = tifffile.tiffcomment("in.ome.tif").replace('"nm"', f'"{unit}"')
    tifffile.tiffcomment("in.ome.tif", xml.encode())
    with tifffile.TiffFile(factor("in.ome.tif")["output"]) as written:
        assert written.pages.first.resolution == (2, 2)
        assert written.pages.first.description.endswith("um" if "m" in unit else "\\u00C5")


def test_samples_that_would_be_misread_are_refused():
    hdf5("source.h5", CUBE)
    layout = h5py.VirtualLayout(CUBE.shape, CUBE.dtype)
    layout[:] = h5py.VirtualSource("source.h5", "group/data", CUBE.shape)
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("virtual", layout)
    assert "such as source.h5" in parts("in.h5", code=1)["error"]
    for is_packed in (False, True):
        scipy.io.savemat("in.mat", {"z": LAST * 1j}, do_compression=is_packed)
        assert "complex samples" in parts("in.mat", code=1)["error"]


@pytest.mark.parametrize("letter", "TCZ")
def test_plain_pages_are_whatever_the_user_calls_them(letter):
    WRITERS["appended.tif"]("in.tif")
    np.testing.assert_array_equal(exactly("in.tif", "--axis", letter), CUBE)


def test_a_link_is_another_name_for_one_dataset():
    hdf5("in.h5", CUBE)
    with h5py.File("in.h5", "a") as file:
        file["link"] = h5py.SoftLink("/group/data")
        file["elsewhere"] = h5py.ExternalLink("absent.h5", "/data")
    for options in ([], ["--dataset", "link"], ["--dataset", "/group/data"]):
        np.testing.assert_array_equal(exactly("in.h5", *options), CUBE)


@pytest.mark.filterwarnings("ignore:.*RGB:DeprecationWarning")
@pytest.mark.parametrize("last", [1, 3, 4])
def test_a_recording_in_blocks(last):
    frames = np.concatenate([CUBE, ~CUBE])[: 5 + last]
    for name, block in ("a.tif", frames[:5]), ("b.tif", frames[5:]):
        tifffile.imwrite(name, block)
        tifffile.imwrite("all.tif", block, append=True, photometric="minisblack")
    np.testing.assert_array_equal(exactly("a.tif", "b.tif"), frames)
    np.testing.assert_array_equal(exactly("all.tif", "--dataset", "pages"), frames)


def test_the_colours_of_an_unlabelled_movie():
    movie = HYPER[:, 0]
    np.save("in.npy", movie)
    scipy.io.savemat("in.mat", {"movie": movie.transpose(2, 3, 1, 0)})
    for name in ("in.npy", "in.mat"):
        np.testing.assert_array_equal(exactly(name, "--color"), movie)
        np.testing.assert_array_equal(exactly(name, "--channel", 1), movie[:, 1])
