"""One side of a race, in a process of its own: `racer.py nmfimg` or `racer.py scikit-learn`.

Each line of input is a file of float32, its height, width and order, and a rank. Each line of
output is the seconds that the library's defaults took, and their relative error.
"""

import sys
import time
import warnings

import numpy as np

if sys.argv[1] == "nmfimg":
    from nmfimg import factorize

    def factors(M, rank):
        result = factorize(M, rank)
        return result.W, result.H
else:
    from sklearn.decomposition import NMF

    def factors(M, rank):
        model = NMF(rank, random_state=0)
        return model.fit_transform(M), model.components_


warnings.simplefilter("ignore")
factors(np.random.default_rng(0).random((300, 400), np.float32), 8)  # Loads what it needs.
for line in sys.stdin:
    path, height, width, order, rank = line.rstrip("\n").split("\t")
    M = np.fromfile(path, np.float32).reshape(int(height), int(width), order=order)
    began = time.perf_counter()
    W, H = factors(M, int(rank))
    seconds = time.perf_counter() - began
    squares = [np.einsum("ij,ij", X, X, dtype=float) for X in (M - W @ H, M)]
    print(seconds, np.sqrt(squares[0] / squares[1]), flush=True)
