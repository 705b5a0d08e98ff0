"""Missing entries in `factorize`, and missing pixels in `factor`."""

import numpy as np
import pytest
import tifffile
from conftest import SAMPLES, factor, pixels
from matrices import CAMERA, true_error, worst_estimate
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

import nmfimg
from nmfimg import defaults
from nmfimg.imaging.inpaint import interpolate

SMALL = CAMERA[::2, ::2]
both_solvers = pytest.mark.parametrize("solver", defaults.SOLVERS)


def scattered(shape, share=0.5):
    return np.random.default_rng(0).random(shape) < share


def patterns():
    y, x = np.indices(SMALL.shape)
    return {
        "scattered": scattered(SMALL.shape, 0.3),
        "dead lines": (y % 37 > 1) & (x % 41 > 0),
        "scratches": (abs(y - x) > 1) & (abs(y + 2 * x - 300) > 3),
        "blocks": (y % 80 > 24) | (x % 90 > 24),
    }


def save_mask(known):
    Image.fromarray(known).save("mask.png")
    return "mask.png"


@both_solvers
@pytest.mark.parametrize("junk", [0, -5, 1e30, np.inf, np.nan])
def test_missing_entries_influence_nothing(solver, junk):
    M, known = CAMERA[::8, ::8].astype(np.float32), scattered((64, 64))
    plain = nmfimg.factorize(M, 5, mask=known, solver=solver)
    changed = nmfimg.factorize(np.where(known, M, np.float32(junk)), 5, mask=known, solver=solver)
    np.testing.assert_array_equal(changed.W, plain.W)
    np.testing.assert_array_equal(changed.H, plain.H)
    assert plain.relative_error == pytest.approx(true_error(M, plain.W, plain.H, known), rel=1e-3)


@pytest.mark.parametrize("mark", [1, 1.0, np.uint8(255)])
def test_a_mask_may_mark_the_known_entries_with_any_one_number(mark):
    M, known = CAMERA[::8, ::8], scattered((64, 64))
    expected = nmfimg.factorize(M, 5, mask=known).H
    np.testing.assert_array_equal(nmfimg.factorize(M, 5, mask=known * mark).H, expected)


def test_nan_and_masked_arrays_are_masks():
    M, known = CAMERA[::8, ::8].astype(float), scattered((64, 64))
    expected = nmfimg.factorize(M, 5, mask=known).H
    np.testing.assert_array_equal(nmfimg.factorize(np.where(known, M, np.nan), 5).H, expected)
    np.testing.assert_array_equal(nmfimg.factorize(np.ma.array(M, mask=~known), 5).H, expected)


@pytest.mark.parametrize("rank", [20, 50])
def test_the_papers_synthetic_matrices_are_recovered_from_half(rank):
    rng = np.random.default_rng(rank)
    M = rng.random((500, rank)) * np.arange(1, rank + 1) @ rng.random((rank, 500))
    M = M[rng.permutation(500)][:, rng.permutation(500)]
    result = nmfimg.factorize(M, rank, mask=rng.random(M.shape) < 0.5)
    assert true_error(M, result.W, result.H) < 0.004


@both_solvers
@pytest.mark.parametrize("name", patterns())
def test_completion_stays_in_bounds(solver, name):
    known = patterns()[name]
    result = nmfimg.factorize(SMALL, 12, mask=known, solver=solver)
    assert true_error(SMALL, result.W, result.H, ~known) < 0.7  # Black holes would give 1.


@both_solvers
@pytest.mark.parametrize("name", patterns())
def test_holes_in_a_picture_are_filled_sensibly(solver, name):
    known = patterns()[name]
    Image.fromarray(SMALL * known).save("in.png")
    record = factor("in.png", "--mask", save_mask(known), "--rank", 40, "--solver", solver)
    output = pixels(record["output"])
    assert peak_signal_noise_ratio(SMALL[~known], output[~known]) > 18  # The mean gives 11.
    assert record["psnr"] == pytest.approx(
        peak_signal_noise_ratio(SMALL[known], output[known]), abs=1e-3
    )
    assert f"{(~known).sum():,} missing pixels filled" in record["conversions"]


@pytest.mark.parametrize("options", [[], ["--color"], ["--color", "--psnr", 24]])
def test_missing_pixels_influence_nothing(options):
    coffee = pixels(SAMPLES / "coffee.png")[::3, ::3]
    known = scattered(coffee.shape[:2])
    factors = []
    for name, junk in (("a.png", (0, 0, 0)), ("b.png", (255, 0, 255))):
        Image.fromarray(np.where(known[..., None], coffee, junk).astype(np.uint8)).save(name)
        record = factor(
            name, "--mask", save_mask(known), "--save-factors", "-o", f"out-{name}", *options
        )
        with np.load(f"out-{name[0]}.npz") as archive:
            factors.append(dict(archive))
    np.testing.assert_equal(*factors)
    assert record["psnr"] > 23


def test_nan_pixels_are_missing_and_errors_count_the_rest():
    known = scattered(SMALL.shape, 0.9)
    image = SMALL.astype(np.float32) - 50
    tifffile.imwrite("in.tif", np.where(known, image, np.nan))
    record = factor("in.tif", "--save-factors", "-o", "out.tif")
    with np.load("out.npz") as saved:
        assert saved["offset"] == image[known].min()
        expected = true_error(image - saved["offset"], saved["W"], saved["H"], known)
    assert record["relative_error"] == pytest.approx(expected, rel=1e-3)
    assert np.isfinite(tifffile.imread("out.tif")).all()


@pytest.mark.parametrize(
    ("known", "message"),
    [
        (np.ones((5, 7), bool), "is 7×5, but the image is 512×512"),
        (np.zeros((512, 512), bool), "no pixel is known"),
    ],
)
def test_unusable_masks(camera, known, message):
    assert message in factor(camera, "--mask", save_mask(known), code=1)["error"]


@pytest.mark.parametrize(("name", "floor"), [("kittens", 25), ("panda", 27.5)])
def test_a_tenth_of_the_pixels_is_enough(data, name, floor):
    source = data / f"paper/{name}.jpg"
    original = np.asarray(Image.open(source).convert("L"))
    factor(
        source, "--mask", save_mask(scattered(original.shape, 0.1)), "--rank", 40, "-o", "out.png"
    )
    assert peak_signal_noise_ratio(original, pixels("out.png")) > floor


@pytest.mark.parametrize("name", patterns())
def test_estimates_on_known_pixels_are_within_a_tenth_of_a_db(name):
    known, filled = patterns()[name], SMALL.astype(np.float32)
    interpolate(filled, known)
    assert worst_estimate(filled, 16, known, mask=known, keep_fill=True) < 0.1
    result = nmfimg.factorize(filled, 16, mask=known, keep_fill=True)
    assert any(row.estimated for row in result.history)
    assert result.relative_error == pytest.approx(
        true_error(filled, result.W, result.H, known), rel=1e-3
    )
