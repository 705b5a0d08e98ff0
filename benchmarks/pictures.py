"""The pictures and the sample table that the README shows."""

import shutil
import tempfile

from PIL import Image

from benchmarks.common import NMFIMG, ROOT, call


def run(data, out):
    samples = ROOT / "sample_images"
    with tempfile.TemporaryDirectory() as folder:
        call(
            NMFIMG,
            "factor",
            samples / "coffee.png",
            "--rank",
            64,
            "--color",
            "-o",
            f"{folder}/after.png",
        )
        pair = Image.new("RGB", (1210, 400), "white")
        pair.paste(Image.open(samples / "coffee.png"))
        pair.paste(Image.open(f"{folder}/after.png"), (610, 0))
        pair.save(out / "before-after.jpg", quality=88)
        comparison = call(
            NMFIMG, "compare", "camera.png", "--rank", 64, "-q", "--out-dir", folder, cwd=samples
        )
        shutil.copy(f"{folder}/curves-seconds.png", out / "starts.png")
        print(comparison.stdout.decode())
