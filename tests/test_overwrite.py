"""One image: the names of its results, what may replace them, and pipes."""

import hashlib
import io
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from conftest import COMMAND, factor, nmfimg, pixels
from PIL import Image

from nmfimg.commands.factor_job import FactorJob
from nmfimg.errors import InputError
from nmfimg.outputs import atomic
from nmfimg.pipeline.settings import Settings

RESULTS = {"a.png.nmf64.png", "a.png.nmf64.csv", "a.png.nmf64.json"}


def image(name, seed=0):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(1, 256, (12, 16), np.uint8)).save(name)
    return Path(name)


def mask(name, seed=0):
    Image.fromarray(np.random.default_rng(seed).random((12, 16)) < 0.8).save(name)
    return Path(name)


def snapshot():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(*arguments):
    """The error of a run that, like its dry run, must fail and touch nothing."""
    before = snapshot()
    error = factor(*arguments, code=1)["error"]
    assert factor(*arguments, "--dry-run", code=1)["error"] == error
    assert snapshot() == before
    return error


def whole_record(path):
    record = json.loads(Path(path).read_text())
    assert record["status"] == "ok"
    for name, digest in record["files"].items():
        assert hashlib.sha256((Path(path).parent / name).read_bytes()).hexdigest() == digest
    return record


@pytest.fixture(autouse=True)
def a(_in_empty_folder):
    return image("a.png")


@pytest.mark.parametrize(
    ("options", "stem"),
    [
        ("", "a.png.nmf64"),
        ("-r 25%", "a.png.nmf25pct"),
        ("--psnr 15 --color", "a.png.nmf15dB-color"),
        ("-r 3 --init random --seed 2", "a.png.nmf3-random-seed2"),
        ("-r 3 --solver adm-classic --frame 0", "a.png.nmf3-adm-classic"),
        ("--out-dir new/er", "new/er/a.png.nmf64"),
        ("-o x.y.png", "x.y"),
    ],
)
def test_names(a, options, stem):
    record = factor(a, *options.split())
    assert set(snapshot()) == {"a.png", f"{stem}.png", f"{stem}.csv", f"{stem}.json"}
    assert whole_record(f"{stem}.json") == record
    assert factor(a, *options.split())["status"] == "unchanged"


def test_rerun_touches_nothing_even_after_a_move():
    factor(image("old/in/b.tif"), "--out-dir", "old/out")
    Path("old").rename("new")
    before = snapshot()
    record = factor("new/in/b.tif", "--out-dir", "new/out")
    assert (record["status"], record["output"]) == ("unchanged", "new/out/b.tif.nmf64.tif")
    assert snapshot() == before
    assert factor("new/in/b.tif", "--out-dir", "new/out", "--force")["status"] == "ok"


def test_changed_input_of_the_same_size_and_time_is_redone():
    source = image("b.bmp")
    first, stat = factor(source, "--save-factors"), source.stat()
    os.utime(image("b.bmp", 1), ns=(stat.st_atime_ns, stat.st_mtime_ns))
    second = factor(source)
    assert second["status"] == "ok"
    assert second["files"]["b.bmp.nmf64.npz"] != first["files"]["b.bmp.nmf64.npz"]


def test_missing_file_is_redone(a):
    factor(a)
    Path("a.png.nmf64.csv").unlink()
    assert factor(a)["status"] == factor(a, "--save-factors")["status"] == "ok"
    assert set(snapshot()) == {"a.png", "a.png.nmf64.npz", *RESULTS}


@pytest.mark.parametrize(
    "option",
    [
        *("--rank 3", "--psnr 15", "--init spa", "--solver adm-classic", "--seed 1", "--tol 1"),
        *("--max-iter 3", "--max-time 9", "--color", "--channel 0", "--data-range 9"),
        "--mask m.png",
        "--holes m.png",
        "--nodata 3",
        "--dataset 0",
    ],
)
def test_other_settings_need_force(a, option):
    mask("m.png")
    factor(a, "-o", "x.png")
    error = refused(a, "-o", "x.png", *option.split())
    assert option.split()[0] in error
    assert "--force" in error
    assert factor(a, "-o", "x.png", *option.split(), "--force")["status"] == "ok"


