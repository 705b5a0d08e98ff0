import argparse
import compileall
import importlib
import os
import warnings
from pathlib import Path

from benchmarks.common import ROOT, machine

NAMES = [
    "sweep",
    "heuristics",
    "ranks",
    "solver",
    "rcppml",
    "curves",
    "command",
    "features",
    "folders",
    "stacks",
    "reading",
    "quality",
    "missing",
    "losses",
    "reuse",
    "unmixing",
    "blocks",
    "starts",
    "pictures",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("data", type=Path, help="a folder with kodak/, large/, orl/ and paper/")
parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)} (default: all)")
parser.add_argument(
    "--out", type=Path, default=Path("out/bench"), help="where figures and raw rows go"
)
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(NAMES):
    parser.error(f"no such benchmark: {', '.join(unknown)}")
if not (arguments.data / "kodak").is_dir():
    parser.error(f"{arguments.data} has no kodak/ folder; see docs/performance.md")

warnings.filterwarnings("ignore", "Maximum number of iterations")
arguments.out.mkdir(parents=True, exist_ok=True)
# As pip does on installing. With PYTHONDONTWRITEBYTECODE, each command would compile its source.
for checkout in filter(None, (ROOT, os.environ.get("NMFIMG_BASELINE"))):
    compileall.compile_dir(Path(checkout, "nmfimg"), quiet=1)
print(machine())
for name in arguments.names or NAMES:
    print(f"\n## {name}\n", flush=True)
    importlib.import_module(f"benchmarks.{name}").run(
        arguments.data.resolve(), arguments.out.resolve()
    )
