import json
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from threadpoolctl import threadpool_limits

from nmfimg.cli import cli

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_images"
COMMAND = [sys.executable, "-m", "nmfimg"]
DATA = (
    Path(os.environ["NMFIMG_TEST_DATA"]).resolve() if os.environ.get("NMFIMG_TEST_DATA") else None
)
# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    """As the command uses on small images, so that it and the library round alike."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def data():
    """The folder of public test files."""
    if DATA is None:
        pytest.skip("NMFIMG_TEST_DATA is not set")
    return DATA


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def camera():
    return Path(shutil.copy(SAMPLES / "camera.png", "camera.png"))


def nmfimg(*arguments, code=0, stdin=None):
    """Run the command in this process, and check its exit code unless that is None."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert code in (None, result.exit_code), result.output
    return result


def records(command, *arguments, code=0):
    return list(
        map(json.loads, nmfimg(command, "--json", *arguments, code=code).stdout.splitlines())
    )


def factor(*arguments, code=0):
    """The record of `nmfimg factor` on one image."""
    (record,) = records("factor", *arguments, code=code)
    return record


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)
