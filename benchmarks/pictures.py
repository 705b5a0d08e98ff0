"""The pictures and the sample table that the README and the report show."""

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
        print(call(NMFIMG, "compare", "camera.png", "--rank", 64, cwd=samples).stdout.decode())
        report(samples / "text.png", folder, out)


def report(image, folder, out):
    half = [image, "--rank", "50%", "--solver", "adm-classic", "--kkt"]
    race = call(NMFIMG, "compare", *half, "--init", "nndsvd,random", "--out-dir", f"{folder}/a")
    print(race.stdout.decode())
    call(NMFIMG, "factor", *half, "--plot", "-o", f"{folder}/half.png")
    call(NMFIMG, "compare", image, "--rank", "2,4,8,16,32,64,128", "--out-dir", f"{folder}/b")
    for name, source in {
        "curves": "a/curves-iterations",
        "kkt": "a/curves-kkt",
        "factors": "half.plot",
        "ranks": "b/ranks",
    }.items():
        picture = Image.open(f"{folder}/{source}.png").convert("RGB")
        picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(out / f"report-{name}.png")
