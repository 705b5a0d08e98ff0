"""A photo library of mixed, nested files: --files-from, --format, --summary and animations."""

import csv
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, nmfimg, pixels, records
from matrices import CAMERA
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

NAMES = ["lib/2023/IMG_0001.JPG", "lib/2024/IMG_0001.JPG", "lib/=a é.png"]
QUICK = ("-r", 3, "-j", 1)


@pytest.fixture(autouse=True)
def _library(_in_empty_folder):
    for index, name in enumerate(NAMES):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(CAMERA[index * 99 :: 9, ::9][:30]).save(name)


def add_animation(path="lib/dance.gif"):
    first, second = (Image.fromarray(CAMERA[index::16, ::16]) for index in (0, 8))
    first.save(path, save_all=True, append_images=[second])


def outputs(found):
    return sorted(record["output"] for record in found)


def table(path="all.csv"):
    with open(path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_list_keeps_the_tree_however_it_is_written():
    lines = ["lib", *NAMES, f"./{NAMES[0]}", os.path.abspath(NAMES[1]), ""]
    texts = "\0".join(lines), "\n".join(lines), "\ufeff" + "\r\n\r\n".join(lines)
    for text, status in zip(texts, ("ok", "unchanged", "unchanged"), strict=True):
        options = ("--files-from", "-", "--out-dir", "out", "--json", *QUICK)
        found = list(map(json.loads, nmfimg("factor", *options, stdin=text).stdout.splitlines()))
        assert outputs(found) == [f"out/{name}.nmf3.png" for name in NAMES]
        assert {record["status"] for record in found} == {status}


def test_a_list_never_leads_out_of_the_output_folder(monkeypatch, tmp_path):
    monkeypatch.chdir("lib/2023")
    Path("list").write_text("../2024/IMG_0001.JPG\n")
    (record,) = records("factor", "--files-from", "list", "--out-dir", "out", "--dry-run")
    assert record["output"] == f"out{tmp_path}/{NAMES[1]}.nmf64.png"


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"\n", "is empty"), (NAMES[0].encode("utf-16"), "UTF-16"), (b"lib\n", "folders")],
)
@pytest.mark.parametrize("command", ["factor", "parts"])
def test_a_useless_list_is_one_error(command, content, cause):
    result = nmfimg(command, "--files-from", "-", "--out-dir", "out", stdin=content, code=1)
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_parts_keeps_the_order_of_a_list():
    for name, source in zip(("1.png", "10.png", "2.png"), NAMES, strict=True):
        shutil.copy(source, name)
    nmfimg("parts", "--files-from", "-", "-r", 1, "--out-dir", "out", stdin="1.png\n10.png\n2.png")
    assert np.load("out/factors.npz")["names"].tolist() == ["1.png", "10.png", "2.png"]


def test_format_and_summary():
    Path("lib/broken.png").write_text("no picture")
    Image.new("L", (9, 9), 7).save("lib/flat.png")
    add_animation()
    for status in "ok", "unchanged":
        nmfimg("factor", "lib", "--format", ".JPG", "--summary", "all.csv", *QUICK, code=1)
        rows = table()
        assert [row["status"] for row in rows] == [status] * 3 + ["error", "skipped", status]
    assert rows[-1]["psnr"] == "inf"
    for name, row in zip(NAMES, rows, strict=False):
        assert Image.open(row["output"]).format == "JPEG"
        psnr = peak_signal_noise_ratio(pixels(name), pixels(f"{name}.nmf3.jpg"))
        assert float(row["psnr"]) == pytest.approx(psnr, abs=1e-4)


def test_a_summary_replaces_only_a_summary_and_holds_no_formula(monkeypatch):
    monkeypatch.chdir("lib")
    Path("all.csv").write_text("my,notes\n")
    assert "in the way" in nmfimg("factor", "=a é.png", "--summary", "all.csv", code=1).stderr
    assert not list(Path().glob("*nmf*"))
    nmfimg("factor", "=a é.png", "--summary", "all.csv", "--force")
    assert table()[0]["input"] == "'=a é.png"
    nmfimg("factor", "=a é.png", "-o", "x.png", "--summary", "x.csv", code=2)


def test_an_animation_is_skipped_and_its_cure_leaves_the_stills_alone():
    add_animation()
    assert "skipped lib/dance.gif: several frames" in nmfimg("factor", "lib", *QUICK).stdout
    done = [r for r in records("factor", "lib", "--frame", 0, *QUICK) if r["status"] != "unchanged"]
    assert outputs(done) == ["lib/dance.gif.nmf3-frame0.png"]
    fresh = records("factor", "lib", "--frame", 0, "--out-dir", "new", *QUICK)
    assert sum("frame0" in name for name in outputs(fresh)) == 1


def test_a_batch_of_nothing_but_animations_fails():
    add_animation("a.gif")
    add_animation("b.gif")
    assert "--frame 0" in nmfimg("factor", "a.gif", "b.gif", *QUICK, code=1).stderr


def test_a_changed_option_is_one_message_but_an_edited_file_is_named():
    nmfimg("factor", "lib", *QUICK)
    (line,) = nmfimg("factor", "lib", "--tol", 1, *QUICK, code=1).stderr.splitlines()
    assert "(--tol)" in line
    Path(f"{NAMES[0]}.nmf3.csv").write_text("my notes\n")
    edited, _ = nmfimg("factor", "lib", "--tol", 1, *QUICK, code=1).stderr.splitlines()
    assert f"{NAMES[0]}.nmf3.csv is in the way" in edited


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_the_jq_recipe_finds_nested_records_and_puts_exact_fits_last():
    Image.new("L", (9, 9), 7).save("lib/a flat.png")
    nmfimg("factor", "lib", "--out-dir", "out", *QUICK)
    (recipe,) = re.findall(r"```sh\n([^`]*jq [^`]*)```", (ROOT / "docs/folders.md").read_text())
    lines = subprocess.check_output(["bash", "-c", recipe], text=True).splitlines()
    assert lines[3:] == ["exact\tlib/a flat.png"]
    assert sorted(line.split("\t")[1] for line in lines[:3]) == NAMES
