"""Names and defaults shared by the library and the command. No imports, so `--help` is quick."""

# Each start is the function of that name in core/init.py. True: it draws random numbers.
STARTS = {
    "nndsvd": False,
    "nndsvda": False,
    "nndsvdar": True,
    "nnsvd-lrc": False,
    "spa": False,
    "random": True,
}
SOLVERS = ("adm", "adm-classic")
INIT = "nndsvd"
SOLVER = "adm"
RANK = 64
MAX_ITER = 500
TOL = 0.05
GAMMA = 1.618
MAX_PIXELS = 500_000_000
MAX_STACK_PIXELS = 2_000_000_000
