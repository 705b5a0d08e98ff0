"""Stored results stay nmfimg's own across releases, options, power cuts and Makefiles."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, SAMPLES, factor, nmfimg, pixels, records
from PIL import Image
from test_overwrite import image, mask, refused, snapshot, whole_record

from nmfimg.cli import cli
from nmfimg.outputs.outdated import may_be_wrong
from nmfimg.outputs.record import read_record

RELEASED = ROOT / "tests/fixtures/release-0.1.0"
"""Written by that release. Each line of commands.txt is a rerun's status, then a command."""
COMMANDS = [line.split() for line in (RELEASED / "commands.txt").read_text().splitlines()]
STACK = ("parts", SAMPLES / "blobs.tif", "-r", 2, "--out-dir", "out")


@pytest.fixture
def a():
    return image("a.png")


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: " ".join(line[1:]))
def test_results_of_0_1_0_are_kept_or_redone_without_force(line):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    before = snapshot()
    status, *command = line
    assert records(*command)[0]["status"] == status
    assert (snapshot() == before) == (status == "unchanged")
    assert records(*command)[0]["status"] == ("ok" if "compare" in command else "unchanged")


def test_results_of_0_1_0_are_still_guarded_and_passed_over():
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    assert "(--tol)" in refused("photo.jpg", "--tol", 1)
    assert len(records("factor", "named.png", "photo.jpg", "parts/parts.png")) == 1
    image("blocks.png.nmf6.png")
    assert "in the way" in refused("blocks.png", "--rank", 6)


@pytest.mark.parametrize("path", sorted(RELEASED.rglob("*.json")), ids=lambda path: path.name)
def test_records_of_0_1_0_open_whole(path):
    stored = json.loads(path.read_text())
    assert json.loads(read_record(path).to_json()).items() >= stored.items()


def test_high_ranks_of_0_1_0_are_not_trusted():
    record, picture = read_record(RELEASED / "named.json"), RELEASED / "named.png"
    assert not may_be_wrong(record, picture)
    assert may_be_wrong(replace(record, rank=200), picture)


@pytest.mark.parametrize("command", [("factor", "a.png", "-o", "out/record.png"), STACK])
def test_a_setting_that_a_record_lacks_had_its_default(a, command):
    (record,) = records(*command)
    record["settings"] = {"rank": record["settings"]["rank"]}
    Path("out/record.json").write_text(json.dumps(record))
    assert records(*command)[0]["status"] == "unchanged"
    assert "(--tol)" in records(*command, "--tol", 1, code=1)[0]["error"]
    record["settings"]["option_of_a_later_release"] = 2
    Path("out/record.json").write_text(json.dumps(record))
    assert "(--option-of-a-later-release)" in records(*command, code=1)[0]["error"]


def test_every_record_has_the_documented_keys(a):
    table = (ROOT / "docs/files.md").read_text().split("## The record")[1].split("##")[0]
    cells = [line.split("|")[1] for line in table.splitlines() if line.startswith("| `")]
    documented = {key.strip(" `") for cell in cells for key in cell.split(",")}
    found = [
        factor(a, "--dry-run"),
        *(factor(a, "--save-factors") for _ in range(2)),
        *records(*STACK),
        *records("compare", a, "--init", "spa", "--out-dir", "compared"),
        *records("reconstruct", "a.png.nmf64.npz"),
        *(json.loads(path.read_text()) for path in Path().rglob("*.json")),
        *records("factor", "no.png", "neither.png", code=1),
        *(
            records(name, "no", "--out-dir", "x", code=1)[0]
            for name in {*cli.commands} - {"export", "apply", "unmix"}
        ),
        *records("export", "a.png.nmf64.npz", "-o", "x.csv"),
    ]
    assert {frozenset(record) for record in found} == {frozenset(documented)}


