"""`unmix` against the truth, beside VCA and scikit-learn."""

from functools import partial

import numpy as np
import scipy.io
import skimage.data
from skimage.color import rgb_from_hed
from sklearn.decomposition import NMF

import nmfimg
from benchmarks import common, scenes
from benchmarks.losses import at_best

SCENES = {
    "Samson": ("Samson", "V", "Samson_GT"),
    "Jasper Ridge": ("jasperRidge2_R198", "Y", "Jasper_GT"),
}


def science(data, name):
    return scipy.io.loadmat(data / f"science/{name}.mat")


def scene(data, name):
    """Pixels × bands, and the reference spectra and abundances."""
    file, variable, reference = SCENES[name]
    truth = science(data, reference)
    return science(data, file)[variable].T, truth["M"].T, truth["A"].T


def minerals(data):
    library = science(data, "Cuprite_GT_nEnd12")
    return library["M"][library["slctBnds"][0] - 1].T


def abundance_error(W, H, matches, truth):
    """With each spectrum scaled to a peak of 1, as the references are compared."""
    shares = W * H.max(axis=1)
    shares /= shares.sum(axis=1, keepdims=True).clip(1e-30)
    return np.sqrt(np.mean((shares[:, matches] - truth) ** 2))


def vca(M, rank, rng):
    """Nascimento and Bioucas-Dias's vertex component analysis, in its form for low noise."""
    basis = np.linalg.eigh(M.T @ M).eigenvectors[:, -rank:]
    Y = M @ basis
    on_plane, chosen = Y / (Y @ Y.mean(axis=0))[:, None], []
    for _ in range(rank):
        direction, found = rng.standard_normal(rank), on_plane[chosen].T
        direction -= found @ np.linalg.lstsq(found, direction)[0]
        chosen.append(abs(on_plane @ direction).argmax())
    return Y[chosen] @ basis.T


def measured(M, spectra, abundances):
    M, rank = (M / M.max()).astype(np.float32), len(spectra)
    (ours, (W, H)), (theirs, model) = (
        at_best(partial(nmfimg.unmix, M, rank)),
        at_best(partial(NMF(rank, random_state=0).fit, M.clip(0)), 1),
    )
    angles, matches = scenes.matched_angles(H, spectra)
    by_vca = [vca(M.astype(float), rank, np.random.default_rng(seed)) for seed in range(5)]
    peers = (
        np.mean([scenes.matched_angles(each, spectra)[0] for each in found])
        for found in (by_vca, [model.components_])
    )
    error = np.nan if abundances is None else abundance_error(W, H, matches, abundances)
    return angles.mean(), error, *peers, ours / theirs


def row(label, cases):
    (angle, error, by_vca, by_nmf, time), worst = np.mean(cases, axis=0), np.max(cases, axis=0)[0]
    angle = f"{angle:.1f}°" + f" (worst {worst:.1f}°)" * (len(cases) > 1)
    return [
        label,
        angle,
        f"{error:.3f}".replace("nan", ""),
        f"{by_vca:.1f}°",
        f"{by_nmf:.1f}°",
        f"{time:.2f}",
    ]


def run(data, out):
    rows, rng = (
        [row(name, [measured(*scene(data, name))]) for name in SCENES],
        np.random.default_rng(0),
    )
    for kind, label in (
        ("pure", "pure pixels"),
        ("mixed", "none over 75% pure"),
        ("rare", "one rare"),
    ):
        cases = []
        for rank in 3, 4, 5, 6:
            spectra = rng.permutation(minerals(data))[:rank]
            M, shares = scenes.mixture(rng, spectra, kind)
            shares = shares * spectra.max(axis=1)
            cases.append(measured(M, spectra, shares / shares.sum(axis=1, keepdims=True)))
        rows.append(row(f"3 to 6 minerals, {label}", cases))
    light = skimage.data.immunohistochemistry().reshape(-1, 3).clip(0.5)
    density = np.log10(np.quantile(light, 0.999, axis=0) / light)
    rows.append(row("stained tissue", [measured(density, rgb_from_hed[[0, 2]], None)]))
    common.table(
        [
            "scene",
            "mean angle",
            "abundance RMSE",
            "VCA",
            "scikit-learn",
            "time against scikit-learn's",
        ],
        rows,
    )

    rows = []
    for pixels in 10_000, 100_000, 1_000_000:
        M = scenes.mixture(rng, minerals(data)[:5, ::2], "pure", pixels)[0].astype(np.float32)
        rows.append([f"{pixels:,}", f"{common.timed(partial(nmfimg.unmix, M, 5))[0]:.2f} s"])
    common.table(["pixels of 94 bands", "time"], rows)
