"""The library as it looks from a notebook."""

import doctest
import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, SAMPLES
from PIL import Image

import nmfimg

M = np.random.default_rng(0).integers(0, 99, (30, 8))
FUNCTIONS = [name for name in nmfimg.__all__ if name.islower()]


def test_a_result_unpacks_and_prints_in_one_line():
    W, H = result = nmfimg.factorize(M, 3)
    assert W is result.W
    assert H is result.H
    assert repr(result).startswith("<Result: W 30×3, H 3×8, relative_error 0.")
    assert len(repr(result)) < 80
    assert list(pd.DataFrame(result.history)["iteration"]) == list(range(result.iterations + 1))


def test_no_seed_gives_another_run_each_time():
    first, second = (nmfimg.factorize(M, 3, "random", seed=None).W for _ in range(2))
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "UInt8", {0: "Int64", 1: "float32"}])
def test_a_nullable_frame_is_its_values_with_nan(dtype):
    frame, array = pd.DataFrame(M).astype(dtype), M.astype(float)
    frame.iloc[2, 0], array[2, 0] = pd.NA, np.nan
    ours, wanted = (nmfimg.factorize(data, 2) for data in (frame, array))
    assert ours.relative_error == pytest.approx(wanted.relative_error, rel=1e-3)


def test_a_column_of_text_is_named():
    with pytest.raises(ValueError, match="column 'label'"):
        nmfimg.factorize(pd.DataFrame(M).assign(label="7"), 2)


@pytest.mark.parametrize("make", [str, Path, Image.open, lambda path: Image.open(path).quantize()])
def test_a_path_or_a_picture_that_is_not_gray_points_to_read(make):
    with pytest.raises(ValueError, match=r"nmfimg\.read"):
        nmfimg.factorize(make(SAMPLES / "coffee.png"), 2)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_help_is_readable_and_its_example_runs(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    function = getattr(nmfimg, name)
    assert "numpy" not in str(inspect.signature(function))
    assert "Returns:" in function.__doc__
    (test,) = doctest.DocTestFinder().find(function)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted
    assert not failed
