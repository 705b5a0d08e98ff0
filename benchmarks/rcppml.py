"""`factorize` beside RcppML's `nmf`, if R has it. It is slow, so each side runs once."""

import shutil
import subprocess

from benchmarks import matrices, race
from benchmarks.solver import report


def is_installed():
    probe = ["Rscript", "-e", "library(RcppML)"]
    return shutil.which("Rscript") and not subprocess.run(probe, capture_output=True).returncode


def run(data, out):
    if is_installed():
        report(matrices.groups(data)[:2], {"RcppML": race.RCPPML}, 1, out / "rcppml.csv")
    else:
        print("RcppML is not installed, so it is left out.")
