"""Error against time, beside scikit-learn's solvers and, if it is installed, nmf-torch."""

import contextlib
import io
from functools import partial
from importlib.util import find_spec

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from sklearn.decomposition import NMF
from threadpoolctl import threadpool_limits

import nmfimg
from benchmarks import common

RANK = 64


def scikit_learn(M, solver, count):
    model = NMF(RANK, solver=solver, max_iter=count, tol=0, random_state=0)
    return model.fit_transform(M), model.components_


def nmf_torch(M, algorithm, count):
    from nmf import run_nmf

    with contextlib.redirect_stdout(io.StringIO()):
        return run_nmf(M, RANK, algo=algorithm, mode="batch", batch_max_iter=count, tol=0)[:2]


def ours(M, solver, count):
    result = nmfimg.factorize(M, RANK, solver=solver, max_iter=count, tol=0)
    return result.W, result.H


def run(data, out):
    source = common.kodak(data)[-1]
    M = common.gray(source)
    solvers = {f"nmfimg {name}": partial(ours, M, name) for name in ("adm", "adm-classic")}
    solvers |= {f"scikit-learn {name}": partial(scikit_learn, M, name) for name in ("cd", "mu")}
    if find_spec("nmf"):
        solvers |= {
            f"nmf-torch {name}": partial(nmf_torch, M, name) for name in ("hals", "halsvar")
        }
    else:
        print("nmf-torch is not installed, so it is left out.\n")

    figure = Figure((7, 4.4), layout="constrained")
    axes, rows = figure.subplots(), []
    for label, solve in solvers.items():
        # Each point is a whole run, its start included.
        counts = (10, 20, 50, 100, 200)  # nmf-torch fails below 10.
        with threadpool_limits(1):  # On more, scikit-learn's two thread pools stall each other.
            runs = [common.timed(partial(solve, count), 5) for count in counts]
        seconds, psnrs = [run[0] for run in runs], [common.psnr(M, W @ H) for _, (W, H) in runs]
        axes.semilogx(seconds, psnrs, marker=".", label=label)
        rows.append(
            [label, *(f"{psnrs[index]:.2f} dB in {seconds[index]:.3f} s" for index in (1, 4))]
        )
    axes.set(
        xlabel="seconds, start included", ylabel="PSNR, dB", title=f"{source.name}, rank {RANK}"
    )
    axes.set_ylim(
        bottom=axes.get_ylim()[1] - 12, top=max(line.get_ydata().max() for line in axes.lines) + 0.5
    )
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", fontsize="small")
    figure.savefig(out / "error-against-time.png", dpi=100)
    common.table(["solver", "20 iterations", "200 iterations"], rows)
