"""The script that a user would write instead: `peer.py OUT_FOLDER IMAGE...`, at rank 64."""

import sys
import warnings
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.decomposition import NMF


def factor(source, folder):
    M = np.asarray(Image.open(source).convert("L"), np.float32) / 255
    model = NMF(64)
    with warnings.catch_warnings(action="ignore"):
        product = model.fit_transform(M) @ model.components_
    pixels = np.clip(product * 255, 0, 255).round().astype(np.uint8)
    Image.fromarray(pixels).save(Path(folder, Path(source).name + ".peer.png"))


if __name__ == "__main__":
    folder, *sources = sys.argv[1:]
    if len(sources) == 1:
        factor(sources[0], folder)
    else:
        from joblib import Parallel, delayed

        Parallel(n_jobs=-1)(delayed(factor)(source, folder) for source in sources)
