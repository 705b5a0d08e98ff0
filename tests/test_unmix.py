"""`unmix`, and `apply` with spectra."""

from pathlib import Path

import numpy as np
import pytest
import skimage.data
import tifffile
from conftest import nmfimg, pixels, records
from PIL import Image
from skimage.color import rgb_from_hed

from benchmarks import scenes, unmixing
from nmfimg import unmix
from nmfimg.errors import InputError
from nmfimg.imaging.dataset import Coordinates
from nmfimg.pipeline.spectra_table import read_spectra

SPECTRA = np.array([[900, 700, 200, 100, 50], [100, 300, 800, 400, 100], [20, 50, 100, 300, 400.5]])


def table(path):
    return np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:].T


@pytest.mark.parametrize(
    ("name", "angle", "error"), [("Samson", 3, 0.04), ("Jasper Ridge", 5, 0.06)]
)
def test_real_scenes(data, name, angle, error):
    M, spectra, shares = unmixing.scene(data, name)
    W, H = unmix(M, len(spectra))
    angles, matches = scenes.matched_angles(H, spectra)
    assert angles.mean() < angle
    assert unmixing.abundance_error(W, H, matches, shares) < error


@pytest.mark.parametrize("kind", ["pure", "mixed", "rare"])
@pytest.mark.parametrize("rank", [3, 6])
def test_minerals_come_back_in_their_own_units(data, kind, rank):
    rng = np.random.default_rng(rank)
    spectra = rng.permutation(unmixing.minerals(data))[:rank]
    M, shares = scenes.mixture(rng, spectra, kind, 6000)
    result = unmix(M, rank)
    angles, matches = scenes.matched_angles(result.H, spectra)
    assert angles.mean() < 1.2
    shading = result.H[matches].mean(axis=1) / spectra.mean(axis=1)
    assert 0.7 < shading.min() <= shading.max() < 1.2
    assert np.std(result.abundances[:, matches] - shares) < 0.06


@pytest.mark.parametrize("fault", ["hot", "dead", "saturated", "no-data", "border"])
@pytest.mark.parametrize("name", unmixing.SCENES)
def test_faulty_pixels_move_no_spectrum(data, name, fault):
    (M, spectra, _), rng = unmixing.scene(data, name), np.random.default_rng(0)
    spoilt, some, bands = M.astype(float), rng.choice(len(M), 20), rng.choice(M.shape[1], 20)
    if fault == "hot":
        spoilt[some, bands] = 20.0 * M.max()
    elif fault == "border":
        spoilt = np.pad(spoilt, ((2000, 2000), (0, 0)))
    else:
        spoilt[some] = {"dead": 0, "saturated": 12.0 * M.max(), "no-data": np.nan}[fault]
    found = (unmix(each, len(spectra)).H for each in (M, spoilt))
    assert scenes.matched_angles(*found)[0].max() < 0.5


@pytest.mark.parametrize("seed", range(30))
def test_strange_cubes_give_finite_results_or_a_message(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 7, 300]), rng.choice([1, 2, 3, 12])
    M = rng.poisson(rng.choice([0.3, 50]), shape) * rng.choice([1, 1e-30, 1e30])
    M = (M if seed % 4 else np.ones(shape)).astype(rng.choice(["f4", "f8"]))
    M[rng.random(shape) < rng.choice([0, 0.2])] = np.nan
    rank = int(rng.integers(min(shape))) + 1
    if min((M > 0).any(axis=1).sum(), (~np.isnan(M[(M > 0).any(axis=1)])).any(axis=0).sum()) < rank:
        with pytest.raises(ValueError, match="any signal"):
            unmix(M, rank)
        return
    result = unmix(M, rank)
    assert all(np.isfinite(X).all() and X.min() >= 0 for X in result)
    assert result.abundances.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert result.relative_error <= 1


def test_stains():
    Image.fromarray(skimage.data.immunohistochemistry()).save("slide.png")
    nmfimg("unmix", "slide.png", "--density", "-r", 2, "--out-dir", "out")
    assert scenes.matched_angles(table("out/spectra.csv"), rgb_from_hed[[0, 2]])[0].mean() < 7
    stains = pixels("out/stain_1.png") / 255 * pixels("out/stain_2.png") / 255
    assert np.std(248 * stains - pixels("slide.png")) < 5
    nmfimg("apply", "out", "slide.png", "--out-dir", "again")
    maps = tifffile.imread("out/abundances.tif")
    assert abs(tifffile.imread("again/abundances.tif") - maps).max() < 1e-3
    assert abs(maps.sum(axis=0) - 1).max() < 1e-5


def test_a_cube_with_its_bands_last_and_a_hole():
    shares = np.random.default_rng(0).dirichlet([0.1] * 3, (30, 30))
    cube = shares @ SPECTRA
    cube[3, 4] = np.nan
    np.save("cube.npy", cube)
    (record,) = records("unmix", "cube.npy", "-r", 3, "--out-dir", "out", "--residual")
    assert (record["axis"], record["images"]) == ("2", 5)
    _, matches = scenes.matched_angles(table("out/spectra.csv"), SPECTRA)
    assert table("out/spectra.csv")[matches] == pytest.approx(SPECTRA, abs=2)
    shares[3, 4] = np.nan
    nmfimg("apply", "out/spectra.csv", "cube.npy", "--out-dir", "again")
    for folder in "out", "again":
        maps = tifffile.imread(f"{folder}/abundances.tif")[matches].transpose(1, 2, 0)
        assert maps == pytest.approx(shares, abs=0.01, nan_ok=True)
    assert (
        "more than its 5 bands"
        in nmfimg("unmix", "cube.npy", "-r", 6, "--out-dir", "x", code=1).stderr
    )