def test_changed_mask_needs_force(a):
    factor(a, "--mask", mask("m.png"))
    assert "--mask" in refused(a, "--mask", mask("m.png", 1))


@pytest.mark.parametrize("is_edited_result", [False, True])
@pytest.mark.parametrize("name", [*sorted(RESULTS), "a.png.nmf64.npz"])
def test_any_other_file_needs_force(a, name, is_edited_result):
    if is_edited_result:
        factor(a, "--save-factors")
    Path(name).write_text('{"mine": 1}')
    assert "--force" in refused(a, "--save-factors")
    factor(a, "--save-factors", "--force")
    assert name in {"a.png.nmf64.json", *whole_record("a.png.nmf64.json")["files"]}


def test_force_replaces_a_link_and_not_its_target(a):
    Path("mine").write_text("mine")
    Path("x.png").symlink_to("mine")
    assert "--force" in refused(a, "-o", "x.png")
    factor(a, "-o", "x.png", "--force")
    assert Path("mine").read_text() == "mine"


def test_result_of_another_input_yields_only_to_a_name_and_force(a):
    other = image("other/a.png", 1)
    factor(a, "--out-dir", "out")
    assert "another input" in refused(other, "--out-dir", "out", "--force")
    assert "--force" in refused(other, "-o", "out/a.png.nmf64.png")
    assert factor(other, "-o", "out/a.png.nmf64.png", "--force")["status"] == "ok"


@pytest.mark.parametrize("second", ["b.png", "a.png -r 2"])
def test_force_does_not_adopt_files_that_it_left_alone(a, second):
    image("b.png", 1)
    factor(a, "-o", "x.png")
    factor(*second.split(), "-o", "x.tif", "--force")
    assert "x.png is in the way" in refused(*second.split(), "-o", "x.png")


@pytest.mark.parametrize(
    "options", ["-o a.png", "-o soft.png", "-o hard.png", "--log a.png", "--mask m.png -o m.png"]
)
def test_an_input_is_never_overwritten(a, options):
    mask("m.png")
    Path("soft.png").symlink_to(a)
    Path("hard.png").hardlink_to(a)
    assert "is an input" in refused(a, *options.split(), "--force")


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_each_stream_is_an_input_of_its_own(a, name):
    def run(source):
        with source.open("rb") as file:
            command = [*COMMAND, "factor", name, "-o", "x.png"]
            return subprocess.run(command, stdin=file, capture_output=True, text=True)

    assert run(a).returncode == 0
    assert "unchanged" in run(a).stdout
    assert "another input" in run(image("b.png", 1)).stderr


def killed_at(step, *arguments):
    """Run in a child that dies before its `step`th change to the disk. False if there is none."""
    child = os.fork()
    if not child:
        steps = itertools.count()

        def audit(event, details):
            is_change = event in ("os.rename", "os.remove", "os.truncate", "fcntl.flock") or (
                event == "open" and details[2] & os.O_CREAT
            )
            if is_change and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(audit)
            factor(*arguments)
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return bool(code)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("history", ["none", "earlier result", "killed twice"])
def test_kill_at_every_step_then_rerun(a, history):
    arguments = (a, "-o", "out/x.png", "--log", "out/logs/x.csv")
    expected = factor(a, "-o", "expected.png")
    for step in itertools.count():
        shutil.rmtree("out", ignore_errors=True)
        if history != "none":
            factor(image(a, 1), *arguments[1:])
        if history == "killed twice":
            killed_at(step, image(a, 2), *arguments[1:])
        image(a)
        if not killed_at(step, *arguments):
            break
        factor(*arguments)
        assert whole_record("out/x.json")["files"]["x.png"] == expected["files"]["expected.png"]
        assert {path.name for path in Path("out").rglob("*")} == {
            *("x.png", "x.json", "logs", "x.csv")
        }
    assert step > 12


def test_full_disk_keeps_the_earlier_result(a):
    factor(a)
    image(a, 1)
    before = snapshot()
    limited = ["sh", "-c", 'ulimit -f 1; exec "$@"', "sh", *COMMAND, "factor", a]
    result = subprocess.run(limited, capture_output=True, text=True)
    assert result.returncode == 1
    assert "cannot write" in result.stderr
    assert snapshot() == before