TEARS = {
    "empty": lambda data: b"",
    "zeros": lambda data: bytes(len(data)),
    "one byte": lambda data: data[:1],
    "half": lambda data: data[: len(data) // 2].rstrip(b"\n"),
    "zeros after half": lambda data: data[: min(len(data) // 2, 4096)].ljust(len(data), b"\0"),
}
EDITS = {
    "appended": lambda data: data + b"note",
    "one byte": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "shorter": lambda data: data[:20] + data[22:],
    "replaced": lambda data: b"mine",
}


@pytest.mark.parametrize("tear", TEARS.values(), ids=TEARS)
@pytest.mark.parametrize("name", ["x.png", "x.tif", "x.csv", "x.npz"])
def test_torn_file_is_redone(a, name, tear):
    arguments = (a, "-o", "x.tif" if name == "x.tif" else "x.png")
    Image.fromarray(np.tile(pixels(a), (8, 8))).save(a)
    factor(*arguments, "--save-factors")
    Path(name).write_bytes(tear(Path(name).read_bytes()))
    assert factor(*arguments, "--dry-run")["status"] == "planned"
    assert factor(*arguments)["status"] == "ok"
    assert name in whole_record("x.json")["files"]


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("name", ["x.png", "x.tif", "x.csv", "x.npz"])
def test_edited_file_is_not_taken_for_a_torn_one(a, name, edit):
    arguments = (a, "-o", "x.tif" if name == "x.tif" else "x.png", "--save-factors")
    factor(*arguments)
    Path(name).write_bytes(edit(Path(name).read_bytes()))
    assert f"{name} is in the way" in refused(*arguments)


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("x.csv", lambda data: b"".join(data.splitlines(True)[:3])),
        ("x.csv", lambda data: b"".join(data.splitlines(True)[:-1]) + b"my note"),
        ("x.tif", lambda data: data[:-32] + bytes(32)),
        ("x.json", lambda data: b'{\n  "status": "mine"}\n'),
    ],
    ids=["rows deleted", "a note", "painted black", "own JSON"],
)
def test_an_edit_at_the_end_is_no_tear(a, name, edit):
    factor(a, "-o", "x.tif")
    Path(name).write_bytes(edit(Path(name).read_bytes()))
    assert name in refused(a, "-o", "x.tif")


def test_factors_beside_a_torn_record_are_kept_in_step(a):
    factor(a, "--save-factors")
    Path("a.png.nmf64.json").write_bytes(b"")
    assert "a.png.nmf64.npz" in factor(image(a, 1))["files"]


def test_rebuilt_images_are_no_inputs_and_survive_another_encoder():
    nmfimg(*STACK)
    nmfimg("reconstruct", "out/factors.npz", "--frame", 1)
    assert "no images" in factor("out", code=1)["error"]
    shutil.copy(RELEASED / "photo.png.nmf8.png", "old.png")
    nmfimg("reconstruct", RELEASED / "photo.png.nmf8.npz", "-o", "old.png")
    assert Path("old.png").read_bytes() == (RELEASED / "photo.png.nmf8.png").read_bytes()
    shutil.copy(RELEASED / "photo.png", "old.png")
    nmfimg("reconstruct", RELEASED / "photo.png.nmf8.npz", "-o", "old.png", code=1)


@pytest.mark.parametrize("tear", TEARS.values(), ids=TEARS)
def test_torn_record(a, tear):
    factor(a)
    factor(a, "-o", "x.png")
    for path in Path().glob("*.json"):
        path.write_bytes(tear(path.read_bytes()))
    os.utime("a.png.nmf64.csv", (4e9, 4e9))  # As if edited since.
    assert refused(a).startswith("a.png.nmf64.csv is in the way")
    Path("a.png.nmf64.csv").unlink()
    assert factor(a)["status"] == "ok"
    Path("x.csv").write_bytes(b"")
    assert refused(a, "-o", "x.png").startswith("x.png is in the way")
    Path("x.png").write_bytes(b"")
    assert factor(a, "-o", "x.png")["status"] == "ok"


def test_torn_files_of_parts_and_reconstruct_are_redone():
    nmfimg(*STACK)
    nmfimg("reconstruct", "out/factors.npz", "-o", "stack.tif")
    whole = {name: Path(name).read_bytes() for name in ("out/parts.tif", "stack.tif")}
    for name, data in whole.items():
        Path(name).write_bytes(data[:999])
    nmfimg(*STACK)
    nmfimg("reconstruct", "out/factors.npz", "-o", "stack.tif")
    assert {name: Path(name).read_bytes() for name in whole} == whole


@pytest.mark.parametrize("touched", ["a.png", "m.png"])
def test_unchanged_results_are_no_older_than_their_inputs(a, touched):
    arguments = (a, "--mask", mask("m.png", 1), "-o", "x.png")
    factor(*arguments)
    for path in Path().iterdir():
        os.utime(path, (1e9, 1e9))

    def ages():
        return [path.stat().st_mtime for path in Path().glob("x.*")]

    assert (factor(*arguments)["status"], ages()) == ("unchanged", [1e9] * 3)
    os.utime(touched, (1.1e9, 1.1e9))
    assert (factor(*arguments, "--dry-run")["status"], ages()) == ("unchanged", [1e9] * 3)
    assert factor(*arguments)["status"] == "unchanged"
    assert min(ages()) > 1.1e9


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_in_a_makefile(a):
    def make(*arguments):
        return subprocess.run(["make", *arguments], capture_output=True).returncode

    rule = f"\t{sys.executable} -m nmfimg factor $< -r $(R) --plot -o $@"
    Path("Makefile").write_text(f"R = 2\nx.png: a.png\n{rule}\n")
    assert make() == 0
    os.utime("x.png", (1e9, 1e9))
    assert (make("-q"), make(), make("-q")) == (1, 0, 0)
    Path("x.png").unlink()
    assert make("R=3") == 0
    assert whole_record("x.json")["rank"] == 3


def test_deleting_the_image_does_not_give_up_the_factors(a):
    factor(a, "-o", "x.png", "--save-factors")
    Path("x.png").unlink()
    assert "replaces x.csv, x.npz and x.json" in refused(a, "-o", "x.png", "-r", 2)
    Path("x.npz").unlink()
    assert factor(image("b.png", 1), "-o", "x.png", "-r", 2)["status"] == "ok"


@pytest.mark.parametrize("seed", range(40))
def test_force_changes_only_the_files_that_the_refusal_named(a, seed):
    rng = np.random.default_rng(seed)

    def some_command():
        source = rng.choice(["a.png", image("b.png", 1).name])
        extras = [option for option in ("--save-factors", "--log=l.csv") if rng.random() < 0.5]
        return [source, "-o", rng.choice(["r.png", "r.tif"]), "-r", rng.integers(1, 3), *extras]

    if rng.random() < 0.6:
        factor(*some_command())
    for name in rng.choice(["r.png", "r.csv", "r.json", "r.npz", "l.csv"], 2):
        Path(name).write_text("mine")
    command, before = some_command(), snapshot()
    first = nmfimg("factor", *command, code=None)
    if first.exit_code:
        nmfimg("factor", *command, "--force")
    changed = [name for name, data in before.items() if Path(name).read_bytes() != data]
    at_stake = [name for name in changed if first.exit_code or before[name] == b"mine"]
    assert [name for name in at_stake if name not in first.stderr] == []


def test_refusals_of_the_other_commands_name_every_file(a):
    Path("out").mkdir()
    for name in ("log.csv", "record.json", "weights.csv", "table.md"):
        Path("out", name).write_text("mine")
    assert "weights.csv, out/log.csv and out/record.json" in nmfimg(*STACK, code=1).stderr
    error = nmfimg("compare", a, "--out-dir", "out", code=1).stderr
    assert "table.md, out/log.csv and out/record.json" in error

    nmfimg(*STACK, "--force")
    nmfimg("reconstruct", "out/factors.npz", "--out-dir", "each")
    first, second, *_, last = sorted(Path("each").iterdir())
    first.unlink()
    second.write_text("mine")
    last.write_text("mine")
    before = snapshot()
    error = nmfimg("reconstruct", "out/factors.npz", "--out-dir", "each", code=1).stderr
    assert f"{second} and {last} are in the way" in error
    assert snapshot() == before
