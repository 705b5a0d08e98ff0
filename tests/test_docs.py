"""The docs' `sh` and `python` blocks run. `bash` blocks need a network or a cluster."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from cli_reference import reference
from conftest import ROOT, SAMPLES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_examples_run(page):
    shutil.copytree(SAMPLES, "sample_images", ignore=shutil.ignore_patterns("*.nmf*"))
    environment = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    for language, code in blocks(page):
        if "jq " in code and not shutil.which("jq"):
            continue
        shell = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
        run = subprocess.run([*shell, "-c", code], env=environment, capture_output=True, text=True)
        assert run.returncode == 0, code + run.stderr


def test_links_lead_somewhere():
    links = [
        page.parent / link
        for page in PAGES
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_the_command_reference_is_current():
    assert (ROOT / "docs/cli.md").read_text() == reference(), "run `make docs`"