@pytest.mark.parametrize("force", [False, True])
def test_racing_runs_leave_one_whole_result(a, force):
    def attempt_to_run(job):
        try:
            return json.loads(job.run().to_json())
        except InputError:
            return None

    for attempt in range(5):
        output = Path(f"{attempt}/x.png")
        jobs = [FactorJob(a, Settings(rank=rank), output, force=force) for rank in (1, 2, 3, 4)]
        with ThreadPoolExecutor(4) as pool:
            winners = list(filter(None, pool.map(attempt_to_run, jobs)))
        assert len(winners) == (4 if force else 1)
        assert whole_record(output.with_suffix(".json")) in winners
        assert sorted(os.listdir(output.parent)) == ["x.csv", "x.json", "x.png"]


def test_results_of_one_name_can_share_a_log_folder(monkeypatch):
    both_staged, replace = threading.Barrier(2), Path.replace

    def replace_together(self, target):
        with suppress(threading.BrokenBarrierError):
            both_staged.wait(5)
        return replace(self, target)

    def write(name):
        with atomic.locked(Path(name, "x.json")):
            atomic.write_whole([(Path("logs", name), name.encode())], Path(name, "x.json"))

    monkeypatch.setattr(Path, "replace", replace_together)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, "pq"))
    assert [Path("logs", name).read_text() for name in "pq"] == ["p", "q"]


def test_pipe_writes_only_what_is_named(a):
    arguments = ("factor", "-", "-o", "-", "--log", "x.csv")
    piped = nmfimg(*arguments, stdin=a.read_bytes())
    assert set(snapshot()) == {"a.png", "x.csv"}
    assert "PSNR" in piped.stderr
    assert np.array_equal(pixels(io.BytesIO(piped.stdout_bytes)), pixels(factor(a)["output"]))
    assert "--force" in nmfimg(*arguments, stdin=a.read_bytes(), code=1).stderr


def test_log_on_standard_output_comes_every_time(a):
    for _ in range(2):
        assert nmfimg("factor", a, "--log", "-").stdout.startswith("iteration,seconds,")
    assert set(snapshot()) == {"a.png", "a.png.nmf64.png", "a.png.nmf64.json"}


def test_dry_run_and_quiet(a):
    assert "would write a.png.nmf64.png" in nmfimg("factor", a, "--dry-run").stdout
    assert set(snapshot()) == {"a.png"}
    assert nmfimg("factor", a, "-q").output == ""
    assert factor(a, "--dry-run")["status"] == "unchanged"
    assert nmfimg("factor", "no.png", "-q", code=1).stderr.startswith("nmfimg: no.png: no such")


@pytest.mark.parametrize(
    "arguments",
    [
        *("-", "- a.png", "a.png a.png -o x.png", ". --log x.csv", "a.png -o - --json"),
        *("a.png -o - --log -", "a.png -o - --plot", "a.png -o x.png --out-dir d", "a.png -j 0"),
        *(
            "a.png -o x.png --log x.json",
            "a.png -r 2 --psnr 20",
            "a.png -o d/x.png --log d",
            "/dev/stdin",
        ),
    ],
)
def test_wrong_usage(arguments):
    assert nmfimg("factor", *arguments.split(), code=2).stdout == ""
    assert set(snapshot()) == {"a.png"}


def test_ctrl_c_writes_nothing(a):
    os.mkfifo("pipe")
    command = [*COMMAND, "factor", "pipe", "--tol", "0", "--max-iter", "10000000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        Path("pipe").write_bytes(a.read_bytes())  # Returns once the command is reading.
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1] == "nmfimg: interrupted\n"
    assert process.returncode == 130
    assert set(snapshot()) == {"a.png"}


def test_closed_standard_error_is_harmless(a):
    subprocess.run(["sh", "-c", '"$@" -q 2>&-', "sh", *COMMAND, "factor", a], check=True)
    assert set(snapshot()) == {"a.png", *RESULTS}
