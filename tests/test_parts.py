"""`nmfimg parts`."""

import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import SAMPLES, nmfimg, pixels, records
from PIL import Image
from planted import blobs, swimmer

STACK = blobs()[0]


def parts(*arguments, code=0):
    return records("parts", *arguments, "--out-dir", "out", code=code)[0]


def write_stack(stack):
    tifffile.imwrite("in.tif", stack, photometric="minisblack")
    return "in.tif"


def write_folder(images):
    for name, image in images.items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path("in", name))
    return "in"


def weights():
    with open("out/weights.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))[1:]
    return [row[0] for row in rows], np.array([row[1:] for row in rows], float)


def worst_match(planted, found):
    count = len(planted)
    return (
        np.corrcoef(planted.reshape(count, -1), found.reshape(len(found), -1))[:count, count:]
        .max(axis=1)
        .min()
    )


def rebuilt():
    nmfimg("reconstruct", "out/factors.npz", "-o", "rebuilt.tif")
    return tifffile.imread("rebuilt.tif")


def test_swimmers_limbs_are_recovered():
    stack, limbs = swimmer()
    parts(write_stack(stack), "-r", 16)
    assert worst_match(limbs, tifffile.imread("out/parts.tif")) > 0.99


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("solver", ["adm", "adm-classic"])
def test_blobs_and_their_time_courses_are_recovered(seed, solver):
    stack, shapes, courses = blobs(seed)
    parts(write_stack(stack), "-r", 4, "--solver", solver)
    assert worst_match(shapes, tifffile.imread("out/parts.tif")) > 0.99
    assert worst_match(courses, weights()[1].T) > 0.99


def test_outputs_agree_with_each_other():
    record = parts(SAMPLES / "blobs.tif", "-r", 4, "--plot")
    with tifffile.TiffFile("out/parts.tif") as tiff:
        assert tiff.is_imagej
        found = tiff.asarray()
    assert (found.dtype, found.shape) == (np.float32, (4, 48, 48))
    names, table = weights()
    product = np.einsum("tk,kyx->tyx", table, found)
    assert names[:2] == ["frame 0", "frame 1"]
    assert (np.diff(np.linalg.norm(table, axis=0)) <= 0).all()
    assert record["relative_error"] == pytest.approx(
        np.linalg.norm(product - STACK) / np.linalg.norm(STACK), rel=1e-3
    )
    assert record["psnr"] == pytest.approx(
        10 * np.log10(255**2 / np.mean((product - STACK) ** 2)), abs=0.01
    )
    assert record["zero_share"] == pytest.approx((found == 0).mean())
    assert abs(rebuilt() - product).max() < 0.51
    assert min(pixels("out/parts.png").std(), pixels("out/plot.png").std()) > 20
    assert parts(SAMPLES / "blobs.tif", "-r", 4)["status"] == "unchanged"
    assert "--force" in parts(SAMPLES / "blobs.tif", "-r", 5, code=1)["error"]


def test_names_are_in_natural_order_and_stay_text():
    names = ["2.pgm", "10.pgm", "=1+1.png", "@x.png", "a;=b.png", "s2/é.png", "s10/a,\n.png"]
    parts(write_folder(dict(zip(names, STACK[5:], strict=False))), "-r", 2)
    assert weights()[0] == [
        "2.pgm",
        "10.pgm",
        "'=1+1.png",
        "'@x.png",
        "a;'=b.png",
        "s2/é.png",
        "s10/a,\\n.png",
    ]
    nmfimg("reconstruct", "out/factors.npz", "--out-dir", "each")
    np.testing.assert_array_equal(
        [pixels(path) for path in sorted(Path("each").iterdir())], rebuilt()
    )


def test_results_inside_the_input_folder_are_not_inputs():
    folder = write_folder({f"{index}.png": image for index, image in enumerate(STACK[:6])})
    for status in ("ok", "unchanged"):
        assert records("parts", folder, "--out-dir", "in/out")[0]["status"] == status


def test_a_changed_image_is_noticed():
    parts(write_folder({"a.png": STACK[9], "b.png": STACK[10]}))
    assert parts(write_folder({"b.png": STACK[11]}))["status"] == "ok"


def test_animation():
    frames = [Image.fromarray(frame) for frame in STACK[8:14]]
    frames[0].save("in.gif", save_all=True, append_images=frames[1:])
    parts("in.gif", "-r", 6)
    np.testing.assert_array_equal(rebuilt(), STACK[8:14])


def test_a_hyperstack_needs_a_channel():
    tifffile.imwrite(
        "in.tif",
        np.stack([STACK[:5], STACK[10:15]], axis=1),
        imagej=True,
        metadata={"axes": "TCYX"},
    )
    assert "--channel" in parts("in.tif", code=1)["error"]
    parts("in.tif", "--channel", 1, "-r", 5)
    np.testing.assert_array_equal(rebuilt(), STACK[10:15])


def test_mixed_sizes():
    folder = write_folder({"a.png": STACK[9][:20, :30], "b.png": STACK[10], "c.png": STACK[11]})
    error = parts(folder, code=1)["error"]
    assert "a.png is 30×20" in error
    assert "--resize 48x48" in error
    assert parts(folder, "--resize", "12x10")["width"] == 12
    assert rebuilt().shape == (3, 10, 12)


def test_mixed_depths_share_one_scale():
    parts(write_folder({"a.png": STACK[11], "b.png": STACK[11].astype(np.uint16) * 257}), "-r", 1)
    np.testing.assert_allclose(rebuilt(), [STACK[11] * 257.0] * 2, atol=1)


def test_every_unreadable_file_is_named_before_the_solve():
    folder = write_folder(
        {f"{name}.png": image for name, image in zip("abcd", STACK, strict=False)}
    )
    Path("in/a.png").write_text("no image")
    Path("in/c.png").write_bytes(Path("in/c.png").read_bytes()[:200])
    lines = nmfimg("parts", folder, "--out-dir", "out", code=1).stderr.splitlines()
    assert [line.split(": ")[1] for line in lines] == ["in/a.png", "in/c.png"]
    assert not Path("out").exists()


def test_limits(camera):
    assert "at least two images" in parts(camera, code=1)["error"]
    assert "--max-pixels" in parts(SAMPLES / "blobs.tif", "--max-pixels", 10_000, code=1)["error"]
    assert "the number of images (60)" in parts(SAMPLES / "blobs.tif", "-r", 61, code=1)["error"]


def test_pixels_missing_from_some_frames_are_completed_from_the_others():
    holes = np.random.default_rng(0).random(STACK.shape) < 0.2
    holes[11, :16] = True
    parts(write_stack(np.where(holes, np.nan, STACK - 20.0).astype(np.float32)), "-r", 4, "--plot")
    assert np.sqrt(np.mean((rebuilt() + 20 - STACK)[holes] ** 2)) < 1.5


def test_masked_pixels_influence_nothing_and_are_interpolated():
    known = np.ones((48, 48), bool)
    known[17], known[:, 20] = False, False
    Image.fromarray(known).save("mask.png")
    found = []
    for junk in (0, 255):
        parts(
            write_stack(np.where(known, STACK, junk).astype(np.uint8)),
            "-r",
            4,
            "--mask",
            "mask.png",
        )
        found.append(tifffile.imread("out/parts.tif"))
    np.testing.assert_array_equal(*found)
    assert worst_match(blobs()[1], found[0]) > 0.99


def test_sparse_faces(data):
    plain = parts(data / "orl", "-r", 49)
    sparse = parts(data / "orl", "-r", 49, "--sparsity", 0.6, "--force")
    assert sparse["zero_share"] >= 0.7
    assert plain["psnr"] - sparse["psnr"] <= 1