def written(separator=",", mark=".", before="", order=range(5), quote=""):
    rows = [["nm", "a", "b", "c"], *([400 + 10 * band, *SPECTRA[:, band]] for band in order)]
    lines = (
        separator.join(f"{quote}{cell}{quote}".replace(".", mark) for cell in row) for row in rows
    )
    return before + "\n".join(lines)


@pytest.mark.parametrize(
    "text",
    [
        written(),
        written(";", ","),
        written("\t", ","),
        written(" "),
        written(mark=",", quote='"'),
        written(before="\ufeffSpectra, measured in 2024\n\n").replace("\n", ",,\r\n,,,\r\n"),
        written().split("\n", 1)[1],
        written(order=range(4, -1, -1)),
    ],
)
def test_a_table_reads_alike_however_it_is_saved(text):
    Path("s.csv").write_bytes(text.encode())
    cube = Coordinates("wavelength", "µm", [0.4, 0.41, 0.42, 0.43, 0.44])
    assert np.array_equal(read_spectra(Path("s.csv")).in_order_of(5, cube), SPECTRA)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (written().replace("700.0", "n/a"), "line 3 has 'n/a'"),
        (written().replace("700.0", ""), "line 3"),
        (written().replace("900.0", "n/a"), "line 2 has 'n/a'"),
        (written(";").replace("700.0", "700,0"), "mixes"),
        ("nm;a\n1;1.234\n2;5\n3;2.500\n4;7.100", "two readings"),
        ("\n".join(line.split(",", 2)[2] for line in written().split("\n")), "first column"),
        (written().replace("700.0", "-700"), "negative"),
        ("nm,a,b,c\n1,2,,3\n2,4,,5", "line 2 has ''"),
        ("just words", "no rows of numbers"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(text, cause):
    Path("s.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_spectra(Path("s.csv"))


def cube(rng, count=3000, bands=24):
    """Four bell-shaped spectra, their shares, and the pixels with noise."""
    spectra = 0.2 + np.exp(-(np.subtract.outer([3, 9, 14, 20], np.arange(bands)) ** 2) / 18)
    shares = rng.dirichlet([0.2] * 4, count)
    return spectra, shares, shares @ spectra + rng.normal(0, 0.003, (count, bands))


@pytest.mark.parametrize("level", [0, 0.01])
@pytest.mark.parametrize("count", [1000, 10_000, 200_000])
def test_a_dark_background_is_no_material(count, level):
    spectra, shares, M = cube(rng := np.random.default_rng(0))
    result = unmix(np.vstack([M, rng.normal(level, 0.003, (count, 24)).clip(0)]), 4)
    _, matches = scenes.matched_angles(result.H, spectra)
    assert result.H[matches] == pytest.approx(spectra, abs=0.02)
    assert np.std(result.abundances[: len(M), matches] - shares) < 0.01


@pytest.mark.parametrize("rank", [5, 12, 24])
def test_spare_materials_are_zeros(rank):
    spectra, _, M = cube(np.random.default_rng(0))
    result = unmix(M, rank)
    assert scenes.matched_angles(result.H[:4], spectra)[0].max() < 0.2
    assert not result.H[4:].any()
    assert not result.abundances[:, 4:].any()


def test_equally_strong_materials_are_not_noise():
    shares = np.random.default_rng(0).dirichlet([0.05] * 12, 5000)
    assert scenes.matched_angles(unmix(shares, 12).H, np.eye(12))[0].max() < 3


def test_a_noisy_band_counts_for_less_and_a_missing_one_is_interpolated():
    spectra, _, M = cube(rng := np.random.default_rng(0))
    M[:, 7] += rng.normal(0, 0.5, len(M))
    M[:, 16] = np.nan
    H = unmix(M, 4).H
    assert H[scenes.matched_angles(H, spectra)[1]] == pytest.approx(spectra, abs=0.08)


def test_a_material_in_one_band_alone_is_not_noise():
    spectra, shares, _ = cube(rng := np.random.default_rng(0))
    spectra[3] = np.eye(24)[9]
    M = shares @ spectra + rng.normal(0, 0.003, (len(shares), 24))
    assert scenes.matched_angles(unmix(M, 4).H, spectra)[0].max() < 2


def test_a_slide_with_hot_pixels_and_a_spare_stain():
    rng, stains = np.random.default_rng(0), np.array([[0.65, 0.7, 0.29], [0.07, 0.99, 0.11]])
    amounts = rng.random((80, 80, 2)) * (rng.random((80, 80, 2)) < 0.6)
    light = rng.normal(40_000 * 10 ** -(amounts @ stains), 40).astype(np.uint16)
    light[40, :8] = 65535
    tifffile.imwrite("slide.tif", light, photometric="rgb")
    command = "unmix", "slide.tif", "--density", "--out-dir", "out"
    assert "only 2 of 3 materials" in nmfimg(*command, "-r", 3).stdout
    assert scenes.matched_angles(table("out/spectra.csv")[:2], stains)[0].max() < 0.5
    (record,) = records("apply", "out/spectra.csv", "slide.tif", "--out-dir", "again")
    assert record["relative_error"] < 0.05

    Path("out/stain_2.png").write_text("retouched")
    nmfimg(*command, "-r", 1, "--force")
    assert not Path("out/stain_3.png").exists()
    nmfimg("apply", "out/spectra.csv", "slide.tif", "--out-dir", "out", "--force")
    left = {path.name for path in Path("out").iterdir()}
    assert left & {"spectra.csv", "stain_1.png", "stain_2.png"} == {"spectra.csv", "stain_2.png"}
