"""Names and defaults shared by the library and the command. No imports, so `--help` is quick."""

# Each start is the function of that name in core/starts.py. True: it draws random numbers.
STARTS = {
    "nndsvd": False,
    "nndsvda": False,
    "nndsvdar": True,
    "nnsvd-lrc": False,
    "spa": False,
    "random": True,
}
SOLVERS = ("adm", "adm-classic")
LOSSES = ("squared", "poisson", "robust")
LOSS = "squared"
INIT = "nndsvd"
SOLVER = "adm"
RANK = 64
MAX_ITER = 500
TOL = 0.05
GAMMA = 1.618
MAX_PIXELS = 500_000_000
MAX_STACK_PIXELS = 2_000_000_000_000
OUTPUT_FORMATS = {
    ".png": "PNG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".webp": "WEBP",
    ".bmp": "BMP",
}
# What counts as an image inside a folder. A file that is named directly may be called anything.
INPUT_SUFFIXES = {
    *OUTPUT_FORMATS,
    *(".jpe", ".jfif", ".mpo", ".apng", ".gif", ".avif", ".heic", ".heif", ".hif"),
    *(".jp2", ".j2k", ".pbm", ".pgm", ".ppm", ".pnm"),
}


def start_for(sparsity: float) -> str:
    """Successive projection begins from single pixels, which is near to where sparse parts end."""
    return "spa" if sparsity else INIT
